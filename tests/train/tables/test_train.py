import numpy as np
import pandas as pd
import pytest

from fieldcast_edge import runtime
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.fitting.splits import split_by_time
from fieldcast_train.tables.evaluate import evaluate_table
from fieldcast_train.tables.train import train_table
from tests.support.task_samples import LITRES, make_plot_table, write_csv


def test_large_numeric_target_does_not_dominate_class_target(table_result):
    scores = table_result.scores
    assert scores["RMSE"][LITRES, "network"] < 0.5 * scores["RMSE"][LITRES, "ridge regression"]
    assert scores["accuracy"]["grade", "network"] > 0.95


def test_report_has_both_baselines_and_a_chart_for_each_target(table_result):
    page = table_result.report.read_text()
    for text in ("the mean", "ridge regression", "logistic regression", "Chart: grade"):
        assert text in page


def test_evaluate_reproduces_the_held_out_scores(table_result, table_files, tmp_path):
    line_numbers = pd.read_csv(table_result.report.parent / "held-out.csv")["line"]
    path = write_csv(make_plot_table().iloc[line_numbers - 2], tmp_path)
    scores = evaluate_table(
        runtime.load(table_files["tflite"]), [path], tmp_path / "report.html"
    ).scores
    pd.testing.assert_frame_equal(scores, table_result.scores, rtol=0.02)


def test_dated_table_with_missing_targets_is_split_by_time_and_tuned(tmp_path):
    frame = make_plot_table(100).assign(day=pd.date_range("2020-01-01", periods=100, freq="7D"))
    frame.loc[::3, "grade"] = None
    path = write_csv(frame[::-1], tmp_path, date_format="%d/%m/%Y")
    result = train_table(path, [LITRES, "grade"], tmp_path / "run", tune=2, epochs=2)
    assert list(pd.read_csv(tmp_path / "run/held-out.csv")["line"]) == list(range(2, 22))
    assert result.manifest.training.examples == 80
    assert len(list((tmp_path / "run/tuning").glob("*/trial_*"))) == 2


def test_time_split_keeps_rows_with_equal_times_together():
    times = np.repeat([1.0, 2, 3], [5, 5, 90])
    assert [set(times[rows]) for rows in split_by_time(times, 0.16)] == [{1}, {2}, {3}]


@pytest.mark.parametrize(
    ("row_count", "target", "options", "message"),
    [
        (50, "gade", {}, 'Did you mean "grade"'),
        (10, "grade", {}, "10 rows have a target"),
        (200, "id", {}, "has 200 distinct values"),
        (50, "grade", {"split": "time"}, "no date column"),
        (50, "grade", {"name": "moisture"}, "--name"),
    ],
)
def test_invalid_table_or_option_is_rejected(row_count, target, options, message, tmp_path):
    path = write_csv(make_plot_table(row_count), tmp_path)
    with pytest.raises(FieldcastError, match=message):
        train_table(path, [target], tmp_path / "run", **options)
