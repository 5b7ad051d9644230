import numpy as np
import pytest

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.features import get_feature_set
from fieldcast_train.forecasting.data.examples import make_validation_examples
from fieldcast_train.forecasting.data.series import TrainingSeries
from fieldcast_train.forecasting.data.time_splits import split_series
from tests.edge.histories import make_station_history

FEATURES = get_feature_set("moisture")


def split_history(history):
    return split_series([TrainingSeries.from_history(history, Quantity.SOIL_MOISTURE)], FEATURES)


def test_targets_do_not_leak_into_next_period():
    history = make_station_history()
    history.values[Quantity.SOIL_MOISTURE] = np.arange(1440)  # Each target identifies its hour.
    split = split_history(history)
    training, validation, test = (
        make_validation_examples(selection, FEATURES, is_rain_known=False).targets
        for selection in (split.training, split.validation, split.test)
    )
    assert np.nanmax(training) < np.nanmin(validation)
    assert np.nanmax(validation) < np.nanmin(test)
    assert np.nanmax(test) == 1439


def test_less_than_a_week_is_rejected():
    with pytest.raises(FieldcastError, match="7 days of soil_moisture"):
        split_history(make_station_history(days=5))
