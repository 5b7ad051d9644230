import random
import socket
import time

import pytest

from fieldcast_edge.core.times import format_timestamp, get_hour_number
from tests.integration.daemon.helpers import (
    HOUR,
    MAY_2026,
    SITE_CONFIG,
    get_bands,
    get_current_hour_start,
    make_reading,
    publish_hourly_readings,
    read_history,
    run_edge_cli,
    wait_for_availability,
    wait_for_forecast,
    wait_for_problem,
)


def test_first_reading_gets_an_immediate_warming_up_forecast(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG, min_interval=None)
    now = time.time()
    reading = {"time": format_timestamp(now), "soil_moisture": 0.231}
    client.publish("fieldcast/north/reading", reading)
    message = client.wait_for("fieldcast/north/moisture")
    forecast, origin = message.json, get_hour_number(int(now)) * HOUR
    assert (message.qos, message.retain) == (1, False)
    assert forecast["station"] == "north"
    assert (forecast["status"], forecast["unit"]) == ("warming_up", "m3/m3")
    assert forecast["origin"] == format_timestamp(origin)
    assert forecast["valid_until"] == format_timestamp(origin + 3 * HOUR)
    assert forecast["p50"][0] == pytest.approx(0.231, abs=0.01)
    assert [len(band) for band in get_bands(forecast)] == [72, 72, 72]
    assert not client.get_messages("fieldcast/north/irradiance")


def test_status_reflects_history_length_reading_age_and_coordinates(broker, client, start_daemon):
    start_daemon(broker, config="[stations.north]\nlatitude = 50.5\nlongitude = 8.55\n")
    now = get_current_hour_start()
    north = publish_hourly_readings(client, "north", now, 48)
    assert north["status"] == "ok"
    assert "reason" not in north
    assert len(wait_for_forecast(client, "north", now, "irradiance")["p50"]) == 24
    assert publish_hourly_readings(client, "replayed", MAY_2026, 2)["status"] == "stale"
    south = publish_hourly_readings(client, "south", now, 48)
    assert south["status"] == "no_coordinates"
    assert "coordinates are missing" in south["reason"]


def test_weather_readings_do_not_refresh_a_stale_moisture_forecast(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG)
    last_moisture_time = get_current_hour_start() - 30 * HOUR
    expected = publish_hourly_readings(client, "north", last_moisture_time, 700)
    client.publish("fieldcast/north/reading", {"air_temperature": 12, "rain": 0})
    forecast = wait_for_forecast(client, "north", last_moisture_time)
    assert forecast["status"] == "stale"
    assert get_bands(forecast) == get_bands(expected)


def test_throttled_burst_gets_one_forecast_that_includes_its_last_reading(
    broker, client, start_daemon
):
    start_daemon(broker, config=SITE_CONFIG, min_interval=3)
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - 10 * HOUR, 1)
    publish_hourly_readings(client, "north", now, 10)
    assert len(client.get_messages("fieldcast/north/moisture")) == 2


@pytest.mark.usefixtures("mosquitto")  # amqtt can drop a message sent just before a disconnect
def test_shutdown_publishes_pending_forecasts_and_restart_keeps_the_history(
    broker, client, start_daemon
):
    daemon = start_daemon(broker, config=SITE_CONFIG, min_interval=3600)
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - 60 * HOUR, 1)
    client.publish_all(
        ("fieldcast/north/reading", make_reading(now - age * HOUR)) for age in range(1, 60)
    )
    publish_hourly_readings(client, "barrier", now, 1)  # all earlier messages have been read
    assert daemon.stop() == 0
    assert wait_for_forecast(client, "north", now - HOUR)["status"] == "ok"
    wait_for_availability(client, "offline")

    daemon.start()
    assert publish_hourly_readings(client, "north", now, 1)["status"] == "ok"


def test_shuffled_and_duplicated_readings_give_the_same_forecast(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG)
    timestamps = [MAY_2026 - 1200 * step for step in range(120, 0, -1)]
    readings = [make_reading(timestamp, rain=timestamp // 1200 % 3 / 5) for timestamp in timestamps]
    shuffled_readings = random.Random(0).sample(readings * 2, 2 * len(readings))
    client.publish_all(("fieldcast/ordered/reading", reading) for reading in readings)
    client.publish_all(("fieldcast/shuffled/reading", reading) for reading in shuffled_readings)
    ordered = publish_hourly_readings(client, "ordered", MAY_2026 + HOUR, 1)
    shuffled = publish_hourly_readings(client, "shuffled", MAY_2026 + HOUR, 1)
    assert get_bands(shuffled) == get_bands(ordered)


def test_open_hour_contributes_its_rain_but_not_its_means(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG)
    overrides_by_station = {
        "control": {},
        "hot": {"air_temperature": 40, "irradiance": 900},
        "wet": {"rain": 15},
    }
    moisture, irradiance = {}, {}
    for station, overrides in overrides_by_station.items():
        publish_hourly_readings(client, station, MAY_2026, 48)
        client.publish(f"fieldcast/{station}/reading", make_reading(MAY_2026 + 600, **overrides))
        moisture[station] = wait_for_forecast(client, station, MAY_2026 + HOUR)
        irradiance[station] = wait_for_forecast(client, station, MAY_2026 + HOUR, "irradiance")
    assert get_bands(moisture["hot"]) == get_bands(moisture["control"])
    assert get_bands(irradiance["hot"]) == get_bands(irradiance["control"])
    assert moisture["wet"]["p50"][6] > moisture["control"]["p50"][6]


def test_weather_from_equals_local_weather_and_covered_excludes_rain(broker, client, start_daemon):
    config = f"""{SITE_CONFIG}
[stations.bed]
weather_from = "mast"
[stations.tunnel]
weather_from = "mast"
covered = true
"""
    daemon = start_daemon(broker, config=config)
    for age in reversed(range(48)):
        reading = make_reading(MAY_2026 - age * HOUR, rain=5 if age < 2 else 0)
        soil = {key: reading[key] for key in ("time", "soil_moisture", "soil_temperature")}
        weather = {key: reading[key] for key in ("time", "air_temperature", "irradiance", "rain")}
        payloads = {"mast": weather, "combined": reading, "bed": soil, "tunnel": soil}
        client.publish_all(
            (f"fieldcast/{station}/reading", payload) for station, payload in payloads.items()
        )
    combined, bed, tunnel = (
        wait_for_forecast(client, station, MAY_2026) for station in ("combined", "bed", "tunnel")
    )
    assert get_bands(bed) == get_bands(combined)
    assert tunnel["p90"][24] < bed["p90"][24]
    last_rain = {row["station"]: float(row["rain"]) for row in read_history(daemon)}
    assert last_rain == {"bed": 5, "mast": 5, "tunnel": 0, "combined": 5}


def test_misspelled_weather_from_is_reported_in_health(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG + '[stations.bed]\nweather_from = "Mast"\n')
    for station in ("bed", "mast"):
        client.publish(f"fieldcast/{station}/reading", make_reading(MAY_2026))
    wait_for_problem(client, "'Mast', but nothing has been received")


def test_index_and_illuminance_forecasts_are_labelled(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG)
    client.publish("fieldcast/pot/reading", {"soil_moisture_index": 62, "illuminance": 5000})
    moisture = client.wait_for("fieldcast/pot/moisture").json
    assert moisture["unit"] == "index"
    assert moisture["p50"][0] == pytest.approx(0.62, abs=0.03)
    assert client.wait_for("fieldcast/pot/irradiance").json["estimated"] is True


def test_second_daemon_on_the_same_state_directory_is_rejected(broker, client, start_daemon):
    daemon = start_daemon(broker)
    output = run_edge_cli("run", "--broker", broker.url, cwd=daemon.directory, expect_failure=True)
    assert "in use by another fieldcast-edge process" in output
    assert publish_hourly_readings(client, "north", get_current_hour_start(), 1)


def test_valid_config_change_is_reloaded_and_invalid_one_is_reported(broker, client, start_daemon):
    daemon, now = start_daemon(broker), get_current_hour_start()
    assert publish_hourly_readings(client, "north", now, 30)["status"] == "no_coordinates"
    daemon.config_file.write_text(SITE_CONFIG + "latitud = 3\n")
    wait_for_problem(client, "site.latitud: unknown key")
    daemon.config_file.write_text(SITE_CONFIG + '[gateway]\nprefix = "farm"\n')
    wait_for_availability(client, "online", topic="farm/_gateway/main/availability")
    client.publish("farm/north/reading", make_reading(now))
    assert client.wait_for("farm/north/moisture").json["status"] == "ok"


def test_watchdog_is_notified_while_the_broker_is_down(broker, start_daemon):
    broker.stop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        daemon = start_daemon(broker, start=False, env={"NOTIFY_SOCKET": "notify"})
        notify_socket.bind(str(daemon.directory / "notify"))
        notify_socket.settimeout(60)
        daemon.launch()
        notifications = [notify_socket.recv(64) for _ in range(3)]
    assert notifications == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
