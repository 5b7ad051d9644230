"""The JSON Lines format that `listen --record` writes and `replay` reads and writes.

    {"time": "2027-05-01T10:00:00Z", "topic": "fieldcast/north/reading", "payload": "{}"}
    {"time": "2027-05-01T10:10:00Z"}

Payload bytes that are not UTF-8 are written as the escapes U+DC80 to U+DCFF (PEP 383), so that
every payload is restored exactly.
"""

import json
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from fieldcast_edge.errors import FieldcastError


class RecordingLine(Struct, frozen=True, kw_only=True):
    """One line: a time, with at most one message or simulation event.

    Attributes:
        time: Unix seconds.
        topic: None if the line has no message.
        broker: A name from `[brokers]`; None for the main broker.
        event: The name of a simulation event. `replay` validates it.
        seconds: The event's duration or offset, if it has one.
    """

    time: float
    topic: str | None = None
    payload: bytes = b""
    retained: bool = False
    broker: str | None = None
    event: str | None = None
    seconds: float | None = None


class _SerializedLine(Struct, forbid_unknown_fields=True):
    time: str
    topic: Annotated[str, Meta(pattern=r"\A[^+#]+\Z")] | None = None
    payload: str | None = None
    retained: bool = False
    broker: str | None = None
    event: str | None = None
    seconds: Annotated[float, Meta(ge=-1e10, le=1e10)] | None = None

    def __post_init__(self) -> None:
        if (self.topic is None) != (self.payload is None):
            raise ValueError("a message requires both `topic` and `payload`")
        if self.topic is not None and self.event is not None:
            raise ValueError("`topic` and `event` are mutually exclusive")


def format_line(line: RecordingLine) -> str:
    """Serialize `line` as ASCII JSON without a newline. Fields at their default are omitted."""
    time = datetime.fromtimestamp(line.time, UTC).isoformat().replace("+00:00", "Z")
    fields = {
        "time": time,
        "topic": line.topic,
        "payload": None if line.topic is None else line.payload.decode(errors="surrogateescape"),
        "retained": line.retained or None,
        "broker": line.broker,
        "event": line.event,
        "seconds": line.seconds,
    }
    return json.dumps({key: value for key, value in fields.items() if value is not None})


def parse_line(text: str | bytes, error_location: str) -> RecordingLine:
    """Parse one line of a recording.

    Args:
        error_location: The prefix of error messages, such as "input.jsonl, line 7".

    Raises:
        FieldcastError: The line is not valid JSON or does not follow the format.
    """
    try:
        fields = msgspec.convert(json.loads(text), _SerializedLine)
        time = datetime.fromisoformat(fields.time)
        if time.tzinfo is None:
            raise ValueError(f"time={fields.time!r} has no UTC offset")
        payload = (fields.payload or "").encode(errors="surrogateescape")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FieldcastError(
            f"{error_location}: {ascii(str(error)[:200])[1:-1]}. Expected a line such as "
            '{"time": "2027-05-01T10:00:00Z", "topic": "a/b", "payload": "21.5"}.'
        ) from None
    return RecordingLine(
        time=time.timestamp(),
        topic=fields.topic,
        payload=payload,
        retained=fields.retained,
        broker=fields.broker,
        event=fields.event,
        seconds=fields.seconds,
    )
