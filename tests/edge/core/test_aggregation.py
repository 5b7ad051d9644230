from math import isnan

import pytest

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_BY_KEY
from fieldcast_edge.core.readings import Reading


def aggregate_payloads(*payloads, state=None, mm_per_hour=None):
    """Aggregate payloads sent a minute apart. Return the non-NaN values by key, and the state."""
    readings = [
        Reading(
            "north",
            1_784_023_260 + 60 * index,
            {QUANTITY_BY_KEY[key]: value for key, value in payload.items()},
        )
        for index, payload in enumerate(payloads)
    ]
    row, state = aggregate_hour(readings, state or AggregationState(), mm_per_hour)
    values = zip(HOURLY_QUANTITIES, row, strict=True)
    return {quantity.key: value for quantity, value in values if not isnan(value)}, state


def test_moisture_is_last_value_weather_is_mean_and_water_is_sum():
    row, _ = aggregate_payloads(
        {"soil_moisture": 0.2, "air_temperature": 10, "rain": 1, "irrigation": 2},
        {"soil_moisture": 0.3, "rain": 0.5, "irrigation": 3},
        {"air_temperature": 14},
    )
    assert row == {"soil_moisture": 0.3, "air_temperature": 12, "rain": 1.5, "irrigation": 5}


def test_index_flag_persists_through_hours_without_moisture():
    row, state = aggregate_payloads({"soil_moisture_index": 62})
    assert row["soil_moisture"] == 0.62
    _, state = aggregate_payloads({"rain": 0}, state=state)
    assert state.is_index


def test_irradiance_is_estimated_from_illuminance_unless_measured():
    row, state = aggregate_payloads({"illuminance": 63_000})
    assert (row["irradiance"], state.is_estimated) == (500, True)
    row, state = aggregate_payloads({"illuminance": 63_000, "irradiance": 480}, state=state)
    assert (row["irradiance"], state.is_estimated) == (480, False)


def test_negative_irradiance_and_excess_humidity_are_clipped():
    row, _ = aggregate_payloads({"irradiance": -4, "relative_humidity": 103})
    assert row == {"irradiance": 0, "relative_humidity": 100}


def test_irrigation_seconds_convert_only_with_an_application_rate():
    payload = {"irrigation_seconds": 900}
    assert aggregate_payloads(payload, mm_per_hour=10)[0]["irrigation"] == pytest.approx(2.5)
    assert "irrigation" not in aggregate_payloads(payload)[0]
