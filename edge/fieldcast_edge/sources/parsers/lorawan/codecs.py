"""Selection of the manufacturer's module for an uplink."""

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.util.payloads import RejectionCause, parse_number
from fieldcast_edge.sources.battery import infer_battery_unit
from fieldcast_edge.sources.parse_result import (
    FieldSpec,
    ParseResult,
)
from fieldcast_edge.sources.parsers.lorawan import dragino, milesight, sensecap
from fieldcast_edge.sources.parsers.lorawan.uplink import Uplink

# Each module's `normalize_uplink` returns the uplink's values with the keys of the manufacturer's
# own codec, or None for another manufacturer's device. The first result applies.
_MANUFACTURERS = (dragino, sensecap, milesight)
_VOLTAGE_KEYS = ("BatV", "Bat", "BAT")
_STATUS_KEYS = {"FIRMWARE_VERSION", "firmware_version", "device_status"}
_AIR_SENSOR_SPECS = {
    "temperature": FieldSpec(Q.AIR_TEMPERATURE, "degC", is_guess=True),
    "humidity": FieldSpec(Q.RELATIVE_HUMIDITY, "%", is_guess=True),
}
# A soil probe's alarm has a temperature and no humidity.
_ALARM_SPECS = {"temperature": FieldSpec(Q.SOIL_TEMPERATURE, "degC", is_guess=True)}


def parse_uplink(uplink: Uplink, result: ParseResult, codec_remedy: str) -> None:
    """Add the uplink's samples, battery level and errors to `result`.

    Args:
        codec_remedy: How to install a codec in this network server.
    """
    decoded = uplink.decoded
    for key in _VOLTAGE_KEYS:
        result.set_battery_level(decoded.get(key), "V")
    if (battery_level := parse_number(decoded.get("battery"))) is not None:
        result.set_battery_level(battery_level, infer_battery_unit(battery_level))
    for manufacturer in _MANUFACTURERS:
        if (fields := manufacturer.normalize_uplink(uplink)) is not None:
            manufacturer.parse_fields(fields, uplink, result)
            return
    if not decoded:
        result.add_error(
            RejectionCause.NEEDS_CONFIGURATION, f"the uplink is not decoded. {codec_remedy}"
        )
    elif not _STATUS_KEYS.isdisjoint(decoded) or (result.battery_levels and len(decoded) == 1):
        result.skip_reason = "the uplink is a status report"
    else:
        table = _AIR_SENSOR_SPECS if "humidity" in decoded else _ALARM_SPECS
        result.add_sample(uplink.time, decoded, table)
