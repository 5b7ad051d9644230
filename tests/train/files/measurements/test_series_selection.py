import pytest

from tests.train.files.synthetic import (
    assert_history_equals,
    get_values,
    get_values_by_hour,
    make_weather,
)

MAY = make_weather(days=5)
SOIL, WEATHER = MAY[["time", "soil_moisture"]], MAY.drop(columns="soil_moisture")


def test_piezo_gauge_is_preferred_to_all_zero_bucket(reader):
    history = reader.read_station(
        "Time,Timestamp,Yearly Rain(mm),Piezo Yearly Rain(mm)\n"
        "2023-06-14 12:05,1686737100,0,100\n2023-06-14 12:10,1686737400,0,100.4\n"
    )
    assert get_values_by_hour(history, "rain") == {"2023-06-14 11": 0.4}


def test_columns_with_identical_headers_are_separate_probes(reader):
    actual = reader.read_stations(
        "time,VWC,VWC\n2023-06-14T10:00Z,0.2,0.3\n2023-06-14T11:00Z,0.2,0.3\n"
    )
    assert [get_values(history, "soil_moisture")[0] for history in actual] == [0.2, 0.3]


@pytest.mark.parametrize(
    "headers",
    [
        ("vwc_5cm", "vwc_10cm", "vwc_30cm"),
        ("SM_5", "SM_10", "SM_50"),
        ("vwc 2 in", "vwc 4 in", "vwc 8 in"),
    ],
)
def test_depth_nearest_10_cm_is_selected(reader, headers):
    frame = MAY[["time"]].assign(**dict(zip(headers, (0.1, 0.2, 0.3), strict=True)))
    assert get_values(reader.read_station(frame), "soil_moisture")[0] == 0.2
    all_depths = reader.read_stations(frame, columns={"soil_moisture": headers[0][:2] + "*"})
    assert [get_values(history, "soil_moisture")[0] for history in all_depths] == [0.1, 0.2, 0.3]


def test_each_probe_gets_its_own_temperature_and_irrigation(reader):
    frame = WEATHER.assign(
        vwc_north=0.1, vwc_south=0.2, soil_temp_south=12, soil_temp_north=11, irrigation_north_mm=3
    )
    north, south = reader.read_stations(frame)
    assert (north.station, south.station) == ("a-north", "a-south")
    assert [get_values(history, "soil_temperature")[0] for history in (north, south)] == [11, 12]
    assert (get_values(north, "irrigation")[0], get_values(south, "irrigation")) == (3, [])
    assert_history_equals(south, WEATHER)
    assert reader.read_station(frame, station="a-south").station == "a-south"
