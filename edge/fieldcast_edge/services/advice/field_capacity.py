"""Estimate field capacity from the drainage curve that follows a thorough wetting."""

import numpy as np

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import INDEX_PER_VOLUME, Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles, Floats

MIN_WETTING_RISE = 0.04  # m3/m3 within one day
MIN_WETTING_MM = 25.0  # rain plus irrigation within two days, where they are measured
_MIN_READING_HOURS = 48
_MAX_GAP_HOURS = 6
_MAX_DRAINAGE_DAYS = 4


def suggest_field_capacity(history: Hourly) -> float | None:
    """Return the moisture at which fast drainage changed to slow drying, in the probe's unit.

    With several wettings the result is the highest, since a light one drains into drier soil below
    without filling the profile.

    Returns:
        None if `history` has no wetting that is followed by undisturbed drainage.
    """
    readings = history.values[Quantity.SOIL_MOISTURE]
    valid_hours = np.flatnonzero(np.isfinite(readings))
    if len(valid_hours) < _MIN_READING_HOURS:
        return None
    hours = np.arange(len(readings))
    moisture = np.interp(hours, valid_hours, readings[valid_hours], np.nan, np.nan)
    gap_lengths = np.diff(valid_hours, append=valid_hours[-1])
    is_in_gap = gap_lengths[np.searchsorted(valid_hours, hours, "right") - 1] > _MAX_GAP_HOURS
    # Ice reads as dry soil, so freezing resembles drainage and thawing resembles a wetting.
    moisture[is_in_gap | (history.values[Quantity.SOIL_TEMPERATURE] < 1)] = np.nan

    min_rise = MIN_WETTING_RISE * (INDEX_PER_VOLUME if history.is_index else 1.0)
    # A peak far below the wettest reading did not fill the soil.
    min_peak = float(np.nanmax(readings)) - 1.5 * min_rise
    inner = moisture[1:-1]
    is_peak = (inner >= moisture[:-2]) & (inner > moisture[2:]) & (inner >= min_peak)
    water_mm = np.nansum(history.values[[Quantity.RAIN, Quantity.IRRIGATION]], axis=0)
    estimates = (
        _find_drained_level(moisture[peak:], min_rise)
        for peak in (1 + np.flatnonzero(is_peak)).tolist()
        if _is_wetting(moisture[: peak + 1], water_mm[: peak + 1], min_rise)
    )
    return max((estimate for estimate in estimates if estimate is not None), default=None)


def _is_wetting(moisture: Doubles, water_mm: Floats, min_rise: float) -> bool:
    """Return whether the last element of two hourly series is the peak of a thorough wetting."""
    peak, previous_day = moisture[-1], moisture[-HOURS_PER_DAY - 1 : -1]
    if not (peak - previous_day.min() >= min_rise and peak >= previous_day.max()):
        return False
    # A total of 0 means that the water was not measured.
    return not 0 < water_mm[-2 * HOURS_PER_DAY - 1 :].sum() < MIN_WETTING_MM


def _find_drained_level(moisture: Doubles, min_rise: float) -> float | None:
    """Return the moisture at the start of the first day that loses under a third of day one's loss.

    Whole days are compared, because root uptake stops at night.

    Args:
        moisture: Hourly values, starting at the peak.
    """
    daily_moisture = moisture[::HOURS_PER_DAY][: _MAX_DRAINAGE_DAYS + 1]
    daily_losses = -np.diff(daily_moisture)
    for day in range(1, len(daily_losses)):
        curve = moisture[: HOURS_PER_DAY * (day + 1) + 1]
        # The comparison is false for NaN, so a gap counts as a disturbance too.
        is_undisturbed = (curve - np.minimum.accumulate(curve)).max() <= min_rise / 4
        if not is_undisturbed or daily_losses[0] < min_rise / 2:
            return None
        if daily_losses[day] <= daily_losses[0] / 3:
            return float(daily_moisture[day])
    return None
