import numpy as np
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.forecasting.evaluation.scores import score_forecasts
from tests.train.forecasting.synthetic import (
    NOISE_DEVIATION,
    START_HOUR,
    make_sine_history,
    predict_sine,
)


def test_scores_match_known_noise_level():
    scores = score_forecasts(predict_sine, [make_sine_history()], "moisture", 72).overall
    assert scores.mae == pytest.approx(NOISE_DEVIATION * np.sqrt(2 / np.pi), rel=0.05)
    assert scores.coverage == pytest.approx(0.8, abs=0.03)
    assert scores.ratio < 0.1


def test_sample_respects_station_start_and_covers_all_hours_of_day():
    histories = [make_sine_history(400), make_sine_history(400, "south")]
    start_hours = [START_HOUR, START_HOUR + 5000]
    scores = score_forecasts(predict_sine, histories, "moisture", 72, start_hours)
    assert scores.origins[scores.station_indices == 1].min() == START_HOUR + 5000
    assert len(scores.origins) <= 1502
    assert len(set(scores.origins % 24)) == 24


def test_importance_identifies_required_sensor():
    scores = score_forecasts(predict_sine, [make_sine_history()], "moisture", 72)
    importance = scores.compute_sensor_importance()
    assert importance.pop("air temperature") > 100
    assert importance == {"earlier soil moisture": 0, "pressure": 0}


def test_period_without_observations_raises_error():
    with pytest.raises(FieldcastError, match="nothing to score"):
        score_forecasts(predict_sine, [make_sine_history(3)], "moisture", 72, START_HOUR + 71)
