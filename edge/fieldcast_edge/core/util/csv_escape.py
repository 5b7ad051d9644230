"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes are part of the match, which makes the escaping reversible.
_FORMULA_PATTERN = re.compile(r"'*(?:\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) else text


def unescape_formula(cell: str) -> str:
    """Reverse `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell
