import pytest

from tests.train.files.synthetic import get_values, make_weather

TIMES = make_weather(days=1)[["time"]][:6]
PROFILE = TIMES.assign(vwc_5cm=0.23, temp_5cm=24.0, vwc_20cm=0.28, temp_20cm=19.0)


def get_first_values(history, *keys):
    return [next(iter(get_values(history, key)), None) for key in keys]


@pytest.mark.parametrize("columns", [{}, {"soil_temperature": "temp_5cm"}, {"rain": "none"}])
def test_thermometer_with_depth_is_never_air_temperature(reader, columns):
    history = reader.read_station(PROFILE.assign(rain=0), columns=columns)
    assert get_first_values(history, "soil_temperature", "air_temperature") == [24, None]


def test_each_selected_depth_keeps_its_soil_temperature(reader):
    histories = reader.read_stations(PROFILE, columns={"soil_moisture": "vwc_*"})
    assert [get_values(history, "soil_temperature")[0] for history in histories] == [24, 19]


def test_selected_probe_keeps_the_depth_inferred_from_its_neighbours(reader):
    frame = TIMES.assign(SM_10=0.1, SM_50=0.3, T_10=20.0, temp_10=21.0, temp_50=15.0, rain=0)
    history = reader.read_station(frame, columns={"soil_moisture": "SM_50"})
    assert get_first_values(history, "soil_temperature", "air_temperature") == [15, None]


def test_excluding_a_column_does_not_turn_air_into_soil(reader):
    frame = TIMES.assign(vwc=0.2, temperature=18.0, humidity=70)
    history = reader.read_station(frame, columns={"relative_humidity": "none"})
    assert get_first_values(history, "soil_temperature", "air_temperature") == [None, 18]


def test_humidity_with_depth_is_soil_moisture(reader):
    history = reader.read_station(TIMES.assign(**{"Humedad 30cm": 27.5}))
    assert get_first_values(history, "soil_moisture", "relative_humidity") == [0.275, None]


def test_probe_values_repeated_under_air_names_stay_in_the_soil(reader):
    moisture = [31.5, 31.4, 31.3, 31.2, 31.1, 31.0]
    history = reader.read_station(
        TIMES.assign(soil_moisture=moisture, humidity=moisture, temperature=14)
    )
    keys = "soil_temperature", "air_temperature", "relative_humidity"
    assert get_first_values(history, *keys) == [14, None, None]


@pytest.mark.parametrize(
    "headers",
    [
        ("TEMP10MAVG", "TEMP2MAVG", "WSPD10MAVG", "WSPD2MAVG"),
        ("Tair_10", "Tair_2", "WS_10", "WS_2"),
        ("Air temp 30 ft", "Air temp 6 ft", "Wind 10 m (m/s)", "Wind 3 m (m/s)"),
    ],
)
def test_mast_sensor_nearest_two_metres_is_selected(reader, headers):
    frame = TIMES.assign(**dict(zip(headers, (21.0, 22.0, 4.0, 3.0), strict=True)), VWC10CM=0.25)
    assert get_first_values(reader.read_station(frame), "air_temperature", "wind_speed") == [22, 3]
