import numpy as np
import pytest

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Manifest, OutputSpec
from fieldcast_train.report.target_scores import TargetPredictions, decide_verdict

pytestmark = pytest.mark.filterwarnings("error")


def compute_model_scores(observed, predicted, classes=()):
    kind, size = ("classes", len(classes)) if classes else ("value", 1)
    target = TargetPredictions(
        output=OutputSpec(name="y", kind=kind, shape=(size,), classes=classes),
        observed=np.array(observed, float),
        predictions={"model": np.array(predicted, np.float32)},
        trivial_baselines=(),
    )
    return target.compute_scores().loc["model"].to_dict()


def test_regression_scores_ignore_unobserved_rows():
    scores = compute_model_scores([1, 3, np.nan], [2, 3, 100])
    assert scores == pytest.approx({"RMSE": 0.5**0.5, "MAE": 0.5, "R²": 0.5, "MSE": 0.5})


def test_r2_is_nan_for_constant_target():
    assert np.isnan(compute_model_scores([2, 2], [2, 3])["R²"])


def test_classification_scores_average_over_observed_classes_only():
    probabilities = [[0.7, 0.2, 0.1], [0.3, 0.2, 0.5], [0.6, 0.3, 0.1], [0.4, 0.5, 0.1]]
    scores = compute_model_scores([0, 0, 0, 1], probabilities, ("a", "b", "c"))
    # Recall is 2/3 for a and 1 for b. So are the one-vs-rest areas.
    assert scores == pytest.approx({"accuracy": 0.75, "balanced accuracy": 5 / 6, "AUC": 5 / 6})


def test_auc_is_nan_with_one_observed_class():
    assert np.isnan(compute_model_scores([1, 1], [[0.1, 0.9], [0.6, 0.4]], ("a", "b"))["AUC"])


def make_target(row_count, explained_fraction, name="y"):
    """Return a unit-variance target, with a model whose true R² is `explained_fraction`."""
    signal, noise = np.random.default_rng(0).normal(size=(2, row_count))
    signal *= explained_fraction**0.5
    return TargetPredictions(
        output=OutputSpec(name=name, kind="value", shape=(1,)),
        observed=signal + noise * (1 - explained_fraction) ** 0.5,
        predictions={"network": signal, "the mean": np.zeros(row_count)},
        trivial_baselines=["the mean"],
    )


def make_manifest(output):
    return Manifest(task="table", name="old", id="old-1", shape=(1,), inputs=(), outputs=(output,))


@pytest.mark.parametrize(
    ("row_count", "explained_fraction", "headline", "tone"),
    [
        (20, 0.04, "Too little data to tell:", "doubtful"),
        (300, 0.5, "Better than the mean:", "good"),
        (3000, 0.001, "No better than the mean:", "bad"),
    ],
)
def test_verdict_depends_on_gain_and_row_count(row_count, explained_fraction, headline, tone):
    verdict = decide_verdict([make_target(row_count, explained_fraction)], "rows")
    assert verdict.text.startswith(headline)
    assert verdict.tone == tone


def test_verdict_reports_targets_separately_when_they_disagree():
    text = decide_verdict([make_target(3000, 0.5, "a"), make_target(3000, 0, "b")], "rows").text
    assert text.startswith("Mixed result:")
    assert "): better; b has" in text
    assert text.endswith("): no better.")


def test_many_harvests_from_two_years_are_too_little_data():
    verdict = decide_verdict([make_target(300, 0.5)], "harvests", years=np.arange(300) % 2)
    assert verdict.text.startswith("Too little data to tell:")


def test_reference_replaces_trivial_baseline_on_rows_that_both_models_predict():
    target = make_target(300, 0.5)
    predicted = target.observed[:, None].copy()
    predicted[:100] = np.nan
    compared = target.add_reference(make_manifest(target.output), {"y": predicted})
    assert decide_verdict([compared], "rows").text.startswith("No better than old-1: on 200 rows")


def test_reference_classes_are_matched_by_name():
    output = OutputSpec(name="y", kind="classes", shape=(2,), classes=("a", "b"))
    reversed_output = OutputSpec(name="y", kind="classes", shape=(2,), classes=("b", "a"))
    target = TargetPredictions(output, np.array([0.0, 1.0]), {"network": np.eye(2)}, ())
    compared = target.add_reference(make_manifest(reversed_output), {"y": np.eye(2)[:, ::-1]})
    assert compared.compute_scores().loc["old-1", "accuracy"] == 1


def test_reference_for_another_target_is_rejected():
    other = make_target(50, 0.5, "z")
    with pytest.raises(FieldcastError, match='--compare: old-1 has no output "y"'):
        make_target(50, 0.5).add_reference(make_manifest(other.output), {"z": np.zeros((50, 1))})
