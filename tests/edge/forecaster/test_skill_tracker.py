from typing import NamedTuple

import numpy as np
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.forecaster.live_adjustment import adjust_forecast
from fieldcast_edge.forecaster.skill_tracker import SkillTracker
from tests.edge.histories import MIDSUMMER_HOUR as START_HOUR
from tests.edge.histories import make_history

LEAD_HOURS = np.arange(1, 73)
NOISE_STD = 0.004
NORMAL_QUANTILES = np.array([[-1.2816], [0], [1.2816]])  # p10, p50 and p90


class ForecastResult(NamedTuple):
    raw_bands: np.ndarray
    bands: np.ndarray
    fallback_reason: str | None


def compute_true_moisture(hours):
    return 0.25 + 0.05 * np.sin(hours * 2 * np.pi / 150)


def make_noisy_history(days):
    hours = START_HOUR + np.arange(days * 24)
    noise = np.random.default_rng(1).normal(0, NOISE_STD, len(hours))
    return make_history(START_HOUR, soil_moisture=compute_true_moisture(hours) + noise)


def make_model(bias=0.0, width_factor=1.0):
    """Return a function from origin to bands. With the defaults, the bands are exact."""
    offsets = bias + width_factor * NOISE_STD * NORMAL_QUANTILES
    return lambda origin: (compute_true_moisture(origin + LEAD_HOURS) + offsets).astype(np.float32)


def run_forecasts(tracker, history, model, days, model_id="moisture-1", sensor_ok=True):
    """Forecast at every hour of the range `days`."""
    results = []
    for origin in range(START_HOUR + days.start * 24, START_HOUR + days.stop * 24):
        windows, raw_bands = history.windows(np.array([origin])), model(origin)
        adjusted = adjust_forecast(
            tracker, windows, 0, raw_bands, model_id=model_id, sensor_ok=sensor_ok
        )
        results.append(ForecastResult(raw_bands, adjusted.bands, adjusted.fallback_reason))
    return results


@pytest.fixture
def tracker():
    return SkillTracker.create("north", "moisture")


def test_calibrated_model_is_not_adjusted(tracker):
    results = run_forecasts(tracker, make_noisy_history(60), make_model(), range(60))
    assert all(result.bands is result.raw_bands for result in results)
    assert all(result.fallback_reason is None for result in results)
    assert tracker.get_skill().ratio < 0.2
    assert tracker.get_skill().coverage == pytest.approx(0.8, abs=0.06)


def test_no_adjustment_before_one_week_is_scored(tracker):
    results = run_forecasts(tracker, make_noisy_history(9), make_model(bias=0.2), range(9))
    assert all(result.bands is result.raw_bands for result in results)


@pytest.mark.parametrize("width_factor", [0.25, 3])
def test_miscalibrated_bands_converge_to_80_percent_coverage(tracker, width_factor):
    history = make_noisy_history(153)
    results = run_forecasts(tracker, history, make_model(width_factor=width_factor), range(150))
    bands = np.array([result.bands for result in results[120 * 24 :]])
    origins = START_HOUR + np.arange(120 * 24, 150 * 24)
    observed = history.get_future_values(Quantity.SOIL_MOISTURE, origins, 72)
    is_covered = (bands[:, 0] <= observed) & (observed <= bands[:, 2])
    assert is_covered.mean() == pytest.approx(0.8, abs=0.05)


def test_biased_model_falls_back_to_persistence_and_recovers(tracker):
    history = make_noisy_history(70)
    result = run_forecasts(tracker, history, make_model(bias=0.15), range(14))[-1]
    assert "persistence" in result.fallback_reason
    assert result.bands[1] == pytest.approx(history.values[Quantity.SOIL_MOISTURE, 14 * 24 - 1])
    assert tracker.get_skill().fallback
    assert run_forecasts(tracker, history, make_model(), range(14, 40))[-1].fallback_reason is None


def test_new_model_resets_scores(tracker):
    history = make_noisy_history(15)
    run_forecasts(tracker, history, make_model(bias=0.15), range(14))
    results = run_forecasts(tracker, history, make_model(), range(14, 15), model_id="moisture-2")
    assert results[0].fallback_reason is None
    assert tracker.get_skill() is None


def test_missing_hours_and_sensor_faults_are_not_scored(tracker):
    history = make_noisy_history(20)
    run_forecasts(tracker, history, make_model(bias=0.15), range(10), sensor_ok=False)
    history.values[Quantity.SOIL_MOISTURE, 10 * 24 :] = np.nan
    run_forecasts(tracker, history, make_model(bias=0.15), range(10, 20))
    assert tracker.get_skill() is None


def test_moisture_rise_without_rain_is_not_scored(tracker):
    history = make_history(START_HOUR, soil_moisture=[0.2] * 40 + [0.35] * 104, rain=[0] * 144)
    run_forecasts(tracker, history, lambda _: np.full((3, 72), 0.2, np.float32), range(1))
    run_forecasts(tracker, history, make_model(), range(4, 5))
    assert tracker.get_skill().mae == 0


def test_unrecorded_forecast_leaves_tracker_unchanged(tracker):
    stored, windows = tracker.serialize(), make_noisy_history(1).windows(np.array([START_HOUR]))
    bands = make_model()(START_HOUR)
    adjusted = adjust_forecast(
        tracker, windows, 0, bands, model_id="a", sensor_ok=True, record=False
    )
    assert not adjusted.tracker_changed
    assert tracker.serialize() == stored


def test_serialization_preserves_state_in_under_1100_bytes(tracker):
    history, model = make_noisy_history(30), make_model(width_factor=0.2)
    run_forecasts(tracker, history, model, range(20))
    restored = SkillTracker.deserialize("north", "moisture", tracker.serialize())
    expected = run_forecasts(tracker, history, model, range(20, 30))[-1].bands
    actual = run_forecasts(restored, history, model, range(20, 30))[-1].bands
    np.testing.assert_array_equal(actual, expected)
    assert len(tracker.serialize()) < 1100


@pytest.mark.parametrize("stored", [None, b"", b"\xc1garbage", b"\x93\x63\xa8moisture\x01"])
def test_invalid_stored_state_gives_a_new_tracker(tracker, stored):
    assert SkillTracker.deserialize("north", "moisture", stored) == tracker
