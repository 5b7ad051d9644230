import numpy as np
import pytest

from fieldcast_edge.forecaster.metrics import get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from tests.edge.histories import MIDSUMMER_HOUR, make_history


def predict_from_last_hour(task, horizon, **series):
    history = make_history(MIDSUMMER_HOUR + 1, **series)
    return predict_persistence(history.windows(np.array([history.end - 1])), task, horizon)[0]


def test_moisture_median_is_last_value_and_band_widens():
    p10, p50, p90 = predict_from_last_hour("moisture", 72, soil_moisture=[0.3, 0.25, np.nan])
    assert p50 == pytest.approx(0.25)
    assert (np.diff(p90 - p10) > 0).all()


def test_moisture_band_covers_80_percent_of_random_walk():
    random_walk = 0.5 + np.random.default_rng(0).normal(0, 0.001, 20_000).cumsum()
    history = make_history(MIDSUMMER_HOUR + 1, soil_moisture=random_walk)
    origins = np.arange(history.start + 700, history.end - 72, 50)
    bands = predict_persistence(history.windows(origins), "moisture", 72)
    observed = get_observed_values(history, "moisture", origins, 72)
    is_covered = (bands[:, 0] <= observed) & (observed <= bands[:, 2])
    assert is_covered.mean() == pytest.approx(0.8, abs=0.06)


def test_irradiance_repeats_last_value_at_same_time_of_day():
    two_days = np.concatenate([np.arange(24), 100 + np.arange(24)]).astype(float)
    two_days[24 + 12] = np.nan
    _, p50, _ = predict_from_last_hour("irradiance", 24, irradiance=two_days)
    assert p50[10:14].tolist() == [110, 111, 12, 113]


def test_irradiance_without_history_follows_clear_sky():
    bands = predict_from_last_hour("irradiance", 24, irradiance=[0.0])
    assert bands[:, 0].tolist() == [0, 0, 0]
    assert 0 < bands[0, 11] < bands[1, 11] < bands[2, 11] < 1000
