"""Zigbee2MQTT device states. Each state repeats all cached fields, which may be days old."""

from math import inf
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    RejectionCause,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.parse_result import (
    UNMAPPED,
    FieldSpec,
    ParserContext,
    ParseResult,
    select_specs,
)

LAST_SEEN_WARNING = (
    "Zigbee2MQTT republishes cached values when it restarts, and without last_seen their age is "
    "unknown. Set advanced.last_seen to ISO_8601 in its configuration"
)

# `temperature` is always in Celsius: temperature_unit only sets the device's display.
_MOISTURE = FieldSpec(Q.SOIL_MOISTURE_INDEX, "%")
_SOIL_TEMPERATURE = FieldSpec(Q.SOIL_TEMPERATURE, "degC")
_MOISTURE_KEYS = ("soil_moisture", "moisture")
_PROBE_SPECS = {
    **dict.fromkeys(_MOISTURE_KEYS, _MOISTURE),
    **dict.fromkeys(("soil_temperature", "probe_temperature", "temperature"), _SOIL_TEMPERATURE),
    "illuminance": FieldSpec(Q.ILLUMINANCE, "lx", is_guess=True),
}
# These keys identify the probes that report soil moisture as `humidity`: NEO NAS-STH02B2 and
# PoK POK002.
_HUMIDITY_PROBE_KEYS = frozenset({"fertility", "max_moisture"})
_HUMIDITY_PROBE_SPECS = _PROBE_SPECS | {"humidity": _MOISTURE}
_AIR_SPECS = {
    "temperature": FieldSpec(Q.AIR_TEMPERATURE, "degC"),
    "humidity": FieldSpec(Q.RELATIVE_HUMIDITY, "%"),
    "pressure": FieldSpec(Q.PRESSURE, "hPa"),
    "illuminance": FieldSpec(Q.ILLUMINANCE, "lx", is_guess=True),
}
_OTHER_DEVICE_SPECS = {key: spec._replace(is_guess=True) for key, spec in _AIR_SPECS.items()} | {
    "flow": FieldSpec(Q.FLOW_RATE, "m3/h", is_guess=True),
    "flow_rate": FieldSpec(Q.FLOW_RATE, "m3/h", is_guess=True),
    "water_consumed": UNMAPPED,  # litres or cubic metres, depending on the model
}
_MAX_MIRROR_SCORE = 3
# Early converters named a Tuya probe's soil moisture `humidity`, like Tuya's air sensors.
_AMBIGUOUS_TUYA_SPECS = {"humidity": UNMAPPED, "temperature": UNMAPPED}


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a device state into one sample, whose time is `last_seen`."""
    levels = message.topic.split("/")
    if levels[1:2] == ["bridge"] or levels[-1] == "availability" or {"set", "get"} & {*levels[2:]}:
        return ParseResult(skip_reason="the message is not a device state")
    fields = parse_json_object(message.payload)
    result = ParseResult()
    result.set_battery_level(fields.get("battery"), "%")
    specs = select_specs(fields, _select_table(fields, context))
    if len(specs) > 1 and all(parse_number(fields[key]) == 0 for key in specs):
        result.add_error(
            RejectionCause.SENSOR_FAULT,
            "every value is 0, as after a battery change. Pair the device again",
        )
        return result
    if specs and fields.get("last_seen") is None:
        result.add_warning(RejectionCause.NEEDS_CONFIGURATION, LAST_SEEN_WARNING)
    time = result.parse_sample_time(fields.get("last_seen"), context.timezone, message, inf)
    result.add_sample(time, fields, specs)
    return result


def _select_table(fields: dict[str, Any], context: ParserContext) -> dict[str, FieldSpec]:
    moisture_key = next((key for key in _MOISTURE_KEYS if key in fields), None)
    if moisture_key:
        has_air_sensor = "humidity" in fields and not _mirrors_moisture(
            fields["humidity"], fields[moisture_key], context
        )
        return _PROBE_SPECS | _AIR_SPECS if has_air_sensor else _PROBE_SPECS
    if not _HUMIDITY_PROBE_KEYS.isdisjoint(fields):
        return _HUMIDITY_PROBE_SPECS
    return _AMBIGUOUS_TUYA_SPECS if "battery_state" in fields else _OTHER_DEVICE_SPECS


def _mirrors_moisture(humidity: object, moisture: object, context: ParserContext) -> bool:
    """Return whether `humidity` is a copy of the soil moisture, as some converters publish it.

    The last few messages decide, so that a real hygrometer may equal the moisture by chance.
    """
    first, second = parse_number(humidity), parse_number(moisture)
    # One of the two may be rounded to an integer.
    is_equal = first == second if first is None or second is None else abs(first - second) < 1
    score: int = context.state.get("mirror_score", 0) + (1 if is_equal else -1)
    context.state["mirror_score"] = max(-_MAX_MIRROR_SCORE, min(score, _MAX_MIRROR_SCORE))
    return score > 0 or (score == 0 and not is_equal)
