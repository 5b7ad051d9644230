"""The Things Stack v3 uplink messages."""

from datetime import UTC
from math import inf

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.json_paths import get_object_at, get_strings_at
from fieldcast_edge.sources.parse_result import (
    ParserContext,
    ParseResult,
)
from fieldcast_edge.sources.parsers.lorawan.codecs import parse_uplink
from fieldcast_edge.sources.parsers.lorawan.uplink import Uplink


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse an event. The device ids are the device ID and the DevEUI."""
    event = parse_json_object(message.payload)
    device_ids = get_strings_at(event, "end_device_ids.device_id", "end_device_ids.dev_eui")
    if not device_ids:
        raise PayloadError(
            RejectionCause.UNREADABLE, "not from The Things Stack v3: end_device_ids is missing"
        )
    result = ParseResult(device_ids=device_ids)
    uplink_message = get_object_at(event, "uplink_message")
    frame = uplink_message.get("frm_payload")
    decoded = get_object_at(uplink_message, "decoded_payload")
    if event.get("simulated"):
        result.skip_reason = "the uplink is simulated"
    elif decoded or frame:
        timestamp = event.get("received_at", uplink_message.get("received_at"))
        uplink = Uplink(
            decoded=decoded,
            base64_frame=frame,
            port=parse_number(uplink_message.get("f_port")),
            model="".join(get_strings_at(uplink_message, "version_ids.model_id")).lower(),
            time=result.parse_sample_time(timestamp, UTC, message, inf),
            message=message,
        )
        parse_uplink(uplink, result, "Set an uplink payload formatter in The Things Stack")
    else:
        result.skip_reason = "the message is not an uplink with data"
    return result
