"""tests/integration/controllers checks the same payloads with Home Assistant itself."""

import json
import re

from fieldcast_edge.services.outputs.home_assistant_entities import (
    StationSensors,
    build_components,
    get_discovery_topic,
)
from tests.support.zones import HOUR, ORCHARD, START, parse_config

CONFIG = "[outputs]\nhome_assistant = true\n" + ORCHARD
DISCOVERY_TOPIC = "homeassistant/device/fieldcast_north/config"
STATE_TOPIC = "fieldcast/_gateway/main/home_assistant/north"


def get_state(gateway):
    return next(json.loads(m.payload) for m in gateway.messages[::-1] if m.topic == STATE_TOPIC)


def test_start_and_birth_message_publish_discovery_then_state(start_gateway):
    gateway = start_gateway(CONFIG)
    gateway.advance(10)
    gateway.publish("homeassistant/status", b"online")
    gateway.advance(10)
    published = [
        (message.time - START, message.topic, message.retained)
        for message in gateway.messages
        if message.topic in (DISCOVERY_TOPIC, STATE_TOPIC)
    ]
    assert published == [
        (0, DISCOVERY_TOPIC, True),
        (0, STATE_TOPIC, False),
        (3, STATE_TOPIC, False),
        (10, DISCOVERY_TOPIC, True),
        (10, STATE_TOPIC, False),
        (13, STATE_TOPIC, False),
    ]


def test_stale_probe_has_null_values(start_gateway):
    gateway = start_gateway(CONFIG, drying=(0.001, 0.001))
    gateway.send_reading(0.3)
    state = get_state(gateway)
    assert (state["moisture"], state["moisture_24h"], state["moisture_72h"]) == (30, 27.6, 22.8)
    gateway.advance(4 * HOUR)
    state = get_state(gateway)
    assert (state["health"], state["moisture"], state["moisture_24h"]) == ("stale", None, None)


def test_every_sensor_expires():
    sensors = build_components(
        parse_config(CONFIG), "north", StationSensors("m3/m3", True)
    ).values()
    assert {sensor["expire_after"] for sensor in sensors} == {300, 900}


def test_names_that_differ_only_in_invalid_id_characters_stay_distinct():
    config = parse_config(CONFIG)
    topics = {get_discovery_topic(config, name) for name in ("a b", "a.b", "a_b", "aüb")}
    assert len(topics) == 4
    for topic in topics:
        assert re.fullmatch(r"homeassistant/device/[\w-]+/config", topic, re.ASCII)


def get_components(gateway, device_id):
    topic = f"homeassistant/device/fieldcast_{device_id}/config"
    payload = next(json.loads(m.payload) for m in gateway.messages[::-1] if m.topic == topic)
    return {key: entity for key, entity in payload["components"].items() if "unique_id" in entity}


def test_station_gets_only_the_sensors_that_it_has(start_gateway):
    gateway = start_gateway(CONFIG + '[stations.north]\nweather_from = "mast"')
    gateway.send_reading(station="mast", irradiance=300)
    gateway.send_reading(station="index", soil_moisture_index=36)
    gateway.send_reading(soil_tension=30)
    gateway.advance(10)
    assert get_components(gateway, "mast").keys() == {"irradiance", "irradiance_24h", "health"}
    assert get_components(gateway, "index")["moisture"]["name"] == "Soil moisture index"
    components = get_components(gateway, "north")
    assert "irradiance" not in components
    assert (components["moisture"]["unit_of_measurement"], get_state(gateway)["moisture"]) == (
        "kPa",
        30,
    )


def test_gateway_device_lists_problems(start_gateway):
    gateway = start_gateway(CONFIG)
    gateway.send_reading(0.3, battery=2.5)
    gateway.advance(60)
    topic = get_components(gateway, "_gateway_main")["problems"]["state_topic"]
    state = next(json.loads(m.payload) for m in gateway.messages[::-1] if m.topic == topic)
    assert "battery_low" in [problem["code"] for problem in state["problem_details"]]
    assert state["count"] == len(state["problems"])


def test_buttons_send_valid_commands(start_gateway):
    gateway = start_gateway("[gateway]\nmqtt_commands = true\n" + CONFIG)
    gateway.send_reading(0.25)
    gateway.advance(10)
    components = get_components(gateway, "north").values()
    buttons = [entity for entity in components if entity["platform"] == "button"]
    is_paused = []
    for button in buttons:
        gateway.publish(button["command_topic"], button["payload_press"].encode())
        is_paused.append(gateway.advance(61)["cause"] == "paused")
    assert is_paused == [True, True, False, False]
    assert gateway.advice["depletion_mm"] == 0
