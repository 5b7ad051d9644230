"""Soil moisture features, version 1: probe history, weather, and future rain and irrigation.

docs/features.md describes each block. Model files store the block names.
"""

import numpy as np

from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import get_hourly_elevation_sines
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.lag_intervals import LagIntervals
from fieldcast_edge.features.layout import FeatureBlock, FeatureSet

HORIZON = MOISTURE.horizon

_WINDOW_DAYS = WINDOW_HOURS // 24
_DEFAULT_MOISTURE = 0.25  # fills a window that has no moisture value
_HOUR_INDICES = np.arange(WINDOW_HOURS, dtype=np.int16)
_RISE_AND_FALL_SIGNS = np.array([[1], [-1]], np.float32)
_LAG_INDICES = WINDOW_HOURS - 1 - np.array([1, 2, 3, 4, 6, 9, 12, 18, 23, 24, 25, 36, 48, 72, 120])
_DAY_INDICES = _WINDOW_DAYS - np.array([1, 2, 3, 4, 5, 7, 10, 14, 21, 28])
_DAY_RANKS = np.array([0, 4, 9, 14, 19, 24, 27])
_EXTREMA_STARTS = WINDOW_HOURS - np.array([WINDOW_HOURS, 168, 72, 24])
_STEP_INTERVALS = LagIntervals(168, 24, 6)
_MASK_INTERVALS = LagIntervals(WINDOW_HOURS, 168, 24)
_WATER_INTERVALS = LagIntervals(WINDOW_HOURS, 336, 168, 96, 48, 24, 12, 6, 3, 2, 1)
_WEATHER_INTERVALS = LagIntervals(168, 72, 48, 24, 12, 6, 3)
_SIX_HOUR_INTERVALS = LagIntervals(*range(WINDOW_HOURS, 0, -6))
_DAY_INTERVALS = LagIntervals(*range(4 * _WINDOW_DAYS, 0, -4))  # applied to six-hour sums

_CYCLE_DAYS = 12
_DAILY_RAMP = np.arange(1, 25, dtype=np.float32) / 24
# Exponential day weights with fast and slow decay, oldest day first.
_CYCLE_WEIGHTS = (np.array([[0.45], [0.88]]) ** np.arange(_CYCLE_DAYS)[::-1]).astype(np.float32)

# Row 0 holds the past hours that are compared with the origin. Rows 1 to 3 hold the hours 12, 24
# and 48 hours later.
_ANALOG_INDICES = np.arange(WINDOW_HOURS - 49, 0, -6) + np.array([[0], [12], [24], [48]])
_ANALOG_AGE_WEIGHTS = np.exp((_ANALOG_INDICES[0] - WINDOW_HOURS) / 240).astype(np.float32)

_SOIL, _WEATHER, _SUN = "soil moisture", "weather", "sun position"
_PAST_WATER, _FUTURE_WATER = "past water", "coming water"
_WEATHER_SIZE = 1 + _WEATHER_INTERVALS.count
BLOCKS = (
    # Moisture differences come first, because the network divides them by the moisture range.
    FeatureBlock("earlier_less_latest", "moisture", _SOIL, len(_LAG_INDICES)),
    FeatureBlock("day_means_less_latest", "moisture", _SOIL, len(_DAY_INDICES)),
    FeatureBlock("ranked_day_means_less_latest", "moisture", _SOIL, len(_DAY_RANKS)),
    FeatureBlock("highest_less_latest", "moisture", _SOIL, len(_EXTREMA_STARTS)),
    FeatureBlock("lowest_less_latest", "moisture", _SOIL, len(_EXTREMA_STARTS)),
    FeatureBlock("mean_hourly_step", "moisture", _SOIL, _STEP_INTERVALS.count),
    FeatureBlock("steepest_hourly_rise_and_fall", "moisture", _SOIL, 2),
    FeatureBlock("mean_daily_rise_and_fall", "moisture", _SOIL, 2),
    FeatureBlock("steepest_daily_rise_and_fall", "moisture", _SOIL, 2),
    FeatureBlock("drying_from_this_level", "moisture", _SOIL, 3),
    FeatureBlock("quartiles_of_3_hour_change", "moisture", _SOIL, 3),
    FeatureBlock("level_after_water_less_latest", "moisture", _PAST_WATER, 4),
    FeatureBlock("rise_per_10_mm", "moisture", _PAST_WATER, 3),
    FeatureBlock("recent_daily_cycle", "moisture", _SOIL, 24),
    FeatureBlock("usual_daily_cycle", "moisture", _SOIL, 24),
    FeatureBlock("latest", "moisture", _SOIL),
    FeatureBlock("range", "moisture", _SOIL),
    FeatureBlock("is_index", "mask", _SOIL),
    FeatureBlock("probe_seen", "mask", _SOIL, _MASK_INTERVALS.count),
    FeatureBlock("gauge_seen", "mask", _PAST_WATER, _MASK_INTERVALS.count),
    FeatureBlock("weather_seen", "mask", _WEATHER, 5),
    FeatureBlock("weather_seen_lately", "mask", _WEATHER, 5),
    FeatureBlock("sun_height", "sine", _SUN, 4),
    FeatureBlock("coordinates_known", "mask", _SUN),
    # The network takes the logarithm of the following hours, counts and millimetres.
    FeatureBlock("history", "h", _SOIL),
    FeatureBlock("age_of_latest", "h", _SOIL),
    FeatureBlock("age_of_highest", "h", _SOIL),
    FeatureBlock("times_at_this_level", "count", _SOIL),
    FeatureBlock("rain", "mm", _PAST_WATER, _WATER_INTERVALS.count),
    FeatureBlock("irrigation", "mm", _PAST_WATER, _WATER_INTERVALS.count),
    FeatureBlock("wettest_day", "mm", _PAST_WATER),
    FeatureBlock("soil_temperature", "degC", "soil temperature", _WEATHER_SIZE),
    FeatureBlock("air_temperature", "degC", "air temperature", _WEATHER_SIZE),
    FeatureBlock("relative_humidity", "%", "humidity", _WEATHER_SIZE),
    FeatureBlock("irradiance", "W/m2", "irradiance", _WEATHER_SIZE),
    FeatureBlock("wind_speed", "m/s", "wind", _WEATHER_SIZE),
    FeatureBlock("coming_rain", "mm", _FUTURE_WATER, HORIZON),
    FeatureBlock("coming_irrigation", "mm", _FUTURE_WATER, HORIZON),
    FeatureBlock("coming_rain_known", "mask", _FUTURE_WATER, HORIZON),
)


def compute_features(windows: Windows) -> Floats:
    """Compute one finite float32 row per window, with the columns of `BLOCKS`."""
    values, batch_size = windows.values, len(windows.values)
    is_valid = np.isfinite(values[:, Quantity.SOIL_MOISTURE])
    moisture, first_index, last_index = _fill_gaps(values[:, Quantity.SOIL_MOISTURE], is_valid)
    latest = moisture[:, -1:]
    relative_moisture = moisture - latest

    daily_means = relative_moisture.reshape(batch_size, _WINDOW_DAYS, 24).sum(2) / 24
    maxima = np.maximum.reduceat(relative_moisture, _EXTREMA_STARTS, 1)
    minima = np.minimum.reduceat(relative_moisture, _EXTREMA_STARTS, 1)
    moisture_range = maxima.max(1, keepdims=True) - minima.min(1, keepdims=True)
    hourly_steps = _split_rises_and_falls(relative_moisture[:, -169:])
    daily_steps = _split_rises_and_falls(daily_means)
    daily_step_sums = daily_steps.sum(2)
    absolute_step_sums = _STEP_INTERVALS.compute_sums(hourly_steps[:, 0] + hourly_steps[:, 1])
    history_hours = (WINDOW_HOURS - first_index).astype(np.float32)
    analog_drying, analog_weight = _compute_analog_drying(relative_moisture, moisture_range)

    water = np.fmax(values[:, Quantity.RAIN :], 0)  # rain and irrigation, with 0 for NaN
    six_hour_water = _SIX_HOUR_INTERVALS.compute_sums(water)
    daily_water = _DAY_INTERVALS.compute_sums(six_hour_water[:, 0] + six_hour_water[:, 1])
    has_rain_value = np.isfinite(values[:, Quantity.RAIN])
    weather_means, weather_anomalies, weather_coverage = _WEATHER_INTERVALS.compute_anomalies(
        values[:, Quantity.SOIL_TEMPERATURE : Quantity.PRESSURE]
    )
    weather = np.concatenate((weather_means[:, :, None], weather_anomalies), 2)
    return np.concatenate(
        (
            relative_moisture.take(_LAG_INDICES, 1),
            daily_means.take(_DAY_INDICES, 1),
            np.sort(daily_means, 1).take(_DAY_RANKS, 1),
            maxima,
            minima,
            absolute_step_sums / _STEP_INTERVALS.hours,
            hourly_steps.max(2),
            daily_step_sums * 24 / np.maximum(history_hours, 24),
            daily_steps.max(2),
            analog_drying,
            np.sort(relative_moisture[:, -96:] - relative_moisture[:, -99:-3], 1)[:, 24:73:24],
            _compute_water_response(relative_moisture, six_hour_water),
            daily_step_sums[:, :1] * 10 / (daily_water.sum(1, keepdims=True) + 10),
            _compute_diurnal_cycles(relative_moisture, first_index),
            latest,
            moisture_range,
            windows.is_index[:, None],
            _MASK_INTERVALS.compute_sums(is_valid) / _MASK_INTERVALS.hours,
            _MASK_INTERVALS.compute_sums(has_rain_value) / _MASK_INTERVALS.hours,
            weather_coverage[:, :, 0],
            weather_coverage[:, :, -2],
            _compute_solar_features(windows),
            history_hours,
            WINDOW_HOURS - 1 - last_index,
            relative_moisture[:, ::-1].argmax(1)[:, None],
            analog_weight,
            _WATER_INTERVALS.compute_sums(water).reshape(batch_size, -1),
            daily_water.max(1, keepdims=True),
            weather.reshape(batch_size, -1),
            _encode_future_water(windows),
        ),
        axis=1,
        dtype=np.float32,
    )


def _fill_gaps(moisture: Floats, is_valid: np.ndarray) -> tuple[Floats, np.ndarray, np.ndarray]:
    """Fill gaps forward, and a leading gap backward.

    Returns:
        The filled series, and the indices of its first and last valid hours, each (batch, 1).
    """
    first_index = is_valid.argmax(1)[:, None]
    if is_valid.all():
        return moisture, first_index, first_index + (WINDOW_HOURS - 1)
    source_indices = np.maximum(np.maximum.accumulate(is_valid * _HOUR_INDICES, 1), first_index)
    filled = moisture[np.arange(len(moisture))[:, None], source_indices]
    filled[np.isnan(filled[:, 0])] = _DEFAULT_MOISTURE
    return filled, first_index, source_indices[:, -1:]


def _split_rises_and_falls(series: np.ndarray) -> Floats:
    """Return the non-negative rises and falls of a (batch, n) series as (batch, 2, n - 1)."""
    steps: Floats = np.maximum((series[:, 1:] - series[:, :-1])[:, None] * _RISE_AND_FALL_SIGNS, 0)
    return steps


def _compute_analog_drying(moisture: Floats, moisture_range: Floats) -> tuple[Floats, Floats]:
    """Average the past drying periods that started near the latest moisture value.

    Args:
        moisture: Relative to the latest value.

    Returns:
        The weighted mean change after 12, 24 and 48 hours, and the sum of the weights.
    """
    analogs = moisture.take(_ANALOG_INDICES, 1)
    changes = analogs[:, 1:] - analogs[:, :1]
    squared_distance = np.square(analogs[:, 0] / (0.1 * moisture_range + 0.001))
    is_drying = (changes[:, 1] < 0) & (changes[:, 2] < changes[:, 1])
    weights = is_drying * _ANALOG_AGE_WEIGHTS / np.square(1 + squared_distance)
    total_weight = weights.sum(1, keepdims=True)
    return (changes * weights[:, None]).sum(2) / (total_weight + 0.01), total_weight


def _compute_water_response(moisture: Floats, six_hour_water: Floats) -> Floats:
    """Return the mean moisture 6 and 24 hours after water, and the rise per 10 mm.

    Each of the three has one column for rain and one for irrigation.
    """
    interval_ends, water = moisture[:, 5::6], six_hour_water[:, :, 1:-4]
    weights = np.square(water)
    total_weight = weights.sum(2) + 25
    after_6_hours, after_24_hours = interval_ends[:, None, 2:-3], interval_ends[:, None, 5:]
    weighted_rise = water * 10 * (after_6_hours - interval_ends[:, None, :-5])
    terms = np.stack((weights * after_6_hours, weights * after_24_hours, weighted_rise), 1)
    means: Floats = terms.sum(3) / total_weight[:, None]
    return means.reshape(len(moisture), -1)


def _compute_diurnal_cycles(moisture: Floats, first_index: np.ndarray) -> Floats:
    """Return two weighted means of the detrended 24-hour cycle that starts at the origin's time.

    The cycle comes from the probe's temperature sensitivity and from daytime root uptake. Days
    with a wetting get a low weight.
    """
    batch_size, start = len(moisture), WINDOW_HOURS - 24 * _CYCLE_DAYS
    shape = (batch_size, _CYCLE_DAYS, 24)
    changes = moisture[:, start:].reshape(shape) - moisture[:, start - 1 : -1 : 24, None]
    net_change = changes[:, :, -1:]
    steps = (moisture[:, start:] - moisture[:, start - 1 : -1]).reshape(shape)
    # Daily timer irrigation causes no net change, but its rise is much steeper than any fall.
    wetting = np.abs(net_change[:, :, 0]) + np.maximum(steps.max(2) + 2 * steps.min(2), 0)
    day_weights = (_HOUR_INDICES[start::24] > first_index) / (1 + np.square(wetting * 250))
    weights = day_weights[:, None] * _CYCLE_WEIGHTS
    weights /= weights.sum(2, keepdims=True) + 0.05
    cycles: Floats = weights @ (changes - net_change * _DAILY_RAMP)
    return cycles.reshape(batch_size, -1)


def _compute_solar_features(windows: Windows) -> Floats:
    """Encode time of day (2 columns), season and seasonal trend, then a mask for coordinates."""
    sines = get_hourly_elevation_sines(
        windows.origin - WINDOW_HOURS,
        slice(0, WINDOW_HOURS + 13, 6),
        windows.latitude,
        windows.longitude,
    )
    at_origin, after_6_hours = sines[:, -3], sines[:, -2]
    # Averaging two sines 12 hours apart cancels the time of day.
    season = (at_origin + sines[:, -1]) / 2
    seasonal_trend = season - (sines[:, 0] + sines[:, 2]) / 2
    has_coordinates = at_origin == at_origin
    columns = np.array(
        [at_origin - season, after_6_hours - season, season, seasonal_trend, has_coordinates]
    ).T
    return np.where(columns == columns, columns, np.float32(0))


def _encode_future_water(windows: Windows) -> Floats:
    """Return hourly rain, irrigation and the mask of known rain, each zero-padded to HORIZON."""
    columns = np.zeros((len(windows.values), 3, HORIZON), np.float32)
    for index, water in enumerate((windows.rain, windows.irrigation)):
        if water is not None:
            columns[:, index, : water.shape[1]] = np.fmax(water[:, :HORIZON], 0)
    if windows.rain is not None:
        columns[:, 2, : windows.rain.shape[1]] = np.isfinite(windows.rain[:, :HORIZON])
    return columns.reshape(len(columns), -1)


FEATURES = FeatureSet(
    quantity=MOISTURE.quantity, horizon=HORIZON, version=1, blocks=BLOCKS, compute=compute_features
)
_RAIN_COLUMNS = FEATURES.get_columns("coming_rain")
_RAIN_MASK_COLUMNS = FEATURES.get_columns("coming_rain_known")


def replace_future_rain(feature_row: Floats, rain: Floats) -> Floats:
    """Return a copy of one feature row for each row of `rain`, which is (n, HORIZON) in mm.

    NaN is unknown. No other feature depends on future rain, so scenarios can share them.
    """
    rows = feature_row[None].repeat(len(rain), 0)
    rows[:, _RAIN_COLUMNS], rows[:, _RAIN_MASK_COLUMNS] = np.fmax(rain, 0), np.isfinite(rain)
    return rows
