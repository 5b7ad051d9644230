"""A mutation fuzzer for the router, `decode` and `listen`. benchmarks/fuzz.py runs it longer."""

import json
import random
from math import isfinite, isinf
from zoneinfo import ZoneInfo

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import QUANTITY_SPECS
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.names import is_valid_name
from fieldcast_edge.core.util.payloads import RejectionCause
from fieldcast_edge.sources.discovery.preview import preview_message
from fieldcast_edge.sources.discovery.scanner import DeviceScanner
from fieldcast_edge.sources.parse_result import ParserContext
from fieldcast_edge.sources.timestamps import get_max_timestamp
from tests.edge.sources.examples import (
    BERLIN_SITE,
    EXAMPLES,
    build_router,
    get_example_message,
    make_message,
)

EXTRA_DEVICES = """
[devices.drip]
source = "valve"
topic = "valves/drip"
zone = "beds"
state = "state"
seconds = "run.seconds"
[devices.logger]
source = "json"
topic = "loggers"
match = { serial = 7 }
time = "meta.at"
fields = [
  { path = "probes.0", quantity = "soil_moisture", calibration = [[100, 0.1], [900, 0.5]] },
  { path = "probes.1", quantity = "rain", calibration = [[0, 0], [1, 0.2]] },
]
[zones.beds]
probes = [{ station = "bed" }]
"""
CORPUS = [(EXAMPLES[name]["source"], get_example_message(name)) for name in EXAMPLES]
CORPUS += [
    ("json", make_message("fieldcast/north/reading", message.payload))
    for source, message in CORPUS
    if source == "json"
]
CORPUS += [
    ("valve", make_message("valves/drip", {"state": "ON", "run": {"seconds": 60}})),
    ("valve", make_message("valves/drip", {"state": "OFF"})),
    (
        "json",
        make_message("loggers", {"serial": 7, "meta": {"at": 1_784_024_000}, "probes": [500, 2]}),
    ),
    ("rtl_433", make_message("rtl_433/shed/devices/Fineoffset-WS90/20481/rain_mm", "12.5")),
    ("chirpstack", get_example_message("chirpstack-lse01-numbers", ('"BatV"', '"DATALOG"'))),
]
BOUNDARY_VALUES = [
    *(None, True, False, 0, -0.0, -1, 1, 0.5, 1e-320, 1e11, 1e18, 1e308, -1e308, 10**400, 2**63),
    *(
        float("nan"),
        float("inf"),
        "",
        " ",
        "nan",
        "1e999",
        "1 K",
        "5 \x1b",
        "٣",
        "²",
        "\ud800",
        "#",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0001-01-01 00:00", "9999-12-31"),
    *("2026-03-29 02:30:00", "now", "\x1b[2J", "\n", "x" * 5000, "9" * 5000, "AAAA", "0000"),
    *([], {}, [[]], [None], [{}], {"": {}}, [[{"measurementId": 1e308, "measurementValue": []}]]),
]
SPECIAL_KEYS = [
    "",
    ".",
    "\x1b",
    "time",
    "history",
    "messages",
    "DATALOG",
    "s_flag",
    "a_error",
    "RG-15",
]
SPECIAL_KEYS += ["interval", "usUnits", "baromabs", "last_seen", "channel", "StatusSNS", "battery"]
# Dropped once the JSON record that it repeats has been received.
REDUNDANT_EXAMPLES = ("weewx-single-value",)


def generate_config():
    """Return a gateway.toml with the table that `listen` prints for each example."""
    scanner = DeviceScanner(parse_config(BERLIN_SITE))
    for name in EXAMPLES:
        scanner.scan_message(MAIN_BROKER, get_example_message(name))
    return "\n".join([BERLIN_SITE, *scanner.format_device_tables(), EXTRA_DEVICES])


def generate_message(rng):
    """Return the source of a corpus entry, and its message after one to three mutations."""
    source, original = rng.choice(CORPUS)
    topic, payload = original.topic, original.payload
    for _ in range(rng.randint(1, 3)):
        selector = rng.random()
        if selector < 0.65:
            payload = _mutate_value(payload, rng)
        elif selector < 0.9:
            payload = _mutate_bytes(payload, rng)
        elif selector < 0.95:
            payload = rng.choice(CORPUS)[1].payload
        else:
            topic = _mutate_bytes(topic.encode(), rng).decode(errors="replace")
    return source, Message(
        topic=topic,
        payload=payload,
        received_time=original.received_time + rng.choice([0, 0, 1, 3600, -86_400]),
        retained=rng.random() < 0.1,
        clock_trusted=rng.random() < 0.9,
    )


def _mutate_bytes(payload, rng):
    start = rng.randint(0, len(payload))
    end = start + rng.choice([0, 1, 1, 5, len(payload)])
    replacements = [b"", rng.randbytes(1), b"[" * 40, b'"', b"\\", b"-", b"e99", b"/", b"%"]
    return payload[:start] + rng.choice(replacements) + payload[end:]


def _mutate_value(payload, rng):
    """Replace one JSON value, form value or scalar, and sometimes its key."""
    value = rng.choice(BOUNDARY_VALUES)
    try:
        document = json.loads(payload)
    except ValueError:
        document = None
    if not (entries := list(_iter_entries(document))):
        form_fields = payload.split(b"&")
        index = rng.randrange(len(form_fields))
        key, separator, _ = form_fields[index].rpartition(b"=")
        form_fields[index] = key + separator + ascii(value).strip("'").encode()
        return b"&".join(form_fields)
    container, key = rng.choice(entries)
    if type(container) is dict and rng.random() < 0.25:
        value, key = rng.choice([value, container.pop(key)]), rng.choice(SPECIAL_KEYS)
    container[key] = value
    return json.dumps(document).encode()


def _iter_entries(node):
    """Yield (container, key or index) for every value in a JSON document."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _iter_entries(node[key])


class FuzzTarget:
    """The router, `decode` and `listen`, each of which keeps its state between messages."""

    def __init__(self):
        self.router = build_router(generate_config())
        self.scanner = DeviceScanner(parse_config(BERLIN_SITE))
        self.contexts = {name: ParserContext(ZoneInfo("Europe/Berlin")) for name in SOURCE_TYPES}
        self.aggregation_state = AggregationState()

    def check_message(self, source, message):
        """Assert the invariants for one message, and return the router's result."""
        decoded = self.router.decode_message(MAIN_BROKER, message)
        for reading in decoded.readings:
            assert is_valid_name(reading.station)
            assert reading.values
            assert 0 < reading.time <= get_max_timestamp(message)
            for quantity, value in reading.values.items():
                assert type(value) is float
                assert QUANTITY_SPECS[quantity].minimum <= value <= QUANTITY_SPECS[quantity].maximum
            row, self.aggregation_state = aggregate_hour([reading], self.aggregation_state, 10)
            assert not any(map(isinf, row))
        for report in decoded.valve_reports:
            assert isfinite(report.seconds)
            assert report.seconds >= 0
        for rejection in decoded.rejections:
            assert RejectionCause(rejection.cause) != RejectionCause.INTERNAL_ERROR

        texts = [rejection.detail for rejection in decoded.rejections]
        texts += [level for _, level in decoded.battery_levels]
        texts += preview_message(source, message, self.contexts[source]).notes
        if result := self.scanner.scan_message(MAIN_BROKER, message):
            texts += [result.title, *result.preview.notes]
        for text in texts:
            assert text.isprintable()
            assert len(text) < 4000
            assert "0123456789ABCDEF0123456789ABCDEF" not in text
        return decoded

    def check_recovery(self):
        """Assert that valid messages still decode, and that the generated tables load."""
        message = make_message("fieldcast/north/reading", {"rain": 1})
        assert self.router.decode_message(MAIN_BROKER, message).readings
        for name, example in EXAMPLES.items():
            if example["expect"]:
                message = get_example_message(name, delay=600)
                decoded = self.router.decode_message(MAIN_BROKER, message)
                assert decoded.readings or decoded.valve_reports or name in REDUNDANT_EXAMPLES, name
        build_router("\n".join(self.scanner.format_device_tables()))


def run_fuzzer(seed, message_count):
    """Check `message_count` mutated messages, and return how many still produced a reading."""
    rng, target, decoded_count = random.Random(seed), FuzzTarget(), 0
    for _ in range(message_count):
        source, message = generate_message(rng)
        try:
            decoded_count += bool(target.check_message(source, message).readings)
        except Exception as error:
            error.add_note(f"seed {seed}: {source} {message!r:.2000}")
            raise
    target.check_recovery()
    return decoded_count
