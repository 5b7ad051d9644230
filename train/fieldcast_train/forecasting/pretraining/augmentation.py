"""Augment real histories as a different probe, rain gauge or sensor plane would record them.

Pretraining has only twelve stations, which a starter model would otherwise overfit.
"""

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_train.forecasting.hours import get_midpoint_times

_TEMPERATURES = slice(Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE + 1)


def augment_moisture(history: Hourly, rng: np.random.Generator) -> Hourly:
    """Return a copy with a random probe calibration, noise and resolution, at times as an index."""
    values = _augment_weather(history, rng)
    moisture = values[Quantity.SOIL_MOISTURE]
    minimum, maximum = np.nanmin(moisture), np.nanmax(moisture)
    value_range = max(maximum - minimum, 0.05)
    normalized = ((moisture - minimum) / value_range) ** np.exp(rng.normal(0, 0.15))
    value_range = min(value_range * np.exp(rng.normal(0, 0.3)), 0.55)
    minimum = rng.uniform(0.01, 0.25) if rng.random() < 0.5 else minimum
    moisture = minimum + normalized * value_range
    if rng.random() < 0.25:
        moisture += rng.normal(0, rng.uniform(0, 0.002), len(moisture))
    is_index = history.is_index or rng.random() < 0.12
    if is_index:
        offset = minimum * rng.random()
        moisture = (moisture - offset) * min(rng.uniform(1.5, 4), 1 / (minimum + value_range))
    probabilities = [0.2, 0.65, 0.15] if is_index else [0.3, 0.65, 0.05]
    resolution = rng.choice([0.0001, 0.001, 0.01], p=probabilities)
    values[Quantity.SOIL_MOISTURE] = np.clip(np.round(moisture / resolution) * resolution, 0, 1)
    return replace(history, values=values, is_index=is_index)


def augment_irradiance(history: Hourly, rng: np.random.Generator) -> Hourly:
    """Return a copy with a random calibration, and at times a tilt, shading or a clock offset."""
    values = _augment_weather(history, rng)
    irradiance = history.values[Quantity.IRRADIANCE].astype(np.float64)
    if rng.random() < 0.2:
        irradiance = _transpose_to_random_plane(history, irradiance, rng)
    gain = np.exp(rng.normal(0, 0.2 if rng.random() < 0.2 else 0.04))
    values[Quantity.IRRADIANCE] = irradiance * gain
    # A longitude error of 15 degrees is equivalent to a clock error of one hour.
    longitude_error = rng.normal(0, 7 if rng.random() < 0.2 else 1)
    return replace(history, values=values, longitude=history.longitude + longitude_error)


def _augment_weather(history: Hourly, rng: np.random.Generator) -> Floats:
    values = history.values.copy()
    values[Quantity.RAIN] *= np.exp(rng.normal(0, 0.2))
    degrees_above_freezing = np.fmax(values[_TEMPERATURES], 0)  # Frost must stay frost.
    values[_TEMPERATURES] += degrees_above_freezing * rng.normal(0, 0.12, (2, 1))
    humidity = values[Quantity.RELATIVE_HUMIDITY] * rng.normal(1, 0.05)
    values[Quantity.RELATIVE_HUMIDITY] = np.minimum(humidity, 100)
    values[Quantity.IRRADIANCE] *= np.exp(rng.normal(0, 0.1))
    return values


def _transpose_to_random_plane(
    history: Hourly, horizontal: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Convert `horizontal` irradiance to a tilted plane, with an isotropic diffuse sky.

    The cosine of incidence on a tilted plane equals the sine of the solar elevation at the
    location where the horizontal is parallel to that plane.
    """
    times = get_midpoint_times(history)
    elevation_sine = compute_elevation_sine(times, history.latitude, history.longitude)
    tilt_degrees = rng.uniform(0, 50)
    incidence_cosine = compute_elevation_sine(
        times,
        history.latitude - np.sign(history.latitude) * tilt_degrees,
        history.longitude + rng.normal(0, 0.4 * tilt_degrees),
    )
    clearness = horizontal / (compute_clear_sky_irradiance(elevation_sine) + 10)
    beam = horizontal * np.interp(clearness, [0.3, 0.6, 0.95], [0, 0.3, 0.82])
    is_unshaded = elevation_sine > (rng.uniform(0, 0.35) if rng.random() < 0.3 else 0)
    sky_view_factor = (1 + np.cos(np.radians(tilt_degrees))) / 2
    tilted_beam = (
        beam * is_unshaded * np.maximum(incidence_cosine, 0) / np.maximum(elevation_sine, 0.1)
    )
    return np.asarray(tilted_beam + (horizontal - beam) * sky_view_factor)
