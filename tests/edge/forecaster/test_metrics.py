import numpy as np
import pytest

from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from tests.edge.histories import MIDSUMMER_HOUR, make_history

ORIGINS = np.array([MIDSUMMER_HOUR])


def test_night_hours_are_not_scored():
    history = make_history(MIDSUMMER_HOUR + 1, irradiance=np.ones(24))
    (observed,) = get_observed_values(history, "irradiance", ORIGINS, 24)
    assert np.isfinite(observed).nonzero()[0].tolist() == list(range(5, 19))


@pytest.mark.parametrize(("known_water", "expected_count"), [(False, 2), (True, 5)])
def test_hours_after_irrigation_are_scored_only_with_known_water(known_water, expected_count):
    history = make_history(
        MIDSUMMER_HOUR + 1, soil_moisture=np.ones(5), irrigation=[8, np.nan, np.nan]
    )
    observed = get_observed_values(history, "moisture", ORIGINS, 5, known_water)
    assert np.isfinite(observed).sum() == expected_count


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pinball_loss_weights_each_quantile_by_its_level(dtype):
    loss = compute_pinball_loss(np.array([[1.0], [2.0], [4.0]]), np.array([3.0], dtype))
    assert loss == pytest.approx((0.1 * 2 + 0.5 * 1 + 0.1 * 1) / 3)
    assert loss.dtype == dtype
