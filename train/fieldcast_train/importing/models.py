"""Load a Keras model in safe mode, and check that its layers can be exported."""

import json
import math
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import ops
from sklearn.preprocessing import StandardScaler

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_export.run_directory import summarize_error
from fieldcast_train.importing.scalers import Scaler

type ModelArgument = Path | str | keras.Model

# The subpackages of keras.layers whose layers convert to built-in operators, with exceptions.
_SUPPORTED_FAMILIES = {
    "activations",
    "attention",
    "convolutional",
    "core",
    "merging",
    "normalization",
    "pooling",
    "regularization",
    "reshaping",
    "rnn",
}
_SUPPORTED_PREPROCESSING = {"Normalization", "Rescaling"}
_UNSUPPORTED_PATTERN = re.compile(r"Lambda|ConvLSTM.*")
_REMEDY = (
    "Rebuild the model from built-in dense, convolutional, recurrent, attention and normalization "
    "layers, or from keras.ops."
)


def load_keras_model(model: ModelArgument) -> keras.Model:
    """Load a .keras or .h5 file in Keras's safe mode, or accept a model in memory.

    Raises:
        FieldcastError: The file is invalid, or the model is subclassed, has several inputs, or has
            a layer that cannot be exported.
    """
    source = str(model) if isinstance(model, str | Path) else "the model"
    loaded = _read_model_file(Path(model)) if isinstance(model, str | Path) else model
    if not isinstance(loaded, keras.Model) or not _is_built_in(loaded):
        raise FieldcastError(
            f"{source}: {type(loaded).__name__} is not a Sequential or functional Keras model."
        )
    if not loaded.built or not loaded.layers:
        raise FieldcastError(f"{source}: has no input shape. Start it with keras.Input.")
    if len(loaded.inputs) != 1:
        raise FieldcastError(
            f"{source}: has {len(loaded.inputs)} input tensors, and only one is supported. "
            "Concatenate the inputs, and slice them inside the model."
        )
    for layer in _walk_layers(loaded):
        if getattr(layer, "stateful", False):
            raise FieldcastError(
                f'{source}: the layer "{layer.name}" is stateful, but each forecast is computed '
                "independently. Rebuild it with stateful=False."
            )
        if not _is_supported(layer):
            raise _build_layer_error(source, layer.name, type(layer).__name__)
    return loaded


def get_input_shape(model: keras.Model) -> tuple[int, ...]:
    """Return the input shape without the batch axis. Raise FieldcastError if it is not fixed."""
    shape = tuple(model.inputs[0].shape[1:])
    if None in shape:
        raise FieldcastError(
            f"The model's input shape {shape} has a variable length. Rebuild it with a fixed one."
        )
    return shape


def build_core(model: keras.Model, shape: tuple[int, ...]) -> keras.Model:
    """Wrap `model` so that it takes rows of `shape`, and returns a list of flat outputs."""
    inputs = keras.Input(shape)
    model_inputs = ops.reshape(inputs, (-1, *get_input_shape(model)))
    outputs = model(keras.tree.pack_sequence_as(_get_input_structure(model), [model_inputs]))
    return keras.Model(
        inputs,
        [
            ops.reshape(output, (-1, math.prod(output.shape[1:])))
            for output in keras.tree.flatten(outputs)
        ],
    )


def run_model(model: keras.Model, scaled_inputs: Doubles) -> list[Doubles]:
    """Call the unmodified `model`, and return each output with shape (rows, values)."""
    row_count = len(scaled_inputs)
    inputs = scaled_inputs.reshape(row_count, *get_input_shape(model)).astype(np.float32)
    structure = _get_input_structure(model)
    batches = [
        keras.tree.flatten(
            model(keras.tree.pack_sequence_as(structure, [inputs[start : start + 512]]))
        )
        for start in range(0, row_count, 512)
    ]
    return [
        np.concatenate(parts).reshape(row_count, -1).astype(float)
        for parts in zip(*batches, strict=True)
    ]


def get_output_names(model: keras.Model) -> list[str]:
    """Return the dict keys or the layer names of the outputs, in the order of `run_model`."""
    if isinstance(model, keras.Sequential):
        return [model.layers[-1].name]
    return sorted(model.output) if isinstance(model.output, dict) else list(model.output_names)


def find_normalization(model: keras.Model, input_count: int) -> Scaler | None:
    """Return the statistics of a leading Normalization layer, to check the inputs against."""
    layer = next(each for each in model.layers if not isinstance(each, keras.layers.InputLayer))
    if not isinstance(layer, keras.layers.Normalization) or np.size(layer.mean) != input_count:
        return None
    mean, deviation = np.ravel(layer.mean), np.sqrt(np.ravel(layer.variance))
    estimator = StandardScaler().fit(np.array([mean - deviation, mean + deviation], float))
    return Scaler.from_estimator(estimator, f'the layer "{layer.name}"')


def _get_input_structure(model: keras.Model) -> Any:
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def _read_model_file(path: Path) -> keras.Model:
    if not path.is_file():
        raise FieldcastError(f"{path}: no such file.")
    try:
        if h5py.is_hdf5(path):
            return _read_hdf5_model(path)
        with zipfile.ZipFile(path) as archive:
            _check_layer_configs(json.loads(archive.read("config.json")), path)
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except FieldcastError:
        raise
    except Exception as error:  # Keras, h5py and zipfile share no base class
        root_cause = str(error).rpartition("Exception encountered:")[2]
        raise FieldcastError(
            f"{path}: Keras cannot load it ({summarize_error(Exception(root_cause))}). "
            "Save the whole model with model.save(), without custom objects."
        ) from error


def _read_hdf5_model(path: Path) -> keras.Model:
    """Load a legacy file. Keras 2 wrote this format under the suffix .keras too."""
    with tempfile.TemporaryDirectory() as directory:
        copy_path = shutil.copyfile(path, Path(directory, "model.h5"))
        with h5py.File(copy_path, "r+") as file:
            if "model_config" not in file.attrs:
                raise FieldcastError(f"{path}: has only weights. Save it with model.save().")
            config = json.loads(file.attrs["model_config"])
            _check_layer_configs(config, path)
            for layer in _walk_layer_configs(config):
                # Keras 2 saves this option of recurrent layers, which Keras 3 does not accept.
                if layer["config"].get("time_major") is False:
                    del layer["config"]["time_major"]
            file.attrs["model_config"] = json.dumps(config)
        return keras.saving.load_model(copy_path, compile=False, safe_mode=True)


def _check_layer_configs(config: Any, path: Path) -> None:
    """Name the first custom or Lambda layer, which safe mode would reject less clearly."""
    for model in _walk_layer_configs(config):
        layers = model["config"].get("layers")
        for layer in layers if isinstance(layers, list) else ():
            class_name = layer["class_name"]
            is_built_in = (layer.get("module") or "").partition(".")[0] == "keras" or (
                hasattr(keras.layers, class_name)
                or class_name in ("Functional", "Model", "Sequential")
            )
            if class_name == "Lambda" or not is_built_in:
                raise _build_layer_error(str(path), layer["config"].get("name"), class_name)


def _walk_layer_configs(config: Any) -> Iterator[dict[str, Any]]:
    """Yield every serialized Keras object in `config`, at any depth."""
    if isinstance(config, dict):
        if "class_name" in config and isinstance(config.get("config"), dict):
            yield config
        config = list(config.values())
    if isinstance(config, list):
        for item in config:
            yield from _walk_layer_configs(item)


def _walk_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Yield `layer` and the layers nested in models, wrappers and recurrent cells."""
    yield layer
    nested = [getattr(layer, name, None) for name in ("layer", "forward_layer", "cell")]
    for sublayer in (*getattr(layer, "layers", ()), *nested):
        if isinstance(sublayer, keras.Layer):
            yield from _walk_layers(sublayer)


def _is_built_in(layer: keras.Layer) -> bool:
    return type(layer).__module__.startswith("keras.")


def _is_supported(layer: keras.Layer) -> bool:
    if not _is_built_in(layer):
        return False
    name = type(layer).__name__
    if isinstance(layer, keras.Model) or name in _SUPPORTED_PREPROCESSING:
        return True
    family = type(layer).__module__.removeprefix("keras.src.layers.").partition(".")[0]
    return family in _SUPPORTED_FAMILIES and not _UNSUPPORTED_PATTERN.fullmatch(name)


def _build_layer_error(source: str, layer_name: str, class_name: str) -> FieldcastError:
    return FieldcastError(
        f'{source}: the layer "{layer_name}" ({class_name}) is not supported. {_REMEDY}'
    )
