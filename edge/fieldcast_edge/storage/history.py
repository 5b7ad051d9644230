"""The history of all stations: buffering in memory, journal commits, and compaction."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from math import inf

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.database import Database, DatabaseError, WriteBatch
from fieldcast_edge.storage.records import (
    STATION_RECORD_KINDS,
    RecordKind,
    RecordStore,
    RecordTable,
)
from fieldcast_edge.storage.station_history import (
    RAW_ROW_OVERHEAD_BYTES,
    StationHistory,
    StationMetadata,
    unpack_readings,
    wrap_as_array,
)
from fieldcast_edge.storage.unit_periods import has_unit_conflict

log = logging.getLogger(__name__)

MAX_BUFFERED_READINGS = 50_000  # uncommitted readings kept in memory while the disk is unwritable
RETRY_SECONDS = 5.0

# Compaction starts when the journal's weight reaches both thresholds. A reading weighs 1, or
# _NEW_HOUR_WEIGHT if it is the first of its hour. Higher thresholds slow down startup, which
# replays the journal; lower ones increase SD card wear.
_MIN_COMPACTION_WEIGHT = 6000
_COMPACTION_WEIGHT_PER_STATION = 30
_NEW_HOUR_WEIGHT = 4
_STATIONS_PER_COMMIT = 16  # compaction is incremental, so that it never stalls the event loop

STATION_METADATA = RecordTable(RecordKind.STATION, msgpack_codec(StationMetadata))
RAW_SIZE = RecordTable(RecordKind.RAW, msgpack_codec(int))
_RAW_SIZE_KEY = "bytes"

_encode = msgpack.Encoder().encode


class _JournalEntry(Struct, array_like=True):
    """The data of one commit. The field order is stored."""

    readings: list[Reading]
    received_time: float
    checkpoint: bytes


class History:
    """The readings of every station, and the records that are committed with them.

    Attributes:
        stations: Each station's history, by name.
        checkpoints: The checkpoints found in the journal at startup, oldest first.
        write_error: Why the last commit failed, or None if it succeeded.
        dropped_count: Readings that were not journaled because the buffer was full.
    """

    stations: dict[str, StationHistory]
    checkpoints: list[bytes]
    _compaction_queue: list[StationHistory]
    _truncate_before: int | None  # set while a compaction is in progress
    _next_entry_id: int
    _raw_bytes: int

    def __init__(
        self,
        database: Database,
        raw_budget_bytes: float,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        """Load the station metadata and replay the journal.

        Args:
            raw_budget_bytes: Size above which the oldest raw readings are pruned. Hourly values
                are never pruned.
            monotonic: The clock that schedules retries after a write error, in seconds.
        """
        self.database = database
        self.raw_budget_bytes = raw_budget_bytes
        self.records = RecordStore(database)
        self.write_error: str | None = None
        self.dropped_count = 0
        self._monotonic = monotonic
        self._application_rates: Mapping[str, float] = {}
        self._pending_readings = bytearray()
        self._pending_count = 0
        self._last_received_time = 0.0
        self._retry_time = 0.0
        self._needs_rebuild = False
        self._load_state()

    @property
    def has_uncommitted_changes(self) -> bool:
        """Whether any reading or record is waiting for a commit."""
        return bool(self._pending_count or self.records.pending)

    @property
    def may_truncate_journal(self) -> bool:
        """Whether the next commit may truncate the journal, deleting the earlier checkpoints."""
        if self._compaction_queue:
            return len(self._compaction_queue) <= _STATIONS_PER_COMMIT
        return self._is_compaction_due()

    def set_application_rates(self, rates: Mapping[str, float]) -> None:
        """Set the mm/h, by station, that convert valve seconds in hours not yet aggregated."""
        self._application_rates = rates
        for name, station in self.stations.items():
            station.mm_per_hour = rates.get(name)

    def get_or_create_station(self, name: str) -> StationHistory:
        """Return a station's history, creating an empty one if the station is unknown."""
        station = self.stations.get(name)
        if station is None:
            station = self.stations[name] = StationHistory(name, self.database, StationMetadata())
            station.mm_per_hour = self._application_rates.get(name)
        return station

    def add_reading(self, station: StationHistory, reading: Reading, now: float) -> bool:
        """Buffer a reading that was received at Unix time `now`.

        Returns:
            False if it was rejected because its hour already has MAX_READINGS_PER_HOUR.
        """
        packed, hour_count = _encode(reading), len(station.buffered_hours)
        if not station.add_reading(reading, packed):
            return False
        self._last_received_time = station.metadata.last_received_time = now
        self._journal_weight += 1 if len(station.buffered_hours) == hour_count else _NEW_HOUR_WEIGHT
        if self._pending_count < MAX_BUFFERED_READINGS:
            self._pending_readings += packed
            self._pending_count += 1
        else:
            self.dropped_count += 1
        return True

    def commit(self, checkpoint: bytes, compact_all: bool = False) -> bool:
        """Sync the new readings and records to disk, and advance any compaction that is due.

        Args:
            checkpoint: The caller's own state, written atomically with the readings and returned
                in `checkpoints` after a restart.
            compact_all: Compact every station now, and ignore the retry delay.

        Returns:
            False if the disk cannot be written. `write_error` then gives the cause.
        """
        try:
            if self.write_error is not None:
                if self._monotonic() < self._retry_time and not compact_all:
                    self._limit_memory_use()
                    return False
                self.database.recover_write_access()
            if self.database.generation != self._generation:
                self._rebuild_state(checkpoint)
            if compact_all or (
                not self._compaction_queue
                and self._is_compaction_due()
                and self.write_error is None
            ):
                self._start_compaction()
            self._write_journal_entry(checkpoint)
            if self._needs_rebuild:
                self._rebuild_state(checkpoint)
            if self.write_error is not None:
                log.info("%s is writable again", self.database.path)
                self.write_error = None  # before the loop, which makes no progress while it is set
            while compact_all and self._compaction_queue:
                self._write_journal_entry(checkpoint)
        except DatabaseError as error:
            if self.write_error is None:
                log.error("%s. Readings are buffered in memory until it is writable.", error)
            self.write_error = str(error)
            self._retry_time = self._monotonic() + RETRY_SECONDS
            self._limit_memory_use()
            return False
        return True

    def release_cache(self, station: StationHistory) -> None:
        """Free a station's cached hourly values, unless the disk may lack some of them."""
        is_disk_current = self.database.generation == self._generation and not self._needs_rebuild
        if is_disk_current and self.write_error is None:
            station.drop_cache()

    def write_records(self) -> None:
        """Write the pending records without a journal entry. Raises DatabaseError on failure."""
        self._write_batch(WriteBatch(), [])

    def import_hourly(self, table: Hourly) -> int:
        """Store the values of `table` where the history has none.

        Its soil moisture is skipped if the history has another unit in the same period.

        Returns:
            The number of days that changed.

        Raises:
            DatabaseError: The disk cannot be written.
        """
        station = self.get_or_create_station(table.station)
        self._write_batch(WriteBatch(), [station])
        if has_unit_conflict(station, table):
            table = replace(table, values=table.values.copy())
            table.values[Quantity.SOIL_MOISTURE] = np.nan
        batch = WriteBatch()
        station.import_hourly(table, batch)
        self._write_batch(batch, [station])
        return len(batch.days)

    def delete_stations(self, names: Collection[str]) -> None:
        """Delete stations with all their readings and records, in one transaction.

        Raises:
            DatabaseError: The disk cannot be written. Nothing was deleted.
        """
        deleted = set(names)
        batch = WriteBatch(deleted_stations=sorted(deleted))
        for entry_id, encoded in self.database.read_journal():
            entry = msgpack.decode(encoded, type=_JournalEntry)
            if any(reading.station in deleted for reading in entry.readings):
                entry.readings = _exclude_stations(entry.readings, deleted)
                batch.journal.append((entry_id, _encode(entry)))
        for kind in STATION_RECORD_KINDS:
            for key, _ in self.records.items(kind):
                if key.partition("/")[0] in deleted:
                    batch.deleted_records.append((kind.value, key))
        raw_bytes = self._raw_bytes
        for name in deleted:
            row_count, size_bytes = self.database.measure_raw_hours(name)
            raw_bytes -= size_bytes + row_count * RAW_ROW_OVERHEAD_BYTES
        batch.records.append(RAW_SIZE.to_row(_RAW_SIZE_KEY, raw_bytes))
        self.database.write_batch(batch)

        self._raw_bytes = raw_bytes
        for kind_and_key in batch.deleted_records:
            self.records.pending.pop(kind_and_key, None)
        for name in deleted:
            self.stations.pop(name, None)
        self._compaction_queue = [
            station for station in self._compaction_queue if station.name not in deleted
        ]
        pending = unpack_readings(self._pending_readings, self._pending_count)
        pending = _exclude_stations(pending, deleted)
        self._pending_readings = bytearray().join(map(_encode, pending))
        self._pending_count = len(pending)

    def _load_state(self) -> None:
        database = self.database
        self._generation = database.generation
        self._journal_weight = 0
        self._cancel_compaction()
        self.checkpoints = []
        self._next_entry_id = 1
        self.stations = {
            name: StationHistory(name, database, metadata)
            for name, metadata in STATION_METADATA.items(self.records)
        }
        self.set_application_rates(self._application_rates)
        self._raw_bytes = RAW_SIZE.get(self.records, _RAW_SIZE_KEY) or 0
        for entry_id, encoded in database.read_journal():
            entry = msgpack.decode(encoded, type=_JournalEntry)
            self._restore_readings(entry.readings, entry.received_time)
            self.checkpoints.append(entry.checkpoint)
            self._next_entry_id = entry_id + 1

    def _restore_readings(self, readings: list[Reading], received_time: float) -> None:
        """Add readings to their stations' buffers without journaling them."""
        for reading in readings:
            station = self.get_or_create_station(reading.station)
            station.add_reading(reading, _encode(reading))
            metadata = station.metadata
            metadata.last_received_time = max(metadata.last_received_time, received_time)
        self._journal_weight += len(readings) + 1

    def _is_compaction_due(self) -> bool:
        scaled_threshold = _COMPACTION_WEIGHT_PER_STATION * len(self.stations)
        return self._journal_weight >= max(_MIN_COMPACTION_WEIGHT, scaled_threshold)

    def _start_compaction(self) -> None:
        self._compaction_queue = [
            station for station in self.stations.values() if station.buffered_hours
        ]
        self._truncate_before = self._next_entry_id + 1
        self._journal_weight = 0

    def _cancel_compaction(self) -> None:
        self._compaction_queue = []
        self._truncate_before = None

    def _write_journal_entry(self, checkpoint: bytes) -> None:
        """Journal the pending readings and compact the next queued stations, atomically."""
        readings = wrap_as_array(self._pending_readings, self._pending_count)
        entry = _encode((readings, self._last_received_time, checkpoint))  # a _JournalEntry
        batch = WriteBatch(journal=[(self._next_entry_id, entry)])
        queue = self._compaction_queue
        stations = queue[-_STATIONS_PER_COMMIT:] if self.write_error is None else []
        if self._truncate_before is not None and len(stations) == len(queue):
            batch.truncate_journal_before = min(self._truncate_before, self._next_entry_id)
        self._write_batch(batch, stations)
        del queue[len(queue) - len(stations) :]
        if not queue:
            self._truncate_before = None
        self._pending_readings, self._pending_count = bytearray(), 0
        self._next_entry_id += 1
        self._journal_weight += 1

    def _write_batch(self, batch: WriteBatch, stations: list[StationHistory]) -> None:
        """Write `batch` together with the pending records and the compaction of `stations`."""
        raw_bytes, compacted = self._raw_bytes, set(stations)
        if stations and raw_bytes > self.raw_budget_bytes:
            raw_bytes = self._prune_raw_readings(batch, compacted)
        for station in compacted:
            raw_bytes += station.compact_into(batch)
            batch.records.append(STATION_METADATA.to_row(station.name, station.metadata))
        if raw_bytes != self._raw_bytes:
            batch.records.append(RAW_SIZE.to_row(_RAW_SIZE_KEY, raw_bytes))
        for kind_and_key, value in self.records.pending.items():
            if value is None:
                batch.deleted_records.append(kind_and_key)
            else:
                batch.records.append((*kind_and_key, value))
        self.database.write_batch(batch)
        self._raw_bytes = raw_bytes
        self.records.pending.clear()
        for station in compacted:
            station.clear_buffer()

    def _prune_raw_readings(self, batch: WriteBatch, compacted: set[StationHistory]) -> int:
        """Add the deletion of the oldest raw hours to `batch`, and return the remaining bytes.

        Pruning goes by size and insertion order, never by age, so a wrong clock cannot trigger it.
        Each pruned station is added to `compacted`: its metadata changes, and is consistent only
        when written together with its buffered hours.
        """
        raw_bytes = self._raw_bytes
        limit = len(compacted) + 2 * sum(len(station.buffered_hours) for station in compacted)
        for row in self.database.list_oldest_raw_hours(limit):
            station = self.get_or_create_station(row.station)
            if raw_bytes <= self.raw_budget_bytes or row.hour in station.buffered_hours:
                break
            batch.prune_raw_through = row.row_id
            raw_bytes -= row.size_bytes + RAW_ROW_OVERHEAD_BYTES
            station.metadata.last_pruned_hour = max(station.metadata.last_pruned_hour, row.hour)
            compacted.add(station)
        return raw_bytes

    def _limit_memory_use(self) -> None:
        """Evict buffered raw readings in place of a compaction that cannot be written."""
        if not self._is_compaction_due():
            return
        self._cancel_compaction()
        self._journal_weight = 0
        self._needs_rebuild = True
        for station in self.stations.values():
            try:
                station.evict_raw_readings()
            except DatabaseError:
                station.discard_buffer()

    def _rebuild_state(self, checkpoint: bytes) -> None:
        """Reload from disk after it has diverged from memory, then restore what only memory had."""
        previous_stations = self.stations
        self._needs_rebuild = True  # stays set if a write below fails
        entry_ids = (entry_id for entry_id, _ in self.database.read_journal())
        self._next_entry_id = max(entry_ids, default=0) + 1
        self._cancel_compaction()
        self._write_journal_entry(checkpoint)
        self._load_state()
        for station in previous_stations.values():
            if station.metadata.last_reading_time > -inf:
                self._merge_station(station)
        self._needs_rebuild = False

    def _merge_station(self, previous: StationHistory) -> None:
        """Copy the buffered readings and cached window of `previous` into the reloaded station."""
        source = previous.metadata
        start_hour = get_hour_number(source.last_reading_time) + 1 - WINDOW_HOURS
        values = np.full((len(HOURLY_QUANTITIES), WINDOW_HOURS), np.nan, np.float32)
        previous.copy_hourly_values(values, start_hour)
        for buffer in previous.buffered_hours.values():
            readings = unpack_readings(buffer.packed, buffer.count)
            self._restore_readings(readings, source.last_received_time)
        unit = source.current_moisture_unit
        self.import_hourly(
            Hourly(
                station=previous.name,
                start=start_hour,
                values=values,
                is_index=unit.is_index,
                is_tension=unit.is_tension,
            )
        )
        target = self.stations[previous.name].metadata
        target.last_reading_time = source.last_reading_time
        target.last_moisture_time = source.last_moisture_time
        target.last_irradiance_time = source.last_irradiance_time
        target.last_received_time = source.last_received_time
        target.moisture_units = source.moisture_units
        target.coordinates = source.coordinates


def _exclude_stations(readings: list[Reading], names: set[str]) -> list[Reading]:
    return [reading for reading in readings if reading.station not in names]
