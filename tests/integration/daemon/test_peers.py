"""Faults that only a real broker shows: a second daemon, a silent ACL, and QoS 0 at a kill."""

import time

from fieldcast_edge import config_file
from fieldcast_edge.gateway.state import open_read_only
from tests.integration.daemon.helpers import (
    SITE_CONFIG,
    make_reading,
    read_raw_values,
    wait_for_problem_code,
)

ZONE_CONFIG = """[site]
latitude = 50.5
longitude = 8.6
trust_clock = true
[zones.bed]
probes = [{ station = "north", depth_cm = 20 }]
field_capacity = 0.32
refill_point = 0.22
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""
ADVICE_TOPIC = "fieldcast/bed/advice"


def test_two_daemons_with_one_name_advise_no_water_until_one_stops(
    mosquitto, start_daemon, connect
):
    client = connect(mosquitto, "#")
    start_daemon(mosquitto, config=ZONE_CONFIG)
    second_daemon = start_daemon(mosquitto, config=ZONE_CONFIG)
    now = time.time()
    for age_seconds in (1200, 600, 0):
        client.publish(
            "fieldcast/north/reading", make_reading(now - age_seconds, soil_moisture=0.21)
        )
    assert "'main'" in wait_for_problem_code(client, "duplicate_gateway")["message"]
    client.wait_for(ADVICE_TOPIC, lambda message: "nother daemon" in message.json["reason"])
    assert all(message.json["action"] != "water" for message in client.get_messages(ADVICE_TOPIC))

    second_daemon.stop()
    client.wait_for(ADVICE_TOPIC, lambda message: message.json["action"] == "water")


def test_acl_that_denies_every_publication_is_reported(start_mosquitto, start_daemon, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    broker = start_mosquitto(f"acl_file {tmp_path / 'acl'}")
    daemon = start_daemon(broker, config=SITE_CONFIG, start=False).launch()
    daemon.wait_for_log("connected to")

    def is_reported():
        with open_read_only(config_file.load(daemon.config_file)) as state:
            problems = state.health.get_problems(time.time(), daemon_running=True)
        return [problem.code for problem in problems] == ["publish_denied"]

    daemon.wait_for(is_reported, "the problem publish_denied")


def test_kill_loses_no_qos0_reading_that_was_forecast(mosquitto, start_daemon, connect):
    client = connect(mosquitto, "#")
    daemon = start_daemon(mosquitto, config=SITE_CONFIG)
    client.publish("fieldcast/north/reading", make_reading(time.time(), soil_moisture=0.3), qos=0)
    client.wait_for("fieldcast/north/moisture")
    daemon.kill()
    assert (daemon.state / "uncommitted.log").stat().st_size > 0
    daemon.start()
    assert [float(row["value"]) for row in read_raw_values(daemon)] == [0.3]
