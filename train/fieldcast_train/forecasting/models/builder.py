"""Assemble a forecaster: the trunk chosen by `--model`, between its task's own layers."""

from typing import Protocol

import keras
import numpy as np
from keras import layers, ops
from keras_tuner import HyperParameters
from msgspec import Struct

from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.features import SUMMARY_KIND, get_feature_set
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_edge.features.sequence import SEQUENCE_KIND, count_channels
from fieldcast_edge.runtime.manifest import ScalerParameters
from fieldcast_export.network import Network, Tensor
from fieldcast_train.fitting.networks import ARCHITECTURES, Architecture
from fieldcast_train.fitting.networks.min_max import fit_min_max, scale_series
from fieldcast_train.forecasting.models import irradiance, moisture

DEFAULT_ARCHITECTURE = "residual"

_SUMMARY_ONLY_ARCHITECTURES = (DEFAULT_ARCHITECTURE, "mlp")
_SCALER_SAMPLE_ROWS = 20_000
_MAX_Z_SCORE = 6.0


class TaskLayers(Protocol):
    """The task-specific layers around the trunk. The modules in `_TASK_LAYERS` implement this."""

    @property
    def WIDTH_SLICES(self) -> tuple[slice, ...]: ...

    def transform_summary(self, features: Tensor) -> Tensor: ...

    def make_lead_inputs(self, features: Tensor) -> list[Tensor]: ...

    def build_head(self, context: Tensor, lead_inputs: list[Tensor]) -> Tensor: ...

    def decode_bands(self, features: Tensor, parameters: Tensor) -> dict[str, Tensor]: ...


_TASK_LAYERS: dict[str, TaskLayers] = {MOISTURE.name: moisture, IRRADIANCE.name: irradiance}


class Residual(Architecture):
    """The starter models' trunk. Its sizes are fixed, so that their weights always load."""

    def build_trunk(self, x: Tensor, hp: HyperParameters) -> Tensor:
        dropout = hp.Float("dropout", 0.0, 0.4, step=0.05, default=0.25)
        x = layers.Dense(128, "silu", name="first")(layers.Dropout(dropout / 2)(x))
        hidden = layers.Dense(128, "silu")(layers.Dropout(dropout)(x))
        return x + layers.Dense(128, "silu")(layers.Dropout(dropout / 2)(hidden))


TRUNKS: dict[str, Architecture] = {DEFAULT_ARCHITECTURE: Residual(), **ARCHITECTURES}


class ModelBuilder(Struct, frozen=True):
    """Builds the network for one forecast task and one key of TRUNKS.

    Raises:
        FieldcastError: `task` or `architecture` is unknown.
    """

    task: str
    architecture: str = DEFAULT_ARCHITECTURE

    def __post_init__(self) -> None:
        if self.task not in _TASK_LAYERS:
            raise FieldcastError(
                f'task "{self.task}" is not a forecast task. Use {" or ".join(_TASK_LAYERS)}.'
            )
        if self.architecture not in TRUNKS:
            raise FieldcastError(
                f'--model "{self.architecture}" is not one of {", ".join(TRUNKS)}.'
            )

    @property
    def uses_sequences(self) -> bool:
        """Whether the trunk reads hourly series in addition to the summary features."""
        return self.architecture not in _SUMMARY_ONLY_ARCHITECTURES

    @property
    def feature_kind(self) -> str:
        """The manifest's `feature_kind`."""
        return SEQUENCE_KIND if self.uses_sequences else SUMMARY_KIND

    @property
    def features(self) -> FeatureSet:
        """The latest version of the task's feature set."""
        return get_feature_set(self.task, self.feature_kind)

    @property
    def width_slices(self) -> tuple[slice, ...]:
        """The core's log band width outputs: with future rain unknown, then (moisture) known."""
        return _TASK_LAYERS[self.task].WIDTH_SLICES

    def fit_scalers(self, rows: Floats) -> dict[str, ScalerParameters]:
        """Fit the input scalers on training rows. A constant input gets a scale of 0."""
        rows = rows[:: max(len(rows) // _SCALER_SAMPLE_ROWS, 1)]
        inputs = np.asarray(_TASK_LAYERS[self.task].transform_summary(rows), np.float64)
        deviations = np.where(np.ptp(inputs, 0) > 1e-6, inputs.std(0), 0)
        scalers = {
            "summary": ScalerParameters(
                offset=_round_significant(inputs.mean(0)), scale=_round_significant(deviations)
            )
        }
        if self.uses_sequences:
            scalers["series"] = fit_min_max(rows, count_channels(self.features.quantity))
        return scalers

    def build_network(self, scalers: dict[str, ScalerParameters], hp: HyperParameters) -> Network:
        """Build an untrained network. An input with a scale of 0 is replaced by 0."""
        task_layers, trunk = _TASK_LAYERS[self.task], TRUNKS[self.architecture]
        offset, scale = np.array([scalers["summary"].offset, scalers["summary"].scale], np.float32)
        inverse_scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)

        def preprocess(features: Tensor) -> list[Tensor]:
            z_scores = (task_layers.transform_summary(features) - offset) * inverse_scale
            summary = ops.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)
            series = [scale_series(features, scalers["series"])] if self.uses_sequences else []
            return [summary, *series, *task_layers.make_lead_inputs(features)]

        shape = (self.features.size,)
        inputs = [keras.Input(tensor.shape[1:]) for tensor in preprocess(keras.Input(shape))]
        if self.uses_sequences:
            summary, series, *lead_inputs = inputs
            encoded_series = trunk.build_trunk(series, hp)
            context = layers.Concatenate()([encoded_series, layers.Dense(32, "relu")(summary)])
        else:
            summary, *lead_inputs = inputs
            context = trunk.build_trunk(summary, hp)
        core = keras.Model(inputs, task_layers.build_head(context, lead_inputs), name="core")
        return Network.from_core(core, shape, preprocess, task_layers.decode_bands)


def _round_significant(values: np.ndarray) -> tuple[float, ...]:
    """Round to five significant digits, which keeps the manifest short."""
    return tuple(float(f"{value:.5g}") for value in values)
