"""Properties that every registered feature set must have."""

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_SPECS, Quantity
from fieldcast_edge.features import FEATURE_SETS
from tests.edge.histories import make_incomplete_windows, select_windows

pytestmark = pytest.mark.filterwarnings("error")
for_all_feature_sets = pytest.mark.parametrize(
    "features", FEATURE_SETS.values(), ids=map(str, FEATURE_SETS)
)


@for_all_feature_sets
def test_incomplete_windows_give_finite_rows_and_are_not_modified(features):
    windows = make_incomplete_windows()
    original_values = windows.values.copy()
    rows = features.compute(windows)
    assert (rows.shape, rows.dtype) == ((48, features.size), np.float32)
    assert np.isfinite(rows).all()
    np.testing.assert_array_equal(windows.values, original_values)


@for_all_feature_sets
def test_values_alternating_between_range_limits_give_finite_rows(features):
    windows = make_incomplete_windows()
    specs = [QUANTITY_SPECS[quantity] for quantity in HOURLY_QUANTITIES]
    limits = np.array([(spec.minimum, spec.maximum) for spec in specs], np.float32)[:, :, None]
    use_maximum = np.random.default_rng(0).random(windows.values.shape) < 0.5
    extreme_windows = replace(windows, values=np.where(use_maximum, limits[:, 1], limits[:, 0]))
    assert np.isfinite(features.compute(extreme_windows)).all()


@for_all_feature_sets
def test_rows_are_bitwise_independent_of_the_batch(features):
    windows = make_incomplete_windows()
    expected = np.concatenate(
        [features.compute(select_windows(windows, [row])) for row in range(48)]
    )
    np.testing.assert_array_equal(features.compute(windows), expected)
    partial_batch = select_windows(windows, slice(7, 20))
    np.testing.assert_array_equal(features.compute(partial_batch), expected[7:20])


@pytest.mark.parametrize("key", [key for key in FEATURE_SETS if key[0] == "irradiance"], ids=str)
def test_irradiance_features_ignore_values_that_change_within_the_origin_hour(key):
    windows, features = make_incomplete_windows(), FEATURE_SETS[key]
    expected = features.compute(windows)
    windows.values[:, [Quantity.SOIL_MOISTURE, Quantity.RAIN, Quantity.IRRIGATION], -1] = 0.7
    np.testing.assert_array_equal(features.compute(windows), expected)
