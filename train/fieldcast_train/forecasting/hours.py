"""Conversions of hour numbers, which count from 1970 UTC and name each hour by its end."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour


def format_date(hour: int | np.integer) -> str:
    """Return the UTC date at the end of `hour`, as YYYY-MM-DD."""
    return format_hour(int(hour))[:10]


def to_datetimes(hours: ArrayLike) -> NDArray[np.datetime64]:
    """Return the ends of `hours` as NumPy datetimes in UTC."""
    return np.asarray(hours).astype("datetime64[h]")


def get_midpoint_times(history: Hourly) -> NDArray[np.float64]:
    """Return the middle of each hour of `history`, in Unix seconds."""
    return (np.arange(history.start, history.end) - 0.5) * SECONDS_PER_HOUR
