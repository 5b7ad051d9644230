"""`fieldcast-edge listen`: show the devices on the brokers, and print their configuration."""

import argparse
import contextlib
import os
import signal
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import TextIO

from fieldcast_edge.cli.options import add_broker_option, add_config_options, load_config
from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.payloads import sanitize_text
from fieldcast_edge.core.util.topic_filters import TopicFilterSet, is_valid_filter
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.mqtt.connection import NetworkTransport
from fieldcast_edge.sources.discovery.device_table import format_device_table
from fieldcast_edge.sources.discovery.scanner import DeviceScanner, ScanResult
from fieldcast_edge.sources.recording import RecordingLine, format_line
from fieldcast_edge.sources.redaction import redact_message

_START_MESSAGE = "Listening. Many sensors send only every 20 minutes. Press Ctrl-C to stop."
_CONNECT_TIMEOUT_SECONDS = 5.0
# A value's own time is shown if it differs from the receive time by more than this.
_MAX_UNMARKED_AGE_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_config_options(parser)
    add_broker_option(parser)
    parser.add_argument(
        "--topic", action="append", metavar="FILTER", help="subscribe to this filter (default: #)"
    )
    parser.add_argument(
        "--seconds",
        type=float,
        default=inf,
        metavar="S",
        help="stop after this many seconds (default: at Ctrl-C)",
    )
    parser.add_argument(
        "--record",
        type=Path,
        metavar="FILE",
        help="append the messages to FILE for `replay`, without PASSKEYs and passwords",
    )


def run(args: argparse.Namespace) -> int:
    """Show messages until the time limit or an interrupt, then print the devices' tables."""
    for topic_filter in args.topic or ():
        if not is_valid_filter(topic_filter):
            raise FieldcastError(
                f"--topic: {topic_filter!r} is not a topic, or a filter such as 'tele/#'."
            )
    config = load_config(args)
    scanner = DeviceScanner(config)
    topic_filters = TopicFilterSet(args.topic or ["#"]).get_minimal_filters()
    has_sensor_messages = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        _open_recording(args.record) if args.record else contextlib.nullcontext() as recording,
    ):
        for broker, message in _receive_messages(config, topic_filters, args.seconds):
            if recording:
                _record_message(recording, broker, message)
            if result := scanner.scan_message(broker, message):
                has_sensor_messages = True
                print(_format_result(result, message.received_time), flush=True)
    if tables := scanner.format_device_tables():
        header = "\n# For gateway.toml. Rename the stations, and check each guess."
        print(header, *tables, sep="\n\n")
    elif not has_sensor_messages:
        print(
            "No sensor message was received. Check that this login may read the devices' topics.",
            file=sys.stderr,
        )
    return 0


def _receive_messages(
    config: Config, topic_filters: Sequence[str], duration_seconds: float
) -> Iterator[tuple[str, Message]]:
    """Yield (broker name, message) from all brokers, in a session separate from the daemon's.

    Raises:
        FieldcastError: No broker accepted the connection.
    """
    with contextlib.ExitStack() as stack:
        transport = stack.enter_context(contextlib.closing(NetworkTransport()))
        connections = [
            transport.create_connection(name, settings, topic_filters)
            for name, settings in config.all_brokers.items()
        ]
        for connection in connections:
            stack.callback(connection.close)
        start_time, has_connected = time.monotonic(), False
        with contextlib.suppress(KeyboardInterrupt):
            while (elapsed := time.monotonic() - start_time) < duration_seconds:
                transport.poll(connections, min(duration_seconds - elapsed, 1.0))
                if not has_connected and any(connection.online for connection in connections):
                    has_connected = True
                    print(_START_MESSAGE, flush=True)
                has_failed = all(connection.error for connection in connections)
                if not has_connected and has_failed and elapsed > _CONNECT_TIMEOUT_SECONDS:
                    break
                for connection in connections:
                    for incoming in connection.pop_messages():
                        message = Message(
                            topic=incoming.topic,
                            payload=bytes(incoming.payload),
                            received_time=time.time(),
                            retained=incoming.retain,
                        )
                        yield connection.name, message
                    connection.acknowledge_messages()
        if not has_connected:
            error = connections[0].error or "no response"
            raise FieldcastError(f"{config.broker.url}: {error}. Set the broker with --broker.")


def _open_recording(path: Path) -> TextIO:
    """Open `path` for appending, line-buffered so that a kill loses no message."""
    try:
        is_truncated = False
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as existing:
                if not existing.readline(4096).startswith(b'{"time"'):
                    raise FieldcastError(
                        f"--record {path} is not a recording. Choose another path."
                    )
                existing.seek(-1, os.SEEK_END)
                is_truncated = existing.read() != b"\n"
        recording = path.open("a", buffering=1, encoding="ascii")
        if is_truncated:
            recording.write("\n")
        return recording
    except OSError as error:
        raise FieldcastError(f"--record {path}: {error.strerror or error}.") from None


def _record_message(recording: TextIO, broker: str, message: Message) -> None:
    if (redacted := redact_message(message.topic, message.payload)) is None:
        topic = sanitize_text(message.topic)
        print(f"Not recorded, because it may contain a password: {topic}", file=sys.stderr)
        return
    topic, payload = redacted
    line = RecordingLine(
        time=message.received_time,
        topic=topic,
        payload=payload,
        retained=message.retained,
        broker=None if broker == MAIN_BROKER else broker,
    )
    recording.write(format_line(line) + "\n")


def _format_result(result: ScanResult, received_time: float) -> str:
    lines = ["", f"{format_timestamp(received_time)}  {result.title}"]
    for value in result.preview.values:
        line = f"  {value.quantity.key:<20}{value.value:>10.6g} {value.quantity.unit:<6}"
        if value.label:
            line += f"[{value.label}]"
        if abs(value.time - received_time) > _MAX_UNMARKED_AGE_SECONDS:
            line += f" at {format_timestamp(value.time)}"
        lines.append(line.rstrip())
    lines += (f"  - {note}" for note in result.preview.notes)
    if result.new_device:
        lines += ("", textwrap.indent(format_device_table(result.new_device), "    "))
    return "\n".join(lines)
