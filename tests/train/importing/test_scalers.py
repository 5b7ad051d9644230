import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.importing.scalers import load_scaler

FRAME = pd.DataFrame(
    np.random.default_rng(0).normal([5, 1000], [2, 30], (50, 2)), columns=["a", "b"]
)
WRITERS = {
    "joblib": joblib.dump,
    "compressed joblib": lambda value, path: joblib.dump(value, path, compress=3),
    **{
        f"pickle {protocol}": lambda value, path, p=protocol: path.write_bytes(
            pickle.dumps(value, p)
        )
        for protocol in (2, 4, 5)
    },
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    "estimator",
    [
        StandardScaler(),
        StandardScaler(with_mean=False),
        StandardScaler(with_std=False),
        MinMaxScaler((-1, 1)),
        RobustScaler(quantile_range=(10, 90)),
        RobustScaler(with_centering=False),
        MaxAbsScaler(),
    ],
    ids=repr,
)
def test_loaded_parameters_reproduce_the_transform(estimator, writer, tmp_path):
    WRITERS[writer](estimator.fit(FRAME), tmp_path / "scaler")
    scaler = load_scaler(tmp_path / "scaler", "--scaler")
    scaled = (FRAME - scaler.offset) / scaler.scale
    np.testing.assert_allclose(scaled, estimator.transform(FRAME), atol=1e-9)
    assert scaler.feature_names == ["a", "b"]


class TouchOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("in_object_array", [False, True])
def test_file_that_would_run_code_is_rejected_by_name(writer, in_object_array, tmp_path):
    estimator, payload = StandardScaler().fit(FRAME), TouchOnLoad(tmp_path / "marker")
    estimator.feature_names_in_ = np.array([payload, "b"], object) if in_object_array else payload
    WRITERS[writer](estimator, tmp_path / "scaler")
    with pytest.raises(FieldcastError, match=r"refers to \S+\.\S+, which is not allowed"):
        load_scaler(tmp_path / "scaler", "--scaler")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (make_pipeline(StandardScaler()), "sklearn.pipeline.Pipeline"),
        (QuantileTransformer(), "QuantileTransformer, which is not allowed"),
        ({"x": StandardScaler().fit(FRAME)}, "contains a dict"),
        (StandardScaler(), "not fitted"),
    ],
)
def test_unusable_content_is_named(value, message, tmp_path):
    joblib.dump(value, tmp_path / "scaler")
    with pytest.raises(FieldcastError, match=message):
        load_scaler(tmp_path / "scaler", "--scaler")


def test_truncated_file_is_rejected(tmp_path):
    joblib.dump(StandardScaler().fit(FRAME), tmp_path / "scaler")
    content = (tmp_path / "scaler").read_bytes()
    for size in range(0, len(content), 7):
        (tmp_path / "scaler").write_bytes(content[:size])
        with pytest.raises(FieldcastError, match="--scaler"):
            load_scaler(tmp_path / "scaler", "--scaler")
