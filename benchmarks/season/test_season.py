"""The soak tests reported in docs/gateway.md. Linux only; about five minutes.

uv run pytest benchmarks/season -s
"""

import json
import re
import time
from pathlib import Path

import pytest

from benchmarks.gateway.load import LoadClient
from tests.integration.daemon import kills
from tests.integration.daemon.helpers import MAY_2026, SITE_CONFIG, make_reading

pytest_plugins = ["tests.conftest"]


def read_proc_value(daemon, file, key):
    return int(
        re.search(rf"^{key}:\s+(\d+)", Path(f"/proc/{daemon.pid}/{file}").read_text(), re.M)[1]
    )


def wait_for_backlog(load, name):
    """Block until all earlier messages are processed, using an unthrottled station as a marker."""
    previous_time = load.last_forecast_times.get(name)
    load.send([(name, b'{"soil_moisture": 0.2}')])
    load.wait_until(lambda: load.last_forecast_times.get(name) != previous_time)


def test_no_reading_is_lost_in_100_kills(start_mosquitto, connect, start_daemon):
    kills.assert_kills_lose_nothing(start_mosquitto, connect, start_daemon, steps=750, kills=100)
    print(f"\n100 kills: {44 * 750:,} readings each stored once; the same rows and forecasts")


def test_memory_is_constant_over_a_million_messages(start_mosquitto, start_daemon):
    """200 stations every five minutes. One message in ten is bad, and one is two hours late."""
    broker = start_mosquitto(kills.BROKER)
    daemon, load, sizes = (
        start_daemon(broker, config=SITE_CONFIG, min_interval=5),
        LoadClient(broker.port),
        [],
    )
    for step in range(5000):
        current, late = (json.dumps(make_reading(MAY_2026 + 300 * step - lag)) for lag in (0, 7201))
        bodies = [current.encode()] * 8 + [
            late.encode(),
            b'{"soil_moisture": %d, "x%d"' % (step, step),
        ]
        load.send([(f"s{number}", bodies[(number + step) % 10]) for number in range(200)])
        if step % 50 == 49:
            wait_for_backlog(load, f"mark{step % 500}")
        if step % 500 == 499:
            sizes.append(read_proc_value(daemon, "status", "VmRSS") / 1024)
    print("\nMiB after each 100,000 messages:", " ".join(f"{size:.1f}" for size in sizes))
    print(f"log: {len(daemon.log.splitlines())} lines")
    assert sizes[-1] - sizes[1] < 1


@pytest.mark.parametrize("stations", [1, 200])
def test_disk_writes_stay_under_1_kb_per_reading(mosquitto, start_daemon, stations):
    """Twelve hours of readings, compaction and checkpoints included, sent 20 at a time.

    That is what each commit holds at one reading a second.
    """
    daemon = start_daemon(mosquitto, config=SITE_CONFIG, min_interval=0)
    load, count, start = LoadClient(mosquitto.port), 12 * 3600, time.time() // 1 - 12 * 3600
    before = read_proc_value(daemon, "io", "write_bytes")
    for first in range(0, count, 20):
        seconds = range(first, first + 20)
        load.send(
            [(f"s{s % stations}", json.dumps(make_reading(start + s)).encode()) for s in seconds]
        )
        previous_time = load.last_forecast_times.get(last := f"s{seconds[-1] % stations}")
        load.wait_until(
            lambda last=last, previous_time=previous_time: (
                load.last_forecast_times.get(last) != previous_time
            )
        )
    wait_for_backlog(load, "end")
    written = (read_proc_value(daemon, "io", "write_bytes") - before) / count
    print(f"\n{stations} station(s): {written:.0f} bytes written per reading")
    assert 0 < written <= 1000
