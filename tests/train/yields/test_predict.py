import pandas as pd
import pytest

from fieldcast_edge import runtime
from fieldcast_edge.answers import Answerer
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.yields.predict import predict_yield
from tests.support.task_samples import TEMPERATURE, YIELD, YIELD_PER_DEGREE, write_csv


@pytest.fixture
def model(yield_files):
    return runtime.load(yield_files["tflite"])


@pytest.mark.parametrize("model_format", ["tflite", "onnx"])
def test_what_if_recovers_the_temperature_effect(yield_files, yield_directory, model_format):
    model = runtime.load(yield_files[model_format])
    predictions = predict_yield(model, [yield_directory], ["+2 °C"])
    assert predictions["change"].mean() == pytest.approx(2 * YIELD_PER_DEGREE, abs=0.1)
    assert set(predictions["changed"]) == {TEMPERATURE}


def test_only_extrapolation_is_marked_as_outside_the_training_range(model, yield_directory):
    unchanged = predict_yield(model, [yield_directory])
    assert unchanged.query("Year < 2018")["outside_training_range"].mean() < 0.25
    warmer = predict_yield(model, [yield_directory], ["temperature=+9"])
    assert warmer["outside_training_range"].all()


@pytest.mark.parametrize(
    "expression", ["temperature=2", "temperature=+5%", "wind=+1", "rain=-2C", "+3"]
)
def test_invalid_what_if_is_rejected(model, yield_directory, expression):
    with pytest.raises(FieldcastError, match="--what-if"):
        predict_yield(model, [yield_directory], [expression])


def test_season_without_a_yield_matches_the_gateway(model, yield_directory, tmp_path):
    weather = pd.read_csv(yield_directory / "weather.csv")
    weather = weather.query("place == 'County 3' and Date > '2020'")
    predictions = predict_yield(model, [write_csv(weather, tmp_path)])
    series = weather.set_index("Date")[[TEMPERATURE, "rain_mm"]].to_dict()
    answer = Answerer(model).answer({"county": "county 3", "year": 2020, **series})
    assert predictions[["County", "Year"]].to_numpy().tolist() == [["County 3", 2020]]
    assert answer.prediction[YIELD] == pytest.approx(predictions[YIELD][0])


@pytest.mark.parametrize(
    ("overrides", "status", "reason"),
    [
        ({}, "doubtful", '"rain_mm" is missing'),
        ({"County": "Atlantis"}, "doubtful", 'has no rows of this crop in "Atlantis"'),
        ({"texture": "Peat"}, "doubtful", '"Peat", which is not in the training data'),
        ({TEMPERATURE: {"2021-04-05": 60}}, "doubtful", "only part of the season"),
        ({"Year": 2040}, "doubtful", "the trend is extrapolated"),
        ({"County": None}, "error", '"County" is missing'),
        ({"Year": "soon"}, "error", '"Year" is "soon"'),
        ({TEMPERATURE: 60}, "error", "must be 12 values"),
        ({TEMPERATURE: {"May": 60}}, "error", "not a date"),
    ],
)
def test_incomplete_record_gets_a_status_and_reason(model, overrides, status, reason):
    record = {"County": "County 3", "Year": 2021, TEMPERATURE: [60] * 12} | overrides
    answer = Answerer(model).answer(record)
    assert (answer.status, bool(answer.prediction)) == (status, status != "error")
    assert reason in answer.reason
