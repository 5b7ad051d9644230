"""Keys whose meaning depends on the device, decoded with the table that `listen` generates."""

import pytest

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.sources.discovery.scanner import DeviceScanner
from fieldcast_edge.sources.name_heuristics import infer_field_spec
from tests.edge.sources.examples import decode_messages, get_stored_values, make_message

RTL_433 = "rtl_433/shed/events"
BRESSER = {"model": "Bresser-6in1", "id": 1, "temperature_C": 9}
PROBE_VALUES = {"soil_moisture_index": 31.5, "soil_temperature": 10}


def decode_with_generated_table(topic, payload):
    message, scanner = make_message(topic, payload), DeviceScanner(parse_config(""))
    scanner.scan_message(MAIN_BROKER, message)
    return decode_messages("\n".join(scanner.format_device_tables()), message)[0]


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        (RTL_433, BRESSER | {"sensor_type": 1}, {"air_temperature": 9}),
        (RTL_433, BRESSER | {"sensor_type": 3}, {}),
        (RTL_433, BRESSER | {"sensor_type": 4, "humidity": 0}, {"soil_temperature": 9}),
        (RTL_433, {"model": "Baldr-HCS528ARF", "id": 1, "temperature_F": 70}, {}),
        ("zigbee2mqtt/a", {"soil_moisture": 31.5, "humidity": 32, "temperature": 10}, PROBE_VALUES),
        ("tele/a/SENSOR", {"SeeSoil": {"Moisture": 31.5, "Temperature": 10}}, PROBE_VALUES),
        ("ecowitt/AA", "PASSKEY=x&soilhum1=31.5&soiltemp1f=50", PROBE_VALUES),
    ],
)
def test_message_yields_expected_quantities(topic, payload, expected):
    values_by_station = get_stored_values(decode_with_generated_table(topic, payload))
    assert next(iter(values_by_station.values()), {}) == expected


@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        (RTL_433, BRESSER | {"battery": "LOW"}, "low"),
        ("ecowitt/AA", "PASSKEY=x&tempf=50&wh65batt=0&wh26batt=1", "low"),
        ("ecowitt/AA", "PASSKEY=x&tempf=50&wn20batt=2.2", "2.2 V"),
    ],
)
def test_message_yields_battery_level(topic, payload, expected):
    [(_, level)] = decode_with_generated_table(topic, payload).battery_levels
    assert level == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("strawberry_moisture", "soil_moisture_index"),
        ("moisture_raw", None),
        ("soil_water_content", "soil_moisture"),
        ("total_rainwater", "rain_counter"),
        ("drain_water_total", "flow_counter"),
        ("pump_flow_rate", "flow_rate"),
        ("pressure_tank", None),
        ("absolute_humidity", None),
        ("soil_moisture_threshold", None),
    ],
)
def test_sensor_name_implies_quantity(name, expected):
    quantity = infer_field_spec(name).quantity
    assert (None if quantity is None else quantity.key) == expected
