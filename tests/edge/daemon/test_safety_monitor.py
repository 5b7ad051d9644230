import json

import pytest

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.mqtt.memory import MemoryConnection, MemoryTransport
from tests.edge.daemon.helpers import (
    ADVICE_TOPIC,
    AVAILABILITY_TOPIC,
    HEALTH_TOPIC,
    HOUR,
    START_TIME,
    ZONE_CONFIG,
    get_payloads,
    get_problem_keys,
    send_reading,
    start_replay,
)

BROKER = "mqtt://localhost:1883"


def get_actions(messages):
    return [advice["action"] for advice in get_payloads(messages, ADVICE_TOPIC)]


def send_dry_readings(replay):
    """Send readings below the refill point for 100 s, and return the advised actions."""
    messages = []
    for _ in range(5):
        messages += send_reading(replay, replay.time + 20, soil_moisture=0.21)
    return get_actions(messages)


def send_peer_health(replay, name="main", retained=False, age=0, **fields):
    payload = json.dumps({"issued": format_timestamp(replay.time - age), **fields}).encode()
    topic = f"fieldcast/_gateway/{name}/health"
    return replay.deliver(replay.time, topic, payload, retained=retained)


def test_no_run_is_advised_from_the_start_of_a_backlog_that_ends_wet(monkeypatch):
    pop_messages = MemoryConnection.pop_messages

    def pop_twenty_messages(self):
        messages = pop_messages(self)
        self._inbox = messages[20:]
        self._transport.has_pending_events |= bool(self._inbox)
        return messages[:20]

    monkeypatch.setattr(MemoryConnection, "pop_messages", pop_twenty_messages)
    with start_replay(ZONE_CONFIG) as replay:
        replay.restart(2 * HOUR)
        messages = []
        for minute in range(1, 120):
            values = {
                "soil_moisture": 0.21 + max(minute - 60, 0) * 0.002,
                "rain": 0.75 * (minute > 60),
            }
            messages += send_reading(replay, START_TIME + 60 * minute, **values)
        messages += replay.advance_to(START_TIME + 2 * HOUR + 120)
    assert "water" not in get_actions(messages)
    assert get_actions(messages)[-1] == "wait"


@pytest.mark.parametrize(
    ("name", "fields"),
    [("main", {}), ("main", {"instance": "other"}), ("shed", {"zones": ["orchard"]})],
    ids=["release 0.1.0", "same name", "same zone"],
)
def test_second_daemon_stops_advice_until_it_has_gone(name, fields):
    with start_replay(ZONE_CONFIG) as replay:
        send_peer_health(replay, name, **fields)
        assert set(send_dry_readings(replay)) == {"unknown"}
        assert f"{BROKER}/duplicate_gateway" in get_problem_keys(replay)
        replay.advance_to(START_TIME + 160)
        assert "water" in send_dry_readings(replay)
        assert f"{BROKER}/duplicate_gateway" not in get_problem_keys(replay)


def test_second_daemon_with_other_zones_and_invalid_health_are_ignored():
    with start_replay(ZONE_CONFIG) as replay:
        send_peer_health(replay, "shed", zones=["lawn"])
        replay.deliver(START_TIME, HEALTH_TOPIC, b"\xff")
        assert "water" in send_dry_readings(replay)


def test_second_daemon_going_offline_is_cleared_and_availability_is_restored():
    with start_replay(ZONE_CONFIG) as replay:
        send_peer_health(replay)
        messages = replay.deliver(START_TIME + 5, AVAILABILITY_TOPIC, b"offline")
        assert [m.payload for m in messages if m.topic == AVAILABILITY_TOPIC] == [b"online"]
        assert "water" in send_dry_readings(replay)


@pytest.mark.parametrize(("availability", "is_delayed"), [(b"online", True), (b"offline", False)])
def test_recent_retained_health_delays_advice_only_if_its_daemon_is_online(
    availability, is_delayed
):
    with start_replay(ZONE_CONFIG) as replay:
        replay.deliver(START_TIME, AVAILABILITY_TOPIC, availability, retained=True)
        send_peer_health(replay, retained=True, age=10)
        assert replay.daemon._safety.is_catching_up() == is_delayed
        assert f"{BROKER}/duplicate_gateway" not in get_problem_keys(replay)
        assert "water" in send_dry_readings(replay)


def test_broker_that_drops_all_publications_is_a_problem(monkeypatch):
    with start_replay() as replay:
        assert get_problem_keys(replay) == set()
        with monkeypatch.context() as patch:
            patch.setattr(MemoryTransport, "deliver", lambda *_, **__: None)
            replay.advance_to(START_TIME + 70)
            replay.advance_to(START_TIME + 80)
            assert get_problem_keys(replay) == {f"{BROKER}/publish_denied"}
        replay.advance_to(START_TIME + 150)
        assert get_problem_keys(replay) == set()
