"""The multilayer perceptron."""

from keras import layers
from keras_tuner import HyperParameters

from fieldcast_export.network import Tensor
from fieldcast_train.fitting.networks.architecture import Architecture


class Mlp(Architecture):
    """Dense layers of 64, 32 and 16 units by default, with dropout after the first two."""

    def build_trunk(self, x: Tensor, hp: HyperParameters) -> Tensor:
        units = hp.Choice("units", [32, 64, 128, 256], default=64)
        dropout = hp.Float("dropout", 0.0, 0.5, step=0.1, default=0.3)
        if len(x.shape) > 2:
            x = layers.Flatten()(x)
        for width in (units, units // 2):
            x = layers.Dropout(dropout)(layers.Dense(width, "relu")(x))
        return layers.Dense(units // 4, "relu")(x)
