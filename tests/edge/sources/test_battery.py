"""Battery units and thresholds."""

import pytest

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.sources.battery import find_battery_problem
from tests.edge.sources.examples import (
    ECOWITT,
    LSE01,
    decode_messages,
    format_devices,
    get_example_message,
    make_message,
)

CONFIG = format_devices(dragino=LSE01, mast=ECOWITT + ', channels = { 1 = "wh51" }')


@pytest.mark.parametrize(
    ("station", "level", "is_low"),
    [
        ("dragino", "2.6 V", True),
        ("dragino", "3.312 V", False),
        ("dragino", "1.5 V", True),
        ("wh51", "1 V", True),
        ("wh51", "1.5 V", False),
        ("mast", "2.6 V", False),
        ("mast", "low", True),
        ("mast", "ok", False),
        ("native", "3.6", False),
        ("native", "2.5", True),
        ("native", "2500", True),
        ("native", "12.6", False),
        ("native", "11.2", True),
        ("native", "10", True),
        ("native", "80 %", False),
    ],
)
def test_threshold_depends_on_battery_type(station, level, is_low):
    assert (find_battery_problem(parse_config(CONFIG), station, level) is not None) == is_low


@pytest.mark.parametrize(("value", "expected"), [("3.6", "3.6 V"), ("90.0", "90 %")])
def test_lorawan_battery_unit_is_inferred(value, expected):
    message = get_example_message(
        "chirpstack-lse01-numbers", ('"BatV":3.312', f'"battery":{value}')
    )
    assert decode_messages(CONFIG, message)[0].battery_levels == (("dragino", expected),)


def test_low_battery_has_priority_among_a_stations_sensors():
    payload = "tempf=50&soilmoisture1=40&soilbatt1=1.6&tf_batt1=1.1&wh90batt=3.1"
    (decoded,) = decode_messages(CONFIG, make_message("ecowitt/02005E100201", payload))
    assert dict(decoded.battery_levels) == {"mast": "3.1 V", "wh51": "1.1 V"}
