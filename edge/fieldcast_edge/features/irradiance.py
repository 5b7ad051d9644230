"""Irradiance features: past clearness, weather, and solar geometry.

Version 1 is for a 24-hour horizon. Version 2 appends the solar geometry of hours 25 to 48.

Clearness is irradiance divided by clear-sky irradiance. The features use only mean values of the
origin hour, which are missing until it ends, so a forecast does not change during that hour.

docs/features.md describes each block. Model files store the block names.
"""

from functools import partial

import numpy as np

from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, get_hourly_elevation_sines
from fieldcast_edge.core.tasks import IRRADIANCE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.lag_intervals import LagIntervals
from fieldcast_edge.features.layout import FeatureBlock, FeatureSet

HORIZON = 24  # of version 1, and the size of each per-hour block

_WINDOW_DAYS = WINDOW_HOURS // 24
_HOURS_OF_DAY = np.arange(24)
_CLEAR_SKY_OFFSET = 25.0  # W/m2; keeps clearness stable when the sun is near the horizon
_MAX_CLEARNESS = 6.0  # reached by a tilted sensor that faces a low sun
_CLEARNESS_INTERVALS = LagIntervals(WINDOW_HOURS, 168, 72, 48, 24, 18, 12, 9, 6, 4, 3, 2, 1)
_VARIABILITY_INTERVALS = LagIntervals(168, 24, 6)
_WEATHER_INTERVALS = LagIntervals(168, 72, 48, 24, 18, 12, 6, 3, 1)
_DIURNAL_INTERVALS = LagIntervals(48, 24, 12, 6, 3, 1)
_RAIN_INTERVALS = LagIntervals(WINDOW_HOURS - 1, 168, 72, 24, 12, 6, 3, 1)
_WARMING_LAG_INDICES = np.array([-2, -4, -7])
_CLEARNESS_QUANTILES = np.array([[1.0], [0.8], [0.5], [0.2]], np.float32)
# The second copy of humidity is overwritten with the dew point.
_WEATHER_QUANTITIES = np.array(
    [
        Quantity.AIR_TEMPERATURE,
        Quantity.RELATIVE_HUMIDITY,
        Quantity.RELATIVE_HUMIDITY,
        Quantity.WIND_SPEED,
    ]
)

_SKY, _SUN, _AIR = "irradiance", "sun position", "air temperature"
_WEATHER_SIZE = 1 + _WEATHER_INTERVALS.count
BLOCKS = (
    FeatureBlock("clearness", "ratio", _SKY, _CLEARNESS_INTERVALS.count),
    FeatureBlock("share_of_brightest", "ratio", _SKY, _CLEARNESS_INTERVALS.count),
    FeatureBlock("light_seen", "mask", _SKY, _CLEARNESS_INTERVALS.count),
    FeatureBlock("flicker", "ratio", _SKY, _VARIABILITY_INTERVALS.count),
    FeatureBlock("air_temperature", "degC", _AIR, _WEATHER_SIZE),
    FeatureBlock("relative_humidity", "%", "humidity", _WEATHER_SIZE),
    FeatureBlock("dew_point", "degC", "humidity", _WEATHER_SIZE),
    FeatureBlock("wind_speed", "m/s", "wind", _WEATHER_SIZE),
    FeatureBlock("air_temperature_for_the_hour", "degC", _AIR, _DIURNAL_INTERVALS.count),
    FeatureBlock("relative_humidity_for_the_hour", "%", "humidity", _DIURNAL_INTERVALS.count),
    FeatureBlock("dew_point_for_the_hour", "degC", "humidity", _DIURNAL_INTERVALS.count),
    FeatureBlock("wind_speed_for_the_hour", "m/s", "wind", _DIURNAL_INTERVALS.count),
    FeatureBlock("warming_for_the_hour", "degC", _AIR, len(_WARMING_LAG_INDICES)),
    FeatureBlock("air_seen", "mask", "weather", 4),
    FeatureBlock("air_seen_lately", "mask", "weather", 4),
    FeatureBlock("air_seen_now", "mask", "weather", 4),
    FeatureBlock("season", "W/m2", _SUN, 2),
    FeatureBlock("sun_height_now", "sine", _SUN, 2),
    FeatureBlock("coordinates_known", "mask", _SUN),
    FeatureBlock("gauge_seen", "mask", "rain"),
    FeatureBlock("rain", "mm", "rain", _RAIN_INTERVALS.count),
    # The remaining blocks have one value per forecast hour.
    FeatureBlock("sun_height", "sine", _SUN, HORIZON),
    FeatureBlock("sun_climb", "sine", _SUN, HORIZON),
    FeatureBlock("clearness_brightest", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_high", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_median", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_low", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_brightest_lately", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_this_week", "ratio", _SKY, HORIZON),
    FeatureBlock("clearness_yesterday", "ratio", _SKY, HORIZON),
    FeatureBlock("hour_seen", "mask", _SKY, HORIZON),
    FeatureBlock("clear_sky", "W/m2", _SUN, HORIZON),
)
# The clearness blocks are by time of day, so they apply to the second day unchanged.
SECOND_DAY_BLOCKS = (
    FeatureBlock("second_day_elevation", "sine", _SUN, HORIZON),
    FeatureBlock("second_day_elevation_change", "sine", _SUN, HORIZON),
    FeatureBlock("second_day_clear_sky", "W/m2", _SUN, HORIZON),
)


def compute_features(windows: Windows, horizon: int = HORIZON) -> Floats:
    """Compute one finite float32 row per window.

    Args:
        horizon: 24 for the columns of `BLOCKS`, or 48 to append those of `SECOND_DAY_BLOCKS`.
    """
    values, batch_size = windows.values, len(windows.values)
    irradiance = values[:, Quantity.IRRADIANCE]
    end_sines, mean_sines, has_coordinates = _compute_solar_elevations(windows, horizon)
    clear_sky = (compute_clear_sky_irradiance(mean_sines) + _CLEAR_SKY_OFFSET) * (mean_sines > 0)
    past_clear_sky, future_clear_sky = clear_sky[:, :WINDOW_HOURS], clear_sky[:, WINDOW_HOURS:]

    is_valid = (irradiance == irradiance) & (past_clear_sky > 0)
    valid_clear_sky = past_clear_sky * is_valid
    clearness = np.fmax(irradiance, 0) / np.maximum(past_clear_sky, _CLEAR_SKY_OFFSET)
    clearness = np.fmin(clearness, _MAX_CLEARNESS) * is_valid
    day_shape = (batch_size, _WINDOW_DAYS, 24)
    clearness_by_day, is_valid_by_day = clearness.reshape(day_shape), is_valid.reshape(day_shape)
    quantiles, valid_day_counts = _compute_clearness_quantiles(clearness_by_day, is_valid_by_day)
    # The median of the window is a weak prior, for a time of day without values in the last week.
    weekly_clearness = (clearness_by_day[:, -7:].sum(1) + 0.1 * quantiles[:, 2]) / (
        is_valid_by_day[:, -7:].sum(1, np.float32) + 0.1
    )

    max_irradiance = (valid_clear_sky.reshape(day_shape) * quantiles[:, :1]).reshape(batch_size, -1)
    irradiance_sums = _CLEARNESS_INTERVALS.compute_sums(clearness * valid_clear_sky)
    clear_sky_sums = _CLEARNESS_INTERVALS.compute_sums(valid_clear_sky)
    rain = values[:, Quantity.RAIN, :-1]
    mean_clear_sky = future_clear_sky[:, :HORIZON].sum(1, keepdims=True) / 24
    future_sines = mean_sines[:, WINDOW_HOURS:]
    sine_changes = end_sines[:, WINDOW_HOURS + 1 :] - end_sines[:, WINDOW_HOURS:-1]
    return np.concatenate(
        (
            irradiance_sums / (clear_sky_sums + 1),
            irradiance_sums / (_CLEARNESS_INTERVALS.compute_sums(max_irradiance) + 1),
            clear_sky_sums / _CLEARNESS_INTERVALS.hours / 1000,
            _compute_variability(clearness, valid_clear_sky),
            *_compute_weather_features(values),
            mean_clear_sky,
            mean_clear_sky - clear_sky[:, :24].sum(1, keepdims=True) / 24,
            end_sines[:, WINDOW_HOURS : WINDOW_HOURS + 7 : 6],
            has_coordinates,
            np.isfinite(rain[:, -24:]).sum(1, keepdims=True) / 24,
            _RAIN_INTERVALS.compute_sums(np.fmax(rain, 0)),
            future_sines[:, :HORIZON],
            sine_changes[:, :HORIZON],
            quantiles.reshape(batch_size, -1),
            np.maximum(clearness_by_day[:, -4:].max(1), weekly_clearness),
            weekly_clearness,
            np.where(is_valid_by_day[:, -1], clearness_by_day[:, -1], weekly_clearness),
            valid_day_counts / _WINDOW_DAYS,
            future_clear_sky[:, :HORIZON],
            future_sines[:, HORIZON:],
            sine_changes[:, HORIZON:],
            future_clear_sky[:, HORIZON:],
        ),
        axis=1,
        dtype=np.float32,
    )


def _compute_solar_elevations(windows: Windows, horizon: int) -> tuple[Floats, Floats, np.ndarray]:
    """Compute the sine of the solar elevation over the window and the horizon.

    Without coordinates, it is estimated from the maximum irradiance at each time of day.

    Returns:
        The sine at each hour boundary, its mean over each hour (0 at night), and a (batch, 1) mask
        of the rows that have coordinates.
    """
    end_sines = get_hourly_elevation_sines(
        windows.origin - WINDOW_HOURS,
        slice(WINDOW_HOURS + horizon + 1),
        windows.latitude,
        windows.longitude,
    )
    has_coordinates = np.isfinite(end_sines[:, :1])
    daylight_sines = np.maximum(end_sines, 0)
    mean_sines = (daylight_sines[:, 1:] + daylight_sines[:, :-1]) / 2
    if not has_coordinates.all():
        rows = ~has_coordinates[:, 0]
        by_day = windows.values[rows, Quantity.IRRADIANCE].reshape(-1, _WINDOW_DAYS, 24)
        peaks = np.fmax(np.fmax.reduce(by_day, 1), 0)
        day_count = _WINDOW_DAYS + horizon // 24
        mean_sines[rows] = np.tile(np.minimum(peaks / 1000, 1) * (peaks > 5), day_count)
        end_sines[rows] = np.concatenate((mean_sines[rows, 23:24], mean_sines[rows]), 1)
    return end_sines, mean_sines, has_coordinates


def _compute_clearness_quantiles(clearness: Floats, is_valid: np.ndarray) -> tuple[Floats, Floats]:
    """Compute the clearness quantiles at each time of day from (batch, days, 24) arrays.

    They capture site effects, such as a tilted sensor, shading or soiling.

    Returns:
        The quantiles with shape (batch, 4, 24), and the number of valid days, (batch, 24).
    """
    day_counts = is_valid.sum(1, np.float32)
    # Invalid hours have clearness 0 and sort first, so ranks are counted from the end.
    offsets = np.maximum(day_counts[:, None] - 1, 0) * (1 - _CLEARNESS_QUANTILES)
    ranks = (_WINDOW_DAYS - 1 - offsets + 0.5).astype(np.intp)
    rows = np.arange(len(clearness))[:, None, None]
    return np.sort(clearness, 1)[rows, ranks, _HOURS_OF_DAY], day_counts


def _compute_variability(clearness: Floats, valid_clear_sky: Floats) -> Floats:
    """Return the mean absolute hourly change of clearness, weighted by clear-sky irradiance."""
    weights = np.minimum(valid_clear_sky[:, -168:], valid_clear_sky[:, -169:-1])
    changes = np.abs(clearness[:, -168:] - clearness[:, -169:-1])
    weighted_sums = _VARIABILITY_INTERVALS.compute_sums(changes * weights)
    variability: Floats = weighted_sums / (_VARIABILITY_INTERVALS.compute_sums(weights) + 1)
    return variability


def _compute_weather_features(values: Floats) -> tuple[np.ndarray, ...]:
    """Return the columns of the blocks `air_temperature` through `air_seen_now`."""
    weather = values[:, :, -_WEATHER_INTERVALS.max_lag :].take(_WEATHER_QUANTITIES, 1)
    # An approximation of the dew point from temperature and relative humidity.
    weather[:, 2] = weather[:, 0] + 15 * np.log(np.maximum(weather[:, 1], 1) / 100)
    means, anomalies, coverage = _WEATHER_INTERVALS.compute_anomalies(weather)
    diurnal_anomalies = _compute_diurnal_anomalies(weather)
    diurnal_means = _DIURNAL_INTERVALS.compute_sums(diurnal_anomalies) / _DIURNAL_INTERVALS.hours
    temperature_anomalies = diurnal_anomalies[:, 0]
    warming = temperature_anomalies[:, -1:] - temperature_anomalies.take(_WARMING_LAG_INDICES, 1)
    return (
        np.concatenate((means[:, :, None], anomalies), 2).reshape(len(values), -1),
        diurnal_means.reshape(len(values), -1),
        warming * coverage[:, 0, -1:],
        coverage[:, :, 0],
        coverage[:, :, -4],
        coverage[:, :, -1],
    )


def _compute_diurnal_anomalies(weather: Floats) -> Floats:
    """Return the last 48 hours minus the weekly mean at the same time of day, or 0 if missing.

    Cloud cover reduces both night-time cooling and morning warming.
    """
    by_day = weather.reshape(*weather.shape[:2], -1, 24)
    is_valid = by_day == by_day
    by_day = np.where(is_valid, by_day, np.float32(0))
    day_counts = np.maximum(is_valid.sum(2, np.float32, keepdims=True), 1)
    means = by_day.sum(2, keepdims=True) / day_counts
    anomalies: Floats = (by_day[:, :, -2:] - means) * is_valid[:, :, -2:]
    return anomalies.reshape(*weather.shape[:2], -1)


FEATURES = FeatureSet(
    quantity=IRRADIANCE.quantity,
    horizon=HORIZON,
    version=1,
    blocks=BLOCKS,
    compute=compute_features,
)
FEATURES_V2 = FeatureSet(
    quantity=IRRADIANCE.quantity,
    horizon=2 * HORIZON,
    version=2,
    blocks=BLOCKS + SECOND_DAY_BLOCKS,
    compute=partial(compute_features, horizon=2 * HORIZON),
)
