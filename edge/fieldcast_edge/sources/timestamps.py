"""Parsing and plausibility checks of device timestamps. All times are Unix seconds."""

from datetime import datetime, tzinfo

from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import SECONDS_PER_DAY, format_timestamp
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_number,
)

# A timestamp may be this far ahead of a trusted gateway clock.
MAX_CLOCK_SKEW_SECONDS = 600
# A timestamp this close to the receive time is live.
LIVE_TOLERANCE_SECONDS = 120
# An older timestamp of a live device is from a clock that was reset to its epoch, such as 2000.
MAX_PLAUSIBLE_AGE_SECONDS = 5 * 365 * SECONDS_PER_DAY

_SECONDS_PER_LEAP_YEAR = 366 * SECONDS_PER_DAY
_MIN_TIMESTAMP = _SECONDS_PER_LEAP_YEAR  # a clock that was never set reports 1970
_MAX_TIMESTAMP = 253_402_300_799  # the end of 9999
_RELEASE_TIME = 1_798_761_600  # 2027-01-01; a gateway clock that is earlier is behind


def parse_unix_seconds(value: object, timezone: tzinfo, received_time: float) -> float | None:
    """Parse ISO 8601, or a Unix time in s, ms, us or ns. Return None if `value` is neither.

    Args:
        timezone: Applied when `value` has no UTC offset.
        received_time: Resolves the ambiguous hour at the end of daylight saving time.
    """
    if type(value) is str and value[4:5] == "-":
        try:
            parsed = datetime.fromisoformat(value)
        except ValueError:
            return None
        if parsed.tzinfo is not None:
            return parsed.timestamp()
        first, second = (parsed.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
        return second if first < second <= received_time + MAX_CLOCK_SKEW_SECONDS else first
    if (seconds := parse_number(value)) is None:
        return None
    for _ in range(3):
        if seconds > 1e11:
            seconds /= 1000
    return seconds


def get_max_timestamp(message: Message) -> float:
    """Return the latest timestamp that is accepted for a reading in `message`."""
    if message.clock_trusted:
        return message.received_time + MAX_CLOCK_SKEW_SECONDS
    return max(message.received_time, _RELEASE_TIME) + _SECONDS_PER_LEAP_YEAR


def parse_timestamp(value: object, timezone: tzinfo, message: Message) -> float:
    """Parse an ISO 8601 or Unix timestamp and return Unix seconds. There is no maximum age.

    Args:
        timezone: Applied when `value` has no UTC offset.
        message: Supplies the receive time, which sets the latest accepted timestamp.

    Raises:
        PayloadError: `value` is unparsable, earlier than 1971, or in the future.
    """
    seconds = parse_unix_seconds(value, timezone, message.received_time)
    if seconds is None or seconds > _MAX_TIMESTAMP:
        raise PayloadError(
            RejectionCause.BAD_TIME,
            f"time={format_value(value)} is neither ISO 8601, such as "
            '"2027-05-01T10:00:00Z", nor Unix seconds',
        )
    if seconds < _MIN_TIMESTAMP:
        raise PayloadError(
            RejectionCause.BAD_TIME,
            f"time={format_value(value)} is earlier than 1971. "
            "Set the device clock, or omit the time field",
        )
    if seconds > get_max_timestamp(message):
        raise PayloadError(
            RejectionCause.FUTURE_TIME,
            f"time={format_timestamp(seconds)} is ahead of the gateway clock "
            f"({format_timestamp(message.received_time)}). "
            "Check the device clock and time zone, or omit the time field",
        )
    return seconds


def parse_plausible_timestamp(
    value: object, timezone: tzinfo, message: Message, max_age_seconds: float
) -> float | None:
    """Parse a timestamp. Return None if it is unparsable, in the future, or too old."""
    seconds = parse_unix_seconds(value, timezone, message.received_time)
    min_timestamp = max(_MIN_TIMESTAMP, message.received_time - max_age_seconds)
    if seconds is None or not min_timestamp <= seconds <= get_max_timestamp(message):
        return None
    return seconds


def get_receive_time(message: Message) -> float:
    """Return the time to use for a reading without a timestamp.

    Raises:
        PayloadError: The message is retained, so its age is unknown.
    """
    if message.retained:
        raise PayloadError(
            RejectionCause.RETAINED, "the retained message has no timestamp, so its age is unknown"
        )
    return message.received_time
