import numpy as np
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_train.forecasting.data.inferred_irrigation import infer_irrigation
from tests.edge.histories import make_station_history
from tests.train.forecasting.synthetic import make_irrigated_history


@pytest.mark.parametrize("period_hours", [24, 120])
@pytest.mark.parametrize("rain", [0, np.nan])
def test_rise_without_rain_is_irrigation(period_hours, rain):
    history = make_irrigated_history(period_hours)
    history.values[Quantity.RAIN] = rain
    expected = list(range(period_hours, 1440, period_hours))
    assert np.flatnonzero(infer_irrigation(history)).tolist() == expected


def test_rain_and_daily_cycle_are_not_irrigation():
    history = make_station_history()
    history.values[Quantity.SOIL_MOISTURE] += 0.02 * np.sin(np.arange(1440) * np.pi / 12)
    assert not infer_irrigation(history).any()


def test_thaw_is_not_irrigation():
    history = make_irrigated_history(120)
    history.values[Quantity.SOIL_TEMPERATURE] = 0.3
    assert not infer_irrigation(history).any()


def test_logged_irrigation_is_not_counted_twice():
    history = make_irrigated_history(120)
    history.values[Quantity.IRRIGATION, 119::120] = 7
    assert infer_irrigation(history).sum() == 7 * 12
