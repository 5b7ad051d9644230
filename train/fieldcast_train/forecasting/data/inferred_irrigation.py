"""Infer unlogged irrigation from rises in soil moisture that no rain explains.

A model trained on such rises without a water input would learn that dry soil gets wetter unaided.
"""

import numpy as np
import pandas as pd

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import INDEX_PER_VOLUME, Quantity
from fieldcast_edge.core.util.arrays import Floats

_MIN_RISE = 0.012  # m3/m3 in 3 hours, or twice that in 24
_WETTED_DEPTH_MM = 200.0  # converts a rise in m3/m3 to mm of water
_MAX_THAW_TEMPERATURE = 2  # degC, as a 4-day mean


def infer_irrigation(history: Hourly) -> Floats:
    """Return the irrigation in each hour in mm: the logged value, or else an inferred one.

    The result has no NaN. A logged 0 is trusted.
    """
    logged = history.values[Quantity.IRRIGATION]
    moisture = pd.Series(history.values[Quantity.SOIL_MOISTURE]).ffill(limit=12)
    if history.is_index:
        moisture /= INDEX_PER_VOLUME
    water = pd.Series(np.fmax(history.values[[Quantity.RAIN, Quantity.IRRIGATION]], 0).sum(0))

    # Noise and the daily temperature cycle move the reading both ways, so a rise counts only if it
    # is well above the usual 3-hour change of the surrounding week.
    short_change = moisture.diff(3)
    noise = short_change.abs().rolling(169, center=True, min_periods=12).quantile(0.75)
    is_fast_rise = short_change > np.fmax(3 * noise, _MIN_RISE)
    is_fast_rise &= _sum_recent_water(water, 24) < 1
    is_slow_rise = moisture.diff(24) > np.fmax(3 * noise, 2 * _MIN_RISE)
    is_slow_rise &= _sum_recent_water(water, 96) < 1
    is_slow_rise &= moisture > moisture.shift().rolling(24, min_periods=1).max()
    # A fast rise is detected at its end, so the two hours before it belong to the event too.
    is_irrigated = is_slow_rise | (is_fast_rise[::-1].rolling(3, min_periods=1).max()[::-1] > 0)

    # A thaw also raises the reading without rain.
    temperatures = history.values[[Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]]
    mean_temperature = pd.Series(np.fmin(*temperatures)).rolling(96, min_periods=1).mean()
    is_irrigated &= ~(mean_temperature < _MAX_THAW_TEMPERATURE)
    inferred = (moisture.diff().clip(lower=0) * _WETTED_DEPTH_MM).where(is_irrigated).fillna(0)
    return np.where(np.isnan(logged), inferred.to_numpy(np.float32), logged)


def _sum_recent_water(water: pd.Series, hours: int) -> pd.Series:
    """Sum the last `hours` and the next two, as the gauge's and the probe's clocks may differ."""
    return water.rolling(hours + 2, min_periods=1).sum().shift(-2).ffill()
