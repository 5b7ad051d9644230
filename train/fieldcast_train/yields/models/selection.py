"""Fit the candidate models of the season's effect on yield, and select one.

A prediction is the region's trend plus the effect, multiplied by the crop's yield scale.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
from keras import layers, ops
from keras_tuner import HyperParameters
from msgspec.structs import replace

from fieldcast_edge.answers.crop_yield import YieldEncoder
from fieldcast_edge.answers.seasons import SEASON_STEPS
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_export.network import Network, Tensor
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.fitting.loop import Examples, FitConfig, fit_model, set_random_seed
from fieldcast_train.fitting.networks import ARCHITECTURES, make_hyperparameters
from fieldcast_train.yields.data.panel import Panel
from fieldcast_train.yields.data.preprocessing import FIRST_INPUT_COLUMN, PreparedPanel
from fieldcast_train.yields.models import regression, trends

PUBLISHED_MODEL = "patchtst-published"
MODEL_NAMES = ("regression", "ridge", "mlp", "patchtst", "lstm", "bilstm", "gru", PUBLISHED_MODEL)

_FIT_CONFIG = FitConfig(epochs=60, batch_size=64, optimizer="adamw", weight_decay=0.1, patience=6)
_PUBLISHED_FIT_CONFIG = FitConfig(
    epochs=100, batch_size=32, learning_rate=1e-3, optimizer="adabelief", patience=9
)
_LINEAR_SOLVERS = {"regression": regression.fit_least_squares, "ridge": regression.fit_ridge}
_MAX_RMSE_RATIO_TO_RIDGE = 0.97
_INFERENCE_BATCH_SIZE = 2048


@dataclass(frozen=True, kw_only=True)
class FittedYieldModel:
    """A fitted network with its encoder, and the data that both were fitted to."""

    prepared: PreparedPanel
    encoder: YieldEncoder
    network: Network

    def encode(self, panel: Panel) -> Floats:
        """Return the network's raw features for each row of `panel`."""
        return self.encoder.encode(*panel.to_encoder_inputs())[0]

    def predict(self, panel: Panel) -> Floats:
        """Return the predicted yield for each row of `panel`."""
        return self.network.predict(self.encode(panel))[self.encoder.headers["yield"]][:, 0]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A model's validation `residuals`, and a function to `refit` the model on other rows."""

    residuals: Doubles
    curves: LearningCurves
    refit: Callable[[PreparedPanel], FittedYieldModel]

    @property
    def rmse(self) -> float:
        """The root mean squared error on the validation years."""
        return float(np.sqrt(np.mean(np.square(self.residuals))))


def select_best_model(candidates: Mapping[str, Candidate], validation_years: Doubles) -> str:
    """Return the name of the candidate with the lowest validation RMSE.

    A few validation years are a noisy criterion, and ridge is most often the best model. If ridge
    is a candidate, another model must be 3% better overall and better in every year.
    """
    if ridge := candidates.get("ridge"):
        year_codes = np.unique(validation_years, return_inverse=True)[1]
        candidates = {"ridge": ridge} | {
            name: candidate
            for name, candidate in candidates.items()
            if candidate.rmse < _MAX_RMSE_RATIO_TO_RIDGE * ridge.rmse
            and (np.bincount(year_codes, candidate.residuals**2 - ridge.residuals**2) < 0).all()
        }
    return min(candidates, key=lambda name: candidates[name].rmse)


def fit_candidate(
    name: str, training: PreparedPanel, validation: Panel, epochs: int | None, seed: int
) -> Candidate:
    """Fit the model `name`, one of MODEL_NAMES. Networks use `validation` for early stopping."""
    if solver := _LINEAR_SOLVERS.get(name):
        return Candidate(
            residuals=_fit_linear_model(training, solver).predict(validation) - validation.observed,
            curves=LearningCurves(),
            refit=partial(_fit_linear_model, solver=solver),
        )

    config = _PUBLISHED_FIT_CONFIG if name == PUBLISHED_MODEL else _FIT_CONFIG
    config = replace(config, epochs=epochs or config.epochs, schedule="plateau", seed=seed)
    training_examples, encoder = _make_training_examples(training)
    features, _ = encoder.encode(*validation.to_encoder_inputs())
    effects = (validation.observed[:, None] - features[:, :1]) / features[:, 1:2]
    validation_examples = Examples(training.transform(features), effects.astype(np.float32))
    core = _build_core(name, training, seed)
    curves = fit_model(core, "mse", training_examples, validation_examples, config, label=name)

    def refit(prepared: PreparedPanel) -> FittedYieldModel:
        """Train for the best epoch count found above, as no validation years remain."""
        core = _build_core(name, prepared, seed)
        if epoch_count := curves.best_epoch:
            examples, _ = _make_training_examples(prepared)
            refit_config = replace(
                config, epochs=epoch_count, patience=epoch_count, schedule="cosine"
            )
            fit_model(core, "mse", examples, examples, refit_config, label=None)
        return _assemble_model(prepared, core)

    residuals = _assemble_model(training, core).predict(validation) - validation.observed
    return Candidate(residuals=residuals, curves=curves, refit=refit)


def list_series_inputs(encoder: YieldEncoder) -> list[str]:
    """Return the names of the inputs that are time series."""
    return [each.name for each in encoder.numeric_inputs if each.steps > 1]


def _fit_linear_model(
    prepared: PreparedPanel, solver: Callable[[PreparedPanel], Doubles]
) -> FittedYieldModel:
    inputs = keras.Input(prepared.inputs.shape[1:])
    core = keras.Model(inputs, _apply_fixed_weights(inputs, solver(prepared)))
    return _assemble_model(prepared, core)


def _make_training_examples(prepared: PreparedPanel) -> tuple[Examples, YieldEncoder]:
    """Return examples whose target is the scaled residual from the trend, and a ridge encoder.

    The trend is fitted after subtracting the ridge estimate of the weather's effect.
    """
    observed, index = prepared.panel.observed, prepared.index
    ridge_effects = prepared.inputs @ regression.fit_ridge(prepared)
    normal_yields = observed - ridge_effects * prepared.yield_scale
    expected = trends.evaluate_trends(trends.fit_linear_trends(index, normal_yields), index)
    targets = ((observed - expected) / prepared.yield_scale).astype(np.float32)
    return Examples(prepared.inputs, targets[:, None]), prepared.fit_encoder_trends(ridge_effects)


def _build_core(name: str, prepared: PreparedPanel, seed: int) -> keras.Model:
    """Build the network `name`. Without time series, a sequence model reads the columns as one."""
    set_random_seed(seed)
    inputs = keras.Input(prepared.inputs.shape[1:])
    input_count, series_count = prepared.inputs.shape[1], len(list_series_inputs(prepared.encoder))
    series_width = series_count * SEASON_STEPS
    overrides: dict[str, float] = {"layers": 6, "dropout": 0.5} if name == PUBLISHED_MODEL else {}
    build_trunk = ARCHITECTURES["patchtst" if name == PUBLISHED_MODEL else name].build_trunk
    if name == "mlp":
        x = build_trunk(inputs, HyperParameters())
    elif series_count:
        series = ops.reshape(inputs[:, :series_width], (-1, series_count, SEASON_STEPS))
        x = build_trunk(ops.transpose(series, (0, 2, 1)), make_hyperparameters(**overrides))
        if input_count > series_width:
            x = layers.Dense(16, "relu")(ops.concatenate([x, inputs[:, series_width:]], axis=1))
    else:
        sequence = ops.reshape(inputs, (-1, input_count, 1))
        x = build_trunk(sequence, make_hyperparameters(patch=1, **overrides))
    # Static inputs keep their ridge weights. A network that had to learn regional differences
    # would identify the regions from noise in their weather.
    is_static = ~regression.find_time_varying_columns(prepared, prepared.inputs)
    static_weights = regression.fit_ridge(prepared) * is_static
    effect = layers.Dense(1, kernel_initializer="zeros")(x)
    return keras.Model(inputs, effect + _apply_fixed_weights(inputs, static_weights))


def _apply_fixed_weights(inputs: Tensor, weights: Doubles) -> Tensor:
    layer = layers.Dense(1, use_bias=False, trainable=False)
    output = layer(inputs)
    layer.set_weights([weights[:, None]])
    return output


def _assemble_model(prepared: PreparedPanel, core: keras.Model) -> FittedYieldModel:
    """Fit the regional trends for `core`, and add the preprocessing and postprocessing."""
    row_count, input_count = prepared.inputs.shape
    batches = np.array_split(prepared.inputs, math.ceil(row_count / _INFERENCE_BATCH_SIZE))
    effects = np.concatenate([np.asarray(core(batch))[:, 0] for batch in batches])
    encoder, transform = prepared.fit_encoder_trends(effects), prepared.transform
    is_non_negative = prepared.panel.observed.min() >= 0

    def compute_yield(features: Tensor, effect: Tensor) -> dict[str, Tensor]:
        predicted = features[:, :1] + effect * features[:, 1:2]
        return {encoder.headers["yield"]: ops.relu(predicted) if is_non_negative else predicted}

    shape = (FIRST_INPUT_COLUMN + len(transform.is_time_varying) + input_count,)
    network = Network.from_core(core, shape, partial(transform, backend=ops), compute_yield)
    return FittedYieldModel(prepared=prepared, encoder=encoder, network=network)
