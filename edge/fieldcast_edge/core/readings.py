"""Data types passed from the broker, through the payload parsers, to storage.

All times are Unix seconds. Every type except `Message` is stored: `array_like` structs by field
order, and the others by field name.
"""

from msgspec import Struct, field

from fieldcast_edge.core.quantities import Quantity

NO_STATION = ""  # `Rejection.station` of a message that belongs to no station


class Message(Struct, frozen=True, gc=False):
    """A received MQTT message. `received_time` is read from the gateway's clock."""

    topic: str
    payload: bytes
    received_time: float
    retained: bool = False
    clock_trusted: bool = True


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """One station's measurements at one time: finite, in range, and in canonical units."""

    station: str
    time: float
    values: dict[Quantity, float]


class ValveReport(Struct, frozen=True, array_like=True, gc=False):
    """A state change of a zone's valve.

    `seconds` is the planned duration if `running` is true, and the actual duration otherwise.
    """

    zone: str
    time: float
    running: bool
    seconds: float


class Rejection(Struct, frozen=True, gc=False):
    """The reason why a message, or one of its fields, was rejected.

    Attributes:
        cause: A `RejectionCause` value. Rejections are counted by cause.
        detail: Description for the log, with the rejected value and the remedy.
    """

    cause: str
    detail: str
    station: str = NO_STATION


class DecodedMessage(Struct, frozen=True, gc=False):
    """Everything that was parsed from one message.

    Attributes:
        has_timestamps: False if the payload had no time, so the readings carry the receive time.
        battery_levels: Pairs of station and level as the device sent it, such as "3.31 V".
    """

    readings: tuple[Reading, ...] = ()
    has_timestamps: bool = field(default=True, name="timed")
    rejections: tuple[Rejection, ...] = field(default=(), name="problems")
    valve_reports: tuple[ValveReport, ...] = field(default=(), name="valves")
    battery_levels: tuple[tuple[str, str], ...] = field(default=(), name="battery")
