"""Each configuration in docs/sensors.md loads unchanged and decodes its messages."""

import re
from pathlib import Path

import pytest
from paho.mqtt.client import topic_matches_sub

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, QUANTITY_SPECS
from tests.edge.sources.examples import (
    NOW,
    build_router,
    get_example_message,
    get_stored_values,
    make_message,
)

PAGE = (Path(__file__).parents[3] / "docs" / "sensors.md").read_text("utf-8")
CONFIGS_BY_HEADING = dict(re.findall(r"### ([^\n]+)\n[^#]*?```toml\n(.*?)```", PAGE, re.DOTALL))

LOGGER_PAYLOAD = {
    "meta": {"measured": NOW - 86_400},
    "probes": [{"vwc": 21}, {"vwc": 30}],
    "tips": 50,
}

# Heading -> messages, and a subset of the values that each station then has.
CASES = {
    "ChirpStack": (
        [
            get_example_message(f"chirpstack-{name}")
            for name in ("lse01-numbers", "s2120-nested", "em500-history")
        ],
        {"north": {"soil_moisture": 0.2735}, "mast": {"pressure": 987.3, "rain_counter": 312.42}},
    ),
    "The Things Stack": (
        [get_example_message("tts-s2105"), get_example_message("tts-lse01-unit-strings")],
        {"south": {"soil_moisture": 0.336}},
    ),
    "Ecowitt": (
        [get_example_message("ecowitt-ws90-soil")],
        {
            "mast": {"air_temperature": 29, "rain_counter": 480.8982},
            "north": {"soil_moisture_index": 41, "soil_temperature": 22},
            "south": {"soil_moisture_index": 58},
        },
    ),
    "ecowitt2mqtt": (
        [get_example_message("ecowitt2mqtt-metric")],
        {"garden": {"wind_speed": 2.6028, "rain_counter": 1069.39, "soil_moisture_index": 41}},
    ),
    "rtl_433": (
        [
            get_example_message(f"rtl_433-{name}")
            for name in ("wh65", "wh65-heard-as-wh24", "wh51-unix-time")
        ],
        {"north": {"rain_counter": 609.6, "wind_speed": 2.04, "soil_moisture_index": 44}},
    ),
    "Tasmota": (
        [
            get_example_message(f"tasmota-{name}")
            for name in ("bme280-bh1750", "factory-zone", "analog-raw")
        ],
        {"garden": {"air_temperature": 23.4, "soil_temperature": 22.1, "soil_moisture_index": 52}},
    ),
    "ESPHome": (
        [get_example_message("esphome-soil-live"), get_example_message("esphome-irradiance-live")],
        {"bed2": {"soil_moisture_index": 46.5, "irradiance": 684}},
    ),
    "Zigbee2MQTT": (
        [get_example_message("zigbee2mqtt-cached")],
        {"bed3": {"soil_moisture_index": 62, "soil_temperature": 19}},
    ),
    "WeeWX": ([get_example_message("weewx-us-loop")], {"mast": {"rain": 0.254, "irradiance": 311}}),
    "OpenSprinkler": (
        [
            get_example_message(f"opensprinkler-{name}")
            for name in ("start", "stopped-early", "master-valve")
        ],
        {"north": {"irrigation_seconds": 312}},
    ),
    "Other valves": (
        [make_message("stat/drip/POWER", "ON"), make_message("stat/drip/POWER", "OFF", delay=600)],
        {"bed2": {"irrigation_seconds": 600}, "bed3": {"irrigation_seconds": 600}},
    ),
    "Any JSON": (
        [
            make_message("sensors/loggers", LOGGER_PAYLOAD | {"serial": "L7"}),
            make_message("sensors/loggers", LOGGER_PAYLOAD | {"serial": "L8", "tips": 999}),
        ],
        {
            "shallow": {"soil_moisture": 0.21},
            "deep": {"soil_moisture": 0.3},
            "logger": {"rain_counter": 10},
        },
    ),
    "A bare number": (
        [make_message("sensors/shed/adc/3", "2.0")],
        {"well": {"soil_moisture": 0.35}},
    ),
}


def test_every_documented_config_has_a_case():
    assert CONFIGS_BY_HEADING.keys() == CASES.keys()
    assert len(CONFIGS_BY_HEADING) == PAGE.count("```toml")


@pytest.mark.parametrize("heading", CASES)
def test_documented_config_stores_expected_values(heading):
    messages, expected = CASES[heading]
    router = build_router(CONFIGS_BY_HEADING[heading])
    broker = "ttn" if "[brokers.ttn]" in CONFIGS_BY_HEADING[heading] else MAIN_BROKER
    filters = router.get_topic_filters(broker)
    values_by_station = {}
    for message in messages:
        assert sum(topic_matches_sub(topic_filter, message.topic) for topic_filter in filters) == 1
        for station, values in get_stored_values(router.decode_message(broker, message)).items():
            values_by_station.setdefault(station, {}).update(values)
    assert values_by_station.keys() == expected.keys()
    for station, values in expected.items():
        assert values.items() <= values_by_station[station].items()


@pytest.mark.parametrize("quantity", QUANTITY_BY_KEY.values(), ids=lambda quantity: quantity.key)
def test_documented_range_matches_spec(quantity):
    spec = QUANTITY_SPECS[quantity]
    row = next(line for line in PAGE.splitlines() if re.match(rf"\|[^|]*`{quantity.key}`", line))
    assert f"| {spec.minimum:.0f} to {spec.maximum:.0f} |" in row
