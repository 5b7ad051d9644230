"""Daily insolation, rain and reference evapotranspiration, from history and a forecast."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import get_hourly_elevation_sines
from fieldcast_edge.core.times import HOURS_PER_DAY, get_hour_number
from fieldcast_edge.core.util.arrays import Doubles, Floats

MAX_MISSING_HOURS = 2  # in a day; shorter gaps are interpolated
_AIR_QUANTITIES = [Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY, Quantity.WIND_SPEED]


class DailyValues(NamedTuple):
    """One total for each of three days. None is unknown."""

    yesterday: float | None
    today: float | None
    tomorrow: float | None


@lru_cache(maxsize=1)
def get_day_boundaries(today: date, timezone: tzinfo) -> tuple[int, ...]:
    """Return the hour numbers of the first hours of yesterday, today and the next two days."""
    midnights = (
        datetime.combine(today + timedelta(days), time(), timezone) for days in range(-1, 3)
    )
    return tuple(get_hour_number(midnight.timestamp()) + 1 for midnight in midnights)


def extend_weather(
    history: Hourly, irradiance: Forecast | None, boundaries: Sequence[int]
) -> Hourly:
    """Return the weather from the day before yesterday to the end of tomorrow.

    Future irradiance is the forecast's median. Air temperature, humidity and wind repeat their
    last 24 hours.
    """
    start, end = boundaries[0] - HOURS_PER_DAY, boundaries[-1]
    values = history.get_range(start, end)
    if HOURS_PER_DAY <= (known_count := history.end - start) < end - start:
        last_day = known_count - HOURS_PER_DAY + np.arange(end - history.end) % HOURS_PER_DAY
        values[_AIR_QUANTITIES, known_count:] = values[_AIR_QUANTITIES][:, last_day]
    if irradiance is not None and 0 <= (offset := irradiance.origin + 1 - start) < end - start:
        median = irradiance.bands[1, : end - start - offset]
        values[Quantity.IRRADIANCE, offset : offset + len(median)] = median
    return replace(history, start=start, values=values)


def sum_insolation(weather: Hourly, boundaries: Sequence[int]) -> DailyValues:
    """Return the daily insolation in kWh/m2."""
    irradiance = weather.values[Quantity.IRRADIANCE].copy()
    if 0 < np.count_nonzero(is_missing := np.isnan(irradiance)) < len(irradiance):
        # Some sensors send nothing at night.
        latitude, longitude = np.array([[weather.latitude], [weather.longitude]])
        first_hours, offsets = np.array([weather.start - 1]), slice(len(irradiance) + 1)
        sines = get_hourly_elevation_sines(first_hours, offsets, latitude, longitude)[0]
        irradiance[is_missing & (sines[:-1] <= 0) & (sines[1:] <= 0)] = 0
    return _sum_days(irradiance / 1000, weather.start, boundaries)


def sum_reference_et(weather: Hourly, boundaries: Sequence[int]) -> DailyValues:
    """Return the daily FAO-56 reference evapotranspiration in mm."""
    return _sum_days(estimate_reference_et(weather).estimated_mm, weather.start, boundaries)


def sum_rain(rain: Floats | Doubles) -> float | None:
    """Return the total of hourly `rain` in mm, or None if every hour is missing."""
    known = rain[rain == rain]
    return round(float(known.sum()), 1) if len(known) else None


def _sum_days(series: Floats | Doubles, start: int, boundaries: Sequence[int]) -> DailyValues:
    totals: list[float | None] = []
    for first_hour, end_hour in pairwise(boundaries):
        day = series[first_hour - start : end_hour - start]
        if isnan(total := float(day.sum())):
            known_hours = np.flatnonzero(day == day)
            if len(day) - len(known_hours) <= MAX_MISSING_HOURS:
                total = float(np.interp(np.arange(len(day)), known_hours, day[known_hours]).sum())
        totals.append(None if isnan(total) else round(total, 2))
    return DailyValues(*totals)
