"""Column lookup and conversion for the data frames that `read_table` returns."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldcast_edge.answers.cells import (
    Column,
    RowDiagnostics,
    format_label,
    normalize_label,
    normalize_name,
)
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing import dates, numbers
from fieldcast_train.options import DateOrder

_DATE_HEADER = re.compile(r"(?i)(^|[\W_])(date|time|datetime|timestamp|datum|data|fecha)($|[\W_])")
_ROW_NUMBER_HEADER = re.compile(r"(?i)unnamed: \d+|id|index|row|no\.?|nr\.?|#|.*[ _]id")
# The fraction of cells that must parse for a column to count as numeric, or as dates.
_MIN_PARSED_FRACTION = 0.8


def format_names(names: Iterable[object], max_count: int = 30) -> str:
    """Join up to `max_count` names for a message, as in "a, b and 3 more". No names is "none"."""
    texts = [str(name) for name in names]
    joined = ", ".join(texts[:max_count]) or "none"
    return f"{joined} and {len(texts) - max_count} more" if len(texts) > max_count else joined


def match_header(frame: pd.DataFrame, name: str) -> str | None:
    """Return the header of `frame` that equals `name`, or None.

    Case is ignored. Accents and separators are ignored too, if only one header then matches.
    """
    if name in frame:
        return name
    key = normalize_label(name)
    if matches := [header for header in frame.columns if normalize_label(header) == key]:
        return matches[0]
    key = normalize_name(name)
    matches = [header for header in frame.columns if normalize_name(header) == key]
    return matches[0] if len(matches) == 1 else None


def find_column(frame: pd.DataFrame, name: str, path: Path) -> str:
    """Return the header of `frame` that matches `name`.

    Raises:
        FieldcastError: There is none. The message names `path` and the closest header.
    """
    if header := match_header(frame, name):
        return header
    matches = get_close_matches(name, list(frame.columns), 1)
    hint = f'Did you mean "{matches[0]}"?' if matches else f"It has {format_names(frame.columns)}."
    raise FieldcastError(f'{path}: has no column "{name}". {hint}')


def collect_classes(column: Iterable[object]) -> dict[str, str]:
    """Map each distinct normalized label to its first spelling.

    Blank cells are skipped. Text sorts alphabetically, followed by integers in numeric order.
    """
    spellings: dict[str, str] = {}
    for cell in dict.fromkeys(column):
        spellings.setdefault(normalize_label(cell), format_label(cell))
    spellings.pop("", None)
    keys = sorted(spellings, key=lambda key: (len(key) if key.isdigit() else 0, key))
    return {key: spellings[key] for key in keys}


def check_model_name(name: str) -> None:
    """Raise FieldcastError unless `name` is a valid topic level and not a forecast task."""
    if not is_valid_name(name) or name.casefold() in ("moisture", "irradiance"):
        raise FieldcastError(f"--name must be {NAME_RULE}, and not moisture or irradiance.")


def is_row_number_column(frame: pd.DataFrame, header: str) -> bool:
    """Return whether the column is named like an identifier and has no repeated value."""
    return bool(_ROW_NUMBER_HEADER.fullmatch(header)) and frame[header].is_unique


def is_date_column(column: pd.Series[Any]) -> bool:
    """Return whether `column` holds dates. Numbers count only under a header such as "date"."""
    sample = column.dropna().iloc[:: max(len(column) // 50, 1)]
    if sample.empty:
        return False
    if column.dtype.kind == "f":
        is_compact_date = sample.between(1900_01_01, 2200_01_01).all()
        is_unix_time = sample.between(3e8, 4e12).all()
        return bool(_DATE_HEADER.search(str(column.name)) and (is_compact_date or is_unix_time))
    return bool(np.mean([dates.is_date(cell) for cell in sample]) > _MIN_PARSED_FRACTION)


def parse_date_column(column: pd.Series[Any], date_order: DateOrder | None, path: Path) -> Doubles:
    """Return days since 1970, with the time of day as a fraction. NaN marks a non-date.

    Raises:
        FieldcastError: `date_order` is None and the order is ambiguous.
    """
    return parse_time_column(column, date_order, path).local_times / SECONDS_PER_DAY


def parse_time_column(
    column: pd.Series[Any], date_order: DateOrder | None, path: Path
) -> dates.ParsedTimes:
    """Parse like `parse_date_column`, but return seconds and UTC offsets."""
    value_indices, distinct_values = pd.factorize(column)
    if not len(distinct_values):
        return dates.ParsedTimes.without_offsets(np.full(len(column), np.nan))
    texts = pa.array([*map(format_label, distinct_values), ""], pa.string())
    cells = texts.take(np.where(value_indices < 0, len(distinct_values), value_indices))
    return dates.parse_timestamps(cells, date_order, f'{path}, column "{column.name}"')


def parse_numeric_column(column: pd.Series[Any]) -> pd.Series[float] | None:
    """Return the column as floats, with NaN for text. Return None if 20 % or more is text."""
    if column.dtype.kind == "f":
        return column
    parsed = numbers.parse_text_series(column)
    return parsed if parsed.count() > _MIN_PARSED_FRACTION * column.count() else None


def describe_unparsed_cells(
    column: pd.Series[Any], parsed: pd.Series[float], path: Path
) -> list[str]:
    """Return one note on the cells that `parse_numeric_column` turned into NaN, or no note."""
    unparsed = column[parsed.isna() & column.notna()]
    if unparsed.empty:
        return []
    return [
        f'{path.name}, column "{column.name}": {len(unparsed):,} non-numeric cells count as '
        f'missing, such as "{unparsed.iloc[0]}" on line {unparsed.index[0]}.'
    ]


def make_numeric_cells(column: pd.Series[Any]) -> Column:
    """Convert `column` for an encoder. Non-numeric cells stay text, so that it rejects the row."""
    if column.dtype.kind == "f":
        return column.to_numpy()
    parsed = numbers.parse_text_series(column)
    is_unparsed = parsed.isna() & ~column.fillna("").map(numbers.is_missing)
    return list(parsed.astype(object).mask(is_unparsed, column))


def add_diagnostic_columns(
    frame: pd.DataFrame, diagnostics: RowDiagnostics, prediction_columns: list[str]
) -> pd.DataFrame:
    """Add `note` and `problem` columns to `frame`, in place, if any row has a warning or an error.

    The `prediction_columns` of a row with an error are set to NaN.
    """
    errors = diagnostics.errors
    frame.loc[list(errors), prediction_columns] = np.nan
    warnings = {
        row: "; ".join(messages)
        for row, messages in diagnostics.warnings.items()
        if messages and row not in errors
    }
    for name, texts in (("note", warnings), ("problem", errors)):
        if texts:
            frame.insert(frame.shape[1], name, pd.Series(texts, dtype="str"), allow_duplicates=True)
    return frame
