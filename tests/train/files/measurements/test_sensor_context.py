"""Headers whose meaning or usability depends on the other columns of the file."""

import numpy as np
import pytest

from tests.train.files.synthetic import get_values, make_weather

WEATHER = make_weather(days=1)[:6]
SOIL, AIR = "soil_temperature", "air_temperature"


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("Port 1 VWC|Port 1 Temp|Rain", {SOIL: 11}),
        ("TEROS12_VWC|TEROS12_Temp|Rain", {SOIL: 11}),
        ("North VWC|North Temp|North Rain", {AIR: 11}),
        ("VWC_10cm|Temp_10cm|Temp_50cm|Temp_100cm|Rain", {SOIL: 11}),
        ("VWC|Temp_0.5m|Temp_1.5m|Temp_9m", {AIR: 12}),
        ("VWC|Temp_10cm|Temp_200cm", {SOIL: 11, AIR: 12}),
    ],
)
def test_thermometer_position_follows_from_the_other_headers(reader, headers, expected):
    columns = {
        name: 10 + index + np.arange(6) / 10 for index, name in enumerate(headers.split("|"))
    }
    history = reader.read_station(WEATHER[["time"]].assign(**columns))
    first_values = {key: values[0] for key in (SOIL, AIR) if (values := get_values(history, key))}
    assert first_values == expected


def test_probe_that_fails_early_loses_to_a_complete_one(reader):
    weather = make_weather(days=10)
    moisture = weather.soil_moisture
    frame = weather[["time"]].assign(
        VWC_10cm=moisture.where(weather.index < 60, 0), VWC_30cm=moisture
    )
    assert get_values(reader.read_station(frame), "soil_moisture") == list(moisture)
