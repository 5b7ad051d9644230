"""Parsing of record and table cells as numbers, dates and class labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from math import inf, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.payloads import format_value, parse_number

Column = Sequence[Any] | NDArray[Any]
Columns = Mapping[str, Column]

BLANK_LABEL_CODE = -1
UNKNOWN_LABEL_CODE = -2

_MAX_MAGNITUDE = 1e30  # leaves a margin below the float32 maximum
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_NAME_NOISE_PATTERN = re.compile(r"[\s_\-\u0300-\u036f]")
_INTEGER_PATTERN = re.compile(r"0*(\d+?)(?:\.0*)?")


class RowDiagnostics:
    """Warnings and errors by row index.

    Attributes:
        warnings: A row with warnings gets a prediction with the status "doubtful".
        errors: The first error of each row. Such a row gets no prediction.
    """

    def __init__(self) -> None:
        self.warnings: defaultdict[int, list[str]] = defaultdict(list)
        self.errors: dict[int, str] = {}

    def add_warning(self, mask: NDArray[np.bool_], message: str) -> None:
        """Add `message` to the warnings of each row where `mask` is true."""
        for row in mask.nonzero()[0].tolist():
            self.warnings[row].append(message)

    def add_error(self, rows: Iterable[int], message: str) -> None:
        """Set `message` as the error of each row index in `rows` that has no error yet."""
        for row in rows:
            self.errors.setdefault(int(row), message)


def is_blank(cell: object) -> bool:
    """Return True for None, NaN, and a string that is empty or only whitespace."""
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def format_label(cell: object) -> str:
    """Format a cell as a class label, collapsing whitespace. A blank cell gives an empty string."""
    if is_blank(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).split())


def normalize_label(cell: object) -> str:
    """Return the key that labels are compared by: "Sandy " equals "sandy", and 7 equals "007"."""
    label = format_label(cell).casefold()
    return match[1] if (match := _INTEGER_PATTERN.fullmatch(label)) else label


def normalize_name(name: object) -> str:
    """Return the key that column names are compared by: "Índice Solo" equals "indice_solo".

    Case, accents, spaces, underscores and hyphens are ignored.
    """
    decomposed = unicodedata.normalize("NFKD", normalize_label(name))
    return _NAME_NOISE_PATTERN.sub("", decomposed)


def encode_labels(column: Column, class_indices: Mapping[str, int]) -> NDArray[np.int64]:
    """Map each cell to its class index, to BLANK_LABEL_CODE, or to UNKNOWN_LABEL_CODE.

    Args:
        class_indices: Keyed by `normalize_label`.
    """
    labels = [cell if type(cell) is str else format_label(cell) for cell in column]
    code_by_label = {
        label: class_indices.get(normalize_label(label), UNKNOWN_LABEL_CODE)
        if label.strip()
        else BLANK_LABEL_CODE
        for label in set(labels)
    }
    return np.array([code_by_label[label] for label in labels], np.int64)


def parse_numbers(column: Column, name: str, diagnostics: RowDiagnostics) -> Doubles:
    """Parse the column `name` as numbers. A blank cell gives NaN.

    A non-numeric or excessively large cell also gives NaN, and adds an error to `diagnostics`.
    """
    if _is_float_array(column):
        values = np.array(column, np.float64)
    else:
        values = np.array([_parse_number_cell(cell) for cell in column], np.float64)
    for index in zip(*(np.abs(values) > _MAX_MAGNITUDE).nonzero(), strict=True):
        row = index[0]
        cell = column[row] if values.ndim == 1 else float(values[index])
        diagnostics.add_error(
            [row], f"{format_value(name)} is {format_value(cell)}, which is not a usable number"
        )
        values[index] = nan
    return values


def parse_dates(column: Column, name: str, diagnostics: RowDiagnostics) -> Doubles:
    """Parse the column `name` as ISO 8601 dates, and return days since 1970-01-01.

    A float array is assumed to hold such days already. A blank cell gives NaN. An invalid date
    also gives NaN, and adds an error to `diagnostics`.
    """
    if _is_float_array(column):
        return np.floor(np.asarray(column, np.float64))
    days = np.full(len(column), nan)
    for row, cell in enumerate(column):
        if not (text := format_label(cell)):
            continue
        try:
            days[row] = date.fromisoformat(re.split("[T ]", text)[0]).toordinal() - _EPOCH_ORDINAL
        except ValueError:
            diagnostics.add_error(
                [row], f"{format_value(name)} has {format_value(cell)}, not a date like 2027-05-01"
            )
    return days


def select_fields(record: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Return the non-null fields of `record` with these names, compared by `normalize_name`.

    A field that has the exact name of one input is not also used for another.
    """
    fields = {name: record.get(name) for name in names}
    if missing_names := [name for name in fields if name not in record]:
        other_fields = {
            normalize_name(name): value for name, value in record.items() if name not in fields
        }
        fields |= {name: other_fields.get(normalize_name(name)) for name in missing_names}
    return {name: value for name, value in fields.items() if value is not None}


def _is_float_array(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


def _parse_number_cell(cell: object) -> float:
    """Return NaN for a blank cell, and infinity for a non-numeric one."""
    if is_blank(cell):
        return nan
    value = float(cell) if isinstance(cell, float) else parse_number(cell)
    return inf if value is None else value
