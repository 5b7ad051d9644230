import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import assert_history_equals, make_weather

MAY = make_weather()


def test_column_and_unit_options_identify_unnamed_fields(reader):
    frame = MAY[["time"]].assign(field1=MAY.soil_moisture * 100, field2=MAY.rain / 25.4, rain=5)
    columns = {"soil_moisture": "FIELD1", "rain": "#3"}
    history = reader.read_station(frame, columns=columns, units={"field2": "in"})
    assert_history_equals(history, MAY, ["soil_moisture", "rain"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"rain": "rian"}}, 'Did you mean "rain"'),
        ({"columns": {"soil_moist": "x"}}, "Did you mean soil_moisture"),
        ({"units": {"wind": "mph"}}, 'no file has a column "wind"'),
        ({"units": {"rain": "degF"}}, "not a unit of rain"),
        ({"latitude": 4}, "both"),
    ],
)
def test_option_without_effect_raises(reader, options, message):
    with pytest.raises(FieldcastError, match=message):
        reader.read_station(MAY[:30], **options)
