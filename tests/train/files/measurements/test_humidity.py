import pytest

from tests.train.files.synthetic import get_values, make_weather

MAY = make_weather()


@pytest.mark.parametrize(
    ("header", "value"), [("Dew Point (F)", 48.7), ("vapor pressure", 1.169), ("VPD_F", 11.69)]
)
def test_humidity_is_derived_from_dew_point_vapour_pressure_or_deficit(reader, header, value):
    history = reader.read_station(MAY[["time"]][:24].assign(air_temperature=20, **{header: value}))
    assert get_values(history, "relative_humidity")[0] == pytest.approx(50, abs=0.3)
