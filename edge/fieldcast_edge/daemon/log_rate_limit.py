"""A rate limit on logging, so that a flood of invalid messages cannot fill the disk."""

import logging
import time
from collections.abc import Callable

BURST_RECORDS = 100
RECORDS_PER_SECOND = 0.2


class RateLimitFilter(logging.Filter):
    """A token bucket for each logging call site. The next record logged has the dropped count."""

    def __init__(self, get_monotonic: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._get_monotonic = get_monotonic
        # (file, line) -> (tokens, update time, dropped records)
        self._buckets: dict[tuple[str, int], tuple[float, float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        """Return whether `record` is within its call site's rate limit."""
        call_site, now = (record.pathname, record.lineno), self._get_monotonic()
        tokens, update_time, dropped_count = self._buckets.get(call_site, (BURST_RECORDS, now, 0))
        tokens = min(BURST_RECORDS, tokens + (now - update_time) * RECORDS_PER_SECOND)
        if tokens < 1:
            self._buckets[call_site] = tokens, now, dropped_count + 1
            return False
        self._buckets[call_site] = tokens - 1, now, 0
        if dropped_count:
            record.msg = f"{record.msg} (and {dropped_count} similar, not logged)"
        return True


def configure_logging(level: int, line_format: str) -> None:
    """Log records of `level` and above to standard error, with the rate limit."""
    handler = logging.StreamHandler()
    handler.addFilter(RateLimitFilter())
    logging.basicConfig(level=level, format=line_format, handlers=[handler])
