import numpy as np
import pytest

from fieldcast_edge.runtime.manifest import Manifest, OutputSpec
from fieldcast_export.run_directory import HeldOutSet, VerificationSamples
from fieldcast_export.verification import compare_with_keras


def passes_verification(kind, observed, keras_values, file_values):
    output = OutputSpec(name="y", kind=kind, shape=np.shape(keras_values)[1:])
    manifest = Manifest(task="table", name="model", shape=(1,), inputs=(), outputs=(output,))
    samples = VerificationSamples(
        calibration=None,
        held_out=HeldOutSet(None, {"y": np.float32(observed)}),
        keras_outputs={"y": np.float32(keras_values)},
    )
    return compare_with_keras(manifest, samples, {"y": np.float32(file_values)})[0].passed


@pytest.mark.parametrize(("error", "expected"), [(1.004, True), (1.006, False), (np.nan, False)])
def test_squared_error_may_increase_by_one_percent(error, expected):
    assert passes_verification("value", [[0], [np.nan]], [[1], [0]], [[error], [9]]) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1.009, True), (1.011, False)])
def test_pinball_loss_may_increase_by_one_percent(factor, expected):
    bands = np.ones((1, 3, 1))
    assert passes_verification("quantiles", [[0]], bands, bands * factor) == expected


@pytest.mark.parametrize(("error_count", "expected"), [(2, True), (3, False)])
def test_accuracy_may_decrease_by_a_fifth_of_a_point(error_count, expected):
    correct = np.tile([0.9, 0.1], (1000, 1))
    file_values = np.vstack([1 - correct[:error_count], correct[error_count:]])
    assert passes_verification("classes", np.zeros(1000), correct, file_values) == expected
