"""Reading and writing of the hourly table: a CSV file with one row per station and hour."""

import csv
import io
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from functools import cache, lru_cache
from math import isnan, nan
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_SPECS, Quantity
from fieldcast_edge.core.retention import index_to_tension, tension_to_index
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.core.util.csv_chunks import CsvChunk, CsvLineError, iter_csv_chunks
from fieldcast_edge.core.util.csv_escape import escape_formula, unescape_formula
from fieldcast_edge.core.util.payloads import sanitize_text
from fieldcast_edge.errors import FieldcastError

MAX_HISTORY_HOURS = 100 * 8766  # 100 years, so that a mistyped year cannot exhaust memory

_REQUIRED_COLUMNS = ("time", "station")
_VALUE_RANGES = {
    quantity.key: (QUANTITY_SPECS[quantity].minimum, QUANTITY_SPECS[quantity].maximum)
    for quantity in HOURLY_QUANTITIES
}
COLUMNS = (*_REQUIRED_COLUMNS, "latitude", "longitude", *_VALUE_RANGES, "moisture_unit")
# An input may have this column instead of soil_moisture with the moisture_unit "kPa".
_TENSION_COLUMN = Quantity.SOIL_TENSION.key
_TENSION_SPEC = QUANTITY_SPECS[Quantity.SOIL_TENSION]
_MOISTURE_COLUMN = Quantity.SOIL_MOISTURE.key
_TEXT_COLUMNS = (*_REQUIRED_COLUMNS, "moisture_unit")
_NUMBER_RANGES = _VALUE_RANGES | {
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    _TENSION_COLUMN: (_TENSION_SPEC.minimum, _TENSION_SPEC.maximum),
}
_UNITS = ("m3/m3", "index", _TENSION_SPEC.unit)
_INDEX, _TENSION = 1, 2  # indices into _UNITS
_MAX_CACHED_TIMES = 100_000  # over ten years of hours

_REMEDY = "`fieldcast inspect FILE -o hourly.csv` converts a logger's file to an hourly table."

_VALUES_FORMAT = ",".join(["%.7g"] * len(HOURLY_QUANTITIES))
_WRITE_BATCH_ROWS = 1024


def write(histories: Iterable[Hourly], output_file: TextIO) -> int:
    """Write the histories one after another, and return the number of data rows.

    Hours without any value are omitted. `moisture_unit` is "index" for an index probe, "kPa" if
    the soil_moisture column holds soil tension, and blank for m3/m3.

    Args:
        output_file: Must be opened with newline="".
    """
    output_file.write(f"{_format_row(COLUMNS)}\n")
    row_count = 0
    for history in histories:
        station = escape_formula(history.station)
        coordinates = [
            "" if isnan(degrees) else repr(float(degrees))
            for degrees in (history.latitude, history.longitude)
        ]
        moisture_unit = "index" if history.is_index else ""
        table = history.values
        if history.is_tension:
            moisture_unit, table = _TENSION_SPEC.unit, table.copy()
            # Rounding removes the error of the float32 index, so that the values are as sent.
            table[Quantity.SOIL_MOISTURE] = index_to_tension(
                table[Quantity.SOIL_MOISTURE].astype(float)
            ).round(2)
        station_cells = _format_row([station, *coordinates])
        indices = np.flatnonzero(~np.isnan(history.values).all(axis=0))
        for start in range(0, len(indices), _WRITE_BATCH_ROWS):
            batch = indices[start : start + _WRITE_BATCH_ROWS]
            times = np.datetime_as_string((history.start + batch).astype("datetime64[h]"), "s")
            rows = map(tuple, table[:, batch].T.tolist())
            output_file.writelines(
                f"{time}Z,{station_cells},{(_VALUES_FORMAT % values).replace('nan', '')},"
                f"{moisture_unit}\n"
                for time, values in zip(times.tolist(), rows, strict=True)
            )
        row_count += len(indices)
    return row_count


def _format_row(cells: Iterable[str]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerow(cells)
    return buffer.getvalue()[:-1]


def read(path: Path) -> list[Hourly]:
    """Read an hourly table, and return one history per station, in order of first appearance.

    Raises:
        FieldcastError: The file is not a valid hourly table.
        OSError: The file cannot be opened.
    """
    builder = _TableBuilder()
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            header = _read_header(file)
            for chunk in iter_csv_chunks(file, header, _TEXT_COLUMNS, line_number=1):
                builder.add_chunk(chunk)
        except UnicodeDecodeError:
            raise FieldcastError(f"{path}: not UTF-8 text. {_REMEDY}") from None
        except CsvLineError as error:
            cause = sanitize_text(str(error))
            raise FieldcastError(f"{path}, line {error.line_number}: {cause}. {_REMEDY}") from None
    return [station.build_history(path) for station in builder.stations]


class _StationRows:
    """One station's rows, in any order."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hours: list[NDArray[np.int64]] = []
        self.values: list[Floats] = []
        self.coordinates = nan, nan
        self.moisture_unit: int | None = None

    def build_history(self, path: Path) -> Hourly:
        """Return the station's history. `path` is used in error messages."""
        hours, rows = np.concatenate(self.hours), np.concatenate(self.values)
        self.values.clear()
        first_hour, last_hour = int(hours.min()), int(hours.max())
        if last_hour - first_hour > MAX_HISTORY_HOURS:
            raise FieldcastError(
                f"{path}: {self.name} spans {format_hour(first_hour)} to "
                f"{format_hour(last_hour)}, which is over 100 years. Correct one of these times."
            )
        values = np.full((len(HOURLY_QUANTITIES), last_hour + 1 - first_hour), np.nan, np.float32)
        values[:, hours - first_hour] = rows.T
        if (np.diff(hours) <= 0).any():
            stored_rows = values[:, hours - first_hour].T
            is_preserved = np.isclose(stored_rows, rows, equal_nan=True).all(axis=1)
            if not is_preserved.all():
                raise FieldcastError(
                    f"{path}: {self.name} has two different rows for "
                    f"{format_hour(hours[~is_preserved][0])}. Delete one of them."
                )
        return Hourly(
            station=self.name,
            start=first_hour,
            values=values,
            latitude=self.coordinates[0],
            longitude=self.coordinates[1],
            is_index=self.moisture_unit in (_INDEX, _TENSION),
            is_tension=self.moisture_unit == _TENSION,
        )


class _TableBuilder:
    """Validates chunks of rows, and distributes them to their stations."""

    def __init__(self) -> None:
        self.stations: list[_StationRows] = []
        self._station_indices: dict[str, int] = {}
        # Each distinct cell is parsed once: stations repeat, and they share their timestamps.
        self._text_parsers = {
            "time": lru_cache(_MAX_CACHED_TIMES)(_parse_hour),
            "station": cache(self._get_station_index),
            "moisture_unit": cache(_parse_moisture_unit),
        }

    def add_chunk(self, chunk: CsvChunk) -> None:
        """Append the rows of `chunk`, or raise CsvLineError."""
        if not len(chunk.rows):
            return
        hours, station_indices, units = (self._parse_text(chunk, name) for name in _TEXT_COLUMNS)
        columns = {name: _get_numbers(chunk, name) for name in _NUMBER_RANGES}
        moisture, tension = columns[_MOISTURE_COLUMN], columns[_TENSION_COLUMN]
        is_in_kpa = units == _TENSION
        for name, numbers in columns.items():
            if name == _MOISTURE_COLUMN:
                _check_range(chunk, name, np.where(is_in_kpa, numbers, nan), _TENSION_COLUMN)
                numbers = np.where(is_in_kpa, nan, numbers)
            _check_range(chunk, name, numbers, name)
        uses_tension_column = np.isnan(moisture) & ~np.isnan(tension)
        moisture[uses_tension_column] = tension[uses_tension_column]
        units[uses_tension_column] = _TENSION
        moisture[units == _TENSION] = tension_to_index(moisture[units == _TENSION])
        values = np.column_stack([columns[quantity.key] for quantity in HOURLY_QUANTITIES])
        has_moisture = ~np.isnan(moisture)
        has_coordinates = ~np.isnan(columns["latitude"] + columns["longitude"])

        order = np.argsort(station_indices, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(station_indices[order])) + 1):
            station = self.stations[station_indices[rows[0]]]
            station.hours.append(hours[rows])
            station.values.append(values[rows].astype(np.float32))
            for row in rows[has_coordinates[rows]][-1:]:
                station.coordinates = (
                    float(columns["latitude"][row]),
                    float(columns["longitude"][row]),
                )
            moisture_rows = rows[has_moisture[rows]]
            if station.moisture_unit is None and len(moisture_rows):
                station.moisture_unit = int(units[moisture_rows[0]])
            for row in moisture_rows[units[moisture_rows] != station.moisture_unit][:1]:
                message = (
                    f"the station's moisture is in {_UNITS[station.moisture_unit or 0]} "
                    f"in some rows and in {_UNITS[units[row]]} in others"
                )
                raise CsvLineError(chunk.line_numbers[row], message)

    def _parse_text(self, chunk: CsvChunk, column: str) -> NDArray[np.int64]:
        if column not in chunk.rows.dtype.names:
            return np.zeros(len(chunk.rows), np.int64)
        results: list[int] = []
        try:
            results.extend(map(self._text_parsers[column], chunk.rows[column].tolist()))
        except ValueError as error:
            raise CsvLineError(chunk.line_numbers[len(results)], str(error)) from None
        return np.array(results, np.int64)

    def _get_station_index(self, cell: str) -> int:
        if not (name := unicodedata.normalize("NFC", unescape_formula(cell.strip()))):
            raise ValueError("the station is blank")
        if name not in self._station_indices:
            self._station_indices[name] = len(self.stations)
            self.stations.append(_StationRows(name))
        return self._station_indices[name]


def _read_header(file: TextIO) -> list[str]:
    line = file.readline()
    try:
        return _parse_header(next(csv.reader([line]), []))
    except (ValueError, csv.Error) as error:
        raise CsvLineError(1, str(error)) from None


def _parse_header(cells: list[str]) -> list[str]:
    header = [cell.strip().lower() for cell in cells]
    for column in _REQUIRED_COLUMNS:
        if column not in header:
            raise ValueError(f'no column "{column}" in a comma-separated header')
    for column in header:
        if column not in (*COLUMNS, _TENSION_COLUMN):
            raise ValueError(f'"{column}" is not a column of the hourly table')
        if header.count(column) > 1:
            raise ValueError(f'two columns are named "{column}"')
    return header


def _parse_hour(cell: str) -> int:
    text = cell.strip()
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if time is None or time.tzinfo is None or time.timestamp() % SECONDS_PER_HOUR:
        raise ValueError(
            f'time "{text}" is not a whole hour with a UTC offset, such as 2027-05-01T10:00:00Z'
        )
    return int(time.timestamp()) // SECONDS_PER_HOUR


def _parse_moisture_unit(cell: str) -> int:
    if (unit := cell.strip() or _UNITS[0]) not in _UNITS:
        raise ValueError(f'moisture_unit is "{unit}", not blank, "index" or "kPa"')
    return _UNITS.index(unit)


def _get_numbers(chunk: CsvChunk, column: str) -> Doubles:
    """Return a numeric column, which is all NaN if the table does not have it."""
    is_present = column in chunk.rows.dtype.names
    return np.array(chunk.rows[column]) if is_present else np.full(len(chunk.rows), np.nan)


def _check_range(chunk: CsvChunk, column: str, values: Doubles, range_key: str) -> None:
    minimum, maximum = _NUMBER_RANGES[range_key]
    for row in np.flatnonzero((values < minimum) | (values > maximum))[:1]:
        message = f"{column} {values[row]:.10g} is outside {minimum:g} to {maximum:g}"
        raise CsvLineError(chunk.line_numbers[row], message)
