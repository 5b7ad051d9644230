"""The payload of `<prefix>/<station>/moisture` and `<prefix>/<station>/irradiance`."""

from functools import lru_cache

import msgspec
import numpy as np

from fieldcast_edge.core.forecast import Forecast, ForecastStatus
from fieldcast_edge.core.retention import convert_forecast_to_tension
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp

TENSION_DECIMALS = 1


class ForecastMessage(msgspec.Struct, omit_defaults=True, gc=False):
    """A quantile forecast. Element k of each band is for the hour ending at `origin` + (k + 1) h.

    Times are UTC. Do not act on the forecast after `valid_until`. A `status` other than "ok" has a
    `reason`, as does a forecast for which the default model stands in for an imported one.
    `estimated` is true if irradiance is derived from illuminance.
    """

    station: str
    origin: str
    issued: str
    valid_until: str
    status: ForecastStatus
    model: str
    unit: str
    p10: list[float]
    p50: list[float]
    p90: list[float]
    reason: str = ""
    estimated: bool = False


_encode_json = msgspec.json.Encoder().encode
_format_cached_timestamp = lru_cache(maxsize=64)(format_timestamp)


def encode_forecast(forecast: Forecast, now: float, valid_until: float) -> bytes:
    """Return the JSON payload for `forecast`. `now` and `valid_until` are Unix seconds."""
    decimals = TENSION_DECIMALS if forecast.is_tension else FORECAST_TASKS[forecast.task].decimals
    forecast = convert_forecast_to_tension(forecast)
    p10, p50, p90 = forecast.bands.astype(np.float64).round(decimals).tolist()
    return _encode_json(
        ForecastMessage(
            station=forecast.station,
            origin=_format_cached_timestamp(forecast.origin * SECONDS_PER_HOUR),
            issued=_format_cached_timestamp(int(now)),
            valid_until=_format_cached_timestamp(valid_until),
            status=forecast.status,
            model=forecast.model_id,
            unit=forecast.unit,
            p10=p10,
            p50=p50,
            p90=p90,
            reason=forecast.reason,
            estimated=forecast.is_estimated,
        )
    )
