"""Seeded hourly weather for a site on the Greenwich meridian."""

from dataclasses import dataclass

import numpy as np

from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine

LATITUDE = 42.0


@dataclass(frozen=True)
class HourWeather:
    """The means or totals of one hour. `reference_et` and `rain` are in mm."""

    air_temperature: float
    relative_humidity: float
    wind_speed: float
    irradiance: float
    rain: float
    reference_et: float


def generate_weather(rng, start_time, days):
    """Return the weather of each hour after `start_time`, which must be midnight UTC.

    Evapotranspiration is Makkink's, so that it differs from both of the gateway's methods.
    """
    hours = np.arange(24 * days)
    wet_day_probability, mean_temperature = rng.uniform(0.03, 0.25), rng.uniform(17, 27)
    is_wet_day = rng.random(days) < wet_day_probability
    rain = np.zeros(len(hours))
    for day in np.flatnonzero(is_wet_day):
        start, duration = 24 * day + rng.integers(0, 18), rng.integers(1, 7)
        rain[start : start + duration] = rng.dirichlet(np.ones(duration)) * rng.exponential(10)
    clearness = np.where(is_wet_day, rng.uniform(0.3, 0.7, days), rng.uniform(0.7, 1, days))
    elevation_sine = compute_elevation_sine(start_time + (hours + 0.5) * 3600, LATITUDE, 0.0)
    irradiance = compute_clear_sky_irradiance(elevation_sine) * np.repeat(clearness, 24)
    diurnal = np.cos((hours - 14.5) * np.pi / 12) * np.interp(
        hours / 24 - 0.5, range(days), clearness
    )
    trend = np.interp(hours / 24, range(days), rng.normal(0, 2, days))
    temperature = mean_temperature + trend + 8 * diurnal + rng.normal(0, 0.2, len(hours))
    humidity = np.clip(60 - 28 * diurnal + 25 * (rain > 0) + rng.normal(0, 2, len(hours)), 10, 99)
    wind_speed = rng.gamma(4, 0.5, len(hours))
    slope = 2504 * np.exp(17.27 * temperature / (temperature + 237.3)) / (temperature + 237.3) ** 2
    reference_et = 0.7 * slope / (slope + 0.066) * irradiance * 3600 / 2.45e6
    columns = temperature, humidity, wind_speed, irradiance, rain, reference_et
    return [HourWeather(*row) for row in np.column_stack(columns).round(3).tolist()]
