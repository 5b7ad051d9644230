import pytest

from fieldcast_edge.daemon import undated_buffer
from tests.edge.daemon.helpers import (
    HEALTH_TOPIC,
    HOUR,
    SITE_CONFIG,
    START_TIME,
    get_payloads,
    get_stored_readings,
    send_reading,
    start_replay,
)


def test_invalid_messages_are_counted_by_cause_and_do_not_stop_valid_ones():
    with start_replay() as replay:
        replay.deliver(START_TIME, "fieldcast/north/reading", b"\xff{")
        replay.deliver(START_TIME, "fieldcast/north/weather", b"[]")
        send_reading(replay, START_TIME, soil_moisture=0.3)
        health = get_payloads(replay.advance_to(START_TIME + 10), HEALTH_TOPIC)[-1]
        assert get_stored_readings(replay) == [(0, {"soil_moisture": 0.3})]
    assert health["messages"] == 3
    assert sum(health["rejected"].values()) == 2
    assert health["rejected"]["unusable message"] == 1


def test_max_stations_rejects_new_stations_but_not_configured_ones():
    with start_replay(f"{SITE_CONFIG}[gateway]\nmax_stations = 1\n[stations.shed]") as replay:
        for name in ("north", "south", "shed"):
            send_reading(replay, START_TIME, name, soil_moisture=0.3)
        assert replay.daemon.state.list_stations() == ["north", "shed"]
        assert replay.daemon.state.rejections.totals == {"too many stations": 1}


def test_backlog_without_timestamps_is_dated_to_the_last_live_time():
    with start_replay() as replay:
        replay.advance_to(START_TIME + 100)
        replay.restart(2 * HOUR)
        for offset in (HOUR, HOUR + 60):
            send_reading(replay, START_TIME + offset, has_timestamp=False, rain=1.0)
        replay.advance_to(START_TIME + 3 * HOUR)
        times, values = zip(*get_stored_readings(replay), strict=True)
    assert times == pytest.approx([100, 100], abs=0.01)
    assert values == ({"rain": 1.0}, {"rain": 1.0})


def test_message_without_timestamp_is_stored_once_after_a_kill():
    with start_replay() as replay:
        send_reading(replay, START_TIME + 5, has_timestamp=False, rain=1.0)
        replay.daemon._committer.commit()  # on disk, and not yet acknowledged
        send_reading(replay, START_TIME + 6, has_timestamp=False, rain=2.0)
        replay.restart(kill=True)
        assert [values["rain"] for _, values in get_stored_readings(replay)] == [1.0, 2.0]


def test_message_received_while_the_clock_is_behind_is_dated_once_it_is_corrected():
    with start_replay() as replay:
        replay.jump_clock(-24 * HOUR)
        send_reading(replay, START_TIME + 600, has_timestamp=False, rain=1.0)
        assert get_stored_readings(replay) == []
        replay.advance_to(START_TIME + 900)
        replay.jump_clock(24 * HOUR)
        assert get_stored_readings(replay) == [(600, {"rain": 1.0})]


def test_full_undated_buffer_rejects_with_age_unknown(monkeypatch):
    monkeypatch.setattr(undated_buffer, "MAX_BUFFERED_MESSAGES", 1)
    with start_replay() as replay:
        replay.jump_clock(-24 * HOUR)
        for offset in (1, 2):
            send_reading(replay, START_TIME + offset, has_timestamp=False, rain=1.0)
        assert replay.daemon.state.rejections.totals == {"age unknown": 1}
