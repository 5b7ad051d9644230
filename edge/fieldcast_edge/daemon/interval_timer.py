"""A polled timer for the daemon's periodic work."""

from math import inf


class IntervalTimer:
    """Fires on the first poll, and then at most once every `interval_seconds`."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds, self._last_time = interval_seconds, -inf

    def poll(self, monotonic: float) -> bool:
        """Return whether the interval has elapsed, and restart it if so."""
        if monotonic - self._last_time < self._interval_seconds:
            return False
        self._last_time = monotonic
        return True
