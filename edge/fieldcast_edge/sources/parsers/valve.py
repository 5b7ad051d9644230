"""A generic valve or relay, which reports its state or the duration of each finished run."""

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    is_json_container,
)
from fieldcast_edge.sources.json_paths import (
    MISSING,
    get_value_at,
)
from fieldcast_edge.sources.parse_result import (
    ParserContext,
    ParseResult,
    ValveEvent,
)
from fieldcast_edge.sources.parsers.generic import matches_device, parse_fields
from fieldcast_edge.sources.values import convert_value

_IS_RUNNING_BY_STATE = {
    **dict.fromkeys(("on", "open", "true", "1"), True),
    **dict.fromkeys(("off", "closed", "close", "false", "0"), False),
}
_MIN_TIMED_RUN_SECONDS = 1


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a change of state, or a finished run, into a valve event."""
    fields, device = parse_fields(message), context.device
    if not matches_device(fields, context):
        return ParseResult(skip_reason="the message is from another device")
    if message.retained:
        return ParseResult(skip_reason="the message is retained, so its age is unknown")
    state_path, seconds_path = (device.state, device.seconds) if device else (None, None)

    def get_field(path: str) -> object:
        if is_json_container(message.payload):
            return get_value_at(fields, path)
        return next(iter(fields.values()))

    def require_field(path: str) -> object:
        if (value := get_field(path)) is MISSING:
            raise PayloadError(
                RejectionCause.NO_VALUES, f"the message has no value at {format_value(path)}"
            )
        return value

    if seconds_path and not state_path:
        seconds = _convert_seconds(seconds_path, require_field(seconds_path))
        return ParseResult(valve_event=ValveEvent(running=False, seconds=seconds))

    state = require_field(state_path or "state")
    if (running := _IS_RUNNING_BY_STATE.get(str(state).lower())) is None:
        raise PayloadError(
            RejectionCause.UNREADABLE, f"state is {format_value(state)}, not on or off"
        )
    # Devices repeat their state, so only a change is an event. A run whose start was missed is
    # not counted: it is indistinguishable from a cached "off" with an old duration.
    start_time = context.state.get("start_time")
    if running == (start_time is not None):
        return ParseResult(skip_reason="the valve's state has not changed")
    context.state["start_time"] = message.received_time if running else None
    if seconds_path and (raw_seconds := get_field(seconds_path)) is not MISSING:
        seconds = _convert_seconds(seconds_path, raw_seconds)
    elif start_time is None:
        seconds = 0.0
    elif (elapsed := message.received_time - start_time) >= _MIN_TIMED_RUN_SECONDS:
        seconds = _convert_seconds("the run time", elapsed)
    else:
        raise PayloadError(
            RejectionCause.BAD_TIME, "on and off arrived together, so the run time is unknown"
        )
    return ParseResult(valve_event=ValveEvent(running=running, seconds=seconds))


def _convert_seconds(path: str, raw_value: object) -> float:
    return convert_value(path, raw_value, Q.IRRIGATION_SECONDS, "s")
