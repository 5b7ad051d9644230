"""The persistence baseline, with quantile bands.

Training scores, reports, live skill tracking and the gateway's fallback all use this definition.
"""

import numpy as np

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.tasks import IRRADIANCE
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Floats

# Lead times at which the moisture bands are estimated. Other lead times are interpolated.
_LEAD_HOURS = (1, 3, 6, 12, 24, 48, 72)
_MIN_MOISTURE_SAMPLES = 24
_DEFAULT_DAILY_HALF_WIDTH = 0.01  # of the moisture band at 24 hours, if there are too few samples

_IRRADIANCE_HISTORY_DAYS = 14
_MIN_IRRADIANCE_SAMPLES = 5
_DEFAULT_CLEAR_SKY_FRACTIONS = np.array([0.15, 0.6, 1.0])  # p10, p50 and p90


def predict_persistence(windows: Windows, task: str, horizon: int) -> Floats:
    """Predict p10, p50 and p90 by persistence, with shape (batch, 3, horizon).

    For moisture, p50 is the last value, and the band adds the deciles of the changes observed in
    the window over the same lead time. A window without moisture values gives NaN.

    For irradiance, p50 is the last value at the same time of day, and the band spans the deciles
    at that time of day over two weeks. A time of day without values gets a fraction of clear-sky
    irradiance.
    """
    if task == IRRADIANCE.name:
        return _predict_irradiance(windows, horizon)
    return _predict_moisture(windows.values[:, Quantity.SOIL_MOISTURE], horizon)


def _predict_moisture(moisture: Floats, horizon: int) -> Floats:
    observed_deciles = np.stack(
        [
            _compute_outer_deciles(moisture[:, lead:] - moisture[:, :-lead], _MIN_MOISTURE_SAMPLES)
            for lead in _LEAD_HOURS
        ],
        axis=-1,
    )
    default_deciles = np.outer(
        [-_DEFAULT_DAILY_HALF_WIDTH, _DEFAULT_DAILY_HALF_WIDTH],
        np.sqrt(np.array(_LEAD_HOURS) / HOURS_PER_DAY),
    )
    hours = np.arange(1, horizon + 1)
    interpolation_weights = np.array(
        [np.interp(hours, _LEAD_HOURS, basis) for basis in np.eye(len(_LEAD_HOURS))]
    )
    deciles = np.where(np.isnan(observed_deciles), default_deciles, observed_deciles)
    changes = deciles @ interpolation_weights
    lower, upper = np.minimum(changes[:, 0], 0), np.maximum(changes[:, 1], 0)
    offsets = np.stack([lower, np.zeros_like(upper), upper], axis=1)
    bands = _get_last_valid(moisture)[:, None, None] + offsets
    return np.asarray(bands.clip(0, 1), np.float32)


def _predict_irradiance(windows: Windows, horizon: int) -> Floats:
    recent = windows.values[:, Quantity.IRRADIANCE, -_IRRADIANCE_HISTORY_DAYS * HOURS_PER_DAY :]
    by_day = recent.reshape(-1, _IRRADIANCE_HISTORY_DAYS, HOURS_PER_DAY)
    by_lead = by_day.transpose(0, 2, 1)[:, np.arange(horizon) % HOURS_PER_DAY]
    midpoints = (windows.origin[:, None] + np.arange(horizon) + 0.5) * SECONDS_PER_HOUR
    sines = compute_elevation_sine(midpoints, windows.latitude[:, None], windows.longitude[:, None])
    clear_sky = np.nan_to_num(compute_clear_sky_irradiance(sines))
    default_bands = clear_sky[..., None] * _DEFAULT_CLEAR_SKY_FRACTIONS

    last_values = _get_last_valid(by_lead)
    median = np.where(np.isnan(last_values), default_bands[..., 1], last_values)
    observed_deciles = _compute_outer_deciles(by_lead, _MIN_IRRADIANCE_SAMPLES)
    deciles = np.where(np.isnan(observed_deciles), default_bands[..., ::2], observed_deciles)
    bands = [np.minimum(deciles[..., 0], median), median, np.maximum(deciles[..., 1], median)]
    return np.asarray(np.stack(bands, axis=1).clip(0), np.float32)


def _get_last_valid(series: Floats) -> Floats:
    """Return the last finite value along the last axis, or NaN if there is none."""
    reversed_series = series[..., ::-1]
    indices = np.isfinite(reversed_series).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(reversed_series, indices, axis=-1)[..., 0]


def _compute_outer_deciles(samples: Floats, min_count: int) -> Floats:
    """Return p10 and p90 of the last axis, or NaN if it has fewer than `min_count` values."""
    counts = np.isfinite(samples).sum(axis=-1, keepdims=True)
    ranks = np.rint(np.maximum(counts - 1, 0) * np.array([0.1, 0.9])).astype(np.intp)
    deciles = np.take_along_axis(np.sort(samples, axis=-1), ranks, axis=-1)  # NaN sorts last
    return np.where(counts >= min_count, deciles, np.float32(np.nan))
