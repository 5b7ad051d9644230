"""Advice and the zone commands with a daemon process, a broker and the starter models."""

import csv
import subprocess
import sys
import time

import pytest

from fieldcast_edge.core.times import format_timestamp
from tests.support.zones import HOUR, ORCHARD, VALVE, VALVE_TOPIC, parse_time

SITE = "[site]\ntrust_clock = true\n"
READING_TOPIC, ADVICE_TOPIC = "fieldcast/north/reading", "fieldcast/orchard/advice"


def wait_for_cause(client, cause):
    return client.wait_for(ADVICE_TOPIC, lambda message: message.json["cause"] == cause).json


def run_command(daemon, *arguments):
    command = [sys.executable, "-m", "fieldcast_edge", *arguments, "--config", daemon.config_file]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.usefixtures("mosquitto")  # amqtt upgrades a message's QoS to the subscription's
def test_run_is_not_retained_and_survives_a_kill(broker, client, connect, start_daemon):
    daemon = start_daemon(broker, config=SITE + "[outputs]\nplc = true\n" + ORCHARD)
    assert wait_for_cause(client, "probes")["seconds"] == 0
    client.publish(READING_TOPIC, {"soil_moisture": 0.2})
    first = wait_for_cause(client, "dry")
    assert (first["action"], first["seconds"], first["mm"]) == ("water", 3600, 10)
    assert time.time() < parse_time(first["valid_until"]) <= time.time() + 300
    client.wait_for(f"{ADVICE_TOPIC}/seconds", lambda message: message.text == "3600")
    daemon.kill()
    assert {message.qos for message in client.get_messages(f"{ADVICE_TOPIC}/#")} == {0}

    late_subscriber = connect(broker, f"{ADVICE_TOPIC}/#")
    daemon.start()
    assert wait_for_cause(late_subscriber, "dry")["id"] == first["id"]
    late_subscriber.wait_for(f"{ADVICE_TOPIC}/seconds", lambda message: message.text == "3600")
    daemon.stop()
    late_subscriber.wait_for(f"{ADVICE_TOPIC}/seconds", lambda message: message.text == "0")
    assert not any(message.retain for message in late_subscriber.get_messages())


def test_stale_or_frozen_readings_give_unknown(broker, client, start_daemon):
    start_daemon(broker, config=SITE + ORCHARD)
    old_time = format_timestamp(time.time() - 6 * HOUR)
    client.publish(READING_TOPIC, {"time": old_time, "soil_moisture": 0.2})
    stale = client.wait_for(ADVICE_TOPIC, lambda message: "stale" in message.json["reason"]).json
    assert (stale["action"], stale["seconds"]) == ("unknown", 0)
    client.publish(READING_TOPIC, {"soil_moisture": 0.2, "soil_temperature": -2})
    assert wait_for_cause(client, "frozen")["seconds"] == 0
    assert {message.json["action"] for message in client.get_messages(ADVICE_TOPIC)} == {"unknown"}


def test_runs_pauses_and_manual_irrigation_reach_the_log(broker, client, start_daemon, tmp_path):
    daemon = start_daemon(broker, config=SITE + VALVE + ORCHARD + "area_m2 = 100")
    client.publish(READING_TOPIC, {"soil_moisture": 0.2})
    wait_for_cause(client, "dry")
    client.publish(VALVE_TOPIC, {"state": 1, "duration": 3600})
    wait_for_cause(client, "running")
    client.publish(VALVE_TOPIC, {"state": 0, "duration": 312})
    assert wait_for_cause(client, "soaking")["depletion_mm"] == 47.1

    assert "Logged 5.0 mm" in run_command(daemon, "watered", "orchard", "--litres", "500").stdout
    client.wait_for(ADVICE_TOPIC, lambda message: message.json["depletion_mm"] == 42.1)
    assert "Did you mean 'orchard'" in run_command(daemon, "pause", "orchid").stderr
    assert "at most 400 mm" in run_command(daemon, "watered", "orchard", "--mm", "5000").stderr
    daemon.stop()
    assert "next starts" in run_command(daemon, "pause", "orchard", "--hours", "2").stdout
    client.clear()
    daemon.start()
    wait_for_cause(client, "paused")
    run_command(daemon, "resume", "orchard")
    wait_for_cause(client, "soaking")

    log_path = tmp_path / "advice.csv"
    assert run_command(daemon, "history", "--advice", "-o", log_path).returncode == 0
    with log_path.open() as file:
        runs = {row["outcome"]: (row["seconds"], row["ran_mm"]) for row in csv.DictReader(file)}
    assert runs["reported by the valve"] == ("3600", "0.87")
    assert runs["logged by hand"] == ("0", "5.0")
