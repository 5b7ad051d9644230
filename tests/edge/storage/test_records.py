from math import inf

import pytest

from fieldcast_edge.storage.codecs import TEXT_CODEC, json_codec
from fieldcast_edge.storage.database import Database
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.records import RecordKind, RecordTable

COUNTS = RecordTable(RecordKind.REJECTED, json_codec(dict[str, int]))
LEVELS = RecordTable(RecordKind.BATTERY, TEXT_CODEC)


@pytest.fixture
def history(tmp_path):
    history = History(Database(tmp_path, writer=True), inf)
    yield history
    history.database.close()


def test_reads_merge_pending_changes_with_committed_records(history):
    records = history.records
    for key in "abc":
        LEVELS.put(records, key, "ok")
    assert history.commit(b"")
    LEVELS.delete(records, "a")
    LEVELS.put(records, "c", "low")
    LEVELS.put(records, "d", "3.3 V")
    COUNTS.put(records, "b", {"out of range": 1})

    for _ in range(2):  # before and after the commit
        assert LEVELS.items(records) == [("b", "ok"), ("c", "low"), ("d", "3.3 V")]
        assert LEVELS.keys(records, start_key="c") == ["c", "d"]
        assert LEVELS.items(records, end_key="d", key_contains="c") == [("c", "low")]
        assert LEVELS.get(records, "a") is None
        assert COUNTS.get(records, "b") == {"out of range": 1}
        assert history.commit(b"")


def test_value_of_the_wrong_type_raises_value_error(history):
    history.records.put("rejected", "north", b"[1]")
    with pytest.raises(ValueError, match="Expected `object`"):
        COUNTS.get(history.records, "north")
    assert COUNTS.keys(history.records) == ["north"]


@pytest.mark.parametrize("count", [0, 1000, 1001, 2500])
def test_paged_iteration_yields_every_record_once(history, count):
    expected = {f"{index:05}": "ok" for index in range(count)}
    for key, level in expected.items():
        LEVELS.put(history.records, key, level)
    assert history.commit(b"")
    for key in ("00999", "01000", "01000a", "99999"):
        LEVELS.put(history.records, key, expected.setdefault(key, "ok"))
    assert list(LEVELS.iter_items(history.records)) == sorted(expected.items())
