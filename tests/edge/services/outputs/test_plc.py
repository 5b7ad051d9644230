from unittest.mock import patch

from fieldcast_edge.services.advice.service import AdviceService
from tests.support.zones import ORCHARD

CONFIG = "[outputs]\nplc = true\n" + ORCHARD
TOPIC_PREFIX = "fieldcast/orchard/advice/"


def list_values(messages):
    plc_messages = [message for message in messages if message.topic.startswith(TOPIC_PREFIX)]
    assert not any(message.retained for message in plc_messages)
    return [(m.topic.removeprefix(TOPIC_PREFIX), m.payload.decode()) for m in plc_messages]


def advance_and_get_values(gateway, seconds):
    gateway.now += seconds
    return dict(list_values(gateway.call("advance_to", gateway.now)))


def test_run_number_is_published_after_seconds(start_gateway):
    gateway = start_gateway(CONFIG)
    gateway.send_reading(0.2)
    assert list_values(gateway.messages)[-7:] == [
        ("seconds", "3600"),
        ("mm", "10"),
        ("action", "2"),
        ("depletion_mm", "48"),
        ("hours_to_refill", "0"),
        ("run", "1"),
        ("heartbeat", "1"),
    ]


def test_unknown_expired_or_stopped_advice_is_zero_seconds(start_gateway):
    gateway = start_gateway(CONFIG)
    initial = advance_and_get_values(gateway, 0)
    assert gateway.send_reading(0.2)["action"] == "water"
    with patch.object(AdviceService, "on_tick"):
        expired = advance_and_get_values(gateway, 300)
    assert advance_and_get_values(gateway, 1)["seconds"] == "3600"
    stopped = dict(list_values(gateway.call("restart", 60)))
    for values in (initial, expired, stopped):
        assert (values["seconds"], values["action"], values["run"]) == ("0", "0", "0")
        assert values["depletion_mm"] == "-1"


def test_heartbeat_increments_while_nothing_changes(start_gateway):
    gateway = start_gateway(CONFIG)
    published = [advance_and_get_values(gateway, seconds) for seconds in (0, 5, 5, 10)]
    assert [values.get("heartbeat") for values in published] == ["1", None, "2", "3"]
