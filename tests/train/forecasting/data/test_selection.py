import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import TrainingInfo
from fieldcast_train.forecasting.data.selection import (
    select_backtest_histories,
    select_training_histories,
)
from tests.edge.histories import START_HOUR, make_station_history

HISTORY = make_station_history()
WITHOUT_COORDINATES = replace(HISTORY, latitude=np.nan, longitude=np.nan)


def test_until_excludes_its_own_hour_and_later_stations():
    until_hour, log_lines = START_HOUR + 500, []
    histories = [HISTORY, replace(HISTORY, station="late", start=until_hour)]
    [selected] = select_training_histories(
        histories, Quantity.SOIL_MOISTURE, until_hour, log_lines.append
    )
    assert selected.end == until_hour
    assert log_lines == ["Skipping late: it has no soil_moisture to train on."]


@pytest.mark.parametrize(
    ("history", "target", "until_hour", "message"),
    [
        (HISTORY, Quantity.SOIL_MOISTURE, START_HOUR, "before --until"),
        (HISTORY, Quantity.WIND_SPEED, None, "--column wind_speed=HEADER"),
        (WITHOUT_COORDINATES, Quantity.IRRADIANCE, None, "--latitude and --longitude"),
    ],
)
def test_error_for_unusable_data_names_remedy(history, target, until_hour, message):
    with pytest.raises(FieldcastError, match=message):
        select_training_histories([history], target, until_hour, print)


def test_backtest_uses_training_site_for_station_without_coordinates():
    target, training = Quantity.SOIL_MOISTURE, TrainingInfo(latitude=-33.0, longitude=18.0)
    selected = select_backtest_histories([WITHOUT_COORDINATES, HISTORY], target, training, print)
    assert [history.latitude for history in selected] == [-33, 45]
    with pytest.raises(FieldcastError, match="--latitude"):
        select_backtest_histories([WITHOUT_COORDINATES], target, TrainingInfo(), print)
