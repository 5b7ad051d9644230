"""Simulate random soils under real weather, half of them irrigated, for pretraining.

No public station is irrigated, and twelve soils are too few to learn how to infer a new soil's
behavior from its history. Arrays here have the shape (hours, soils) or (soils,).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_train.forecasting.data.series import TrainingSeries


def simulate_soils(histories: Sequence[Hourly], rng: np.random.Generator) -> list[TrainingSeries]:
    """Simulate one random soil under the weather of each history. All must be equally long."""
    soil_count = len(histories)
    values = np.stack([history.values for history in histories], axis=2)  # quantity, hour, soil
    log_uniform = partial(_sample_log_uniform, rng, soil_count)

    values[Quantity.RAIN] *= log_uniform(0.6, 2)
    gauge_rain = np.nan_to_num(values[Quantity.RAIN])
    air_temperature = np.nan_to_num(values[Quantity.AIR_TEMPERATURE], nan=15)
    irradiance = np.nan_to_num(values[Quantity.IRRADIANCE], nan=150)
    # Potential evapotranspiration, in mm per hour.
    demand = (irradiance + log_uniform(5, 80)) * np.maximum(air_temperature + 12, 0) * 2.5e-5
    # The rain at the probe differs from the gauge's by a factor that changes every 12 hours.
    log_error = np.repeat(rng.normal(0, 1, gauge_rain[::12].shape), 12, 0) * log_uniform(0.1, 0.5)
    probe_rain = gauge_rain * np.exp(log_error)

    is_irrigated = rng.random(soil_count) < 0.5
    saturation, irrigation = _simulate_water_balance(probe_rain, demand, is_irrigated, rng)

    residual_moisture = rng.uniform(0.02, 0.2, soil_count)
    moisture_range = rng.uniform(0.15, 0.38, soil_count)
    soil_temperature = _smooth_exponentially(air_temperature, log_uniform(0.08, 0.5))
    # A probe's reading depends on the temperature, in m3/m3 per degree, with either sign.
    thermal_drift = log_uniform(3e-5, 1e-3) * rng.choice([1, -0.5], soil_count, p=[0.85, 0.15])
    moisture = residual_moisture + moisture_range * saturation
    moisture += (soil_temperature - soil_temperature.mean(0)) * thermal_drift
    moisture += rng.normal(0, 1, moisture.shape) * log_uniform(5e-5, 1.2e-3)
    values[Quantity.SOIL_MOISTURE] = np.clip(moisture, 0, 1)
    values[Quantity.SOIL_TEMPERATURE] = np.maximum(soil_temperature, 1.5)

    is_logged = is_irrigated & (rng.random(soil_count) < 0.55)
    irrigation *= log_uniform(0.5, 2)  # The configured rate is rarely what reaches the probe.
    values[Quantity.IRRIGATION] = np.where(is_logged, irrigation, np.nan)
    return [
        TrainingSeries.from_history(
            replace(history, values=values[:, :, index].copy()),
            Quantity.SOIL_MOISTURE,
            irrigation[:, index].astype(np.float32),
        )
        for index, history in enumerate(histories)
    ]


def _simulate_water_balance(
    rain: np.ndarray, demand: np.ndarray, is_irrigated: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the relative saturation at the probe (0 to 1), and the irrigation in mm.

    A surface store (canopy and topsoil) intercepts the first millimetres. The rest percolates to
    the probe's layer, which drains above field capacity and loses less to evapotranspiration the
    drier it is.

    Args:
        rain: In mm per hour.
        demand: Potential evapotranspiration in mm per hour.
    """
    soil_count = rain.shape[1]
    log_uniform = partial(_sample_log_uniform, rng, soil_count)
    surface_capacity_mm = log_uniform(1, 16)
    bypass_fraction = log_uniform(0.01, 0.4)
    percolation_rate = log_uniform(0.1, 1)
    percolation_rate[is_irrigated & (rng.random(soil_count) < 0.4)] = 1  # probe under an emitter
    layer_capacity_mm = log_uniform(18, 90) * np.where(is_irrigated, log_uniform(0.4, 1), 1)
    field_capacity = rng.uniform(0.3, 0.8, soil_count)
    drainage_rate, drainage_exponent = log_uniform(0.01, 0.25), log_uniform(1.3, 4)
    root_uptake = log_uniform(0.15, 0.8) * np.where(is_irrigated, log_uniform(1, 3), 1)
    stress_threshold = field_capacity * rng.uniform(0.4, 1.3, soil_count)
    stress_exponent = log_uniform(0.8, 2.2)

    # Irrigation follows a timer, or starts some hours after the soil dries to a refill point.
    has_timer = rng.random(soil_count) < 0.6
    period_hours = 24 * rng.choice([1, 1, 1, 2, 3, 4, 7], soil_count)
    start_hour = rng.integers(0, 24, soil_count)
    timer_reliability = rng.choice([0.95, 1], soil_count)
    refill_point = field_capacity * rng.uniform(0.25, 0.9, soil_count)
    run_hours = rng.choice([1, 1, 1, 2, 3, 6], soil_count)
    dose_mm = np.where(
        has_timer,
        log_uniform(2.5, 12) * period_hours / 24,
        layer_capacity_mm * log_uniform(0.2, 0.8) + surface_capacity_mm,
    )
    start_draws = rng.random(rain.shape)
    # Irrigation pauses for four days at a time. Otherwise the model could predict it from the past
    # schedule and ignore its future irrigation input.
    is_paused = rng.random(start_draws[::96].shape) < log_uniform(0.05, 0.4)
    start_draws[np.repeat(is_paused, 96, 0)] = 1

    surface_mm, percolating_mm, remaining_hours, hours_since_start = np.zeros((4, soil_count))
    saturation = field_capacity * rng.uniform(0.2, 1, soil_count)
    saturations, irrigation = np.empty((2, *rain.shape))
    for hour, draw in enumerate(start_draws):
        is_timer_due = (hour % period_hours == start_hour) & (draw < timer_reliability)
        is_refill_due = (saturation < refill_point) & (hours_since_start > 24) & (draw < 0.06)
        is_starting = is_irrigated & np.where(has_timer, is_timer_due, is_refill_due)
        remaining_hours = np.where(is_starting, run_hours, remaining_hours - 1)
        hours_since_start = np.where(is_starting, 0, hours_since_start + 1)
        irrigation[hour] = (remaining_hours > 0) * dose_mm / run_hours

        water_mm = rain[hour] + irrigation[hour]
        surface_mm += water_mm * (1 - bypass_fraction)
        overflow_mm = np.maximum(surface_mm - surface_capacity_mm, 0)
        retained_fraction = np.exp(-0.6 * demand[hour] / surface_capacity_mm - 0.002)
        surface_mm = (surface_mm - overflow_mm) * retained_fraction
        percolating_mm += overflow_mm + water_mm * bypass_fraction
        inflow_mm = percolating_mm * percolation_rate
        percolating_mm -= inflow_mm
        saturation += (1 - saturation) * -np.expm1(-1.3 * inflow_mm / layer_capacity_mm)
        excess = np.maximum(saturation - field_capacity, 0) / (1 - field_capacity)
        saturation -= drainage_rate * (1 - field_capacity) * excess**drainage_exponent
        stress_factor = np.minimum(saturation / stress_threshold, 1) ** stress_exponent
        stress_factor *= 1 - 0.5 * surface_mm / surface_capacity_mm
        uptake = root_uptake * demand[hour] * stress_factor / layer_capacity_mm
        saturations[hour] = saturation = np.maximum(saturation - uptake, 0)
    return saturations, irrigation


def _smooth_exponentially(values: np.ndarray, rate: np.ndarray) -> np.ndarray:
    state, smoothed = values[0].copy(), np.empty_like(values)
    for hour, value in enumerate(values):
        smoothed[hour] = state = state + (value - state) * rate
    return smoothed


def _sample_log_uniform(
    rng: np.random.Generator, count: int, low: float, high: float
) -> np.ndarray:
    return np.asarray(np.exp(rng.uniform(np.log(low), np.log(high), count)))
