"""Parse Open-Meteo's hourly forecast response."""

from datetime import UTC, datetime
from math import floor, fmod, isfinite
from typing import Annotated, Any, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.payloads import PayloadError, format_value, parse_json_object
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.weather.forecast import WeatherForecast

# The stored range around the receive time. A forecast origin may be a few hours old, and a
# three-day-old weather forecast must still cover the next 72 hours.
PAST_HOURS = 6
FUTURE_HOURS = 145


class _Variable(NamedTuple):
    """A variable's largest valid value, and the factor from each of its units, default first."""

    maximum: float
    unit_factors: dict[str, float]


_RAIN = _Variable(QUANTITY_SPECS[Quantity.RAIN].maximum, {"mm": 1.0, "inch": 25.4})
_VARIABLES = {
    "precipitation": _RAIN,
    "precipitation_probability": _Variable(1.0, {"%": 0.01}),
    "shortwave_radiation": _Variable(
        QUANTITY_SPECS[Quantity.IRRADIANCE].maximum, {"W/m²": 1.0, "W/m2": 1.0}
    ),
    "rain": _RAIN,
    "showers": _RAIN,
}


class _Response(Struct):
    hourly: dict[str, list[float | str | None]]
    hourly_units: dict[str, str] = {}
    utc_offset_seconds: Annotated[int, Meta(ge=-SECONDS_PER_DAY, le=SECONDS_PER_DAY)] = 0


def parse_response(payload: bytes, received_time: float, retained: bool = False) -> WeatherForecast:
    """Convert a JSON response to a forecast. Null and out-of-range values become NaN.

    Args:
        received_time: The Unix time at which the response arrived.
        retained: The response is a retained MQTT message. It may be old, so its issue time is set
            no later than the end of its first day.

    Raises:
        FieldcastError: The response is an error, is malformed, or covers no future hour.
    """
    try:
        document = parse_json_object(payload)
        if document.get("error"):
            reason = format_value(document.get("reason"))
            raise FieldcastError(f"Open-Meteo rejected the request: {reason}")
        response = convert(document, _Response)
    except (PayloadError, ValidationError) as error:
        raise FieldcastError(f"not an Open-Meteo hourly response: {error}") from None
    end_hours = _parse_end_hours(response)
    series = {name: _parse_variable(response, name, len(end_hours)) for name in _VARIABLES}
    rain, irradiance = series["precipitation"], series["shortwave_radiation"]
    if "precipitation" not in response.hourly:
        rain = series["rain"] + np.nan_to_num(series["showers"])
    is_future = end_hours > received_time / SECONDS_PER_HOUR
    if np.isnan([rain[is_future], irradiance[is_future]]).all():
        raise FieldcastError(
            "the response has no precipitation or shortwave_radiation for any future hour; "
            "request them with hourly=, and check the gateway's clock"
        )
    values = np.array([rain, series["precipitation_probability"], irradiance])
    start = floor(received_time / SECONDS_PER_HOUR) - PAST_HOURS
    hours = np.arange(start, start + PAST_HOURS + FUTURE_HOURS)
    # Interpolation matters only for another producer, whose hours may not be aligned with UTC.
    resampled = [np.interp(hours, end_hours, row, np.nan, np.nan).tolist() for row in values]
    first_day_end = float(end_hours[0] + HOURS_PER_DAY) * SECONDS_PER_HOUR
    return WeatherForecast(
        issued=min(received_time, first_day_end) if retained else received_time,
        digest=crc32(end_hours.tobytes() + values.tobytes()),
        start=start,
        rain=resampled[0],
        rain_probability=resampled[1],
        irradiance=resampled[2],
    )


def _parse_end_hours(response: _Response) -> Doubles:
    """Return the end of each row's interval, in hours since the Unix epoch."""
    try:
        times = [_parse_time(time, response.utc_offset_seconds) for time in response.hourly["time"]]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise FieldcastError("hourly.time must contain ISO 8601 or Unix times") from None
    hours = np.array(times) / SECONDS_PER_HOUR
    # With a fractional UTC offset, Open-Meteo reads its hourly data at the offset's whole hours
    # and shifts only the labels.
    if len(times) and isfinite(times[0]) and times[0] % SECONDS_PER_HOUR:
        hours += fmod(response.utc_offset_seconds, SECONDS_PER_HOUR) / SECONDS_PER_HOUR
    if not len(hours) or not np.isfinite(hours).all() or not np.allclose(np.diff(hours), 1):
        raise FieldcastError("hourly.time must increase in steps of one hour")
    return np.asarray(hours)


def _parse_time(value: Any, utc_offset_seconds: int) -> float:
    """Return Unix seconds. Open-Meteo's local times use one offset for the whole response."""
    if not isinstance(value, str):
        return float(value)
    time = datetime.fromisoformat(value)
    if time.tzinfo:
        return time.timestamp()
    return time.replace(tzinfo=UTC).timestamp() - utc_offset_seconds


def _parse_variable(response: _Response, name: str, row_count: int) -> Doubles:
    """Return a variable in its canonical unit, with NaN where it is absent or invalid."""
    maximum, unit_factors = _VARIABLES[name]
    cells = response.hourly.get(name, [None] * row_count)
    unit = response.hourly_units.get(name, next(iter(unit_factors)))
    if unit == "undefined":  # the selected weather model lacks this variable
        return np.full(row_count, np.nan)
    if unit not in unit_factors:
        raise FieldcastError(
            f"hourly.{name} is in {format_value(unit)}; expected {' or '.join(unit_factors)}"
        )
    if len(cells) != row_count or any(isinstance(cell, str) for cell in cells):
        raise FieldcastError(f"hourly.{name} must have a number or null for each of hourly.time")
    # Clipping prevents overflow in the multiplication.
    values = np.array(cells, np.float64).clip(-1, 1e9) * unit_factors[unit]
    return np.where((values >= 0) & (values <= maximum), values, np.nan)
