"""Ridge and logistic regression: a table model's baseline, and the start of its network."""

import warnings
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fieldcast_edge.answers.table import NumericFeature, TableEncoder
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_train.fitting.splits import RowIndices

_RIDGE_PENALTIES = np.logspace(-2, 4, 25)
_LOGISTIC_PENALTIES = (10.0, 1.0, 0.1)
_ABSENT_CLASS_LOGIT = -20.0
_INDICATOR_SCALE = 0.7


class FeatureScaling(Struct, frozen=True):
    """For each feature, scaled = clip((raw - offset) / scale, low, high). Stored in manifests."""

    offset: tuple[float, ...]
    scale: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def fit(cls, encoder: TableEncoder, features: Floats) -> FeatureScaling:
        """Standardize numeric features, and clip at one range width beyond the training range.

        One-hot, mask and date features get a fixed scale, because standardizing a rare class would
        produce a very large input.
        """
        is_numeric = [
            isinstance(feature, NumericFeature) and spec.unit != "mask"
            for feature in encoder.features
            for spec in feature.get_input_specs()
            for _ in range(spec.size)
        ]
        offset, deviation = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
        scale = np.where(is_numeric & (deviation > 0), deviation, _INDICATOR_SCALE)
        low, high = (features.min(axis=0) - offset) / scale, (features.max(axis=0) - offset) / scale
        width = high - low
        return cls(
            offset=tuple(offset.tolist()),
            scale=tuple(scale.tolist()),
            low=tuple((low - width).tolist()),
            high=tuple((high + width).tolist()),
        )

    def __call__(self, features: Any, backend: Any = np) -> Any:
        """Scale `features` with `backend`, which is numpy or keras.ops."""
        offset, scale, low, high = np.array([self.offset, self.scale, self.low, self.high], "f4")
        return backend.minimum(backend.maximum((features - offset) * (1 / scale), low), high)


class LinearModel(Struct, frozen=True):
    """A linear model of one target: `scaled_features @ weights + bias` is a value or logits.

    `mean` is the constant baseline: the target's mean, or the class frequencies. The struct is
    stored in manifests.
    """

    weights: list[list[float]]
    bias: list[float]
    mean: list[float]

    def __call__(self, scaled_features: Any, backend: Any = np) -> Any:
        """Apply the model with `backend`, which is numpy or keras.ops."""
        weights, bias = np.array(self.weights, "f4"), np.array(self.bias, "f4")
        return backend.matmul(scaled_features, weights) + bias

    def predict_baselines(
        self, output: OutputSpec, scaled_features: Floats
    ) -> dict[str, NDArray[Any]]:
        """Return the predictions of the linear model and then of the constant baseline, by name."""
        linear, constant = self(scaled_features), np.tile(self.mean, (len(scaled_features), 1))
        if output.classes:
            probabilities = np.exp(_compute_log_softmax(linear))
            return {"logistic regression": probabilities, "the commonest class": constant}
        return {"ridge regression": linear[:, 0], "the mean": constant[:, 0]}


class TableBaselines(Struct, frozen=True):
    """The linear model of each target. It is stored in `manifest.preprocessing` for `evaluate`."""

    scaling: FeatureScaling
    linear: dict[str, LinearModel]


def fit_linear(
    output: OutputSpec,
    scaled_features: Floats,
    observed: Doubles,
    training_rows: RowIndices,
    validation_rows: RowIndices,
) -> tuple[LinearModel, LinearModel]:
    """Fit one target on the training rows, and again on the training and validation rows.

    Rows where `observed` is NaN are skipped. The ridge penalty is selected by leave-one-out
    cross-validation, and the logistic penalty by the validation log-likelihood.
    """
    training_rows, validation_rows = (
        rows[~np.isnan(observed[rows])] for rows in (training_rows, validation_rows)
    )
    all_rows = np.concatenate([training_rows, validation_rows])
    if not output.classes:
        return (
            _fit_ridge(scaled_features[training_rows], observed[training_rows]),
            _fit_ridge(scaled_features[all_rows], observed[all_rows]),
        )

    def fit_rows(rows: RowIndices, penalty: float) -> LinearModel:
        labels = observed[rows].astype(int)
        return _fit_logistic(scaled_features[rows], labels, len(output.classes), penalty)

    def compute_log_likelihood(model: LinearModel) -> float:
        log_probabilities = _compute_log_softmax(model(scaled_features[validation_rows]))
        labels = observed[validation_rows].astype(int)
        return float(log_probabilities[np.arange(len(labels)), labels].sum())

    models = {penalty: fit_rows(training_rows, penalty) for penalty in _LOGISTIC_PENALTIES}
    best_penalty = max(models, key=lambda penalty: compute_log_likelihood(models[penalty]))
    return models[best_penalty], fit_rows(all_rows, best_penalty)


def _fit_ridge(scaled_features: Floats, observed: Doubles) -> LinearModel:
    from sklearn.linear_model import RidgeCV

    ridge = RidgeCV(_RIDGE_PENALTIES).fit(scaled_features.astype(float), observed)
    return LinearModel(
        weights=ridge.coef_[:, None].tolist(),
        bias=[float(ridge.intercept_)],
        mean=[float(observed.mean())],
    )


def _fit_logistic(
    scaled_features: Floats, labels: NDArray[np.int64], class_count: int, penalty: float
) -> LinearModel:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    counts = np.bincount(labels, minlength=class_count)
    weights = np.zeros((scaled_features.shape[1], class_count))
    bias = np.where(counts, 0.0, _ABSENT_CLASS_LOGIT)
    if len(present_classes := counts.nonzero()[0]) > 1:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            logistic = LogisticRegression(alpha=penalty, max_iter=200).fit(scaled_features, labels)
        # A binary model has coefficients for its second class only.
        fitted_classes = present_classes[-len(logistic.coef_) :]
        weights[:, fitted_classes], bias[fitted_classes] = logistic.coef_.T, logistic.intercept_
    return LinearModel(
        weights=weights.tolist(), bias=bias.tolist(), mean=(counts / counts.sum()).tolist()
    )


def _compute_log_softmax(logits: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
