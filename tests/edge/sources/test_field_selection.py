"""Channels, `fields` and calibrations."""

import pytest

from tests.edge.sources.examples import (
    ECOWITT,
    TASMOTA,
    decode_messages,
    format_devices,
    get_example_message,
    get_rejection_causes,
    get_stored_values,
    make_message,
)


def test_other_channel_does_not_replace_failed_probe():
    without_channel_1 = get_example_message("ecowitt-ws90-soil", ("soilmoisture1=41&", ""))
    first, second = decode_messages(
        format_devices(a=ECOWITT), get_example_message("ecowitt-ws90-soil"), without_channel_1
    )
    assert get_stored_values(first)["a"]["soil_moisture_index"] == 41
    assert "channels = { 2 =" in first.rejections[0].detail
    assert "soil_moisture_index" not in get_stored_values(second)["a"]
    assert second.rejections == ()


def test_index_requires_calibration_to_become_volumetric():
    keys = 'source = "zigbee2mqtt", id = "garden/cached probe", fields = '
    keys += '[{{ path = "soil_moisture", quantity = "soil_moisture", unit = "%" {} }}]'
    (uncalibrated,) = decode_messages(
        format_devices(a=keys.format("")), get_example_message("zigbee2mqtt-cached")
    )
    assert (get_stored_values(uncalibrated), get_rejection_causes(uncalibrated)) == (
        {"a": {"soil_temperature": 19}},
        ["needs configuration"],
    )
    (decoded,) = decode_messages(
        format_devices(a=keys.format(", calibration = [[0, 5], [100, 45]]")),
        get_example_message("zigbee2mqtt-cached"),
    )
    assert get_stored_values(decoded) == {"a": {"soil_moisture": 0.298, "soil_temperature": 19}}


@pytest.mark.parametrize(
    ("raw_value", "expected"), [("850", 0), ("400", 100), ("0", None), ("1023", None)]
)
def test_calibration_clips_near_limits_and_rejects_disconnected_probe(raw_value, expected):
    field = '{ quantity = "soil_moisture_index", calibration = [[820, 0], [420, 100]] }'
    (decoded,) = decode_messages(
        format_devices(a=f'source = "json", topic = "t", fields = [{field}]'),
        make_message("t", raw_value),
    )
    assert get_stored_values(decoded).get("a", {}).get("soil_moisture_index") == expected


def test_guessed_field_is_not_stored():
    (decoded,) = decode_messages(
        format_devices(a=TASMOTA), get_example_message("tasmota-factory-zone")
    )
    assert (decoded.readings, get_rejection_causes(decoded)) == ((), ["needs configuration"])


def test_mapped_field_defaults_to_unit_of_message():
    field = '{ path = "DS18B20.Temperature", quantity = "soil_temperature" }'
    fahrenheit = get_example_message("tasmota-factory-zone", ("22.1", "50"), ('"C"', '"F"'))
    (decoded,) = decode_messages(format_devices(a=f"{TASMOTA}, fields = [{field}]"), fahrenheit)
    assert get_stored_values(decoded) == {"a": {"soil_temperature": 10}}


def test_missing_path_is_reported():
    config = format_devices(
        a='source = "json", topic = "t", fields = [{ path = "rn", quantity = "rain" }]'
    )
    assert '"rn"' in decode_messages(config, make_message("t", {"rain": 1}))[0].rejections[0].detail


def test_json_device_without_fields_is_native_reading():
    config = format_devices(bed='source = "json", topic = "garden/bed1/readings"')
    (decoded,) = decode_messages(config, get_example_message("json-offset-time"))
    assert get_stored_values(decoded) == {"bed": {"soil_moisture": 0.274, "soil_temperature": 11.6}}
