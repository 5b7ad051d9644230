import shutil

import numpy as np
import pandas as pd
import pytest

from fieldcast_edge import runtime
from fieldcast_train.yields.evaluate import RECENT_BASELINE, TREND_BASELINE, evaluate_yield
from fieldcast_train.yields.train import train_yield
from tests.support.task_samples import TEMPERATURE, YIELD, make_yearly_table, write_csv


def test_model_uses_weather_and_excludes_post_harvest_columns(yield_result):
    rmse, manifest = yield_result.scores["RMSE"][YIELD], yield_result.manifest
    assert rmse.iloc[0] < 0.2 < 0.4 < rmse[TREND_BASELINE]
    inputs = {spec.name: spec for spec in manifest.inputs}
    assert (inputs[TEMPERATURE].unit, inputs[TEMPERATURE].size) == ("degC", 12)
    assert inputs["texture"].size == 3
    assert not {"Production", "Harvested area"} & inputs.keys()
    assert (manifest.training.end, manifest.outputs[0].unit) == ("2017", "t/ha")


def test_recent_baseline_is_the_mean_of_the_last_three_years(yield_result, yield_directory):
    harvests = pd.read_csv(yield_directory / "harvests.csv")
    yields = harvests.pivot(index="Year", columns="County")[YIELD]
    residuals = yields.loc[2018:] - yields.loc[2015:2017].mean()
    expected = np.sqrt((residuals**2).mean(axis=None))
    assert yield_result.scores["RMSE"][YIELD, RECENT_BASELINE] == pytest.approx(expected, abs=1e-3)


def test_report_has_every_section(yield_result):
    page = yield_result.report.read_text()
    for title in ("Permutation importance", "Yield by temperature band", "Attention", "Training"):
        assert f"Chart: {title}" in page
    assert "Multiple linear regression" in page
    assert "R²" in page


def test_evaluate_scores_the_years_after_training(
    yield_result, yield_files, yield_directory, tmp_path
):
    model = runtime.load(yield_files["tflite"])
    scores = evaluate_yield(model, [yield_directory], tmp_path / "report.html").scores
    pd.testing.assert_frame_equal(scores, yield_result.scores.loc[scores.index], rtol=0.02)


def test_test_years_do_not_leak_into_the_model(yield_result, yield_directory, tmp_path):
    directory = shutil.copytree(yield_directory, tmp_path / "data")
    harvests = pd.read_csv(directory / "harvests.csv")
    harvests.loc[harvests["Year"] >= 2018, YIELD] *= 3
    harvests.to_csv(directory / "harvests.csv", index=False)
    selected_model = yield_result.manifest.training.network
    result = train_yield(directory, tmp_path / "run", model=[selected_model], epochs=3)
    assert result.manifest.preprocessing == yield_result.manifest.preprocessing


def test_recurrent_model_trains_on_yearly_columns_with_all_years(tmp_path):
    path = write_csv(make_yearly_table(), tmp_path)
    result = train_yield(path, tmp_path, model=["gru"], epochs=2, all_years=True)
    assert (result.manifest.training.network, result.manifest.training.end) == ("gru", "2014")
