"""Synthetic messages in each device's format, and helpers that decode them."""

import contextlib
import io
import json
import sys
from datetime import datetime
from pathlib import Path
from unittest import mock

from fieldcast_edge.cli.main import main
from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.readings import Message
from fieldcast_edge.sources.router import MessageRouter

NOW = 1_784_024_400.0  # 2026-07-14T10:20:00Z
BERLIN_SITE = '[site]\ntimezone = "Europe/Berlin"\n'
ORCHARD_ZONE = '[zones.orchard]\nprobes = [{ station = "north" }, { station = "south" }]\n'

# The keys that select the device of some examples, for `format_devices`.
LSE01 = 'source = "chirpstack", id = "02005E1000000001"'
S2120 = 'source = "chirpstack", id = "node-3"'
ECOWITT = 'source = "ecowitt", id = "02005E100201"'
TASMOTA = 'source = "tasmota", id = "garden-node"'

_LINES = Path(__file__).with_name("messages.jsonl").read_text("utf-8").splitlines()
EXAMPLES = {example["id"]: example for example in map(json.loads, _LINES)}

# Native readings, each with the cause of its rejection.
INVALID_PAYLOADS = {
    "truncated": (b'{"soil_moisture":0.2', "unreadable"),
    "bad UTF-8": (b'{"soil_moisture":0.2,"\xff\xfe":1}', "unreadable"),
    "empty": (b"", "unreadable"),
    "an array": (b'[{"soil_moisture":0.2}]', "unreadable"),
    "no quantity": (b"{}", "no values"),
    "1 MB of binary data": (bytes(range(256)) * 4096, "too large"),
    "valid, 1 MB": (b'{"soil_moisture":0.2' + b" " * 2**20 + b"}", "too large"),
    "NaN": (b'{"soil_moisture":NaN}', "not a number"),
    "nan as text": (b'{"soil_moisture":"nan"}', "not a number"),
    "1e999": (b'{"soil_moisture":1e999}', "not a number"),
    "null": (b'{"soil_moisture":null}', "not a number"),
    "true": (b'{"soil_moisture":true}', "not a number"),
    "a decimal comma": (b'{"soil_moisture":"0,2"}', "not a number"),
    "400 digits": (b'{"soil_moisture":' + b"9" * 400 + b"}", "not a number"),
    "9,000 digits": (b'{"soil_moisture":' + b"9" * 9000 + b"}", "unreadable"),
    "1e999 as the time": (b'{"time":1e999,"soil_moisture":0.2}', "bad time"),
    "400 digits as the time": (b'{"soil_moisture":0.2,"time":' + b"9" * 400 + b"}", "bad time"),
    "an unset clock": (b'{"time":312,"soil_moisture":0.2}', "bad time"),
    "100 years ahead": (b'{"time":"2126-07-14T10:00:00Z","rain":1}', "time in the future"),
    "100,000 deep": (b'{"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too large"),
    "30,000 deep": (b'{"x":' + b"[" * 30_000 + b"]" * 30_000 + b"}", "nested too deep"),
    "33 deep": (b'{"rain":1,"x":' + b"[" * 32 + b"]" * 32 + b"}", "nested too deep"),
}


def get_example_message(example_id, *replacements, delay=0.0):
    """Return an example's message. `replacements` are (old, new) substrings of its payload."""
    example = EXAMPLES[example_id]
    payload = example["payload"]
    for old, new in replacements:
        assert old in payload
        payload = payload.replace(old, new)
    received_time = datetime.fromisoformat(example["received_at"]).timestamp() + delay
    return Message(example["topic"], payload.encode(), received_time, example["retained"])


def make_message(topic, payload, delay=0.0, **flags):
    """Return a message received `delay` seconds after NOW. `payload` is a dict, str or bytes."""
    text = json.dumps(payload) if isinstance(payload, dict) else payload
    return Message(topic, text.encode() if isinstance(text, str) else text, NOW + delay, **flags)


def format_devices(other_tables="", **keys_by_device):
    """Return a gateway.toml with one inline table per keyword argument."""
    lines = (f"{name} = {{ {keys} }}" for name, keys in keys_by_device.items())
    return "\n".join(["[devices]", *lines, other_tables])


def build_router(config_text=""):
    return MessageRouter(parse_config(config_text))


def decode_messages(config_text, *messages):
    """Decode the messages in order with one router."""
    router = build_router(config_text)
    return [router.decode_message(MAIN_BROKER, message) for message in messages]


def get_stored_values(decoded):
    """Return {station: {quantity key: value}}, rounded to four decimals."""
    values_by_station = {}
    for reading in decoded.readings:
        values = {quantity.key: round(value, 4) for quantity, value in reading.values.items()}
        values_by_station.setdefault(reading.station, {}).update(values)
    return values_by_station


def get_rejection_causes(decoded):
    return [rejection.cause for rejection in decoded.rejections]


def run_decode(source, topic, payload, *options):
    """Run `fieldcast-edge decode` in this process. Return its parsed lines and its stderr."""
    text = payload if isinstance(payload, str) else json.dumps(payload)
    if "--received-at" not in options:
        options += ("--received-at", "2026-07-14T10:20:01Z")
    with (
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()))),
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        exit_status = main(["decode", source, "--topic", topic, *options])
    assert exit_status == 0
    return [json.loads(line) for line in stdout.getvalue().splitlines()], stderr.getvalue()
