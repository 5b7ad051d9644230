"""Describe zones and pumps in minutes and litres, so that `check` exposes a wrong setting."""

from math import ceil

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.soil_textures import DEFAULT_INDEX_TEXTURE
from fieldcast_edge.config.zone_tables import create_schedule
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_MINUTE
from fieldcast_edge.services.advice.checks import START_MARGIN_SECONDS
from fieldcast_edge.services.advice.decision import RAIN_RESERVE_FRACTION
from fieldcast_edge.services.advice.probes import (
    compute_available_water,
    compute_layer_thicknesses,
    get_configured_layer,
)

SUMMER_ET_MM = 6.0  # reference evapotranspiration of a warm, dry day

_DAYS_PER_WEEK = 7
# Unix times near the northern and the southern summer solstice, when demand peaks.
_JUNE_SOLSTICE, _DECEMBER_SOLSTICE = 1_813_363_200, 1_829_174_400


def describe_refill(config: Config, zone: ZoneConfig) -> list[str]:
    """Return sentences that quantify one refill, or an empty list if a setting is missing."""
    if (available_mm := compute_available_water(zone)) is None:
        return []
    refill_seconds = zone.mm_to_seconds(available_mm * (1 - RAIN_RESERVE_FRACTION))
    run_count = ceil(round(refill_seconds / zone.longest_run_seconds, 6))
    runs = "one run"
    if run_count != 1:
        runs = f"{run_count} runs at least {zone.soak_minutes:g} min apart"
    rate = f"{zone.mm_per_hour:.3g} mm/h"
    if zone.wetted_fraction:
        rate += " on the wetted soil"
    max_daily = _format_amount(zone, _compute_max_daily_seconds(config, zone))
    sentences = [
        f"{zone.max_root_depth_cm:g} cm of roots can draw {available_mm:.0f} mm between field "
        f"capacity and the refill point, and the valve applies {rate}.",
        f"From the refill point, it advises {_format_amount(zone, refill_seconds)}, in {runs}. "
        f"That leaves {available_mm * RAIN_RESERVE_FRACTION:.0f} mm of storage for rain.",
        f"It advises at most {_format_amount(zone, zone.longest_run_seconds)} in a run, and "
        f"{max_daily} {'a day on average' if zone.weekdays else 'in 24 hours'}.",
    ]
    if not zone.probes:
        sentences.append(
            f"It has no probe, and runs on a water balance with the weather of {zone.weather_from} "
            f"and a peak crop coefficient of {_get_peak_coefficient(zone):g}."
        )
    return sentences


def get_zone_warnings(config: Config, zone: ZoneConfig) -> list[str]:
    """Return a warning for each setting that is valid, but probably not what was intended."""
    if zone.missing_keys:
        return [f"advice stays unknown until it has {', '.join(zone.missing_keys)}"]
    warnings = ["it is paused"] if zone.paused else []
    thicknesses = compute_layer_thicknesses(zone.probes, zone.max_root_depth_cm or 0.0)
    for probe, thickness in zip(zone.probes, thicknesses, strict=True):
        if get_configured_layer(zone, probe) is None:
            warnings.append(f"neither probe {probe.station} nor the zone has soil thresholds")
        elif not (probe.volumetric_points or zone.volumetric_points):
            warnings.append(
                f"the mm for probe {probe.station} assume a {DEFAULT_INDEX_TEXTURE}; set soil"
            )
        if not thickness:
            warnings.append(f"probe {probe.station} is below the root zone, and is not used")
    if not zone.probes and config.get_coordinates(zone.weather_from) is None:
        warnings.append("its water balance needs irradiance, or latitude and longitude in [site]")
    available_mm = compute_available_water(zone)
    if available_mm and zone.seconds_to_mm(zone.shortest_run_seconds) > available_mm:
        warnings.append(f"the shortest run applies more than a refill of {available_mm:.0f} mm")
    daily_mm = zone.seconds_to_mm(_compute_max_daily_seconds(config, zone))
    daily_mm *= zone.wetted_fraction or 1.0
    demand_mm = SUMMER_ET_MM * _get_peak_coefficient(zone)
    if not daily_mm:
        warnings.append("no watering window is long enough for the shortest run")
    elif daily_mm < demand_mm:
        warnings.append(
            f"its limits, soak time and windows allow {daily_mm:.1f} mm a day over its area, and "
            f"summer evapotranspiration can exceed {demand_mm:.2g} mm"
        )
    return warnings


def describe_pump(config: Config, name: str) -> tuple[bool, str]:
    """Return whether the pump can meet its zones' peak summer demand, and a sentence about it."""
    pump = config.pumps[name]
    zones = [zone for zone in config.zones.values() if zone.pump == name and not zone.missing_keys]
    if not zones:
        return False, "no zone with complete settings uses it"
    # Zones with the same permitted times compete for them, and so do those with a subset of them.
    periods = [_list_summer_periods(config, zone) for zone in zones]
    demands = []
    for zone in zones:
        daily_mm = SUMMER_ET_MM * _get_peak_coefficient(zone) / (zone.wetted_fraction or 1.0)
        seconds = zone.mm_to_seconds(daily_mm) * _DAYS_PER_WEEK
        seconds *= 1 + pump.rest_seconds / zone.longest_run_seconds
        demands.append(seconds * pump.get_load(zone.litres_per_hour or 0.0))
    load = 0.0
    for available in (*periods, [period for each in periods for period in each]):
        available_seconds = _measure_union(available)
        competing_seconds = sum(
            demand
            for demand, own in zip(demands, periods, strict=True)
            if _measure_union([*available, *own]) <= available_seconds + 1
        )
        load = max(load, competing_seconds / max(available_seconds, 1))
    summary = (
        f"at a peak summer reference evapotranspiration of {SUMMER_ET_MM:g} mm a day, its zones "
        f"need {load:.0%} of its capacity within their windows"
    )
    if load <= 1:
        return True, f"it can meet the demand: {summary}"
    return False, f"it cannot meet the demand: {summary}. Widen the windows, or add capacity"


def _get_peak_coefficient(zone: ZoneConfig) -> float:
    crop = zone.crop_parameters
    return max(crop.coefficients) if crop else zone.crop_coefficient or 1.0


def _list_summer_periods(config: Config, zone: ZoneConfig) -> list[tuple[float, float]]:
    """Return the zone's permitted (start, end) Unix times in one midsummer week."""
    schedule = create_schedule(config, zone)
    is_southern = schedule.coordinates is not None and schedule.coordinates[0] < 0
    week_start = _DECEMBER_SOLSTICE if is_southern else _JUNE_SOLSTICE
    week_end = week_start + _DAYS_PER_WEEK * SECONDS_PER_DAY
    return [
        (start, min(end, start + _DAYS_PER_WEEK * SECONDS_PER_DAY))
        for start, end in schedule.list_occurrences(week_start)
        if week_start <= start < week_end or end - start >= week_end - week_start
    ]


def _measure_union(periods: list[tuple[float, float]]) -> float:
    """Return the seconds that at least one period covers, at most a week."""
    total_seconds, covered_until = 0.0, 0.0
    for start, end in sorted(periods):
        total_seconds += max(end - max(start, covered_until), 0)
        covered_until = max(covered_until, end)
    return min(total_seconds, _DAYS_PER_WEEK * SECONDS_PER_DAY)


def _compute_max_daily_seconds(config: Config, zone: ZoneConfig) -> float:
    """Return the valve time on an average summer day, given the windows, soak time and limits."""
    total_seconds = 0.0
    for start, end in _list_summer_periods(config, zone):
        period_seconds, remaining_seconds = 0.0, end - start - START_MARGIN_SECONDS
        while remaining_seconds >= zone.shortest_run_seconds:
            period_seconds += min(remaining_seconds, zone.longest_run_seconds)
            remaining_seconds -= zone.longest_run_seconds + zone.soak_seconds
        day_count = ceil((end - start) / SECONDS_PER_DAY)
        total_seconds += min(period_seconds, day_count * zone.daily_limit_seconds)
    return min(total_seconds / _DAYS_PER_WEEK, zone.daily_limit_seconds)


def _format_amount(zone: ZoneConfig, seconds: float) -> str:
    mm, litres = zone.seconds_to_mm(seconds), zone.seconds_to_litres(seconds)
    volume = f"{mm:.3g} litres per m2" if litres is None else f"{litres:,.0f} litres"
    return f"{seconds / SECONDS_PER_MINUTE:.0f} min ({mm:.3g} mm, {volume})"
