"""The flow in real Node-RED, which `make test-controllers` installs."""

import json
import os
from pathlib import Path

import pytest

from tests.integration.controllers.messages import TOPIC, encode_advice, make_advice_sequence
from tests.integration.controllers.sprinkler import BLOCKING_STATES
from tests.support.broker import find_free_port
from tests.support.process import Process, wait_until

ROOT = Path(__file__).parents[3]
NODE_RED = Path(os.environ.get("NODE_RED", ROOT / ".tools/node-red/node_modules/.bin/node-red"))
COMMANDS = "opensprinkler/command"


@pytest.fixture
def node_red(manage_process, broker, sprinkler, tmp_path):
    if not NODE_RED.exists():
        pytest.skip("needs Node-RED: make test-controllers")
    tab, broker_node, *nodes = json.loads(
        (ROOT / "deploy/controllers/node-red-flow.json").read_text()
    )
    next(item for item in tab["env"] if item["name"] == "CONTROLLER_URL")["value"] = sprinkler.url
    broker_node |= {"broker": "127.0.0.1", "port": str(broker.port)}
    (tmp_path / "flows.json").write_text(json.dumps([tab, broker_node, *nodes]))
    (tmp_path / "flows_cred.json").write_text(json.dumps({tab["id"]: {"PASSWORD": "opendoor"}}))
    command = [NODE_RED, "--no-telemetry", "--userDir", tmp_path, "--port", find_free_port()]
    for setting in ("uiHost=127.0.0.1", "httpAdminRoot=false", "credentialSecret=false"):
        command += ["-D", setting]
    return manage_process(Process(command, tmp_path / "log", env={"HOME": str(tmp_path)}))


def start_flow(node_red, client, advice_id):
    """Launch Node-RED, and repeat a 1 s advice until it runs: the flow has no ready signal."""

    def has_run():
        client.publish(TOPIC, encode_advice(advice_id, 1))
        return client.get_messages(COMMANDS)

    client.clear()
    node_red.launch().wait_for(has_run, "the flow ran")


def get_commands(client, last_seconds):
    client.wait_for(COMMANDS, lambda message: message.text.endswith(f"&t={last_seconds}"))
    return [message.text for message in client.get_messages(COMMANDS)]


def format_command(seconds):
    return f"cm?pw=a6d82bced638de3def1e9bbb4983225c&sid=0&en=1&t={seconds}"


def test_each_valid_id_starts_one_run_across_a_kill(node_red, client, connect, broker):
    client.publish(TOPIC, encode_advice("retained", 500), retain=True)
    start_flow(node_red, client, "awake")
    client.publish_all([(TOPIC, message) for message in make_advice_sequence()])
    assert get_commands(client, 601) == [
        format_command(1),
        format_command(600),
        format_command(601),
    ]

    node_red.kill()
    start_flow(node_red, client, "awake-again")
    client.publish_all(
        [(TOPIC, encode_advice("second", 601)), (TOPIC, encode_advice("long", 9000))]
    )
    assert get_commands(client, 3600) == [format_command(1), format_command(3600)]

    late_subscriber = connect(broker, COMMANDS)
    late_subscriber.publish(COMMANDS, "nothing was retained before this")
    assert late_subscriber.wait_for(COMMANDS).text == "nothing was retained before this"


def test_no_run_starts_while_the_controller_is_blocked_or_busy(node_red, client, sprinkler):
    start_flow(node_red, client, "ready")
    for state in BLOCKING_STATES.values():
        sprinkler.set_state(**state)
        count = len(sprinkler.requests)
        client.publish(TOPIC, encode_advice("deferred", 500))
        wait_until(lambda count=count: len(sprinkler.requests) > count)
    sprinkler.set_state()
    client.publish(TOPIC, encode_advice("deferred", 600))
    assert get_commands(client, 600) == [format_command(1), format_command(600)]
