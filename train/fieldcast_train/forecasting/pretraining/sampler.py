"""Sample pretraining data from real stations, their augmented copies and simulated soils."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import WINDOW_HOURS
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_train.forecasting.data.series import Origins, TrainingSeries
from fieldcast_train.forecasting.pretraining.augmentation import (
    augment_irradiance,
    augment_moisture,
)
from fieldcast_train.forecasting.pretraining.soil_simulator import simulate_soils

_SEGMENT_HOURS = 160 * HOURS_PER_DAY
_SEGMENTS_PER_BATCH = 256
_ORIGIN_PROBABILITY = 0.03
_IRRIGATION_STOP_PROBABILITY = 0.6  # replaces the above at origins where irrigation stops
_SIMULATED_FRACTION = 0.5  # of moisture segments
_UNAUGMENTED_FRACTION = 0.25  # of the segments that are not simulated


def sample_pretraining_series(
    stations: Sequence[TrainingSeries], features: FeatureSet, rng: np.random.Generator
) -> Iterator[tuple[TrainingSeries, Origins]]:
    """Yield an endless stream of 160-day segments, each with a sample of its origins."""
    quantity = features.quantity
    station_origins = [series.find_origins(features) for series in stations]
    # A long record is sampled more often than a short one, but less than proportionally.
    weights = np.array([len(origins) for origins in station_origins]) ** 0.7
    simulated_count = 0
    if quantity == Quantity.SOIL_MOISTURE:
        simulated_count = int(_SEGMENTS_PER_BATCH * _SIMULATED_FRACTION)

    def sample_segment() -> TrainingSeries:
        index = rng.choice(len(stations), p=weights / weights.sum())
        center = int(rng.choice(station_origins[index]))
        return _extract_segment(stations[index], center - (_SEGMENT_HOURS + WINDOW_HOURS) // 2)

    while True:
        segments = [
            _augment_segment(sample_segment(), quantity, rng)
            for _ in range(_SEGMENTS_PER_BATCH - simulated_count)
        ]
        if simulated_count:
            weather = [sample_segment().history for _ in range(simulated_count)]
            for soil in simulate_soils(weather, rng):
                history = augment_moisture(soil.history, rng)
                segments.append(TrainingSeries.from_history(history, quantity, soil.irrigation))
        for index in rng.permutation(len(segments)):
            segment = segments[index]
            origins = segment.find_origins(features)
            origins = origins[origins >= segment.history.start + WINDOW_HOURS]
            is_stop = _detect_irrigation_stops(segment, origins)
            probabilities = np.where(is_stop, _IRRIGATION_STOP_PROBABILITY, _ORIGIN_PROBABILITY)
            yield segment, origins[rng.random(len(origins)) < probabilities]


def _detect_irrigation_stops(series: TrainingSeries, origins: Origins) -> NDArray[np.bool_]:
    """Mark origins with irrigation on three of the last four days and none of the next three.

    These are rare in a record, but the gateway asks for this forecast in every irrigated field.
    """
    week = series.get_future_values(
        series.irrigation, origins - 4 * HOURS_PER_DAY, 7 * HOURS_PER_DAY
    )
    is_irrigated = np.nan_to_num(week).reshape(-1, 7, HOURS_PER_DAY).any(axis=2)
    return np.asarray((is_irrigated[:, :4].sum(axis=1) >= 3) & ~is_irrigated[:, 4:].any(axis=1))


def _extract_segment(series: TrainingSeries, start: int) -> TrainingSeries:
    """Return _SEGMENT_HOURS hours from `start`, padded with NaN outside the history."""
    values = series.history.get_range(start, start + _SEGMENT_HOURS)
    origin = np.array([start - 1])
    return replace(
        series,
        history=replace(series.history, start=start, values=values),
        irrigation=series.get_future_values(series.irrigation, origin, _SEGMENT_HOURS)[0],
        target=series.get_future_values(series.target, origin, _SEGMENT_HOURS)[0],
    )


def _augment_segment(
    segment: TrainingSeries, quantity: Quantity, rng: np.random.Generator
) -> TrainingSeries:
    history = segment.history
    if rng.random() > _UNAUGMENTED_FRACTION:
        augment = augment_moisture if quantity == Quantity.SOIL_MOISTURE else augment_irradiance
        history = augment(history, rng)
    augmented = TrainingSeries.from_history(history, quantity, segment.irrigation)
    if history.is_index:
        return augmented
    # The geometric mean of the segment's and the station's weight keeps a season with little
    # variation from dominating the loss.
    return replace(augmented, weight=float(np.sqrt(augmented.weight * segment.weight)))
