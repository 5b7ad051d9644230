import numpy as np
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.forecasting.evaluation.charts import plot_missing_data
from fieldcast_train.forecasting.evaluation.report import (
    format_summary,
    select_example_rows,
    write_report,
)
from fieldcast_train.forecasting.evaluation.scores import score_forecasts
from fieldcast_train.forecasting.evaluation.verdict import decide_verdict
from tests.train.forecasting.synthetic import make_sine_history, predict_sine


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scored_hours", [2, 900])
def test_report_has_all_sections_for_any_sample_size(tmp_path, scored_hours):
    history = make_sine_history(name="<b>north")
    history.values[:, 100:220] = np.nan
    scores = score_forecasts(predict_sine, [history], "moisture", 72, history.end - scored_hours)
    curves = LearningCurves(training=(3, 2), validation=(3, 2.5), best_epoch=2)
    verdict = decide_verdict(scores)
    write_report(tmp_path / "report.html", scores, verdict, "moisture", curves)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert html.count("<h2>") == 6
    assert html.count("<img") >= 8
    assert "<td>&lt;b&gt;north</td>" in html
    assert '<td class="number">120</td>' in html  # the longest gap
    assert "persistence" in format_summary(scores, verdict)


def test_best_and_worst_examples_are_different_events():
    history = make_sine_history()
    history.values[Quantity.SOIL_MOISTURE, 700:800] += 0.2

    def predict_half_of_event(windows):
        hours = windows.origin[:, None, None] + np.arange(1, 73) - history.start
        return predict_sine(windows) + np.float32(0.1) * ((hours >= 700) & (hours < 800))

    scores = score_forecasts(predict_half_of_event, [history], "moisture", 72)
    rows = select_example_rows(scores)
    assert 700 - 72 <= scores.origins[rows["Largest error"]] - history.start < 800
    assert len(rows) == 3
    assert np.diff(np.sort(scores.origins[list(rows.values())])).min() > 4 * 72


@pytest.mark.parametrize("days", [1, 14, 400])
def test_every_date_tick_shows_its_own_date(days):
    figure = plot_missing_data(make_sine_history(days))
    figure.draw_without_rendering()
    axis = figure.axes[0].xaxis
    expected = np.floor(axis.get_ticklocs()).astype(int).astype("datetime64[D]").astype(str)
    assert [label.get_text()[:10] for label in axis.get_ticklabels()] == expected.tolist()
    assert not axis.get_offset_text().get_text()
