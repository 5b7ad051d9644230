"""Build training and validation examples: the features at each origin, and the later targets."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import IRRADIANCE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_edge.forecaster.metrics import get_observed_values
from fieldcast_train.fitting.loop import Examples
from fieldcast_train.forecasting.data.sensor_dropout import apply_sensor_dropout
from fieldcast_train.forecasting.data.series import Origins, TrainingSeries

_CHUNK_SIZE = 256  # windows; this many fit in the processor's cache
_KNOWN_RAIN_FRACTION = 0.55  # of training windows include the future rain
_PARTLY_KNOWN_RAIN_FRACTION = 0.05  # include it for only the first part of the horizon
_KNOWN_RAIN_WEIGHT = 1.4  # Errors are smaller when the rain is known, but matter as much.


def make_validation_examples(
    selection: Iterable[tuple[TrainingSeries, Origins]],
    features: FeatureSet,
    *,
    is_rain_known: bool,
) -> Examples:
    """Return one example per origin, without augmentation."""
    chunks = []
    for series, origins in _iterate_chunks(selection):
        windows = series.make_windows(origins, features.horizon, is_rain_known=is_rain_known)
        examples = _make_examples(series, windows, features)
        if features.quantity == IRRADIANCE.quantity:  # Twilight is trained on, but not scored.
            scored = get_observed_values(series.history, IRRADIANCE.name, origins, features.horizon)
            examples.targets[np.isnan(scored)] = np.nan
        chunks.append(examples)
    return concatenate_examples(chunks)


def generate_training_examples(
    selection: Iterable[tuple[TrainingSeries, Origins]],
    features: FeatureSet,
    rng: np.random.Generator,
    dropout_rate: float,
) -> Iterator[Examples]:
    """Yield chunks of examples with sensor dropout, and with none, part or all of the future rain.

    Args:
        dropout_rate: The `rate` of `apply_sensor_dropout`.
    """
    horizon = features.horizon
    for series, origins in _iterate_chunks(selection):
        windows = series.make_windows(origins, horizon, is_rain_known=True)
        assert windows.rain is not None
        known_hours = np.where(rng.random(len(origins)) < _KNOWN_RAIN_FRACTION, horizon, 0)
        is_partly_known = rng.random(len(origins)) < _PARTLY_KNOWN_RAIN_FRACTION
        known_hours[is_partly_known] = rng.integers(1, horizon, is_partly_known.sum())
        windows.rain[np.arange(horizon) >= known_hours[:, None]] = np.nan
        windows = apply_sensor_dropout(windows, features.quantity, rng, dropout_rate)
        yield _make_examples(series, windows, features)


def concatenate_examples(chunks: Sequence[Examples]) -> Examples:
    """Return all rows of `chunks` as one set of examples."""
    return collect_examples(chunks, sum(map(len, chunks)))


def collect_examples(chunks: Iterable[Examples], max_count: int) -> Examples:
    """Return the first `max_count` rows of `chunks`, which may be endless.

    The result is preallocated, so the rows are never in memory twice.
    """
    buffers: list[Floats] = []
    row_count = 0
    for chunk in chunks:
        arrays = (chunk.inputs, chunk.targets, chunk.weights)
        if not buffers:
            buffers = [np.empty((max_count, *array.shape[1:]), np.float32) for array in arrays]
        copied_count = min(len(chunk), max_count - row_count)
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[row_count : row_count + copied_count] = array[:copied_count]
        row_count += copied_count
        if row_count == max_count:
            break
    return Examples(*(buffer[:row_count] for buffer in buffers))


def _make_examples(series: TrainingSeries, windows: Windows, features: FeatureSet) -> Examples:
    weights = np.full(len(windows.origin), series.weight, np.float32)
    if features.quantity == Quantity.SOIL_MOISTURE and windows.rain is not None:
        weights[np.isfinite(windows.rain).mean(1) > 0.9] *= _KNOWN_RAIN_WEIGHT
    targets = series.get_future_values(series.target, windows.origin, features.horizon)
    return Examples(inputs=features.compute(windows), targets=targets, weights=weights)


def _iterate_chunks(
    selection: Iterable[tuple[TrainingSeries, Origins]],
) -> Iterator[tuple[TrainingSeries, Origins]]:
    for series, origins in selection:
        for start in range(0, len(origins), _CHUNK_SIZE):
            yield series, origins[start : start + _CHUNK_SIZE]
