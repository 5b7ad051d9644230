"""A self-contained HTML report: a verdict, then sections of text, tables and figures.

Column, class and station names are user input. The template escapes them, and figures are embedded
through <img>, in which a browser runs no script.
"""

import warnings
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Literal

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

Item = str | pd.DataFrame | Figure

_CSS_PIXELS_PER_INCH = 96


@dataclass(frozen=True)
class Verdict:
    """The conclusion at the top of a report. `tone` selects its color."""

    text: str
    tone: Literal["good", "doubtful", "bad"]


@dataclass(frozen=True)
class Section:
    """Paragraphs, tables and figures under one heading. Items that are None are skipped."""

    title: str
    items: Sequence[Item | None]


def write_page(path: Path, title: str, verdict: Verdict, sections: Sequence[Section]) -> None:
    """Write the report to `path`, creating its parent directories.

    Empty sections are skipped. A table's index is shown as its first column unless it is a
    RangeIndex.
    """
    template = jinja2.Template(
        files(__package__).joinpath("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rendered_sections = []
    for section in sections:
        blocks = [_build_block(item, section.title) for item in section.items if item is not None]
        if blocks:
            rendered_sections.append((section.title, blocks))
    html = template.render(title=title, verdict=verdict, sections=rendered_sections)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, "utf-8")


def format_cell(value: object) -> str:
    """Format a table cell. Floats get three significant digits, or no decimals from 100 up.

    None and NaN become the empty string.
    """
    if isinstance(value, float | np.floating):
        number = float(value)
        if np.isnan(number):
            return ""
        return f"{number:,.0f}" if abs(number) >= 100 else f"{number:#.3g}".rstrip(".")
    return "" if value is None else str(value)


def _build_block(item: Item, description: str) -> dict[str, object]:
    """Convert `item` to the variables of one block in page.html."""
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, pd.DataFrame):
        table = item
        if not isinstance(item.index, pd.RangeIndex):
            index_names = [name or "" for name in item.index.names]
            table = item.reset_index(names=index_names, allow_duplicates=True)
        return {
            "header": [str(name) for name in table.columns],
            "is_numeric": [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes],
            "rows": [list(map(format_cell, row)) for row in table.itertuples(index=False)],
        }
    return {
        "image": b64encode(_render_svg(item)).decode(),
        "description": description,
        "width": round(item.get_figwidth() * _CSS_PIXELS_PER_INCH),
    }


def _render_svg(figure: Figure) -> bytes:
    # A "$" in a column name must not start mathtext. Text is written as text, not as glyph paths,
    # because the browser has fonts for scripts that Matplotlib lacks.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    buffer = BytesIO()
    svg_settings = matplotlib.rc_context(
        {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "fieldcast"}
    )
    with svg_settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
