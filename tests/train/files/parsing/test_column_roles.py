import pytest

from fieldcast_edge.errors import FieldcastError
from tests.train.files.synthetic import assert_history_equals, get_values, make_weather

MAY = make_weather(days=5)
SOIL, WEATHER = MAY[["time", "soil_moisture"]], MAY.drop(columns="soil_moisture")
WETTER = SOIL.assign(soil_moisture=SOIL.soil_moisture + 0.1)


def test_station_column_splits_rows(reader):
    text = SOIL.assign(Plot=1).to_csv(index=False) + WETTER.assign(Plot=2).to_csv(
        index=False, header=False
    )
    assert [history.station for history in reader.read_stations(text)] == ["1", "2"]
    unknown = text.replace("Plot", "Parzelle")
    with pytest.raises(FieldcastError, match="--column station=HEADER"):
        reader.read_stations(unknown)
    assert len(reader.read_stations(unknown, columns={"station": "Parzelle"})) == 2
    with pytest.raises(FieldcastError, match="stations: 1, 2"):
        reader.read_stations(text, station="3")


@pytest.mark.parametrize(
    "names",
    [("quantity", "value"), ("Parameter", "Reading"), ("sensor", "val"), ("_field", "_value")],
)
def test_long_table_equals_wide_table(reader, names):
    long = MAY.melt("time", var_name=names[0], value_name=names[1]).sort_values("time")
    assert_history_equals(reader.read_station(long), MAY)


def test_long_table_takes_units_and_depths_from_columns(reader):
    text = (
        "site,time,variable,depth (cm),value,unit\n"
        "x,2023-05-01T01:00Z,soil moisture,10,22.5,%\nx,2023-05-01T01:00Z,soil moisture,30,30.5,%\n"
        "x,2023-05-01T01:00Z,air temperature,,41,F\n"
        "y,2023-05-01T01:00Z,soil moisture,10,0.3,m3/m3\n"
    )
    x, y = reader.read_stations(text)
    actual = (
        get_values(x, "soil_moisture"),
        get_values(x, "air_temperature"),
        get_values(y, "soil_moisture"),
    )
    assert actual == ([0.225], [5], [0.3])
