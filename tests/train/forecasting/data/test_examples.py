import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.features import get_feature_set
from fieldcast_train.forecasting.data.examples import (
    concatenate_examples,
    generate_training_examples,
)
from fieldcast_train.forecasting.data.series import TrainingSeries
from tests.train.forecasting.synthetic import make_irrigated_history


def test_future_irrigation_is_always_included_and_future_rain_sometimes():
    features, history = get_feature_set("moisture"), make_irrigated_history(48)
    series = TrainingSeries.from_history(history, Quantity.SOIL_MOISTURE)
    selection = [(series, history.start + np.arange(700, 1200))]
    chunks = generate_training_examples(selection, features, np.random.default_rng(0), 1)
    rows = concatenate_examples(list(chunks)).inputs
    assert rows[:, features.get_columns("coming_irrigation")].any(axis=1).all()
    assert 0.3 < rows[:, features.get_columns("coming_rain_known")].mean() < 0.7
    # Past irrigation that was only inferred is left out, because the gateway would not have it.
    assert not rows[:, features.get_columns("irrigation")].any()
