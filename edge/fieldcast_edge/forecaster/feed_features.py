"""Regression inputs that combine a weather feed with a station's own forecast.

Each function returns one row per lead hour, scaled so that the same coefficients suit any site.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fieldcast_edge.core.solar import compute_clear_sky_irradiance, get_hourly_elevation_sines
from fieldcast_edge.core.util.arrays import Doubles, Floats

RainScenarioPredictor = Callable[[Floats], Floats]  # rain (n, horizon) -> bands (n, 3, horizon)

DEFAULT_RAIN_PROBABILITY = 0.7  # used where the feed has none

# Forecast rain is displaced in time and space, so smaller and larger amounts are tried as well.
_RAIN_FACTORS = np.array([[0], [0.35], [1], [3]], np.float32)
_SMOOTHING_HOURS = 2.0  # the standard deviation of the kernel that absorbs timing errors
_PERSISTENCE_HOURS = 2.5  # how long the station's view of the current sky stays informative
_MAX_CLEAR_SKY_INDEX = 1.3
_MIN_MEAN_CLEAR_SKY_INDEX = 0.01  # a feed that is darker throughout is broken
_REFERENCE_LEAD_HOURS = 72


class FeedSeries(Struct, frozen=True, kw_only=True):
    """A weather forecast for each hour after a forecast origin. NaN is unknown.

    Attributes:
        rain: In mm.
        rain_probability: From 0 to 1.
        irradiance: In W/m2.
    """

    rain: Doubles
    rain_probability: Doubles
    irradiance: Doubles


class RegressionInputs(Struct, frozen=True, kw_only=True):
    """The corrected quantiles of each lead hour are `offset + scale * (coefficients @ features)`.

    Attributes:
        features: Shape (horizon, features).
        is_corrected: False for hours that keep the uncorrected forecast.
        is_learnable: False for hours whose outcome says nothing about the feed.
    """

    features: Doubles
    offset: Doubles
    scale: Doubles
    is_corrected: NDArray[np.bool_]
    is_learnable: NDArray[np.bool_]


def compute_irradiance_inputs(
    bands: Floats, feed: FeedSeries, origin: int, latitude: float, longitude: float
) -> RegressionInputs | None:
    """Return None if the feed has no usable irradiance in daylight, or coordinates are NaN.

    The scale is the model's p90, which reflects the sensor's shade and tilt under a clear sky.
    """
    horizon = bands.shape[1]
    end_sines = get_hourly_elevation_sines(
        np.array([origin]), slice(horizon + 1), np.array([latitude]), np.array([longitude])
    )[0].astype(float)
    sines = np.maximum((end_sines[1:] + end_sines[:-1]) / 2, 0)
    clear_sky = compute_clear_sky_irradiance(sines)
    is_usable = np.isfinite(feed.irradiance) & (clear_sky > 0)
    irradiance, usable_clear_sky = np.where(is_usable, (feed.irradiance, clear_sky), 0)
    if not irradiance.sum() > _MIN_MEAN_CLEAR_SKY_INDEX * usable_clear_sky.sum():
        return None

    kernel = _build_smoothing_kernel(horizon)
    index = (kernel @ irradiance) / np.maximum(kernel @ usable_clear_sky, 1e-3)
    index = np.minimum(index, _MAX_CLEAR_SKY_INDEX)
    rain = np.sqrt(np.minimum(kernel @ np.nan_to_num(feed.rain), 1.3))
    scale = np.maximum(bands[2], 1.0, dtype=float)
    p10, p50 = bands[:2] / scale
    hourly_ratio, clear_ratio = np.minimum((irradiance, clear_sky) / np.maximum(scale, 20), 2)
    sun_rate = 4 * np.diff(end_sines)  # positive before noon: shade and clouds are asymmetric
    recency = np.exp(-np.arange(1, horizon + 1) / _PERSISTENCE_HOURS)
    ones, index_squared = np.ones(horizon), index * index
    features = (
        *(ones, index, index_squared, index_squared * index),
        *(p10, p50, p10 * index, hourly_ratio),
        *(sines, sines * index, sines * index_squared, np.sqrt(sines)),
        *(clear_ratio, clear_ratio * index, clear_ratio * index_squared),
        *(sun_rate, sun_rate * index),
        *(recency, recency * p10, recency * p50, recency * index),
        # The last term lets a feed without rain fall back on the cloud cover alone.
        *(rain, rain * index, np.isnan(feed.rain) * (1 - index)),
    )
    return RegressionInputs(
        features=np.array(features).T,
        offset=0 * ones,
        scale=scale,
        is_corrected=is_usable & (bands[2] > 0),
        is_learnable=is_usable,
    )


def compute_moisture_inputs(
    bands: Floats, feed: FeedSeries, predict_rain_scenarios: RainScenarioPredictor
) -> RegressionInputs | None:
    """Return None if the feed has no rain.

    The offset is the median without rain. The last ten features rise with the forecast rain.

    Args:
        bands: The model's forecast for unknown rain.
    """
    is_known = np.isfinite(feed.rain)
    if not is_known.any():
        return None
    rain_factors = _RAIN_FACTORS if np.nansum(feed.rain) else _RAIN_FACTORS[:1]
    scenarios = predict_rain_scenarios(rain_factors * feed.rain.astype(np.float32)).astype(float)
    dry = scenarios[0]
    light, stated, heavy = (
        np.maximum(scenarios[1:] - dry, 0) if len(scenarios) > 1 else [0 * dry] * 3
    )
    terms = (
        *(dry[0] - dry[1], dry[2] - dry[1], bands[1] - dry[1], bands[2] - dry[1]),
        *(light[1], *stated, heavy[1]),
    )
    scale = np.maximum(bands[2] - bands[0], 0.002, dtype=float)
    # Each term has one coefficient for the first hour and one for the last.
    lead = np.minimum(np.arange(1, len(scale) + 1) / _REFERENCE_LEAD_HOURS, 1)
    features = np.array(terms)[:, None] * (1 - lead, lead) / scale
    return RegressionInputs(
        features=features.reshape(-1, len(scale)).T,
        offset=dry[1],
        scale=scale,
        is_corrected=np.ones(len(scale), bool),
        is_learnable=np.logical_and.accumulate(is_known),
    )


def compute_rain_inputs(feed: FeedSeries) -> RegressionInputs | None:
    """Return inputs for the cumulative rain in mm, or None if the feed has no rain.

    No feature decreases with the forecast rain or with the lead time.
    """
    is_known = np.isfinite(feed.rain)
    if not is_known.any():
        return None
    rain = np.nan_to_num(feed.rain)
    probability = np.nan_to_num(feed.rain_probability, nan=DEFAULT_RAIN_PROBABILITY)
    total, expected = np.cumsum(rain), np.cumsum(rain * probability)
    probability_sum = np.cumsum(np.nan_to_num(feed.rain_probability))
    terms = (
        *(np.cumsum(is_known) / 24, probability_sum / 24, np.sqrt(total), total),
        *(expected, np.maximum(expected - 3, 0), np.maximum(expected - 10, 0)),
    )
    scale = 3 + total
    return RegressionInputs(
        features=(terms / scale).T,
        offset=0 * scale,
        scale=scale,
        is_corrected=np.ones(len(scale), bool),
        is_learnable=np.logical_and.accumulate(is_known),
    )


@cache
def _build_smoothing_kernel(horizon: int) -> Doubles:
    """Return a (horizon, horizon) matrix of Gaussian weights whose rows sum to 1."""
    distances = np.arange(horizon)[:, None] - np.arange(horizon)
    weights = np.exp(-0.5 * (distances / _SMOOTHING_HOURS) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
