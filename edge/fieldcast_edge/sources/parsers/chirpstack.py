"""ChirpStack v4 uplink events."""

from datetime import UTC
from math import inf
from typing import Any

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.json_paths import filter_objects, get_object_at, get_strings_at
from fieldcast_edge.sources.parse_result import (
    ParserContext,
    ParseResult,
)
from fieldcast_edge.sources.parsers.lorawan.codecs import parse_uplink
from fieldcast_edge.sources.parsers.lorawan.uplink import Uplink
from fieldcast_edge.sources.timestamps import (
    MAX_CLOCK_SKEW_SECONDS,
    MAX_PLAUSIBLE_AGE_SECONDS,
    parse_plausible_timestamp,
)


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse an event. The device ids are the DevEUI and the device name."""
    parent_topic, _, event_type = message.topic.rpartition("/")
    if parent_topic.endswith(("/event", "/command")) and event_type != "up":
        return ParseResult(skip_reason=f"a {format_value(event_type)} event is not an uplink")
    event = parse_json_object(message.payload)
    device_ids = get_strings_at(event, "deviceInfo.devEui", "deviceInfo.deviceName")
    if not device_ids:
        raise PayloadError(
            RejectionCause.UNREADABLE, "not a ChirpStack v4 uplink: deviceInfo.devEui is missing"
        )
    result = ParseResult(device_ids=device_ids)
    time = _parse_time(event, message, result)
    decoded = get_object_at(event, "object")
    if not (decoded or event.get("data")):
        result.skip_reason = "the uplink is empty"
        return result
    # A profile's name is free text. It identifies the model only if the profile has a codec.
    names = get_strings_at(event, "deviceInfo.deviceProfileName") if "object" in event else ()
    uplink = Uplink(
        decoded=decoded,
        base64_frame=event.get("data"),
        port=parse_number(event.get("fPort")),
        model="".join(names).lower(),
        time=time,
        message=message,
    )
    parse_uplink(uplink, result, "Set a codec in ChirpStack's device profile")
    return result


def _parse_time(event: dict[str, Any], message: Message, result: ParseResult) -> float | None:
    """Return `time`, the radio gateway's unchecked GPS time, if the server's `nsTime` agrees."""
    server_times = (
        parse_plausible_timestamp(reception.get("nsTime"), UTC, message, inf)
        for reception in filter_objects(event.get("rxInfo"))
    )
    server_time = min(filter(None, server_times), default=None)
    max_age_seconds = MAX_PLAUSIBLE_AGE_SECONDS if server_time is None else inf
    time = parse_plausible_timestamp(event.get("time"), UTC, message, max_age_seconds)
    if time and (server_time is None or abs(time - server_time) <= MAX_CLOCK_SKEW_SECONDS):
        return time
    if "time" in event:
        fallback = "the server's time" if server_time else "the receive time"
        result.add_warning(
            RejectionCause.BAD_TIME,
            f"time={format_value(event['time'])} is implausible, so {fallback} is used",
        )
    return server_time
