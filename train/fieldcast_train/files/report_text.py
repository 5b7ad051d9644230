"""Formatting of a read report: in detail for `inspect`, and as a summary for other commands."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.retention import index_to_tension
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_train.files.measurements.samples import format_step
from fieldcast_train.files.parsing.dates import format_time
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.files.read_report import ColumnReport, FileReport, ReadResult

_MAX_SUMMARY_STATIONS = 12
_MAX_SUMMARY_FILE_LINES = 36
_MAX_LISTED_COLUMNS = 36


def format_summary(result: ReadResult) -> Iterator[str]:
    """Yield a line per inference, rejection and station. A line that files share appears once."""
    location_by_line: dict[str, str] = {}
    for report in result.files:
        for line in _summarize_file(report):
            location_by_line.setdefault(line, report.location)
    file_lines = [f"{location}: {line}" for line, location in location_by_line.items()]
    yield from _truncate_lines(file_lines, _MAX_SUMMARY_FILE_LINES)
    yield from _truncate_lines(result.notes, _MAX_SUMMARY_STATIONS)
    yield from _truncate_lines(
        list(map(_summarize_station, result.stations)), _MAX_SUMMARY_STATIONS
    )


def format_details(result: ReadResult) -> Iterator[str]:
    """Yield the lines of a section per file, note and station, each followed by a blank line."""
    sections = (
        *map(_describe_file, result.files),
        *([f"note: {note}"] for note in result.notes),
        *map(_describe_station, result.stations),
    )
    for section in sections:
        yield from map(_sanitize_line, section)
        yield ""


def _sanitize_line(line: str) -> str:
    """Replace control characters from a file, which a terminal would interpret."""
    return "".join(char if char.isprintable() else " " for char in line).rstrip()


def _truncate_lines(lines: list[str], max_count: int) -> Iterator[str]:
    yield from map(_sanitize_line, lines[:max_count])
    if len(lines) > max_count:
        yield f"... and {len(lines) - max_count:,} more, which `fieldcast inspect` lists"


def _summarize_file(report: FileReport) -> Iterator[str]:
    mappings = [
        f'{column.quantity.key} from "{column.label}" ({_format_unit(column)})'
        for column in report.used_columns
        if (column.label, column.source_unit) != (column.quantity.key, column.quantity.unit)
    ]
    if mappings:
        yield ", ".join(mappings)
    if report.clock and not report.has_utc_offsets:
        yield f"every {format_step(report.step_seconds)}, {report.clock}"
    yield from report.notes
    for column in report.used_columns:
        for text in filter(None, (column.inference_note, "; ".join(column.rejections))):
            yield f'"{column.label}": {text}'
    if not report.used_columns:
        yield "no column is recognised, so the file is skipped"


def _describe_file(report: FileReport) -> Iterator[str]:
    yield f"{report.location}, station {report.station}" if report.station else report.location
    step = format_step(report.step_seconds)
    yield f'  time: "{report.time_header}", {report.row_count:,} rows, every {step}'
    if report.clock:
        yield f"  time zone: {report.clock}"
    for note in report.notes:
        yield f"  note: {note}"
    rows = [
        (
            column.label,
            column.quantity.key,
            _format_unit(column),
            f"{column.value_count:,}",
            _format_range(column.minimum, column.maximum, column.quantity.unit),
        )
        for column in report.used_columns
    ]
    if rows:
        yield from _align_columns([("column", "read as", "unit", "values", "range"), *rows])
    for column in report.used_columns:
        if column.inference_note:
            yield f'  note: "{column.label}": {column.inference_note}'
        if column.rejections:
            yield f'  rejected in "{column.label}": {"; ".join(column.rejections)}'
    labels_by_reason: dict[str, list[str]] = {}
    for label, reason in report.unused_columns:
        labels_by_reason.setdefault(reason, []).append(f'"{label}"')
    for reason, labels in labels_by_reason.items():
        yield f"  not used, {reason}: {format_names(labels, _MAX_LISTED_COLUMNS)}"
    if not report.used_columns:
        yield "  No column is recognised. Select one, as in --column soil_moisture=HEADER."


def _summarize_station(history: Hourly) -> str:
    fractions = np.mean(~np.isnan(history.values), axis=1)
    coverage = ", ".join(f"{q.key} {fractions[q]:.0%}" for q in HOURLY_QUANTITIES if fractions[q])
    return f"{_format_station_heading(history)}; {coverage}"


def _describe_station(history: Hourly) -> Iterator[str]:
    yield f"station {_format_station_heading(history)}"
    rows = [
        _describe_quantity(history, quantity)
        for quantity in HOURLY_QUANTITIES
        if not np.isnan(history.values[quantity]).all()
    ]
    yield from _align_columns([("quantity", "hours", "longest gap", "range", ""), *rows])


def _describe_quantity(history: Hourly, quantity: Quantity) -> tuple[str, ...]:
    hour_count = history.end - history.start
    valid_indices = np.flatnonzero(~np.isnan(history.values[quantity]))
    values = history.values[quantity, valid_indices].astype(float)
    unit = quantity.unit
    if quantity == Quantity.SOIL_MOISTURE and history.is_tension:
        values, unit = index_to_tension(values), "kPa"
    elif quantity == Quantity.SOIL_MOISTURE and history.is_index:
        unit = "(index)"
    boundaries = np.concatenate(([-1], valid_indices, [hour_count]))
    gap_lengths = np.diff(boundaries) - 1
    longest = int(np.argmax(gap_lengths))
    gap_start = format_time((history.start + boundaries[longest] + 1) * SECONDS_PER_HOUR)
    is_amount = quantity in (Quantity.RAIN, Quantity.IRRIGATION)
    return (
        Quantity.SOIL_TENSION.key if unit == "kPa" else quantity.key,
        f"{len(values):,} ({len(values) / hour_count:.0%})",
        f"{gap_lengths[longest]:,} h from {gap_start}" if gap_lengths[longest] else "none",
        _format_range(values.min(), values.max(), unit),
        f"total {values.sum():,.1f} mm" if is_amount else f"mean {values.mean():.4g}",
    )


def _format_station_heading(history: Hourly) -> str:
    coordinates = f"{history.latitude:g}, {history.longitude:g}"
    if isnan(history.latitude):
        coordinates = "no coordinates"
    first, last = (
        format_time(hour * SECONDS_PER_HOUR) for hour in (history.start, history.end - 1)
    )
    hour_count = history.end - history.start
    return f"{history.station} ({coordinates}): {first} to {last} UTC, {hour_count:,} hours"


def _format_unit(column: ColumnReport) -> str:
    is_assumed = not (column.is_unit_stated or column.inference_note)
    return f"assumed {column.source_unit}" if is_assumed else column.source_unit


def _format_range(minimum: float, maximum: float, unit: str) -> str:
    return "" if isnan(minimum) else f"{minimum:.4g} to {maximum:.4g} {unit}"


def _align_columns(rows: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
