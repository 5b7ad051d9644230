"""Requests that change the history. The daemon applies them if it runs, else the command does."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from fieldcast_edge.config.schema import Config
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.storage.codecs import TEXT_CODEC
from fieldcast_edge.storage.lock import LockHeldError, StateLock
from fieldcast_edge.storage.marks import apply_mark
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable
from fieldcast_edge.storage.request_spool import (
    REQUEST_TIMEOUT_SECONDS,
    SYNC_REQUEST,
    RequestHandler,
    RequestType,
    enqueue_request,
    submit_request,
)
from fieldcast_edge.storage.requests import (
    DELETE_STATIONS_REQUEST,
    IMPORT_REQUEST,
    MARK_REQUEST,
    DeleteStationsRequest,
    ImportRequest,
    MarkRequest,
)

T = TypeVar("T")

# Tombstones, kept until a connected daemon has cleared the stations' retained topics.
DELETED_STATIONS = RecordTable(RecordKind.GATEWAY, TEXT_CODEC)
_TOMBSTONE_PREFIX = "deleted/"


def list_deleted_stations(records: RecordStore) -> list[tuple[str, str]]:
    """Return the (key in DELETED_STATIONS, station name) of each tombstone."""
    keys = DELETED_STATIONS.keys(records, _TOMBSTONE_PREFIX)
    return [
        (key, key.removeprefix(_TOMBSTONE_PREFIX))
        for key in keys
        if key.startswith(_TOMBSTONE_PREFIX)
    ]


def create_request_handlers(state: GatewayState) -> list[RequestHandler]:
    """Return the handlers for the request kinds that need no service."""

    def import_history(request: ImportRequest, now: float) -> None:
        state.history.import_hourly(request.to_hourly())
        state.engine.invalidate(request.station)

    def mark_station(request: MarkRequest, now: float) -> None:
        apply_mark(state.records, request.station, request.mark)
        state.view.reload_marks()
        state.engine.reset_skill(request.station)

    def delete_stations(request: DeleteStationsRequest, now: float) -> None:
        state.history.delete_stations(request.stations)
        state.view.reload_marks()
        for name in request.stations:
            state.engine.reset_skill(name)
            DELETED_STATIONS.put(state.records, _TOMBSTONE_PREFIX + name, "")

    return [
        DELETE_STATIONS_REQUEST.bind(delete_stations),
        IMPORT_REQUEST.bind(import_history),
        MARK_REQUEST.bind(mark_station),
        SYNC_REQUEST.bind(lambda request, now: None),  # the daemon commits after every request
    ]


def apply_requests(config: Config, request_type: RequestType[T], requests: Sequence[T]) -> bool:
    """Apply one or more requests, through the daemon if one is running.

    Returns:
        False if the daemon did not respond in time. The requests then remain in the spool.
    """
    state_directory = Path(config.gateway.state)
    try:
        state_lock = StateLock(state_directory, timeout_seconds=0)
    except LockHeldError:
        for request in requests[:-1]:
            enqueue_request(state_directory, request_type, request)
        timeout_seconds = REQUEST_TIMEOUT_SECONDS + len(requests)
        return submit_request(state_directory, request_type, requests[-1], timeout_seconds)
    try:
        with contextlib.closing(GatewayState(config, writer=True)) as state:
            handlers = {handler.kind: handler for handler in create_request_handlers(state)}
            for request in requests:
                handlers[request_type.kind].handle(request_type.codec.encode(request), time.time())
            state.history.write_records()
    finally:
        state_lock.release()
    return True
