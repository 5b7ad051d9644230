"""The clock interface, which lets the daemon run on system time or on replayed time."""

import time
from typing import Protocol

from fieldcast_edge.core.util import clock_monitor


class Clock(Protocol):
    """A wall clock and a monotonic clock."""

    def get_time(self) -> float:
        """Return the wall clock time in Unix seconds."""

    def get_monotonic(self) -> float:
        """Return seconds since an arbitrary reference, unaffected by wall clock steps."""

    def get_time_source(self) -> str | None:
        """Return a description of what sets the wall clock, or None if nothing does."""


class SystemClock:
    """The operating system's clocks. Implements `Clock`."""

    def get_time(self) -> float:
        return time.time()

    def get_monotonic(self) -> float:
        return time.monotonic()

    def get_time_source(self) -> str | None:
        return clock_monitor.get_time_source()
