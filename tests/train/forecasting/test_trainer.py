import numpy as np
from keras_tuner import HyperParameters

from fieldcast_edge.core.quantities import Quantity
from fieldcast_train.forecasting.data.series import TrainingSeries
from fieldcast_train.forecasting.data.time_splits import split_series
from fieldcast_train.forecasting.models.builder import ModelBuilder
from fieldcast_train.forecasting.starter_weights import load_starter
from fieldcast_train.forecasting.trainer import Trainer
from tests.edge.histories import make_station_history


def test_refit_keeps_starter_weights_when_no_epoch_improved():
    builder = ModelBuilder("irradiance")
    series = TrainingSeries.from_history(make_station_history(), Quantity.IRRADIANCE)
    selection = split_series([series], builder.features).complete
    trainer = Trainer(builder, selection)
    network = trainer.refit(HyperParameters(), selection, best_epoch=0, day_count=30)
    expected = load_starter("irradiance").weights
    for weights, starter_weights in zip(network.core.get_weights(), expected, strict=True):
        np.testing.assert_array_equal(weights, starter_weights)
