"""Detection of the header rows and the first data row, below any titles and comments."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from fieldcast_train.files.parsing.dates import is_date
from fieldcast_train.files.parsing.normalization import TIME_KEYWORDS, is_unit, normalize_header
from fieldcast_train.files.parsing.numbers import is_missing, is_number

type CellType = Literal["date", "number", "text"]
type ColumnTypes = dict[int, CellType]  # by column index; empty columns are absent


@dataclass(frozen=True, kw_only=True)
class HeaderBlock:
    """The rows above a table's data.

    Attributes:
        row_index: The row that holds the column names. None if the table has no header.
        data_start: The index of the first data row.
        names: One per column, "" where the header cell is blank.
        group_names: One per column, from a row above the names. "" where none applies.
        subheader_rows: The rows between the names and the data, which hold units or statistics.
        preamble_rows: All other rows above the data.
        date_column_names: The names of the columns that hold dates.
    """

    row_index: int | None
    data_start: int
    names: list[str]
    group_names: list[str]
    subheader_rows: list[list[str]]
    preamble_rows: list[list[str]]
    date_column_names: list[str]


def detect_header(rows: list[list[str]], column_count: int) -> HeaderBlock:
    """Locate the header among the first `rows` of a grid."""
    column_types = _infer_column_types(rows)
    data_start = _find_first_data_row(rows, column_types)
    row_index = _find_header_row(rows[:data_start], column_types)
    if row_index is None and "date" not in column_types.values():
        # Column names such as 2019 look like data.
        row_index, data_start = data_start, data_start + 1
    names, subheader_rows = [""] * column_count, []
    if row_index is not None:
        names = [re.sub(r"^#+\s*(?=\w)", "", rows[row_index][0]), *rows[row_index][1:]]
        data_start = next(
            (i for i in range(row_index + 1, data_start) if _is_data_row(rows[i], column_types)),
            data_start,
        )
        subheader_rows = [row for row in rows[row_index + 1 : data_start] if not _is_comment(row)]
    return HeaderBlock(
        row_index=row_index,
        data_start=data_start,
        names=names,
        group_names=_find_group_names(rows[: row_index or 0], names),
        subheader_rows=subheader_rows,
        preamble_rows=[
            row
            for index, row in enumerate(rows[:data_start])
            if index != row_index and row not in subheader_rows
        ],
        date_column_names=[
            names[column] for column in _get_date_columns(column_types) if names[column]
        ],
    )


def _is_comment(row: list[str]) -> bool:
    """Exclude spreadsheet errors (#N/A), numbered items (#1) and a column named "#"."""
    has_prefix = re.match(r"#(?![A-Z/0]+[!?]$|N/A$|\d)|```|sep=", row[0]) is not None
    return has_prefix and (row[0] != "#" or not any(row[1:]))


def _classify_cell(cell: str) -> CellType | None:
    if is_missing(cell):
        return None
    if is_date(cell):
        return "date"
    return "number" if is_number(cell) else "text"


def _count_filled_cells(row: list[str]) -> int:
    return sum(map(bool, row))


def _get_content_rows(rows: list[list[str]]) -> list[int]:
    return [index for index, row in enumerate(rows) if any(row) and not _is_comment(row)]


def _get_date_columns(column_types: ColumnTypes) -> list[int]:
    return [column for column, cell_type in column_types.items() if cell_type == "date"]


def _infer_column_types(rows: list[list[str]]) -> ColumnTypes:
    """Return the most common cell type of each column in the last rows."""
    content_rows = [rows[index] for index in _get_content_rows(rows)]
    # Rows with a date take precedence. Otherwise a long legend would outvote a short table.
    dated_rows = [
        row for row in content_rows if _count_filled_cells(row) > 1 and any(map(is_date, row))
    ]
    candidates = dated_rows if len(dated_rows) > max(1, len(content_rows) // 10) else content_rows
    sample = candidates[len(candidates) // 2 :][-40:]
    column_types: ColumnTypes = {}
    for column, cells in enumerate(zip(*sample, strict=True)):
        if votes := Counter(filter(None, map(_classify_cell, cells))):
            column_types[column] = votes.most_common(1)[0][0]
    return column_types


def _find_first_data_row(rows: list[list[str]], column_types: ColumnTypes) -> int:
    """Return the first row that matches `column_types` and is followed by a row with values."""
    indices = _get_content_rows(rows)
    if not indices:
        return 0
    if any(cell_type != "text" for cell_type in column_types.values()):
        for index, next_index in zip(indices, [*indices[1:], None], strict=True):
            if _matches_types(rows[index], column_types) and (
                next_index is None or _has_values(rows[next_index], column_types)
            ):
                return index
    # The types give no evidence, so the first row of nearly full width is the header.
    return 1 + max(indices, key=lambda i: min(_count_filled_cells(rows[i]), len(column_types) - 1))


def _matches_types(row: list[str], column_types: ColumnTypes) -> bool:
    pairs = [
        (expected, _classify_cell(row[column]))
        for column, expected in column_types.items()
        if expected != "text"
    ]
    mismatch_count = sum(actual not in (expected, None) for expected, actual in pairs)
    if "date" in column_types.values():
        return ("date", "date") in pairs and mismatch_count < len(pairs) / 2
    return sum(expected == actual for expected, actual in pairs) > mismatch_count


def _has_values(row: list[str], column_types: ColumnTypes) -> bool:
    return not _is_comment(row) and any(
        _classify_cell(row[column]) in ("date", "number")
        and row[column] != "1"  # the unit of a dimensionless quantity
        for column, cell_type in column_types.items()
        if cell_type != "text"
    )


def _is_data_row(row: list[str], column_types: ColumnTypes) -> bool:
    """Distinguish data from a row of units, which has no other text in a text column."""
    if _has_values(row, column_types):
        return True
    if "date" in column_types.values() or _is_comment(row):
        return False
    return not all(
        is_unit(row[column])
        for column, cell_type in column_types.items()
        if cell_type == "text" and _classify_cell(row[column])
    )


def _find_header_row(rows: list[list[str]], column_types: ColumnTypes) -> int | None:
    """Return the row that most resembles a list of names. The later row wins a tie."""
    scores = [_score_header_row(row, column_types) for row in rows]
    best = max(reversed(range(len(rows))), key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] > 0.3 else None


def _score_header_row(row: list[str], column_types: ColumnTypes) -> float:
    texts = [row[column] for column in column_types if _classify_cell(row[column]) == "text"]
    distinct_names = {text for text in texts if not is_unit(text)}
    year_count = sum(bool(re.fullmatch(r"(19|20)\d\d", row[column])) for column in column_types)
    score = (len(texts) + len(distinct_names) + 2 * year_count) / (2 * len(column_types) or 1)
    date_headers = (normalize_header(row[column]) for column in _get_date_columns(column_types))
    if any(map(TIME_KEYWORDS.search, date_headers)):
        score += 0.4
    if _is_comment(row):
        is_prose = any(cell.count(" ") > 5 for cell in row)
        score -= 1.2 if is_prose else 0.2
    if not year_count and _has_values(row, column_types):
        score -= 0.5
    return score


def _find_group_names(rows_above: list[list[str]], names: list[str]) -> list[str]:
    """Return names from a row above the header, for columns with a blank or repeated name."""
    group_row = None
    for row in reversed([row for row in rows_above if any(row)][-3:]):
        if _is_comment(row) or not any(row[1:]) or row[0] == "TOA5":
            break
        group_row = row
    if group_row is None:
        return [""] * len(names)
    has_repeated_names = max(Counter(filter(None, names)).values(), default=0) > 1
    # A merged cell has its text in the first of its columns only.
    has_merged_cells = _count_filled_cells(group_row) < 0.7 * len(group_row)
    group_names, current_group = [], ""
    for cell, name in zip(group_row, names, strict=True):
        if cell or not has_merged_cells:
            current_group = cell
        if not name:
            group_names.append(cell)
        elif has_repeated_names and not TIME_KEYWORDS.search(normalize_header(name)):
            group_names.append(current_group)
        else:
            group_names.append("")
    return group_names
