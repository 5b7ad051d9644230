"""The step from model output to published bands, shared by the gateway and live backtests."""

from msgspec import Struct

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.skill_tracker import SkillTracker


class AdjustedForecast(Struct, frozen=True, kw_only=True, gc=False):
    """The result of `adjust_forecast`.

    Attributes:
        bands: Shape (3, horizon): the bands to publish.
        fallback_reason: Why `bands` are the persistence forecast, or None if they are the model's.
        tracker_changed: True if the tracker must be stored again.
    """

    bands: Floats
    fallback_reason: str | None
    tracker_changed: bool


def adjust_forecast(
    tracker: SkillTracker,
    windows: Windows,
    row: int,
    bands: Floats,
    *,
    model_id: str,
    sensor_ok: bool,
    record: bool = True,
) -> AdjustedForecast:
    """Record a forecast for scoring, then calibrate it or replace it with persistence.

    Args:
        tracker: The tracker of the forecast's station and task.
        row: The forecast's batch index in `windows`.
        bands: Shape (3, horizon): the model's output. It is not modified. Hours beyond the
            task's published horizon are adjusted but not scored.
        sensor_ok: False if the sensor of the predicted quantity has a fault.
        record: False leaves `tracker` unchanged. Use it for forecasts that a gateway would not
            issue: a rain scenario, or an origin hour without a reading.
    """
    scored_bands = bands[:, : FORECAST_TASKS[tracker.task].horizon]
    tracker_changed = record and tracker.record_forecast(
        windows, row, scored_bands, model_id, sensor_ok
    )
    bands, fallback_reason = tracker.adjust_bands(windows, row, bands)
    return AdjustedForecast(
        bands=bands, fallback_reason=fallback_reason, tracker_changed=tracker_changed
    )
