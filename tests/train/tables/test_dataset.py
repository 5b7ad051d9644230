import numpy as np
import pandas as pd

from fieldcast_train.tables.dataset import fit_encoding, read_dataset
from tests.support.task_samples import write_csv


def test_time_split_encoder_warns_of_drift_only_beyond_chance(tmp_path):
    days = np.arange(60.0)
    frame = pd.DataFrame({"trend": days + 0.5, "noise": days % 2 * 10, "y": days % 7})
    path = write_csv(frame, tmp_path)
    dataset, rows = read_dataset(path, ["y"], (), (), None), np.arange(60)
    columns = {"trend": [30, 61, 30, 30], "noise": [5, 5, 10.5, 12]}

    _, diagnostics = fit_encoding(dataset, rows, path, days)[0].encode(columns, 4)
    assert diagnostics.warnings == {
        1: ['"trend" has drifted outside the training range, 0.5 to 59.5'],
        3: ['"noise" has drifted outside the training range, 0 to 10'],
    }
    assert not fit_encoding(dataset, rows, path)[0].encode(columns, 4)[1].warnings


def test_tutorial_rows_after_the_training_period_are_all_flagged(shared, tmp_path):
    frame = pd.read_csv(shared / "data/tutorial/dataset.csv")
    path = write_csv(frame[:100], tmp_path)
    dataset = read_dataset(path, ["umidade"], (), (), None)
    encoder, _ = fit_encoding(dataset, np.arange(80), path, dataset.inputs["data"])
    _, diagnostics = encoder.encode({name: list(frame[name][100:]) for name in frame}, 24)
    assert len(diagnostics.warnings) == 24


def test_encoder_is_fitted_to_the_training_rows_only(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3] * 10 + [900], "c": ["a", "B", "b "] * 10 + ["new"]})
    path = write_csv(frame.assign(y=range(31)), tmp_path)
    encoder, _ = fit_encoding(read_dataset(path, ["y"], (), (), None), np.arange(30), path)
    numeric, categorical = encoder.features
    assert (numeric.fill_value, numeric.maximum, categorical.classes) == (2, 3, ("a", "B"))
