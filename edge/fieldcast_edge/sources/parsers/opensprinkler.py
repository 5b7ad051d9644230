"""OpenSprinkler's valve notifications. Its own term for a valve is "station"."""

import re

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.parse_result import (
    ParserContext,
    ParseResult,
    ValveEvent,
)
from fieldcast_edge.sources.values import convert_value

_VALVE_TOPIC = re.compile(r"(?:^|/)station/([0-9]{1,4})\Z")


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a start or finish notification into a valve event."""
    if not (match := _VALVE_TOPIC.search(message.topic)):
        return ParseResult(skip_reason="the topic is not <prefix>/station/<number>")
    fields = parse_json_object(message.payload)
    if (state := parse_number(fields.get("state"))) not in (0, 1):
        raise PayloadError(
            RejectionCause.UNREADABLE, f"state is {format_value(fields.get('state'))}, not 0 or 1"
        )
    seconds = convert_value("duration", fields.get("duration", 0), Q.IRRIGATION_SECONDS, "s")
    return ParseResult(valve_event=ValveEvent(valve=match[1], running=state == 1, seconds=seconds))
