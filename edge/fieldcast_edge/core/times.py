"""Time constants, hour numbers, timestamps and time zones.

Times are Unix seconds. An hour is the interval (start, end], and its hour number is
end / SECONDS_PER_HOUR.
"""

import time
from datetime import UTC, tzinfo
from math import ceil
from zoneinfo import ZoneInfo, available_timezones

from fieldcast_edge.core.util.names import find_closest_match
from fieldcast_edge.errors import FieldcastError

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86_400
HOURS_PER_DAY = 24


def get_hour_number(seconds: float) -> int:
    """Return the number of the hour that contains the Unix time `seconds`."""
    return ceil(seconds / SECONDS_PER_HOUR)


def format_timestamp(seconds: float) -> str:
    """Format a Unix time as ISO 8601 in UTC, such as 2027-05-01T10:00:00Z."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def format_hour(hour: int) -> str:
    """Format the end of the hour with number `hour` as ISO 8601 in UTC."""
    return format_timestamp(hour * SECONDS_PER_HOUR)


def load_timezone(name: str, error_location: str) -> tzinfo:
    """Load an IANA time zone. "UTC" works without a time zone database.

    Raises:
        FieldcastError: `name` is unknown. The message starts with `error_location`.
    """
    if name == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        suggestion = find_closest_match(name, available_timezones(), 0.3) or "Europe/Berlin"
        raise FieldcastError(
            f"{error_location}: the time zone {name!r} is unknown. Use a name such as {suggestion}."
        ) from None
