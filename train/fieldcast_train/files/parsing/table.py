"""Reading of a general table, such as crop yields, into a pandas data frame."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.csv_escape import unescape_formula
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import factorize_cells
from fieldcast_train.files.parsing.grid import load_grids
from fieldcast_train.files.parsing.layout import TableColumn, TextTable, extract_tables
from fieldcast_train.files.parsing.numbers import is_number, parse_numbers

# Fewer markers than in a numeric column, because "none" and "unknown" can be categories.
_MISSING_TEXTS = {"", "?", "-", "--", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_MISSING_VALUE_CODES = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -99_999.0)
_SUMMARY_LABEL = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt|totale|average|mean|mittelwert|m[eé]dia):?",
    re.IGNORECASE,
)


def read_table(path: str | Path, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or JSON file, or the largest worksheet of a workbook.

    Titles above the table, and totals and comments below it, are skipped.

    Args:
        text_columns: Columns to keep as text, whatever they contain. Case is ignored.

    Returns:
        A frame indexed by line number. A column whose cells are all numbers or missing is float64,
        and any other is str. Missing values are NaN.

    Raises:
        FieldcastError: The file is not exactly one table with unique column names, or a number's
            decimal mark is ambiguous.
    """
    table = _load_largest_table(Path(path))
    text_names = {name.casefold() for name in text_columns}
    name_counts = Counter(column.name for column in table.columns)
    data: dict[str, pd.Series[str] | Doubles] = {}
    for column in table.columns:
        if column.name or column.group_name:
            name = unescape_formula(column.name if name_counts[column.name] == 1 else column.label)
        else:
            name = f"Unnamed: {column.position - 1}"  # as pandas names it
        if name in data:
            raise FieldcastError(f'{table.location}: two columns are named "{name}". Rename one.')
        if name.casefold() in text_names:
            data[name] = _parse_text_column(table, column, missing_texts={""})
        elif (values := _parse_numeric_column(table, column)) is not None:
            data[name] = values
        else:
            data[name] = _parse_text_column(table, column, _MISSING_TEXTS)
    return pd.DataFrame(data, index=pd.Index(table.line_numbers))


def _load_largest_table(path: Path) -> TextTable:
    tables = max(
        map(extract_tables, load_grids(path)),
        key=lambda tables: tables[0].row_count * len(tables[0].columns),
        default=[],
    )
    if not tables or not (tables[0].row_count or len(tables[0].overlong_lines)):
        raise FieldcastError(f"{path}: no rows of data. Export it again.")
    table = tables[0]
    table.check_overlong_lines()
    if len(tables) > 1:
        raise FieldcastError(
            f"{table.location}: a second, different header follows line {table.line_numbers[-1]}. "
            "Save each table in its own file."
        )
    if not any(column.name for column in table.columns):
        raise FieldcastError(
            f"{table.location}: no header. Add a first row that names the columns."
        )
    return _remove_footer(table)


def _parse_text_column(
    table: TextTable, column: TableColumn, missing_texts: Collection[str]
) -> pd.Series[str]:
    texts, text_indices = factorize_cells(column.cells)
    values = [
        None if text in missing_texts else unicodedata.normalize("NFC", unescape_formula(text))
        for text in texts
    ]
    return pd.Series(np.array(values, object)[text_indices], table.line_numbers, "str")


def _parse_numeric_column(table: TextTable, column: TableColumn) -> Doubles | None:
    """Return the column's values, or None if any cell is text."""
    numbers = parse_numbers(column.cells, table.decimal_mark)
    if len(numbers.unparsed_rows):
        return None
    if len(numbers.ambiguous_rows):
        row = int(numbers.ambiguous_rows[0])
        raise FieldcastError(
            f'{table.location}, line {table.line_numbers[row]}, column "{column.label}": the comma '
            f'in "{column.cells[row]}" could be a decimal mark or a thousands separator. Save the '
            "file with decimal points and no thousands separators."
        )
    values = numbers.values
    is_code = np.isin(values, _MISSING_VALUE_CODES)
    if not (values[~is_code] < -500).any():  # among other large negative values, -999 is real
        values[is_code] = np.nan
    return values


def _remove_footer(table: TextTable) -> TextTable:
    """Remove totals and comments below the data."""
    end = table.row_count
    while end > 1 and len(table.columns) > 1:
        row = [column.cells[end - 1].as_py() for column in table.columns]
        texts = [cell for cell in row if cell and not is_number(cell)]
        is_comment = len(row) > 2 and texts == row[:1] and " " in row[0] and not any(row[1:])
        is_summary = len(texts) == 1 and _SUMMARY_LABEL.fullmatch(texts[0])
        if not (is_comment or is_summary):
            break
        end -= 1
    return table.select_rows(np.arange(end))
