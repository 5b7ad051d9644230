"""Splits the lines of a CSV file into text columns and numeric columns, one chunk at a time."""

import csv
from collections.abc import Collection, Iterator, Sequence
from math import nan
from typing import Any, TextIO

import numpy as np
from msgspec import Struct

_CHUNK_CHARACTERS = 1 << 18
_BLANK = "+nan"  # stands for a blank cell, which np.loadtxt cannot parse as a number


class CsvLineError(ValueError):
    """An error in one line of a CSV file."""

    def __init__(self, line_number: int, message: str) -> None:
        super().__init__(message)
        self.line_number = line_number


class CsvChunk(Struct, frozen=True):
    """Consecutive rows, as a structured array with one field per column.

    A text field holds str, as written. A numeric field holds float64, with NaN for a blank cell.
    """

    rows: Any
    line_numbers: Sequence[int]


def iter_csv_chunks(
    file: TextIO, header: Sequence[str], text_columns: Collection[str], line_number: int
) -> Iterator[CsvChunk]:
    """Parse the rest of `file`, which must be opened with newline="". Blank rows are skipped.

    Args:
        text_columns: The columns that are not numeric.
        line_number: The number of lines that have been read already.

    Raises:
        CsvLineError: A row has the wrong number of cells, or text in a numeric column.
    """
    dtype = np.dtype([(name, object if name in text_columns else float) for name in header])
    while lines := file.readlines(_CHUNK_CHARACTERS):
        text = "".join(lines)
        if text.count('"') % 2:  # a quoted cell continues in the next chunk
            lines += file.readlines()
        rows = _parse_plain_rows(text, dtype)
        if rows is not None and len(rows) == len(lines):
            yield CsvChunk(rows, range(line_number + 1, line_number + 1 + len(lines)))
        else:
            yield _parse_rows(lines, dtype, line_number)
        line_number += len(lines)


def _parse_plain_rows(text: str, dtype: np.dtype[Any]) -> Any:
    """Parse with NumPy, which is five times as fast. Return None if `_parse_rows` is needed."""
    if '"' in text or _BLANK in text or text.startswith(",") or "\n," in text or text.isspace():
        return None
    text = text.replace("\r\n", "\n").replace(",,", f",{_BLANK},").replace(",,", f",{_BLANK},")
    if not dtype[-1].hasobject:
        text = text.replace(",\n", f",{_BLANK}\n")
    try:
        rows = np.loadtxt(text.split("\n"), dtype, comments=None, delimiter=",", ndmin=1)
    except ValueError:
        return None
    for name in dtype.names or ():
        if dtype[name].hasobject:
            rows[name][rows[name] == _BLANK] = ""
    return rows


def _parse_rows(lines: list[str], dtype: np.dtype[Any], first_line_number: int) -> CsvChunk:
    columns = [(name, dtype[name].hasobject) for name in dtype.names or ()]
    reader, rows, line_numbers = csv.reader(lines), [], []
    try:
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if len(cells) != len(columns):
                raise ValueError(f"{len(cells)} cells, but the header has {len(columns)}")
            rows.append(
                tuple(
                    cell if is_text else _parse_number(cell.strip(), name)
                    for cell, (name, is_text) in zip(cells, columns, strict=True)
                )
            )
            line_numbers.append(first_line_number + reader.line_num)
    except (ValueError, csv.Error) as error:
        raise CsvLineError(first_line_number + reader.line_num, str(error)) from None
    return CsvChunk(np.array(rows, dtype), line_numbers)


def _parse_number(text: str, column: str) -> float:
    try:
        return float(text) if text else nan
    except ValueError:
        raise ValueError(f'{column} "{text}" is not a number') from None
