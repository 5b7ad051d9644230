"""Discovery and the blueprint in real Home Assistant, which `make test-controllers` installs."""

import os
from pathlib import Path

import pytest

from tests.integration.controllers.messages import TOPIC, encode_advice, make_advice_sequence
from tests.support.process import Process, wait_until
from tests.support.zones import ORCHARD

TEST_DIRECTORY = Path(__file__).parent
PYTHON = Path(
    os.environ.get("HASS_PYTHON", TEST_DIRECTORY.parents[2] / ".tools/home-assistant/bin/python")
)
SITE = "[site]\nlatitude = 42.4\nlongitude = -76.3\ntrust_clock = true\n"
OUTPUTS = "[gateway]\nmqtt_commands = true\n[outputs]\nhome_assistant = true\n"


@pytest.fixture
def home_assistant(manage_process, broker, client, tmp_path):
    if not PYTHON.exists():
        pytest.skip("needs Home Assistant: make test-controllers")
    command = [PYTHON, TEST_DIRECTORY / "home_assistant.py", tmp_path / "home", broker.port]
    process = manage_process(Process(command, tmp_path / "log")).launch()
    process.wait_for(lambda: client.get_messages("homeassistant/status"), "its birth message")
    return process


def wait_for_states(client, predicate):
    """Return the next report of sensor states that satisfies `predicate`."""
    earlier_ids = {id(message) for message in client.get_messages("seen/states")}
    return client.wait_for(
        "seen/states", lambda m: id(m) not in earlier_ids and predicate(m.json)
    ).json


def test_blueprint_starts_one_timed_run_for_each_fresh_id(home_assistant, client, tmp_path):
    unstorable_advice = ("fieldcast/lawn/advice", encode_advice("too-long-for-its-helper", 505))
    client.publish(*unstorable_advice)
    for message in [*make_advice_sequence(), encode_advice("long", 9000)]:
        client.publish(TOPIC, message)
        if b'"first"' in message or b'"second"' in message:
            # The automation drops triggers while it is running, so wait for it to finish.
            count = 1 + (b'"second"' in message)
            wait_until(lambda count=count: len(client.get_messages("seen/run")) >= count)
            wait_for_states(client, lambda states: True)
    client.wait_for("seen/run", lambda message: message.text == "3600")
    assert [message.text for message in client.get_messages("seen/run")] == ["600", "601", "3600"]
    assert '"long"' in (tmp_path / "home/.storage/core.restore_state").read_text()


def test_blueprint_respects_controller_state_and_timer_limit(home_assistant, client):
    def send_advice(rain, enabled, seconds):
        client.publish("set/binary_sensor.rain", rain, retain=True)
        client.publish("set/switch.enabled", enabled, retain=True)
        for _ in range(2):  # a full reporting cycle, in which the states are applied
            wait_for_states(client, lambda states: True)
        client.publish("fieldcast/guarded/advice", encode_advice("same-id", seconds))
        wait_for_states(client, lambda states: True)

    send_advice("on", "on", 501)
    send_advice("unavailable", "on", 502)
    send_advice("off", "off", 503)
    wait_until(lambda: send_advice("off", "on", 9000) or client.get_messages("seen/run"))
    assert [message.text for message in client.get_messages("seen/run")] == ["6553"]


def test_discovered_device_follows_the_gateway_state(home_assistant, broker, client, start_daemon):
    daemon = start_daemon(broker, config=SITE + OUTPUTS + ORCHARD)
    wait_for_states(
        client,
        lambda states: (
            "sensor.north_health" in states
            and states["sensor.north_health"]["state"] == "not_heard"
        ),
    )
    client.publish("fieldcast/north/reading", {"soil_moisture": 0.2, "irradiance": 0})
    client.publish("fieldcast/Süd 2/reading", {"soil_moisture": 0.31})

    def has_expected_states(states):
        expected = ("north_orchard_advice", "water"), ("sud_2_soil_moisture", "31.0")
        return "sensor.north_irradiance_next_hour" in states and all(
            states.get(f"sensor.{name}", {}).get("state") == value for name, value in expected
        )

    states = wait_for_states(client, has_expected_states)
    assert len(states) == 16
    assert {sensor["device"] for sensor in states.values()} == {"north", "Süd 2", "fieldcast main"}
    values = {
        name.removeprefix("sensor.north_"): (sensor["state"], sensor.get("unit_of_measurement"))
        for name, sensor in states.items()
    }
    assert values["soil_moisture"] == ("20.0", "%")
    assert values["orchard_run_time"] == ("3600", "s")
    assert values["orchard_depletion"] == ("48.0", "mm")
    assert values["health"] == ("warming_up", None)
    assert values["mean_irradiance_next_24_h"][1] == "W/m²"
    assert float(values["mean_irradiance_next_24_h"][0]) > 0
    assert "sensor.sud_2_irradiance_next_hour" not in states
    assert states["sensor.fieldcast_main_problems"]["state"].isdecimal()
    assert "refill point" in states["sensor.north_orchard_advice"]["reason"]
    assert "ERROR" not in home_assistant.log
    assert "WARNING" not in home_assistant.log

    daemon.kill()
    wait_for_states(
        client, lambda states: {sensor["state"] for sensor in states.values()} == {"unavailable"}
    )

    start_daemon(broker, config=SITE + OUTPUTS, directory=daemon.directory)
    states = wait_for_states(client, lambda states: len(states) == 11)
    assert not any("orchard" in name for name in states)
