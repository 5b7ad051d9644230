import json
import os
import re
import shlex
from pathlib import Path

import h5py
import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from sklearn.preprocessing import MaxAbsScaler, RobustScaler
from typer.testing import CliRunner

from fieldcast_edge import runtime
from fieldcast_edge.answers import Answerer
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.cli.app import build_app
from fieldcast_train.evaluating import evaluate
from fieldcast_train.importing.exporting import export_keras
from fieldcast_train.importing.models import load_keras_model
from fieldcast_train.predicting import predict
from tests.edge.daemon.helpers import (
    HOUR,
    SITE_CONFIG,
    START_TIME,
    get_payloads,
    send_reading,
    start_replay,
)
from tests.support.task_samples import write_csv

pytestmark = pytest.mark.usefixtures("export_without_worker")

GUIDE = Path(__file__).parents[3] / "docs/own-models.md"
INPUTS = ["pressure", "depth", "salinity", "slope"]
CLASSES = ["dry", "moist", "wet"]


@pytest.fixture(scope="module")
def guide_example(tmp_path_factory):
    """Run the guide's example in a directory. Return that, and the example's variables."""
    directory, variables, original_directory = tmp_path_factory.mktemp("guide"), {}, Path.cwd()
    example = GUIDE.read_text().partition("## Options")[0]
    os.chdir(directory)
    try:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", example, re.DOTALL):
            if language == "python":
                exec(code, variables)
            else:
                result = CliRunner().invoke(build_app(), shlex.split(code.replace("\\\n", ""))[1:])
                assert result.exit_code == 0, result.exception
    finally:
        os.chdir(original_directory)
    return directory, variables


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_dense_model_matches_keras_in_predict_and_evaluate(guide_example, suffix, tmp_path):
    directory, variables = guide_example
    assert variables["answer"].prediction == {"water_mm": pytest.approx(8, abs=0.5)}
    expected = variables["model"](variables["scaler"].transform(variables["inputs"]))[:, 0]
    rows = variables["rows"]
    path = write_csv(rows.assign(soil_moisture=rows["soil_moisture"] / 100), tmp_path)
    model_path = directory / f"models/table.{suffix}"
    np.testing.assert_allclose(predict(model_path, path)["water_mm"], expected, atol=0.15)
    assert evaluate(model_path, path, tmp_path / "report.html")["RMSE"].iloc[0] < 0.5


def test_dense_model_runs_on_each_reading(guide_example):
    directory, variables = guide_example
    config = f'{SITE_CONFIG}[gateway]\nmodels = "{directory / "models"}"\n'
    config += '[stations.north]\nweather_from = "mast"\n'
    with start_replay(config) as replay:
        messages = send_reading(replay, START_TIME, "mast", air_temperature=20)
        for hours in (1, 5):
            messages += send_reading(replay, START_TIME + hours * HOUR, soil_moisture=0.2)
        messages += replay.advance_to(START_TIME + 6 * HOUR)
    fresh, outdated = get_payloads(messages, "fieldcast/north/table/output")
    assert (fresh["status"], fresh["id"]) == ("ok", "2027-05-01T11:00:00Z")
    assert fresh["prediction"] == pytest.approx(variables["answer"].prediction)
    assert outdated["status"] == "doubtful"
    assert '"air_temperature" is missing' in outdated["reason"]
    assert not get_payloads(messages, "fieldcast/mast/table/output")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["soil_moisture"]}, "takes 2 inputs, but 1 are named"),
        ({"inputs": ["air_temperature", "soil_moisture"]}, "--inputs soil_moisture,air_temp"),
        ({"target": ["water_mm", "other"]}, "does not fit --target"),
        ({"target": ()}, "Pass --target"),
        ({"model_units": {"moisture": "%"}}, '"moisture" is not one of'),
        ({"model_units": {"soil_moisture": "degF"}}, "not a unit of soil_moisture"),
        ({"model_units": {}}, '--model-unit "soil_moisture=%"'),
    ],
)
def test_mismatch_is_named(guide_example, options, message, tmp_path):
    _, variables = guide_example
    rows = variables["rows"].assign(soil_moisture=lambda rows: rows["soil_moisture"] / 100, other=1)
    defaults = {"target": "water_mm", "model_units": {"soil_moisture": "%"}}
    with pytest.raises(FieldcastError, match=message):
        export_keras(
            variables["model"], rows, tmp_path, scaler=variables["scaler"], **defaults | options
        )
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def two_heads():
    """Rows, and `export_keras` arguments for a model with a regression head and a class head."""
    z = np.random.default_rng(0).normal(size=(600, 4))
    rows = pd.DataFrame(z * [800, 0.1, 3, 40] + [101_325, 1, 20, 300], columns=INPUTS)
    labels = np.digitize(z[:, 1], [-0.5, 0.5])
    rows["litres"], rows["state"] = (
        5000 + 900 * z[:, 0] + 300 * z[:, 3] ** 2,
        np.take(CLASSES, labels),
    )
    scaler, target_scaler = RobustScaler().fit(rows[INPUTS]), MaxAbsScaler().fit(rows[["litres"]])
    keras.utils.set_random_seed(0)
    inputs = keras.Input((4,))
    hidden = layers.Dense(32, "relu")(inputs)
    heads = [
        layers.Dense(3, "softmax", name="state")(hidden),
        layers.Dense(1, name="litres")(hidden),
    ]
    model = keras.Model(inputs, heads)
    model.compile(keras.optimizers.Adam(0.02), ["sparse_categorical_crossentropy", "mse"])
    targets = [labels, target_scaler.transform(rows[["litres"]])]
    model.fit(scaler.transform(rows[INPUTS]), targets, epochs=10, batch_size=64, verbose=0)
    return rows, {"model": model, "scaler": scaler, "target_scaler": target_scaler}


def test_regression_and_class_heads_match_keras(two_heads, tmp_path):
    rows, arguments = two_heads
    results = export_keras(data=rows, output=tmp_path, target=["litres", "state"], **arguments)
    probabilities, scaled = arguments["model"](arguments["scaler"].transform(rows[INPUTS][:1]))
    litres = arguments["target_scaler"].inverse_transform(scaled).item()
    for result in results:
        answer = Answerer(runtime.load(result.path)).answer(rows[INPUTS].iloc[0].to_dict())
        assert answer.prediction["litres"] == pytest.approx(litres, rel=1e-3)
        expected = dict(zip(CLASSES, np.asarray(probabilities)[0], strict=True))
        assert answer.probabilities["state"] == pytest.approx(expected, abs=1e-3)
        assert not result.warnings


def test_unsorted_class_order_is_detected(two_heads, tmp_path):
    rows, arguments = two_heads
    rows = rows.replace({"dry": "low", "moist": "medium", "wet": "high"})
    with pytest.raises(FieldcastError, match='--classes "state=low,medium,high"'):
        export_keras(data=rows, output=tmp_path, target=["litres", "state"], **arguments)


def test_convolution_attention_and_normalization_layers_match_keras(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(50, 10, (60, 6))
    rows = pd.DataFrame(values, columns=list("abcdef")).assign(y=rng.integers(2, size=60))
    keras.utils.set_random_seed(0)
    inputs = keras.Input((6,))
    x = layers.Normalization(mean=values.mean(0), variance=values.var(0))(inputs)
    x = layers.Conv1D(8, 2, activation="gelu")(layers.Reshape((6, 1))(x))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    x = layers.Bidirectional(layers.GRU(4))(layers.BatchNormalization()(x))
    x = layers.Dropout(0.5)(layers.Dense(8, "softplus")(x))
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(x))
    for result in export_keras(model, rows, tmp_path, target="y", quantize="float32"):
        probabilities = runtime.load(result.path).run(values)["y"]
        np.testing.assert_allclose(probabilities[:, 1:], model(values), atol=1e-4)


class Doubling(layers.Layer):
    def call(self, x):
        return 2 * x


@pytest.mark.parametrize("suffix", [None, "keras", "h5"])
@pytest.mark.parametrize(
    "create_layer",
    [
        lambda: Doubling(name="odd"),
        lambda: layers.Lambda(lambda x: 2 * x, name="odd"),
        lambda: layers.Discretization([0.0], name="odd"),
    ],
    ids=["custom", "Lambda", "Discretization"],
)
def test_unsupported_layer_is_named(create_layer, suffix, tmp_path):
    layer = create_layer()
    model = keras.Sequential([keras.Input((2,)), layer, layers.Dense(1)])
    if suffix:
        model.save(tmp_path / f"model.{suffix}")
    with pytest.raises(FieldcastError, match=rf'"odd" \({type(layer).__name__}\) is not supported'):
        load_keras_model(tmp_path / f"model.{suffix}" if suffix else model)


def test_recurrent_layer_saved_by_keras_2_loads(tmp_path):
    model = keras.Sequential([keras.Input((3, 1)), layers.LSTM(2)])
    model.save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["config"]["time_major"] = False
        file.attrs["model_config"] = json.dumps(config)
    inputs = np.ones((1, 3, 1))
    np.testing.assert_array_equal(load_keras_model(tmp_path / "model.h5")(inputs), model(inputs))
