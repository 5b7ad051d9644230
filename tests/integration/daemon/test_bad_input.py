import json
import math
import time

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.daemon.log_rate_limit import BURST_RECORDS
from tests.integration.daemon.helpers import (
    DAY,
    HOUR,
    SITE_CONFIG,
    get_bands,
    get_current_hour_start,
    publish_hourly_readings,
    read_raw_values,
    wait_for_health,
)

INVALID_PAYLOADS = [
    b'{"soil_moisture": 0.2',
    b"\xff\xfe\x00",
    b"",
    b"[0.2]",
    b"x" * 1_000_000,
    b'{"soil_moisture": NaN}',
    b'{"soil_moisture": "nan"}',
    b'{"soil_moisture": 1e999}',
    b'{"soil_moisture": null}',
    b'{"soil_moisture": 23.1}',
    b'{"time": 1e999, "soil_moisture": 0.2}',
    b'{"soil_moisture": ' + b"9" * 400 + b"}",
    b'{"soil_moisture": 0.2, "note": "' + b"x" * 1_000_000 + b'"}',
    b'{"soil_moisture": 0.2, "a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    json.dumps({"time": format_timestamp(time.time() + 36_500 * DAY), "soil_moisture": 0.2}),
]
STATIONS = ("north", "control")


def test_invalid_messages_are_counted_logged_acknowledged_and_not_stored(
    broker, client, start_daemon
):
    daemon, now = start_daemon(broker, config=SITE_CONFIG), get_current_hour_start()
    for station in STATIONS:
        publish_hourly_readings(client, station, now - HOUR, 30)
    client.publish_all(("fieldcast/north/reading", payload) for payload in INVALID_PAYLOADS)
    client.publish("fieldcast/=cmd()/reading", {"soil_moisture": 0.2})
    north, control = (publish_hourly_readings(client, station, now, 1) for station in STATIONS)
    assert north["status"] == "ok"
    assert get_bands(north) == get_bands(control)
    assert all(math.isfinite(value) for band in get_bands(north) for value in band)
    assert len(read_raw_values(daemon)) == 62
    health = wait_for_health(
        client, lambda health: sum(health["rejected"].values()) > len(INVALID_PAYLOADS) - 2
    )
    assert len(health["rejected"]) > 3
    assert "rejected on fieldcast/north/reading: out of range" in daemon.log
    assert "Traceback" not in daemon.log

    assert daemon.stop() == 0
    daemon.start()
    publish_hourly_readings(client, "north", now, 1)
    assert "rejected" not in daemon.log


def test_future_reading_does_not_block_forecasts_without_a_trusted_clock(
    broker, client, start_daemon
):
    start_daemon(broker, config=SITE_CONFIG.replace("trust_clock = true", ""))
    now = get_current_hour_start()
    for station in STATIONS:
        publish_hourly_readings(client, station, now - HOUR, 30)
    future_reading = {"time": format_timestamp(now + 50 * DAY), "soil_moisture": 0.4}
    client.publish("fieldcast/north/reading", future_reading)
    north, control = (publish_hourly_readings(client, station, now, 1) for station in STATIONS)
    assert north["status"] == "ok"
    assert get_bands(north) == get_bands(control)


def test_station_count_and_log_rate_are_limited(broker, client, start_daemon):
    config = SITE_CONFIG + "[gateway]\nmax_stations = 3\n[stations.named]\n"
    daemon = start_daemon(broker, config=config)
    client.publish_all(
        (f"fieldcast/s{index}/reading", {"soil_moisture": 0.2}) for index in range(403)
    )
    health = wait_for_health(
        client, lambda health: health["rejected"] == {"too many stations": 400}
    )
    assert health["stations"] == 3
    assert BURST_RECORDS <= daemon.log.count("too many stations") < BURST_RECORDS + 20
    forecast = publish_hourly_readings(client, "named", get_current_hour_start(), 1)
    assert forecast["station"] == "named"
