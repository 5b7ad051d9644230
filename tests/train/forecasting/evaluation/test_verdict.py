import re

import numpy as np
import pytest

from fieldcast_train.forecasting.evaluation.scores import score_forecasts
from fieldcast_train.forecasting.evaluation.verdict import decide_verdict
from tests.train.forecasting.synthetic import make_sine_history, predict_sine


def decide_against_starter(model_bias, starter_bias, days=60, **options):
    def make_predictor(bias):
        return lambda windows: predict_sine(windows) + np.float32(bias)

    scores = score_forecasts(make_predictor(model_bias), [make_sine_history(days)], "moisture", 72)
    scores = scores.add_alternative("the starter", scores.make_source(make_predictor(starter_bias)))
    return decide_verdict(scores, "the starter", **options)


def decide_against_persistence(*histories):
    return decide_verdict(score_forecasts(predict_sine, histories, "moisture", 72))


@pytest.mark.parametrize(
    ("model_bias", "starter_bias", "options", "headline", "tone"),
    [
        (0, 0.005, {}, "Better than the starter: over 60 days", "good"),
        (0.005, 0, {}, "No better than the starter", "bad"),  # although it beats persistence
        (0, 0, {"days": 4}, "No better than the starter: the two make the same", "bad"),
        (0, 0.005, {"days": 14}, "Too little data to tell", "doubtful"),
        (0, 0.005, {"has_model_seen": True}, "Too little data to tell", "doubtful"),
        (0.005, 0, {"has_model_seen": True}, "No better than the starter", "bad"),
        (0, 0.005, {"has_reference_seen": True}, "Better than the starter", "good"),
        (0.005, 0, {"has_reference_seen": True}, "Too little data to tell", "doubtful"),
    ],
)
def test_verdict_compares_with_reference(model_bias, starter_bias, options, headline, tone):
    verdict = decide_against_starter(model_bias, starter_bias, **options)
    assert verdict.text.startswith(headline)
    assert verdict.tone == tone


def test_model_that_beats_reference_but_not_persistence_is_not_green():
    verdict = decide_against_starter(0.1, 0.2)
    assert "does not beat persistence" in verdict.text
    assert verdict.tone == "doubtful"


def test_verdict_names_losing_station_and_wrong_coverage():
    south = make_sine_history(20, "south", offset=0.06)
    assert "persistence at south" in decide_against_persistence(make_sine_history(), south).text
    biased_text = decide_against_persistence(make_sine_history(offset=0.013)).text
    assert re.search(r"band covers \d% of observations", biased_text)
