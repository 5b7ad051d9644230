"""The user's pipeline of scalers and model, and its equivalent as an exportable network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest, ScalerParameters
from fieldcast_export.network import Network, Tensor
from fieldcast_export.run_directory import HeldOutSet
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.importing.columns import ModelColumn
from fieldcast_train.importing.models import build_core, find_normalization, run_model
from fieldcast_train.importing.scaler_checks import check_scaler
from fieldcast_train.importing.scalers import Scaler

IMPORTED_NETWORK = "imported"  # `TrainingInfo.network`


@dataclass(frozen=True, kw_only=True)
class ImportedRun:
    """An imported model that is ready to export.

    Attributes:
        examples: Features and targets from the user's data, to calibrate and verify the files on.
        warnings: Differences between the data and the scalers that do not prevent the export.
    """

    network: Network
    manifest: Manifest
    examples: HeldOutSet
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class InputPipeline:
    """Converts features to the model's units, applies `scaler`, and runs `model`.

    The last axis of the features has one element per column, in standard units.
    """

    model: keras.Model
    columns: Sequence[ModelColumn]
    scaler: Scaler | None

    def check_inputs(self, values: Doubles) -> list[str]:
        """Compare the (rows, columns) `values` with the scaler or a Normalization layer."""
        scaler = self.scaler or find_normalization(self.model, len(self.columns))
        return check_scaler(scaler, self.columns, values, "--inputs") if scaler else []

    def predict_reference(self, features: Floats) -> list[Doubles]:
        """Return the model's flat outputs, computed by scikit-learn and the unmodified model."""
        rows = features.reshape(-1, len(self.columns)).astype(float)
        for index, column in enumerate(self.columns):
            rows[:, index] = column.to_model_unit(rows[:, index])
        if self.scaler:
            rows = self.scaler.estimator.transform(rows)
        outputs = run_model(self.model, rows.reshape(features.shape))
        if not all(np.isfinite(values).all() for values in outputs):
            raise FieldcastError("The model returns NaN or infinity on --data. Train it again.")
        return outputs

    def get_scaler_parameters(self) -> ScalerParameters:
        """Return the unit conversions and the scaler as one affine map."""
        offset, scale = combine_scaling(self.columns, self.scaler)
        return ScalerParameters(tuple(offset.tolist()), tuple(scale.tolist()))

    def build_network(
        self, shape: tuple[int, ...], after: Callable[..., dict[str, Tensor]]
    ) -> Network:
        """Build the network for features of `shape`. See `Network.from_core` for `after`."""
        offset, scale = combine_scaling(self.columns, self.scaler)
        clip_range = self.scaler.clip_range if self.scaler else None

        def scale_features(features: Tensor) -> Tensor:
            scaled = (features - offset.astype(np.float32)) * (1 / scale).astype(np.float32)
            return ops.clip(scaled, *clip_range) if clip_range else scaled

        return Network.from_core(build_core(self.model, shape), shape, scale_features, after)


def check_input_count(model_count: int, names: Sequence[str] | None, scaler: Scaler | None) -> None:
    """Raise FieldcastError unless the model, the input `names` and `scaler` have the same width."""
    if scaler and scaler.column_count != model_count:
        raise FieldcastError(
            f"The model takes {model_count} inputs, but {scaler.source} was fitted to "
            f"{scaler.column_count} columns. Pass the scaler that the model was trained with."
        )
    if names is not None and len(names) != model_count:
        raise FieldcastError(
            f"The model takes {model_count} inputs, but {len(names)} are named: "
            f"{format_names(names)}. Pass --inputs with all {model_count}, in the model's order."
        )


def combine_scaling(
    columns: Sequence[ModelColumn], scaler: Scaler | None
) -> tuple[Doubles, Doubles]:
    """Return (offset, scale) such that standard value = scaled value * scale + offset."""
    factor, offset = np.array([(column.factor, column.offset) for column in columns], float).T
    if scaler is None:
        return offset, factor
    return scaler.offset * factor + offset, scaler.scale * factor


def unscale_reference(
    values: Doubles, columns: Sequence[ModelColumn], scaler: Scaler | None
) -> Doubles:
    """Convert (rows, columns) model outputs to standard units, using scikit-learn."""
    if scaler:
        values = scaler.estimator.inverse_transform(values)
    return np.column_stack(
        [column.to_standard_unit(values[:, index]) for index, column in enumerate(columns)]
    )


def check_equivalence(name: str, predicted: Floats, reference: Doubles) -> None:
    """Raise FieldcastError unless the network's output equals the user's pipeline's."""
    difference = float(np.abs(predicted - reference).max())
    if not difference <= 1e-2 * reference.std() + 1e-4 * np.abs(reference).max() + 1e-7:
        raise FieldcastError(
            f'"{name}" differs by {difference:.3g} between the converted network and your Keras '
            "and scikit-learn pipeline. The model may be random at inference, or need more than "
            "float32 precision."
        )
