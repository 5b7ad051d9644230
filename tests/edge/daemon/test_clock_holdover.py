from msgspec.structs import replace

from fieldcast_edge.core.util.clock_monitor import NTP, ClockMonitor
from fieldcast_edge.daemon.replay import SimulatedClock
from tests.edge.daemon.helpers import HOUR, START_TIME, ZONE_CONFIG, get_problem_keys, start_replay

DAY = 24 * HOUR


def make_synchronized_monitor():
    monitor = ClockMonitor(0)
    monitor.update(START_TIME, 100, NTP)
    return monitor


def test_clock_stays_trusted_for_months_without_ntp_but_not_indefinitely():
    monitor = make_synchronized_monitor()
    monitor.update(START_TIME + 180 * DAY, 100 + 180 * DAY, None)
    assert monitor.is_trusted
    monitor.update(START_TIME + 201 * DAY, 100 + 201 * DAY, None)
    assert not monitor.is_trusted


def test_jump_ends_the_holdover_for_longer_than_the_jump_error_lasts():
    monitor = make_synchronized_monitor()
    for elapsed_seconds in (DAY, 2 * DAY):
        monitor.update(START_TIME + elapsed_seconds + 2 * HOUR, 100 + elapsed_seconds, None)
        assert not monitor.is_trusted


def test_holdover_does_not_survive_a_reboot():
    last_sync = replace(make_synchronized_monitor().last_sync, boot_id="another boot")
    monitor = ClockMonitor(START_TIME, last_sync)
    monitor.update(START_TIME + DAY, 100 + DAY, None)
    assert not monitor.is_trusted


def test_holdover_survives_a_daemon_restart_and_warns_before_it_ends(monkeypatch):
    monkeypatch.setattr(SimulatedClock, "get_time_source", lambda _: NTP)
    with start_replay(ZONE_CONFIG, max_tick_interval=30 * DAY) as replay:
        monkeypatch.setattr(SimulatedClock, "get_time_source", lambda _: None)
        replay.restart(DAY)
        replay.advance_to(START_TIME + 2 * DAY)
        assert not any("clock" in key for key in get_problem_keys(replay))
        replay.advance_to(START_TIME + 175 * DAY)
        assert "main/clock_holdover" in get_problem_keys(replay)
        replay.advance_to(START_TIME + 205 * DAY)
        assert "main/clock_untrusted" in get_problem_keys(replay)
