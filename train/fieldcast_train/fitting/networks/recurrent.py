"""The recurrent architectures."""

from typing import Literal

from keras import layers
from keras_tuner import HyperParameters

from fieldcast_export.network import Tensor
from fieldcast_train.fitting.networks.architecture import Architecture


class Recurrent(Architecture):
    """Stacked LSTM or GRU layers, optionally bidirectional, followed by a dense layer."""

    def __init__(self, cell: Literal["LSTM", "GRU"], *, bidirectional: bool = False) -> None:
        self._layer_class = getattr(layers, cell)
        self._is_bidirectional = bidirectional

    def build_trunk(self, x: Tensor, hp: HyperParameters) -> Tensor:
        layer_count = hp.Int("layers", 1, 4, default=2)
        units = hp.Int("units", 32, 512, step=2, sampling="log", default=32)
        dropout = hp.Float("dropout", 0.0, 0.5, step=0.1, default=0.1)
        for layer_number in range(1, layer_count + 1):
            layer = self._layer_class(units, return_sequences=layer_number < layer_count)
            x = (layers.Bidirectional(layer) if self._is_bidirectional else layer)(x)
            x = layers.Dropout(dropout)(x)
        return layers.Dense(units, hp.Choice("activation", ["relu", "sigmoid"]))(x)
