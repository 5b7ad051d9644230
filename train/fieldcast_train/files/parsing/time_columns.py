"""Detection of the time columns: one timestamp, a date and a time, or one column per date part."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np

from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.parsing import dates
from fieldcast_train.files.parsing.arrays import sample_cells
from fieldcast_train.files.parsing.dates import ParsedTimes
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.normalization import TIME_KEYWORDS, normalize_header
from fieldcast_train.files.parsing.numbers import is_number, parse_numbers
from fieldcast_train.files.parsing.time_zones import find_timezone
from fieldcast_train.options import DateOrder, TimestampLabel

_DATE_PART_PATTERNS = {
    "year": r"year|yr|yyyy|jahr|ano|annee|anno|jaar",
    "month": r"month|mo|mon|monat|mes|mois|mese|maand",
    "day": r"day|dy|dd|tag|dia|jour|giorno|dag",
    "day_of_year": r"doy|do y|day of year|jday|julian( day)?|jul",
    "hour": r"(hour|hr|hh|hhmm|hour minute|stunde|hora|heure|ora|uur|time|uhrzeit)( \w+)?",
    "minute": r"minute|min|mi|mn|minuto",
}
_ABSOLUTE_TIME = re.compile(r":\d\d\S*(Z|[+-]\d)|^1[0-8]\d{8}")  # a UTC offset, or a Unix time
_NUMERIC_TIME = re.compile(r"\d{5}([.,]\d+)?|\d{8,}(\.\d+)?|[\d.,]+[eE]\+?\d+")
_DATE_ONLY = re.compile(r"(?!\d{9}|\d+[.,]\d+$)[^:]*([ T]00?:00(:00(\.0+)?)?)?")
_TIME_OF_DAY = re.compile(r"(1899-\S+ )?\d\d?:\d\d")  # spreadsheets date a bare time in 1899
_EVENT_TIME_HEADER = re.compile(r"\b(max|min|tm[xn]|sunrise|sunset|received|inserted|export\w*)\b")


@dataclass(frozen=True, kw_only=True)
class TimeColumns:
    """The time of each row of a table.

    Attributes:
        columns: The columns that the times were parsed from.
        timezone: The time zone that their headers name.
        timestamp_label: Whether their headers name the start or the end of an interval.
    """

    columns: list[TableColumn]
    times: ParsedTimes
    timezone: tzinfo | None
    timestamp_label: TimestampLabel | None


def parse_time_columns(
    table: TextTable, selected_column: TableColumn | None, date_order: DateOrder | None
) -> TimeColumns | None:
    """Find and parse the time columns of a non-empty table. Return None if it has none.

    Args:
        selected_column: The column that --column time=HEADER selects, which overrides detection.

    Raises:
        FieldcastError: The date order is ambiguous, or the column holds numbers but not times.
    """
    parts = {
        part: column
        for column in reversed(table.columns)
        for part, pattern in _DATE_PART_PATTERNS.items()
        if re.fullmatch(pattern, normalize_header(column.name)) and _matches_most(column, is_number)
    }
    candidates = filter(_contains_timestamps, table.columns)
    main_column = selected_column or max(candidates, key=_rank_timestamp_column, default=None)
    if main_column:
        times, columns = _parse_timestamp_column(table, main_column, parts, date_order)
    elif "year" in parts and ("day_of_year" in parts or {"month", "day"} <= parts.keys()):
        times, columns = _parse_date_parts(table, parts)
    else:
        return None
    header = " ".join(f"{column.label} {' '.join(column.subheaders)}" for column in columns)
    timestamp_label: TimestampLabel | None = None
    if match := re.search(r"\b(start|begin\w*)\b|\b(end\w*|stop)\b", normalize_header(header)):
        timestamp_label = "start" if match[1] else "end"
    return TimeColumns(
        columns=columns,
        times=times,
        timezone=find_timezone(header),
        timestamp_label=timestamp_label,
    )


def _sample_filled_cells(column: TableColumn) -> list[str]:
    return [cell for cell in sample_cells(column.cells) if cell]


def _matches_most(
    column: TableColumn, predicate: Callable[[str], object], min_fraction: float = 0.5
) -> bool:
    sample = _sample_filled_cells(column)
    return sum(bool(predicate(cell)) for cell in sample) > min_fraction * len(sample)


def _contains_timestamps(column: TableColumn) -> bool:
    name = normalize_header(column.name)
    has_time_header = bool(TIME_KEYWORDS.search(name)) or name in ("ts", "t")
    return _matches_most(column, dates.is_date) or (
        has_time_header and _matches_most(column, _NUMERIC_TIME.fullmatch)
    )


def _rank_timestamp_column(column: TableColumn) -> tuple[bool, ...]:
    """Return the criteria for the measurement time, most important first. True is preferred."""
    name, sample = normalize_header(column.name), _sample_filled_cells(column)
    return (
        len(set(sample)) > 1 or name == "time",
        not _EVENT_TIME_HEADER.search(name),
        bool(TIME_KEYWORDS.search(name)),
        bool(find_timezone(column.label) or _ABSOLUTE_TIME.search(sample[0])),
        not re.search(r"\b(start|begin|stop)", name),
    )


def _find_stated_date_order(column: TableColumn) -> DateOrder | None:
    """Return the order in a header such as "Date (dd/mm/yy)"."""
    header = f"{column.name} {' '.join(column.subheaders)}".lower()
    if re.search(r"(?<!y)(?<!y\W)mm\W?dd\W?yy", header):
        return "mdy"
    return "dmy" if re.search(r"dd\W?mm\W?(yy|aa)|tt\W?mm\W?jj", header) else None


def _parse_timestamp_column(
    table: TextTable,
    column: TableColumn,
    parts: dict[str, TableColumn],
    date_order: DateOrder | None,
) -> tuple[ParsedTimes, list[TableColumn]]:
    times_of_day, other_columns = None, list[TableColumn]()
    if _matches_most(column, _DATE_ONLY.fullmatch, min_fraction=0.9):
        times_of_day, other_columns = _find_times_of_day(table, column, parts)
    times = dates.parse_timestamps(
        column.cells,
        date_order or _find_stated_date_order(column),
        location=f'{table.location}, column "{column.label}"',
        times_of_day=times_of_day,
    )
    return times, [column, *other_columns]


def _parse_date_parts(
    table: TextTable, parts: dict[str, TableColumn]
) -> tuple[ParsedTimes, list[TableColumn]]:
    def parse_part(part: str) -> Doubles:
        return parse_numbers(parts[part].cells, table.decimal_mark).values

    times_of_day, other_columns = _find_times_of_day(table, parts["year"], parts)
    year = parse_part("year")
    year = np.where(year < 70, year + 2000, year)
    if {"month", "day"} <= parts.keys():
        columns = [parts["year"], parts["month"], parts["day"]]
        local_times = dates.combine_date_parts(year, parse_part("month"), parse_part("day"))
    else:
        columns = [parts["year"], parts["day_of_year"]]
        day = parse_part("day_of_year")
        if times_of_day:  # otherwise the fraction of the day is the time
            day = np.floor(day)
        ones = np.ones(len(year))
        local_times = dates.combine_date_parts(year, ones, ones) + np.round((day - 1) * 1440) * 60
        local_times[(day < 1) | (day > 367)] = np.nan
    if times_of_day is None:
        return ParsedTimes.without_offsets(local_times), columns
    times = replace(times_of_day, local_times=local_times + times_of_day.local_times)
    return times, columns + other_columns


def _find_times_of_day(
    table: TextTable, date_column: TableColumn, parts: dict[str, TableColumn]
) -> tuple[ParsedTimes | None, list[TableColumn]]:
    """Return the seconds since midnight that accompany `date_column`, and their columns."""
    candidates = [
        column
        for column in table.columns
        if _matches_most(column, _TIME_OF_DAY.match)
        and not re.search(r"sun|max|min\b|high|low|duration", normalize_header(column.name))
    ]
    if candidates:
        # The nearest column wins, and the one after the date wins a tie.
        column = min(candidates, key=lambda c: abs(c.position - date_column.position - 0.5))
        return dates.parse_times_of_day(column.cells), [column]
    if "hour" in parts and parts["hour"].position != date_column.position:
        columns = [parts[part] for part in ("hour", "minute") if part in parts]
        return ParsedTimes.without_offsets(_parse_hours_and_minutes(table, columns)), columns
    return None, []


def _parse_hours_and_minutes(table: TextTable, columns: list[TableColumn]) -> Doubles:
    hours, *minutes = (parse_numbers(column.cells, table.decimal_mark).values for column in columns)
    if np.nanmedian(hours) > 24:  # 1330 means 13:30
        hours = hours // 100 + hours % 100 / 60
    elif np.nanmax(hours) < 1 and "time" in normalize_header(columns[0].name):
        hours = hours * 24  # a spreadsheet stores a time as a fraction of a day
    seconds = np.round(hours * 60) * 60 + 60 * sum(minutes)
    return np.where((seconds >= 0) & (seconds <= SECONDS_PER_DAY), seconds, np.nan)
