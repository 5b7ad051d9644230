"""Dragino LSE01, SE01-LB, SE02-LB and SE0X-LB soil probes."""

import re
import struct
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.util.payloads import (
    RejectionCause,
    parse_number,
    parse_number_and_unit,
)
from fieldcast_edge.sources.parse_result import (
    UNMAPPED,
    FieldSpec,
    ParseResult,
)
from fieldcast_edge.sources.parsers.lorawan.uplink import Uplink

# The first probe's keys have no number, except on the SE0X-LB.
_SPECS = {
    key + suffix: spec._replace(channel=suffix or "1", is_primary=not suffix)
    for suffix in ("", "1", "2", "3", "4")
    for key, spec in (
        ("water_SOIL", FieldSpec(Q.SOIL_MOISTURE, "%")),
        ("temp_SOIL", FieldSpec(Q.SOIL_TEMPERATURE, "degC")),
        ("Raw_water_SOIL", UNMAPPED),
    )
}
_SINGLE_PROBE_MODEL = re.compile(r"lse01|se01-?l")
# Battery mV, external thermometer (skipped), moisture and temperature in hundredths, conductivity
# (skipped) and flags. In raw mode the dielectric constant and raw moisture replace the middle two.
_SINGLE_PROBE_FRAME = struct.Struct(">H2xHh2xB")
_SINGLE_PROBE_FRAME_SIZES = (11, 15)  # counting mode appends a pulse count
_RAW_MODE_FLAG = 0x80
_BATTERY_MASK = 0x3FFF
_MAX_SIGNED_TEMPERATURE = 0x7FFF / 100  # a higher one is negative, decoded as unsigned
# A log entry has the size of a live frame, so only the port tells them apart.
_LOG_PORT = 3
# For each probe, moisture and temperature in hundredths and conductivity (skipped). Then flags
# (skipped) and Unix seconds.
_ONE_PROBE_LOG_ENTRY = struct.Struct(">hh2xxI")
_TWO_PROBE_LOG_ENTRY = struct.Struct(">hh2xhh2xxI")
_LOG_KEYS = ("water_SOIL", "temp_SOIL", "water_SOIL2", "temp_SOIL2")


def normalize_uplink(uplink: Uplink) -> dict[str, Any] | None:
    """Return the values with Dragino's keys, or None if the device is not one of its probes."""
    decoded = uplink.decoded
    has_probe_keys = not _SPECS.keys().isdisjoint(decoded)
    if "DATALOG" in decoded or (has_probe_keys and "Mod" in decoded):
        return decoded
    # The frame does not identify the model.
    is_single_probe = bool(_SINGLE_PROBE_MODEL.search(uplink.model))
    if not (has_probe_keys or is_single_probe):
        return None
    if is_single_probe and uplink.port == _LOG_PORT:
        return {"DATALOG": ""}
    frame = uplink.decode_frame()
    if frame is None or len(frame) not in _SINGLE_PROBE_FRAME_SIZES:
        return decoded if has_probe_keys else None
    millivolts, moisture, temperature, flags = _SINGLE_PROBE_FRAME.unpack_from(frame)
    battery = {"BatV": (millivolts & _BATTERY_MASK) / 1000}
    if flags & _RAW_MODE_FLAG:
        # The Device Repository's codec ignores this flag, and reports raw values as calibrated.
        return battery | {"Raw_water_SOIL": temperature}
    fields = battery | {"water_SOIL": moisture / 100, "temp_SOIL": temperature / 100} | decoded
    parsed = parse_number_and_unit(fields["temp_SOIL"])
    if parsed and parsed[0] > _MAX_SIGNED_TEMPERATURE:
        fields["temp_SOIL"] = temperature / 100
    return fields


def parse_fields(fields: dict[str, Any], uplink: Uplink, result: ParseResult) -> None:
    """Add the live values or the logged entries to `result`."""
    if "DATALOG" in fields:
        _parse_log(fields, uplink, result)
        return
    result.set_battery_level(fields.get("BatV"), "V")
    # One flag for a single probe, or a string with a digit for each of four.
    flags = fields.get("s_flag")
    if parse_number(flags) == 0:
        result.add_error(RejectionCause.SENSOR_FAULT, "s_flag is 0: no probe is connected")
        return
    digits = flags[:4] if type(flags) is str else ""
    absent_channels = {str(number) for number, digit in enumerate(digits, 1) if digit == "0"}
    table = _SPECS
    if absent_channels:
        table = {key: spec for key, spec in table.items() if spec.channel not in absent_channels}
    result.add_sample(uplink.time, fields, table)


def _parse_log(decoded: dict[str, Any], uplink: Uplink, result: ParseResult) -> None:
    """Decode the frame, because the codec's DATALOG text uses the server's local time zone."""
    frame = uplink.decode_frame() or b""
    # The codec's text for one entry has four values with one probe, and seven with two.
    first_entry = str(decoded["DATALOG"]).partition("]")[0]
    has_two_probes = "SE02" in str(decoded.get("Node_type")) or first_entry.count(",") == 6
    entry_format = _TWO_PROBE_LOG_ENTRY if has_two_probes else _ONE_PROBE_LOG_ENTRY
    if not frame or len(frame) % entry_format.size:
        detail = f"DATALOG has no frame that consists of {entry_format.size}-byte entries"
        result.add_error(RejectionCause.UNREADABLE, detail)
        return
    result.skip_reason = "the log has no entries for the requested period"
    for *hundredths, timestamp in filter(any, entry_format.iter_unpack(frame)):
        if (time := uplink.parse_log_time(timestamp, result)) is not None:
            fields = {key: value / 100 for key, value in zip(_LOG_KEYS, hundredths, strict=False)}
            result.add_sample(time, fields, _SPECS)
