"""Exports the history as CSV, one station at a time so that memory use stays small."""

import csv
from collections.abc import Iterator, Sequence
from typing import TextIO

from fieldcast_edge import table_csv
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.storage.station_history import StationHistory


def write_hourly_csv(state: GatewayState, file: TextIO, names: Sequence[str] | None = None) -> int:
    """Write the hourly table that training reads, with marks applied, and return the row count.

    Args:
        names: The stations to export. None exports all of them.
    """
    stations = _iter_stations(state, names)
    tables = (table for station in stations for table in state.view.iter_history(station))
    return table_csv.write(tables, file)


def write_raw_csv(state: GatewayState, file: TextIO, names: Sequence[str] | None = None) -> int:
    """Write one row per stored value, ignoring marks, and return the row count.

    Args:
        names: The stations to export. None exports all of them.
    """
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(("time", "station", "quantity", "value"))
    keys = {quantity: quantity.key for quantity in Quantity}
    row_count = 0
    for station in _iter_stations(state, names):
        name = escape_formula(station.name)
        for reading in station.iter_readings():
            timestamp = _format_precise_timestamp(reading.time)
            writer.writerows(
                (timestamp, name, keys[quantity], value)
                for quantity, value in reading.values.items()
            )
            row_count += len(reading.values)
    return row_count


def _iter_stations(state: GatewayState, names: Sequence[str] | None) -> Iterator[StationHistory]:
    return map(state.get_station, names or state.list_stations())


def _format_precise_timestamp(time: float) -> str:
    """Format Unix seconds as ISO 8601, with microseconds unless they are zero."""
    seconds, microseconds = divmod(round(time * 1e6), 1_000_000)
    timestamp = format_timestamp(seconds)
    return f"{timestamp.removesuffix('Z')}.{microseconds:06}Z" if microseconds else timestamp
