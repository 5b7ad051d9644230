"""Sensor fault detection, model fallback and `fieldcast-edge status`, with a real daemon."""

import json
import re
import subprocess
import sys
import time

import numpy as np

from fieldcast_edge import runtime
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour, format_timestamp
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.gateway.model_registry import STARTER_DIRECTORY
from fieldcast_train.forecasting.evaluation.backtest import run_backtest
from tests.edge.histories import make_history

SITE_CONFIG = "[site]\nlatitude = 20\nlongitude = 90\ntrust_clock = true\n"
ZONE_CONFIG = """
[zones.orchard]
probes = [{ station = "north", depth_cm = 20 }]
field_capacity = 0.32
refill_point = 0.22
root_depth_cm = 40
rate_mm_per_hour = 10
[stations.shed]
"""


def get_recent_hours(count):
    return np.arange(1 - count, 1) + int(time.time() // SECONDS_PER_HOUR)


def publish_moisture(client, station, moisture, age_hours=0, **extra_fields):
    """Publish hourly readings that end `age_hours` ago, and return the last one's forecast."""
    timestamps = [
        format_hour(hour - age_hours) for hour in get_recent_hours(len(moisture)).tolist()
    ]
    payloads = [
        {"time": timestamp, "soil_moisture": value, **extra_fields}
        for timestamp, value in zip(timestamps, moisture, strict=True)
    ]
    client.publish_all([(f"fieldcast/{station}/reading", payload) for payload in payloads])
    topic = f"fieldcast/{station}/moisture"
    return client.wait_for(topic, lambda message: message.json["origin"] == timestamps[-1]).json


def make_drying_series(level=0.3, hours=30):
    return [round(level - hour / 2000, 4) for hour in range(hours)]


def run_status(daemon, *arguments):
    command = [sys.executable, "-m", "fieldcast_edge", "status", daemon.config_file, *arguments]
    command += ["--state", daemon.state, "--models", daemon.models]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_probe_fault_sets_forecast_status_and_reason(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG)
    forecasts = {
        "ok": publish_moisture(client, "working", make_drying_series()),
        "stuck": publish_moisture(client, "stuck", [0.2] * 80),
        "jumping": publish_moisture(client, "jumping", [*make_drying_series(), 0.0]),
        "frozen": publish_moisture(client, "frozen", make_drying_series(), soil_temperature=-1.5),
        "stale": publish_moisture(client, "offline", make_drying_series(), age_hours=5),
    }
    assert [forecast["status"] for forecast in forecasts.values()] == list(forecasts)
    assert [bool(forecast.get("reason")) for forecast in forecasts.values()] == [False] + [True] * 4


def test_daemon_fallback_matches_live_backtest(broker, client, start_daemon):
    # The configured longitude has the wrong sign, so the model predicts daylight at night.
    daemon = start_daemon(broker, config=SITE_CONFIG)
    hours = get_recent_hours(12 * 24)
    sines = compute_elevation_sine((hours - 0.5) * SECONDS_PER_HOUR, 20, -90)
    noise = np.random.default_rng(0).integers(0, 3, len(hours))
    irradiance = (
        (0.8 * compute_clear_sky_irradiance(sines)).round() + noise + 150 * (hours % 24 < 12)
    )
    history = make_history(hours[0], latitude=20, longitude=90, irradiance=irradiance)
    published = []
    for hour, value in zip(hours.tolist(), irradiance.tolist(), strict=True):
        client.publish("fieldcast/north/reading", {"time": format_hour(hour), "irradiance": value})
        published.append(client.wait_for("fieldcast/north/irradiance").json)

    assert published[-1]["status"] == "fallback"
    assert "persistence" in published[-1]["reason"]
    assert published[-1]["p50"] == history.values[Quantity.IRRADIANCE, -24:].tolist()
    forecaster = Forecaster(runtime.load(STARTER_DIRECTORY / "irradiance.tflite"))
    batches = run_backtest(forecaster, history, hours, live=True)
    np.testing.assert_allclose(
        [[forecast[key] for key in ("p10", "p50", "p90")] for forecast in published],
        np.concatenate([batch.bands for batch in batches]),
        atol=0.11,
    )
    overview = json.loads(run_status(daemon, "--json").stdout)
    skill = overview["stations"]["north"]["irradiance"]["skill"]
    assert skill["fallback"]
    assert skill["ratio"] > 1.3


def test_status_reports_zones_and_stations_of_running_and_stopped_daemon(
    broker, client, start_daemon, tmp_path
):
    daemon = start_daemon(broker, config=SITE_CONFIG + ZONE_CONFIG)
    client.publish("fieldcast/north/reading", {"soil_moisture": 7000})
    publish_moisture(client, "north", make_drying_series(), battery=87)
    client.wait_for("fieldcast/orchard/advice", lambda message: message.json["action"] == "wait")

    (line,) = run_status(daemon, "--json").stdout.splitlines()
    overview = json.loads(line)
    assert (overview["running"], overview["ok"]) == (True, False)
    assert overview["attention"] == ["Station shed: no reading has been received"]
    assert overview["problem_details"][0]["code"] == "station_never_received"
    north = overview["stations"]["north"]
    assert north["last_heard"] >= format_timestamp(time.time() - 600)
    assert "87" in north["battery"]
    assert north["rejected"] == {"out of range": 1}
    assert north["moisture"]["model"].startswith("moisture-")

    text = run_status(daemon, "--only", "orchard", "--html", tmp_path / "page.html").stdout
    assert "Running, with no problems." in text
    assert "Zone orchard: wait" in text
    assert re.search("█.*│.*refill point 0.22", text)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count('class="chart"') == 1
    assert "field capacity 0.32" in page
    assert not re.search(r"\bnan\b|<script|href=|src=", page)

    daemon.stop()
    assert "The daemon is not running." in run_status(daemon).stdout
    result = run_status(daemon, "--only", "vineyard")
    assert result.returncode == 1
    assert 'named "vineyard"' in result.stderr
