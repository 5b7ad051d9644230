import numpy as np
import pytest

from fieldcast_train.forecasting.models.calibration import estimate_log_scales


def test_low_coverage_widens_band_and_short_sample_shrinks_adjustment():
    coverage_curves = np.array([[0.4, 0.55, 0.7, 0.8, 0.95], [0.6, 0.7, 0.8, 0.9, 0.99]])
    assert estimate_log_scales(coverage_curves, 100_000) == pytest.approx([0.3, 0], abs=0.001)
    assert 0 < estimate_log_scales(coverage_curves, 10)[0] < 0.1
