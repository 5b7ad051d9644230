import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import read
from tests.train.files.synthetic import get_values, get_values_by_hour

SITE = "DEMO     DEMO   Plot-1    36.50000   -97.50000  300.00    {0:.2f}    {0:.2f}"


def write_sensor(reader, variable, depth, rows, is_ceop=False):
    site = SITE.format(depth)
    lines = [] if is_ceop else [f"{site} Probe-X"]
    for hour, row in enumerate(rows):
        time = f"2024/06/01 {hour:02}:00"
        lines.append(f"{time} {time} {site} {row}" if is_ceop else f"{time}   {row}")
    name = f"DEMO_DEMO_Plot-1_{variable}_{depth:f}_{depth:f}_Probe-X_20240601_20240602.stm"
    return reader.write_file("\r\n".join(lines), name)


@pytest.mark.parametrize("is_ceop", [False, True])
def test_flagged_values_are_dropped_except_rises_without_rain(reader, is_ceop):
    rows = ["0.22 G M", "0.9 C02,C03 M", "0.1 D01,D02 M", "0.3 D04,D05 M", "0.5 D06 OK", "0.2 M M"]
    [history] = read(write_sensor(reader, "sm", 0.05, rows, is_ceop))
    assert get_values_by_hour(history, "soil_moisture") == {
        "2024-06-01 00": 0.22,
        "2024-06-01 03": 0.3,
    }
    assert (history.station, history.latitude, history.longitude) == ("Plot-1", 36.5, -97.5)


def test_station_directory_gives_each_depth_its_temperature_and_the_weather(reader):
    for variable, depth, value in (
        *(("sm", 0.05, 0.2), ("sm", 0.5, 0.3), ("ts", 0.05, 24), ("ts", 0.5, 17)),
        *(("ta", -2, 28), ("p", -1.5, 0.4), ("sd", 0, 12)),
    ):
        write_sensor(reader, variable, depth, [f"{value} G M"] * 3)
    reader.write_file("quantity_name;unit\nclay fraction;%\n", "DEMO_Plot-1_static_variables.csv")
    keys = "soil_moisture", "soil_temperature", "air_temperature", "rain"
    assert {h.station: [get_values(h, key)[0] for key in keys] for h in read(reader.directory)} == {
        "Plot-1-5cm": [0.2, 24, 28, 0.4],
        "Plot-1-50cm": [0.3, 17, 28, 0.4],
    }


def test_renamed_file_is_soil_moisture_only_if_its_values_fit(reader):
    header = f"{SITE.format(0.05)} Probe-X\n"
    assert get_values(reader.read_station(header + "2024/06/01 01:00 0.22 G M"), "soil_moisture")
    with pytest.raises(FieldcastError, match="--column soil_moisture="):
        reader.read_station(header + "2024/06/01 01:00 22.5 G M")
