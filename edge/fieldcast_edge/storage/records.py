"""Small persistent key-value records, grouped by kind.

`RecordKind` lists every kind. The module that defines a kind's value type declares one
`RecordTable` for it, and all access goes through that table.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Generic, TypeVar

from fieldcast_edge.storage.codecs import Codec
from fieldcast_edge.storage.database import Database

T = TypeVar("T")

_PAGE_SIZE = 1000


class RecordKind(StrEnum):
    """Values of the `records.kind` column. They and their keys are part of the database format."""

    STATION = "station"  # key: station
    RAW = "raw"  # key: "bytes"
    MARKS = "marks"  # key: station
    BATTERY = "battery"  # key: station
    SENSOR_FAULT = "sensor_fault"  # key: station
    REJECTED = "rejected"  # key: station
    SKILL = "skill"  # key: "<station>/<task>"
    HELD = "held"  # key: zero-padded sequence number
    FILTERS = "filters"  # key: broker name
    GATEWAY = "gateway"  # key: "health"
    PROBLEMS = "problems"
    PROBLEM_LOG = "problem_log"
    ROUTER = "router"
    SALVAGE = "salvage"  # see database.LOST_RECORDS_KEY
    LEDGER = "ledger"  # key: zone
    ADVICE = "advice"  # key: zone
    ADVICE_LOG = "advice_log"  # key: "<zero-padded Unix time> <advice id>"
    ZONE_MONITOR = "zone_monitor"  # key: zone
    ZONE_BALANCE = "zone_balance"  # key: zone
    ZONE_HISTORY = "zone_history"  # key: "<zone>/<day number>"
    FLOW = "flow"  # key: zone
    COMMANDS = "commands"
    PV = "pv"  # key: array
    WEATHER = "weather"  # key: station or coordinates
    WEATHER_SCORES = "weather_scores"  # key: station
    HOME_ASSISTANT = "home_assistant"  # key: station


# The kinds that are keyed by "<station>" or "<station>/...", and are deleted with the station.
STATION_RECORD_KINDS = (
    RecordKind.STATION,
    RecordKind.MARKS,
    RecordKind.BATTERY,
    RecordKind.REJECTED,
    RecordKind.SENSOR_FAULT,
    RecordKind.SKILL,
    RecordKind.WEATHER_SCORES,
)


class RecordStore:
    """Write-back buffer over the database's encoded records.

    A change is readable immediately, and is written to disk by the next `History.commit`.

    Attributes:
        pending: Uncommitted values by (kind, key). None marks a deletion.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.pending: dict[tuple[str, str], bytes | None] = {}

    def get(self, kind: str, key: str) -> bytes | None:
        """Return the encoded value, or None if the record does not exist."""
        if (kind, key) in self.pending:
            return self.pending[kind, key]
        return self._database.read_record(kind, key)

    def items(
        self, kind: str, start_key: str = "", end_key: str | None = None, *, key_contains: str = ""
    ) -> list[tuple[str, bytes]]:
        """Return (key, encoded value) pairs in key order.

        Args:
            start_key, end_key: The half-open range of keys. None means no upper bound.
            key_contains: A substring that the key must contain.
        """
        stored = self._database.read_records(kind, start_key, end_key, key_contains)
        return self._merge_pending(stored, kind, start_key, end_key, key_contains)

    def iter_items(self, kind: str) -> Iterator[tuple[str, bytes]]:
        """Yield all (key, encoded value) pairs in key order, reading one page at a time."""
        start_key: str | None = ""
        while start_key is not None:
            stored = self._database.read_records(kind, start_key, limit=_PAGE_SIZE + 1)
            end_key = stored.pop()[0] if len(stored) > _PAGE_SIZE else None
            yield from self._merge_pending(stored, kind, start_key, end_key)
            start_key = end_key

    def put(self, kind: str, key: str, value: bytes) -> None:
        """Create or replace a record."""
        self.pending[kind, key] = value

    def delete(self, kind: str, key: str) -> None:
        """Delete a record, if it exists."""
        self.pending[kind, key] = None

    def _merge_pending(
        self,
        stored: list[tuple[str, bytes]],
        kind: str,
        start_key: str,
        end_key: str | None,
        key_contains: str = "",
    ) -> list[tuple[str, bytes]]:
        if not self.pending:
            return stored
        values: dict[str, bytes | None] = dict(stored)
        for (pending_kind, key), value in self.pending.items():
            is_in_range = start_key <= key and (end_key is None or key < end_key)
            if pending_kind == kind and is_in_range and key_contains in key:
                values[key] = value
        return sorted((key, value) for key, value in values.items() if value is not None)


class RecordTable(Generic[T]):
    """Typed access to the records of one kind.

    `get` and `items` raise ValueError if a stored value does not decode as `T`.
    """

    def __init__(self, kind: RecordKind, codec: Codec[T]) -> None:
        self.kind = kind.value
        self.codec = codec

    def get(self, records: RecordStore, key: str) -> T | None:
        """Return the value, or None if the record does not exist."""
        encoded = records.get(self.kind, key)
        return None if encoded is None else self.codec.decode(encoded)

    def items(
        self,
        records: RecordStore,
        start_key: str = "",
        end_key: str | None = None,
        *,
        key_contains: str = "",
    ) -> list[tuple[str, T]]:
        """Return (key, value) pairs in key order. See `RecordStore.items` for the filters."""
        decode = self.codec.decode
        items = records.items(self.kind, start_key, end_key, key_contains=key_contains)
        return [(key, decode(encoded)) for key, encoded in items]

    def iter_items(self, records: RecordStore) -> Iterator[tuple[str, T]]:
        """Yield all (key, value) pairs in key order, in bounded memory."""
        for key, encoded in records.iter_items(self.kind):
            yield key, self.codec.decode(encoded)

    def keys(self, records: RecordStore, start_key: str = "") -> list[str]:
        """Return the keys from `start_key` onward, in order, without decoding their values."""
        return [key for key, _ in records.items(self.kind, start_key)]

    def put(self, records: RecordStore, key: str, value: T) -> None:
        """Create or replace a record."""
        records.put(self.kind, key, self.codec.encode(value))

    def delete(self, records: RecordStore, key: str) -> None:
        """Delete a record, if it exists."""
        records.delete(self.kind, key)

    def to_row(self, key: str, value: T) -> tuple[str, str, bytes]:
        """Encode a record for `WriteBatch.records`, bypassing the write-back buffer."""
        return self.kind, key, self.codec.encode(value)
