"""Zone commands over MQTT."""

import pytest

from fieldcast_edge.services.advice.repository import read_ledger
from tests.support.zones import HOUR, ORCHARD

CONFIG = "[gateway]\nmqtt_commands = true\n" + ORCHARD
TOPIC = "fieldcast/orchard/command"
PAUSE = {"action": "pause", "hours": 2}


@pytest.fixture
def gateway(start_gateway):
    gateway = start_gateway(CONFIG)
    gateway.send_readings(0.25, hours=1)  # 28 mm of depletion
    return gateway


def send_command(gateway, payload, **options):
    gateway.publish(TOPIC, payload, **options)
    return gateway.advance(61)


def test_commands_are_off_by_default(start_gateway):
    gateway = start_gateway(ORCHARD)
    gateway.send_reading(0.25)
    assert send_command(gateway, PAUSE)["cause"] != "paused"


def test_pause_and_resume(gateway):
    for _ in range(2):
        assert send_command(gateway, PAUSE)["cause"] == "paused"
        assert send_command(gateway, b"resume")["cause"] != "paused"


def test_retained_command_has_no_effect(gateway):
    assert send_command(gateway, PAUSE, retained=True)["cause"] != "paused"


def test_repeated_pause_is_not_extended(gateway):
    reason = send_command(gateway, PAUSE)["reason"]
    gateway.advance(HOUR)
    assert send_command(gateway, PAUSE)["reason"] == reason


def test_repeated_pause_is_not_extended_while_the_advice_is_unknown(start_gateway):
    gateway = start_gateway(CONFIG)
    assert send_command(gateway, PAUSE)["action"] == "unknown"
    paused_until = read_ledger(gateway.records, "orchard").paused_until
    gateway.advance(HOUR)
    send_command(gateway, PAUSE)
    assert read_ledger(gateway.records, "orchard").paused_until == paused_until > gateway.now


@pytest.mark.parametrize("amount", [{"mm": 5}, {"minutes": 30}])
def test_repeated_watered_counts_once_across_a_restart(gateway, amount):
    assert send_command(gateway, {"action": "watered"} | amount)["depletion_mm"] == 23
    gateway.kill_and_restart()
    assert send_command(gateway, {"action": "watered"} | amount)["depletion_mm"] == 23


def test_ids_distinguish_equal_commands(gateway):
    depletions = [
        send_command(gateway, {"action": "watered", "mm": 5, "id": command_id})["depletion_mm"]
        for command_id in ("a", "b", "a")
    ]
    assert depletions == [23, 18, 18]


def test_watered_without_amount_refills_the_zone(gateway):
    assert send_command(gateway, {"action": "watered"})["depletion_mm"] == 0


@pytest.mark.parametrize(
    "payload",
    [
        b"\xff{",
        {"action": "water"},
        {"action": "pause", "hours": -1},
        {"action": "pause", "hour": 1},
        {"action": "watered", "mm": 5000},
        {"action": "watered", "litres": 5},
        {"action": "watered", "mm": 5, "minutes": 5},
    ],
)
def test_invalid_command_is_rejected_and_has_no_effect(gateway, payload):
    advice = send_command(gateway, payload)
    assert advice["cause"] != "paused"
    assert advice["depletion_mm"] == 28
    assert gateway.replay.daemon.state.rejections.totals["unusable message"] == 1
