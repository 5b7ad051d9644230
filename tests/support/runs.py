"""Small run directories whose inputs differ in scale by a factor of 400,000."""

import keras
import numpy as np
from keras import layers, ops

from fieldcast_edge.runtime.manifest import InputSpec, Manifest, OutputSpec, Score
from fieldcast_export.network import Network, softplus
from fieldcast_export.run_directory import HeldOutSet, LearningCurves, write_run
from fieldcast_train.fitting.loop import (
    Examples,
    FitConfig,
    compute_pinball_loss,
    fit_model,
    set_random_seed,
)

INPUTS = (InputSpec("pressure", "Pa"), InputSpec("light", "lx"), InputSpec("moisture", "m3/m3"))
INPUT_MEANS = np.float32([101325, 40000, 0.25])
INPUT_SCALES = np.float32([800, 35000, 0.06])
OUTPUTS = (
    OutputSpec(name="pressão %", kind="value", shape=(1,), unit="Pa"),
    OutputSpec(name="bands", kind="quantiles", shape=(3, 4), unit="m3/m3"),
    OutputSpec(name="soil", kind="classes", shape=(2,), classes=("dry", "wet")),
)
SCALAR_OUTPUT = OutputSpec(name="y", kind="value", shape=(1,))


def make_examples(row_count, seed):
    """Return features and targets. Each target depends on moisture, the smallest input."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(-2, 2, (row_count, 3))
    z[:, 2] += 0.2 * np.sign(z[:, 2])
    targets = {
        "pressão %": 101325 + 400 * (z[:, :1] + z[:, 2:] + rng.normal(0, 0.5, (row_count, 1))),
        "bands": 0.25 + 0.06 * z[:, 2:] + 0.01 * z[:, 1:2] + rng.normal(0, 0.01, (row_count, 4)),
        "soil": z[:, 2] > 0,
    }
    features = np.float32(INPUT_MEANS + INPUT_SCALES * z)
    return features, {name: np.float32(values) for name, values in targets.items()}


def make_manifest(name, outputs=OUTPUTS, shape=(3,), **fields):
    """Return the manifest of a table model."""
    return Manifest(task="table", name=name, shape=shape, inputs=INPUTS, outputs=outputs, **fields)


def write_scalar_run(directory, network, features, observed, name="scalar", **fields):
    """Write a run for an untrained `network` with the single output "y"."""
    write_run(
        directory,
        network,
        make_manifest(name, (SCALAR_OUTPUT,), features.shape[1:], **fields),
        calibration=features,
        held_out=HeldOutSet(features, {"y": observed}),
        curves=LearningCurves(),
    )
    return directory


def write_mixed_scale_run(directory):
    """Train and write the model "mixed", which has a value, a quantile and a class output."""

    def compute_outputs(features, pressure, bands, soil):
        change = ops.cumsum(softplus(ops.reshape(bands, (-1, 3, 4))), axis=1) - 4.0
        return {
            "pressão %": pressure * 800.0 + 101325.0,
            "bands": change * 0.01 + features[:, None, 2:] * np.ones((3, 1), np.float32),
            "soil": ops.softmax(soil),
        }

    set_random_seed(0)
    inputs = keras.Input((3,))
    hidden = layers.Dense(64, "relu")(layers.Dense(512, "relu")(inputs))  # wide enough to quantize
    core = keras.Model(inputs, [layers.Dense(size)(hidden) for size in (1, 12, 2)])
    network = Network.from_core(
        core, (3,), lambda x: (x - INPUT_MEANS) * (1 / INPUT_SCALES), compute_outputs
    )
    features, targets = make_examples(2000, seed=1)
    curves = fit_model(
        network.build_full_model(),
        {
            "pressão %": "mse",
            "bands": compute_pinball_loss,
            "soil": "sparse_categorical_crossentropy",
        },
        Examples(features, targets),
        None,
        FitConfig(epochs=10, learning_rate=0.005, schedule="cosine"),
        loss_weights={"pressão %": 800.0**-2, "bands": 100.0},
        label=None,
    )
    write_run(
        directory,
        network,
        make_manifest("mixed", scores=(Score("MSE", 1.0, {"persistence": 2.0}),)),
        calibration=features,
        held_out=HeldOutSet(*make_examples(1000, seed=2)),
        curves=curves,
    )
    return directory


def write_unscaled_run(directory):
    """Write the model "unscaled". Its core takes raw pascals, so int8 erases the moisture."""
    inputs = keras.Input((3,))
    hidden = layers.Dense(512, use_bias=False)(inputs)
    core = keras.Model(inputs, layers.Dense(1, use_bias=False)(hidden))
    core.set_weights([np.outer([0, 0, 1], np.ones(512)), np.full((512, 1), 1 / 512)])
    network = Network.from_core(core, (3,), lambda x: x, lambda _, y: {"y": y})
    features, _ = make_examples(200, seed=3)
    observed = features[:, 2:] + np.random.default_rng(0).normal(0, 0.01, (200, 1))
    scores = (Score("pinball", 0.012, {"persistence": 0.01}),)
    return write_scalar_run(directory, network, features, observed, "unscaled", scores=scores)
