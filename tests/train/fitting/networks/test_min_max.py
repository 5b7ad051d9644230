import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.features import get_feature_set
from fieldcast_edge.features.sequence import SEQUENCE_KIND, count_channels
from fieldcast_train.fitting.networks.min_max import fit_min_max, scale_series
from tests.support.station import slice_history


def test_series_are_scaled_to_unit_range_and_gaps_are_masked():
    history = slice_history("2016-04-20", 20)
    windows = history.windows(np.array([history.start + 99]))
    rows = get_feature_set("irradiance", SEQUENCE_KIND).compute(windows)
    channel_count = count_channels(Quantity.IRRADIANCE)
    series = np.asarray(scale_series(rows, fit_min_max(rows, channel_count)))[0]

    temperatures = history.values[Quantity.AIR_TEMPERATURE, :100]
    expected = (temperatures - temperatures.min()) / np.ptp(temperatures)
    np.testing.assert_allclose(series[140:, 1], expected, atol=1e-6)
    assert not series[:140, 1].any()
    assert series[:, channel_count + 1].tolist() == [0] * 140 + [1] * 100
