"""ecowitt2mqtt's unit systems and discovery mode."""

import pytest

from tests.edge.sources.examples import (
    decode_messages,
    format_devices,
    get_example_message,
    get_rejection_causes,
    get_stored_values,
    make_message,
)


def test_metric_message_is_rejected_under_imperial_config():
    config = format_devices(a='source = "ecowitt2mqtt", id = "garden-metric", units = "imperial"')
    (decoded,) = decode_messages(config, get_example_message("ecowitt2mqtt-metric"))
    assert (decoded.readings, get_rejection_causes(decoded)) == ((), ["wrong units"])
    assert 'units = "metric"' in decoded.rejections[0].detail


def test_discovery_mode_uses_one_counter_and_hides_passkey():
    config = format_devices(
        a='source = "ecowitt2mqtt", topic = "homeassistant/sensor/+/+/state", units = "metric"'
    )
    topic = "homeassistant/sensor/0123456789ABCDEF0123456789ABCDEF/{}/state".format
    values = [("totalrain", "900"), ("dailyrain", "6"), ("baromabs", "29.1"), ("temp", "50")]
    results = decode_messages(config, *(make_message(topic(key), value) for key, value in values))
    assert [get_stored_values(result) for result in results] == [
        {"a": {"rain_counter": 900}},
        {},
        {},
        {},
    ]
    assert "0123456789ABCDEF" not in repr(results)


@pytest.mark.parametrize(("lux_count", "quantity"), [(1, "irradiance"), (3, "illuminance")])
def test_lux_is_detected_after_three_messages_but_not_after_one(lux_count, quantity):
    config = format_devices(a='source = "ecowitt2mqtt", id = "g", units = "metric"')
    values = [50_000] * lux_count + [900]
    results = decode_messages(
        config, *(make_message("ecowitt2mqtt/g", {"solarradiation": value}) for value in values)
    )
    assert [get_stored_values(result) for result in results] == [{}] * lux_count + [
        {"a": {quantity: 900}}
    ]
