import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.report import charts
from fieldcast_train.report.page import Section, Verdict, write_page

UNSAFE_TEXT = "<script>$a_{$ 水"  # HTML, invalid mathtext, and a glyph that Matplotlib lacks


def render_page(directory, *items):
    path = directory / "new" / "report.html"
    write_page(path, UNSAFE_TEXT, Verdict(UNSAFE_TEXT, "good"), [Section("Scores", items)])
    return path.read_text("utf-8")


def test_user_text_is_escaped_in_paragraphs_tables_and_charts(tmp_path):
    html = render_page(
        tmp_path,
        UNSAFE_TEXT,
        pd.DataFrame({UNSAFE_TEXT: [UNSAFE_TEXT]}, index=[UNSAFE_TEXT]),
        charts.plot_bars({UNSAFE_TEXT: 1.0, "b": -2.0}, UNSAFE_TEXT),
        charts.plot_confusion_matrix([[3, 0], [1, 5]], ["a", UNSAFE_TEXT]),
        charts.plot_predicted_vs_observed([1, 2, np.nan], [1, 3, 2], UNSAFE_TEXT),
    )
    assert "<script" not in html
    images = re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', html)
    assert len(images) == 3
    for image in images:
        assert UNSAFE_TEXT in "".join(ElementTree.fromstring(b64decode(image)).itertext())


def test_page_starts_with_verdict_and_is_self_contained(tmp_path):
    curves = LearningCurves(training=(2, 1), validation=(3, 2))
    html = render_page(tmp_path, charts.plot_learning_curves(curves))
    assert html.split("<body>")[1].lstrip().startswith('<p class="verdict good">')
    assert not re.search(r'href=|src="(?!data:)', html)


def test_floats_are_rounded_and_nan_is_blank(tmp_path):
    table = pd.DataFrame({"a": [0.0123456, 2903.4, np.nan], "year": [1, 2, 2018]})
    cells = re.findall(r"<td.*?>(.*?)</td>", render_page(tmp_path, table))
    assert cells == ["0.0123", "1", "2,903", "2", "", "2018"]


def test_empty_section_is_omitted(tmp_path):
    assert "Scores" not in render_page(tmp_path, charts.plot_learning_curves(LearningCurves()))
