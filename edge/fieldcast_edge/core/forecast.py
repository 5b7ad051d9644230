"""The forecast type that the gateway's components exchange."""

from typing import Literal

from msgspec import Struct

from fieldcast_edge.core.util.arrays import Floats

ForecastStatus = Literal[
    "ok",
    "warming_up",  # less than 24 hours of history
    "stale",  # the latest reading is too old: the sensor is offline, or old data is being resent
    "stuck",
    "jumping",
    "frozen",
    "no_coordinates",
    "clock_doubtful",
    "fallback",  # the model scores worse than persistence here, so the bands are persistence's
]


class Forecast(Struct, frozen=True, kw_only=True, gc=False):
    """One station's forecast for one task.

    Attributes:
        task: A key of `FORECAST_TASKS`.
        origin: Hour number of the last hour of input data.
        last_reading_time: Unix time of the latest reading of the predicted quantity.
        latest_value: That quantity's value in the origin hour, or NaN.
        bands: Shape (3, horizon): p10, p50 and p90 for each hour after `origin`, in `unit`.
        reason: Published explanation of a status other than "ok".
        is_estimated: True if the irradiance input was derived from illuminance.
        is_tension: True if the probe measures soil water tension, as in `Hourly`.
    """

    station: str
    task: str
    origin: int
    last_reading_time: float
    latest_value: float
    bands: Floats
    unit: str
    model_id: str
    status: ForecastStatus = "ok"
    reason: str = ""
    is_estimated: bool = False
    is_tension: bool = False
