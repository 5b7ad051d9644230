"""Extraction of tables from a grid: named columns without comments, blanks or repeated headers."""

import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import IndexArray, StringArray
from fieldcast_train.files.parsing.grid import HEADER_SEARCH_ROWS, Grid
from fieldcast_train.files.parsing.header_detection import HeaderBlock, detect_header
from fieldcast_train.files.parsing.numbers import detect_decimal_mark, is_number


@dataclass(frozen=True, kw_only=True)
class TableColumn:
    """A column of a table.

    Attributes:
        name: The text of the header cell, which may be blank.
        position: The column number in the file, counted from 1.
        group_name: The text above the header cell, such as "Port 2", which may be blank.
        subheaders: The non-blank cells between the header and the data, such as the unit.
    """

    name: str
    cells: StringArray
    position: int
    group_name: str = ""
    subheaders: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The name used in messages and options: "Port 2 VWC", or "#3" for an unnamed column."""
        return f"{self.group_name} {self.name}".strip() or f"#{self.position}"


@dataclass(frozen=True, kw_only=True)
class TextTable:
    """A table whose cells are still text.

    Attributes:
        location: The file and worksheet, for messages.
        line_numbers: The line of each data row, counted from 1.
        preamble_rows: The titles and comments above the header.
        decimal_mark: None if no cell is evidence of one.
        overlong_lines: Lines with more cells than the header. They are not among the data rows.
        is_last_row_truncated: The last row, unlike the others, has fewer cells than the header.
    """

    location: str
    columns: list[TableColumn]
    line_numbers: IndexArray
    preamble_rows: list[list[str]] = field(default_factory=list)
    decimal_mark: str | None = None
    overlong_lines: IndexArray = field(default_factory=lambda: np.empty(0, np.intp))
    is_last_row_truncated: bool = False

    @property
    def row_count(self) -> int:
        """The number of data rows."""
        return len(self.line_numbers)

    def select_rows(self, rows: IndexArray) -> TextTable:
        """Return the table with only `rows`, which must be distinct and ascending."""
        if len(rows) == self.row_count:
            return self
        columns = [replace(column, cells=column.cells.take(rows)) for column in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])

    def check_overlong_lines(self, max_count: float = 0) -> None:
        """Raise FieldcastError if over `max_count` lines have more cells than the header."""
        if len(self.overlong_lines) > max_count:
            raise FieldcastError(
                f"{self.location}, line {self.overlong_lines[0]}: more cells than the header has. "
                "Quote any value that contains the delimiter, such as a decimal comma."
            )


def extract_tables(grid: Grid) -> list[TextTable]:
    """Return the tables of `grid`. A new table starts at each header row that differs.

    Raises:
        FieldcastError: A quote is never closed.
    """
    _check_quotes(grid)
    first_rows = grid.get_rows(0, HEADER_SEARCH_ROWS)
    header = detect_header(first_rows, len(grid.columns))
    decimal_mark = _detect_table_decimal_mark(first_rows[header.data_start :], grid.delimiter)
    headers = [header, *_find_later_headers(grid, header)]
    data_ends = [later.data_start - 1 for later in headers[1:]] + [len(grid.line_numbers)]
    return [
        _extract_table(grid, header, data_end, decimal_mark)
        for header, data_end in zip(headers, data_ends, strict=True)
    ]


def _detect_table_decimal_mark(rows: list[list[str]], delimiter: str | None) -> str | None:
    mark = detect_decimal_mark(cell for row in rows[:100] for cell in row)
    if mark is None and delimiter == ";":
        has_commas = any("," in cell and is_number(cell) for row in rows for cell in row)
        return "," if has_commas else None
    return mark


def _find_later_headers(grid: Grid, first_header: HeaderBlock) -> list[HeaderBlock]:
    """Return the rows that repeat a date column's name and differ from the header before them."""
    if not first_header.date_column_names:
        return []
    start, date_names = first_header.data_start, pa.array(first_header.date_column_names)
    is_header = reduce(pc.or_, (pc.is_in(cells[start:], date_names) for cells in grid.columns))
    headers = [first_header]
    for index in (start + np.flatnonzero(is_header)).tolist():
        [names] = grid.get_rows(index, index + 1)
        if names != headers[-1].names:
            headers.append(
                replace(
                    first_header,
                    row_index=index,
                    data_start=index + 1,
                    names=names,
                    group_names=[""] * len(names),
                    subheader_rows=[],
                )
            )
    return headers[1:]


def _extract_table(
    grid: Grid, header: HeaderBlock, data_end: int, decimal_mark: str | None
) -> TextTable:
    rows = slice(header.data_start, data_end)
    columns = [
        TableColumn(
            name=_clean_name(header.names[index]),
            cells=cells[rows],
            position=index + 1,
            group_name=_clean_name(header.group_names[index]),
            subheaders=tuple(row[index] for row in header.subheader_rows if row[index]),
        )
        for index, cells in enumerate(grid.columns)
    ]
    table = TextTable(
        location=grid.location,
        columns=columns,
        line_numbers=grid.line_numbers[rows],
        preamble_rows=header.preamble_rows,
        decimal_mark=decimal_mark,
    )
    header_width = len(columns) if header.row_index is None else grid.cell_counts[header.row_index]
    return _remove_non_data(table, extra_cell_counts=grid.cell_counts[rows] - header_width)


def _clean_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _remove_non_data(table: TextTable, extra_cell_counts: IndexArray) -> TextTable:
    """Remove blank rows, comments, repeated headers, and annotations beside the table.

    Args:
        extra_cell_counts: Each row's number of cells minus that of the header.
    """
    columns = table.columns
    is_filled = np.array([np.asarray(pc.not_equal(column.cells, "")) for column in columns], bool)
    is_comment = pc.match_substring_regex(columns[0].cells, r"^(# |#$|#[a-z]{4}|```)")
    is_data = is_filled.any(axis=0) & ~np.asarray(is_comment, bool)
    named_columns = [column for column in columns if column.name]
    if len(named_columns) > 1:
        is_header = pc.and_(*(pc.equal(column.cells, column.name) for column in named_columns[:2]))
        is_data &= ~np.asarray(is_header, bool)
    header_width = max(
        (column.position for column in columns if column.name or column.group_name),
        default=len(columns),
    )
    is_overlong = is_data & (extra_cell_counts > 0) & is_filled[header_width:].any(axis=0)
    is_data &= ~is_overlong
    # An unnamed column beyond the header is data only if most rows fill it.
    data_columns = [
        column
        for column, filled_count in zip(columns, (is_filled & is_data).sum(axis=1), strict=True)
        if column.name
        or filled_count > (table.row_count / 2 if column.position > header_width else 0)
    ]
    is_short = extra_cell_counts[is_data] < 0
    is_truncated = len(is_short) > 1 and bool(is_short[-1]) and bool(is_short[:-1].mean() < 0.01)
    return replace(
        table,
        columns=data_columns,
        overlong_lines=table.line_numbers[is_overlong],
        is_last_row_truncated=is_truncated,
    ).select_rows(np.flatnonzero(is_data))


def _check_quotes(grid: Grid) -> None:
    """Raise if a multi-line cell contains data rows, which an unclosed quote causes."""
    if grid.delimiter is None or len(grid.columns) < 2:
        return
    multiline_rows = np.flatnonzero(np.diff(grid.line_numbers) > 1)[:100].tolist()
    min_delimiter_count = max(2, len(grid.columns) - 1)
    for index in (*multiline_rows, len(grid.line_numbers) - 1):
        for cell in grid.get_rows(index, index + 1)[0]:
            later_lines = cell.partition("\n")[2]
            has_number = re.search(rf"{re.escape(grid.delimiter)}-?\d", later_lines)
            if has_number and later_lines.count(grid.delimiter) >= min_delimiter_count:
                raise FieldcastError(
                    f"{grid.location}, line {grid.line_numbers[index]}: a quote is never closed. "
                    "Add the closing quote."
                )
