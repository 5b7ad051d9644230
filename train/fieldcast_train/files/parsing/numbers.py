"""Number parsing for any decimal mark, digit grouping, sign style and unit suffix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.parsing.arrays import IndexArray, StringArray, drop_nan, factorize_cells

_MISSING_VALUE = re.compile(
    r"[-–—?.*/]*|--?[.,]--?|n[./ ]?[ad]\.?|nan|nat|null|none|nil|unknown|unavailable|missing"
    r"|no data|[+-]?inf(inity)?|err(or)?|#[a-z/0]+[!?]?|#+",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"(?P<parenthesis>\()?(?P<sign>[+-])?[$€£¥]? ?"
    r"(?P<digits>\d(?:[\d.,'\u2019]| (?=\d{3}\b))*|[.,]\d+)"
    r"(?P<exponent>[eE][+-]?\d+)?(?P<trailing_minus>-)?(?(parenthesis)\))"
    r"(?P<unit> ?[%°$€£][A-Za-z ]{0,4}| [A-Za-zμ][A-Za-z0-9/^ -]{0,11})?"
)
# In 1,234 and 1.234 the mark is a thousands separator in one locale and a decimal mark in another.
_AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED_DIGITS = re.compile(r"\d{1,3}(?:[.,]\d{2,3})*[.,]\d{3}")
_MAX_NUMBER_LENGTH = 60


@dataclass(frozen=True, kw_only=True)
class ParsedNumbers:
    """The numeric content of a column.

    Attributes:
        values: One value per cell. NaN where the cell is missing or not a number.
        unit: The suffix that the cells carry, such as "°C".
        unparsed_rows: Cells that are neither a number nor a missing-value marker.
        ambiguous_rows: Cells such as 1,234 in a column that has no evidence of its decimal mark.
            Their comma is parsed as a decimal mark.
    """

    values: Doubles
    unit: str | None = None
    unparsed_rows: IndexArray = field(default_factory=lambda: np.empty(0, np.intp))
    ambiguous_rows: IndexArray = field(default_factory=lambda: np.empty(0, np.intp))


def is_missing(cell: str) -> bool:
    """Return whether `cell` is blank or a missing-value marker such as "n/a" or "#DIV/0!"."""
    return _MISSING_VALUE.fullmatch(cell) is not None


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number in any supported notation."""
    return _match_number(cell) is not None


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of most unambiguous cells, or None if there is no such cell."""
    votes = Counter(
        _get_unambiguous_mark(match["digits"]) for cell in cells if (match := _match_number(cell))
    )
    if votes[","] > votes["."]:
        return ","
    return "." if votes["."] else None


def parse_text_series(column: pd.Series[Any]) -> pd.Series[float]:
    """Parse a pandas column of text into floats, with NaN where a cell is not a number."""
    cells = pa.array(column.astype("str").fillna("").str.strip(), pa.string())
    return pd.Series(parse_numbers(cells).values, index=column.index, name=column.name)


def parse_numbers(cells: StringArray, table_decimal_mark: str | None = None) -> ParsedNumbers:
    """Parse a column of text cells.

    Args:
        table_decimal_mark: The decimal mark of the whole table. It applies if the column itself
            has no unambiguous cell.
    """
    if table_decimal_mark != ",":
        try:
            return ParsedNumbers(values=_cast_to_float(cells, pc.not_equal(cells, "")))
        except pa.ArrowInvalid:
            pass
    comma_cells, point_cells = (pc.filter(cells, pc.match_substring(cells, mark)) for mark in ",.")
    marked_cells = comma_cells if len(comma_cells) > len(point_cells) else point_cells
    mark = detect_decimal_mark(marked_cells[:2000].to_pylist()) or table_decimal_mark
    ambiguous_rows = np.empty(0, np.intp)
    if mark is None and len(comma_cells):
        mark = ","
        ambiguous_rows = np.flatnonzero(pc.match_substring_regex(cells, _AMBIGUOUS_NUMBER))
    mark = mark or "."
    is_simple = pc.match_substring_regex(cells, rf"^-?\d+([{mark}]\d+)?([eE][+-]?\d+)?$")
    values = _cast_to_float(
        pc.replace_substring(cells, ",", ".") if mark == "," else cells, is_simple
    )

    # Arrow has cast the simple cells. Each distinct text of the others is parsed once in Python.
    other_rows = np.flatnonzero(pc.invert(is_simple))
    texts, text_indices = factorize_cells(cells.take(other_rows))
    matches = [_match_number(text) for text in texts]
    unit = _detect_unit_suffix(matches, simple_values=values)
    text_values = np.array(
        [
            _convert_match(match, mark)
            if match and (not match["unit"] or match["unit"].strip() == unit)
            else nan
            for match in matches
        ]
    )
    is_unparsed = np.isnan(text_values) & ~np.array([is_missing(text) for text in texts], bool)
    values[other_rows] = text_values[text_indices]
    return ParsedNumbers(
        values=values,
        unit=unit,
        unparsed_rows=other_rows[is_unparsed[text_indices]],
        ambiguous_rows=ambiguous_rows,
    )


def _detect_unit_suffix(matches: list[re.Match[str] | None], simple_values: Doubles) -> str | None:
    """Return the most common suffix, unless so few cells have it that it must be a comment."""
    suffixes = Counter(match["unit"].strip() for match in matches if match and match["unit"])
    if not suffixes:
        return None
    suffix, count = suffixes.most_common(1)[0]
    return suffix if 2 * count >= len(np.unique(drop_nan(simple_values))) else None


def _cast_to_float(cells: StringArray, mask: Any) -> Doubles:
    """Cast the cells that the Arrow `mask` selects. The others, and infinities, become NaN."""
    if not pc.all(mask).as_py():
        cells = pc.if_else(mask, cells, "nan")
    values = np.asarray(pc.cast(cells, pa.float64()))
    return np.where(np.isinf(values), nan, values)


def _match_number(cell: str) -> re.Match[str] | None:
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))
    if match and max(map(match["digits"].count, ".,")) > 1:
        digits = match["digits"]
        integer_part = re.sub(r"(?<=\d{3})[.,]\d*$", "", digits)
        if not (_GROUPED_DIGITS.fullmatch(integer_part) or _GROUPED_DIGITS.fullmatch(digits)):
            return None  # a date or a version number, such as 12.09.2014
    return match


def _get_unambiguous_mark(digits: str) -> str | None:
    marks = re.findall(r"[.,]", digits)
    if not marks or re.match(_AMBIGUOUS_NUMBER, digits):
        return None
    if marks.count(marks[-1]) > 1:  # a repeated mark is the thousands separator
        return "." if marks[-1] == "," else ","
    return str(marks[-1])


def _convert_match(match: re.Match[str], default_mark: str) -> float:
    mark = _get_unambiguous_mark(match["digits"]) or default_mark
    digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
    value = float(digits + (match["exponent"] or ""))
    is_negative = match["parenthesis"] or match["trailing_minus"] or match["sign"] == "-"
    return -value if is_negative else value
