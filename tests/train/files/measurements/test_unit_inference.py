import numpy as np
import pytest

from fieldcast_edge.core.retention import index_to_tension
from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import (
    COORDINATES,
    assert_history_equals,
    get_values,
    make_weather,
)

MAY = make_weather()


@pytest.mark.parametrize(
    ("key", "header", "factor", "offset"),
    [
        ("soil_moisture", "soil_moisture", 100, 0),
        ("soil_moisture", "VWC (m3/m3)", 100, 0),
        ("soil_moisture", "VWC (%)", 1, 0),
        ("relative_humidity", "RH", 0.01, 0),
        ("air_temperature", "air_temperature", 1.8, 32),
        ("air_temperature", "air_temperature", 1, 273.15),
        ("irradiance", "srad", 0.0036, 0),
        ("irradiance", "srad", 0.001, 0),
        ("irradiance", "irradiance", 3600, 0),
        ("irradiance", "srad (J/cm2)", 0.36, 0),
        ("irradiance", "Light (lux)", 126, 0),
        ("rain", "rain (mm/day)", 24, 0),
        ("rain", "rain (in)", 1 / 25.4, 0),
    ],
)
def test_values_are_converted_to_standard_unit(reader, key, header, factor, offset):
    frame = MAY.assign(**{key: MAY[key] * factor + offset}).rename(columns={key: header})
    history = reader.read_station(frame, **COORDINATES)
    assert_history_equals(history, MAY)
    assert not history.is_index


def test_energy_is_divided_by_interval_of_each_row(reader):
    rows = make_weather(days=3, minutes=15)[["time", "irradiance"]]
    history = (
        rows.set_index("time").resample("1h", closed="right", label="right").mean().reset_index()
    )
    mixed = [
        history[:24].assign(irradiance=history.irradiance * 0.0036),
        rows[96:].assign(irradiance=rows.irradiance * 0.0009),
    ]
    text = "time,srad\n" + "".join(part.to_csv(index=False, header=False) for part in mixed)
    assert_history_equals(
        reader.read_station(text, units={"srad": "MJ/m2"}), history, tolerance=0.01
    )


@pytest.mark.parametrize(
    ("key", "header", "factor", "offset", "message"),
    [
        (
            "irradiance",
            "srad",
            0.0036,
            0,
            r'"srad": peaks at .*too low for W/m2.*--unit srad=MJ/m2',
        ),
        ("irradiance", "solar (W/m2)", 3.6, 0, "too high for W/m2"),
        ("air_temperature", "Temp (C)", 1.8, 32, "not degC.*degF"),
        ("soil_moisture", "soil_moisture", 2000, 0, "Raw counts"),
        ("relative_humidity", "RH", 10, 0, "most values are impossible"),
        ("rain", "rain (ft/h)", 1, 0, '"ft/h" is not a unit of rain'),
    ],
)
def test_unresolvable_unit_raises(reader, key, header, factor, offset, message):
    frame = MAY[:100].assign(**{key: MAY[key] * factor + offset}).rename(columns={key: header})
    with pytest.raises(FieldcastError, match=message):
        reader.read_station(frame, **COORDINATES)


def test_mild_winter_in_fahrenheit_is_not_read_as_celsius(reader):
    frame = make_weather("2023-01-05", days=5)[["time", "air_temperature"]]
    with pytest.raises(FieldcastError, match="air_temperature=degF"):
        reader.read_station(frame.assign(air_temperature=frame.air_temperature + 18), **COORDINATES)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("SoilMoisture CH1(%)", (31.5, 30)),
        ("soil moisture (%)", (82.5, 80)),
        ("moisture", (31, 30)),
    ],
)
def test_index_is_not_read_as_volumetric_water_content(reader, header, cells):
    text = f"time,{header}\n2023-05-01T01:00Z,{cells[0]}\n2023-05-01T02:00Z,{cells[1]}\n"
    history = reader.read_station(text)
    assert history.is_index
    assert get_values(history, "soil_moisture") == [cell / 100 for cell in cells]
    assert not reader.read_station(text, units={"soil_moisture": "%"}).is_index


@pytest.mark.parametrize(
    ("header", "factor"),
    [
        ("soil_tension", 1),
        ("Soil Moisture - cb", 1),
        ("Watermark 30cm (cbar)", 1),
        ("Tensiometer (hPa)", 10),
        ("Port 2 kPa Matric Potential", -1),
        ("Soil water potential (MPa)", -0.001),
    ],
)
def test_tension_is_read_in_kilopascals(reader, header, factor):
    kilopascals = np.array([0, 15, 60, 98, 99, 101, 400])
    history = reader.read_station(MAY[["time"]][:7].assign(**{header: kilopascals * factor}))
    assert (history.is_tension, history.is_index) == (True, True)
    np.testing.assert_allclose(index_to_tension(history.values[0]), kilopascals, atol=0.01)


def test_water_content_is_preferred_to_tension_and_flow_is_not_read(reader):
    frame = MAY[:48].assign(soil_tension=30, flow_counter=1000, irrigation_litres=50)
    history = reader.read_station(frame)
    assert_history_equals(history, MAY[:48])
    assert not get_values(history, "irrigation")
    assert reader.read_station(frame, columns={"soil_tension": "soil_tension"}).is_tension
