import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.features.moisture import FEATURES
from tests.edge.histories import START_HOUR, make_station_history

pytestmark = pytest.mark.filterwarnings("error")


def compute_block(windows, name):
    return FEATURES.compute(windows)[:, FEATURES.get_columns(name)]


def test_trailing_gap_is_filled_with_last_value_and_its_age_is_reported():
    windows = make_station_history().windows(np.array([START_HOUR + 900]))
    last_value = windows.values[0, Quantity.SOIL_MOISTURE, -6]
    windows.values[0, Quantity.SOIL_MOISTURE, -5:] = np.nan
    assert compute_block(windows, "latest") == last_value
    assert compute_block(windows, "age_of_latest") == 5


def test_gauge_mask_distinguishes_zero_rain_from_missing_rain():
    windows = make_station_history().windows(np.array([START_HOUR + 900] * 2))
    windows.values[:, Quantity.RAIN] = [[0], [np.nan]]
    assert compute_block(windows, "gauge_seen").tolist() == [[1] * 3, [0] * 3]


def test_hours_after_a_short_rain_forecast_are_masked():
    windows = make_station_history().windows(np.array([START_HOUR + 900]))
    windows = replace(windows, rain=np.array([[2, np.nan, 0]], np.float32))
    assert compute_block(windows, "coming_rain").tolist() == [[2] + [0] * 71]
    assert compute_block(windows, "coming_rain_known").tolist() == [[1, 0, 1] + [0] * 69]


def test_diurnal_cycle_is_separated_from_a_trend():
    history, hours = make_station_history(), np.arange(1440)
    history.values[Quantity.SOIL_MOISTURE] = 0.3 - hours * 2e-5 + 0.01 * np.sin(hours * np.pi / 12)
    (cycle,) = compute_block(history.windows(np.array([START_HOUR + 960])), "usual_daily_cycle")
    assert cycle == pytest.approx(0.01 * np.sin(np.arange(1, 25) * np.pi / 12), abs=1e-4)
