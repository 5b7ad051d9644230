"""Synthetic station histories and input windows."""

import numpy as np
from msgspec.structs import asdict, replace

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine

START_HOUR = 482_136 + 100 * 24  # April 2025
MIDSUMMER_HOUR = 477_480  # ends at 2024-06-21T00:00Z


def make_history(start, latitude=45.0, longitude=0.0, is_index=False, **series):
    """Build a history from series keyed by quantity. They are aligned at their last hour."""
    hour_count = max(len(values) for values in series.values())
    table = np.full((len(HOURLY_QUANTITIES), hour_count), np.nan, np.float32)
    for key, values in series.items():
        table[QUANTITY_BY_KEY[key], hour_count - len(values) :] = values
    return Hourly("north", start, table, latitude, longitude, is_index)


def make_station_history(days=60, latitude=45.0, longitude=5.0, seed=0):
    """Simulate a station with random cloud and showers, and a soil that responds to rain."""
    rng, hours = np.random.default_rng(seed), np.arange(days * 24)
    sines = compute_elevation_sine((START_HOUR + hours - 0.5) * 3600, latitude, longitude)
    clearness = np.repeat(rng.uniform(0.4, 1, days), 24)
    values = np.full((len(HOURLY_QUANTITIES), len(hours)), np.nan, np.float32)
    values[Quantity.IRRADIANCE] = compute_clear_sky_irradiance(sines) * clearness
    values[Quantity.AIR_TEMPERATURE] = 12 + np.roll(values[Quantity.IRRADIANCE], 2) / 80
    values[Quantity.RELATIVE_HUMIDITY] = 130 - 4 * values[Quantity.AIR_TEMPERATURE]
    is_raining = rng.random(len(hours)) < 0.008
    values[Quantity.RAIN] = np.where(is_raining, rng.uniform(3, 15, len(hours)), 0)
    moisture = 0.3
    for hour in hours:
        moisture += values[Quantity.RAIN, hour] * (0.45 - moisture) / 35 - (moisture - 0.1) * 0.004
        values[Quantity.SOIL_MOISTURE, hour] = moisture
    return Hourly("north", START_HOUR, values, latitude, longitude)


def make_incomplete_windows(seed=0, count=48):
    """Build windows with gaps, short histories, absent sensors, no coordinates, or no data."""
    rng = np.random.default_rng(seed)
    origins = START_HOUR + WINDOW_HOURS + 13 * np.arange(count)
    windows = make_station_history(seed=seed).windows(origins, known_hours=72)
    values, latitude = windows.values, windows.latitude.copy()
    values[1::8][rng.random(values[1::8].shape) < 0.4] = np.nan
    values[2::8, :, :-1] = np.nan
    values[3::8, 1:] = np.nan
    values[4::8, :, -30:] = np.nan
    values[5::8] = np.nan
    values[6::8, Quantity.SOIL_TEMPERATURE : Quantity.PRESSURE + 1, -1] = np.nan
    latitude[::5] = np.nan
    windows.rain[::3, 20:] = np.nan
    return replace(windows, latitude=latitude, is_index=np.arange(count) % 7 == 0)


def select_windows(windows, rows):
    """Index every field of `windows` with `rows`."""
    fields = {name: array[rows] for name, array in asdict(windows).items() if array is not None}
    return replace(windows, **fields)
