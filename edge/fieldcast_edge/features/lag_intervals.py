"""Sums and means over consecutive intervals that end at the forecast origin."""

import numpy as np

from fieldcast_edge.core.util.arrays import Floats


class LagIntervals:
    """A partition of the end of a series into intervals. All methods reduce the last axis.

    `LagIntervals(168, 24, 6)` has three intervals: from 168 to 24 hours before the origin, from
    24 to 6, and the last 6.

    Attributes:
        max_lag: The total length of the intervals.
        count: The number of intervals.
        hours: The length of each interval.
    """

    def __init__(self, *start_lags: int) -> None:
        self.max_lag = start_lags[0]
        self.count = len(start_lags)
        self._start_indices = self.max_lag - np.array(start_lags)
        self.hours = np.diff(self._start_indices, append=self.max_lag).astype(np.float32)

    def compute_sums(self, series: Floats) -> Floats:
        """Sum each interval. NaN propagates."""
        return np.add.reduceat(series[..., -self.max_lag :], self._start_indices, -1, np.float32)

    def compute_sums_and_counts(self, series: Floats) -> tuple[Floats, Floats]:
        """Return the sum and the number of the non-NaN values in each interval."""
        series = series[..., -self.max_lag :]
        is_valid = series == series
        sums = self.compute_sums(np.where(is_valid, series, np.float32(0)))
        return sums, self.compute_sums(is_valid)

    def compute_anomalies(self, series: Floats) -> tuple[Floats, Floats, Floats]:
        """Compute interval means relative to the overall mean, ignoring NaN.

        Returns:
            The mean over all intervals, each interval's mean minus that mean, and each interval's
            fraction of non-NaN values. A mean or anomaly without values is 0.
        """
        sums, counts = self.compute_sums_and_counts(series)
        total_counts = np.maximum(counts.sum(-1, keepdims=True), 1)
        mean: np.ndarray = sums.sum(-1, keepdims=True) / total_counts
        anomalies: np.ndarray = (sums - mean * counts) / np.maximum(counts, 1)
        return mean[..., 0], anomalies, counts / self.hours
