"""A Keras model split into preprocessing, a core that is quantized, and postprocessing."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from msgspec import Struct

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.runtime.manifest import INPUT_NAME

type Tensor = Any  # Keras has no type that covers both symbolic and concrete tensors


class Network(Struct, frozen=True):
    """Three functional Keras models that contain only built-in layers and `keras.ops`.

    All computation in physical units belongs in `before` and `after`, which stay float32: float16
    cannot represent 101325 Pa, and a scaler folded into an int8 layer erases the large inputs.
    The attribute names are also the file names in a run directory.

    Attributes:
        before: Maps raw features to the core's inputs.
        core: Maps scaled inputs to scaled outputs, as one tensor or a list. Export quantizes it.
        after: Maps [raw features, *core outputs] to named outputs in physical units.
    """

    before: keras.Model
    core: keras.Model
    after: keras.Model

    @classmethod
    def from_core(
        cls,
        core: keras.Model,
        shape: tuple[int, ...],
        before: Callable[[Tensor], Tensor],
        after: Callable[..., dict[str, Tensor]],
    ) -> Network:
        """Build a network by tracing `before(features)` and `after(features, *core_outputs)`.

        `shape` is the shape of one row of raw features.
        """
        # ops.copy allows identity functions: a Keras model's input cannot also be its output.
        before_input = keras.Input(shape, name=INPUT_NAME)
        core_inputs = keras.tree.map_structure(ops.copy, before(before_input))
        after_input = keras.Input(shape, name=INPUT_NAME)
        core_outputs = [keras.Input(output.shape[1:]) for output in core.outputs]
        outputs = keras.tree.map_structure(ops.copy, after(after_input, *core_outputs))
        return cls(
            before=keras.Model(before_input, core_inputs, name="before"),
            core=core,
            after=keras.Model([after_input, *core_outputs], outputs, name="after"),
        )

    def build_full_model(self) -> keras.Model:
        """Build one model from raw features to named outputs. It shares the parts' weights."""
        features = keras.Input(self.before.inputs[0].shape[1:], name=INPUT_NAME)
        return keras.Model(features, self(features))

    def __call__(self, features: Tensor) -> dict[str, Tensor]:
        core_outputs = keras.tree.flatten(self.core(self.before(features)))
        return dict(self.after([features, *core_outputs]))

    def predict(self, features: Floats, batch_size: int = 512) -> dict[str, Floats]:
        """Return the named outputs for raw `features`: the reference for an exported file."""
        batches = [
            self(ops.convert_to_tensor(features[start : start + batch_size], "float32"))
            for start in range(0, len(features), batch_size)
        ]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def softplus(x: Tensor) -> Tensor:
    """Compute log(1 + exp(x)) stably. TFLite's softplus overflows to infinity above x = 88."""
    return ops.relu(x) + ops.log(1.0 + ops.exp(-ops.abs(x)))
