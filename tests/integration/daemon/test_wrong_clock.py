import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.core.util.clock_monitor import get_time_source
from tests.integration.daemon.helpers import (
    DAY,
    HEALTH_TOPIC,
    HOUR,
    SITE_CONFIG,
    get_current_hour_start,
    make_reading,
    publish_hourly_readings,
    read_history,
    read_raw_values,
    run_edge_cli,
    wait_for_health,
    wait_for_problem,
)

MOISTURE_TOPIC = "fieldcast/north/moisture"
ZONE_CONFIG = """[zones.bed]
probes = [{ station = "north", depth_cm = 20 }]
field_capacity = 0.45
refill_point = 0.35
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""


@pytest.fixture
def start_offset_daemon(mosquitto, start_daemon):
    """A factory for a daemon whose clock offset `set_clock_offset` controls."""

    def start_offset_daemon(offset_seconds, config=SITE_CONFIG):
        python = [sys.executable, Path(__file__).with_name("offset_clock.py")]
        daemon = start_daemon(mosquitto, config=config, python=python, start=False)
        set_clock_offset(daemon, offset_seconds)
        return daemon.start()

    return start_offset_daemon


def set_clock_offset(daemon, offset_seconds):
    write_atomically(daemon.directory / "offset", str(offset_seconds).encode())


def test_clock_behind_withholds_advice_and_buffers_undated_readings_until_corrected(
    start_offset_daemon, mosquitto, connect
):
    daemon, client = start_offset_daemon(0, SITE_CONFIG + ZONE_CONFIG), connect(mosquitto, "#")
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - HOUR, 100)
    assert daemon.stop() == 0
    original_rows = read_history(daemon)

    set_clock_offset(daemon, -3 * DAY)
    client.clear()
    daemon.start()
    assert publish_hourly_readings(client, "north", now, 1)["status"] == "clock_doubtful"
    publish_time = time.time()
    client.publish("fieldcast/north/reading", {"rain": 7})
    advice = client.wait_for("fieldcast/bed/advice").json
    assert (advice["action"], advice["seconds"]) == ("unknown", 0)
    assert "not synchronised" in advice["reason"]
    assert read_history(daemon)[:-1] == original_rows

    set_clock_offset(daemon, 0)
    wait_for_health(client, lambda health: health["clock_trusted"])
    daemon.wait_for(
        lambda: read_raw_values(daemon, "rain")[-1]["value"] == "7.0", "the buffered reading"
    )
    stored_time = datetime.fromisoformat(read_raw_values(daemon, "rain")[-1]["time"]).timestamp()
    assert publish_time - 1 < stored_time < time.time()
    assert read_history(daemon)[:100] == original_rows


def test_clock_jump_of_years_prunes_nothing_and_is_not_persisted(
    start_offset_daemon, mosquitto, connect
):
    daemon, client = start_offset_daemon(0), connect(mosquitto, "#")
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now, 50)
    original_rows = read_history(daemon, "--raw")
    set_clock_offset(daemon, 3650 * DAY)
    wait_for_problem(client, "the clock jumped")
    assert daemon.stop() == 0
    set_clock_offset(daemon, 0)
    client.clear()
    daemon.start()
    assert publish_hourly_readings(client, "north", now, 1)["status"] == "ok"
    assert read_history(daemon, "--raw") == original_rows


def test_backlog_without_timestamps_gives_only_stale_forecasts(
    start_offset_daemon, mosquitto, connect
):
    daemon, client = start_offset_daemon(-2 * DAY), connect(mosquitto, "#")
    assert daemon.stop() == 0
    client.publish_all([("fieldcast/north/reading", {"soil_moisture": 0.2, "rain": 0.2})] * 50)
    set_clock_offset(daemon, 0)
    daemon.start()
    daemon.wait_for(lambda: len(read_raw_values(daemon, "rain")) == 50, "the backlog")
    assert {message.json["status"] for message in client.get_messages(MOISTURE_TOPIC)} == {"stale"}

    client.publish("fieldcast/north/reading", {"soil_moisture": 0.2})
    assert client.wait_for(MOISTURE_TOPIC, lambda message: message.json["status"] == "warming_up")


def test_stale_status_is_published_without_a_new_reading(start_offset_daemon, mosquitto, connect):
    daemon, client = start_offset_daemon(0), connect(mosquitto, "#")
    client.publish("fieldcast/north/reading", make_reading(time.time()))
    assert client.wait_for(MOISTURE_TOPIC).json["status"] == "warming_up"
    set_clock_offset(daemon, 5 * HOUR)
    forecast = client.wait_for(MOISTURE_TOPIC).json
    assert forecast["status"] == "stale"
    assert "the newest reading is from" in forecast["reason"]
    client.wait_for(
        f"{HEALTH_TOPIC}/north", lambda message: message.json["moisture"]["status"] == "stale"
    )


def test_check_reports_the_time_source(broker, tmp_path):
    output = run_edge_cli("check", "--offline", "--broker", broker.url, cwd=tmp_path)
    if time_source := get_time_source():
        assert f"time source is {time_source}" in output
    else:
        assert "neither NTP nor a hardware clock" in output
