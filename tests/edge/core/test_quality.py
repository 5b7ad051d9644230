from math import nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.quality import (
    QualityFlag,
    ReadingChecker,
    check_sensors,
    check_series,
    is_dead,
)
from fieldcast_edge.core.quantities import Quantity

AIR, HUMIDITY = Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY
SOIL = Quantity.SOIL_TEMPERATURE


def make_times(count, interval_seconds=3600):
    return 1.8e9 + interval_seconds * np.arange(count)


def make_cycle(hours, mean):
    return list(mean + 4 * np.sin(np.arange(hours) * np.pi / 12))


def find_rejected(quantity, values, interval_seconds=3600):
    flags = check_series(
        quantity, make_times(len(values), interval_seconds), np.array(values, float)
    )
    return np.flatnonzero(flags).tolist()


def test_failed_air_sensor_is_rejected_with_its_humidity_until_it_recovers():
    columns = {
        AIR: np.array([23.9, 22.6, -39.7, -39.8, -68.2, -74.0, -39.7, 19.7]),
        HUMIDITY: np.array([72, 73, 0.3, 0.3, -14.2, 5.0, nan, 80]),
    }
    flags = check_sensors(make_times(8), columns)
    ok, out_of_range, step, _, inconsistent = QualityFlag
    assert flags[AIR].tolist() == [ok, ok, step, step, step, out_of_range, step, ok]
    assert flags[HUMIDITY].tolist()[2:] == [*[inconsistent] * 2, out_of_range, inconsistent, ok, ok]


@pytest.mark.parametrize("interval_seconds", [60, 3600, 86_400])
def test_long_failure_stays_rejected(interval_seconds):
    values = [22.0, *make_cycle(690, -30), 25.0]
    assert find_rejected(AIR, values, interval_seconds) == list(range(1, 691))


@pytest.mark.parametrize(
    ("quantity", "values"),
    [
        pytest.param(AIR, [35, 34, 18, 17], id="thunderstorm outflow"),
        pytest.param(AIR, np.linspace(0, -55, 30), id="gradual extreme cold"),
        pytest.param(AIR, [28, *[nan] * 4000, -30, -31], id="outage from summer to winter"),
        pytest.param(HUMIDITY, [99] * 200, id="fog"),
        pytest.param(Quantity.WIND_SPEED, [0] * 200, id="calm"),
        pytest.param(SOIL, [0.3] * 2000, id="soil under snow"),
        pytest.param(AIR, [], id="empty"),
    ],
)
def test_real_weather_is_accepted(quantity, values):
    assert find_rejected(quantity, values) == []


def test_wrong_first_value_does_not_reject_the_valid_ones():
    assert find_rejected(AIR, [-39.7, *make_cycle(48, 22)]) == []


def test_relocated_sensor_is_accepted_within_hours():
    rejected = find_rejected(AIR, [21, 22, *make_cycle(48, -8)])
    assert 0 < len(rejected) < 8


def test_constant_air_temperature_is_rejected_from_its_start():
    assert find_rejected(AIR, [20, *[21.5] * 60, 22]) == list(range(1, 61))


@pytest.mark.parametrize(("air_mean", "expected_count"), [(24, 48), (6, 0), (-15, 0)])
def test_constant_soil_temperature_is_rejected_only_under_warm_air(air_mean, expected_count):
    columns = {SOIL: np.zeros(48), AIR: np.array(make_cycle(48, air_mean))}
    assert np.count_nonzero(check_sensors(make_times(48), columns)[SOIL]) == expected_count


@pytest.mark.parametrize(
    ("quantity", "values", "expected"),
    [
        (Quantity.SOIL_MOISTURE, [0.001, 0.002, 0.001], True),
        (Quantity.SOIL_MOISTURE, [0.2] * 200, True),
        (Quantity.SOIL_MOISTURE, [0.2] * 4, False),
        (Quantity.SOIL_MOISTURE, [0.001] * 80 + [0.1] * 20, False),
        (SOIL, [0, 0, 0], True),
        (AIR, [nan, nan], True),
        (AIR, [22, -40, -41, -40], True),
        (Quantity.RAIN, [0] * 2000, False),
    ],
)
def test_dead_column_detection(quantity, values, expected):
    assert is_dead(quantity, make_times(len(values)), np.array(values, float)) == expected


def test_reading_checker_rejects_humidity_of_a_failed_thermometer():
    checker = ReadingChecker()
    assert checker.check_reading(0, {AIR: 22.6, HUMIDITY: 73}) == {}
    assert checker.check_reading(3600, {AIR: -39.7, HUMIDITY: 0.3}) == {
        AIR: QualityFlag.STEP,
        HUMIDITY: QualityFlag.CONSISTENCY,
    }


def test_reading_checker_rejects_a_constant_value_after_two_days():
    checker = ReadingChecker()
    rejected = [hour for hour in range(50) if checker.check_reading(hour * 3600, {AIR: 21.5})]
    assert rejected == [48, 49]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from([-60, -39.7, -15, 5, 20, 22, 45, 64]), max_size=30),
    st.sampled_from([60, 3600, 86_400]),
)
def test_file_and_gateway_step_checks_agree(values, interval_seconds):
    times, checker = make_times(len(values), interval_seconds), ReadingChecker()
    expected = [
        checker.check_reading(time, {AIR: value}).get(AIR) == QualityFlag.STEP
        for time, value in zip(times, values, strict=True)
    ]
    assert (
        check_series(AIR, times, np.array(values, float)) == QualityFlag.STEP
    ).tolist() == expected
