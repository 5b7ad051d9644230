import sys
from pathlib import Path

import pytest

from tests.integration.controllers.messages import TOPIC, encode_advice, make_advice_sequence
from tests.integration.controllers.sprinkler import BLOCKING_STATES, IDLE_STATION, PASSWORD_HASH
from tests.support.process import Process, wait_until

SCRIPT = Path(__file__).parents[3] / "deploy/controllers/opensprinkler.py"


@pytest.fixture
def subscriber(manage_process, broker, sprinkler, tmp_path):
    options = ["--host", "127.0.0.1", "--port", broker.port, "--ids", tmp_path / "ids.db"]
    command = [sys.executable, SCRIPT, sprinkler.url, "orchard=2", *options]
    environment = {"OPENSPRINKLER_PASSWORD": "opendoor"}
    return manage_process(Process(command, tmp_path / "log", env=environment))


def make_start_command(seconds):
    return {"pw": PASSWORD_HASH, "sid": "2", "en": "1", "t": str(seconds)}


def test_each_valid_id_starts_one_run_across_a_kill(client, sprinkler, subscriber):
    client.publish(TOPIC, encode_advice("retained", 500), retain=True)
    subscriber.launch().wait_for_log("Waiting for advice")
    client.publish_all([(TOPIC, message) for message in make_advice_sequence()])
    subscriber.wait_for_log("running for 601 s")
    subscriber.kill()
    subscriber.launch().wait_for_log("Waiting for advice")
    for advice_id, seconds in (("second", 601), ("overflow", 65_536 + 600), ("third", 602)):
        client.publish(TOPIC, encode_advice(advice_id, seconds))
    wait_until(lambda: len(sprinkler.get_commands()) >= 3)
    assert sprinkler.get_commands() == [make_start_command(seconds) for seconds in (600, 601, 602)]


def test_blocked_run_starts_only_when_the_condition_ends(client, sprinkler, subscriber):
    subscriber.launch().wait_for_log("Waiting for advice")
    for reason, state in BLOCKING_STATES.items():
        sprinkler.set_state(**state)
        client.publish(TOPIC, encode_advice("deferred", 600))
        subscriber.wait_for_log(f"not started: {reason}")
    assert sprinkler.get_commands() == []

    other_group_running = [IDLE_STATION] * 7 + [[99, 1800, 1_800_000_000, 1]]
    sprinkler.set_state(rd=1, ignore_rain=[0b100], ps=other_group_running)
    client.publish(TOPIC, encode_advice("deferred", 600))
    subscriber.wait_for_log("running for 600 s")
    assert sprinkler.get_commands() == [make_start_command(600)]


def test_rain_sensor_stops_a_started_run(client, sprinkler, subscriber):
    subscriber.launch().wait_for_log("Waiting for advice")
    client.publish(TOPIC, encode_advice("first", 600))
    subscriber.wait_for_log("running for 600 s")
    sprinkler.set_state(sn1=1)
    client.publish(TOPIC, encode_advice("running", 0, "wait"))
    subscriber.wait_for_log("stopped: a sensor is active")
    assert sprinkler.get_commands()[1:] == [{"pw": PASSWORD_HASH, "sid": "2", "en": "0"}]


def test_wrong_password_is_reported_but_not_logged(client, sprinkler, subscriber):
    subscriber.env["OPENSPRINKLER_PASSWORD"] = "closeddoor"
    subscriber.launch().wait_for_log("Waiting for advice")
    client.publish(TOPIC, encode_advice("first", 600))
    subscriber.wait_for_log("wrong password")
    assert sprinkler.requests[0]["pw"] not in subscriber.log
    assert subscriber.running
