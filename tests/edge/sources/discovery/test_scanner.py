"""Device discovery, and the tables that it generates."""

import pytest

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.sources.discovery.scanner import DeviceScanner
from tests.edge.sources.examples import (
    EXAMPLES,
    build_router,
    decode_messages,
    get_example_message,
    get_stored_values,
    make_message,
)

EXAMPLES_WITH_VALUES = {name: example for name, example in EXAMPLES.items() if example["expect"]}


@pytest.mark.parametrize("name", EXAMPLES_WITH_VALUES)
def test_generated_table_stores_expected_values(name):
    example = EXAMPLES[name]
    site = f'[site]\ntimezone = "{example["timezone"]}"\n'
    scanner = DeviceScanner(parse_config(site))
    scanner.scan_message(MAIN_BROKER, get_example_message(name))
    (table,) = scanner.format_device_tables()
    assert "0123456789ABCDEF" not in table
    (decoded,) = decode_messages(site + table, get_example_message(name))
    values = {
        (quantity.key, round(value, 3))
        for reading in decoded.readings
        for quantity, value in reading.values.items()
    }
    values |= {("irrigation_seconds", report.seconds) for report in decoded.valve_reports}
    expected = {(line["quantity"], round(line["value"], 3)) for line in example["expect"]}
    if name == "ecowitt-two-gauges":
        expected -= {("rain_rate", 1.194), ("rain_counter", 480.898)}
    assert values == expected


def test_generated_tables_load_together():
    scanner = DeviceScanner(parse_config(""))
    for name in EXAMPLES:
        scanner.scan_message(MAIN_BROKER, get_example_message(name))
    router = build_router("\n".join(scanner.format_device_tables()))
    assert get_stored_values(
        router.decode_message(MAIN_BROKER, get_example_message("esphome-irradiance-live"))
    ) == {"bed2": {"irradiance": 684}}
    assert sum('"weewx"' in table for table in scanner.format_device_tables()) == 1


def test_configured_device_is_labelled_by_station_and_gets_no_table():
    scanner = DeviceScanner(
        parse_config('[devices]\nnorth = { source = "chirpstack", id = "node-1" }')
    )
    result = scanner.scan_message(MAIN_BROKER, get_example_message("chirpstack-lse01-numbers"))
    assert {value.label for value in result.preview.values} == {"north"}
    assert scanner.format_device_tables() == []


def test_non_sensor_messages_are_ignored():
    scanner = DeviceScanner(parse_config(""))
    messages = [
        get_example_message("esphome-offline"),
        get_example_message("chirpstack-status"),
        make_message("fieldcast/north/moisture", {"p50": [0.2]}),
        make_message("zigbee2mqtt/bridge/state", {"state": "online"}),
        make_message("tele/a/STATE", {"Heap": 25}),
        make_message("doorbell", "pressed"),
    ]
    assert [scanner.scan_message(MAIN_BROKER, message) for message in messages] == [None] * len(
        messages
    )


def test_untrusted_text_is_escaped_for_terminal_and_toml():
    key, topic = 'lux"\n[broker]\nurl="x\x1b[2J\x7f\U0001f331', 'a"b\\c/\U0001f331'
    scanner = DeviceScanner(parse_config(""))
    result = scanner.scan_message(MAIN_BROKER, make_message(topic, {key: 5}))
    (table,) = scanner.format_device_tables()
    assert all(
        text.isprintable() for text in (result.title, *result.preview.notes, *table.split("\n"))
    )
    (device,) = parse_config(table).devices.values()
    assert (device.topic, device.fields[0].path) == (topic, key)


def test_generated_tables_give_probes_the_weather():
    scanner = DeviceScanner(parse_config(""))
    for name in ("ecowitt-ws90-soil", "chirpstack-lse01-numbers"):
        scanner.scan_message(MAIN_BROKER, get_example_message(name))
    text = "\n".join(scanner.format_device_tables())
    weather_sources = {
        name: table.weather_from for name, table in parse_config(text).stations.items()
    }
    stations = ["02005e100201_1", "02005e100201_2", "node-1"]
    assert weather_sources == dict.fromkeys(stations, "02005e100201")
    assert build_router(text).get_warnings() == []
