"""Rejection of table rows that are incomplete or have no plausible timestamp."""

import numpy as np

from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.dates import format_time
from fieldcast_train.files.parsing.layout import TextTable
from fieldcast_train.files.parsing.numbers import is_number
from fieldcast_train.files.parsing.time_columns import TimeColumns

_MAX_INSPECTED_ROWS = 1000
_MIN_OUTLIER_SECONDS = 5 * 366 * SECONDS_PER_DAY


def select_valid_rows(table: TextTable, time_columns: TimeColumns) -> tuple[IndexArray, list[str]]:
    """Return the indices of the usable rows, and a note for each kind of skipped row.

    Raises:
        FieldcastError: Over 5 % of the rows hold numbers but no timestamp.
    """
    local_times = time_columns.times.local_times
    notes = _check_unparsed_timestamps(table, time_columns)
    if len(table.overlong_lines):
        notes.append(
            f"skipped {len(table.overlong_lines):,} rows with too many cells, first on line "
            f"{table.overlong_lines[0]}"
        )
    rows = np.flatnonzero(~np.isnan(local_times))
    if table.is_last_row_truncated and len(rows) > 1 and rows[-1] == table.row_count - 1:
        rows = rows[:-1]
        notes.append(f"skipped the truncated last row, line {table.line_numbers[-1]}")
    # A logger whose clock was reset restarts in 1970 or 2000.
    earliest, latest = np.quantile(local_times[rows], (0.03, 0.97), method="nearest")
    margin = max(_MIN_OUTLIER_SECONDS, latest - earliest)
    is_outlier = (local_times[rows] < earliest - margin) | (local_times[rows] > latest + margin)
    if is_outlier.any():
        first_row = rows[is_outlier][0]
        notes.append(
            f"skipped {is_outlier.sum():,} rows dated years from the others, first "
            f"{format_time(local_times[first_row])} on line {table.line_numbers[first_row]}"
        )
    return rows[~is_outlier], notes


def _check_unparsed_timestamps(table: TextTable, time_columns: TimeColumns) -> list[str]:
    """Report rows that hold numbers but no timestamp. Rows of text alone are comments."""
    unparsed_rows = np.flatnonzero(np.isnan(time_columns.times.local_times))
    inspected_rows = unparsed_rows[:_MAX_INSPECTED_ROWS]
    time_positions = {column.position for column in time_columns.columns}
    other_columns = [
        column.cells.take(inspected_rows).to_pylist()
        for column in table.columns
        if column.position not in time_positions
    ]
    data_rows = [
        int(row)
        for row, *cells in zip(inspected_rows, *other_columns, strict=True)
        if any(map(is_number, cells))
    ]
    has_no_timestamp = len(unparsed_rows) == table.row_count
    if not data_rows and not has_no_timestamp:
        return []
    first_row = data_rows[0] if data_rows else 0
    text = " ".join(column.cells[first_row].as_py() for column in time_columns.columns)
    line_number = table.line_numbers[first_row]
    count = len(data_rows) if len(unparsed_rows) <= _MAX_INSPECTED_ROWS else len(unparsed_rows)
    if has_no_timestamp or count > table.row_count / 20 + 2:
        raise FieldcastError(
            f'{table.location}, line {line_number}: "{text}" is not a timestamp, nor are '
            f"{max(count - 1, 0):,} more. Write timestamps like 2027-05-01 10:00, or check "
            "--date-order and --column time=HEADER."
        )
    return [f'skipped {count:,} rows without a timestamp, first "{text}" on line {line_number}']
