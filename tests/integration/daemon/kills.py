"""Sends the same messages to two daemons, one of which is killed at random times."""

import random
import threading
import time
from typing import NamedTuple

from tests.integration.daemon.helpers import (
    HOUR,
    MAY_2026,
    SITE_CONFIG,
    get_bands,
    make_reading,
    read_history,
    wait_for_forecast,
)

STATIONS = [f"s{index}" for index in range(40)]
GAUGE = "bucket"  # a station whose messages have no timestamp
STEP_SECONDS = 600
TIPS_PER_STEP = 4
VALUES_PER_READING = 5


class RunResult(NamedTuple):
    """What one daemon stored and published. Only `gauge_tips` covers GAUGE."""

    raw_rows: list
    hourly_rows: list
    forecasts: dict
    gauge_tips: list


def generate_messages(steps):
    """Yield (topic, payload) pairs. Half of the stations report rain as a wrapping counter."""
    rng, counters = random.Random(0), dict.fromkeys(STATIONS, 6550.0)
    for step in range(1, steps + 1):
        for index, station in enumerate(STATIONS):
            rain = rng.choice([0, 0, 0, 0.2, 0.6])
            reading = make_reading(MAY_2026 + step * STEP_SECONDS, rain=rain)
            if index % 2:
                counters[station] = round((counters[station] + reading.pop("rain")) % 6553.6, 1)
                reading["rain_counter"] = counters[station]
            yield f"fieldcast/{station}/reading", reading
        yield from [(f"fieldcast/{GAUGE}/reading", {"rain": 0.2})] * TIPS_PER_STEP


def run_with_kills(broker, connect, start_daemon, steps, kills):
    """Send `steps` rounds of messages while killing and restarting the daemon `kills` times."""
    daemon, rng = start_daemon(broker, config=SITE_CONFIG), random.Random(kills)
    publisher, messages = connect(broker), list(generate_messages(steps))
    burst_size = len(messages) // (kills + 1)
    for index in range(kills):
        burst = messages[index * burst_size : (index + 1) * burst_size]
        thread = threading.Thread(target=publisher.publish_all, args=(burst,))
        thread.start()
        time.sleep(rng.uniform(0, 0.06))
        daemon.kill()
        thread.join()
        if rng.random() < 0.3:  # the next kill interrupts the startup or the backlog
            daemon.launch()
            time.sleep(rng.uniform(0.1, 0.5))
        else:
            daemon.start()
    publisher.publish_all(messages[kills * burst_size :])

    subscriber = connect(broker, "fieldcast/+/moisture")
    end_time = MAY_2026 + (steps * STEP_SECONDS // HOUR + 1) * HOUR
    publisher.publish_all(
        (f"fieldcast/{station}/reading", make_reading(end_time)) for station in STATIONS
    )
    forecasts = {
        station: get_bands(wait_for_forecast(subscriber, station, end_time)) for station in STATIONS
    }
    assert daemon.stop() == 0
    raw_rows = read_history(daemon, "--raw")
    return RunResult(
        raw_rows=[row for row in raw_rows if row["station"] != GAUGE],
        hourly_rows=[row for row in read_history(daemon) if row["station"] != GAUGE],
        forecasts=forecasts,
        gauge_tips=[float(row["value"]) for row in raw_rows if row["station"] == GAUGE],
    )


def assert_kills_lose_nothing(start_mosquitto, connect, start_daemon, steps, kills):
    """Assert that a killed daemon stores and forecasts exactly what an undisturbed one does."""
    expected, actual = (
        run_with_kills(
            start_mosquitto("max_queued_messages 0"), connect, start_daemon, steps, kill_count
        )
        for kill_count in (0, kills)
    )
    assert len(expected.raw_rows) == VALUES_PER_READING * len(STATIONS) * (steps + 1)
    assert actual.raw_rows == expected.raw_rows
    assert actual.hourly_rows == expected.hourly_rows
    assert actual.forecasts == expected.forecasts
    assert actual.gauge_tips == expected.gauge_tips == [0.2] * TIPS_PER_STEP * steps
