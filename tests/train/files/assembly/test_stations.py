from tests.train.files.synthetic import (
    assert_history_equals,
    get_values,
    get_values_by_hour,
    make_weather,
)

MAY = make_weather(days=5)
SOIL, WEATHER = MAY[["time", "soil_moisture"]], MAY.drop(columns="soil_moisture")
WETTER = SOIL.assign(soil_moisture=SOIL.soil_moisture + 0.1)


def test_separate_weather_and_soil_files_form_one_station(reader):
    assert_history_equals(reader.read_station(WEATHER, SOIL), MAY)


def test_files_of_different_plots_become_stations_with_shared_weather(reader):
    a, b = reader.read_stations(SOIL, WETTER, WEATHER)
    assert (a.station, b.station) == ("a", "b")
    assert_history_equals(a, MAY)
    assert_history_equals(b, MAY.assign(soil_moisture=WETTER.soil_moisture))


def test_distant_weather_is_not_shared(reader):
    near, distant = reader.read_stations(
        SOIL.assign(lat=48, lon=11), WEATHER.assign(lat=50, lon=11)
    )
    assert not get_values(near, "rain")
    assert distant.latitude == 50


def test_named_weather_station_supplies_probes_without_weather(reader):
    probe, _ = reader.read_stations(SOIL.assign(device="p1"), WEATHER.assign(device="mast"))
    assert_history_equals(probe, MAY)


def test_irrigation_log_is_merged_with_probe(reader):
    history = reader.read_station(
        SOIL, "date,irrigation (mm)\n2023-05-02,24\n2023-05-04,12\n", timezone="UTC"
    )
    water = get_values_by_hour(history, "irrigation")
    assert (sum(water.values()), min(water), max(water)) == (36, "2023-05-02 01", "2023-05-05 00")


def test_station_option_merges_logger_file_with_gateway_history(reader):
    history = reader.read_station(MAY[:60], MAY[60:].assign(station="north"), station="north")
    assert_history_equals(history, MAY)
