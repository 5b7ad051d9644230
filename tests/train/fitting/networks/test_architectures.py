import keras
import numpy as np
from keras import layers

from fieldcast_train.fitting.networks import (
    ARCHITECTURES,
    compute_attention_weights,
    make_hyperparameters,
)


def build_trunk_model(architecture, hp, shape=(12, 3)):
    x = keras.Input(shape)
    return keras.Model(x, ARCHITECTURES[architecture].build_trunk(x, hp))


def test_mlp_has_64_32_16_units_with_dropout_after_first_two():
    model = build_trunk_model("mlp", make_hyperparameters(), (5,))
    sizes = [getattr(layer, "units", None) or layer.rate for layer in model.layers[1:]]
    assert sizes == [64, 0.3, 32, 0.3, 16]


def test_recurrent_search_space_covers_layers_units_dropout_and_activation():
    hp = make_hyperparameters()
    build_trunk_model("gru", hp)
    space = {parameter.name: list(parameter.values) for parameter in hp.space}
    assert space["layers"] == [1, 2, 3, 4]
    assert space["units"] == [32, 64, 128, 256, 512]
    assert space["activation"] == ["relu", "sigmoid"]
    assert len(space["dropout"]) > 1

    model = build_trunk_model("bilstm", make_hyperparameters(layers=3))
    assert sum(isinstance(layer, layers.Bidirectional) for layer in model.layers) == 3


def test_patchtst_attends_within_each_channel():
    model = build_trunk_model("patchtst", make_hyperparameters(patch=3))
    x = np.random.default_rng(0).normal(size=(2, 12, 3)).astype(np.float32)
    weights = compute_attention_weights(model, x)
    x[1, :, 2] += 1
    has_changed = np.abs(compute_attention_weights(model, x) - weights).max(2) > 1e-6

    assert weights.shape == (2, 3, 4)
    np.testing.assert_allclose(weights.sum(2), 1, 1e-5)
    assert has_changed.tolist() == [[False, False, False], [False, False, True]]
