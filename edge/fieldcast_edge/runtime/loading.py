"""Loading of model files, and selection of the inference runtime."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest
from fieldcast_edge.runtime.model import InferenceEngine, Model
from fieldcast_edge.runtime.onnx_engine import OnnxEngine
from fieldcast_edge.runtime.tflite_engine import TfliteEngine
from fieldcast_edge.runtime.validation import validate_model_file

MAX_MODEL_BYTES = 256 * 2**20


class _ModelFormat(NamedTuple):
    runtime_modules: dict[str, str]  # by runtime name, in order of preference
    create_engine: Callable[[ModuleType, bytes, Manifest], InferenceEngine]
    install_hint: str


_FORMAT_BY_SUFFIX = {
    ".tflite": _ModelFormat(
        runtime_modules={
            "litert": "ai_edge_litert.interpreter",
            "tflite-runtime": "tflite_runtime.interpreter",
        },
        create_engine=TfliteEngine,
        install_hint="Install ai-edge-litert, which needs a 64-bit system. "
        "A 32-bit system needs Python 3.11 with tflite-runtime.",
    ),
    ".onnx": _ModelFormat(
        runtime_modules={"onnxruntime": "onnxruntime"},
        create_engine=OnnxEngine,
        install_hint="Install fieldcast[onnx], which needs a 64-bit system, "
        "or use the .tflite file.",
    ),
}


def get_available_suffixes() -> tuple[str, ...]:
    """Return the file suffixes that have an installed runtime, smallest runtime first.

    No runtime is imported.
    """
    return tuple(
        suffix
        for suffix, model_format in _FORMAT_BY_SUFFIX.items()
        if any(find_spec(name.partition(".")[0]) for name in model_format.runtime_modules.values())
    )


def load(path: Path | str, runtime: str | None = None) -> Model:
    """Load a .tflite or .onnx file written by `fieldcast export`.

    No code from the file is executed. The file is read into memory, so it may be replaced while
    the model is in use.

    Args:
        runtime: "litert", "tflite-runtime" or "onnxruntime". The default is the first one that
            supports the file's format and can be imported.

    Raises:
        FieldcastError: The file is missing, too large or invalid, or no runtime can load it.
    """
    path = Path(path)
    try:
        if not path.is_file():
            raise FieldcastError(
                f"{path}: no such model file. `fieldcast export` creates one from a run directory."
            )
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise FieldcastError(
                f"{path}: a model file may have at most {MAX_MODEL_BYTES >> 20} MiB."
            )
        content = path.read_bytes()
    except OSError as error:
        raise FieldcastError(f"{path}: {error.strerror}.") from error
    return load_from_bytes(content, str(path), runtime)


def load_from_bytes(content: bytes, source: str, runtime: str | None = None) -> Model:
    """Load a model from a file's content, as `load` does.

    Args:
        source: The file's name. Its suffix selects the format, and error messages start with it.
    """
    suffix = Path(source).suffix.lower()
    if suffix not in _FORMAT_BY_SUFFIX:
        raise FieldcastError(f"{source}: a model file's name ends in .tflite or .onnx.")
    model_format = _FORMAT_BY_SUFFIX[suffix]
    try:
        manifest = validate_model_file(content, suffix)
        runtime, library = _import_runtime(model_format, runtime)
    except FieldcastError as error:
        raise FieldcastError(f"{source}: {error}") from error
    try:
        engine = model_format.create_engine(library, content, manifest)
    except Exception as error:  # onnxruntime's exceptions have no more specific base class
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise FieldcastError(
            f"{source}: {runtime} cannot load the model ({cause}). Upgrade {runtime}, or export "
            "the run again with --quantize float32."
        ) from error
    return Model(engine, manifest, runtime, source)


def _import_runtime(model_format: _ModelFormat, runtime: str | None) -> tuple[str, ModuleType]:
    modules = model_format.runtime_modules
    if runtime is not None and runtime not in modules:
        raise FieldcastError(f"this format runs in {' or '.join(modules)}, not in {runtime}.")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it once, on import
    failures = []
    for name in [runtime] if runtime else modules:
        try:
            return name, import_module(modules[name])
        except ImportError as error:
            failures.append(f"{name}: {error}")
    raise FieldcastError(
        f"no runtime for this format ({'; '.join(failures)}). {model_format.install_hint}"
    )
