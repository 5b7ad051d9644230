"""The table network: a shared trunk and one head per target, fitted to the linear residuals.

The heads are initialized to zero, so the first checkpoint equals the linear model. Early stopping
keeps that checkpoint if the table is too small or too noisy for a network.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from keras_tuner import HyperParameters

from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_export.network import Network, Tensor
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.fitting.loop import Examples, FitConfig, fit_model
from fieldcast_train.fitting.networks import ARCHITECTURES
from fieldcast_train.fitting.splits import DataSplit, RowIndices
from fieldcast_train.tables.linear import LinearModel, TableBaselines

_ARCHITECTURE = ARCHITECTURES["mlp"]
_LARGE_TABLE_ROWS = 5000
_MIN_ENTROPY = 0.1  # nats; limits the loss weight of a very imbalanced target


@dataclass(frozen=True, kw_only=True)
class TableTrainer:
    """Builds and fits the network for one dataset.

    `linear_models` must be fitted to the training rows only, so that the validation loss is
    unbiased.
    """

    outputs: Sequence[OutputSpec]
    scaled_features: Floats
    targets: Mapping[str, Doubles]
    linear_models: Mapping[str, LinearModel]
    split: DataSplit

    def build_core(self, hyperparameters: HyperParameters) -> keras.Model:
        """Build a model from scaled features to one standardized residual per target."""
        inputs = keras.Input(self.scaled_features.shape[1:])
        trunk = _ARCHITECTURE.build_trunk(inputs, hyperparameters)
        heads = [
            layers.Dense(output.shape[0], kernel_initializer="zeros", name=f"head_{index}")(trunk)
            for index, output in enumerate(self.outputs)
        ]
        return keras.Model(inputs, heads)

    def build_fit_config(
        self, hyperparameters: HyperParameters, epochs: int | None, seed: int
    ) -> FitConfig:
        """Return the fit settings for this table's size. `epochs` overrides the default limit."""
        is_large = len(self.split.training) > _LARGE_TABLE_ROWS
        config = FitConfig(
            epochs=epochs or (100 if is_large else 300),
            batch_size=128 if is_large else 32,
            patience=9 if is_large else 30,
            schedule="plateau",
            seed=seed,
            jit=is_large,
        )
        return _ARCHITECTURE.configure_fit(config, hyperparameters)

    def fit(self, core: keras.Model, config: FitConfig, label: str | None) -> LearningCurves:
        """Fit `core` in place. `label` titles the progress bar, and None hides it.

        Each target's loss is divided by the constant baseline's, so that no target dominates.
        """
        inputs = keras.Input(self.scaled_features.shape[1:])
        outputs = self._add_residuals(self.linear_models, inputs, keras.tree.flatten(core(inputs)))
        losses, loss_weights = {}, {}
        for output in self.outputs:
            if output.classes:
                frequencies = np.array([p for p in self.linear_models[output.name].mean if p])
                entropy = float(-frequencies @ np.log(frequencies))
                losses[output.name] = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
                loss_weights[output.name] = 1 / max(entropy, _MIN_ENTROPY)
            else:
                outputs[output.name] *= 1 / self._compute_target_scale(output)
                losses[output.name] = "mse"
        return fit_model(
            keras.Model(inputs, outputs),
            losses,
            self._make_examples(self.split.training),
            self._make_examples(self.split.validation),
            config,
            loss_weights=loss_weights,
            label=label,
        )

    def build_network(self, core: keras.Model, baselines: TableBaselines) -> Network:
        """Combine `core` with the scaling and the final linear models, for export."""

        def scale_features(features: Tensor) -> Tensor:
            return baselines.scaling(features, ops)

        def compute_outputs(features: Tensor, *residuals: Tensor) -> dict[str, Tensor]:
            sums = self._add_residuals(baselines.linear, scale_features(features), residuals)
            return {
                output.name: ops.softmax(sums[output.name]) if output.classes else sums[output.name]
                for output in self.outputs
            }

        shape = self.scaled_features.shape[1:]
        return Network.from_core(core, shape, scale_features, compute_outputs)

    def _add_residuals(
        self,
        linear_models: Mapping[str, LinearModel],
        scaled_features: Tensor,
        residuals: Sequence[Tensor],
    ) -> dict[str, Tensor]:
        return {
            output.name: linear_models[output.name](scaled_features, ops)
            + residual * self._compute_target_scale(output)
            for output, residual in zip(self.outputs, residuals, strict=True)
        }

    def _compute_target_scale(self, output: OutputSpec) -> float:
        values = self.targets[output.name][self.split.training]
        return 1.0 if output.classes else float(np.nanstd(values)) or 1.0

    def _make_examples(self, rows: RowIndices) -> Examples:
        """Return the examples in `rows`. A missing target has sample weight 0."""
        targets: dict[str, Any] = {}
        sample_weights = {}
        for output in self.outputs:
            values = self.targets[output.name][rows] / self._compute_target_scale(output)
            is_present = ~np.isnan(values)
            sample_weights[output.name] = (is_present / (is_present.mean() or 1)).astype(np.float32)
            filled = np.nan_to_num(values).astype(np.float32)
            targets[output.name] = filled if output.classes else filled[:, None]
        return Examples(self.scaled_features[rows], targets, sample_weights)
