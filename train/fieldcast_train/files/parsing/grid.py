"""Loading of files as grids of text cells: one per CSV, JSON or Parquet file, or per worksheet."""

import csv
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import batched, islice, zip_longest
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import python_calamine
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import IndexArray, StringArray
from fieldcast_train.files.parsing.json_rows import is_json, parse_json_rows

MAX_FILE_BYTES = 2**30  # after decompression
MAX_COLUMNS = 5000
MAX_CELLS = 200_000_000
HEADER_SEARCH_ROWS = 500

_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP (xlsx, ods) and OLE (xls)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = "\t;,| "
_PADDING_CHARACTERS = " \t\r\n\x00\x1a\xa0\ufeff\u200b\u202f\u3000"
_BATCH_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The cells of a file or worksheet, before the header is located.

    Attributes:
        location: The file and worksheet, for messages.
        columns: All of one length. Short rows are padded with empty cells.
        line_numbers: The line on which each row starts, counted from 1.
        cell_counts: The number of cells in each row before padding.
        delimiter: The delimiter of a text file. " " stands for any run of whitespace.
    """

    location: str
    columns: list[StringArray]
    line_numbers: IndexArray
    cell_counts: IndexArray
    delimiter: str | None = None
    sheet_name: str | None = None

    def get_rows(self, start: int, end: int) -> list[list[str]]:
        """Return the rows from index `start` up to, but not including, index `end`."""
        column_slices = (column[start:end].to_pylist() for column in self.columns)
        return [list(row) for row in zip(*column_slices, strict=True)]


def load_grids(path: Path) -> list[Grid]:
    """Load a file. Its content determines the format, since loggers write text files as .xls.

    Raises:
        FieldcastError: The file is empty, corrupt, in an unknown encoding, or over a size limit.
    """
    _check_file_size(path, path.stat().st_size)
    with path.open("rb") as file:
        magic = file.read(4)
    try:
        if magic == _PARQUET_MAGIC:
            return [_load_parquet(path)]
        if magic in _WORKBOOK_MAGICS:
            return _load_workbook(path)
    except (pa.ArrowException, python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise FieldcastError(
            f"{path}: not a readable workbook or Parquet file ({error}). If it is an archive, "
            "extract it; otherwise export it again."
        ) from None
    return [_load_text(path)]


def open_text(path: Path) -> TextIO:
    """Open a UTF-8, UTF-16 or Windows-1252 file, positioned after any byte-order mark.

    Raises:
        FieldcastError: The file is over the size limit, or in none of these encodings.
    """
    _check_file_size(path, path.stat().st_size)
    # A table is not prose, so the library's scoring of natural language is reduced to a minimum.
    match = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS
    ).best()
    if match is None:
        raise FieldcastError(f"{path}: not text in a known encoding. Save it as CSV UTF-8.")
    return path.open(encoding="utf_8_sig" if match.encoding == "utf_8" else match.encoding)


def _check_file_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise FieldcastError(f"{path}: holds over 1 GiB. Split it, for example by year.")


def _check_grid_size(location: str, row_count: int, column_count: int) -> None:
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise FieldcastError(
            f"{location}: over {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Split it, or "
            "export fewer columns."
        )


def _load_parquet(path: Path) -> Grid:
    file = parquet.ParquetFile(path)
    _check_grid_size(str(path), file.metadata.num_rows, file.metadata.num_columns)
    columns = []
    for field in file.schema_arrow:
        if not pa.types.is_nested(field.type):
            cells = pc.cast(file.read([field.name]).column(0), pa.string()).fill_null("")
            column = pa.chunked_array([[field.name], *cells.chunks])
            columns.append(pc.utf8_trim(column, _PADDING_CHARACTERS))
    line_numbers = np.arange(1, file.metadata.num_rows + 2)
    return Grid(
        location=str(path),
        columns=columns,
        line_numbers=line_numbers,
        cell_counts=np.full(len(line_numbers), len(columns)),
    )


def _load_workbook(path: Path) -> list[Grid]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_file_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        workbook = python_calamine.CalamineWorkbook.from_filelike(file)
    grids = []
    for metadata in workbook.sheets_metadata:
        if metadata.visible != python_calamine.SheetVisibleEnum.Visible:
            continue
        sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
        if sheet.height:
            location = f'{path}, sheet "{metadata.name}"'
            rows = (list(map(_format_cell, row)) for row in sheet.iter_rows())
            grids.append(_build_grid(location, rows, sheet_name=metadata.name))
    return grids


def _format_cell(value: object) -> str:
    """Return the text that a CSV export would hold for a typed value."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e19:
        return str(int(value))
    if isinstance(value, timedelta):  # calamine returns a time of 24:00 as a duration
        hours, minutes = divmod(round(value.total_seconds() / 60), 60)
        return f"{hours}:{minutes:02}"
    return "" if value is None else str(value)


def _load_text(path: Path) -> Grid:
    location = str(path)
    with open_text(path) as file:
        first_lines = [line for line in islice(file, HEADER_SEARCH_ROWS) if line.strip()]
        file.seek(0)
        if not first_lines:
            raise FieldcastError(f"{path}: the file is empty. Export it again.")
        if is_json(first_lines[0]):
            rows = parse_json_rows(file.read(), location)
            return _build_grid(location, (list(map(_format_cell, row)) for row in rows))
        try:
            delimiter = _detect_delimiter(first_lines)
            head = _build_grid(location, _split_lines(islice(file, HEADER_SEARCH_ROWS), delimiter))
            if grid := _append_regular_rows(head, path, file.encoding, delimiter):
                return grid
            file.seek(0)
            return _build_grid(location, _split_lines(file, delimiter), delimiter=delimiter)
        except csv.Error as error:
            raise FieldcastError(
                f"{path}: not a table ({error}). Look for a quote that is never closed."
            ) from None


def _append_regular_rows(head: Grid, path: Path, encoding: str, delimiter: str) -> Grid | None:
    """Parse the lines after `head` with Arrow, which is several times faster than `csv`.

    Returns:
        None unless each of those lines is one row, as wide as `head`, with no quote in a cell.
    """
    if delimiter == " " or len(head.line_numbers) < HEADER_SEARCH_ROWS:
        return None
    names = [str(index) for index in range(len(head.columns))]
    column_chunks = [column.chunks for column in head.columns]
    row_count = HEADER_SEARCH_ROWS
    try:
        with arrow_csv.open_csv(
            path,
            arrow_csv.ReadOptions(
                skip_rows=HEADER_SEARCH_ROWS,
                column_names=names,
                encoding=encoding.removesuffix("_sig"),
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as batches:
            for batch in batches:
                row_count += batch.num_rows
                _check_grid_size(head.location, row_count, len(names))
                for chunks, cells in zip(column_chunks, batch.columns, strict=True):
                    other_bytes = cells.buffers()[2].to_pybytes().translate(None, b"0123456789.,-")
                    if b'"' in other_bytes or b"\n" in other_bytes or b"\r" in other_bytes:
                        return None
                    chunks.append(
                        pc.utf8_trim(cells, _PADDING_CHARACTERS) if other_bytes else cells
                    )
    except pa.ArrowInvalid:
        return None
    return Grid(
        location=head.location,
        columns=[pa.chunked_array(chunks) for chunks in column_chunks],
        line_numbers=np.arange(1, row_count + 1),
        cell_counts=np.r_[head.cell_counts, np.full(row_count - HEADER_SEARCH_ROWS, len(names))],
        delimiter=delimiter,
    )


def _split_lines(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        return map(str.split, lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the best-scoring delimiter. csv.Sniffer fails on files that have a preamble."""
    scores = {delimiter: _score_delimiter(lines, delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ","


def _score_delimiter(lines: list[str], delimiter: str) -> float:
    """Count the rows of the most common width, discounted if cells hold another delimiter."""
    rows = [row for line in lines for row in _split_lines([line], delimiter) if len(row) > 1]
    if not rows:
        return 0
    width, row_count = Counter(map(len, rows)).most_common(1)[0]
    cells = [cell for row in rows if len(row) == width for cell in row]
    other_delimiters = ";\t," if delimiter == " " else ";\t"
    mixed_count = sum(any(other in cell for other in other_delimiters) for cell in cells)
    mixed_fraction = mixed_count / len(cells)
    if delimiter != " ":
        return row_count * (1 - mixed_fraction / 2)
    # Spaces also separate a date from its time, and words in prose.
    is_mostly_numeric = sum(cell[-1].isdigit() for cell in cells) > len(cells) / 2
    return 0.4 * row_count * (1 - mixed_fraction) if is_mostly_numeric else 0


def _build_grid(
    location: str,
    rows: Iterable[Sequence[str]],
    delimiter: str | None = None,
    sheet_name: str | None = None,
) -> Grid:
    """Transpose `rows` into Arrow columns, in batches that bound the Python strings in memory."""
    column_chunks: list[list[StringArray]] = []
    line_count_chunks = [np.empty(0, np.intp)]
    cell_counts: list[int] = []
    for batch in batched(rows, _BATCH_ROWS, strict=False):
        width, earlier_row_count = max(map(len, batch)), len(cell_counts)
        cell_counts += map(len, batch)
        _check_grid_size(location, len(cell_counts), max(width, len(column_chunks)))
        new_column_count = width - len(column_chunks)
        column_chunks += [[pa.repeat("", earlier_row_count)] for _ in range(new_column_count)]
        line_counts = np.ones(len(batch), np.intp)
        for chunks, texts in zip_longest(column_chunks, zip_longest(*batch, fillvalue="")):
            cells = pa.array(texts or [""] * len(batch), pa.string())
            if b"\n" in cells.buffers()[2].to_pybytes():  # a quoted cell spans several lines
                line_counts += np.asarray(pc.count_substring(cells, "\n"))
            chunks.append(pc.utf8_trim(cells, _PADDING_CHARACTERS))
        line_count_chunks.append(line_counts)
    line_counts = np.concatenate(line_count_chunks)
    return Grid(
        location=location,
        columns=[pa.chunked_array(chunks) for chunks in column_chunks],
        line_numbers=np.cumsum(line_counts) - line_counts + 1,
        cell_counts=np.array(cell_counts, np.intp),
        delimiter=delimiter,
        sheet_name=sheet_name,
    )
