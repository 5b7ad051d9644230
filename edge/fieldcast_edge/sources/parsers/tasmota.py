"""Tasmota's SENSOR telemetry, which has one JSON object per sensor."""

import re
from math import inf
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    parse_json_object,
)
from fieldcast_edge.sources.json_paths import (
    get_object_at,
)
from fieldcast_edge.sources.parse_result import (
    UNMAPPED,
    FieldSpec,
    ParserContext,
    ParseResult,
    Sample,
)
from fieldcast_edge.sources.timestamps import (
    LIVE_TOLERANCE_SECONDS,
    parse_plausible_timestamp,
)

_UTC_OFFSET = re.compile(r"(Z|[+-]\d\d:?\d\d)$")
_SENSOR_NAME = re.compile(r"(?!ESP)[^.]{1,64}")  # ESP32.Temperature is the chip's temperature
_STATUS_TOPIC_SUFFIXES = ("/LWT", "/STATE", "/RESULT", "/INFO1", "/INFO2", "/INFO3")
_PRESSURE_UNITS = ("hPa", "mmHg", "inHg")
_BAROMETER_PREFIXES = ("BMP", "BME")
_RAIN_GAUGE_SPECS = {
    "Total": FieldSpec(Q.RAIN_COUNTER, "mm"),
    "FlowRate": FieldSpec(Q.RAIN_RATE, "mm/h"),
}


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse telemetry into one sample, with paths such as `BME280.Temperature`."""
    if message.topic.endswith(_STATUS_TOPIC_SUFFIXES):
        return ParseResult(
            skip_reason="the message is a status report; readings are on tele/<topic>/SENSOR"
        )
    telemetry = parse_json_object(message.payload)
    telemetry = get_object_at(telemetry, "StatusSNS") or telemetry
    specs = {
        f"{sensor}.{key}": spec
        for sensor, values in telemetry.items()
        if type(values) is dict and _SENSOR_NAME.fullmatch(sensor)
        for key in values
        if (spec := _get_field_spec(telemetry, sensor, key))
    }
    time = _parse_time(telemetry.get("Time"), message, context)
    return ParseResult(samples=[Sample(time=time, fields=telemetry, specs=specs)])


def _get_field_spec(telemetry: dict[str, Any], sensor: str, key: str) -> FieldSpec | None:
    if sensor in ("ANALOG", "COUNTER"):
        return UNMAPPED
    if sensor == "RG-15":
        return _RAIN_GAUGE_SPECS.get(key)
    match key:
        case "Temperature":
            unit = "degF" if telemetry.get("TempUnit") == "F" else "degC"
            if "Humidity" in telemetry[sensor] or sensor.startswith(_BAROMETER_PREFIXES):
                return FieldSpec(Q.AIR_TEMPERATURE, unit)
            # A thermometer on a cable can be installed anywhere.
            is_probe = sensor.startswith("DS18") or "Moisture" in telemetry[sensor]
            quantity = Q.SOIL_TEMPERATURE if is_probe else Q.AIR_TEMPERATURE
            return FieldSpec(quantity, unit, is_guess=True)
        case "Humidity":
            return FieldSpec(Q.RELATIVE_HUMIDITY, "%")
        case "Pressure":
            unit = telemetry.get("PressureUnit", "hPa")
            return FieldSpec(Q.PRESSURE, unit if unit in _PRESSURE_UNITS else "hPa")
        case "Illuminance":
            return FieldSpec(Q.ILLUMINANCE, "lx")
        case "Rate" if "AmountToday" in telemetry[sensor]:  # the flow rate meter driver
            is_cubic_metres = str(telemetry[sensor].get("Unit")).startswith("m")
            return FieldSpec(Q.FLOW_RATE, "m3/h" if is_cubic_metres else "L/min")
        case "Moisture":
            return FieldSpec(Q.SOIL_MOISTURE_INDEX, "%", is_guess=True)
    return None


def _parse_time(timestamp: object, message: Message, context: ParserContext) -> float | None:
    """Parse a timestamp. Without an offset its time zone is unknown, so it must be live."""
    if type(timestamp) is not str or _UTC_OFFSET.search(timestamp[-6:]):
        return parse_plausible_timestamp(timestamp, context.timezone, message, inf)
    time = parse_plausible_timestamp(timestamp, context.timezone, message, LIVE_TOLERANCE_SECONDS)
    if time is None or time > message.received_time + LIVE_TOLERANCE_SECONDS:
        return None
    return time
