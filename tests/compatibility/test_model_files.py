"""Model file 1, feature sets 1 and run directory 1, as release 0.1.0 wrote them."""

import json

import msgspec
import numpy as np
import pytest

from fieldcast_edge import runtime, table_csv
from fieldcast_edge.answers import Answerer
from fieldcast_edge.forecaster import Forecaster
from fieldcast_export.exporting import export
from fieldcast_export.run_directory import read_run

FORMATS = ["tflite", "onnx"]


@pytest.fixture(scope="module")
def expected(release_directory):
    """The inputs, predictions and decoded manifest of each model under release 0.1.0."""
    return json.loads((release_directory / "expected" / "models.json").read_bytes())


def assert_contains(actual, expected):
    """Assert that `actual` has all of `expected`. Later releases may add keys at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def assert_same_prediction(actual, expected):
    assert actual == {
        target: value if isinstance(value, str) else pytest.approx(value, rel=1e-3)
        for target, value in expected.items()
    }


def encode_as_json(value):
    return json.loads(msgspec.json.encode(value))


def compute_forecast(model_path, release_directory):
    [history] = table_csv.read(release_directory / "inputs" / "hourly.csv")
    windows = history.windows(np.array([history.end - 1]))
    return Forecaster(runtime.load(model_path)).predict(windows)[0]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("task", ["moisture", "irradiance", "table", "yield", "image"])
def test_manifest_decodes_and_check_input_verifies(release_directory, expected, task, suffix):
    model = runtime.load(release_directory / "models" / f"{task}.{suffix}")
    model.verify()
    assert_contains(encode_as_json(model.manifest), expected[task]["manifest"])


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(("task", "tolerance"), [("moisture", 5e-4), ("irradiance", 3)])
def test_forecast_equals_the_released_one(release_directory, expected, task, tolerance, suffix):
    bands = compute_forecast(release_directory / "models" / f"{task}.{suffix}", release_directory)
    np.testing.assert_allclose(bands, expected[task][suffix], atol=tolerance)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("task", ["table", "yield", "image"])
def test_prediction_equals_the_released_one(release_directory, expected, task, suffix):
    model = runtime.load(release_directory / "models" / f"{task}.{suffix}")
    image = (release_directory / "inputs" / "weed.png").read_bytes()
    answer = Answerer(model).answer(expected[task].get("record", image))
    assert answer.status == "ok"
    assert_same_prediction(answer.prediction, expected[task][suffix])


@pytest.mark.parametrize("task", ["irradiance", "table"])
def test_run_json_decodes_without_loss(release_directory, task):
    directory = release_directory / "runs" / task
    stored = json.loads((directory / "run.json").read_bytes())
    del stored["format"], stored["manifest"]["format"]
    assert_contains(encode_as_json(read_run(directory)), stored)


def test_run_directories_export_to_the_released_models(release_directory, expected, tmp_path):
    export([release_directory / "runs" / task for task in ("irradiance", "table")], tmp_path)

    bands = compute_forecast(tmp_path / "irradiance.tflite", release_directory)
    np.testing.assert_allclose(bands, expected["irradiance"]["tflite"], atol=3)
    answer = Answerer(runtime.load(tmp_path / "table.tflite")).answer(expected["table"]["record"])
    assert_same_prediction(answer.prediction, expected["table"]["tflite"])
