"""Augment training windows with the patterns of missing data that occur in the field."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import Quantity

# The quantities that are hourly means, and so are missing while their hour is open.
_AVERAGED_QUANTITIES = slice(Quantity.SOIL_TEMPERATURE, Quantity.PRESSURE + 1)


def apply_sensor_dropout(
    windows: Windows, target: Quantity, rng: np.random.Generator, rate: float
) -> Windows:
    """Set random sensors, hours and coordinates to NaN. `windows.values` is modified in place.

    Args:
        rate: Scales the probability of each fault. At 1, about half of the windows get one.
    """
    values, window_count = windows.values, len(windows.values)

    def sample_rows(probability: float) -> NDArray[np.intp]:
        return np.flatnonzero(rng.random(window_count) < probability * rate)

    covariates = [quantity for quantity in range(values.shape[1]) if quantity != target]
    values[np.ix_(sample_rows(0.1), covariates)] = np.nan  # a station with only the target sensor
    for quantity in covariates:  # one sensor is not installed
        probability = 0.2 if quantity == Quantity.SOIL_TEMPERATURE else 0.04
        values[sample_rows(probability), quantity] = np.nan
    for row in sample_rows(0.08):  # packet loss
        values[row, :, :-1][:, rng.random(WINDOW_HOURS - 1) < rng.uniform(0.05, 0.6)] = np.nan
    for row in sample_rows(0.03):  # a device that reports every few hours
        values[row][:, np.arange(WINDOW_HOURS)[::-1] % rng.integers(2, 7) > 0] = np.nan
    for row in sample_rows(0.12):  # a new station
        age_hours = _sample_log_uniform(rng, 1 if rng.random() < 0.4 else 24, WINDOW_HOURS)
        values[row, :, :-age_hours] = np.nan
    for row in sample_rows(0.04):  # an outage
        end = WINDOW_HOURS - _sample_log_uniform(rng, 1, 300)
        values[row, :, max(end - _sample_log_uniform(rng, 6, 300), 0) : end] = np.nan
    for row in sample_rows(0.02):  # the target sensor has stopped reporting
        values[row, target, -_sample_log_uniform(rng, 1, 72) :] = np.nan
    values[rng.random(window_count) < 0.15, _AVERAGED_QUANTITIES, -1] = np.nan  # an open hour

    latitude = windows.latitude.copy()
    latitude[sample_rows(0.04)] = np.nan
    return replace(windows, latitude=latitude)


def _sample_log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return int(low * (high / low) ** rng.random())
