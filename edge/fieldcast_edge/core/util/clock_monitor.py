"""Detection of an unsynchronised or incorrect system clock."""

import ctypes
import functools
import sys
import time
from math import inf
from pathlib import Path

from msgspec import Struct

from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, format_timestamp

CLOCK_TOLERANCE_SECONDS = 600.0  # maximum accepted difference between two clocks
NTP = "NTP"
# Linux reports a clock as unsynchronised 9 hours after the last NTP reply, when it has drifted by
# about a second. At 35 ppm, a crystal takes this long to drift by CLOCK_TOLERANCE_SECONDS.
MAX_HOLDOVER_SECONDS = 200 * SECONDS_PER_DAY

_TIME_ERROR = 5  # returned by adjtimex(2) until the clock is synchronised
_RTC_DIRECTORY = Path("/sys/class/rtc/rtc0")
_MIN_RTC_TIME = 1.7e9  # November 2023. Without a battery, a Raspberry Pi 5's RTC starts in 1970.
_NO_TIME_SOURCE = "the clock is not synchronised: there is no NTP, hardware clock or trust_clock"

if sys.platform == "linux":
    _LIBC = ctypes.CDLL(None)


def get_time_source() -> str | None:
    """Return a description of what sets the system clock, such as `NTP`, or None."""
    if sys.platform != "linux":
        return "the operating system"
    # With a zeroed struct timex, adjtimex changes nothing and only returns the clock state.
    if 0 <= _LIBC.adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR:
        return NTP
    try:
        has_set_system_clock = int((_RTC_DIRECTORY / "hctosys").read_text())
        rtc_time = int((_RTC_DIRECTORY / "since_epoch").read_text())
    except (OSError, ValueError):
        return None
    return "a hardware clock" if has_set_system_clock and rtc_time > _MIN_RTC_TIME else None


@functools.cache
def get_boot_id() -> str:
    """Return a string that changes at each reboot; without /proc, in each process."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return str(time.time_ns())


class ClockSync(Struct, frozen=True, array_like=True):
    """A reading of both clocks while NTP was in control. Field order is stored."""

    boot_id: str
    monotonic: float
    time: float


class ClockMonitor:
    """Compares the wall clock with the monotonic clock and with the latest trusted time.

    The monitor reads no clock itself: the caller passes the times to `update`.

    Attributes:
        latest_trusted_time: The latest Unix time observed while the clock was trusted. The caller
            stores it across restarts.
        last_sync: The latest reading under NTP in this boot, or None. The caller stores it across
            restarts. The clock stays trusted for MAX_HOLDOVER_SECONDS after it, unless it jumps.
        holdover_seconds: The time since `last_sync` if trust rests on that alone, else 0.
        is_trusted: True if the last update found no `untrusted_reason`.
        is_behind: True if the clock is earlier than `latest_trusted_time`, beyond the tolerance.
        clock_error: Evidence that the clock is wrong, or None.
        untrusted_reason: `clock_error`, or else the lack of a time source, or None.
    """

    def __init__(self, latest_trusted_time: float, last_sync: ClockSync | None = None) -> None:
        self.latest_trusted_time = latest_trusted_time
        self.last_sync = last_sync if last_sync and last_sync.boot_id == get_boot_id() else None
        self.holdover_seconds = 0.0
        self.is_trusted = False
        self.is_behind = False
        self.clock_error: str | None = None
        self.untrusted_reason: str | None = None
        self._offset: float | None = None  # wall clock minus monotonic clock
        self._last_jump_monotonic = -inf
        self._behind_since_monotonic = -inf

    def update(self, now: float, monotonic: float, time_source: str | None) -> None:
        """Update all attributes from simultaneous readings of the two clocks.

        Args:
            now: Wall clock in Unix seconds.
            monotonic: Monotonic clock in seconds.
            time_source: What sets the wall clock, or None. Steps made under `NTP` are corrections.
        """
        has_ntp = time_source == NTP
        was_behind = self.is_behind
        self.is_behind = now < self.latest_trusted_time - CLOCK_TOLERANCE_SECONDS
        if self.is_behind and not was_behind:
            self._behind_since_monotonic = monotonic
        seconds_behind = monotonic - self._behind_since_monotonic
        if self.is_behind and has_ntp and seconds_behind > SECONDS_PER_HOUR:
            # NTP has contradicted the stored time for an hour, so the stored time was wrong.
            self.latest_trusted_time, self.is_behind = now, False

        offset = now - monotonic
        step_seconds = 0.0 if self._offset is None else abs(offset - self._offset)
        self._offset = offset
        is_correction = has_ntp or (was_behind and now < self.latest_trusted_time + SECONDS_PER_DAY)
        if step_seconds > CLOCK_TOLERANCE_SECONDS and not is_correction:
            self._last_jump_monotonic = monotonic

        self.clock_error = self._describe_error(monotonic, has_ntp)
        if has_ntp:
            self.last_sync = ClockSync(boot_id=get_boot_id(), monotonic=monotonic, time=now)
        holdover_seconds = None if time_source else self._measure_holdover(now, monotonic)
        self.holdover_seconds = holdover_seconds or 0.0
        has_reference = time_source is not None or holdover_seconds is not None
        self.untrusted_reason = self.clock_error or (None if has_reference else _NO_TIME_SOURCE)
        self.is_trusted = self.untrusted_reason is None
        if self.is_trusted:
            self.latest_trusted_time = max(self.latest_trusted_time, now)

    def _measure_holdover(self, now: float, monotonic: float) -> float | None:
        """Return the seconds since `last_sync`, or None if it no longer vouches for `now`."""
        if self.last_sync is None:
            return None
        elapsed_seconds = monotonic - self.last_sync.monotonic
        has_jumped = abs(now - self.last_sync.time - elapsed_seconds) > CLOCK_TOLERANCE_SECONDS
        is_valid = 0 <= elapsed_seconds <= MAX_HOLDOVER_SECONDS and not has_jumped
        return elapsed_seconds if is_valid else None

    def _describe_error(self, monotonic: float, has_ntp: bool) -> str | None:
        if self.is_behind:
            return (
                "the clock is not synchronised: it is behind "
                f"{format_timestamp(self.latest_trusted_time)}, the latest trusted time"
            )
        if monotonic - self._last_jump_monotonic < SECONDS_PER_HOUR and not has_ntp:
            return "the clock jumped within the last hour"
        return None
