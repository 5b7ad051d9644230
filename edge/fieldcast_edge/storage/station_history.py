"""One station's history: aggregates readings, received in any order, into hourly values."""

import heapq
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import ceil, inf, isnan
from typing import Any

import numpy as np
from msgspec import Raw, Struct, field, msgpack
from msgspec.structs import replace

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.storage.database import Database, WriteBatch
from fieldcast_edge.storage.moisture_units import (
    CONSTANT_TIMELINES,
    MoistureUnit,
    UnitTimeline,
    get_moisture_unit,
)

MAX_READINGS_PER_HOUR = 36_000  # per station
CACHED_HOURS = WINDOW_HOURS + 8  # the margin covers a probe that lags its station's weather
RAW_ROW_OVERHEAD_BYTES = 100  # database space per raw hour, in addition to its readings

_NO_HOUR = -(2**31)  # earlier than every real hour number
_HOURLY_ROW = struct.Struct(f"{len(HOURLY_QUANTITIES)}f")
_READINGS_DECODER = msgpack.Decoder(list[Reading])
# A row of the `raw` table: the readings, and the aggregation state before and after them.
_RAW_HOUR_DECODER = msgpack.Decoder(tuple[list[Reading], AggregationState, AggregationState])
# Module globals are faster than enum attributes, and these are looked up for every reading.
_MOISTURE, _MOISTURE_INDEX = Quantity.SOIL_MOISTURE, Quantity.SOIL_MOISTURE_INDEX
_TENSION = Quantity.SOIL_TENSION
_IRRADIANCE, _ILLUMINANCE = Quantity.IRRADIANCE, Quantity.ILLUMINANCE


def unpack_readings(packed: bytes | bytearray, count: int) -> list[Reading]:
    """Decode `count` concatenated MessagePack readings."""
    return _READINGS_DECODER.decode(wrap_as_array(packed, count))


def wrap_as_array(packed: bytes | bytearray, count: int) -> Raw:
    """Prefix `count` concatenated MessagePack values with an array32 header."""
    return Raw(b"\xdd" + count.to_bytes(4) + packed)


class StationMetadata(Struct, gc=False):
    """The state that is stored with a station's compacted hours.

    Times are Unix seconds, and infinite until there is a matching reading.

    Attributes:
        first_reading_time: Timestamp of the earliest reading.
        last_reading_time: Timestamp of the latest reading of any quantity.
        last_moisture_time: Timestamp of the latest soil moisture reading, in any unit.
        last_irradiance_time: Timestamp of the latest irradiance or illuminance reading.
        last_received_time: The gateway's clock when it last received a reading.
        last_hour: The latest aggregated hour.
        aggregation_state: The state at the end of `last_hour`.
        last_pruned_hour: Raw readings up to and including this hour may have been deleted.
        moisture_units: The unit of each hour's soil moisture. None until there is any.
        coordinates: The (latitude, longitude) of the last imported table that had them.
    """

    first_reading_time: float = field(default=inf, name="first")
    last_reading_time: float = field(default=-inf, name="newest")
    last_moisture_time: float = field(default=-inf, name="moisture")
    last_irradiance_time: float = field(default=-inf, name="irradiance")
    last_received_time: float = field(default=-inf, name="heard")
    last_hour: int = field(default=_NO_HOUR, name="top")
    aggregation_state: AggregationState = field(default=AggregationState(), name="carry")
    last_pruned_hour: int = field(default=_NO_HOUR, name="pruned")
    moisture_units: UnitTimeline | None = None
    coordinates: tuple[float, float] | None = None

    @property
    def current_moisture_unit(self) -> MoistureUnit:
        """The unit of the latest aggregated soil moisture."""
        state = self.aggregation_state
        return get_moisture_unit(state.is_index, state.is_tension)


class _HourBuffer(Struct, gc=False):
    """One hour's readings, awaiting compaction.

    Attributes:
        packed: Concatenated MessagePack readings. As objects, the readings of 5,000 stations would
            exceed the memory budget.
        last_time: The latest timestamp, or inf if `packed` may be unsorted or have duplicates.
        stored_bytes: Size of this hour's row in the database. None until it has been looked up.
        hourly_row: The aggregated values, packed as _HOURLY_ROW. Empty until first aggregated.
    """

    packed: bytearray = field(default_factory=bytearray)
    count: int = 0
    last_time: float = -inf
    stored_bytes: int | None = None
    state_before: AggregationState | None = None
    state_after: AggregationState | None = None
    hourly_row: bytes = b""


class StationHistory:
    """The raw readings and hourly values of one station.

    Adding a reading only appends it to its hour's buffer. Changed hours are aggregated when they
    are next read or compacted. Methods that read stored hours can raise DatabaseError.

    Attributes:
        buffered_hours: The hours not yet compacted, by hour number.
        mm_per_hour: Application rate that converts irrigation seconds to mm, if known.
        revision: Incremented whenever an hour before the latest one changes.
    """

    __slots__ = (
        "_cache",
        "_cache_end_hour",
        "_changed_hours",
        "_database",
        "_last_compacted_hour",
        "buffered_hours",
        "metadata",
        "mm_per_hour",
        "name",
        "revision",
    )

    def __init__(self, name: str, database: Database, metadata: StationMetadata) -> None:
        self.name = name
        self.metadata = metadata
        self.mm_per_hour: float | None = None
        self.revision = 0
        self.buffered_hours: dict[int, _HourBuffer] = {}
        self._database = database
        self._changed_hours: set[int] = set()
        self._last_compacted_hour = metadata.last_hour
        # The last CACHED_HOURS values of each quantity that the station reports.
        self._cache: defaultdict[int, Floats] | None = None
        self._cache_end_hour = 0
        # Share the constant timelines between stations. Release 0.1.0 stored no timeline.
        timeline = metadata.moisture_units
        if timeline is not None and not timeline.changes:
            metadata.moisture_units = CONSTANT_TIMELINES[timeline.initial_unit]
        elif timeline is None and metadata.last_moisture_time > -inf:  # written by release 0.1.0
            metadata.moisture_units = CONSTANT_TIMELINES[metadata.current_moisture_unit]

    def add_reading(self, reading: Reading, packed: bytes) -> bool:
        """Buffer a reading. A later value for the same time and quantity replaces the earlier one.

        Args:
            packed: `reading` encoded as MessagePack.

        Returns:
            False if it was rejected because its hour already has MAX_READINGS_PER_HOUR.
        """
        time, values, metadata = reading.time, reading.values, self.metadata
        hour = ceil(time / SECONDS_PER_HOUR)  # get_hour_number, inlined on the per-reading path
        buffer = self.buffered_hours.get(hour)
        if buffer is None:
            buffer = self.buffered_hours[hour] = _HourBuffer()
            metadata.first_reading_time = min(metadata.first_reading_time, time)
        elif buffer.count >= MAX_READINGS_PER_HOUR:
            return False
        buffer.packed += packed
        buffer.count += 1
        buffer.last_time = time if time > buffer.last_time else inf
        self._changed_hours.add(hour)
        if time > metadata.last_reading_time:
            metadata.last_reading_time = time
        if time > metadata.last_moisture_time and (
            _MOISTURE in values or _MOISTURE_INDEX in values or _TENSION in values
        ):
            metadata.last_moisture_time = time
        if time > metadata.last_irradiance_time and (
            _IRRADIANCE in values or _ILLUMINANCE in values
        ):
            metadata.last_irradiance_time = time
        return True

    def get_readings(self, hour: int) -> list[Reading]:
        """Return one hour's raw readings in time order, merged to one per timestamp."""
        return self._load_readings(hour, self.buffered_hours.get(hour) or _HourBuffer())

    def iter_readings(self) -> Iterator[Reading]:
        """Yield all raw readings that have not been pruned, in time order."""
        for hour in sorted({*self._database.list_raw_hours(self.name), *self.buffered_hours}):
            yield from self.get_readings(hour)

    def copy_hourly_values(self, out: Floats, start_hour: int) -> None:
        """Copy hourly values into `out`.

        Args:
            out: Array of shape (len(HOURLY_QUANTITIES), hours), which must be filled with NaN.
            start_hour: Hour number of the first column.
        """
        self.aggregate_changed_hours()
        end_hour, cache = start_hour + out.shape[1], self._get_cache()
        offset = start_hour - (self._cache_end_hour - CACHED_HOURS)
        if offset < 0:
            out[:] = self._read_stored_values(start_hour, end_hour)
            self._overlay_buffered_hours(out, start_hour, end_hour, self.buffered_hours)
        elif (hour_count := min(end_hour, self._cache_end_hour) - start_hour) > 0:
            for quantity, values in cache.items():
                out[quantity, :hour_count] = values[offset : offset + hour_count]

    def ignore_future_readings(self, now: float) -> None:
        """Reset the latest reading times to `now` or earlier, after a clock error.

        The readings with later timestamps remain stored.
        """
        metadata = self.metadata
        start_hour = get_hour_number(now) + 1 - WINDOW_HOURS
        values = np.full((len(HOURLY_QUANTITIES), WINDOW_HOURS), np.nan, np.float32)
        self.copy_hourly_values(values, start_hour)
        is_valid = np.isfinite(values)

        def estimate_last_time(mask: Any) -> float:
            # Only the hour is known. Use its first second, so that the data never looks fresher.
            return _find_last_hour_end(mask, start_hour) - SECONDS_PER_HOUR + 1

        metadata.last_reading_time = estimate_last_time(is_valid.any(axis=0))
        if metadata.last_moisture_time > now:
            metadata.last_moisture_time = estimate_last_time(is_valid[_MOISTURE])
        if metadata.last_irradiance_time > now:
            metadata.last_irradiance_time = estimate_last_time(is_valid[_IRRADIANCE])
        self._cache = None

    def aggregate_changed_hours(self) -> None:
        """Aggregate the changed hours, and each later hour whose input state changes with them."""
        if not self._changed_hours:
            return
        metadata, heap, aggregated_hours = self.metadata, sorted(self._changed_hours), []
        while heap:
            hour = heapq.heappop(heap)
            buffer = self.buffered_hours[hour]
            readings = self._load_readings(hour, buffer)
            if hour > metadata.last_hour:
                buffer.state_before = metadata.aggregation_state
            elif buffer.state_before is None:
                buffer.state_before = self._get_state_before(hour)
            row, state = aggregate_hour(readings, buffer.state_before, self.mm_per_hour)
            previous_state, buffer.state_after = buffer.state_after, state
            buffer.hourly_row = _HOURLY_ROW.pack(*row)
            aggregated_hours.append(hour)
            unit = get_moisture_unit(state.is_index, state.is_tension)
            if metadata.moisture_units is not CONSTANT_TIMELINES[unit] and not isnan(
                row[_MOISTURE]
            ):
                self._record_moisture_unit(hour, unit)
            if hour >= metadata.last_hour:
                metadata.last_hour, metadata.aggregation_state = hour, state
            else:
                self.revision += 1
                if state != previous_state:
                    self._propagate_state(hour, state, heap)
        self._changed_hours.clear()
        if self._cache is not None:
            self._update_cache(self._cache, aggregated_hours)

    def compact_into(self, batch: WriteBatch) -> int:
        """Add the buffered hours to `batch`, and return the growth of the raw table in bytes.

        Call `clear_buffer` once the batch has been written.
        """
        self.aggregate_changed_hours()
        growth_bytes, hours_by_day = 0, defaultdict(list)
        for hour, buffer in self.buffered_hours.items():
            readings = wrap_as_array(buffer.packed, buffer.count)
            encoded = msgpack.encode((readings, buffer.state_before, buffer.state_after))
            batch.raw.append((self.name, hour, encoded))
            if buffer.stored_bytes:
                growth_bytes += len(encoded) - buffer.stored_bytes
            else:
                growth_bytes += len(encoded) + RAW_ROW_OVERHEAD_BYTES
            hours_by_day[hour // HOURS_PER_DAY].append(hour)
        for day, hours in hours_by_day.items():
            start_hour, end_hour = day * HOURS_PER_DAY, (day + 1) * HOURS_PER_DAY
            values = self._read_stored_values(start_hour, end_hour)
            self._overlay_buffered_hours(values, start_hour, end_hour, hours)
            batch.days.append((self.name, day, _encode_day(values)))
        return growth_bytes

    def clear_buffer(self) -> None:
        """Release the buffered hours after their compaction has been written."""
        self.buffered_hours = {}
        self._last_compacted_hour = self.metadata.last_hour

    def drop_cache(self) -> None:
        """Free the cached hourly values. The next read loads them from the database."""
        self._cache = None

    def evict_raw_readings(self) -> None:
        """Free memory while the disk is unwritable, keeping the cache and the latest hour."""
        self.aggregate_changed_hours()
        self._get_cache()
        self.buffered_hours = {
            hour: buffer
            for hour, buffer in self.buffered_hours.items()
            if hour == get_hour_number(self.metadata.last_reading_time)
        }

    def discard_buffer(self) -> None:
        """Free memory while the disk is unreadable, keeping only the cache."""
        self.buffered_hours = {}
        self._changed_hours = set()

    def import_hourly(self, table: Hourly, batch: WriteBatch) -> None:
        """Add the values of `table` to `batch` where the history has none.

        The station must have been compacted first, as buffered hours are not consulted.
        """
        first_day, last_day = table.start // HOURS_PER_DAY, (table.end - 1) // HOURS_PER_DAY
        start_hour, end_hour = first_day * HOURS_PER_DAY, (last_day + 1) * HOURS_PER_DAY
        values = self._read_stored_values(start_hour, end_hour)
        imported = table.get_range(start_hour, end_hour)
        is_new = np.isnan(values) & ~np.isnan(imported)
        values[is_new] = imported[is_new]
        is_new_hour = is_new.any(axis=0)
        is_new_day = is_new_hour.reshape(-1, HOURS_PER_DAY).any(axis=1)
        for day_index in np.flatnonzero(is_new_day).tolist():
            columns = slice(day_index * HOURS_PER_DAY, (day_index + 1) * HOURS_PER_DAY)
            batch.days.append((self.name, first_day + day_index, _encode_day(values[:, columns])))

        def get_later_time(time: float, mask: Any) -> float:
            return max(time, _find_last_hour_end(mask, start_hour))

        metadata = self.metadata
        if len(hours := start_hour + np.flatnonzero(is_new[_MOISTURE])):
            is_latest = hours[-1] * SECONDS_PER_HOUR >= metadata.last_moisture_time
            unit_end_hour = None if is_latest else int(hours[-1]) + 1
            unit = get_moisture_unit(table.is_index, table.is_tension)
            self._assign_moisture_unit(int(hours[0]), unit_end_hour, unit)
            if is_latest:
                metadata.aggregation_state = replace(
                    metadata.aggregation_state, is_index=table.is_index, is_tension=table.is_tension
                )
        if not isnan(table.latitude + table.longitude):
            metadata.coordinates = float(table.latitude), float(table.longitude)
        table_start_time = table.start * SECONDS_PER_HOUR
        metadata.first_reading_time = min(metadata.first_reading_time, table_start_time)
        metadata.last_reading_time = get_later_time(metadata.last_reading_time, is_new_hour)
        metadata.last_moisture_time = get_later_time(metadata.last_moisture_time, is_new[_MOISTURE])
        metadata.last_irradiance_time = get_later_time(
            metadata.last_irradiance_time, is_new[_IRRADIANCE]
        )
        self._cache = None
        self.revision += 1

    def _record_moisture_unit(self, hour: int, unit: MoistureUnit) -> None:
        """Record the unit of an aggregated hour. For a late hour, it ends at the next reading."""
        metadata, timeline = self.metadata, self.metadata.moisture_units
        if timeline is not None and timeline.get_unit(hour) == unit:
            return
        is_late = (
            hour < metadata.last_hour and hour * SECONDS_PER_HOUR < metadata.last_moisture_time
        )
        end_hour = self._find_adjacent_hour(hour, later=True) if is_late else None
        self._assign_moisture_unit(hour, end_hour, unit)

    def _assign_moisture_unit(
        self, start_hour: int, end_hour: int | None, unit: MoistureUnit
    ) -> None:
        timeline = self.metadata.moisture_units or CONSTANT_TIMELINES[unit]
        self.metadata.moisture_units = timeline.assign_unit(start_hour, end_hour, unit)

    def _load_readings(self, hour: int, buffer: _HourBuffer) -> list[Reading]:
        """Merge the stored readings of `hour` into `buffer`, and return all in time order."""
        readings = unpack_readings(buffer.packed, buffer.count)
        if buffer.stored_bytes is None:
            may_be_stored = hour <= self._last_compacted_hour
            encoded = self._database.read_raw_hour(self.name, hour) if may_be_stored else None
            if encoded:
                stored, buffer.state_before, buffer.state_after = _RAW_HOUR_DECODER.decode(encoded)
                readings = stored + readings
                buffer.last_time = inf
            buffer.stored_bytes = len(encoded) if encoded else 0
        if buffer.last_time == inf:
            merged: defaultdict[float, dict[Quantity, float]] = defaultdict(dict)
            for reading in readings:
                merged[reading.time].update(reading.values)
            readings = [Reading(self.name, time, merged[time]) for time in sorted(merged)]
            buffer.packed = bytearray().join(map(msgpack.encode, readings))
            buffer.count, buffer.last_time = len(readings), readings[-1].time
        return readings

    def _propagate_state(self, hour: int, state: AggregationState, heap: list[int]) -> None:
        """Pass the new end state of `hour` to the next hour, and queue that one if it is stale."""
        next_hour = self._find_adjacent_hour(hour, later=True)
        if next_hour is None:
            return
        buffer = self.buffered_hours.setdefault(next_hour, _HourBuffer())
        self._load_readings(next_hour, buffer)
        is_stale = buffer.state_before != state or not buffer.hourly_row
        buffer.state_before = state
        if is_stale and next_hour not in self._changed_hours:
            self._changed_hours.add(next_hour)
            heapq.heappush(heap, next_hour)

    def _find_adjacent_hour(self, hour: int, later: bool) -> int | None:
        """Return the nearest buffered or stored hour after `hour` if `later`, else before it."""
        candidates = [
            other for other in self.buffered_hours if (other > hour if later else other < hour)
        ]
        stored_hour = self._database.find_adjacent_raw_hour(self.name, hour, later)
        if stored_hour is not None:
            candidates.append(stored_hour)
        return (min if later else max)(candidates, default=None)

    def _get_state_before(self, hour: int) -> AggregationState:
        previous_hour = self._find_adjacent_hour(hour, later=False)
        if previous_hour is None:
            return AggregationState()
        buffer = self.buffered_hours.get(previous_hour) or _HourBuffer()
        if buffer.state_after is None:
            self._load_readings(previous_hour, buffer)
        return buffer.state_after or AggregationState()

    def _read_stored_values(self, start_hour: int, end_hour: int) -> Floats:
        """Return the compacted values of hours [start_hour, end_hour), with NaN where missing."""
        first_day, last_day = start_hour // HOURS_PER_DAY, (end_hour - 1) // HOURS_PER_DAY
        shape = (len(HOURLY_QUANTITIES), last_day + 1 - first_day, HOURS_PER_DAY)
        values = np.full(shape, np.nan, np.float32)
        if rows := self._database.read_days(self.name, first_day, last_day):
            flat = np.frombuffer(b"".join([encoded for _, encoded in rows]), "<f4")
            stored = flat.reshape(len(rows), -1, HOURS_PER_DAY)
            values[:, [day - first_day for day, _ in rows]] = stored.transpose(1, 0, 2)
        offset = first_day * HOURS_PER_DAY
        return values.reshape(shape[0], -1)[:, start_hour - offset : end_hour - offset]

    def _overlay_buffered_hours(
        self, target: Any, start_hour: int, end_hour: int, hours: Iterable[int]
    ) -> None:
        """Write the aggregated values of `hours` into `target[quantity][hour - start_hour]`.

        NaN never overwrites a value, which preserves imported ones. A pruned hour has lost some
        of its readings, so it only fills values that are missing.
        """
        for hour in hours:
            if start_hour <= hour < end_hour:
                column, is_complete = hour - start_hour, hour > self.metadata.last_pruned_hour
                row = _HOURLY_ROW.unpack(self.buffered_hours[hour].hourly_row)
                for quantity, value in enumerate(row):
                    if value == value and (is_complete or np.isnan(target[quantity][column])):
                        target[quantity][column] = value

    def _get_cache(self) -> defaultdict[int, Floats]:
        """Return the cached series by quantity, loading them on first use."""
        if self._cache is None:
            end_hour = get_hour_number(max(self.metadata.last_reading_time, 0)) + 1
            start_hour, self._cache_end_hour = end_hour - CACHED_HOURS, end_hour
            values = self._read_stored_values(start_hour, end_hour)
            self._cache = defaultdict(_create_empty_series)
            for quantity in np.flatnonzero(np.isfinite(values).any(axis=1)).tolist():
                self._cache[quantity] = values[quantity].copy()
            self._overlay_buffered_hours(self._cache, start_hour, end_hour, self.buffered_hours)
        return self._cache

    def _update_cache(self, cache: defaultdict[int, Floats], hours: list[int]) -> None:
        """Shift the cache forward to the latest reading, and write `hours` into it."""
        end_hour = get_hour_number(self.metadata.last_reading_time) + 1
        if (shift := end_hour - self._cache_end_hour) > 0:
            if self.metadata.last_hour >= end_hour:
                self._cache = None  # hours stored during a clock error may now be in range
                return
            for values in cache.values():
                values[:-shift] = values[shift:]
                values[-shift:] = np.nan
            self._cache_end_hour = end_hour
        start_hour = self._cache_end_hour - CACHED_HOURS
        self._overlay_buffered_hours(cache, start_hour, self._cache_end_hour, hours)


def _create_empty_series() -> Floats:
    return np.full(CACHED_HOURS, np.nan, np.float32)


def _encode_day(values: Floats) -> bytes:
    return values.astype("<f4", copy=False).tobytes()


def _find_last_hour_end(mask: Any, start_hour: int) -> float:
    """Return the Unix time at which the last true hour of `mask` ends, or -inf if there is none."""
    indices = np.flatnonzero(mask)
    return float(start_hour + indices[-1]) * SECONDS_PER_HOUR if len(indices) else -inf
