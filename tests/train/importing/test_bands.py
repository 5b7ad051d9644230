import numpy as np
import pytest

from fieldcast_train.importing.bands import ResidualBands


def make_forecasts(seed):
    """Return forecasts, and observations whose error grows with both the level and the lead."""
    rng = np.random.default_rng(seed)
    predicted = rng.uniform(0, 800, (3000, 6))
    noise = rng.normal(size=predicted.shape) * (5 + 0.05 * predicted) * np.arange(1, 7)
    return predicted, predicted + noise


def test_band_covers_80_percent_at_each_lead_and_level():
    bands = ResidualBands.fit(*make_forecasts(seed=0), max_levels=8)
    predicted, observed = make_forecasts(seed=1)
    low, median, high = bands(predicted).transpose(1, 0, 2)
    is_covered = (low <= observed) & (observed <= high)
    np.testing.assert_array_equal(median, predicted)
    assert is_covered.mean(axis=0) == pytest.approx([0.8] * 6, abs=0.03)
    assert is_covered[predicted < 200].mean() == pytest.approx(0.8, abs=0.03)
    assert is_covered[predicted > 600].mean() == pytest.approx(0.8, abs=0.03)
