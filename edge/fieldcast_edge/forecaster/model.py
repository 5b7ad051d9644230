"""Prediction of quantile bands from input windows, used by the gateway and by backtests."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.features import get_feature_set
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_edge.features.moisture import replace_future_rain
from fieldcast_edge.forecaster.imported import IMPORTED_KIND, ImportedModel
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import QUANTILES, Manifest

BANDS_OUTPUT = "bands"
STARTER_DIRECTORY = Path(__file__).parents[1] / "starters"


class Forecaster:
    """A moisture or irradiance model, combined with the feature set that it was trained on.

    Attributes:
        horizon: The hours that `predict` returns by default: 72 for moisture, 24 for irradiance.
        imported: The adapter of a user's own Keras model, or None for a fieldcast model.
    """

    def __init__(self, model: Model, get_default: "Callable[[], Forecaster] | None" = None) -> None:
        """Select the feature set that the model's manifest names.

        Args:
            get_default: Returns the forecaster for the hours that `model` cannot predict. It is
                called on first need. By default, the starter is loaded.

        Raises:
            FieldcastError: The model is not a forecast model, or this release does not implement
                its feature set.
        """
        manifest = model.manifest
        if manifest.task not in FORECAST_TASKS:
            raise FieldcastError(
                f'"{manifest.name}" is a {manifest.task} model, which makes no forecasts. '
                f"Use a {' or '.join(FORECAST_TASKS)} model."
            )
        self.model, self._get_default = model, get_default or self._load_starter
        self.task = FORECAST_TASKS[manifest.task]
        self.quantity, self.horizon = self.task.quantity, self.task.horizon
        self.imported = ImportedModel(model) if manifest.feature_kind == IMPORTED_KIND else None
        self._own_features = None if self.imported else _select_feature_set(manifest)

    @cached_property
    def default(self) -> "Forecaster":
        """The fieldcast model that predicts the hours which this model cannot."""
        return self._get_default()

    @property
    def features(self) -> FeatureSet:
        """The model's feature set; for an imported model, the default model's."""
        return self._own_features or self.default.features

    @cached_property
    def max_horizon(self) -> int:
        """The most hours that `predict` can return."""
        if self.imported:
            return self.default.max_horizon
        if self.features.horizon >= get_feature_set(self.task.name).horizon:
            return self.features.horizon
        return max(self.features.horizon, self.default.features.horizon)

    def predict(self, windows: Windows, horizon: int | None = None) -> Floats:
        """Predict p10, p50 and p90 for the hours after each origin: shape (batch, 3, horizon).

        Args:
            horizon: Defaults to `self.horizon`, and may be up to `max_horizon`. The default model
                predicts the hours beyond this model's own.
        """
        horizon = self.horizon if horizon is None else horizon
        if horizon < 1 or (horizon > self.horizon and horizon > self.max_horizon):
            raise FieldcastError(
                f"horizon={horizon} is outside the 1 to {self.max_horizon} hours of "
                f"{self.task.name} forecasts."
            )
        if self.imported:
            bands = self.default.predict(windows, horizon)
            self.imported.overwrite_bands(windows, bands)
            return bands
        bands = self.predict_from_features(self.features.compute(windows))
        if horizon <= bands.shape[2]:
            return bands[:, :, :horizon]
        later_bands = self.default.predict(windows, horizon)[:, :, bands.shape[2] :]
        return np.concatenate((bands, later_bands), axis=2)

    def predict_from_features(self, features: Floats) -> Floats:
        """Run a fieldcast model on rows of `self.features`, and return its whole horizon."""
        return self.model.run(features)[BANDS_OUTPUT]

    def predict_rain_scenarios(self, feature_row: Floats, rain: Floats) -> Floats:
        """Predict moisture from one row of features for each row of `rain`: (n, 3, horizon).

        Args:
            rain: Shape (n, hours), in mm. NaN is unknown.
        """
        return self.predict_from_features(replace_future_rain(feature_row, rain))

    def _load_starter(self) -> "Forecaster":
        suffix = ".onnx" if self.model.runtime == "onnxruntime" else ".tflite"
        path = STARTER_DIRECTORY / f"{self.task.name}{suffix}"
        return Forecaster(runtime.load(path, self.model.runtime))


def _select_feature_set(manifest: Manifest) -> FeatureSet:
    error = FieldcastError(
        f'"{manifest.name}" was trained on features that this fieldcast does not implement '
        f"(feature_set={manifest.feature_set}). Install the release that trained it."
    )
    try:
        features = get_feature_set(manifest.task, manifest.feature_kind, manifest.feature_set)
    except KeyError:
        raise error from None
    outputs = [(output.name, output.shape) for output in manifest.outputs]
    expected_outputs = [(BANDS_OUTPUT, (len(QUANTILES), features.horizon))]
    if manifest.shape != (features.size,) or outputs != expected_outputs:
        raise error
    return features
