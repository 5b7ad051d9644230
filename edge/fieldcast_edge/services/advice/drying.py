"""Compare a probe's drying with what the weather allows and requires.

The crop coefficient at a probe is not known, so both checks use generous bounds on it.
"""

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.evapotranspiration import ReferenceEt, estimate_reference_et
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.retention import tension_to_index
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.services.advice.probes import MM_PER_CM, ValidProbe
from fieldcast_edge.services.advice.response import compute_response_threshold

MAX_CROP_COEFFICIENT = 1.3
FAST_DRYING_HOURS = 72
DRAINAGE_HOURS = 48
NO_DRYING_HOURS = 7 * HOURS_PER_DAY

_MIN_CROP_COEFFICIENT = 0.3
# Fractions of the depletion at the refill point.
_DRAINAGE_FRACTION = 0.25  # wetter soil may be draining, as field capacity is not known exactly
_MOIST_FRACTION = 0.6  # drier soil may be limiting the crop's uptake
_GRADUAL_RISE_HOURS = 72
# The water between an index or tension probe's thresholds is assumed, and is not linear in it.
_INDEX_UNCERTAINTY_FACTOR = 2.0
_MIN_DAILY_WATTS = 5.0  # the smallest daily range of a working pyranometer, in W/m2
_SATURATED_KPA, _SATURATED_HOURS = 3.0, 4 * HOURS_PER_DAY
# Daily ET0 in the warm season: as estimated from weather, and as its upper bound.
_WARM_ET_MM, _WARM_BOUND_MM = 3.0, 9.0
_MIN_DAILY_ET_MM = 1.0
_MIN_SOIL_TEMPERATURE = 2.0  # degC. Freezing reads as drying.
_MIN_GROWTH_TEMPERATURE = 12.0  # degC, mean. Below it the crop may be dormant.


def estimate_checked_et(weather: Hourly) -> ReferenceEt:
    """Return ET0, using temperature alone for any day in which the irradiance is constant.

    A dead or covered pyranometer would otherwise make the evapotranspiration almost zero.
    """
    days = sliding_window_view(weather.values[Quantity.IRRADIANCE], HOURS_PER_DAY)
    is_constant = np.fmax.reduce(days, axis=1) - np.fmin.reduce(days, axis=1) <= _MIN_DAILY_WATTS
    is_constant &= np.isfinite(days).sum(axis=1) >= 0.75 * HOURS_PER_DAY
    if is_constant.any():
        values = weather.values.copy()
        values[Quantity.IRRADIANCE, np.convolve(is_constant, np.ones(HOURS_PER_DAY)) > 0] = np.nan
        weather = replace(weather, values=values)
    return estimate_reference_et(weather)


def estimate_recent_et(probe: ValidProbe) -> ReferenceEt:
    """Return ET0 for the NO_DRYING_HOURS up to the probe's latest reading."""
    end = probe.forecast.origin + 1
    start = end - NO_DRYING_HOURS - HOURS_PER_DAY
    et = estimate_checked_et(
        replace(probe.history, start=start, values=probe.history.get_range(start, end))
    )
    return ReferenceEt(mm=et.mm[HOURS_PER_DAY:], methods=et.methods[HOURS_PER_DAY:])


def compute_max_daily_use(zone: ZoneConfig, et: ReferenceEt) -> float:
    """Return the most mm per day that the crop can recently have drawn from the wetted soil."""
    daily_et_mm = float(et.mm[-FAST_DRYING_HOURS:].mean()) * HOURS_PER_DAY
    return MAX_CROP_COEFFICIENT * max(daily_et_mm, _MIN_DAILY_ET_MM) / (zone.wetted_fraction or 1)


def compute_max_daily_drying(zone: ZoneConfig, probe: ValidProbe, max_daily_mm: float) -> float:
    """Return the most m3/m3 that evapotranspiration can remove at the probe in a day.

    Uptake is up to twice the root zone's mean, and the soil above a shallow probe evaporates too.
    """
    layer_cm = min((zone.root_depth_cm or 0.0) / 2, 2 * probe.depth_cm)
    uncertainty_factor = _INDEX_UNCERTAINTY_FACTOR if probe.history.is_index else 1.0
    return uncertainty_factor * max_daily_mm / (MM_PER_CM * layer_cm)


def find_fast_drying(zone: ZoneConfig, probe: ValidProbe, max_daily_mm: float) -> float | None:
    """Return the m3/m3 lost within a day or three, if the weather cannot account for it.

    Soil that is near field capacity, or was wetted in the two days before, may be draining.
    """
    hour_count = FAST_DRYING_HOURS + DRAINAGE_HOURS
    end = probe.forecast.origin + 1
    rows = probe.history.get_range(end - hour_count, end)
    if (rows[[Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]] < _MIN_SOIL_TEMPERATURE).any():
        return None
    depletion = np.maximum(
        probe.get_past_depletion(hour_count),
        _DRAINAGE_FRACTION * probe.layer.readily_available_water,
    )
    if np.isnan(depletion[-3:]).all():
        return None
    latest = np.nanmin(depletion[-3:])
    max_daily_drying = compute_max_daily_drying(zone, probe, max_daily_mm)
    for day_count in (1, FAST_DRYING_HOURS // HOURS_PER_DAY):
        earlier = depletion[: -day_count * HOURS_PER_DAY][-DRAINAGE_HOURS:]
        loss = float(latest - np.fmax.reduce(earlier))
        if loss > day_count * max_daily_drying + 2 * compute_response_threshold(probe):
            return loss
    return None


def is_drying_missing(zone: ZoneConfig, probe: ValidProbe, et: ReferenceEt) -> bool:
    """Return whether a week of weather should have dried moist soil, and the probe is no drier.

    This reveals upward drift, a probe stuck on a wet value, and a leaking valve. It needs measured
    weather, and ignores a probe in the lower part of the root zone, which may dry only later.
    """
    end = probe.forecast.origin + 1
    rows = probe.history.get_range(end - NO_DRYING_HOURS, end)
    rain = np.zeros(NO_DRYING_HOURS) if zone.covered else rows[Quantity.RAIN]
    depletion = probe.get_past_depletion(NO_DRYING_HOURS)
    is_complete = np.isfinite([et.estimated_mm, rain, depletion]).all(axis=0)
    if is_complete.mean() < 0.9 or probe.depth_cm > 0.7 * (zone.root_depth_cm or 0.0):
        return False
    if np.nanmean(rows[Quantity.AIR_TEMPERATURE]) < _MIN_GROWTH_TEMPERATURE:
        return False
    et_mm = float(et.mm[is_complete].sum())
    water_mm = float(np.nansum(rain) + np.nansum(rows[Quantity.IRRIGATION]))
    min_loss_mm = _MIN_CROP_COEFFICIENT * et_mm - water_mm
    min_loss = min_loss_mm / (MM_PER_CM * (zone.root_depth_cm or 0.0))
    threshold, depletion = compute_response_threshold(probe), depletion[is_complete]
    if (
        min_loss < 2 * threshold
        or depletion.max() > _MOIST_FRACTION * probe.layer.readily_available_water
    ):
        return False
    # A sharp rise is water that was not reported, and a fall shows that the probe works.
    has_wetting = (depletion[:-3] - depletion[3:]).max() >= threshold
    has_drying = (depletion - np.minimum.accumulate(depletion)).max() >= threshold
    return not (has_wetting or has_drying)


def has_gradual_rise(zone: ZoneConfig, probe: ValidProbe) -> bool:
    """Return whether the probe has risen on each of the last three days, without any water.

    Water reaches a probe as a step, and redistributes within about two days.
    """
    end = probe.forecast.origin + 1
    rows = probe.history.get_range(end - _GRADUAL_RISE_HOURS - DRAINAGE_HOURS, end)
    rain = np.zeros(rows.shape[1]) if zone.covered else rows[Quantity.RAIN]
    if np.isfinite(rain).mean() < 0.9 or np.nansum([rain, rows[Quantity.IRRIGATION]]) > 2:
        return False
    if (rows[[Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]] < _MIN_SOIL_TEMPERATURE).any():
        return False
    if not (rows[Quantity.AIR_TEMPERATURE] >= _MIN_GROWTH_TEMPERATURE).mean() > 0.5:
        return False  # without evapotranspiration, a rising water table can wet the soil
    days = probe.get_past_depletion(_GRADUAL_RISE_HOURS + HOURS_PER_DAY).reshape(-1, HOURS_PER_DAY)
    if (np.isfinite(days).sum(axis=1) < HOURS_PER_DAY / 4).any():
        return False
    daily_rises = -np.diff(np.nanmean(days, axis=1))
    is_steady = daily_rises.min() > daily_rises.max() / 3
    return bool(is_steady and daily_rises.sum() >= 1.5 * compute_response_threshold(probe))


def has_lost_tension(probe: ValidProbe, et: ReferenceEt) -> bool:
    """Return whether a tension probe has shown saturation for days in the warm season.

    A tensiometer that loses its water reads about 0 kPa, whereas soil would have drained.
    """
    end = probe.forecast.origin + 1
    rows = probe.history.get_range(end - _SATURATED_HOURS, end)
    readings = rows[Quantity.SOIL_MOISTURE]
    if not probe.history.is_tension or np.isfinite(readings).mean() < 0.25:
        return False
    if np.isnan(readings[:6]).all() or (readings < tension_to_index(_SATURATED_KPA)).any():
        return False
    is_bound = np.isnan(et.estimated_mm[-_SATURATED_HOURS:])
    warm_mm = np.where(is_bound, _WARM_BOUND_MM, _WARM_ET_MM).sum() / HOURS_PER_DAY
    water_mm = np.nansum(rows[[Quantity.RAIN, Quantity.IRRIGATION]])
    return bool(et.mm[-_SATURATED_HOURS:].sum() - water_mm >= warm_mm)
