"""Split each station's history by time, and sample forecast origins from the parts."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_train.forecasting.data.series import Origins, TrainingSeries

type OriginSelection = list[tuple[TrainingSeries, Origins]]

MIN_TRAINING_DAYS = 7

_HELD_OUT_FRACTION = 0.15  # for validation, and again for the test
_HOURS_PER_YEAR = 8766


class TimeSplit(Struct, frozen=True, kw_only=True):
    """Each station's origins by period. No target of one period lies in a later period.

    Attributes:
        complete: All origins. A station that is too short to split appears only here.
        test_start_hours: The first test origin of each station in `complete`, or the end of its
            history if it has no test period.
    """

    training: OriginSelection = []
    validation: OriginSelection = []
    test: OriginSelection = []
    complete: OriginSelection = []
    test_start_hours: list[int] = []


def split_series(all_series: Sequence[TrainingSeries], features: FeatureSet) -> TimeSplit:
    """Hold out each station's last origins for the test, and those before them for validation.

    Each of the two periods has 15% of the origins, and at most a year of them.

    Raises:
        FieldcastError: No station has MIN_TRAINING_DAYS days of readings.
    """
    split = TimeSplit()
    for series in all_series:
        origins = series.find_origins(features)
        split.complete.append((series, origins))
        held_out_count = min(int(len(origins) * _HELD_OUT_FRACTION), _HOURS_PER_YEAR)
        if held_out_count < 2 or origins[-1] - origins[0] < (MIN_TRAINING_DAYS - 1) * HOURS_PER_DAY:
            split.test_start_hours.append(series.history.end)
            continue
        validation_start = int(origins[-2 * held_out_count])
        test_start = int(origins[-held_out_count])
        training_series = series.truncate(validation_start + 1)
        validation_series = series.truncate(test_start + 1)
        candidates = validation_series.find_origins(features)
        split.training.append((training_series, training_series.find_origins(features)))
        split.validation.append((validation_series, candidates[candidates >= validation_start]))
        split.test.append((series, origins[-held_out_count:]))
        split.test_start_hours.append(test_start)
    if not (count_origins(split.training) and count_origins(split.validation)):
        raise FieldcastError(
            f"no station has {MIN_TRAINING_DAYS} days of {features.quantity.key} with at least one "
            "reading a day, which is the minimum for training and validation. Until there is "
            "more data, `fieldcast-edge run` forecasts with its starter model."
        )
    return split


def count_origins(selection: OriginSelection) -> int:
    """Return the number of origins over all stations."""
    return sum(len(origins) for _, origins in selection)


def count_station_days(selection: OriginSelection) -> int:
    """Return the number of UTC days with an origin, summed over the stations."""
    return sum(len(np.unique(origins // HOURS_PER_DAY)) for _, origins in selection)


def subsample_origins(
    selection: OriginSelection, max_count: int, rng: np.random.Generator
) -> OriginSelection:
    """Sample about `max_count` origins without replacement, the same fraction of each station's."""
    fraction = min(max_count / count_origins(selection), 1)
    return [
        (series, np.sort(rng.permutation(origins)[: int(np.ceil(len(origins) * fraction))]))
        for series, origins in selection
    ]


def sample_training_origins(
    selection: OriginSelection, sample_size: int, rng: np.random.Generator
) -> OriginSelection:
    """Sample about `sample_size` origins with replacement.

    The newest origins are up to three times as likely as the oldest, as probes and soils drift.
    """
    total_count, samples = count_origins(selection), []
    for series, origins in selection:
        if len(origins):
            weights = 1 + 2 * np.exp((origins - origins[-1]) / _HOURS_PER_YEAR)
            station_size = -(-sample_size * len(origins) // total_count)
            sampled_origins = rng.choice(origins, station_size, p=weights / weights.sum())
            samples.append((series, np.sort(sampled_origins)))
    return samples
