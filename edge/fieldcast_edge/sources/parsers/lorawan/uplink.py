"""The parts of an uplink that all network servers provide."""

from base64 import b64decode
from datetime import UTC
from typing import Any

from msgspec import Struct

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import PayloadError, format_value
from fieldcast_edge.sources.parse_result import ParseResult
from fieldcast_edge.sources.timestamps import parse_timestamp


class Uplink(Struct, frozen=True, kw_only=True):
    """One uplink.

    Attributes:
        decoded: The output of the codec that is installed in the network server. Empty if
            there is none.
        port: The LoRaWAN FPort, or None if the event has none.
        model: The lower-case model name that the server has for the device, or "".
        base64_frame: The application payload as the server sent it, not yet validated.
        time: Unix seconds, or None if the event has no plausible timestamp.
    """

    decoded: dict[str, Any]
    base64_frame: object
    port: float | None
    model: str
    time: float | None
    message: Message

    def decode_frame(self) -> bytes | None:
        """Return the application payload, or None if it is absent or not valid base64."""
        if type(self.base64_frame) is not str:
            return None
        try:
            return b64decode(self.base64_frame, validate=True)
        except ValueError:
            return None

    def parse_log_time(self, timestamp: object, result: ParseResult) -> float | None:
        """Parse the timestamp of a logged entry, or add an error to `result` and return None.

        Such an entry is old, so the receive time is no substitute.
        """
        try:
            return parse_timestamp(timestamp, UTC, self.message)
        except PayloadError as error:
            detail = f"a log entry has the invalid time {format_value(timestamp)}"
            result.add_error(error.cause, detail)
            return None
