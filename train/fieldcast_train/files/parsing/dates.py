"""Date and time parsing, including detection of the day, month and year order.

A local time is the reading of the logger's clock, expressed as seconds since 1970-01-01 00:00 on
that clock. `assembly.clock_inference` converts local times to UTC.
"""

import re
import time
from dataclasses import dataclass, replace
from datetime import date
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import (
    IndexArray,
    StringArray,
    drop_nan,
    factorize_cells,
    sample_cells,
)
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.files.parsing.numbers import parse_numbers
from fieldcast_train.files.parsing.time_zones import parse_utc_offset
from fieldcast_train.options import DateOrder

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_EPOCH_SERIAL_DAY = 25_569  # 1970-01-01 as a spreadsheet serial date
_MONTH_PREFIXES = (
    "jan ene gen|feb fev|mar mrz mrt|apr abr avr|may mai mag mei|jun juin giu|jul juil lug"
    "|aug ago aou|sep set|oct okt ott out|nov|dec dez dic"
)
_MONTH_BY_PREFIX = {
    prefix: month
    for month, prefixes in enumerate(_MONTH_PREFIXES.split("|"), 1)
    for prefix in prefixes.split()
}
_DATE = re.compile(
    r"(?:[^\W\d]{2,9}\.?,? )?(?:\d{1,4}([-/.]) ?\d{1,2}\1 ?\d{1,4}|\d{4}年\d{1,2}月\d{1,2}"
    r"|\d{1,4}\.?[- /]?[^\W\d]{3,9}\.?[- /,]*\d{1,4}|[^\W\d]{3,9}\.? \d{1,2},? \d{4})(?!\d)"
)
_TIMESTAMP_PATTERN = (
    r"^(?P<date>[^:]*?)[T\s_,-]*(?P<time>[0-2]?\d:\d\d(?::\d\d)?)(?:[.,]\d+)?"
    r"\s*(?P<suffix>[^:]*(?::\d\d)?[^:]*)$"
)
# (pattern, replacement) pairs that rewrite other formats as a date followed by a time. They must
# be valid both in Python's `re` and in Arrow's RE2.
_FORMAT_REWRITES = (
    (r"^((?:19|20)\d\d[01]\d[0-3]\d[0-2]\d)$", r"\1:00"),
    (r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[:T _]?(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[:T _]?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5"),
    (r"^(\d\d?:[\d:]+(?: ?[AaPp][Mm])?),? (.*\d.*\d.*\d)$", r"\2 \1"),
    (r"^(\D+ \d\d?) (\d\d:[\d:]+)( [A-Z]+)? (\d{4})$", r"\1 \4 \2\3"),
    (r"^(\S{6,10} \d\d?)[.-](\d\d)[.-](\d\d)$", r"\1:\2:\3"),
    (r"^(\S{6,10} \d\d?)[.h](\d\d)$", r"\1:\2"),
    (r"^(\d{4}-\d\d-\d\d[T ]\d\d)(Z?)$", r"\1:00\2"),
)
_DATE_ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MAX_DISTINCT_SUFFIXES = 100


@dataclass(frozen=True, kw_only=True)
class ParsedTimes:
    """The timestamps of a column.

    Attributes:
        local_times: NaN where a cell is not a time.
        utc_offsets: Seconds east of UTC. NaN where a cell has no offset.
        notes: Inferences about the format, for the read report.
    """

    local_times: Doubles
    utc_offsets: Doubles
    notes: tuple[str, ...] = ()

    @classmethod
    def without_offsets(cls, local_times: Doubles, notes: tuple[str, ...] = ()) -> ParsedTimes:
        """Create timestamps that have no UTC offset."""
        return cls(local_times=local_times, utc_offsets=np.full(len(local_times), nan), notes=notes)


def is_date(cell: str) -> bool:
    """Return whether `cell` starts with a date that has a year, a month and a day."""
    match = _DATE.match(_rewrite_format(cell))
    if match and re.search(r"[^\W\dT年月]", match[0]):  # letters must name a month: not "1 plot 2"
        return not all(np.isnan(_parse_date(match[0], order)) for order in _DATE_ORDERS)
    return match is not None


def parse_timestamps(
    cells: StringArray,
    date_order: DateOrder | None,
    location: str,
    times_of_day: ParsedTimes | None = None,
) -> ParsedTimes:
    """Parse dates with an optional time and offset, Unix times, or spreadsheet serial dates.

    Args:
        date_order: The order of dates such as 01/02/24. None detects it from the rows.
        location: The file and column, for error messages.
        times_of_day: The time of day of each row, if a separate column holds it.

    Raises:
        FieldcastError: The date order is ambiguous, or the cells are numbers but not times.
    """
    sample = sample_cells(cells)
    for pattern, replacement in _FORMAT_REWRITES:
        if _majority_matches(sample, pattern):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
            sample = sample_cells(cells)
    if _majority_matches(sample, r"(?!(19|20)\d{6}$)\d+([.,]\d+)?([eE]\+?\d+)?$"):
        times = _parse_numeric_timestamps(cells, location)
        if times_of_day is None:
            return times
        return replace(times, local_times=times.local_times + times_of_day.local_times)

    split = _split_at_fixed_width(cells, sample) or _split_each_cell(cells)
    date_texts, text_indices, own_times_of_day = split
    times_of_day = times_of_day or own_times_of_day
    orders = [date_order] if date_order else list(_DATE_ORDERS)
    if all(re.match(r"\d{4}", text) for text in date_texts):
        orders = orders[:1]  # with a leading four-digit year, every order has the same result
    candidates: dict[DateOrder, Doubles] = {}
    for order in orders:
        days = np.array([_parse_date(text, order) for text in date_texts])[text_indices]
        candidates[order] = days * SECONDS_PER_DAY + times_of_day.local_times
    order, notes = _select_date_order(candidates, cells, location)
    return _repair_swapped_dates(replace(times_of_day, local_times=candidates[order], notes=notes))


def parse_times_of_day(cells: StringArray) -> ParsedTimes:
    """Parse a column of times such as "1:30 PM" into seconds since midnight."""
    return _parse_time_parts(pc.extract_regex(cells, _TIMESTAMP_PATTERN))


def combine_date_parts(year: Doubles, month: Doubles, day: Doubles) -> Doubles:
    """Return the start of each date in seconds since 1970, or NaN where the date is invalid."""
    compact_dates, date_indices = np.unique(
        np.nan_to_num(year * 10_000 + month * 100 + day), return_inverse=True
    )
    days = np.array([_parse_date(f"{compact:08.0f}", "ymd") for compact in compact_dates])
    return np.asarray(days * SECONDS_PER_DAY).take(date_indices)


def format_time(seconds: float) -> str:
    """Format seconds since 1970 as "2027-05-01 10:00", without a time zone."""
    return str(np.datetime64(int(seconds), "s"))[:16].replace("T", " ")


def format_date(seconds: float) -> str:
    """Format seconds since 1970 as "2027-05-01"."""
    return format_time(seconds)[:10]


def _split_each_cell(cells: StringArray) -> tuple[list[str], IndexArray, ParsedTimes]:
    """Return the distinct date texts, each cell's index into them, and the times of day."""
    parts = pc.extract_regex(cells, _TIMESTAMP_PATTERN)
    date_texts, text_indices = factorize_cells(pc.coalesce(pc.struct_field(parts, "date"), cells))
    return date_texts, text_indices, _parse_time_parts(parts)


def _split_at_fixed_width(
    cells: StringArray, sample: list[str]
) -> tuple[list[str], IndexArray, ParsedTimes] | None:
    """Do what `_split_each_cell` does, but match each distinct time of day only once.

    Returns:
        None unless all dates have the same width.
    """
    if not (match := re.match(_TIMESTAMP_PATTERN, sample[0])):
        return None
    width = len(match["date"])
    date_texts, date_indices = factorize_cells(pc.utf8_slice_codeunits(cells, 0, width))
    time_texts, time_indices = factorize_cells(pc.utf8_slice_codeunits(cells, width))
    time_cells = pa.array(time_texts, pa.string())
    is_time = pc.match_substring_regex(time_cells, r"^([T\s_,-]+[0-2]?\d:\d\d|$)")
    if not pc.all(is_time).as_py() or any(":" in text for text in date_texts):
        return None
    times = parse_times_of_day(time_cells)
    return (
        date_texts,
        date_indices,
        ParsedTimes(
            local_times=times.local_times[time_indices], utc_offsets=times.utc_offsets[time_indices]
        ),
    )


def _rewrite_format(cell: str) -> str:
    if len(cell) > 10 and not re.fullmatch(r"\d{11}|\d{13}|\d{15,}|\d+[.,]\d+", cell):
        for pattern, replacement in _FORMAT_REWRITES:
            cell = re.sub(pattern, replacement, cell[:80])
    return cell


def _majority_matches(sample: list[str], pattern: str) -> bool:
    """Return whether `pattern` matches most of the cells that contain a digit."""
    cells = [cell for cell in sample if re.search(r"\d", cell)]
    return sum(bool(re.match(pattern, cell)) for cell in cells) > len(cells) / 2


def _parse_numeric_timestamps(cells: StringArray, location: str) -> ParsedTimes:
    values = parse_numbers(cells).values
    median = float(np.nanmedian(values))
    if 15_000 < median < 80_000:
        local_times = np.round((values - _EPOCH_SERIAL_DAY) * SECONDS_PER_DAY)
        # Five decimals of a day resolve 0.9 s, an error that could move a row into the next hour.
        whole_minutes = np.round(local_times / 60) * 60
        if np.nanmax(np.abs(local_times - whole_minutes)) < 6:
            local_times = whole_minutes
        notes = ("timestamps are spreadsheet serial dates",)
        return _repair_swapped_dates(ParsedTimes.without_offsets(local_times, notes))
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if 3e8 < median / ticks_per_second < 4e9:
            return ParsedTimes(
                local_times=np.floor(values / ticks_per_second),
                utc_offsets=np.zeros(len(values)),
                notes=("timestamps are Unix times",),
            )
    raise FieldcastError(
        f'{location}: "{cells[0]}" is not a date or a Unix time. If a spreadsheet has rounded it, '
        "use the original file. If the time is in another column, pass --column time=HEADER."
    )


def _parse_date(text: str, order: DateOrder) -> float:
    """Return days since 1970, or NaN. A leading four-digit year or month name overrides `order`."""
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    fields = re.findall(r"\d+", text)
    named_months = [
        number
        for word in normalize_header(text).split()
        if (number := _MONTH_BY_PREFIX.get(word[:4]) or _MONTH_BY_PREFIX.get(word[:3]))
    ]
    if len(fields) == 2 and named_months:
        year, day = fields if len(fields[0]) == 4 else fields[::-1]
        month = str(named_months[-1])
    elif len(fields) != 3:
        return nan
    elif len(fields[0]) == 4 or (order == "ymd" and len(fields[2]) < 4):
        year, month, day = fields
    elif order == "dmy":
        day, month, year = fields
    elif order == "mdy":
        month, day, year = fields
    else:
        return nan
    try:
        full_year = int(year)
        if len(year) == 2:
            full_year += 2000 if full_year < 70 else 1900
        if not 1900 < full_year < 2200:
            return nan
        return date(full_year, int(month), int(day)).toordinal() - _EPOCH_ORDINAL
    except ValueError, OverflowError:
        return nan


def _parse_time_parts(parts: StringArray) -> ParsedTimes:
    """Convert the `time` and `suffix` groups of `_TIMESTAMP_PATTERN` to seconds since midnight."""
    time_texts, text_indices = factorize_cells(pc.struct_field(parts, "time").fill_null("0:00"))
    fields = np.array([[*map(int, text.split(":")), 0][:3] for text in time_texts]).reshape(-1, 3)
    is_valid = (fields <= (24, 59, 60)).all(axis=1)
    seconds = np.where(is_valid, fields @ (3600, 60, 1), nan)[text_indices]
    utc_offsets = np.full(len(seconds), nan)
    half_day = SECONDS_PER_DAY / 2
    suffixes, suffix_indices = factorize_cells(pc.struct_field(parts, "suffix").fill_null(""))
    for index, suffix in enumerate(suffixes):
        rows = suffix_indices == index if len(suffixes) > 1 else slice(None)
        if meridiem := re.match(r"([ap])\.?\s?(m\b\.?|$)\s*", suffix, re.IGNORECASE):
            seconds[rows] = seconds[rows] % half_day + (half_day if meridiem[1] in "pP" else 0)
        offset_text = suffix[meridiem.end() :] if meridiem else suffix
        if (offset := parse_utc_offset(offset_text)) is not None:
            utc_offsets[rows] = offset
        elif re.search(r"\d", offset_text) or index > _MAX_DISTINCT_SUFFIXES:
            seconds[rows] = nan
    return ParsedTimes(local_times=seconds, utc_offsets=utc_offsets)


def _compute_total_variation(local_times: Doubles) -> float:
    """Sum the absolute time differences between rows. The correct date order minimizes this."""
    return float(np.abs(np.diff(drop_nan(local_times))).sum())


def _select_date_order(
    candidates: dict[DateOrder, Doubles], cells: StringArray, location: str
) -> tuple[DateOrder, tuple[str, ...]]:
    """Return the order that parses most rows with the least total variation, and notes on it."""
    latest_plausible_time = time.time() + 2 * 366 * SECONDS_PER_DAY
    valid_counts = {
        order: int((times < latest_plausible_time).sum()) for order, times in candidates.items()
    }
    orders: list[DateOrder] = []
    for order, times in candidates.items():
        is_duplicate = any(
            np.array_equal(times, candidates[other], equal_nan=True) for other in orders
        )
        if valid_counts[order] == max(valid_counts.values()) and not is_duplicate:
            orders.append(order)
    orders.sort(key=lambda order: _compute_total_variation(candidates[order]))
    best = candidates[orders[0]]
    if len(orders) > 1:
        second_best = candidates[orders[1]]
        steps = np.abs(np.diff(best))
        # 01/02, 01/03 and 01/04 can be three days or three months. Sub-daily steps, or more than
        # twelve distinct times, make a smaller difference in variation conclusive.
        is_dense = len(np.unique(best)) > 12 or np.any((steps > 0) & (steps < SECONDS_PER_DAY))
        min_ratio = 3 if is_dense else 100
        if min_ratio * _compute_total_variation(best) >= _compute_total_variation(second_best):
            row = int(np.nanargmax(np.abs(best - second_best) > 0))
            choices = " or ".join(
                f"{format_date(candidates[order][row])} (--date-order {order})" for order in orders
            )
            raise FieldcastError(
                f'{location}: "{cells[row]}" could be {choices}. Pass the correct option.'
            )
    order_matters = any(
        not np.array_equal(best, times, equal_nan=True) for times in candidates.values()
    )
    starts_with_year = re.match(r"\d{4}", cells[int(np.argmin(np.isnan(best)))].as_py())
    if order_matters and not starts_with_year:
        return orders[0], (f"dates are {_DATE_ORDERS[orders[0]]}",)
    return orders[0], ()


def _repair_swapped_dates(times: ParsedTimes) -> ParsedTimes:
    """Undo the swap of day and month on days 1 to 12 by a program that expected the other order."""
    valid_times = drop_nan(times.local_times)
    days, day_indices = np.unique(valid_times // SECONDS_PER_DAY, return_inverse=True)
    dates = [date.fromordinal(int(np.clip(day, -25_000, 80_000)) + _EPOCH_ORDINAL) for day in days]
    shift_days = np.array(
        [(date(d.year, d.day, d.month) - d).days if d.day <= 12 else 0 for d in dates]
    )
    if np.count_nonzero(shift_days) < 2:
        return times
    swapped_times = valid_times + shift_days[day_indices] * SECONDS_PER_DAY
    # Sparse rows that are already in order, such as the first of each month, stay unchanged.
    steps = np.diff(valid_times)
    jumps_both_ways = steps.min() < -SECONDS_PER_DAY and steps.max() > SECONDS_PER_DAY
    day_boundary_steps = np.abs(np.diff(swapped_times))[np.diff(day_indices) != 0]
    if not (jumps_both_ways or np.median(day_boundary_steps) < SECONDS_PER_DAY / 4):
        return times
    if 3 * _compute_total_variation(swapped_times) > _compute_total_variation(valid_times):
        return times
    local_times = times.local_times.copy()
    local_times[~np.isnan(local_times)] = swapped_times
    note = "the row order shows that day and month were swapped on days 1 to 12; corrected"
    return replace(times, local_times=local_times, notes=(*times.notes, note))
