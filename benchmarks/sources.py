"""CPU time to decode one message of each source, compared with the standard library's parser.

python -m benchmarks.sources
"""

import json
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import parse_qsl

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Message, Reading
from fieldcast_edge.core.util.payloads import MAX_PAYLOAD_BYTES
from fieldcast_edge.sources.discovery.scanner import DeviceScanner
from fieldcast_edge.sources.router import MessageRouter
from tests.edge.sources.examples import BERLIN_SITE, NOW, get_example_message, make_message

NATIVE_READING = {
    "time": "2026-07-14T10:20:00Z",
    "soil_moisture": 0.231,
    "soil_temperature": 14.2,
    "air_temperature": 19.5,
    "irradiance": 612.0,
    "rain": 0,
}
MESSAGES = {
    "native": make_message("fieldcast/north/reading", NATIVE_READING),
    "chirpstack": get_example_message("chirpstack-s2120-nested"),
    "tts": get_example_message("tts-lse01-unit-strings"),
    "ecowitt": get_example_message("ecowitt-ws90-soil"),
    "ecowitt2mqtt": get_example_message("ecowitt2mqtt-metric"),
    "rtl_433": get_example_message("rtl_433-wh65"),
    "tasmota": get_example_message("tasmota-bme280-bh1750"),
    "esphome": get_example_message("esphome-soil-live"),
    "zigbee2mqtt": get_example_message("zigbee2mqtt-cached"),
    "weewx": get_example_message("weewx-us-loop"),
    "opensprinkler": get_example_message("opensprinkler-start"),
    "json": make_message("garden/bed", {"node": {"soil_temp": 14.2, "vwc": 23.1}}),
}
CALLS_PER_BATCH = 20


def measure_microseconds(function: Callable[[], object]) -> float:
    """Return the CPU time per call, as the minimum of five rounds of about 30 ms."""
    durations = []
    for _ in range(5):
        start_time, call_count = time.process_time(), 0
        while (elapsed := time.process_time() - start_time) < 0.03:
            for _ in range(CALLS_PER_BATCH):
                function()
            call_count += CALLS_PER_BATCH
        durations.append(elapsed / call_count * 1e6)
    return min(durations)


def measure_decoding(router: MessageRouter, message: Message) -> float:
    """Return the microseconds of CPU time to decode `message`."""
    return measure_microseconds(partial(router.decode_message, MAIN_BROKER, message))


def build_router(message: Message, other_device_count: int = 0) -> MessageRouter:
    """Build a router with the table that `listen` generates for `message`, and other devices."""
    scanner = DeviceScanner(parse_config(BERLIN_SITE))
    scanner.scan_message(MAIN_BROKER, message)
    sources = ("chirpstack", "tasmota", "zigbee2mqtt", "ecowitt")
    other_tables = (
        f'[devices.d{index}]\nsource = "{sources[index % len(sources)]}"\nid = "{index:016x}"'
        for index in range(other_device_count)
    )
    tables = [BERLIN_SITE, *scanner.format_device_tables(), *other_tables]
    return MessageRouter(parse_config("\n".join(tables)))


def pad_message(message: Message, size: int) -> Message:
    """Add unknown keys until the payload has about `size` bytes."""
    key_count = (size - len(message.payload)) // 12
    if message.payload.startswith(b"{"):
        padding = b"".join(b'"k%05d":1.5,' % index for index in range(key_count * 12 // 13))
        payload = b"{" + padding + message.payload[1:]
    elif b"&" in message.payload:
        payload = b"".join(b"k%06d=1.5&" % index for index in range(key_count)) + message.payload
    else:
        payload = message.payload.ljust(size)
    return Message(message.topic, payload, message.received_time)


def main() -> None:
    print("| source | bytes | µs | × parsing alone | among 5,000 devices | 10 × size | 64 KiB |")
    print("|---|---|---|---|---|---|---|")
    for name, message in MESSAGES.items():
        router, size = build_router(message), len(message.payload)
        decoded = router.decode_message(MAIN_BROKER, message)
        assert decoded.readings or decoded.valve_reports, name
        parser = parse_qsl if name == "ecowitt" else json.loads
        baseline_us = measure_microseconds(partial(parser, message.payload))
        single_device_us = measure_decoding(router, message)
        many_devices_us = measure_decoding(build_router(message, 5000), message)
        tenfold_size_us = measure_decoding(router, pad_message(message, 10 * size))
        max_size_us = measure_decoding(router, pad_message(message, MAX_PAYLOAD_BYTES))
        print(
            f"| {name} | {size} | {single_device_us:.1f} | {single_device_us / baseline_us:.1f} "
            f"| {many_devices_us:.1f} | {tenfold_size_us:.0f} | {max_size_us:.0f} |"
        )
    start_time = time.process_time()
    build_router(MESSAGES["native"], 5000).get_topic_filters(MAIN_BROKER)
    print(f"\nLoading 5,000 devices: {time.process_time() - start_time:.2f} s")
    values = {Quantity.SOIL_MOISTURE: 0.2, Quantity.AIR_TEMPERATURE: 9.0, Quantity.RAIN: 0.0}
    for reading_count in (1, 12, 120):
        readings = [Reading("north", NOW + index, values) for index in range(reading_count)]
        duration_us = measure_microseconds(partial(aggregate_hour, readings, AggregationState()))
        print(f"Aggregating an hour of {reading_count} readings: {duration_us:.1f} µs")


if __name__ == "__main__":
    main()
