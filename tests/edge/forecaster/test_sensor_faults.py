from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fieldcast_edge.forecaster.sensor_faults import detect_sensor_faults
from tests.edge.histories import MIDSUMMER_HOUR, make_history


def detect_fault(task="moisture", latitude=42.0, **series):
    """Return the fault at the end of the series, which all end at MIDSUMMER_HOUR, or None."""
    history = make_history(0, latitude, **series)
    history = replace(history, start=MIDSUMMER_HOUR + 1 - history.end)
    return detect_sensor_faults(history.windows(np.array([MIDSUMMER_HOUR])), task).get(0)


def get_status(**series):
    fault = detect_fault(**series)
    return fault.status if fault else "ok"


def make_drying_series(hours=240, level=0.3):
    return list(np.round(level + 0.002 * np.sin(np.arange(hours)) - np.arange(hours) / 2e4, 3))


def make_temperature_cycle(hours):
    return list(20 + 4 * np.sin(np.arange(hours) * np.pi / 12))


@pytest.mark.parametrize(
    "moisture",
    [
        pytest.param([0.2], id="first reading"),
        pytest.param([0.2] * 48, id="constant for the first two days"),
        pytest.param([*make_drying_series(level=0.1), 0.35, 0.34], id="cloudburst"),
        pytest.param([*make_drying_series(level=0.08), 0.38, 0.24, 0.17], id="drainage in sand"),
        pytest.param([*make_drying_series(), *[nan] * 60, 0.2], id="drying during an outage"),
        pytest.param([*np.linspace(0.05, 0, 200), 0.0], id="sand drying to zero"),
        pytest.param(
            [*make_drying_series(), 0.1, *make_drying_series(20, 0.29)], id="glitch 20 hours ago"
        ),
    ],
)
def test_plausible_moisture_has_no_fault(moisture):
    assert get_status(soil_moisture=moisture) == "ok"


@pytest.mark.parametrize(
    "tail",
    [
        pytest.param([0.0], id="drop to zero"),
        pytest.param([0.0] * 300, id="zero for twelve days"),
        pytest.param([0.9], id="short circuit"),
        pytest.param([0.5, 0.29, 0.29], id="spike"),
        pytest.param([0.15, 0.45] * 4, id="loose contact"),
        pytest.param(make_drying_series(48, 0.06), id="removed from the soil two days ago"),
        pytest.param([nan, nan, 0.1], id="three-hour report interval"),
    ],
)
def test_implausible_step_is_jumping(tail):
    assert get_status(soil_moisture=make_drying_series() + tail) == "jumping"


def test_probe_removed_from_dry_sand_is_jumping():
    assert get_status(soil_moisture=[*make_drying_series(level=0.07), 0.012]) == "jumping"


def test_faults_are_assigned_to_the_correct_batch_rows():
    moisture = [*[nan] * 100, *make_drying_series(100), *make_drying_series(100, 0.1)]
    history = make_history(MIDSUMMER_HOUR, soil_moisture=moisture)
    windows = history.windows(MIDSUMMER_HOUR + np.array([0, 199, 200, 150, 0, 299, 120]))
    assert sorted(detect_sensor_faults(windows, "moisture")) == [2, 5]


def test_jump_reason_reports_values_and_time():
    fault = detect_fault(soil_moisture=[0.31, 0.3, 0.1, 0.1])
    assert "from 0.300 to 0.100 at 2024-06-20T23:00:00Z" in fault.reason


def test_index_probe_has_wider_step_limits():
    assert get_status(soil_moisture=[0.3, 0.95, 0.9], is_index=True) == "ok"
    assert get_status(soil_moisture=[0.6, 0.6, 0.5], is_index=True) == "ok"
    assert get_status(soil_moisture=[0.6, 0.6, 0.2], is_index=True) == "jumping"


def test_constant_moisture_with_varying_temperature_is_ok():
    temperature = make_temperature_cycle(200)
    assert get_status(soil_moisture=[0.04] * 200, soil_temperature=temperature) == "ok"


def test_constant_moisture_with_constant_temperature_is_stuck():
    assert get_status(soil_moisture=[0.04] * 50, soil_temperature=[21.3] * 50) == "stuck"


def test_varying_probe_that_becomes_constant_is_stuck():
    moisture, temperature = make_drying_series() + [0.25] * 60, make_temperature_cycle(300)
    assert get_status(soil_moisture=moisture, soil_temperature=temperature) == "stuck"


def test_low_resolution_probe_may_be_constant_for_days():
    moisture = np.repeat([0.44, 0.43, 0.42, 0.41], [30, 50, 70, 120])
    assert get_status(soil_moisture=moisture, is_index=True) == "ok"


def test_constant_moisture_is_stuck_after_water_but_not_after_snow():
    water = [0] * 10 + [10] * 3 + [0] * 17
    assert "30 mm" in detect_fault(soil_moisture=[0.2] * 30, irrigation=water).reason
    assert get_status(soil_moisture=[0.2] * 30, rain=water, air_temperature=[0.5] * 30) == "ok"


def test_probe_with_only_zero_readings_is_stuck():
    assert get_status(soil_moisture=[0.0]) == "stuck"


def test_frost_is_detected_from_soil_temperature_or_from_cold_air_and_a_fall():
    falling, cold_air = make_drying_series() + list(np.linspace(0.28, 0.15, 24)), [-8] * 24
    assert get_status(soil_moisture=falling, soil_temperature=[-0.5, nan]) == "frozen"
    assert get_status(soil_moisture=falling, air_temperature=cold_air) == "frozen"
    assert get_status(soil_moisture=make_drying_series(), air_temperature=cold_air) == "ok"
    assert get_status(soil_moisture=falling, air_temperature=cold_air, soil_temperature=[1]) == "ok"


def test_light_sensor_constant_across_day_and_night_is_stuck():
    assert get_status(task="irradiance", irradiance=[412] * 14) == "stuck"
    assert get_status(task="irradiance", irradiance=[0] * 30) == "stuck"
    assert get_status(task="irradiance", irradiance=[300] + [0] * 16) == "ok"
    assert (
        get_status(task="irradiance", irradiance=[0] * 300, latitude=-70.0) == "ok"
    )  # polar night


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([nan, 0.0, 0.2, 0.21, 0.9]), min_size=1, max_size=120))
def test_every_fault_has_a_reason_without_nan(moisture):
    fault = detect_fault(soil_moisture=moisture)
    assert fault is None or (fault.reason and "nan" not in fault.reason)
