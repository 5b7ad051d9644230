import io

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.errors import FieldcastError
from tests.edge.histories import make_history


def test_write_omits_empty_hours_and_round_trips(tmp_path):
    history = make_history(
        480_000, 1.5, -2.25, True, soil_moisture=[0.231, np.nan, np.nan], air_temperature=[-4.5]
    )
    output = io.StringIO()
    assert table_csv.write([replace(history, station="=a,b")], output) == 2
    assert output.getvalue().splitlines()[1:] == [
        '2024-10-04T00:00:00Z,"\'=a,b",1.5,-2.25,0.231,,,,,,,,,index',
        '2024-10-04T02:00:00Z,"\'=a,b",1.5,-2.25,,,-4.5,,,,,,,index',
    ]
    path = tmp_path / "hourly.csv"
    path.write_text(output.getvalue())
    (loaded,) = table_csv.read(path)
    assert (loaded.station, loaded.start, loaded.longitude) == ("=a,b", 480_000, -2.25)
    assert loaded.is_index
    np.testing.assert_array_equal(loaded.values, history.values)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-01-01T02:00Z,a,23.1", "line 3: soil_moisture 23.1 is outside 0 to 1"),
        ("2024-01-01T02:00Z,a,wet", 'line 3: soil_moisture "wet"'),
        ("2024-01-01 02:00,a,0.2", "line 3: time"),
        ("2024-01-01T02:30Z,a,0.2", "line 3: time"),
        ("2024-01-01T02:00Z,a,0,2", "line 3: 4 cells"),
        ("2024-01-01T01:00Z,a,0.3", "two different rows"),
        ("0224-01-01T01:00Z,a,0.3", "over 100 years"),
    ],
)
def test_invalid_row_error_reports_location_and_cause(tmp_path, row, message):
    path = tmp_path / "hourly.csv"
    path.write_text(f"time,station,soil_moisture\n2024-01-01T01:00Z,a,0.2\n{row}\n")
    with pytest.raises(FieldcastError, match=message):
        table_csv.read(path)


def test_tension_round_trips_in_kpa(tmp_path):
    path = tmp_path / "hourly.csv"
    rows = [
        f"2027-05-01T1{hour}:00Z,Su\u0308d,{kpa}" for hour, kpa in enumerate((0, 21.33, 506.55))
    ]
    path.write_text("\n".join(["time,station,soil_tension", *rows]), encoding="utf-8")
    (history,) = table_csv.read(path)
    assert (history.station, history.is_index, history.is_tension) == ("S\u00fcd", True, True)
    with path.open("w", encoding="utf-8", newline="") as file:
        table_csv.write([history], file)
    cells = [line.split(",") for line in path.read_text("utf-8").splitlines()[1:]]
    assert [(row[4], row[-1]) for row in cells] == [
        ("0", "kPa"),
        ("21.33", "kPa"),
        ("506.55", "kPa"),
    ]
    assert table_csv.read(path)[0].is_tension
