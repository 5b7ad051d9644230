import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fieldcast_edge import runtime
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_train.images.evaluate import compare_with_baseline, evaluate_image


def test_evaluate_reproduces_the_held_out_scores(
    image_result, image_files, image_directory, tmp_path
):
    model, labels = runtime.load(image_files["tflite"]), image_result.report.parent / "held-out.csv"
    scores = evaluate_image(model, [image_directory], tmp_path / "report.html", labels).scores
    pd.testing.assert_frame_equal(scores, image_result.scores)


def test_auc_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(0)
    observed = rng.integers(2, size=200).astype(float)
    positive = ((observed + rng.normal(size=200)).round() + 5) / 10
    output = OutputSpec(name="y", kind="classes", shape=(2,), classes=("0", "1"))
    result = compare_with_baseline(output, observed, np.column_stack([1 - positive, positive]))
    expected = roc_auc_score(observed, positive)
    assert result.compute_scores()["AUC"]["network"] == pytest.approx(expected)
