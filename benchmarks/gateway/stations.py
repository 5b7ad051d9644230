"""Histories and readings for many stations, sliced from real hourly tables."""

import random
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np

from fieldcast_edge import table_csv
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp

READING_INTERVAL_SECONDS = 300  # seconds between a station's readings in a backlog
_FUTURE_HOURS = 12  # hours after the history, from which readings are interpolated
_DECIMALS = {Quantity.SOIL_MOISTURE: 4, Quantity.RAIN: 2}

type EncodedReading = tuple[str, bytes]  # the station, and its native JSON


class StationSet:
    """`count` stations, each with `hours` of history that ends at hour `end`.

    Each is a nearly complete segment of a real record, from the same season and time of day as
    `end`. Readings between hours are interpolated. With `noise`, each moisture reading also
    gets a normal error with that standard deviation.
    """

    def __init__(
        self,
        tables: Sequence[Hourly],
        count: int,
        end: int,
        hours: int = WINDOW_HOURS,
        noise: float = 0,
    ) -> None:
        self.end, self._noise, self._random = end, noise, random.Random(0)
        segments = [segment for table in tables for segment in _iterate_segments(table, end, hours)]
        if not segments:
            raise SystemExit(f"No table has {hours} nearly complete hours before this season.")
        np.random.default_rng(0).shuffle(segments)  # type: ignore[arg-type]
        self.records = [
            msgspec.structs.replace(segment, station=f"s{station_index:04}")
            for station_index, segment in enumerate(islice(cycle(segments), count))
        ]
        self.names = [record.station for record in self.records]

    @cached_property
    def histories(self) -> list[Hourly]:
        return [
            msgspec.structs.replace(record, values=record.values[:, :-_FUTURE_HOURS])
            for record in self.records
        ]

    def write_table(self, file: Path) -> None:
        """Write the histories as an hourly table for `fieldcast-edge import`."""
        with file.open("w", newline="", encoding="utf-8") as output:
            table_csv.write(self.histories, output)

    def write_windows(self, file: Path) -> None:
        """Write the peers' initial state: little-endian float32 windows and a JSON index."""
        windows = [history.values[:, -WINDOW_HOURS:] for history in self.histories]
        np.stack(windows).astype("<f4").tofile(file.with_suffix(".f32"))
        coordinates = {
            record.station: (record.latitude, record.longitude) for record in self.records
        }
        keys = [quantity.key for quantity in HOURLY_QUANTITIES]
        index = {"hour": self.end, "window": WINDOW_HOURS, "keys": keys, "stations": coordinates}
        file.write_bytes(msgspec.json.encode(index))

    def make_reading(self, station_index: int, timestamp: float) -> EncodedReading:
        """Return a station's reading at the Unix time `timestamp`."""
        record = self.records[station_index]
        column, fraction = divmod(timestamp / SECONDS_PER_HOUR - record.start, 1)
        before, after = record.values[:, int(column) : int(column) + 2].T.tolist()
        body: dict[str, str | float] = {"time": format_timestamp(timestamp)}
        for quantity, start_value, end_value in zip(HOURLY_QUANTITIES, before, after, strict=True):
            value = (
                end_value * READING_INTERVAL_SECONDS / SECONDS_PER_HOUR
                if quantity >= Quantity.RAIN
                else start_value + (end_value - start_value) * fraction
            )
            if quantity == Quantity.SOIL_MOISTURE and self._noise:
                value = abs(value + self._random.gauss(0, self._noise))
            if value == value:
                body[quantity.key] = round(value, _DECIMALS.get(quantity, 1))
        return record.station, msgspec.json.encode(body)

    def make_backlog(self, readings_per_station: int) -> list[EncodedReading]:
        """Return every station's readings after the history, in time order."""
        count = len(self.records)
        return [
            self.make_reading(
                station_index,
                self.end * SECONDS_PER_HOUR
                + 1
                + (step + station_index / count) * READING_INTERVAL_SECONDS,
            )
            for step in range(readings_per_station)
            for station_index in range(count)
        ]


def _iterate_segments(table: Hourly, end: int, hours: int) -> Iterator[Hourly]:
    for years in range(1, 30):
        for days in range(-20, 21):
            stop = end + 1 + 24 * (days - round(365.25 * years)) - table.start
            if hours <= stop <= table.values.shape[1] - _FUTURE_HOURS:
                values = table.values[:, stop - hours : stop + _FUTURE_HOURS]
                is_observed = np.isfinite(values[[Quantity.SOIL_MOISTURE, Quantity.IRRADIANCE]])
                if (
                    is_observed[:, -WINDOW_HOURS:].mean() > 0.98
                    and is_observed[:, -_FUTURE_HOURS - 1 :].all()
                ):
                    yield msgspec.structs.replace(table, start=end + 1 - hours, values=values)
