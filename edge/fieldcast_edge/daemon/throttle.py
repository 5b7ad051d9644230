"""Limits each station to one forecast per interval, without delaying the first."""

from collections import deque
from itertools import islice
from math import inf


class ForecastThrottle:
    """A leading- and trailing-edge throttle for each station. All times are monotonic seconds.

    A request during a station's interval is deferred to the end of that interval.
    """

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self._due: dict[str, None] = {}  # an ordered set
        self._throttled: set[str] = set()
        self._deferred: set[str] = set()
        self._publish_times: deque[tuple[float, str]] = deque()

    def request_forecast(self, station: str) -> None:
        """Mark the station as needing a forecast. Repeated requests are merged."""
        if station in self._throttled:
            self._deferred.add(station)
        else:
            self._due[station] = None

    def get_next_due_time(self) -> float:
        """Return the earliest time at which `pop_due_stations` may return a station."""
        if self._due:
            return -inf
        return self._publish_times[0][0] + self.interval if self._deferred else inf

    def pop_due_stations(self, now: float, max_count: int) -> list[str]:
        """Remove and return up to `max_count` stations that are due, in order of request."""
        while self._publish_times and self._publish_times[0][0] + self.interval <= now:
            station = self._publish_times.popleft()[1]
            self._throttled.discard(station)
            if station in self._deferred:
                self._deferred.remove(station)
                self._due[station] = None
        stations = list(islice(self._due, max_count))
        for station in stations:
            del self._due[station]
        return stations

    def mark_published(self, station: str, now: float) -> None:
        """Start the station's interval."""
        if self.interval and station not in self._throttled:
            self._throttled.add(station)
            self._publish_times.append((now, station))
