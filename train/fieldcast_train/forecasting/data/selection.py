"""Select the stations and hours that a forecaster is trained or backtested on."""

from collections.abc import Callable, Sequence
from math import isnan

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import TrainingInfo


def select_training_histories(
    histories: Sequence[Hourly],
    target: Quantity,
    until_hour: int | None,
    log_line: Callable[[str], object],
) -> list[Hourly]:
    """Return the histories that contain `target`, truncated after their last reading of it.

    Args:
        until_hour: If not None, this hour and all later ones are excluded.

    Raises:
        FieldcastError: No history contains `target` before `until_hour`, or one that does has no
            coordinates.
    """
    selected, skipped_stations = [], []
    for history in histories:
        reading_indices = np.flatnonzero(np.isfinite(history.values[target]))
        if until_hour is not None:
            reading_indices = reading_indices[reading_indices < until_hour - history.start]
        if not len(reading_indices):
            skipped_stations.append(history.station)
        elif not _has_coordinates(history):
            raise _make_coordinates_error(history)
        else:
            selected.append(replace(history, values=history.values[:, : reading_indices[-1] + 1]))
    if not selected and any(_has_quantity(history, target) for history in histories):
        raise FieldcastError(f"the files have no {target.key} before --until. Pass a later date.")
    if not selected:
        raise _make_missing_target_error(target)
    for station in skipped_stations:
        log_line(f"Skipping {station}: it has no {target.key} to train on.")
    return selected


def select_backtest_histories(
    histories: Sequence[Hourly],
    target: Quantity,
    training: TrainingInfo,
    log_line: Callable[[str], object],
) -> list[Hourly]:
    """Return the histories that contain `target`.

    As on the gateway, a station without coordinates takes those of the model's `training` site.

    Raises:
        FieldcastError: No history contains `target`, or neither a station nor the model has
            coordinates.
    """
    selected = []
    for history in histories:
        if not _has_quantity(history, target):
            log_line(f"Skipping {history.station}: it has no {target.key}.")
        elif _has_coordinates(history):
            selected.append(history)
        elif training.latitude is None or training.longitude is None:
            raise _make_coordinates_error(history)
        else:
            log_line(f"{history.station} has no coordinates; using the model's training site.")
            selected.append(
                replace(history, latitude=training.latitude, longitude=training.longitude)
            )
    if not selected:
        raise _make_missing_target_error(target)
    return selected


def _has_quantity(history: Hourly, quantity: Quantity) -> bool:
    return bool(np.isfinite(history.values[quantity]).any())


def _has_coordinates(history: Hourly) -> bool:
    return not isnan(history.latitude + history.longitude)


def _make_coordinates_error(history: Hourly) -> FieldcastError:
    return FieldcastError(
        f"{history.station} has no coordinates, which the model needs for the solar position. "
        "Add --latitude and --longitude."
    )


def _make_missing_target_error(target: Quantity) -> FieldcastError:
    return FieldcastError(
        f"the files have no {target.key}, which the model forecasts. Check how they are read with "
        f"`fieldcast inspect`, and select the column with --column {target.key}=HEADER."
    )
