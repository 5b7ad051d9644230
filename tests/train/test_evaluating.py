import numpy as np
import pandas as pd
import pytest

from fieldcast_edge import runtime
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.retention import index_to_tension
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.evaluating import evaluate
from fieldcast_train.predicting import predict
from tests.support.station import write_table
from tests.support.task_samples import make_plot_table, write_csv
from tests.train.forecasting.synthetic import (
    IRRADIANCE_STARTER,
    MOISTURE_STARTER,
    load_starter_with_training,
    make_weekly_rain_history,
)


def test_scores_match_those_computed_from_predict_output(tmp_path):
    history = make_weekly_rain_history(20)
    table_path = write_table(history, tmp_path / "field.csv")
    scores = evaluate(MOISTURE_STARTER, table_path, tmp_path / "report.html").loc["north"]
    rows = predict(MOISTURE_STARTER, table_path)
    times = pd.to_datetime(np.arange(history.start, history.end), unit="h", utc=True)
    moisture = pd.Series(history.values[Quantity.SOIL_MOISTURE], times)
    observed, at_origin = (moisture.reindex(rows[name]).to_numpy() for name in ("time", "origin"))
    assert scores.mae == pytest.approx(np.nanmean(abs(rows.p50 - observed)), rel=0.01)
    assert scores.baseline_mae == pytest.approx(np.nanmean(abs(at_origin - observed)), rel=1e-4)
    assert "that of persistence" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("days", "expected"), [(45, "forecasts from 2024-07-21"), (31, "seen some of those days")]
)
def test_training_period_is_excluded_or_overlap_is_reported(tmp_path, monkeypatch, days, expected):
    model = load_starter_with_training(
        start="2024-01-01", end="2024-07-20", latitude=45.0, longitude=0.0
    )
    monkeypatch.setattr(runtime, "load", lambda path: model)
    table_path, log_lines = write_table(make_weekly_rain_history(days), tmp_path / "field.csv"), []
    evaluate(MOISTURE_STARTER, table_path, tmp_path / "report.html", say=log_lines.append)
    assert expected in " ".join(" ".join(log_lines).split())


def test_model_compared_with_itself_is_no_better(tmp_path):
    table_path, log_lines = write_table(make_weekly_rain_history(), tmp_path / "field.csv"), []
    report_path = tmp_path / "report.html"
    scores = evaluate(
        MOISTURE_STARTER, table_path, report_path, compare=MOISTURE_STARTER, say=log_lines.append
    )
    assert scores.reference_ratio["north"] == 1
    assert "No better than moisture-" in log_lines[-2]
    assert 'class="verdict bad"' in report_path.read_text("utf-8")


def test_compare_rejects_model_of_another_task(tmp_path):
    with pytest.raises(FieldcastError, match="its task is irradiance, not moisture"):
        evaluate(MOISTURE_STARTER, "field.csv", tmp_path / "r.html", compare=IRRADIANCE_STARTER)


def test_default_report_names_are_distinct_and_latest_is_copied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "fieldcast_train.forecasting.evaluation.evaluate.write_report",
        lambda path, scores, *_: path.write_text(scores.histories[0].station),
    )
    for station in ("north", "south", "north"):
        (tmp_path / station).mkdir(exist_ok=True)
        history = make_weekly_rain_history(2, station)
        evaluate(MOISTURE_STARTER, write_table(history, tmp_path / station / "field.csv"))
    reports = tmp_path.glob("moisture-*-field-*-report.html")
    assert sorted(path.read_text() for path in reports) == ["north", "south"]
    assert (tmp_path / "moisture-report.html").read_text() == "north"


def test_tension_probe_is_predicted_and_scored_in_kpa(tmp_path):
    history = make_weekly_rain_history()
    tension = index_to_tension(history.values[Quantity.SOIL_MOISTURE] + 0.45).astype(float).round(1)
    times = pd.to_datetime(np.arange(history.start, history.end), unit="h", utc=True)
    table = {"time": times, "soil_tension (kPa)": tension, "latitude": 45, "longitude": 0}
    pd.DataFrame(table).to_csv(table_path := tmp_path / "field.csv", index=False)
    rows, log_lines = predict(MOISTURE_STARTER, table_path), []
    [scores] = evaluate(
        MOISTURE_STARTER, table_path, tmp_path / "report.html", say=log_lines.append
    ).itertuples()
    assert ((rows.p10 <= rows.p50) & (rows.p50 <= rows.p90)).all()
    assert rows.p50[50 * 72] == pytest.approx(tension[51], rel=0.05)
    observed = pd.Series(tension, times).reindex(rows.time).to_numpy()
    assert scores.mae == pytest.approx(np.nanmean(abs(rows.p50 - observed)), rel=0.01)
    assert "pinball loss, kPa" in log_lines[-2]


@pytest.mark.parametrize("task", ["table", "yield", "image"])
def test_compare_scores_both_formats_of_a_row_model_on_the_same_rows(task, request, tmp_path):
    paths, log_lines = request.getfixturevalue(f"{task}_files"), []
    if task == "table":
        files = write_csv(make_plot_table(), tmp_path)
    else:
        files = request.getfixturevalue(f"{task}_directory")
    report_path = tmp_path / "report.html"
    scores = evaluate(
        paths["tflite"], files, report_path, compare=paths["onnx"], say=log_lines.append
    )
    manifest = runtime.load(paths["onnx"]).manifest
    for _, target_scores in scores.droplevel("target").groupby(scores.index.get_level_values(0)):
        np.testing.assert_allclose(target_scores.loc[manifest.id], target_scores.iloc[0], rtol=0.05)
    assert f"for {manifest.id} (ratio" in log_lines[0]
    assert "Better than" not in log_lines[0]
    has_curves = "<h2>Training</h2>" in report_path.read_text("utf-8")
    assert has_curves == bool(manifest.training.training_losses)
    assert has_curves or task == "yield"  # A yield model may be linear, and so have no epochs.
