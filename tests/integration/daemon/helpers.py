"""Shared by the daemon tests: synthetic readings, the command line, and the stored history."""

import csv
import io
import math
import subprocess
import sys
import time

from fieldcast_edge import runtime
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.gateway.model_registry import STARTER_DIRECTORY
from fieldcast_edge.runtime.validation import write_checksum

HOUR, DAY = SECONDS_PER_HOUR, SECONDS_PER_DAY
SITE_CONFIG = "[site]\nlatitude = 50.5\nlongitude = 8.55\ntrust_clock = true\n"
HEALTH_TOPIC = "fieldcast/_gateway/main/health"
AVAILABILITY_TOPIC = "fieldcast/_gateway/main/availability"
MAY_2026 = 1_777_593_600  # 2026-05-01T00:00Z


def get_current_hour_start():
    """Return the Unix time of the last full hour."""
    return time.time() // HOUR * HOUR


def make_reading(timestamp, **overrides):
    """Return a reading with slowly varying moisture and a daily cycle of sun and temperature."""
    diurnal = math.sin(math.tau * (timestamp / DAY - 0.25))
    return {
        "time": format_timestamp(timestamp),
        "soil_moisture": round(0.25 + 0.04 * math.sin(timestamp / 500_000), 4),
        "soil_temperature": round(14 + 2 * diurnal, 2),
        "air_temperature": round(16 + 6 * diurnal, 2),
        "irradiance": round(max(600 * diurnal, 0), 1),
        "rain": 0,
    } | overrides


def publish_hourly_readings(client, station, end_time, count, **overrides):
    """Publish `count` hourly readings up to `end_time`, and return the last moisture forecast."""
    client.publish_all(
        (f"fieldcast/{station}/reading", make_reading(end_time - age * HOUR, **overrides))
        for age in reversed(range(count))
    )
    return wait_for_forecast(client, station, end_time)


def wait_for_forecast(client, station, origin, task="moisture"):
    """Wait for and return the forecast whose origin is the Unix time `origin`."""
    origin_field = f'"origin":"{format_timestamp(origin)}"'.encode()
    topic = f"fieldcast/{station}/{task}"
    return client.wait_for(topic, lambda message: origin_field in message.payload).json


def wait_for_health(client, predicate):
    """Wait for and return a gateway health report that satisfies `predicate`."""
    return client.wait_for(HEALTH_TOPIC, lambda message: predicate(message.json)).json


def wait_for_problem(client, text):
    """Wait for and return a gateway health report with a problem that contains `text`."""
    return wait_for_health(
        client, lambda health: any(text in problem for problem in health["problems"])
    )


def wait_for_problem_code(client, code):
    """Wait for a gateway health report that has a problem with this code, and return it."""

    def find_problem(health):
        return next((item for item in health["problem_details"] if item["code"] == code), None)

    return find_problem(wait_for_health(client, find_problem))


def wait_for_availability(client, expected, topic=AVAILABILITY_TOPIC):
    """Wait until the gateway's availability is `expected`."""
    return client.wait_for(topic, lambda message: message.text == expected)


def get_bands(forecast):
    return [forecast[band] for band in ("p10", "p50", "p90")]


def run_edge_cli(*arguments, cwd=None, expect_failure=False):
    """Run fieldcast-edge and return its stdout, followed by its stderr if it should fail."""
    command = [sys.executable, "-m", "fieldcast_edge", *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert bool(result.returncode) == expect_failure, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stdout + result.stderr if expect_failure else result.stdout


def read_history(daemon, *arguments):
    """Return the rows of `fieldcast-edge history` as dictionaries."""
    output = run_edge_cli("history", *arguments, cwd=daemon.directory)
    return list(csv.DictReader(io.StringIO(output)))


def read_raw_values(daemon, quantity="soil_moisture"):
    """Return the rows of `history --raw` for one quantity."""
    return [row for row in read_history(daemon, "--raw") if row["quantity"] == quantity]


def copy_model_with_id(path, id_suffix):
    """Copy the starter moisture model to `path`, with a six-character `id_suffix` in its id."""
    source = STARTER_DIRECTORY / f"moisture{path.suffix}"
    old_id, new_id = runtime.load(source).manifest.id, f"moisture-{id_suffix}"
    path.write_bytes(write_checksum(source.read_bytes().replace(old_id.encode(), new_id.encode())))
    return path
