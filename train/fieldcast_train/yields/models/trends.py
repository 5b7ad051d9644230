"""Linear yield trends for each group, which is one crop in one region.

Trends have shape (groups, 2): the level at time 0, and the slope per year.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Doubles

# Candidates for the recency weighting of the level. The first wins a tie.
_HALF_LIVES_YEARS = (4.0, 1.0, 2.0, 8.0, 1000.0)
# Candidates for the shrinkage of a group's slope towards its crop's, in years squared.
_SHRINKAGES = (1e4, 300.0, 30.0)
_BACKTEST_ORIGINS = 6
_BACKTEST_HORIZON_YEARS = 4


@dataclass(frozen=True, kw_only=True)
class PanelIndex:
    """The `group` code, `crop` code and `time` (year minus the last year) of each panel row."""

    group: NDArray[np.int64]
    crop: NDArray[np.int64]
    time: Doubles

    def __getitem__(self, rows: NDArray[Any]) -> PanelIndex:
        return PanelIndex(group=self.group[rows], crop=self.crop[rows], time=self.time[rows])

    def subtract_group_means(self, values: Doubles) -> Doubles:
        """Return each row of `values` minus the mean of its group."""
        return values - compute_group_means(self.group, values)[self.group]

    def get_group_crops(self) -> NDArray[np.int64]:
        """Return the crop code of each group."""
        return self.crop[np.unique(self.group, return_index=True)[1]]


def compute_group_means(
    codes: NDArray[np.int64], values: Doubles, weights: Doubles | None = None
) -> Doubles:
    """Return the mean of the rows of `values` for each code, or 0 for a code without rows.

    `weights` apply to one-dimensional `values` only.
    """
    if values.ndim > 1:
        column_means = [compute_group_means(codes, column) for column in values.T]
        return np.array(column_means).T.reshape(codes.max() + 1, -1)
    weights = np.ones(len(codes)) if weights is None else weights
    return np.bincount(codes, values * weights) / np.maximum(np.bincount(codes, weights), 1e-300)


def fit_linear_trends(index: PanelIndex, values: Doubles) -> Doubles:
    """Fit a level for each group and a slope for each crop, by least squares."""
    slope = compute_group_means(index.group, _fit_crop_slopes(index, values))
    level = compute_group_means(index.group, values - slope[index.group] * index.time)
    return np.column_stack([level, slope])


def evaluate_trends(trends: Doubles, index: PanelIndex) -> Doubles:
    """Return the trend's value for each row of `index`."""
    return np.asarray(trends[index.group, 0] + trends[index.group, 1] * index.time)


def compute_trend_residuals(index: PanelIndex, values: Doubles) -> tuple[Doubles, Doubles]:
    """Return each row's residual from `fit_linear_trends`, and the RMS residual of its crop."""
    residuals = values - evaluate_trends(fit_linear_trends(index, values), index)
    return residuals, np.sqrt(compute_group_means(index.crop, residuals**2))[index.crop]


def fit_weighted_trends(index: PanelIndex, values: Doubles, scale: Doubles) -> Doubles:
    """Fit trends with recency-weighted levels and shrunken slopes.

    The half-life and the shrinkage minimize the error of a rolling-origin backtest on the last
    years. Each row's error is divided by its `scale`.
    """
    folds = []
    for origin in np.unique(index.time)[2:][-_BACKTEST_ORIGINS:]:
        is_past = index.time < origin
        is_test = ~is_past & (index.time < origin + _BACKTEST_HORIZON_YEARS)
        folds.append((is_past, is_test & np.isin(index.group, index.group[is_past])))

    def compute_backtest_error(parameters: tuple[float, float]) -> float:
        error = 0.0
        for is_past, is_test in folds:
            trends = _fit_shrunken_trends(index[is_past], values[is_past], *parameters)
            residuals = evaluate_trends(trends, index[is_test]) - values[is_test]
            error += np.square(residuals / scale[is_test]).sum()
        return error

    best_parameters = min(product(_HALF_LIVES_YEARS, _SHRINKAGES), key=compute_backtest_error)
    return _fit_shrunken_trends(index, values, *best_parameters)


def _fit_shrunken_trends(
    index: PanelIndex, values: Doubles, half_life: float, shrinkage: float
) -> Doubles:
    group = index.group
    time, deviations = index.subtract_group_means(index.time), index.subtract_group_means(values)
    crop_slope = compute_group_means(group, _fit_crop_slopes(index, values, shrink_to_zero=True))
    slope = (np.bincount(group, time * deviations) + shrinkage * crop_slope) / (
        np.bincount(group, time * time) + shrinkage
    )
    recency_weights = 2 ** (index.time / half_life)
    level = compute_group_means(group, values - slope[group] * index.time, recency_weights)
    return np.column_stack([level, slope])


def _fit_crop_slopes(
    index: PanelIndex, values: Doubles, *, shrink_to_zero: bool = False
) -> Doubles:
    """Return the slope of each row's crop. `shrink_to_zero` reduces a slope by its uncertainty."""
    crop = index.crop
    time, deviations = index.subtract_group_means(index.time), index.subtract_group_means(values)
    sum_of_squares = np.maximum(np.bincount(crop, time * time), 1e-9)
    slope = np.bincount(crop, time * deviations) / sum_of_squares
    if shrink_to_zero:
        # Regions share their weather, so the slope's variance is clustered by year.
        year = (index.time - index.time.min()).astype(int)
        cluster_scores = np.zeros((len(slope), year.max() + 1))
        np.add.at(cluster_scores, (crop, year), time * (deviations - slope[crop] * time))
        variance = np.square(cluster_scores).sum(axis=1) / sum_of_squares**2
        slope *= slope**2 / (slope**2 + variance + 1e-300)
    return slope[crop]
