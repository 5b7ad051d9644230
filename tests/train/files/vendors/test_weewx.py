from tests.train.files.synthetic import get_values


def test_units_follow_unit_system_and_soil_moisture_is_tension(reader):
    history = reader.read_station(
        "dateTime,usUnits,barometer,outTemp,windSpeed,rainRate,rain,soilMoist1\n"
        "1686740400,16,1013,20,18,0.9,0.1,25\n1686744000,16,1013,20,36,0,0,25\n"
    )
    assert (get_values(history, "rain"), get_values(history, "wind_speed")) == ([1, 0], [5, 10])
    assert history.is_tension
    assert not get_values(history, "pressure")
