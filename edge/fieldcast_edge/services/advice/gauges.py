"""Checks of rain gauges and irrigation meters, against their own pattern and a zone's probes."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.services.advice.probes import MM_PER_CM, ValidProbe
from fieldcast_edge.services.advice.response import compute_response_threshold
from fieldcast_edge.services.advice.water_balance import INFILTRATION_LAG_HOURS

# A gauge is stuck if it reports water in every hour of a period, at a rate that hardly varies.
# Each rule is (hours, minimum mm per hour, maximum ratio of the highest to the lowest hour).
_STUCK_RULES = ((12, 1.0, 1.25), (48, 0.05, 2.1))

_TEST_HOURS = 48
_THAW_HOURS = 7 * HOURS_PER_DAY
_MIN_UNRECORDED_MM = 10.0
_INTERCEPTED_MM = 20.0  # lost to the canopy, litter and runoff before any reaches a probe
_MAX_SNOW_TEMPERATURE = 2.0  # degC
# A probe that is wetter than this fraction of its refill point's depletion may not rise further.
_MIN_DEPLETION_FRACTION = 0.25


def find_stuck_hours(hourly_mm: Floats) -> NDArray[np.bool_]:
    """Flag the hours in which a gauge repeats its value. NaN hours are skipped."""
    is_stuck = np.zeros(len(hourly_mm), np.bool_)
    indices = np.flatnonzero(np.isfinite(hourly_mm))
    values = hourly_mm[indices]
    for hour_count, min_mm, max_ratio in _STUCK_RULES:
        if np.count_nonzero(values >= min_mm) < hour_count:
            continue
        periods = sliding_window_view(values, hour_count)
        lowest = periods.min(axis=1)
        is_constant = (lowest >= min_mm) & (periods.max(axis=1) <= max_ratio * lowest)
        is_stuck[indices] |= np.convolve(is_constant, np.ones(hour_count)) > 0
    # The hours at either end of a period are incomplete, so their totals are lower.
    is_edge = np.convolve(is_stuck, (1, 1, 1), "same") > 0
    return np.asarray(is_edge & (hourly_mm > 0))


def is_gauge_stuck(probe: ValidProbe, quantity: Quantity) -> bool:
    """Return whether the station's `quantity` was stuck within the infiltration lag."""
    hourly_mm = probe.history.values[quantity, -2 * _TEST_HOURS :]
    return bool(find_stuck_hours(hourly_mm)[-INFILTRATION_LAG_HOURS:].any())


def find_unrecorded_mm(zone: ZoneConfig, probe: ValidProbe) -> float | None:
    """Return the last day's wetting in mm, if the station's gauge recorded no water for it.

    Thawing and melting snow are allowed for, by ignoring any wetting within a week of frost.
    """
    end_hour = probe.forecast.origin + 1
    rows = probe.history.get_range(end_hour - _THAW_HOURS, end_hour)
    water = rows[[Quantity.RAIN, Quantity.IRRIGATION], -_TEST_HOURS:]
    if (water > 0).any() or np.isfinite(water[0]).mean() < 0.9:
        return None
    if (rows[[Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]] < _MAX_SNOW_TEMPERATURE).any():
        return None
    depletion = probe.get_past_depletion(HOURS_PER_DAY)
    earlier, latest = np.sort(depletion[:-3][np.isfinite(depletion[:-3])]), depletion[-3:]
    if len(earlier) < 3 or np.isnan(latest).any():
        return None
    rise = float(earlier[-2] - latest.max())  # the second driest value, in case of an outlier
    rise_mm = rise * MM_PER_CM * min(zone.root_depth_cm or 0.0, 2 * probe.depth_cm)
    is_wetting = rise >= 2 * compute_response_threshold(probe) and rise_mm >= _MIN_UNRECORDED_MM
    return rise_mm if is_wetting else None


def find_undetected_mm(
    gauge: ValidProbe, quantity: Quantity, probes: Sequence[ValidProbe], start_hour: int
) -> float | None:
    """Return the recent mm at `gauge`'s station if they should have reached a probe, and did not.

    Snow, and water that the dry soil above the shallowest probe could absorb, are allowed for.

    Args:
        start_hour: Water before this hour number is ignored.
    """
    end_hour = gauge.forecast.origin + 1 - INFILTRATION_LAG_HOURS
    start_hour = max(start_hour, end_hour - _TEST_HOURS)
    if start_hour >= end_hour:
        return None
    rows = gauge.history.get_range(start_hour, end_hour)
    temperature = np.fmin(rows[Quantity.AIR_TEMPERATURE], rows[Quantity.SOIL_TEMPERATURE])
    water_mm = float(np.nansum(rows[quantity][~(temperature < _MAX_SNOW_TEMPERATURE)]))
    if water_mm < _INTERCEPTED_MM:
        return None
    is_reachable = False
    for probe in probes:
        depletion = probe.get_past_depletion(_TEST_HOURS + 2 * INFILTRATION_LAG_HOURS)
        if np.isnan(depletion[:INFILTRATION_LAG_HOURS]).all():
            continue  # there is no reading from before the water
        depletion = depletion[np.isfinite(depletion)]
        if (np.maximum.accumulate(depletion) - depletion).max() >= compute_response_threshold(
            probe
        ):
            return None
        absorbed_mm = _INTERCEPTED_MM + MM_PER_CM * probe.depth_cm * depletion[0]
        has_room = depletion[-1] >= _MIN_DEPLETION_FRACTION * probe.layer.readily_available_water
        is_reachable |= bool(has_room and water_mm >= max(absorbed_mm, _INTERCEPTED_MM))
    return water_mm if is_reachable else None
