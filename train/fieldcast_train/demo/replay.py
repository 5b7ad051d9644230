"""Publish a station's history to a real daemon over MQTT, and collect the forecasts."""

import queue
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np
import paho.mqtt.client as mqtt
from msgspec import Struct
from msgspec.structs import replace
from paho.mqtt.enums import CallbackAPIVersion

from fieldcast_edge import table_csv
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import format_hour
from fieldcast_edge.errors import FieldcastError

_RECEIVE_TIMEOUT_SECONDS = 90
_AVAILABILITY_TOPIC = "fieldcast/_gateway/main/availability"
_CONFIG_FILENAME, _HISTORY_FILENAME = "gateway.toml", "history.csv"


class ReceivedForecast(Struct, frozen=True):
    """The JSON forecast message that followed the reading of hour `origin`."""

    task: str
    origin: int
    payload: bytes


def build_reading_payload(history: Hourly, hour: int) -> dict[str, str | float]:
    """Return the native reading message that a station would send at the end of `hour`."""
    values = zip(HOURLY_QUANTITIES, history.values[:, hour - history.start], strict=True)
    # str() gives the shortest decimal that identifies the float32, such as 0.23.
    return {"time": format_hour(hour)} | {
        quantity.key: float(str(value)) for quantity, value in values if not np.isnan(value)
    }


def replay_history(
    history: Hourly, hours: range, model_directory: Path
) -> Iterator[list[ReceivedForecast]]:
    """Start a broker and a daemon, publish the reading of each hour, and yield its forecasts.

    The four weeks before `hours` are imported first, so the daemon starts with a full window.

    Raises:
        FieldcastError: A process failed, or a forecast did not arrive in time.
    """
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = _ProcessGroup(stack, directory)
        port = _find_free_port()
        broker = processes.start_module("fieldcast_train.demo.broker", str(port))
        assert broker.stdout is not None
        if not broker.stdout.readline():
            raise processes.make_error("the embedded broker did not start")

        messages = queue.SimpleQueue[mqtt.MQTTMessage]()
        client = mqtt.Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda client, userdata, message: messages.put(message)
        client.connect("127.0.0.1", port)
        stack.callback(client.loop_stop)
        stack.callback(client.disconnect)
        client.loop_start()
        prefix = f"fieldcast/{history.station}"
        tasks_by_topic = {f"{prefix}/{name}": task for name, task in FORECAST_TASKS.items()}
        client.subscribe([(topic, 0) for topic in (_AVAILABILITY_TOPIC, *tasks_by_topic)])

        def receive_payloads(topics: Iterable[str], origin: str | None = None) -> dict[str, bytes]:
            payloads: dict[str, bytes] = {}
            pending_topics, deadline = set(topics), time.monotonic() + _RECEIVE_TIMEOUT_SECONDS
            while pending_topics:
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise processes.make_error(f"no message arrived on {min(pending_topics)}")
                try:
                    message = messages.get(timeout=0.5)
                except queue.Empty:
                    continue
                if message.topic not in pending_topics:
                    continue
                # A starting daemon also publishes the forecasts of the imported history.
                if origin is None or msgspec.json.decode(message.payload)["origin"] == origin:
                    pending_topics.remove(message.topic)
                    payloads[message.topic] = bytes(message.payload)
            return payloads

        _write_gateway_files(directory, history, hours.start)
        importer = processes.start_module(
            "fieldcast_edge", "import", _HISTORY_FILENAME, f"--config={_CONFIG_FILENAME}"
        )
        if importer.wait():
            raise processes.make_error("the history could not be imported")
        daemon = processes.start_module(
            "fieldcast_edge",
            "run",
            _CONFIG_FILENAME,
            f"--broker=mqtt://127.0.0.1:{port}",
            f"--models={model_directory.resolve()}",
            "--min-interval=0",
        )
        receive_payloads([_AVAILABILITY_TOPIC])
        for hour in hours:
            reading = build_reading_payload(history, hour)
            client.publish(f"{prefix}/reading", msgspec.json.encode(reading))
            topics = [
                topic for topic, task in tasks_by_topic.items() if task.quantity.key in reading
            ]
            payloads = receive_payloads(topics, format_hour(hour))
            yield [
                ReceivedForecast(task=tasks_by_topic[topic].name, origin=hour, payload=payload)
                for topic, payload in payloads.items()
            ]


class _ProcessGroup:
    """Child processes that run in `directory`, share a log file, and terminate with `stack`."""

    def __init__(self, stack: ExitStack, directory: Path) -> None:
        self._stack, self._directory = stack, directory
        self._log_file = stack.enter_context((directory / "log").open("a+b"))

    def start_module(self, module: str, *arguments: str) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=self._directory,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def make_error(self, reason: str) -> FieldcastError:
        self._log_file.seek(0)
        log_tail = self._log_file.read()[-2000:].decode(errors="replace")
        return FieldcastError(f"The demo stopped: {reason}. End of the log:\n{log_tail}")


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _write_gateway_files(directory: Path, history: Hourly, start_hour: int) -> None:
    """Write the configuration, and the window before `start_hour` as an hourly table."""
    config = f"[site]\nlatitude = {history.latitude}\nlongitude = {history.longitude}\n"
    (directory / _CONFIG_FILENAME).write_text(config)
    window_start = start_hour - WINDOW_HOURS
    window = replace(
        history, start=window_start, values=history.get_range(window_start, start_hour)
    )
    with (directory / _HISTORY_FILENAME).open("w", newline="", encoding="utf-8") as file:
        table_csv.write([window], file)
