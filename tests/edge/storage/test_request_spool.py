import numpy as np
from msgspec import msgpack

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES
from fieldcast_edge.storage.lock import StateLock
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.request_spool import (
    enqueue_request,
    list_requests,
    request_sync,
    submit_request,
)
from fieldcast_edge.storage.requests import IMPORT_REQUEST, MARK_REQUEST, ImportRequest, MarkRequest

CLEAR_MARKS = MarkRequest(station="north", mark=None)


def test_requests_reach_their_handler_decoded_and_in_order(tmp_path):
    requests = [MarkRequest(station="north", mark=Mark(station="north", start=5.0)), CLEAR_MARKS]
    for request in requests:
        enqueue_request(tmp_path, MARK_REQUEST, request)
    calls = []
    handler = MARK_REQUEST.bind(lambda request, now: calls.append((request, now)))
    for spooled in list_requests(tmp_path):
        assert spooled.kind == handler.kind
        handler.handle(spooled.read_payload(), 7.0)
        spooled.remove()
    assert calls == [(request, 7.0) for request in requests]
    assert list_requests(tmp_path) == []


def test_failed_request_is_kept_but_not_listed(tmp_path):
    path = enqueue_request(tmp_path, MARK_REQUEST, CLEAR_MARKS)
    list_requests(tmp_path)[0].mark_failed()
    assert list_requests(tmp_path) == []
    assert msgpack.decode((tmp_path / f"failed-{path.name}").read_bytes()) == ["north", None]


def test_request_stays_pending_without_a_daemon_or_after_the_timeout(tmp_path):
    assert not request_sync(tmp_path)
    assert not submit_request(tmp_path, MARK_REQUEST, CLEAR_MARKS)
    lock = StateLock(tmp_path)
    assert not submit_request(tmp_path, MARK_REQUEST, CLEAR_MARKS, timeout_seconds=0.05)
    lock.release()
    assert [request.kind for request in list_requests(tmp_path)] == ["mark", "mark"]


def test_import_request_round_trips_with_its_stored_field_names():
    values = np.arange(2 * len(HOURLY_QUANTITIES), dtype=np.float32).reshape(-1, 2)
    request = ImportRequest.from_hourly(Hourly("north", 490_000, values, is_index=True))
    payload = IMPORT_REQUEST.codec.encode(request)
    assert list(msgpack.decode(payload))[:4] == ["station", "start", "values", "index"]
    table = IMPORT_REQUEST.codec.decode(payload).to_hourly()
    assert (table.station, table.start, table.is_index) == ("north", 490_000, True)
    np.testing.assert_array_equal(table.values, values)
