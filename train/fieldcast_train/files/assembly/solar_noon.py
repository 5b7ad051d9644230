"""Estimation of solar noon on a logger's clock from its light measurements."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles

_SAMPLES_PER_DAY = 96
_SMOOTHING_DAYS = 9
_SECONDS_PER_RADIAN = SECONDS_PER_DAY / (2 * np.pi)


def compute_noon_lags(
    utc_times: Doubles, light: Doubles, longitude: float
) -> tuple[Doubles, Doubles]:
    """Return the days that have a measurable noon, and its lag behind true solar noon on each.

    The light is compressed until all daylight weighs almost equally. The phase of its daily
    harmonic is then midway between dawn and dusk, which clouds, shade and the unit barely affect.

    Args:
        light: Irradiance or illuminance in any unit. NaN is ignored, as it is in `utc_times`.

    Returns:
        The start of each day in Unix seconds, and the lag in seconds. Both may be empty.
    """
    valid_rows = np.flatnonzero(~np.isnan(utc_times + light))
    valid_rows = valid_rows[np.argsort(utc_times[valid_rows], kind="stable")]
    utc_times, light = utc_times[valid_rows], light[valid_rows]
    dark_level, bright_level = np.quantile(light, (0.1, 0.98)) if len(light) >= 8 else (0, 0)
    if bright_level <= dark_level:
        return np.empty(0), np.empty(0)
    light = np.maximum(light - max(dark_level, 0), 0)
    daylight = light / (light + 0.03 * (bright_level - dark_level))

    days = np.unique(utc_times // SECONDS_PER_DAY) * SECONDS_PER_DAY
    times_of_day = (np.arange(_SAMPLES_PER_DAY) + 0.5) * SECONDS_PER_DAY / _SAMPLES_PER_DAY
    sample_times = days[:, None] + times_of_day
    curves = np.interp(sample_times, utc_times, daylight, left=np.nan, right=np.nan)
    # Some loggers write no rows at night, which is harmless. A gap in daylight invalidates the day.
    gap_hours = np.diff(utc_times) / SECONDS_PER_HOUR
    is_daylight_gap = (gap_hours > 3.1) & ((daylight[1:] + daylight[:-1] > 0.3) | (gap_hours > 18))
    curves[np.append(is_daylight_gap, True)[np.searchsorted(utc_times, sample_times) - 1]] = np.nan

    measured = curves @ np.exp(1j * times_of_day / _SECONDS_PER_RADIAN) / _SAMPLES_PER_DAY
    quarter_days = days[:, None] + np.arange(4) * SECONDS_PER_DAY / 4
    expected = compute_elevation_sine(quarter_days, 0.0, longitude) @ 1j ** np.arange(4)
    has_noon = np.abs(measured) > 0.06
    return days[has_noon], np.angle(measured[has_noon] / expected[has_noon]) * _SECONDS_PER_RADIAN


def decompose_lags(lags: Doubles) -> tuple[float, Doubles]:
    """Return the circular median of `lags`, and each day's smoothed deviation from it."""
    circular_mean = np.angle(np.exp(1j * lags / _SECONDS_PER_RADIAN).sum()) * _SECONDS_PER_RADIAN
    residuals = wrap_to_half_day(lags - circular_mean)
    median_residual = float(np.median(residuals))
    width = min(_SMOOTHING_DAYS, len(lags))
    deviations = np.median(sliding_window_view(residuals - median_residual, width), axis=1)
    padded_deviations = np.pad(deviations, (width // 2, (width - 1) // 2), "edge")
    return float(circular_mean + median_residual), padded_deviations


def wrap_to_half_day[T: (float, Doubles)](seconds: T) -> T:
    """Add or subtract whole days, so that the result is between -12 h and +12 h."""
    return (seconds + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY - SECONDS_PER_DAY / 2
