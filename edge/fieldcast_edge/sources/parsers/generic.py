"""Arbitrary JSON or scalar payloads, whose fields gateway.toml maps by path."""

from math import inf
from typing import Any

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    decode_scalar,
    format_value,
    is_json_container,
    parse_json,
    parse_number,
)
from fieldcast_edge.sources.json_paths import MISSING, get_value_at
from fieldcast_edge.sources.name_heuristics import infer_field_spec
from fieldcast_edge.sources.parse_result import ParserContext, ParseResult, Sample
from fieldcast_edge.sources.timestamps import (
    MAX_PLAUSIBLE_AGE_SECONDS,
    parse_timestamp,
)

TIMESTAMP_KEYS = ("time", "timestamp", "ts")
_MIN_UNIX_TIME = 1e9  # 2001


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a JSON object, a JSON array or a scalar into one sample."""
    fields = parse_fields(message)
    if not is_json_container(message.payload):
        specs = {name: infer_field_spec(name) for name in fields}
        return ParseResult(samples=[Sample(time=None, fields=fields, specs=specs, is_scalar=True)])
    if not matches_device(fields, context):
        return ParseResult(skip_reason="the message is from another device")
    result = ParseResult()
    time: float | None
    if context.device and (time_path := context.device.time):
        if (timestamp := get_value_at(fields, time_path)) is MISSING:
            raise PayloadError(
                RejectionCause.BAD_TIME, f"the message has no time at {format_value(time_path)}"
            )
        time = parse_timestamp(timestamp, context.timezone, message)
    else:
        timestamp = next((fields[key] for key in TIMESTAMP_KEYS if key in fields), None)
        max_age_seconds = _get_max_age(timestamp, context)
        time = result.parse_sample_time(timestamp, context.timezone, message, max_age_seconds)
    result.add_sample(time, fields, {})
    if type(battery_level := fields.get("battery")) in (int, float):
        result.battery_levels[None] = format_value(battery_level)
    return result


def _get_max_age(timestamp: object, context: ParserContext) -> float:
    """Return the plausible age of a timestamp whose path was not configured.

    A number may be the device's uptime, which in milliseconds grows into the range of Unix times.
    """
    if (number := parse_number(timestamp)) is None:
        return inf
    if number < _MIN_UNIX_TIME:
        context.state["is_uptime"] = True
    return SECONDS_PER_DAY if context.state.get("is_uptime") else MAX_PLAUSIBLE_AGE_SECONDS


def parse_fields(message: Message) -> dict[str, Any]:
    """Return the payload as a dict: an array keyed by index, a scalar by the last topic level."""
    if not is_json_container(message.payload):
        return {message.topic.rpartition("/")[2]: decode_scalar(message.payload)}
    document = parse_json(message.payload)
    if type(document) is dict:
        return document
    return {str(index): item for index, item in enumerate(document)}


def matches_device(fields: dict[str, Any], context: ParserContext) -> bool:
    """Return whether `fields` has every value of the device's `match` table."""
    expected = context.device.match if context.device else {}
    return all(str(get_value_at(fields, path)) == str(value) for path, value in expected.items())
