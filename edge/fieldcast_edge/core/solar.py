"""Solar position and clear-sky irradiance."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge.core.hourly import WINDOW_HOURS
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles, Floats

_J2000_UNIX_DAYS = 10_957.5
_LEAP_CYCLE_HOURS = 1461 * HOURS_PER_DAY  # the solar path repeats every four years
_TABLE_START_HOUR = 14 * _LEAP_CYCLE_HOURS  # 2026-01-01
_MAX_OFFSET_HOURS = 2 * WINDOW_HOURS
_TABLE_CHUNK_HOURS = 4096  # limits the gateway's peak memory while the table is built


def compute_elevation_sine(
    seconds: ArrayLike, latitude: ArrayLike, longitude: ArrayLike
) -> Doubles:
    """Compute the sine of the solar elevation angle, accurate to 0.05 degrees.

    The arguments are broadcast against each other. The result is negative at night, and NaN where
    an argument is NaN.

    Args:
        seconds: Unix time.
        latitude: Degrees north.
        longitude: Degrees east.
    """
    declination, hour_angle = _compute_declination_and_hour_angle(seconds)
    latitude_radians = np.radians(latitude)
    equatorial = np.cos(declination) * np.cos(hour_angle + np.radians(longitude))
    return np.asarray(
        np.sin(latitude_radians) * np.sin(declination) + np.cos(latitude_radians) * equatorial
    )


def get_hourly_elevation_sines(
    first_hours: NDArray[np.int64], offsets: slice, latitude: Doubles, longitude: Doubles
) -> Floats:
    """Look up the sine of the solar elevation at the end of each of a range of hours.

    The four-year lookup table costs a tenth of `compute_elevation_sine`, and is accurate to
    0.2 degrees from 1990 to 2060.

    Args:
        first_hours: One hour number per station.
        offsets: The hours to return, relative to `first_hours`, up to 2 * WINDOW_HOURS.
        latitude: Degrees north, per station. NaN gives a row of NaN.
        longitude: Degrees east, per station.

    Returns:
        Shape (stations, hours).
    """
    latitude_radians, longitude_radians = np.radians(latitude), np.radians(longitude)
    cos_latitude = np.cos(latitude_radians)
    zenith = np.array(
        [
            np.sin(latitude_radians),
            cos_latitude * np.cos(longitude_radians),
            cos_latitude * np.sin(longitude_radians),
        ],
        np.float32,
    )
    terms = _build_sun_vectors()[:, first_hours % _LEAP_CYCLE_HOURS, offsets] * zenith[:, :, None]
    return np.asarray(terms[0] + terms[1] + terms[2])


def compute_clear_sky_irradiance(elevation_sine: ArrayLike) -> NDArray[np.floating]:
    """Compute global horizontal irradiance in W/m2 with the Haurwitz model. It is 0 at night."""
    sine = np.maximum(elevation_sine, 0.0)
    return np.asarray(1098.0 * sine * np.exp(-0.059 / np.maximum(sine, 1e-6)))


def _compute_declination_and_hour_angle(seconds: ArrayLike) -> tuple[Doubles, Doubles]:
    """Return the solar declination and the Greenwich hour angle in radians.

    These are the low-precision formulas of the Astronomical Almanac.
    """
    days = np.asarray(seconds, np.float64) / SECONDS_PER_DAY - _J2000_UNIX_DAYS
    mean_anomaly = np.radians(357.528 + 0.9856003 * days)
    mean_longitude = np.radians(280.460 + 0.9856474 * days)
    ecliptic_longitude = mean_longitude + np.radians(
        1.915 * np.sin(mean_anomaly) + 0.020 * np.sin(2 * mean_anomaly)
    )
    obliquity = np.radians(23.437)
    right_ascension = np.arctan2(
        np.cos(obliquity) * np.sin(ecliptic_longitude), np.cos(ecliptic_longitude)
    )
    declination = np.arcsin(np.sin(obliquity) * np.sin(ecliptic_longitude))
    return declination, 2 * np.pi * days + mean_longitude - right_ascension


@cache
def _build_sun_vectors() -> Floats:
    """Return Earth-fixed unit vectors towards the sun, with shape (3, first hour, offset)."""
    table = np.empty((3, _LEAP_CYCLE_HOURS + _MAX_OFFSET_HOURS), np.float32)
    for start in range(0, table.shape[1], _TABLE_CHUNK_HOURS):
        chunk = table[:, start : start + _TABLE_CHUNK_HOURS]
        hours = _TABLE_START_HOUR + start + np.arange(chunk.shape[1])
        declination, hour_angle = _compute_declination_and_hour_angle(hours * SECONDS_PER_HOUR)
        cos_declination = np.cos(declination)
        chunk[0] = np.sin(declination)
        chunk[1] = cos_declination * np.cos(hour_angle)
        chunk[2] = -cos_declination * np.sin(hour_angle)
    return np.lib.stride_tricks.sliding_window_view(table, _MAX_OFFSET_HOURS, axis=1)
