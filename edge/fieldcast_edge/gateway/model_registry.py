"""The model directory: loads the active models, and installs and rolls back model files.

moisture.tflite                  for every station
stations/north/moisture.tflite   for one station
previous/moisture.tflite         the rollback target; each station's directory has one too
"""

import logging
import os
from functools import partial
from pathlib import Path

from fieldcast_edge import runtime
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.imported import IMPORTED_KIND
from fieldcast_edge.forecaster.model import STARTER_DIRECTORY as STARTER_DIRECTORY
from fieldcast_edge.runtime import Model

log = logging.getLogger(__name__)

MODEL_SUFFIXES = (".tflite", ".onnx")

_PREVIOUS_DIRECTORY = "previous"

_FileSignature = tuple[int, int, int]  # modification time, size and inode
_ModelKey = tuple[str | None, str]  # station (None for all stations) and model name


def load_verified_model(path: Path, engine: str | None = None) -> Model:
    """Load a model file and verify its check output on this machine.

    Raises:
        FieldcastError: The file is invalid, fails verification or needs an unknown feature set.
    """
    model = runtime.load(path, engine)
    model.verify()
    if model.manifest.task in FORECAST_TASKS:
        try:
            Forecaster(model)
        except FieldcastError as error:
            raise FieldcastError(f"{path}: {error}") from None
    return model


class ModelRegistry:
    """The active models of a directory, with the starters for forecast tasks that have none.

    Nothing is loaded until the first use, so commands that read only history need no runtime.

    Args:
        engine: The inference runtime to use. None selects the first that is installed.
    """

    def __init__(self, directory: Path, engine: str | None) -> None:
        self.directory, self.engine = directory, engine
        self._signatures: dict[Path, _FileSignature] = {}
        self._load_errors: dict[Path, str] = {}
        self._models_by_path: dict[Path, Model] = {}
        self._models: dict[_ModelKey, Model] = {}
        self._forecasters: dict[_ModelKey, Forecaster] = {}
        self._starters: dict[str, Model] = {}
        self.has_table_models = False

    @property
    def load_errors(self) -> dict[Path, str]:
        """The error message for each file that could not be loaded."""
        self._ensure_loaded()
        return self._load_errors

    def get_model(self, name: str, station: str | None = None) -> Model | None:
        """Return the model with this manifest name, preferring the station's own."""
        self._ensure_loaded()
        return self._models.get((station, name)) or self._models.get((None, name))

    def list_table_models(self, station: str) -> list[Model]:
        """Return the table models that apply to a station. Its own replace those of one name."""
        self._ensure_loaded()
        names = sorted({name for owner, name in self._models if owner in (None, station)})
        models = (self.get_model(name, station) for name in names)
        return [model for model in models if model and model.manifest.task == "table"]

    def get_forecaster(self, task: str, station: str) -> Forecaster:
        """Return the forecaster for a task, preferring the station's own."""
        self._ensure_loaded()
        return self._forecasters.get((station, task)) or self._forecasters[None, task]

    def get_model_ids(self) -> dict[str, str]:
        """Return each model's id, keyed by `<name>` or `<station>/<name>`."""
        self._ensure_loaded()
        model_ids = {}
        for station, name in sorted(self._models, key=lambda key: (key[0] or "", key[1])):
            model = self._models[station, name]
            suffix = " (starter)" if model is self._starters.get(name) else ""
            model_ids[f"{station}/{name}" if station else name] = model.manifest.id + suffix
        return model_ids

    def refresh(self) -> bool:
        """Reload the files that have changed, and return whether there were any.

        If a changed file is invalid, the model that was loaded from it stays active.

        Raises:
            FieldcastError: A starter is needed and cannot be loaded, as when no runtime exists.
        """
        signatures = self._scan_files()
        if signatures == self._signatures and self._models:
            return False
        self._load_models(signatures)
        return True

    def _ensure_loaded(self) -> None:
        if not self._models:
            self.refresh()

    def _get_preferred_suffix(self) -> str:
        if self.engine:
            return ".onnx" if self.engine == "onnxruntime" else ".tflite"
        return (runtime.get_available_suffixes() or MODEL_SUFFIXES)[0]

    def _scan_files(self) -> dict[Path, _FileSignature]:
        station_entries = _list_directory(self.directory / "stations")
        signatures = {}
        for directory in (self.directory, *(Path(entry.path) for entry in station_entries)):
            for entry in _list_directory(directory):
                if entry.name.endswith(MODEL_SUFFIXES) and entry.name[0] != "." and entry.is_file():
                    stat = entry.stat()
                    signatures[Path(entry.path)] = stat.st_mtime_ns, stat.st_size, stat.st_ino
        return signatures

    def _load_models(self, signatures: dict[Path, _FileSignature]) -> None:
        models_by_path, load_errors, models = {}, {}, dict[_ModelKey, Model]()
        preferred_suffix = self._get_preferred_suffix()
        # Export writes each model in both formats. Loading one keeps a single runtime in memory.
        for path in sorted(signatures, key=lambda path: path.suffix != preferred_suffix):
            if any(path.with_suffix(suffix) in models_by_path for suffix in MODEL_SUFFIXES):
                continue
            model, error = self._models_by_path.get(path), self._load_errors.get(path)
            if signatures[path] != self._signatures.get(path) or not (model or error):
                model, error = self._load_file(path, model)
            if error:
                load_errors[path] = error
            if model is not None:
                models_by_path[path] = model
                station = None if path.parent == self.directory else path.parent.name
                if (station, model.manifest.name) not in models or path.stem == model.manifest.name:
                    models[station, model.manifest.name] = model
        for task in FORECAST_TASKS:
            if (None, task) not in models:
                models[None, task] = self._get_starter(task)
        self._signatures, self._load_errors = signatures, load_errors
        self._models_by_path, self._models = models_by_path, models
        self.has_table_models = any(model.manifest.task == "table" for model in models.values())
        self._forecasters = {
            (station, name): Forecaster(model, partial(self._get_default_forecaster, model))
            for (station, name), model in models.items()
            if name == model.manifest.task and name in FORECAST_TASKS
        }

    def _get_starter(self, task: str) -> Model:
        if task not in self._starters:
            path = STARTER_DIRECTORY / f"{task}{self._get_preferred_suffix()}"
            self._starters[task] = load_verified_model(path, self.engine)
        return self._starters[task]

    def _get_default_forecaster(self, model: Model) -> Forecaster:
        """Return the fieldcast model for the hours and windows that `model` cannot predict."""
        task = model.manifest.task
        shared = self._forecasters[None, task]
        if model.manifest.feature_kind == IMPORTED_KIND and not shared.imported:
            return shared
        return Forecaster(self._get_starter(task))

    def _load_file(self, path: Path, active: Model | None) -> tuple[Model | None, str | None]:
        """Return (model, None), or on failure the active or previous model and the error."""
        try:
            return load_verified_model(path, self.engine), None
        except FieldcastError as error:
            log.error("%s It is not used.", error)
            previous_path = path.parent / _PREVIOUS_DIRECTORY / path.name
            if active is None and previous_path.exists():
                active, _ = self._load_file(previous_path, None)
            return active, str(error)


def install_model(path: Path, directory: Path, engine: str | None = None) -> Model:
    """Verify a model file and copy it into `directory`. The model it replaces moves to previous/.

    Raises:
        FieldcastError: The file is invalid or fails verification.
    """
    model = load_verified_model(path, engine)
    new_files = {path.suffix.lower(): path.read_bytes()}
    active_files = _read_model_files(directory, model.manifest.name)
    if not new_files.items() <= active_files.items():
        _write_model_files(directory / _PREVIOUS_DIRECTORY, model.manifest.name, active_files)
        _write_model_files(directory, model.manifest.name, new_files)
    return model


def roll_back_model(name: str, directory: Path, engine: str | None = None) -> Model | None:
    """Swap the active and the previous model called `name`.

    Returns:
        The model that is now active, or None if there was no previous one and the default applies.

    Raises:
        FieldcastError: No such model was ever installed, or the previous one fails verification.
    """
    previous_directory = directory / _PREVIOUS_DIRECTORY
    active_files = _read_model_files(directory, name)
    previous_files = _read_model_files(previous_directory, name)
    if not (active_files or previous_files):
        raise FieldcastError(f'{directory}: no model named "{name}" has been installed here.')
    model = None
    if previous_files:
        suffixes = (*runtime.get_available_suffixes(), *previous_files)
        suffix = next(suffix for suffix in suffixes if suffix in previous_files)
        model = load_verified_model(previous_directory / f"{name}{suffix}", engine)
    _write_model_files(previous_directory, name, active_files)
    _write_model_files(directory, name, previous_files)
    return model


def _read_model_files(directory: Path, name: str) -> dict[str, bytes]:
    """Return the contents of a model's files, by suffix."""
    paths = {suffix: directory / f"{name}{suffix}" for suffix in MODEL_SUFFIXES}
    return {suffix: path.read_bytes() for suffix, path in paths.items() if path.exists()}


def _write_model_files(directory: Path, name: str, contents: dict[str, bytes]) -> None:
    """Write `contents` by suffix, and delete the model's files in other formats."""
    for suffix, content in contents.items():
        write_atomically(directory / f"{name}{suffix}", content)
    for suffix in set(MODEL_SUFFIXES) - set(contents):
        (directory / f"{name}{suffix}").unlink(missing_ok=True)


def _list_directory(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except OSError:
        return []
