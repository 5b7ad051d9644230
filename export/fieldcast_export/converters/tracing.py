"""Trace the parts of a network into TensorFlow functions, the input of both converters."""

from collections.abc import Sequence
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_export.network import Network, Tensor, softplus

_ORIGINAL_GELU = tf.nn.gelu


def trace_model(
    model: keras.Model, batch_size: int | None, output_names: Sequence[str]
) -> tuple[Any, list[Any]]:
    """Return a `tf.function` from the model's inputs to a list of outputs, and its signature.

    Args:
        batch_size: The fixed batch size, or None for a dynamic one.
        output_names: The order of the outputs, if the model returns a dict. The names are not
            passed to TensorFlow, which allows few characters in a tensor name.
    """

    for layer in model._flatten_layers():
        # tf2onnx turns the eager tensors of this layer into graph inputs. Arrays stay constants.
        if isinstance(layer, keras.layers.Normalization):
            layer.mean, layer.variance = np.asarray(layer.mean), np.asarray(layer.variance)

    def call_model(*inputs: Tensor) -> list[Tensor]:
        with (
            mock.patch.object(tf.nn, "bias_add", _add_bias),
            mock.patch.object(tf.nn, "gelu", _compute_gelu),
            mock.patch.object(tf.math, "softplus", softplus),
        ):
            outputs = model(keras.tree.pack_sequence_as(model.input, inputs), training=False)
        return [outputs[name] for name in output_names] or keras.tree.flatten(outputs)

    signature = [
        tf.TensorSpec((batch_size, *tensor.shape[1:]), tf.float32, name=f"input_{index}")
        for index, tensor in enumerate(model.inputs)
    ]
    return tf.function(call_model, input_signature=signature, autograph=False), signature


def compute_core_inputs(network: Network, features: Floats) -> list[Floats]:
    """Apply `network.before` to raw `features`, and return one array per input of the core."""
    return [np.asarray(tensor) for tensor in keras.tree.flatten(network.before(features))]


def _compute_gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """Replace `tf.nn.gelu`, whose exact form uses Erfc, which ONNX lacks."""
    if approximate:
        return _ORIGINAL_GELU(x, approximate=True)
    return 0.5 * x * (1.0 + tf.math.erf(x / 1.4142135623730951))


def _add_bias(value: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    """Replace `tf.nn.bias_add`, whose channels-first form TFLite cannot convert.

    Keras emits that form for any addition of a constant of shape (1, n, 1).
    """
    if data_format is not None and data_format.startswith("NC"):
        return value + tf.reshape(bias, (-1, *[1] * (len(value.shape) - 2)))
    return tf.raw_ops.BiasAdd(value=value, bias=bias)
