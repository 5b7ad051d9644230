import pytest

from fieldcast_edge.runtime.manifest import TrainingInfo
from fieldcast_train.forecasting.evaluation.training_period import find_training_hours
from tests.support.station import slice_history


@pytest.mark.parametrize(
    ("network", "seen_days"), [("starter", [7]), ("residual", [7]), ("mlp", [])]
)
def test_pretraining_period_is_found_by_coordinates(network, seen_days):
    """The starters were pretrained on the demo station, under another name, up to 2015."""
    history = slice_history("2015-12-25", 20)
    assert history.station != "de-schwingbach"
    hour_ranges = find_training_hours(TrainingInfo(network=network), history)
    assert [len(hours) / 24 for hours in hour_ranges] == seen_days
