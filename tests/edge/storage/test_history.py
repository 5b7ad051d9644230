import contextlib
import itertools
import sqlite3
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES
from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.storage import history as history_module
from fieldcast_edge.storage.database import Database, DatabaseError
from fieldcast_edge.storage.history import RETRY_SECONDS, History
from fieldcast_edge.storage.station_history import MAX_READINGS_PER_HOUR

START_HOUR = 490_000  # in 2025
START_TIME = START_HOUR * SECONDS_PER_HOUR
QUANTITY_COUNT = len(HOURLY_QUANTITIES)
FAIL_JOURNAL_WRITES = (
    "CREATE TRIGGER full BEFORE INSERT ON journal BEGIN SELECT raise(FAIL, 'full'); END"
)


def open_history(directory, raw_budget_bytes=1e9, **options):
    return History(Database(Path(directory), writer=True), raw_budget_bytes, **options)


def execute_sql(directory, statement, *parameters):
    """Run a statement on a second connection, and return its rows."""
    with contextlib.closing(sqlite3.connect(directory / "fieldcast.db")) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def add_readings(history, readings):
    for reading in readings:
        assert history.add_reading(history.get_or_create_station(reading.station), reading, 0.0)


def get_hourly_values(history, start_hour, hour_count, station="a"):
    values = np.full((QUANTITY_COUNT, hour_count), np.nan, np.float32)
    history.get_or_create_station(station).copy_hourly_values(values, start_hour)
    return values


def get_raw_readings(history):
    return list(history.stations["a"].iter_readings())


def make_rain(count):
    """Return the rain values of the first `count` readings of `make_readings`."""
    return [offset % 7 for offset in range(count)]


def make_readings(count, station="a", first_offset=0):
    """Return hourly readings that start `first_offset` hours after START_HOUR."""
    return [
        Reading(
            station,
            (START_HOUR + offset) * SECONDS_PER_HOUR,
            {Q.SOIL_MOISTURE: 0.25, Q.RAIN: float(offset % 7)},
        )
        for offset in range(first_offset, first_offset + count)
    ]


def aggregate_in_order(readings, hour_count):
    """Return the reference result: one pass over the readings, sorted by time."""
    values, state = np.full((QUANTITY_COUNT, hour_count), np.nan, np.float32), AggregationState()
    ordered = sorted(readings, key=lambda reading: reading.time)
    for hour, group in itertools.groupby(ordered, lambda reading: get_hour_number(reading.time)):
        values[:, hour - START_HOUR], state = aggregate_hour(list(group), state)
    return values


@st.composite
def generate_scenario(draw):
    """Draw readings, and a sequence that shuffles and repeats them between storage operations."""
    minutes = st.one_of(st.integers(0, 300), st.integers(0, 800 * 60))
    rain_counter, readings = 10.0, []
    for minute in sorted(draw(st.sets(minutes, min_size=1, max_size=25))):
        rain_counter += draw(st.sampled_from([0, 0.2, 0.6]))
        values = {Q.SOIL_MOISTURE: minute % 40 / 100, Q.AIR_TEMPERATURE: minute % 30.0}
        if draw(st.booleans()):
            values[Q.RAIN_COUNTER] = rain_counter
        readings.append(Reading("a", START_TIME + 60.0 * minute, values))
    operations = st.lists(st.sampled_from(["read", "commit", "compact", "restart"]), max_size=12)
    duplicates = draw(st.lists(st.sampled_from(readings), max_size=5))
    return readings, draw(st.permutations(readings + duplicates + draw(operations)))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(generate_scenario())
def test_hourly_values_do_not_depend_on_order_duplicates_or_restarts(scenario):
    readings, events = scenario
    with tempfile.TemporaryDirectory() as directory:
        history = open_history(directory)
        for event in events:
            if isinstance(event, Reading):
                add_readings(history, [event])
            elif event == "read":
                get_hourly_values(history, START_HOUR + 700, 100)
            else:
                assert history.commit(b"", compact_all=event == "compact")
            if event == "restart":
                history.database.close()
                history = open_history(directory)
        expected = aggregate_in_order(readings, 802)
        np.testing.assert_allclose(get_hourly_values(history, START_HOUR, 802), expected, atol=1e-5)
        # The last 600 hours are served from the cache rather than from the database.
        offset = max(get_hour_number(readings[-1].time) - START_HOUR - 600, 0)
        cached = get_hourly_values(history, START_HOUR + offset, 802 - offset)
        np.testing.assert_allclose(cached, expected[:, offset:], atol=1e-5)
        assert get_raw_readings(history) == readings
        history.database.close()


def test_compaction_bounds_the_journal(tmp_path):
    history = open_history(tmp_path)
    for offset in range(400):
        for index in range(40):
            add_readings(history, make_readings(1, f"s{index}", offset))
        assert history.commit(b"")
    assert len(history.database.read_journal()) < 100
    history.database.close()
    values = get_hourly_values(open_history(tmp_path), START_HOUR, 400, "s7")
    assert values[Q.RAIN].tolist() == make_rain(400)


def test_raw_budget_prunes_raw_readings_but_not_hourly_values(tmp_path):
    history = open_history(tmp_path, raw_budget_bytes=30_000)
    for offset in range(0, 2000, 100):
        add_readings(history, make_readings(100, first_offset=offset))
        assert history.commit(b"", compact_all=True)
    remaining = get_raw_readings(history)
    assert 200 < len(remaining) < 350
    assert remaining == make_readings(2000)[-len(remaining) :]

    late_time = START_TIME + 3 * SECONDS_PER_HOUR - 60
    add_readings(history, [Reading("a", late_time, {Q.RAIN: 0.2, Q.AIR_TEMPERATURE: 9.0})])
    values = get_hourly_values(history, START_HOUR, 2000)
    assert values[Q.RAIN].tolist() == make_rain(2000)
    assert values[Q.AIR_TEMPERATURE, 3] == 9


def test_import_fills_only_missing_values(tmp_path):
    history = open_history(tmp_path)
    add_readings(history, make_readings(2, first_offset=1))
    history.import_hourly(Hourly("a", START_HOUR, np.full((QUANTITY_COUNT, 4), 0.5, np.float32)))
    moisture = get_hourly_values(history, START_HOUR, 4)[Q.SOIL_MOISTURE]
    assert moisture.tolist() == [0.5, 0.25, 0.25, 0.5]
    assert history.stations["a"].metadata.last_moisture_time == START_TIME + 3 * SECONDS_PER_HOUR


def test_write_failure_bounds_the_buffer_and_preserves_the_window(tmp_path, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_BUFFERED_READINGS", 100)
    monkeypatch.setattr(history_module, "_MIN_COMPACTION_WEIGHT", 200)
    monkeypatch.setattr(history_module, "RETRY_SECONDS", 0)
    history = open_history(tmp_path)
    execute_sql(tmp_path, FAIL_JOURNAL_WRITES)
    for offset in range(0, 600, 20):
        add_readings(history, make_readings(20, first_offset=offset))
        assert not history.commit(b"")
        assert len(history.stations["a"].buffered_hours) < 100
    assert history.dropped_count == 500

    execute_sql(tmp_path, "DROP TRIGGER full")
    assert history.commit(b"")
    history.database.close()
    history = open_history(tmp_path)
    assert get_hourly_values(history, START_HOUR, 600)[Q.RAIN].tolist() == make_rain(600)
    assert get_raw_readings(history)[:100] == make_readings(100)


def test_write_retry_follows_the_injected_clock(tmp_path):
    monotonic_times = [0.0]
    history = open_history(tmp_path, monotonic=lambda: monotonic_times[-1])
    execute_sql(tmp_path, FAIL_JOURNAL_WRITES)
    assert not history.commit(b"")
    assert "full" in history.write_error

    execute_sql(tmp_path, "DROP TRIGGER full")
    monotonic_times.append(RETRY_SECONDS - 0.1)
    assert not history.commit(b"")
    monotonic_times.append(RETRY_SECONDS)
    assert history.commit(b"")
    assert history.write_error is None


def test_corruption_at_runtime_quarantines_the_file_and_preserves_the_window(tmp_path):
    history = open_history(tmp_path)
    add_readings(history, make_readings(50))
    get_hourly_values(history, START_HOUR, 50)
    assert history.commit(b"", compact_all=True)
    execute_sql(tmp_path, "UPDATE raw SET readings = x'c1'")
    add_readings(history, make_readings(1))
    with pytest.raises(DatabaseError, match="is corrupt"):
        get_hourly_values(history, START_HOUR, 50)
    assert history.commit(b"")
    history.database.close()
    values = get_hourly_values(open_history(tmp_path), START_HOUR, 50)
    assert values[Q.RAIN].tolist() == make_rain(50)
    assert len(list(tmp_path.glob("damaged-*.db"))) == 1


def test_newer_format_is_rejected_and_not_quarantined(tmp_path):
    open_history(tmp_path).database.close()
    execute_sql(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(FieldcastError, match="format 99, from a newer fieldcast"):
        open_history(tmp_path)
    assert not list(tmp_path.glob("damaged-*"))


def test_readings_per_hour_are_limited(tmp_path):
    history = open_history(tmp_path)
    readings = [
        Reading("a", START_TIME - index / 20, {Q.RAIN: 0.0})
        for index in range(MAX_READINGS_PER_HOUR + 1)
    ]
    add_readings(history, readings[:-1])
    assert not history.add_reading(history.stations["a"], readings[-1], 0.0)
    add_readings(history, make_readings(1, first_offset=1))


def test_checksum_mismatch_loses_only_the_affected_day(tmp_path):
    history = open_history(tmp_path)
    add_readings(history, make_readings(240, first_offset=-START_HOUR % 24))
    assert history.commit(b"")
    assert history.commit(b"", compact_all=True)
    history.database.close()
    [(blob,)] = execute_sql(tmp_path, "SELECT hours FROM days WHERE rowid = 3")
    execute_sql(tmp_path, "UPDATE days SET hours = ? WHERE rowid = 3", b"\1" + blob[1:])
    with pytest.raises(DatabaseError, match="checksum"):
        get_hourly_values(open_history(tmp_path), START_HOUR, 300)
    moisture = get_hourly_values(open_history(tmp_path), START_HOUR, 300)[Q.SOIL_MOISTURE]
    assert moisture[np.isfinite(moisture)].tolist() == [0.25] * 216


def test_deleted_station_leaves_nothing_in_memory_journal_or_tables(tmp_path):
    history = open_history(tmp_path)
    for first_offset, compact_all in ((0, True), (30, False)):
        for station in ("a", "a-2"):
            add_readings(history, make_readings(30, station, first_offset))
            history.records.put("skill", f"{station}/moisture", b"1")
        assert history.commit(b"checkpoint", compact_all)
    add_readings(history, make_readings(1, "a-2", 60) + make_readings(1, "a", 60))
    history.records.put("battery", "a-2", b"low")

    history.delete_stations(["a-2"])
    assert list(history.stations) == ["a"]
    assert history.commit(b"")
    history.database.close()
    history = open_history(tmp_path)
    assert list(history.stations) == ["a"]
    assert get_raw_readings(history) == make_readings(61)
    assert b"checkpoint" in history.checkpoints
    for query in ("station FROM raw", "station FROM days", "key FROM records"):
        assert not [name for (name,) in execute_sql(tmp_path, f"SELECT {query}") if "a-2" in name]
    assert history.records.get("skill", "a/moisture") == b"1"


def test_format_1_is_renumbered_by_the_first_successful_write_only(tmp_path):
    history = open_history(tmp_path)
    add_readings(history, make_readings(3))
    assert history.commit(b"")
    history.database.close()
    execute_sql(tmp_path, "PRAGMA user_version = 1")
    execute_sql(tmp_path, FAIL_JOURNAL_WRITES)

    history = open_history(tmp_path)
    assert get_raw_readings(history) == make_readings(3)
    assert not history.commit(b"")
    assert execute_sql(tmp_path, "PRAGMA user_version") == [(1,)]
    execute_sql(tmp_path, "DROP TRIGGER full")
    assert history.commit(b"", compact_all=True)
    assert execute_sql(tmp_path, "PRAGMA user_version") == [(2,)]
    assert get_raw_readings(history) == make_readings(3)
