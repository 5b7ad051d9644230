"""Compare an exported file with its Keras model, using the task's metric on held-out data."""

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.metrics import compute_pinball_loss
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import CheckCase, Manifest, OutputSpec
from fieldcast_export.run_directory import VerificationSamples

MAX_RELATIVE_ERROR_INCREASE = 0.01
MAX_ACCURACY_DECREASE = 0.002

_METRIC_NAMES = {"quantiles": "pinball", "value": "MSE", "classes": "accuracy"}
_TESTED_BATCH_SIZES = (2, 3, 7, 256)


class ScoreComparison(Struct, frozen=True, kw_only=True):
    """The held-out score of one output in the exported `file` and in `keras`.

    `file` is None if the file returned NaN or infinity.
    """

    output: str
    metric: str
    file: float | None
    keras: float
    passed: bool

    def __str__(self) -> str:
        if self.file is None:
            return "non-finite values"
        if self.metric == "accuracy":
            return f"accuracy {self.file:.4f} ({100 * (self.file - self.keras):+.2f} points)"
        change = f" ({self.file / self.keras - 1:+.2%})" if self.keras else ""
        return f"{self.metric} {self.file:.4g}{change}"


def compare_with_keras(
    manifest: Manifest, samples: VerificationSamples, file_outputs: dict[str, Floats]
) -> list[ScoreComparison]:
    """Score each of `file_outputs`, the file's predictions for the held-out features."""
    return [
        _compare_output(
            output,
            observed=samples.held_out.targets[output.name],
            keras_values=samples.keras_outputs[output.name],
            file_values=file_outputs[output.name],
        )
        for output in manifest.outputs
    ]


def build_check(samples: VerificationSamples, file_outputs: dict[str, Floats]) -> CheckCase:
    """Build the self-test that a gateway runs when it loads the file.

    The check input is the held-out row whose outputs are closest to the mean, because a saturated
    output could hide a fault.
    """
    columns = np.hstack([values.reshape(len(values), -1) for values in file_outputs.values()])
    z_scores = (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12)
    row = int(np.square(z_scores).sum(axis=1).argmin())
    # Another processor rounds int8 differently, but deviates no further from Keras.
    tolerance = {
        name: float(2 * np.abs(values - samples.keras_outputs[name]).max())
        + _estimate_rounding_error(values)
        for name, values in file_outputs.items()
    }
    return CheckCase(
        input=samples.held_out.features[row].astype("<f4").tobytes(),
        outputs={
            name: values[row].astype("<f4").tobytes() for name, values in file_outputs.items()
        },
        tolerance=tolerance,
    )


def is_batch_invariant(
    batched_model: Model, features: Floats, single_row_outputs: dict[str, Floats]
) -> bool:
    """Return whether batched inference is bit-identical to inference on one row at a time."""
    return len(features) > 1 and all(
        np.array_equal(values, single_row_outputs[name][:batch_size])
        for batch_size in _TESTED_BATCH_SIZES
        for name, values in batched_model.run(features[:batch_size]).items()
    )


def _estimate_rounding_error(values: Floats) -> float:
    """Return the absolute difference that float32 rounding alone can cause in `values`."""
    return float(1e-4 * values.std() + 1e-6 * np.abs(values).max())


def _compare_output(
    output: OutputSpec, observed: Floats, keras_values: Floats, file_values: Floats
) -> ScoreComparison:
    max_difference = float(np.abs(file_values - keras_values).max())
    matches_keras = max_difference <= _estimate_rounding_error(keras_values)
    if np.isnan(observed).all():
        return ScoreComparison(
            output=output.name,
            metric="maximum difference from Keras",
            file=max_difference,
            keras=0.0,
            passed=matches_keras,
        )
    keras_score = _compute_score(output, observed, keras_values)
    file_score, passed = None, False
    if np.isfinite(file_values).all():
        file_score = _compute_score(output, observed, file_values)
        if output.kind == "classes":
            passed = file_score >= keras_score - MAX_ACCURACY_DECREASE - 1e-12
        else:
            # A relative limit alone would fail a model with zero error on rounding.
            passed = file_score <= keras_score * (1 + MAX_RELATIVE_ERROR_INCREASE) or matches_keras
    return ScoreComparison(
        output=output.name,
        metric=_METRIC_NAMES[output.kind],
        file=file_score,
        keras=keras_score,
        passed=passed,
    )


def _compute_score(output: OutputSpec, observed: Floats, predicted: Floats) -> float:
    """Return the accuracy, MSE or mean pinball loss, ignoring NaN in `observed`."""
    if output.kind == "classes":
        class_indices = observed.reshape(-1)
        return float((predicted.argmax(-1) == class_indices)[~np.isnan(class_indices)].mean())
    if output.kind == "value":
        residuals = observed.reshape(predicted.shape).astype(float) - predicted
        return float(np.nanmean(np.square(residuals)))
    return float(np.nanmean(compute_pinball_loss(predicted, observed.astype(float))))
