"""Synthetic soil moisture histories and forecasters whose correct scores are known."""

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.forecaster.model import STARTER_DIRECTORY
from fieldcast_edge.runtime.manifest import TrainingInfo
from tests.edge.histories import make_station_history

START_HOUR = 477_480  # the hour that ends at 2024-06-21T00:00Z
NOISE_DEVIATION = 0.004
MOISTURE_STARTER = STARTER_DIRECTORY / "moisture.tflite"
IRRADIANCE_STARTER = STARTER_DIRECTORY / "irradiance.tflite"


def make_sine_history(days=60, name="north", offset=0.0):
    """Return moisture that follows a 150-hour sine plus `offset` and Gaussian noise."""
    hours = START_HOUR + np.arange(days * 24)
    noise = np.random.default_rng(1).normal(0, NOISE_DEVIATION, len(hours))
    history = _make_empty_history(name, days)
    history.values[Quantity.SOIL_MOISTURE] = _compute_sine(hours) + noise + offset
    history.values[Quantity.AIR_TEMPERATURE] = 20
    history.values[Quantity.PRESSURE] = 1000
    return history


def predict_sine(windows):
    """Return the true quantiles of `make_sine_history`, biased by 0.03 without air temperature."""
    bias = 0.03 * np.isnan(windows.values[:, Quantity.AIR_TEMPERATURE, -1])
    median = _compute_sine(windows.origin[:, None] + np.arange(1, 73)) + bias[:, None]
    noise_quantiles = NOISE_DEVIATION * np.array([[-1.2816], [0], [1.2816]])
    return (median[:, None] + noise_quantiles).astype(np.float32)


def make_weekly_rain_history(days=10, name="north"):
    """Return a history with 20 mm of rain at noon every seventh day, starting on 24 June."""
    hours_since_rain = (np.arange(days * 24) - 84) % 168
    history = _make_empty_history(name, days)
    history.values[Quantity.SOIL_MOISTURE] = (0.2 + 0.12 * np.exp(-hours_since_rain / 60)).round(3)
    history.values[Quantity.RAIN] = 20 * (hours_since_rain == 0)
    return history


def make_irrigated_history(period_hours):
    """Return 60 days without rain in which moisture jumps by 0.05 every `period_hours`."""
    history = make_station_history()
    history.values[Quantity.RAIN] = 0
    phase = np.arange(history.values.shape[1]) % period_hours / period_hours
    history.values[Quantity.SOIL_MOISTURE] = 0.3 - 0.05 * phase
    return history


def load_starter_with_training(**training):
    """Return the moisture starter, with its TrainingInfo replaced."""
    model = runtime.load(MOISTURE_STARTER)
    model.manifest = replace(model.manifest, training=TrainingInfo(**training))
    return model


def _make_empty_history(name, days):
    values = np.full((len(HOURLY_QUANTITIES), days * 24), np.nan, np.float32)
    return Hourly(station=name, start=START_HOUR, values=values, latitude=45.0, longitude=0.0)


def _compute_sine(hours):
    return 0.25 + 0.05 * np.sin(hours * 2 * np.pi / 150)
