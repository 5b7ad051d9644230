import pytest

from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.clock_monitor import NTP, ClockMonitor

NOW = 1.8e9
HARDWARE_CLOCK = "a hardware clock"


def test_clock_without_time_source_is_untrusted_but_has_no_error():
    monitor = ClockMonitor(latest_trusted_time=0)
    monitor.update(NOW, monotonic=0, time_source=None)
    assert not monitor.is_trusted
    assert monitor.clock_error is None
    assert monitor.latest_trusted_time == 0


def test_step_under_ntp_is_a_correction():
    monitor = ClockMonitor(NOW)
    monitor.update(NOW - 3 * SECONDS_PER_DAY, 0, None)
    assert monitor.is_behind
    monitor.update(NOW + 30 * SECONDS_PER_DAY, 5, NTP)
    assert monitor.is_trusted


def test_step_without_ntp_is_untrusted_for_one_hour():
    monitor = ClockMonitor(NOW)
    monitor.update(NOW, 0, HARDWARE_CLOCK)
    monitor.update(NOW + SECONDS_PER_DAY, 1, HARDWARE_CLOCK)
    assert "jumped" in monitor.clock_error
    assert monitor.latest_trusted_time == NOW
    monitor.update(NOW + SECONDS_PER_DAY + SECONDS_PER_HOUR, 1 + SECONDS_PER_HOUR, HARDWARE_CLOCK)
    assert monitor.is_trusted


@pytest.mark.parametrize(("time_source", "expected"), [(NTP, True), ("trust_clock", False)])
def test_only_ntp_overrides_a_later_stored_time(time_source, expected):
    monitor = ClockMonitor(NOW + 365 * SECONDS_PER_DAY)
    for elapsed_seconds in (0, 2 * SECONDS_PER_HOUR):
        monitor.update(NOW + elapsed_seconds, elapsed_seconds, time_source)
    assert monitor.is_trusted == expected
