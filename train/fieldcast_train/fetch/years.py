"""The range of years to request, and how long a cached year stays valid."""

from datetime import UTC, date, datetime

from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.errors import FieldcastError

DEFAULT_MAX_AGE_SECONDS = 30 * SECONDS_PER_DAY

_REVISION_PERIOD_DAYS = 90


def get_utc_date() -> date:
    """Return today's date in UTC."""
    return datetime.now(UTC).date()


def resolve_year_range(
    first: int | None, last: int | None, earliest: int, latest: int | None = None
) -> range:
    """Return the years from `first` to `last`, inclusive.

    `latest` defaults to the current year, `last` to `latest`, and `first` to `last` minus 3.

    Raises:
        FieldcastError: The years are out of order, before `earliest`, or after `latest`.
    """
    latest = latest or get_utc_date().year
    last = latest if last is None else last
    first = max(last - 3, earliest) if first is None else first
    if not earliest <= first <= last <= latest:
        raise FieldcastError(
            f"--from {first} and --to {last} must be years from {earliest} to {latest}, in order."
        )
    return range(first, last + 1)


def get_max_age_seconds(year: int) -> float:
    """Return the cache lifetime of `year`. Services revise a year for some weeks after it ends."""
    is_final = (get_utc_date() - date(year, 12, 31)).days > _REVISION_PERIOD_DAYS
    return DEFAULT_MAX_AGE_SECONDS if is_final else SECONDS_PER_HOUR
