"""Publishers' files, compared with hourly tables that were derived from them independently."""

import numpy as np
import pytest

from fieldcast_edge import table_csv
from fieldcast_edge.core.quantities import Quantity
from fieldcast_train.files import ReadOptions, inspect, read

# Half the tables' last digit. For moisture it also covers the hourly mean versus the last value.
TOLERANCES = np.array([0.001, 0.05, 0.05, 0.5, 0.5, 0, 0, 0.005, 0])


@pytest.mark.parametrize(
    ("name", "options", "table"),
    [
        ("schwingbach", ReadOptions(50.5, 8.55, "UTC+1"), "de-schwingbach"),
        ("schwingbach", ReadOptions(50.5, 8.55, "Europe/Berlin"), "de-schwingbach"),
        ("schwingbach", ReadOptions(50.5, 8.55), "de-schwingbach"),
        ("ameriflux", ReadOptions(44.45, -121.56, "UTC-8"), "or-metolius"),
        ("icos", ReadOptions(64.26, 19.77), "se-svartberget"),
        ("uscrn", ReadOptions(), "ny-ithaca"),
    ],
)
def test_publisher_files_match_reference_table(shared, name, options, table):
    (actual,) = read(shared / "data/files" / name, options)
    (reference,) = table_csv.read(shared / f"data/stations/{table}.csv")
    expected = reference.get_range(actual.start, actual.end)
    for row in np.flatnonzero(~np.isnan(expected).all(axis=1)):
        error = np.abs(actual.values[row] - expected[row])[~np.isnan(expected[row])]
        assert np.mean(error <= TOLERANCES[row] + 1e-4) > 0.97, Quantity(row).key


def test_hourly_tables_are_read_unchanged(shared):
    for name in ("co-boulder", "ca-stovepipe-wells", "tx-port-aransas"):
        path = shared / f"data/stations/{name}.csv"
        np.testing.assert_array_equal(read(path)[0].values, table_csv.read(path)[0].values)


@pytest.mark.parametrize(
    ("pattern", "timezone", "stations", "hours"),
    [
        ("davis", "Asia/Jakarta", 1, 3076),
        ("ecowitt", "Europe/Rome", 1, 2),
        ("eurac", "Europe/Rome", 1, 16_968),
        ("hobo/2002*", None, 1, 13),
        ("hobo/2015*", None, 1, 197),
        ("nasa_power", None, 1, 1977 * 24),
        ("open_meteo", None, 1, 8808),
        ("pvgis/T*", None, 1, 26_304),
        ("pvgis/*.json", None, 1, 10),
        ("toa5/T*", "UTC", 1, 3),
        ("toa5/e*", "UTC+1", 1, 2),
        ("zentra", "UTC-7", 4, 1266),
    ],
)
def test_logger_files_yield_expected_stations_and_hours(shared, pattern, timezone, stations, hours):
    actual = read(shared / "data/files" / pattern, ReadOptions(timezone=timezone))
    assert [history.end - history.start for history in actual] == [hours] * stations


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("home_assistant", "sensor.electricity"),
        ("influxdb", "Ch000_mean_g"),
        ("thingspeak", "field1"),
    ],
)
def test_unrelated_columns_are_listed_and_yield_no_station(shared, name, column):
    result = inspect(shared / "data/files" / name, say=lambda line: None)
    assert not result.stations
    assert any(column in label for label, _ in result.files[0].unused_columns)
