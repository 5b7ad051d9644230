"""Measure the dashboard's response times and memory with 50 zones and five years of history.

    python benchmarks/dashboard.py WORK_DIRECTORY

The state is synthetic: two probes per zone, a weather station, six advice log entries per zone and
day, and a nearly full journal. It is built once in WORK_DIRECTORY, and is valid for that hour.
The baseline is `fieldcast-edge status --html`, which reads the same state. Linux only.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from msgspec import msgpack
from msgspec.structs import replace

from fieldcast_edge import config_file
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.daemon.committer import Checkpoint
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.services.advice.repository import ADVICE_LOG, AdviceLogEntry
from fieldcast_edge.storage.records import RecordKind
from fieldcast_edge.storage.request_spool import SYNC_REQUEST

ZONE_COUNT = 50
HISTORY_HOURS = 5 * 8766
JOURNAL_HOURS = 12  # with four readings per station and hour
REPEATS = 5
ZONES = [f"block{number}" for number in range(ZONE_COUNT)]
PROBES = [f"{zone}-{depth}" for zone in ZONES for depth in (15, 45)]
PATHS = (
    "/",
    "/zones/block7",
    "/zones/block7?period=season",
    "/stations",
    "/stations/mast?period=season",
    "/metrics",
    "/report",
    "/api/status",
    f"/report?from={date.today() - timedelta(days=365)}",
)


def format_config() -> str:
    tables = ["[site]\nlatitude = 45\nlongitude = 5"]
    tables += [f'[stations.{probe}]\nweather_from = "mast"' for probe in PROBES]
    for zone in ZONES:
        probes = ", ".join(f'{{ station = "{zone}-{cm}", depth_cm = {cm} }}' for cm in (15, 45))
        tables.append(
            f"[zones.{zone}]\nprobes = [{probes}]\nfield_capacity = 0.32\nrefill_point = 0.22\n"
            "root_depth_cm = 60\nrate_mm_per_hour = 10\narea_m2 = 1000"
        )
    return "\n".join(tables)


def compute_moisture(hours: np.ndarray) -> np.ndarray:
    return 0.28 + 0.02 * np.sin(hours / 30)


def build_state(config: Config, end_hour: int) -> None:
    hours = np.arange(end_hour - HISTORY_HOURS, end_hour - JOURNAL_HOURS)
    soil, weather = np.full((2, len(HOURLY_QUANTITIES), len(hours)), np.nan, np.float32)
    soil[Quantity.SOIL_MOISTURE] = compute_moisture(hours)
    daylight = np.maximum(-np.cos(hours * np.pi / 12), 0)
    weather[Quantity.IRRADIANCE], weather[Quantity.AIR_TEMPERATURE] = 600 * daylight, 15 + daylight
    weather[Quantity.RELATIVE_HUMIDITY], weather[Quantity.RAIN] = 70 - daylight, hours % 97 == 0
    with contextlib.closing(GatewayState(config, writer=True, durable=False)) as state:
        history = state.history
        for name, values in {"mast": weather, **dict.fromkeys(PROBES, soil)}.items():
            history.import_hourly(Hourly(name, int(hours[0]), values))
        for hour in hours[::4].tolist():
            write_log_entries(state, hour)
        depletion_day = np.repeat([[20], [60]], 24, axis=1).astype("<f4").tobytes()
        for zone in ZONES:
            for day in range(int(hours[0]) // 24, end_hour // 24 + 1):
                state.records.put(RecordKind.ZONE_HISTORY, f"{zone}/{day}", depletion_day)
            history.write_records()
        for hour in np.arange(end_hour - JOURNAL_HOURS, end_hour, 0.25).tolist():
            seconds, values = (
                hour * SECONDS_PER_HOUR,
                {Quantity.SOIL_MOISTURE: float(compute_moisture(np.array(hour)))},
            )
            for name in PROBES:
                history.add_reading(history.stations[name], Reading(name, seconds, values), seconds)
        history.commit(msgpack.encode(Checkpoint()))


def write_log_entries(state: GatewayState, hour: int) -> None:
    """Log one entry per zone. One in every twelve is a run."""
    seconds = hour * SECONDS_PER_HOUR
    for zone in ZONES:
        entry = AdviceLogEntry(
            time=format_timestamp(seconds),
            zone=zone,
            id=f"{zone}-{seconds}-1",
            action="wait",
            reason="Depletion is 10 mm, and the refill point of 48 mm is over 72 h away.",
        )
        if hour // 4 % 12 == 0:
            entry = replace(entry, action="water", seconds=3600, mm=10.0, outcome="not reported")
        ADVICE_LOG.put(state.records, f"{seconds:015.3f} {entry.id}", entry)
    if len(state.records.pending) > 20_000:
        state.history.write_records()


def read_cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def read_peak_memory_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure_server(command: list[str], replay: Replay) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().split()[-1].removesuffix("/")
            for path in PATHS:
                replay.advance_to(time.time())
                samples = []
                for _ in range(REPEATS):
                    start_time, start_cpu = time.perf_counter(), read_cpu_seconds(server.pid)
                    with urlopen(url + path) as response:
                        size = len(response.read())
                    samples.append(
                        (time.perf_counter() - start_time, read_cpu_seconds(server.pid) - start_cpu)
                    )
                elapsed, cpu = (statistics.median(column) for column in zip(*samples, strict=True))
                print(
                    f"{path:30} {elapsed:.3f} s, CPU {cpu:.3f} s, {size / 1000:4.0f} kB, "
                    f"peak memory {read_peak_memory_mib(server.pid):.0f} MiB"
                )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    directory = parser.parse_args().work_directory
    config_path = directory / "gateway.toml"
    if not config_path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        config_path.write_text(format_config())
        build_state(config_file.load(config_path), int(time.time() // SECONDS_PER_HOUR))
    command = [sys.executable, "-m", "fieldcast_edge"]
    start_time = time.perf_counter()
    status_command = [
        *command,
        "status",
        str(config_path),
        "--html",
        str(directory / "status.html"),
    ]
    subprocess.run(status_command, check=True, stdout=subprocess.DEVNULL)
    print(f"{'status --html':30} {time.perf_counter() - start_time:.3f} s")
    replay = Replay(config_file.load(config_path), time.time(), directory / "state")
    try:
        replay.submit_request(SYNC_REQUEST, None)
        measure_server([*command, "serve", str(config_path), "--listen", "127.0.0.1:0"], replay)
    finally:
        replay.daemon.abort()  # a clean shutdown would empty the journal for the next run


if __name__ == "__main__":
    main()
