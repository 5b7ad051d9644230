"""The run directory, which training writes and export reads.

run.json: the format version, the incomplete manifest and the learning curves.
before.keras, core.keras, after.keras: the three parts of the network.
samples.npz: training features for int8 calibration, and held-out features with their targets and
    the Keras model's predictions.

Only `read_network` imports Keras.
"""

import hashlib
import math
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest, Score

if TYPE_CHECKING:
    from fieldcast_export.network import Network

RUN_FORMAT_VERSION = 2  # differs from 1 only in its manifest, which has model format 2

_NETWORK_PARTS = ("before", "core", "after")
_MAX_CALIBRATION_ROWS = 512
_MAX_HELD_OUT_ROWS = 4096


class LearningCurves(Struct, frozen=True):
    """The loss and learning rate of each epoch.

    Attributes:
        best_epoch: The epoch whose weights were kept, counted from 1. It is 0 if no epoch improved
            on `initial_validation_loss`.
        initial_validation_loss: The validation loss of the initial weights.
        seconds: The duration of the fit.
    """

    training: tuple[float, ...] = ()
    validation: tuple[float, ...] = ()
    learning_rate: tuple[float, ...] = ()
    best_epoch: int = 0
    initial_validation_loss: float = msgspec.field(default=0.0, name="initial")
    seconds: float = 0.0

    @property
    def best_validation_loss(self) -> float:
        """The validation loss of the weights that were kept."""
        return (self.initial_validation_loss, *self.validation)[self.best_epoch]


class HeldOutSet(Struct, frozen=True):
    """Raw features that were not used for training, and the observed target of each output.

    A target has shape (rows, horizon) for quantiles, the output's shape for a value, and (rows,)
    class indices for classes. NaN targets are not scored.
    """

    features: Floats
    targets: dict[str, Floats]


class VerificationSamples(Struct, frozen=True):
    """The content of samples.npz. `keras_outputs` are the predictions for `held_out`."""

    calibration: Floats
    held_out: HeldOutSet
    keras_outputs: dict[str, Floats]


class TrainingRun(Struct, frozen=True):
    """The content of run.json."""

    format: int
    manifest: Manifest
    curves: LearningCurves


def write_run(
    directory: Path,
    network: Network,
    manifest: Manifest,
    *,
    calibration: Floats,
    held_out: HeldOutSet,
    curves: LearningCurves,
) -> TrainingRun:
    """Write a run and return it, with the model id set. Other files in `directory` are kept.

    Args:
        calibration: Raw training features. At most 512 rows are stored.
        held_out: The data that export verifies on. At most 4,096 rows are stored.

    Raises:
        ValueError: The network's output shapes differ from the manifest's.
    """
    rows = _subsample_rows(len(held_out.features), _MAX_HELD_OUT_ROWS)
    features = held_out.features[rows]
    keras_outputs = network.predict(features)
    shapes = {name: values.shape[1:] for name, values in keras_outputs.items()}
    expected_shapes = {output.name: output.shape for output in manifest.outputs}
    if shapes != expected_shapes:
        raise ValueError(f"the network returns {shapes}, but the manifest has {expected_shapes}")
    arrays: dict[str, Any] = {
        "calibration": calibration[_subsample_rows(len(calibration), _MAX_CALIBRATION_ROWS)],
        "features": features,
    }
    for index, output in enumerate(manifest.outputs):
        arrays[f"target_{index}"] = held_out.targets[output.name][rows]
        arrays[f"keras_{index}"] = keras_outputs[output.name]
    arrays = {name: np.asarray(values, np.float32) for name, values in arrays.items()}

    manifest = replace(manifest, scores=tuple(_drop_non_finite_scores(manifest.scores)))
    manifest = replace(manifest, id=_compute_model_id(network, manifest))
    run = TrainingRun(format=RUN_FORMAT_VERSION, manifest=manifest, curves=curves)
    run_json = msgspec.json.format(msgspec.json.encode(run))
    # Any remaining NaN is encoded as null. Decoding fails on it here instead of during export.
    run = msgspec.json.decode(run_json, type=TrainingRun)

    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".writing-") as staging_directory:
        for part in _NETWORK_PARTS:
            getattr(network, part).save(Path(staging_directory, f"{part}.keras"))
        np.savez_compressed(Path(staging_directory, "samples.npz"), **arrays)
        # run.json is removed first and written last, so a partly replaced run is never exported.
        (directory / "run.json").unlink(missing_ok=True)
        for path in list(Path(staging_directory).iterdir()):
            path.replace(directory / path.name)
        (directory / "run.json").write_bytes(run_json)
    return run


def read_run(directory: Path) -> TrainingRun:
    """Read run.json. Raise FieldcastError if it is missing, corrupt or from a later release."""
    path = directory / "run.json"
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if fields.get("format") not in range(1, RUN_FORMAT_VERSION + 1):
            raise FieldcastError(
                f"{directory}: the run has format {fields.get('format')}, but this release reads "
                f"formats up to {RUN_FORMAT_VERSION}. Upgrade fieldcast."
            )
        return msgspec.convert(fields, TrainingRun)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FieldcastError(
            f"{directory}: not a run directory, because it has no run.json. "
            "Pass the directory that `fieldcast train -o` wrote."
        ) from error
    except msgspec.DecodeError as error:
        raise _build_read_error(path, error) from error


def read_samples(directory: Path, manifest: Manifest) -> VerificationSamples:
    """Read samples.npz. Raise FieldcastError if it is missing or corrupt."""
    path = directory / "samples.npz"
    indices = {output.name: index for index, output in enumerate(manifest.outputs)}
    try:
        with np.load(path, allow_pickle=False) as arrays:
            targets = {name: arrays[f"target_{index}"] for name, index in indices.items()}
            return VerificationSamples(
                calibration=arrays["calibration"],
                held_out=HeldOutSet(arrays["features"], targets),
                keras_outputs={name: arrays[f"keras_{index}"] for name, index in indices.items()},
            )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise _build_read_error(path, error) from error


def read_network(directory: Path) -> Network:
    """Load the three .keras files. Raise FieldcastError if one is corrupt or contains code."""
    import keras

    from fieldcast_export.network import Network

    models = {}
    for part in _NETWORK_PARTS:
        path = directory / f"{part}.keras"
        try:
            models[part] = keras.saving.load_model(path, compile=False, safe_mode=True)
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise _build_read_error(path, error) from error
    return Network(**models)


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's error message, cut to 200 characters."""
    return str(error).strip().partition("\n")[0][:200]


def _build_read_error(path: Path, error: Exception) -> FieldcastError:
    return FieldcastError(
        f"{path}: cannot be read ({summarize_error(error)}). Copy the run again, or retrain."
    )


def _subsample_rows(row_count: int, max_rows: int) -> NDArray[np.int64]:
    """Return sorted random row indices. A fixed stride could alias with the daily cycle."""
    return np.sort(np.random.default_rng(0).permutation(row_count)[:max_rows])


def _drop_non_finite_scores(scores: tuple[Score, ...]) -> Iterator[Score]:
    """Omit values that JSON cannot represent, such as the NaN R² of a constant target."""
    for score in scores:
        if math.isfinite(score.value):
            finite = {
                name: value for name, value in score.baselines.items() if math.isfinite(value)
            }
            yield replace(score, baselines=finite)


def _compute_model_id(network: Network, manifest: Manifest) -> str:
    digest = hashlib.sha256(msgspec.json.encode(replace(manifest, id="")))
    for weights in network.core.get_weights():
        digest.update(weights.tobytes())
    return f"{manifest.name}-{digest.hexdigest()[:6]}"
