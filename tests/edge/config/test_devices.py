"""Errors in the `[devices]` tables."""

import re

import pytest

from fieldcast_edge.errors import FieldcastError
from tests.edge.sources.examples import (
    ECOWITT,
    LSE01,
    ORCHARD_ZONE,
    S2120,
    build_router,
    format_devices,
)


def format_field_config(keys):
    return format_devices(a=f'source = "json", topic = "t", fields = [{{ {keys} }}]')


def format_rain_device(quantity):
    return f'source = "json", topic = "t", station = "x", fields = [{{ quantity = "{quantity}" }}]'


# A substring of the expected error -> the configuration.
INVALID_CONFIGS = {
    '"chirpstack"': format_devices(a='source = "chripstack", id = "1"'),
    '"station"': format_devices(a=LSE01 + ', staton = "x"'),
    "id is missing": format_devices(a='source = "rtl_433"'),
    "topic is missing": format_devices(a='source = "json"'),
    "wildcard": format_devices(a='source = "tasmota", topic = "tele/+/SENSOR"'),
    "mix devices": format_devices(a='source = "json", topic = "garden/+/readings"'),
    "needs a path": format_devices(
        a='source = "esphome", id = "b", fields = [{ quantity = "rain" }]'
    ),
    "not an MQTT topic": format_devices(a='source = "json", topic = "a/#/b"'),
    "units must be": format_devices(a='source = "ecowitt2mqtt", id = "g"'),
    "needs a unit": format_devices(
        a=ECOWITT + ', fields = [{ path = "tempinf", quantity = "air_temperature" }]'
    ),
    "gauge is only for": format_devices(a=LSE01 + ', gauge = "piezo"'),
    "fields is missing": format_devices(a='source = "esphome", id = "bed"'),
    '"soil_moisture"': format_field_config('quantity = "soil_moistur"'),
    "mm, cm, m, in": format_field_config('quantity = "rain", unit = "litres"'),
    "two or more": format_field_config('quantity = "rain", calibration = [[1, 2]]'),
    "only rise": format_field_config('quantity = "rain", calibration = [[1, 2], [2, 5], [3, 4]]'),
    "'a/b' must be": format_devices(a=LSE01 + ', station = "a/b"'),
    "Europe/Berlin": format_devices(a=LSE01 + ', timezone = "Europe/Berln"'),
    '"ttn"': format_devices("[brokers.ttn]", a=LSE01 + ', broker = "tnn"'),
    '"orchard"': format_devices(
        ORCHARD_ZONE, a='source = "opensprinkler", zones = { 1 = "orchad" }'
    ),
    "already has a valve": format_devices(
        ORCHARD_ZONE, a='source = "opensprinkler", zones = { 1 = "orchard", 2 = "orchard" }'
    ),
    "could both supply soil_moisture": format_devices(a=LSE01, b=S2120 + ', station = "a"'),
    "both supply rain": format_devices(
        a=format_rain_device("rain"), b=format_rain_device("rain_counter")
    ),
    "two channels": format_devices(a=ECOWITT + ', channels = { 1 = "x", 2 = "x" }'),
    "two fields": format_field_config(
        'quantity = "soil_moisture" }, { quantity = "soil_moisture_index"'
    ),
}


@pytest.mark.parametrize(("expected", "config"), INVALID_CONFIGS.items(), ids=INVALID_CONFIGS)
def test_config_error_reports_device_and_hint(expected, config):
    with pytest.raises(FieldcastError, match=re.escape(expected)) as error_info:
        build_router(config)
    assert "devices.a" in str(error_info.value)
