import numpy as np
import pytest

from tests.train.files.synthetic import (
    assert_history_equals,
    get_values,
    make_weather,
)

TWO_DAYS = make_weather(days=2)


@pytest.mark.parametrize("dead_values", [[0.001, 0.002], [0, 0], [-9999, -9999]])
def test_live_probe_is_preferred_to_dead_one_at_better_depth(reader, dead_values):
    dead = np.tile(dead_values, 24)
    frame = TWO_DAYS[["time"]].assign(SWC_5=dead, SWC_10=dead, SWC_20=TWO_DAYS.soil_moisture)
    assert_history_equals(reader.read_station(frame), TWO_DAYS, ["soil_moisture"])


def test_dead_probe_is_reported_and_does_not_rename_the_others(reader):
    frame = TWO_DAYS[["time"]].assign(vwc_north=0.001, vwc_south=0.2, vwc_west=0.3)
    assert [history.station for history in reader.read_stations(frame)] == ["a-south", "a-west"]
    assert '"vwc_north" is skipped: its sensor appears to be dead' in reader.summary


def test_dead_column_without_alternative_or_selected_by_user_gets_a_warning(reader):
    frame = TWO_DAYS[["time"]].assign(SWC_10=0.001, SWC_20=TWO_DAYS.soil_moisture)
    for content, columns in ((frame, {"soil_moisture": "SWC_10"}), (frame[["time", "SWC_10"]], {})):
        assert (
            get_values(reader.read_station(content, columns=columns), "soil_moisture")[0] == 0.001
        )
        assert 'check the sensor of "SWC_10"' in reader.summary


def test_illuminance_replaces_dead_pyranometer(reader):
    frame = TWO_DAYS.assign(irradiance=0, lux=TWO_DAYS.irradiance * 126)
    assert_history_equals(reader.read_station(frame), TWO_DAYS)


@pytest.mark.parametrize("layout", ["wide", "long", "newest first"])
def test_failed_air_sensor_is_rejected_with_its_humidity(reader, layout):
    frame, expected = TWO_DAYS.copy(), TWO_DAYS.copy()
    frame.loc[14:19, "air_temperature"] = [-39.7, -39.8, -63.5, -68.2, -74.0, -39.7]
    frame.loc[14:19, "relative_humidity"] = 0.3
    expected.loc[14:19, ["air_temperature", "relative_humidity"]] = np.nan
    content = {"wide": frame, "long": frame.melt("time"), "newest first": frame[::-1]}[layout]
    assert_history_equals(reader.read_station(content), expected)
    assert "5 after an implausible step, first at 2023-05-01 15:00" in reader.summary


def test_soil_thermometer_stuck_at_zero_under_warm_air_is_rejected(reader):
    frame = TWO_DAYS.assign(soil_temperature=0, air_temperature=TWO_DAYS.air_temperature + 10)
    assert not get_values(reader.read_station(frame), "soil_temperature")


def test_measured_column_is_preferred_to_modelled_one(reader):
    frame = TWO_DAYS[["time"]].assign(TA_ERA=5.0, TA=TWO_DAYS.air_temperature)
    assert_history_equals(reader.read_station(frame), TWO_DAYS, ["air_temperature"])


def test_measured_humidity_is_preferred_to_derived_one(reader):
    frame = TWO_DAYS[["time"]][:3].assign(tavg=20.0, rhavg=[70.2, 85.1, 100], vpd=[0.7, 0.35, None])
    assert get_values(reader.read_station(frame), "relative_humidity") == [70.2, 85.1, 100]
