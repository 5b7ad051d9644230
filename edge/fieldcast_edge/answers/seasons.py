"""Resampling of dated observations to equal steps of a growing season."""

import numpy as np
from numpy.typing import ArrayLike

from fieldcast_edge.core.util.arrays import Doubles

SEASON_STEPS = 12

_MAX_INTERPOLATION_DAYS = 31  # satellite data and monthly tables have gaps up to this long


def compute_season_bounds(
    years: ArrayLike, first_day: ArrayLike, last_day: ArrayLike
) -> tuple[Doubles, Doubles]:
    """Return each season's start and exclusive end, in days since 1970-01-01.

    Args:
        years: The year in which each season ends.
        first_day: Day of the year, from 1. If it is after `last_day`, it is in the previous year.
        last_day: Day of the year, inclusive.
    """
    start_years = np.subtract(years, np.greater(first_day, last_day))
    start = _get_year_start(start_years) + np.asarray(first_day) - 1
    return start, _get_year_start(years) + np.asarray(last_day)


def compute_step_means(days: Doubles, values: Doubles, start: Doubles, end: Doubles) -> Doubles:
    """Average the observations in each of the SEASON_STEPS equal steps of each season.

    Args:
        days: The date of each of `values`, in days since 1970-01-01. NaN in either is ignored.
        start: Each season's start, as returned by `compute_season_bounds`.
        end: Each season's exclusive end.

    Returns:
        Shape (seasons, SEASON_STEPS). A step without observations is interpolated if a step
        within 31 days has any, and is NaN otherwise.
    """
    is_valid = ~np.isnan(values + days)
    order = np.argsort(days[is_valid], kind="stable")
    days, values = days[is_valid][order], values[is_valid][order]
    edges = start[:, None] + (end - start)[:, None] * np.linspace(0, 1, SEASON_STEPS + 1)
    edge_indices = np.searchsorted(days + 0.5, edges)
    counts = np.diff(edge_indices)
    # Each step is summed separately. In a cumulative sum, one extreme value would cost all later
    # steps their precision.
    sums = np.add.reduceat(np.append(values, 0.0), edge_indices.ravel())
    sums = sums.reshape(edge_indices.shape)[:, :-1]
    means = np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)

    steps = np.arange(SEASON_STEPS)
    for row in (counts.any(axis=1) & ~counts.all(axis=1)).nonzero()[0]:
        observed_steps = counts[row].nonzero()[0]
        distance_steps = np.abs(steps[:, None] - observed_steps).min(axis=1)
        distance_days = distance_steps * (end[row] - start[row]) / SEASON_STEPS
        interpolated = np.interp(steps, observed_steps, means[row, observed_steps])
        means[row] = np.where(distance_days <= _MAX_INTERPOLATION_DAYS, interpolated, np.nan)
    return means


def _get_year_start(years: ArrayLike) -> Doubles:
    """Return 1 January of each year, in days since 1970-01-01."""
    datetimes = (np.asarray(years, np.int64) - 1970).astype("datetime64[Y]")
    return datetimes.astype("datetime64[D]").astype(np.float64)
