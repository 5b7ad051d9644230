"""Every way of saving a table yields the same rows, or an error that states the cause."""

import contextlib

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import ReadOptions, read, read_table
from fieldcast_train.files.parsing import grid
from tests.train.files.synthetic import (
    assert_history_equals,
    format_local_times,
    get_values,
    get_values_by_hour,
    make_weather,
)

EXPECTED = make_weather("2023-05-11", days=4)
UTC_FRAME = format_local_times(EXPECTED, "UTC")
CSV = UTC_FRAME.to_csv(index=False)
HEADER, BODY = CSV.split("\n", 1)
VARIANTS = {
    "semicolons and decimal commas": UTC_FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": UTC_FRAME.to_csv(index=False, decimal=","),
    "tabs in UTF-16": UTC_FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "bars": UTC_FRAME.to_csv(index=False, sep="|"),
    "spaces": format_local_times(EXPECTED, "UTC", "%Y%m%d%H%M").to_string(index=False),
    "byte-order mark and Windows line ends": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "titles": f"North field,,,,,\nExported 2023-06-01\n\n{CSV}",
    "separator hint": f"sep=,\n{CSV}",
    "header in a comment": (
        f"# {HEADER}\n# Published with the permission of the farm, its owner, and its staff\n{BODY}"
    ),
    "units row in Latin-1": f"{HEADER}\n,m³/m³,°C,%,W/m²,mm\n{BODY}".encode("cp1252"),
    "totals and empty rows": f"{CSV},,,,,\n\nTotal,24.1,1500,7000,21000,3.2\n",
    "two exports joined": CSV + CSV,
    "newest first": UTC_FRAME[::-1],
    "shuffled": UTC_FRAME.sample(frac=1, random_state=0),
    "index column": UTC_FRAME.to_csv(),
    "columns reversed": UTC_FRAME[UTC_FRAME.columns[::-1]],
    "units in the cells": UTC_FRAME.assign(
        air_temperature=UTC_FRAME.air_temperature.astype(str) + " °C"
    ),
    "records in JSON": UTC_FRAME.to_json(orient="records"),
    "Parquet": EXPECTED.set_index("time").tz_convert("Asia/Tokyo").to_parquet(),
    **{
        pattern: format_local_times(EXPECTED, "UTC", pattern)
        for pattern in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M:%S %p",
            "%d.%m.%y %H:%M",
            "%y.%m.%d %H:%M:%S",
            "%d-%b-%Y %H:%M",
            "%a, %d %B %Y %H:%M:%S GMT",
            "%b %d, %Y %I:%M %p",
            "%a %b %d %H:%M:%S %Y",
            "%H:%M %d.%m.%Y",
            "%d.%m.%Y %H.%M",
            "%Y%m%d%H",
            "%Y%m%dT%H%M%SZ",
            "%Y-%m-%dT%H:%M:%S.000+0000",
        )
    },
    "Unix seconds": EXPECTED.assign(time=EXPECTED.time.dt.as_unit("s").astype(int)),
    "Unix milliseconds": EXPECTED.assign(time=EXPECTED.time.dt.as_unit("ms").astype(int)),
    "serial days": EXPECTED.assign(
        time=(EXPECTED.time.dt.as_unit("s").astype(int) / 86400 + 25569).round(5)
    ),
    "date beside time": format_local_times(EXPECTED, "UTC", "%I:%M %p").assign(
        date=EXPECTED.time.dt.strftime("%d/%m/%Y")
    ),
    "year, day of year and hhmm": EXPECTED.drop(columns="time").assign(
        Year=2023, DOY=EXPECTED.time.dt.day_of_year, Hour=EXPECTED.time.dt.hour * 100
    ),
    "hours from 1 to 24": EXPECTED.drop(columns="time").assign(
        Date=(EXPECTED.time - pd.Timedelta("1h")).dt.date, Hour=(EXPECTED.time.dt.hour - 1) % 24 + 1
    ),
}
FRAGMENTS = st.sampled_from(
    [
        *',;\t"\n\r# -:/.\x00é',
        "",
        "time",
        "rain",
        "NaN",
        "1e999",
        "99999999999",
        "2023-13-45",
        "1,234",
        "\n\n",
        "station",
    ]
)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_yields_the_same_rows(reader, variant):
    assert_history_equals(reader.read_station(VARIANTS[variant], timezone="UTC"), EXPECTED)


def test_worksheets_are_concatenated_and_metadata_sheet_is_used(tmp_path):
    naive = EXPECTED.assign(time=EXPECTED.time.dt.tz_localize(None))
    with pd.ExcelWriter(tmp_path / "field.xlsx") as book:
        pd.DataFrame({"About": ["Latitude: 48.0", "Longitude: 11.0", "Time zone: UTC"]}).to_excel(
            book, sheet_name="Read me", index=False
        )
        naive[:40].to_excel(book, sheet_name="First", index=False, startrow=2, startcol=1)
        naive[40:].to_excel(book, sheet_name="Second", index=False)
    (history,) = read(tmp_path / "field.xlsx")
    assert_history_equals(history, EXPECTED)
    assert (history.latitude, history.longitude) == (48, 11)


def test_second_header_may_reorder_columns(reader):
    swapped = UTC_FRAME[
        ["time", "rain", "irradiance", "relative_humidity", "air_temperature", "soil_moisture"]
    ]
    text = UTC_FRAME[:50].to_csv(index=False) + swapped[50:].to_csv(index=False)
    assert_history_equals(reader.read_station(text, timezone="UTC"), EXPECTED)


def test_non_numeric_cell_is_reported_with_line_number(reader):
    text = (
        "time,rain\n2023-05-01T01:00Z,about 3\n2023-05-01T02:00Z,1\n2023-05-01T03:00Z,#N/A\n"
        "2023-05-01T04:00Z,2\n"
    )
    assert get_values_by_hour(reader.read_station(text), "rain") == {
        "2023-05-01 02": 1,
        "2023-05-01 04": 2,
    }
    assert '"about 3" on line 2' in reader.summary


def test_comma_in_only_the_largest_values_is_thousands_separator(reader):
    text = 'time,pressure\n2023-05-01T01:00Z,998\n2023-05-01T02:00Z,"1,002"\n'
    assert get_values(reader.read_station(text), "pressure") == [998, 1002]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("time,rain\n" + "2023-05-01T01:00Z,1,5\n" * 5, "line 2: more cells"),
        (f'{HEADER}\n2023-05-01 01:00,"0.2,1,1,1,1\n{BODY}', "line 2: a quote is never closed"),
        ("when,rain\n6-Feb,1\n7-Feb,2\n", "--column time="),
        ("time,rain\n2.02305E+11,1\n2.02305E+11,2\n", "rounded"),
        ("time,field1\n2023-05-01T01:00Z,3\n2023-05-01T02:00Z,3\n", "--column soil_moisture="),
        (b"PK\x03\x04 cut short", "workbook"),
        ('{"error": true}', "JSON"),
        ("a," * 6000, "5,000 columns"),
    ],
    ids=lambda text: text[:20],
)
def test_unreadable_file_error_states_cause(reader, content, message):
    with pytest.raises(FieldcastError, match=message):
        reader.read_station(content, timezone="UTC")


def test_file_over_size_limit_raises(reader, monkeypatch):
    monkeypatch.setattr(grid, "MAX_FILE_BYTES", 100)
    with pytest.raises(FieldcastError, match="Split it"):
        reader.read_station(CSV)


@settings(
    derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.tuples(st.integers(0, 330), st.integers(0, 60), FRAGMENTS), max_size=5))
def test_corrupted_file_yields_rows_or_fieldcast_error(reader, edits):
    text = "\n".join(CSV.splitlines()[:7])
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    path = reader.write_file(text)
    with contextlib.suppress(FieldcastError):
        assert read(path, ReadOptions(timezone="Europe/Rome"))[0].values.size
    with contextlib.suppress(FieldcastError):
        assert len(read_table(path))
