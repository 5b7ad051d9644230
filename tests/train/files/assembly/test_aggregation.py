import numpy as np
import pytest

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import QUANTITY_BY_KEY
from fieldcast_edge.core.readings import Reading
from tests.train.files.synthetic import assert_history_equals, get_values, make_weather

MAY = make_weather(days=5)
SOIL, WEATHER = MAY[["time", "soil_moisture"]], MAY.drop(columns="soil_moisture")


def test_hour_has_last_moisture_mean_weather_and_summed_rain(reader):
    text = "time,vwc,air_temp,rain\n" + "".join(
        f"2023-05-01T{clock}Z,{row}\n"
        for clock, row in (
            ("10:00", "0.1,9,9"),
            ("10:20", "0.2,10,1"),
            ("10:40", "0.3,11,0"),
            ("11:00", "0.25,15,2"),
        )
    )
    history = reader.read_station(text)
    actual = [get_values(history, key) for key in ("soil_moisture", "air_temperature", "rain")]
    assert actual == [[0.1, 0.25], [9, 12], [9, 3]]


def test_overlapping_files_count_rain_once_within_an_hour(reader):
    rows = make_weather(days=5, minutes=10).assign(rain=0.1)
    merged = reader.read_station(rows[300:], rows[:100], rows[50:303], rows[:100])
    np.testing.assert_array_equal(merged.values, reader.read_station(rows).values)


def test_rain_counter_continues_across_files(reader):
    rows = MAY[["time"]].assign(**{"Yearly Rain(mm)": 100 + np.arange(len(MAY)) * 0.5})
    assert set(get_values(reader.read_station(rows[:60], rows[60:]), "rain")) == {0.5}


def test_rain_logged_at_two_steps_is_counted_once(reader):
    short = make_weather(days=5, minutes=10)[["time"]].assign(
        rain=np.repeat(MAY.rain.to_numpy(), 6) / 6
    )
    assert_history_equals(reader.read_station(short, MAY[["time", "rain"]]), MAY, ["rain"])


def test_first_file_takes_precedence_and_conflict_is_reported(reader):
    history = reader.read_station(WEATHER[:50], WEATHER.assign(air_temperature=[30, 31] * 60))
    assert get_values(history, "air_temperature") == [*MAY.air_temperature[:50], *[30, 31] * 35]
    assert "differ on air_temperature in 50 hours" in reader.summary


def test_raw_history_with_counter_and_amount_counts_rain_once(reader):
    text = "time,station,quantity,value\n" + "".join(
        f"2023-05-01T{clock}Z,north,{key},{value}\n"
        for clock, counter, amount in (("10:00", 50, 0), ("10:30", 51, 1), ("11:00", 53, 2))
        for key, value in (("rain_counter", counter), ("rain", amount), ("soil_moisture_index", 1))
    )
    history = reader.read_station(text)
    assert (
        get_values(history, "rain"),
        get_values(history, "soil_moisture"),
        history.is_index,
    ) == (
        [0, 3],
        [0.01] * 2,
        True,
    )


@pytest.mark.parametrize("moisture_key", ["soil_moisture", "soil_moisture_index", "soil_tension"])
def test_hourly_rows_equal_the_gateways_aggregation(reader, moisture_key):
    rng = np.random.default_rng(0)
    frame = make_weather(days=3, minutes=10).rename(columns={"soil_moisture": moisture_key})
    frame = frame.assign(
        irrigation=frame.rain * 3, relative_humidity=rng.uniform(97, 104, len(frame))
    )
    frame["irradiance"] -= 2
    measurements = frame.drop(columns="time").mask(rng.random((len(frame), 6)) < 0.3)
    history, state = reader.read_station(measurements.assign(time=frame.time)), AggregationState()
    for hour, rows in measurements.groupby(np.arange(len(frame)) // 6):
        readings = [
            Reading("", 600.0 * index, {QUANTITY_BY_KEY[k]: v for k, v in row.dropna().items()})
            for index, row in rows.iterrows()
        ]
        expected, state = aggregate_hour(readings, state)
        np.testing.assert_allclose(history.values[:, hour], expected, rtol=1e-6)
