"""`fieldcast-edge decode`: show the values in one MQTT payload, read from standard input."""

import argparse
import json
import sys
import time
from datetime import tzinfo
from pathlib import Path

from fieldcast_edge import config_file
from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import format_timestamp, load_timezone
from fieldcast_edge.core.util.payloads import MAX_PAYLOAD_BYTES
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.sources.discovery.preview import (
    NO_QUANTITY_NOTE,
    Preview,
    preview_decoded_message,
    preview_message,
)
from fieldcast_edge.sources.parse_result import ParserContext
from fieldcast_edge.sources.router import MessageRouter
from fieldcast_edge.sources.timestamps import parse_unix_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "source", choices=SOURCE_TYPES, metavar="SOURCE", help=", ".join(SOURCE_TYPES)
    )
    parser.add_argument("--topic", required=True, help="the message's topic")
    parser.add_argument(
        "--timezone", metavar="ZONE", help="for timestamps without a UTC offset (default: UTC)"
    )
    parser.add_argument("--received-at", metavar="TIME", help="the receive time (default: now)")
    parser.add_argument("--retained", action="store_true", help="set the message's retain flag")
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="show what this gateway.toml would store"
    )


def run(args: argparse.Namespace) -> int:
    """Print one JSON line per value on stdout, and notes on stderr. Return the exit status."""
    timezone = load_timezone(args.timezone or "UTC", "--timezone")
    received_time = _parse_received_time(args.received_at, timezone)
    if sys.stdin.isatty():
        print("Paste the payload, then press Ctrl-D.", file=sys.stderr)
    message = Message(
        topic=args.topic,
        payload=sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1),
        received_time=received_time,
        retained=args.retained,
    )
    if args.config:
        preview = _preview_with_config(args.source, message, args.config)
    else:
        preview = _preview_without_config(args.source, message, timezone)
    for value in preview.values:
        fields = {
            "quantity": value.quantity.key,
            "value": value.value,
            "unit": value.quantity.unit,
            "time": format_timestamp(value.time),
        }
        print(json.dumps(fields | {"station": value.label} if args.config else fields))
    for note in preview.notes:
        print(note, file=sys.stderr)
    return 0


def _parse_received_time(text: str | None, timezone: tzinfo) -> float:
    received_time = parse_unix_seconds(text, timezone, 0) if text else time.time()
    if received_time is None or not 0 <= received_time < 1e11:
        raise FieldcastError(f"--received-at: {text!r} is not a time such as 2027-05-01T10:00:00Z.")
    return received_time


def _preview_with_config(source: str, message: Message, config_path: Path) -> Preview:
    config = config_file.load(config_path)
    brokers = (device.broker for device in config.devices.values() if device.source == source)
    decoded = MessageRouter(config).decode_message(next(brokers, MAIN_BROKER), message)
    preview = preview_decoded_message(decoded)
    if not (preview.values or preview.notes):
        preview.notes.append(f"no device in {config_path} takes a value from this message")
    return preview


def _preview_without_config(source: str, message: Message, timezone: tzinfo) -> Preview:
    preview = preview_message(source, message, ParserContext(timezone))
    settings = preview.result.inferred_settings if preview.result else {}
    if preview.values and "units" in settings:
        preview.notes.append(f"read as {settings['units']} units")
    if not (preview.values or preview.notes):
        preview.notes.append(NO_QUANTITY_NOTE)
    return preview
