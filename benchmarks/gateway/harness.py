"""Starts the compared programs, each with its own Mosquitto."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.gateway.load import LoadClient
from benchmarks.gateway.stations import EncodedReading, StationSet
from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.times import format_timestamp
from tests.support.broker import Mosquitto, find_free_port
from tests.support.daemon import DaemonProcess
from tests.support.process import Process

BENCHMARK_DIRECTORY = Path(__file__).parent
NODE_RED = BENCHMARK_DIRECTORY.parents[1] / ".tools" / "benchmark"
TASKS = ("moisture", "irradiance")
# Set for the peers only: the daemon runs with its production settings.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"), "1"
)
_marker_ids = count()


def make_marker_reading(seconds: float | None = None) -> EncodedReading:
    """Return the first reading of a new station, which no program throttles."""
    body = {"time": format_timestamp(seconds or time.time()), "soil_moisture": 0.25}
    return f"end{next(_marker_ids)}", json.dumps(body).encode()


class Subject:
    """A program under test, and the client that feeds it."""

    def __init__(self, process: Process, load: LoadClient, stations: StationSet) -> None:
        self.process, self.load, self.stations = process, load, stations

    def start(self, marker: EncodedReading | None = None) -> float:
        """Launch the process, and return the seconds until it forecasts a retained reading."""
        marker = marker or make_marker_reading()
        self.load.last_forecast_times.pop(marker[0], None)
        self.load.send([marker], retain=True)
        self.load.wait_until(lambda: self.load.acknowledged_count == self.load.sent_count)
        launch_time = time.perf_counter()
        self.process.launch()
        try:
            self.load.wait_until(lambda: marker[0] in self.load.last_forecast_times, timeout=90)
        except TimeoutError:
            raise SystemExit(
                f"{self.process.command} published no forecast:\n{self.process.log}"
            ) from None
        return self.load.last_forecast_times[marker[0]] - launch_time

    def get_cpu_seconds(self) -> float:
        """Return the user and system CPU time of all threads."""
        return time.clock_gettime(~self.process.pid << 3 | 2)  # clock_getcpuclockid(3)

    def get_peak_mib(self) -> float:
        """Return the peak resident set size."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1024


class Harness(ExitStack):
    """Creates subjects, and stops them on exit.

    `trained_directory` contains runs/ and models/, as `fieldcast demo` writes them.
    """

    def __init__(
        self,
        tables: Sequence[Hourly],
        trained_directory: Path,
        scratch_directory: Path,
        python_options: str,
    ) -> None:
        super().__init__()
        self.tables, self.trained_directory, self.scratch_directory, self.python_options = (
            tables,
            trained_directory,
            scratch_directory,
            python_options.split(),
        )
        self._directory_ids = count()
        self._state_directories: dict[StationSet, Path] = {}

    def start_broker(self) -> Mosquitto:
        # A backlog must fit. The limit of 20 messages in flight stays.
        broker = Mosquitto(self._create_directory(), "max_queued_messages 0")
        self.callback(broker.kill)
        return broker.start()

    def create_daemon(
        self,
        stations: StationSet,
        min_interval: float | None = None,
        *,
        gateway: str = "",
        tables: str = "",
        broker: Mosquitto | None = None,
        clock_offset: float = 0,
    ) -> Subject:
        """Create the fieldcast daemon.

        Args:
            gateway: Additional lines for the [gateway] table.
            tables: Additional tables for gateway.toml.
            clock_offset: Seconds added to the daemon's wall clock.
        """
        broker = broker or self.start_broker()
        config = f"[site]\ntrust_clock = true\n[gateway]\n{gateway}\n" + "".join(
            f"[stations.{record.station}]\n"
            f"latitude = {record.latitude}\nlongitude = {record.longitude}\n"
            for record in stations.records
        )
        clock_script = [BENCHMARK_DIRECTORY / "offset_clock.py", clock_offset]
        daemon = DaemonProcess(
            broker,
            self._create_directory(),
            config=config + tables,
            models=self.trained_directory / "models",
            min_interval=min_interval,
            python=[
                sys.executable,
                *(clock_script if clock_offset else self.python_options),
            ],
        )
        shutil.copytree(self.get_state_directory(stations), daemon.state)
        os.sync()  # or the daemon's first commit would wait for the copy
        return self._create_subject(daemon, broker, stations)

    def create_plain(self, stations: StationSet, *, history: bool = True) -> Subject:
        windows = [self._write_windows(stations)] if history else []
        return self._create_python_subject(
            stations, "script.py", "litert", self.trained_directory / "models", *windows
        )

    def create_keras(self, stations: StationSet) -> Subject:
        return self._create_python_subject(
            stations,
            "script.py",
            "keras",
            self.trained_directory / "runs",
            self._write_windows(stations),
        )

    def create_floor(self, stations: StationSet) -> Subject:
        return self._create_python_subject(stations, "floor.py")

    def create_node_red(self, stations: StationSet) -> Subject:
        source, broker, directory = (
            BENCHMARK_DIRECTORY / "peers" / "node-red",
            self.start_broker(),
            self._create_directory(),
        )
        program = NODE_RED / "node_modules" / "node-red" / "red.js"
        if not program.exists():
            NODE_RED.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / "package.json", NODE_RED)
            subprocess.run(["npm", "install", "--ignore-scripts"], cwd=NODE_RED, check=True)
        flow = json.loads((source / "flow.json").read_text())
        nodes = {node["id"]: node for node in flow}
        nodes["broker"]["port"] = broker.port
        nodes["forecast"]["func"] = (source / "forecast.js").read_text()
        (directory / "flow.json").write_text(json.dumps(flow))
        models = self.trained_directory / "models"
        checks = {task: runtime.load(models / f"{task}.tflite").manifest.check for task in TASKS}
        examples = {
            task: np.frombuffer(check.input, "<f4").tolist() for task, check in checks.items()
        }
        env = {
            "NODE_RED": str(NODE_RED),
            "MODELS": str(models),
            "WINDOWS": str(self._write_windows(stations)),
            "EXAMPLES": json.dumps(examples),
            "ORT_DISABLE_TELEMETRY": "1",
        }
        options = [
            "-s",
            source / "settings.js",
            "-u",
            directory,
            "-p",
            find_free_port(),
            "flow.json",
        ]
        process = Process(["node", program, *options], directory / "log", env=env)
        return self._create_subject(process, broker, stations)

    def get_state_directory(self, stations: StationSet) -> Path:
        """Return a state directory with the histories of `stations`, importing them once."""
        if stations not in self._state_directories:
            directory = self._create_directory()
            stations.write_table(directory / "hourly.csv")
            command = [
                sys.executable,
                "-m",
                "fieldcast_edge",
                "import",
                "hourly.csv",
                "--state=state",
            ]
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
            self._state_directories[stations] = directory / "state"
        return self._state_directories[stations]

    def _create_python_subject(
        self, stations: StationSet, script: str, *arguments: object
    ) -> Subject:
        broker = self.start_broker()
        command = [sys.executable, BENCHMARK_DIRECTORY / "peers" / script, broker.port, *arguments]
        return self._create_subject(
            Process(command, broker.directory / "log", env=_ONE_THREAD), broker, stations
        )

    def _create_subject(self, process: Process, broker: Mosquitto, stations: StationSet) -> Subject:
        load = LoadClient(broker.port)
        self.callback(load.socket.close)
        self.callback(lambda: process.running and process.stop())
        return Subject(process, load, stations)

    def _write_windows(self, stations: StationSet) -> Path:
        file = self._create_directory() / "windows.json"
        stations.write_windows(file)
        return file

    def _create_directory(self) -> Path:
        directory = self.scratch_directory / str(next(self._directory_ids))
        directory.mkdir()
        return directory
