import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.answers.crop_yield import NumericInput, RegionProfile, YieldEncoder
from fieldcast_edge.answers.table import (
    CategoricalFeature,
    DateFeature,
    NumericFeature,
    TableEncoder,
)

SOIL = CategoricalFeature("soil", classes=("7", "Loam"), class_fractions=(0.25, 0.75))
NUMBER = NumericFeature("x", fill_value=2.0, minimum=0.0, maximum=10.0, has_mask=True)
TABLE_ENCODER = TableEncoder((NUMBER, SOIL, DateFeature("day")))
PROFILE = RegionProfile(
    name="north",
    crop="",
    expected_trend=(8, 0.1),
    yield_scale=1,
    trend=(8, 0.1),
    recent_mean=8,
    season=(91, 270),
    normals=(20.0,) * 12,
    classes=("Loam",),
)
TEMPERATURE = NumericInput(
    name="x",
    steps=12,
    kind="temperature",
    factor=1,
    offset=0,
    is_static=False,
    value_range=(10, 30),
    anomaly_range=(-3, 3),
)
YIELD_ENCODER = YieldEncoder(
    headers={"region": "region", "year": "year"},
    reference_year=2020,
    numeric_inputs=(TEMPERATURE,),
    categories=(SOIL,),
    regions=(PROFILE,),
    default_regions=(PROFILE,),
)

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=9)
scalars |= st.sampled_from(["north", "2021-05-01", 2021, 10**400])
field_values = (
    scalars
    | st.lists(scalars, min_size=11, max_size=12)
    | st.dictionaries(st.dates().map(str), scalars)
)
field_names = st.sampled_from(["x", "soil", "day", "region", "year", "crop"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(field_names, field_values))
def test_any_record_encodes_to_finite_features(record):
    for encoder, feature_count in ((TABLE_ENCODER, 6), (YIELD_ENCODER, 28)):
        features, _ = encoder.encode_record(record)
        assert features.shape == (1, feature_count)
        assert np.isfinite(features).all()


@pytest.mark.parametrize("soil", [7, 7.0, "7", "07", " 7.0 "])
def test_numeric_class_matches_in_any_notation(soil):
    record = {"X": "3.5", "soil": soil, "day": "1970-01-01T10:00Z"}
    features, diagnostics = TABLE_ENCODER.encode_record(record)
    assert features.tolist() == [[3.5, 1, 1, 0, 0, 1]]
    assert not diagnostics.warnings


def test_missing_values_are_filled_and_masked_with_warnings():
    features, diagnostics = TABLE_ENCODER.encode_record({"soil": "peat"})
    assert features.tolist() == [[2, 0, 0.25, 0.75, 0, 0]]
    assert len(diagnostics.warnings[0]) == 3


def test_value_far_outside_training_range_adds_warning():
    _, diagnostics = TABLE_ENCODER.encode_record({"x": 1000})
    assert "far outside" in diagnostics.warnings[0][0]


def test_extreme_regional_anomaly_adds_warning_within_overall_value_range():
    _, diagnostics = YIELD_ENCODER.encode_record({"region": "north", "year": 2021, "x": [25] * 12})
    assert diagnostics.warnings[0] == ['"x" is outside the training range']
