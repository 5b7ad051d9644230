"""Keys whose meaning depends on the Zigbee device."""

import pytest

from tests.edge.sources.examples import (
    decode_messages,
    format_devices,
    get_stored_values,
    make_message,
)


def decode_states(*states):
    config = format_devices(a='source = "zigbee2mqtt", id = "a"')
    messages = (make_message("zigbee2mqtt/a", state) for state in states)
    return get_stored_values(decode_messages(config, *messages)[-1])["a"]


@pytest.mark.parametrize(
    "state",
    [
        {"soil_moisture": 31.5, "humidity": 31.5, "temperature": 14},
        {"humidity": 31.5, "temperature": 14, "fertility": "normal"},
        {"moisture": 31.5, "probe_temperature": 14},
    ],
)
def test_soil_values_under_other_keys_are_stored_as_soil(state):
    assert decode_states(state) == {"soil_moisture_index": 31.5, "soil_temperature": 14}


def test_real_hygrometer_may_equal_moisture_by_chance():
    states = [{"soil_moisture": 55, "humidity": value, "temperature": 20} for value in (53, 55)]
    assert decode_states(*states) == {
        "soil_moisture_index": 55,
        "air_temperature": 20,
        "relative_humidity": 55,
    }
