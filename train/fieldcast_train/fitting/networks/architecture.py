"""The interface that every architecture implements."""

from abc import ABC, abstractmethod

from keras_tuner import HyperParameters
from msgspec.structs import replace

from fieldcast_export.network import Tensor
from fieldcast_train.fitting.loop import FitConfig


class Architecture(ABC):
    """A network trunk.

    Sizes are read from `hp`, so the same code defines the defaults and the search space.
    Hyperparameter names are part of a stored search's id: renaming one discards its trials.
    """

    @abstractmethod
    def build_trunk(self, x: Tensor, hp: HyperParameters) -> Tensor:
        """Apply the trunk to scaled (batch, steps, channels) inputs, and return (batch, width)."""

    def configure_fit(self, config: FitConfig, hp: HyperParameters) -> FitConfig:
        """Return `config` with a learning rate from `hp`, 0.1 to 3 times the default."""
        default = config.learning_rate
        rate = hp.Float("learning_rate", default / 10, default * 3, sampling="log", default=default)
        return replace(config, learning_rate=rate)


def make_hyperparameters(**values: float | str) -> HyperParameters:
    """Return hyperparameters that are fixed at `values`. All others take their defaults."""
    hp = HyperParameters()
    for name, value in values.items():
        hp.Fixed(name, value)
    return hp
