import numpy as np
import pytest

from tests.train.files.synthetic import (
    assert_history_equals,
    get_values,
    make_weather,
)

MAY = make_weather()


@pytest.mark.parametrize(
    ("key", "code"),
    [
        ("air_temperature", -99),
        ("air_temperature", -9.9),
        ("irradiance", 9999),
        ("irradiance", -9),
        ("rain", 99.9),
        ("rain", -9999),
        ("soil_moisture", 0),
        ("soil_moisture", 99.9),
        ("relative_humidity", 255),
    ],
)
def test_missing_value_codes_become_nan(reader, key, code):
    is_coded = MAY.index % 50 == 11
    history = reader.read_station(MAY.assign(**{key: MAY[key].mask(is_coded, code)}))
    assert_history_equals(history, MAY.assign(**{key: MAY[key].mask(is_coded)}))
    assert f'"{key}": 15 ' in reader.summary


def test_measurement_equal_to_a_code_is_kept(reader):
    frame = MAY[:200].assign(
        air_temperature=np.arange(200) % 20 - 15.0, pressure=[999, 1000, 999, 998] * 50
    )
    assert_history_equals(reader.read_station(frame), frame)


def test_index_that_declines_to_zero_keeps_its_zeros(reader):
    frame = MAY[["time"]][:12].assign(Moisture=[100, 98, 60, 20, 3] + [0] * 7)
    assert get_values(reader.read_station(frame), "soil_moisture")[4:] == [0.03] + [0] * 7
