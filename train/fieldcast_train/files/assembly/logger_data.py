"""Reading of one file into series per station, in standard units and on the logger's clock."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice
from math import isnan, nan
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.assembly.row_validation import select_valid_rows
from fieldcast_train.files.measurements.context import ReadContext
from fieldcast_train.files.measurements.humidity import derive_humidity
from fieldcast_train.files.measurements.samples import LocalSeries, infer_step_seconds
from fieldcast_train.files.measurements.series import read_series
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.column_roles import assign_roles, match_columns, split_stations
from fieldcast_train.files.parsing.dates import ParsedTimes
from fieldcast_train.files.parsing.grid import HEADER_SEARCH_ROWS, Grid, load_grids, open_text
from fieldcast_train.files.parsing.layout import TableColumn, TextTable, extract_tables
from fieldcast_train.files.parsing.metadata import FileMetadata, parse_metadata
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.files.parsing.numbers import parse_numbers
from fieldcast_train.files.parsing.time_columns import TimeColumns, parse_time_columns
from fieldcast_train.files.read_report import FileReport
from fieldcast_train.files.vendors import ismn, pvgis, tomst, uscrn, weewx
from fieldcast_train.options import ReadOptions, TimestampLabel

# Formats without a header row. Each function returns None for a file in another format.
_FIXED_FORMAT_EXTRACTORS = (uscrn.extract_table, ismn.extract_table, tomst.extract_table)
_HOURLY_TABLE_HEADERS = {"time", "station", "latitude", "longitude"}


@dataclass(frozen=True, kw_only=True, eq=False)
class LoggerData:
    """The series of one station in one table. Instances compare by identity.

    Attributes:
        station: The name from a station column.
        logger_name: The name or serial number that the device gives itself.
        latitude: Degrees north, or NaN.
        longitude: Degrees east, or NaN.
        times: One per row of the table, including other stations' rows.
        line_numbers: One per row of the table.
        timezone: As the file states it.
        timestamp_label: As the file states it.
        is_daily: The timestamps are dates without a time of day.
        is_hourly_table: The file is fieldcast's own hourly table.
    """

    path: Path
    station: str | None
    logger_name: str | None
    latitude: float
    longitude: float
    times: ParsedTimes
    line_numbers: IndexArray
    timezone: tzinfo | None
    timestamp_label: TimestampLabel | None
    is_daily: bool
    is_hourly_table: bool
    series: list[LocalSeries]
    report: FileReport


def read_logger_file(
    path: Path, options: ReadOptions, applied_options: set[str]
) -> list[LoggerData]:
    """Return the data of each station in each table of the file.

    Args:
        applied_options: Each option that matches a column is added, as in "--column rain".

    Raises:
        FieldcastError: The file is unreadable, has no timestamped rows, or is ambiguous.
    """
    grids = load_grids(path)
    # ZENTRA repeats its table as raw counts, under the same headers.
    grids = [grid for grid in grids if not re.match(r"(?i)raw\b", grid.sheet_name or "")] or grids
    tables, metadata_rows, table_without_times = [], _read_readme_rows(path), None
    for grid in grids:
        for table, metadata in _extract_tables(grid, path):
            selected = match_columns(table.columns, options.columns.get("time", ""))
            if selected:
                applied_options.add("--column time")
            table.check_overlong_lines(max_count=table.row_count / 100 + 1)
            if not table.row_count:
                metadata_rows += table.preamble_rows
            elif times := parse_time_columns(table, next(iter(selected), None), options.date_order):
                tables.append((table, times, metadata))
            else:
                metadata_rows += grid.get_rows(0, HEADER_SEARCH_ROWS)
                table_without_times = table_without_times or table
    if not tables and table_without_times:
        raise FieldcastError(
            f"{table_without_times.location}: no column holds dates with a year, such as "
            "2027-05-01 10:00. If one does, select it with --column time=HEADER."
        )
    if not tables:
        raise FieldcastError(f"{path}: no rows of data. Export it again.")
    loggers: list[LoggerData] = []
    for table, times, metadata in tables:
        headers = [column.name for column in table.columns]
        metadata = metadata or parse_metadata(table.preamble_rows + metadata_rows, headers)
        loggers += _read_table(path, table, times, metadata, options, applied_options)
    return loggers


def _extract_tables(grid: Grid, path: Path) -> list[tuple[TextTable, FileMetadata | None]]:
    for extract_table in _FIXED_FORMAT_EXTRACTORS:
        if table_and_metadata := extract_table(grid, path):
            return [table_and_metadata]
    return [(table, None) for table in extract_tables(grid)]


def _read_readme_rows(path: Path) -> list[list[str]]:
    """Return the first lines of `<name>_readme.txt`, if it exists, as one-cell rows."""
    readme_path = path.with_name(f"{path.stem}_readme.txt")
    if not readme_path.is_file():
        return []
    with open_text(readme_path) as file:
        return [[line.rstrip("\n")] for line in islice(file, HEADER_SEARCH_ROWS)]


def _read_table(
    path: Path,
    table: TextTable,
    time_columns: TimeColumns,
    metadata: FileMetadata,
    options: ReadOptions,
    applied_options: set[str],
) -> Iterator[LoggerData]:
    rows, row_notes = select_valid_rows(table, time_columns)
    table = weewx.add_units(table)
    if pvgis.is_pvgis_table(table):
        table, time_columns, metadata = pvgis.convert_to_horizontal(
            table, time_columns, metadata, options
        )
    roles = assign_roles(table, time_columns.columns, options.columns)
    applied_options.update(f"--column {role}" for role in options.columns if roles.get(role))
    local_times = time_columns.times.local_times
    is_daily = _has_daily_rows(time_columns, rows)
    is_hourly_table = {normalize_header(c.name) for c in table.columns} >= _HOURLY_TABLE_HEADERS
    latitudes = _parse_coordinates(table, roles["latitude"], max_degrees=90)
    longitudes = _parse_coordinates(table, roles["longitude"], max_degrees=180)
    unit_masks = {
        unit: np.asarray(pc.equal(pc.utf8_lower(column.cells), unit.lower()))
        for column in roles["moisture_unit"]
        for unit in ("index", "kPa")
    }

    stations = list(split_stations(table, time_columns.columns, roles, rows))
    for station in stations:
        if station.name is None and len(stations) > 1:
            raise FieldcastError(
                f"{table.location}, line {table.line_numbers[station.rows[0]]}: column "
                f'"{roles["station"][0].label}" is blank. Name the station in every row, or pass '
                "--column station=none."
            )
        report = FileReport(
            location=table.location,
            station=station.name,
            row_count=len(station.rows),
            time_header=" + ".join(column.label for column in time_columns.columns),
            step_seconds=infer_step_seconds(local_times[station.rows]),
            notes=[*metadata.notes, *time_columns.times.notes, *row_notes],
        )
        latitude, longitude = _resolve_coordinates(
            latitudes[station.rows], longitudes[station.rows], metadata, options, report
        )
        context = ReadContext(
            location=table.location,
            local_times=local_times,
            line_numbers=table.line_numbers,
            is_daily=is_daily,
            latitude=latitude,
            legend=metadata.legend,
            is_hourly_table=is_hourly_table,
            moisture_unit=next(
                (u for u, mask in unit_masks.items() if mask[station.rows].any()), None
            ),
            options=options,
            applied_options=applied_options,
        )
        series = read_series(station.columns, context, report)
        if "relative_humidity" not in options.columns and (
            humidity := derive_humidity(station.columns, series, report)
        ):
            series.append(humidity)
        yield LoggerData(
            path=path,
            station=station.name,
            logger_name=metadata.logger_name,
            latitude=latitude,
            longitude=longitude,
            times=time_columns.times,
            line_numbers=table.line_numbers,
            timezone=time_columns.timezone or metadata.timezone,
            timestamp_label=time_columns.timestamp_label or metadata.timestamp_label,
            is_daily=is_daily,
            is_hourly_table=is_hourly_table,
            series=series,
            report=report,
        )


def _has_daily_rows(time_columns: TimeColumns, rows: IndexArray) -> bool:
    """Return whether all times are midnight. A single "00:00" timestamp is not a daily row."""
    local_times = time_columns.times.local_times[rows]
    has_time_of_day = any(":" in c.cells[int(rows[0])].as_py() for c in time_columns.columns)
    is_single_timestamp = has_time_of_day and np.ptp(local_times) == 0
    return not np.any(local_times % SECONDS_PER_DAY) and not is_single_timestamp


def _parse_coordinates(table: TextTable, columns: list[TableColumn], max_degrees: int) -> Doubles:
    """Return each row's signed degrees from the first of `columns`, or NaN."""
    if not columns:
        return np.full(table.row_count, nan)
    column = columns[0]
    cells = pc.replace_substring_regex(column.cells, r"^([\d.,]+) ?°? ?[SW]$", r"-\1")
    cells = pc.replace_substring_regex(cells, r" ?°? ?[NE]$", "")
    numbers = parse_numbers(cells, table.decimal_mark)
    is_out_of_range = np.abs(numbers.values) > max_degrees
    invalid_rows = np.union1d(np.flatnonzero(is_out_of_range), numbers.unparsed_rows)
    if len(invalid_rows) > table.row_count / 2:
        row = int(invalid_rows[0])
        raise FieldcastError(
            f'{table.location}, line {table.line_numbers[row]}: "{column.cells[row]}" in column '
            f'"{column.label}" is not in decimal degrees from -{max_degrees} to {max_degrees}.'
        )
    return np.where(is_out_of_range, nan, numbers.values)


def _resolve_coordinates(
    latitudes: Doubles,
    longitudes: Doubles,
    metadata: FileMetadata,
    options: ReadOptions,
    report: FileReport,
) -> tuple[float, float]:
    """Return the coordinates from the rows, or else from the metadata, or else from the options."""
    coordinates = metadata.latitude, metadata.longitude
    # A GPS receiver without a fix reports 0, 0.
    has_fix = ~np.isnan(latitudes + longitudes) & ((latitudes != 0) | (longitudes != 0))
    if has_fix.any():
        coordinates = float(np.median(latitudes[has_fix])), float(np.median(longitudes[has_fix]))
    if options.latitude is None or options.longitude is None:
        return coordinates
    if isnan(coordinates[0]):
        return options.latitude, options.longitude
    if not np.allclose(coordinates, (options.latitude, options.longitude), atol=0.1):
        report.notes.append(
            f"the file's coordinates, {coordinates[0]:g}, {coordinates[1]:g}, override --latitude "
            "and --longitude"
        )
    return coordinates
