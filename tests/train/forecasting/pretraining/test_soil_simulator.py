import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_train.forecasting.pretraining.soil_simulator import simulate_soils
from tests.edge.histories import make_station_history


def test_simulated_moisture_rises_after_irrigation():
    mean_rises = []
    for soil in simulate_soils([make_station_history(days=60)] * 20, np.random.default_rng(0)):
        moisture = soil.history.values[Quantity.SOIL_MOISTURE]
        assert 0 <= moisture.min() <= moisture.max() <= 1
        if len(irrigated_hours := np.flatnonzero(soil.irrigation[1:-8]) + 1):
            mean_rises.append(
                np.mean(moisture[irrigated_hours + 4] - moisture[irrigated_hours - 1])
            )
    assert 3 < len(mean_rises) < 17
    assert np.median(mean_rises) > 0.005
