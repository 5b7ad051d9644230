"""WeeWX through weewx-mqtt: a JSON record, and each of its values again on its own topic."""

from datetime import UTC
from math import inf
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import SECONDS_PER_MINUTE
from fieldcast_edge.core.util.payloads import (
    RejectionCause,
    decode_scalar,
    format_value,
    is_json_container,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.parse_result import (
    FieldSpec,
    ParserContext,
    ParseResult,
    Sample,
)

# A unit system is an index into the unit tuples below.
_UNIT_SYSTEMS_BY_NAME = {"imperial": 0, "metric": 1, "metricwx": 2}
_UNIT_SYSTEMS_BY_US_UNITS: dict[float | None, int] = {1: 0, 16: 1, 17: 2}
_TEMPERATURE_UNITS = ("degF", "degC", "degC")
_RAIN_UNITS = ("in", "cm", "mm")

# Observation type -> (quantity, unit in each system, channel).
_OBSERVATION_TYPES: dict[str, tuple[Q, tuple[str, ...], str | None]] = {
    "outTemp": (Q.AIR_TEMPERATURE, _TEMPERATURE_UNITS, None),
    "outHumidity": (Q.RELATIVE_HUMIDITY, ("%",) * 3, None),
    "radiation": (Q.IRRADIANCE, ("W/m2",) * 3, None),
    "illuminance": (Q.ILLUMINANCE, ("lx",) * 3, None),
    "windSpeed": (Q.WIND_SPEED, ("mph", "km/h", "m/s"), None),
    "pressure": (Q.PRESSURE, ("inHg", "hPa", "hPa"), None),
    "rain": (Q.RAIN, _RAIN_UNITS, None),
    "rainRate": (Q.RAIN_RATE, ("in/h", "cm/h", "mm/h"), None),
    "dayRain": (Q.RAIN_COUNTER, _RAIN_UNITS, None),
    **{
        f"soilTemp{channel}": (Q.SOIL_TEMPERATURE, _TEMPERATURE_UNITS, channel)
        for channel in "1234"
    },
    **{f"soilMoist{channel}": (Q.SOIL_TENSION, ("cbar",) * 3, channel) for channel in "1234"},
}
_UNITS_BY_SUFFIX = {
    **{unit: unit for unit in ("F", "C", "mph", "kph", "mps", "in", "cm", "mm", "lux")},
    **{unit: unit for unit in ("inHg", "mmHg", "mbar", "hPa", "kPa", "centibar")},
    "cm_per_hour": "cm/h",
    "mm_per_hour": "mm/h",
    "inch_per_hour": "in/h",
    "knot": "kn",
    "Wpm2": "W/m2",
}
_MAX_LOOP_GAP_SECONDS = 600


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a record into one sample. Scalars are used only until a JSON record is received."""
    state, result = context.state, ParseResult()
    is_scalar = not (message.topic.endswith("/loop") or is_json_container(message.payload))
    if not is_scalar:
        fields = parse_json_object(message.payload)
        state["has_json_records"] = True
    elif state.get("has_json_records"):
        return ParseResult(skip_reason="the message repeats a value of the JSON record")
    else:
        fields = {message.topic.rpartition("/")[2]: decode_scalar(message.payload)}
    if "usUnits" in fields:
        state["unit_system"] = _UNIT_SYSTEMS_BY_US_UNITS.get(parse_number(fields["usUnits"]))
    unit_system = state.get("unit_system")
    if unit_system is None and context.device and context.device.units:
        unit_system = _UNIT_SYSTEMS_BY_NAME[context.device.units]

    time = result.parse_sample_time(fields.get("dateTime"), UTC, message, inf)
    if not is_scalar and _repeats_loop_rain(fields, time or message.received_time, state):
        fields = {key: value for key, value in fields.items() if not _is_rain_amount(key)}
    specs = _build_specs(fields, unit_system, result)
    result.samples.append(Sample(time=time, fields=fields, specs=specs, is_scalar=is_scalar))
    return result


def _build_specs(
    fields: dict[str, Any], unit_system: int | None, result: ParseResult
) -> dict[str, FieldSpec]:
    """Take each unit from the key's suffix, or else from `unit_system`."""
    specs = {}
    for key, raw_value in fields.items():
        observation_type, _, suffix = key.partition("_")
        if observation_type not in _OBSERVATION_TYPES or raw_value == "None":
            continue
        quantity, units, channel = _OBSERVATION_TYPES[observation_type]
        if suffix in _UNITS_BY_SUFFIX:
            specs[key] = FieldSpec(quantity, _UNITS_BY_SUFFIX[suffix], channel)
        elif not suffix and (unit_system is not None or len(set(units)) == 1):
            specs[key] = FieldSpec(quantity, units[unit_system or 0], channel)
        elif not suffix:
            result.add_error(
                RejectionCause.NEEDS_CONFIGURATION,
                f"{format_value(key)} has no unit suffix, and usUnits is missing. Set units",
            )
    return specs


def _repeats_loop_rain(fields: dict[str, Any], time: float, state: dict[str, Any]) -> bool:
    """Return whether this is an archive record whose rain was already sent in loop packets.

    For a loop packet, extend the period in `state` that loop packets have covered.
    """
    interval_minutes = parse_number(fields.get("interval_minute", fields.get("interval")))
    if interval_minutes is not None:
        start, end = state.get("loop_period", (inf, -inf))
        return bool(start <= time and end > time - interval_minutes * SECONDS_PER_MINUTE)
    if any(map(_is_rain_amount, fields)):
        start, end = state.get("loop_period", (time, time))
        state["loop_period"] = (start if time - end < _MAX_LOOP_GAP_SECONDS else time, time)
    return False


def _is_rain_amount(key: str) -> bool:
    return key.partition("_")[0] == "rain"
