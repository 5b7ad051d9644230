import re
import signal
import time

from fieldcast_edge.core.times import format_timestamp
from tests.integration.daemon.helpers import (
    AVAILABILITY_TOPIC,
    DAY,
    HOUR,
    SITE_CONFIG,
    get_bands,
    get_current_hour_start,
    make_reading,
    publish_hourly_readings,
    read_raw_values,
    wait_for_availability,
    wait_for_forecast,
)
from tests.integration.daemon.kills import assert_kills_lose_nothing
from tests.support.process import wait_until


def count_acknowledged_readings(broker):
    """Count the readings that the daemon has acknowledged, from Mosquitto's debug log."""
    sent = re.findall(r"Sending PUBLISH to fieldcast-\w+ \(.* m(\d+), '\S+/reading'", broker.log)
    acknowledged = re.findall(r"Received PUBACK from fieldcast-\w+ \(Mid: (\d+)", broker.log)
    return len(set(sent) & set(acknowledged))


def test_kills_under_load_lose_nothing(start_mosquitto, connect, start_daemon):
    assert_kills_lose_nothing(start_mosquitto, connect, start_daemon, steps=330, kills=10)


def test_acknowledgement_waits_for_the_commit_but_the_forecast_does_not(
    start_mosquitto, connect, start_daemon
):
    broker = start_mosquitto("log_type all")
    daemon = start_daemon(broker, config=SITE_CONFIG + "[gateway]\ncommit_seconds = 600\n")
    client, now = connect(broker, "fieldcast/+/moisture"), get_current_hour_start()
    for age in (2, 1, 0):
        publish_hourly_readings(client, "north", now - age * HOUR, 1)
    assert count_acknowledged_readings(broker) == 0

    client.publish("fieldcast/north/reading", {"irrigation_seconds": 300})
    wait_until(
        lambda: count_acknowledged_readings(broker) == 4,
        "an irrigation report to trigger a commit",
    )
    daemon.kill()
    assert len(read_raw_values(daemon)) == 3


def test_unacknowledged_messages_are_redelivered_after_a_kill(mosquitto, connect, start_daemon):
    daemon, client = start_daemon(mosquitto, config=SITE_CONFIG), connect(mosquitto, "#")
    now = get_current_hour_start()
    expected = publish_hourly_readings(client, "north", now, 30)
    daemon.kill()
    client.clear()
    daemon.start()
    assert get_bands(wait_for_forecast(client, "north", now)) == get_bands(expected)
    assert len(read_raw_values(daemon)) == 30


def test_rain_without_timestamp_survives_a_kill_during_the_first_run(
    mosquitto, connect, start_daemon
):
    daemon, client = start_daemon(mosquitto, config=SITE_CONFIG), connect(mosquitto, "#")
    daemon.kill()
    client.publish("fieldcast/north/reading", {"rain": 0.2, "soil_moisture": 0.2})
    daemon.start()
    client.wait_for("fieldcast/north/moisture")
    assert daemon.stop() == 0
    assert [row["value"] for row in read_raw_values(daemon, "rain")] == ["0.2"]


def test_last_will_reports_offline(mosquitto, connect, start_daemon):
    start_daemon(mosquitto).send_signal(signal.SIGKILL)
    assert wait_for_availability(connect(mosquitto, AVAILABILITY_TOPIC), "offline")


def test_old_reading_resent_after_a_restart_is_stored_once(broker, client, start_daemon):
    daemon, timestamp = start_daemon(broker, config=SITE_CONFIG), time.time() - 90 * DAY
    client.publish("fieldcast/north/reading", make_reading(timestamp, rain=2))
    client.wait_for("fieldcast/north/moisture")
    assert daemon.stop() == 0
    daemon.start()
    client.publish("fieldcast/north/reading", make_reading(timestamp, rain=2))
    client.wait_for("fieldcast/north/moisture")
    stored = [(row["time"], row["value"]) for row in read_raw_values(daemon, "rain")]
    assert stored == [(format_timestamp(timestamp), "2.0")]
