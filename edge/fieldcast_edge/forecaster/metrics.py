"""Selection of the scored hours, and the pinball loss."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.tasks import FORECAST_TASKS, IRRADIANCE
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import QUANTILES

_MIN_DAYLIGHT_SINE = np.sin(np.radians(5))  # solar elevation

_Float = TypeVar("_Float", bound=np.floating)


def get_observed_values(
    history: Hourly, task: str, origins: NDArray[np.int64], horizon: int, known_water: bool = False
) -> Floats:
    """Return the observations that forecasts from `origins` are scored against.

    Irradiance is scored in daylight only, because night is trivial to predict. A moisture forecast
    assumes no irrigation, so it is scored up to the first irrigation.

    Args:
        known_water: True if future irrigation was a model input. All hours are then scored.

    Returns:
        Shape (len(origins), horizon), with NaN for hours that are missing or not scored.
    """
    if task == IRRADIANCE.name:
        midpoints = (origins[:, None] + np.arange(horizon) + 0.5) * SECONDS_PER_HOUR
        sines = compute_elevation_sine(midpoints, history.latitude, history.longitude)
        is_scored = sines > _MIN_DAYLIGHT_SINE
    else:
        is_irrigated = history.get_future_values(Quantity.IRRIGATION, origins, horizon) > 0
        is_scored = ~np.logical_or.accumulate(is_irrigated, axis=1) | known_water
    observed = history.get_future_values(FORECAST_TASKS[task].quantity, origins, horizon)
    return np.where(is_scored, observed, np.float32(np.nan))


def compute_pinball_loss(bands: NDArray[np.floating], observed: NDArray[_Float]) -> NDArray[_Float]:
    """Compute the pinball loss of each observation, averaged over the three quantiles.

    Args:
        bands: Shape (..., 3, hours): p10, p50 and p90.
        observed: Shape (..., hours).

    Returns:
        Losses with the shape and dtype of `observed`, NaN where an input is NaN.
    """
    errors = observed[..., None, :] - bands
    levels = np.array(QUANTILES, observed.dtype)[:, None]
    losses = np.maximum(levels * errors, (levels - 1) * errors)
    return np.asarray(losses.mean(axis=-2), observed.dtype)
