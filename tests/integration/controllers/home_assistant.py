"""A real Home Assistant, run by its own Python: MQTT, the blueprint, and no web server.

    python home_assistant.py DIRECTORY BROKER_PORT

It publishes its sensors' states on `seen/states`, and each run of the blueprint on `seen/run`.
A message on `set/<entity>` sets that entity's state.
"""

import asyncio
import json
import logging
import shutil
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components import mqtt
from homeassistant.helpers import device_registry, entity_registry
from homeassistant.setup import async_setup_component

BLUEPRINT = Path(__file__).parents[3] / "deploy/controllers/home-assistant-blueprint.yaml"


def make_automation(zone, helper, **extra_inputs):
    run = {"action": "mqtt.publish", "data": {"topic": "seen/run", "payload": "{{ seconds }}"}}
    inputs = {"topic": f"fieldcast/{zone}/advice", "last_id": helper, "timed_run": [run]}
    inputs |= extra_inputs
    return {"id": zone, "use_blueprint": {"path": "fieldcast.yaml", "input": inputs}}


def get_sensor_states(hass):
    entities, devices = entity_registry.async_get(hass), device_registry.async_get(hass)
    return {
        state.entity_id: {
            "state": state.state,
            "device": devices.async_get(entities.async_get(state.entity_id).device_id).name,
            **state.attributes,
        }
        for state in hass.states.async_all("sensor")
    }


async def main(directory, port):
    (directory / "blueprints/automation").mkdir(parents=True)
    shutil.copy(BLUEPRINT, directory / "blueprints/automation/fieldcast.yaml")
    (directory / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(directory))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components.update(["http", "file_upload"])
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        options={},
        source="user",
        version=mqtt.CONFIG_ENTRY_VERSION,
        minor_version=mqtt.CONFIG_ENTRY_MINOR_VERSION,
        unique_id=None,
        discovery_keys={},
        subentries_data=(),
    )
    await hass.config_entries.async_add(entry)
    config = {
        "homeassistant": {},
        "input_text": {"last_id": {}, "too_short": {"max": 3}, "guarded_id": {}},
        "automation": [
            make_automation("orchard", "input_text.last_id"),
            make_automation("lawn", "input_text.too_short"),
            make_automation(
                "guarded",
                "input_text.guarded_id",
                longest_run=600,
                must_be_off=["binary_sensor.rain"],
                must_be_on=["switch.enabled"],
            ),
        ],
    }
    for domain in config:
        assert await async_setup_component(hass, domain, config)
    await hass.async_start()

    @core.callback
    def set_state(message):
        hass.states.async_set(message.topic.removeprefix("set/"), message.payload)

    await mqtt.async_subscribe(hass, "set/+", set_state)
    while True:
        await asyncio.sleep(0.3)
        if mqtt.is_connected(hass):
            await mqtt.async_publish(hass, "seen/states", json.dumps(get_sensor_states(hass)))


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2])))
