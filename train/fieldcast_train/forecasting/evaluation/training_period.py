"""Determine which hours of a history a model may have been trained on."""

from functools import cache
from pathlib import Path

import msgspec

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.runtime.manifest import TrainingInfo
from fieldcast_train.forecasting.starter_weights import STARTER_DIRECTORY
from fieldcast_train.options import parse_hour_option

# One TrainingInfo per pretraining station. A manifest has only one period for all its stations.
PRETRAINING_SITES_PATH = STARTER_DIRECTORY / "sites.json"
STARTER_NETWORK = "starter"

_FINE_TUNED_NETWORK = "residual"
_SAME_SITE_DEGREES = 0.02  # about 2 km


def find_training_hours(training: TrainingInfo, history: Hourly) -> list[range]:
    """Return the non-empty ranges of hours in `history` that a model may have been trained on.

    A model that was fine-tuned from a starter has also seen the starter's data.
    """
    periods = [] if training.network == STARTER_NETWORK else [training]
    if training.network in (STARTER_NETWORK, _FINE_TUNED_NETWORK):
        periods += _read_pretraining_sites(PRETRAINING_SITES_PATH)
    return [hours for period in periods if (hours := _intersect_period(period, history))]


@cache
def _read_pretraining_sites(path: Path) -> list[TrainingInfo]:
    return msgspec.json.decode(path.read_bytes(), type=list[TrainingInfo])


def _intersect_period(training: TrainingInfo, history: Hourly) -> range:
    """Match the station by name or by coordinates, as its name often comes from a file name."""
    is_same_site = (
        training.latitude is not None
        and training.longitude is not None
        and abs(history.latitude - training.latitude) < _SAME_SITE_DEGREES
        and abs(history.longitude - training.longitude) < _SAME_SITE_DEGREES
    )
    if not training.end or not (is_same_site or history.station in training.stations):
        return range(0)
    first_midnight, last_midnight = (
        parse_hour_option(day[:10], "the training date") for day in (training.start, training.end)
    )
    return range(
        max(first_midnight, history.start), min(last_midnight + HOURS_PER_DAY, history.end)
    )
