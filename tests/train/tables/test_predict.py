import numpy as np
import pandas as pd
import pytest

from fieldcast_edge import runtime
from fieldcast_edge.answers import Answerer
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.tables.predict import predict_table
from tests.support.task_samples import LITRES, PLOT_RECORD, make_plot_table, write_csv


@pytest.fixture
def model(table_files):
    return runtime.load(table_files["tflite"])


@pytest.mark.parametrize("model_format", ["tflite", "onnx"])
def test_exported_model_predicts_new_rows(table_files, model_format, tmp_path):
    expected = make_plot_table(100, seed=1)
    path = write_csv(expected.drop(columns=[LITRES, "grade"]), tmp_path)
    predictions = predict_table(runtime.load(table_files[model_format]), [path])
    assert list(predictions["id"]) == list(expected["id"])
    assert np.abs(predictions[LITRES] - expected[LITRES]).mean() < 1500
    assert (predictions["grade"] == expected["grade"]).mean() > 0.93


def test_file_with_decimal_commas_matches_the_gateway(model, tmp_path):
    path = write_csv(pd.DataFrame([PLOT_RECORD] * 2), tmp_path, sep=";", decimal=",")
    predictions = predict_table(model, [path])
    answer = Answerer(model).answer(PLOT_RECORD)
    assert answer.status == "ok"
    assert answer.prediction == {LITRES: pytest.approx(predictions[LITRES][0]), "grade": "wet"}


def test_invalid_row_does_not_affect_other_rows(model, tmp_path):
    overrides = [{}, {"depth": "deep"}, {"soil": "Peat"}, {"depth": None}]
    path = write_csv(pd.DataFrame([PLOT_RECORD | override for override in overrides]), tmp_path)
    predictions = predict_table(model, [path])
    assert list(predictions[LITRES].notna()) == [True, False, True, True]
    assert '"deep"' in predictions["problem"][1]
    assert '"Peat"' in predictions["note"][2]
    assert '"depth" is missing' in predictions["note"][3]


def test_headers_match_despite_case_accents_and_column_options(model, tmp_path):
    record = {"Préssure": 101_325, "DEPTH ": 0.8, "Boden": "Clay"}
    path = write_csv(pd.DataFrame([record] * 2), tmp_path)
    predictions = predict_table(model, [path], columns={"soil": "Boden"})
    expected = Answerer(model).answer(PLOT_RECORD).prediction
    assert predictions[LITRES][0] == pytest.approx(expected[LITRES])
    assert Answerer(model).answer(record | {"S_oil": "Clay"}).prediction == expected


def test_file_without_an_input_column_is_rejected(model, tmp_path):
    path = write_csv(make_plot_table(30).rename(columns={"depth": "dept"}), tmp_path)
    with pytest.raises(FieldcastError, match=r'no column "depth"\. Did you mean "dept"'):
        predict_table(model, [path])
