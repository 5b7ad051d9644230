"""Training, validation and test splits for the table, yield and image tasks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TEST_FRACTION = 0.2

RowIndices = NDArray[np.int64]

_TRAINING, _VALIDATION, _TEST = range(3)


class DataSplit(NamedTuple):
    """Three disjoint sets of row indices, each in ascending order."""

    training: RowIndices
    validation: RowIndices
    test: RowIndices

    @property
    def non_test(self) -> RowIndices:
        """The training and validation rows, in ascending order."""
        return np.sort(np.concatenate([self.training, self.validation]))


def split_randomly(strata: NDArray[Any], validation_fraction: float, seed: int) -> DataSplit:
    """Split rows at random, in the same proportions within each stratum.

    A stratum that is too small to divide goes entirely to training.

    Args:
        strata: One label per row, such as its class.
    """
    rng = np.random.default_rng(seed)
    subsets = np.full(len(strata), _TRAINING)
    for stratum in np.unique(strata):
        rows = rng.permutation(np.flatnonzero(strata == stratum))
        test_count = round(TEST_FRACTION * len(rows))
        validation_count = round(validation_fraction * len(rows))
        subsets[rows[:test_count]] = _TEST
        subsets[rows[test_count : test_count + validation_count]] = _VALIDATION
    return _group_rows(subsets)


def split_by_time(times: NDArray[Any], validation_fraction: float) -> DataSplit:
    """Split rows chronologically: training first, test last. Rows with equal times stay together.

    With at least three distinct times, no subset is empty.
    """
    boundaries = [1 - TEST_FRACTION - validation_fraction, 1 - TEST_FRACTION]
    distinct_times = np.unique(times)
    starts = np.searchsorted(distinct_times, np.quantile(times, boundaries, method="higher"))
    test_start = max(starts[1], min(2, len(distinct_times) - 1))
    validation_start = max(min(starts[0], test_start - 1), 0) or min(1, test_start)
    start_times = distinct_times[[validation_start, test_start]]
    return _group_rows(np.searchsorted(start_times, times, side="right"))


def _group_rows(subsets: NDArray[Any]) -> DataSplit:
    return DataSplit(
        training=np.flatnonzero(subsets == _TRAINING),
        validation=np.flatnonzero(subsets == _VALIDATION),
        test=np.flatnonzero(subsets == _TEST),
    )
