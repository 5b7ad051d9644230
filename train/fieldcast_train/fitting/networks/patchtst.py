"""PatchTST (Nie et al., 2023): a transformer encoder over patches, shared by all channels."""

import keras
import numpy as np
from keras import layers, ops
from keras_tuner import HyperParameters

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_export.network import Tensor
from fieldcast_train.fitting.networks.architecture import Architecture

_HEAD_COUNT = 4
_CHANNEL_EMBEDDING_SIZE = 16  # all patches of one channel are projected to this many values
_ATTENTION_LAYER_PREFIX = "attention_weights"


class PatchTst(Architecture):
    """A channel-independent PatchTST. The oldest steps that fill no whole patch are dropped."""

    def build_trunk(self, x: Tensor, hp: HyperParameters) -> Tensor:
        _, step_count, channel_count = x.shape
        patch_length = hp.Fixed("patch", 24 if step_count >= 96 else max(step_count // 4, 1))
        layer_count = hp.Int("layers", 1, 6, default=2)
        width = hp.Choice("width", [16, 32, 64, 128], default=32)
        dropout = hp.Float("dropout", 0.0, 0.5, step=0.1, default=0.1)
        patch_count = step_count // patch_length

        # Channels are merged into the batch axis, so they share weights and never attend to each
        # other.
        x = ops.transpose(x[:, step_count - patch_count * patch_length :], (0, 2, 1))
        x = layers.Dense(width)(ops.reshape(x, (-1, patch_count, patch_length)))
        x = x + _compute_positional_encoding(patch_count, width)
        for layer_index in range(layer_count):
            attended = _apply_self_attention(x, f"{_ATTENTION_LAYER_PREFIX}_{layer_index}")
            x = layers.LayerNormalization()(x + layers.Dropout(dropout)(attended))
            feed_forward = layers.Dense(width)(layers.Dense(2 * width, "relu")(x))
            x = layers.LayerNormalization()(x + layers.Dropout(dropout)(feed_forward))
        x = layers.Dense(_CHANNEL_EMBEDDING_SIZE)(ops.reshape(x, (-1, patch_count * width)))
        x = layers.Dropout(dropout)(ops.reshape(x, (-1, channel_count * _CHANNEL_EMBEDDING_SIZE)))
        return layers.Dense(2 * width, "relu")(x)


def compute_attention_weights(model: keras.Model, inputs: Floats | list[Floats]) -> Floats:
    """Return the attention that each patch receives, averaged over layers, heads and queries.

    Args:
        model: The model that directly contains the layers of `PatchTst.build_trunk`.

    Returns:
        (rows, channels, patches), oldest patch first. The last axis sums to 1.
    """
    attention_outputs = [
        layer.output for layer in model.layers if layer.name.startswith(_ATTENTION_LAYER_PREFIX)
    ]
    weights_by_layer = keras.tree.flatten(keras.Model(model.input, attention_outputs)(inputs))
    weights = np.mean(weights_by_layer, axis=(0, 2, 3))
    row_count = len(keras.tree.flatten(inputs)[0])
    return np.asarray(weights.reshape(row_count, -1, weights.shape[-1]), np.float32)


def _apply_self_attention(x: Tensor, softmax_name: str) -> Tensor:
    """Apply multi-head attention built from Dense layers.

    Dense layers can be quantized, unlike the einsum operations of `MultiHeadAttention`.
    """
    _, patch_count, width = x.shape
    head_size = width // _HEAD_COUNT

    def project_heads(axes: tuple[int, ...]) -> Tensor:
        heads = ops.reshape(layers.Dense(width)(x), (-1, patch_count, _HEAD_COUNT, head_size))
        return ops.transpose(heads, axes)

    queries, keys = project_heads((0, 2, 1, 3)), project_heads((0, 2, 3, 1))
    weights = layers.Softmax(name=softmax_name)(ops.matmul(queries, keys) * head_size**-0.5)
    attended = ops.transpose(ops.matmul(weights, project_heads((0, 2, 1, 3))), (0, 2, 1, 3))
    return layers.Dense(width)(ops.reshape(attended, (-1, patch_count, width)))


def _compute_positional_encoding(patch_count: int, width: int) -> Floats:
    angles = np.arange(patch_count)[:, None] / 100 ** np.linspace(0, 1, width // 2)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)
