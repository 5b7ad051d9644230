"""Milesight EM500-SMTC soil probes."""

import struct
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.util.payloads import (
    RejectionCause,
    format_value,
    parse_number,
)
from fieldcast_edge.sources.json_paths import (
    filter_objects,
)
from fieldcast_edge.sources.parse_result import (
    FieldSpec,
    ParseResult,
)
from fieldcast_edge.sources.parsers.lorawan.uplink import Uplink

_SOIL_KEYS = {"moisture", "electricity", "ec", "moisture_error", "electricity_error"}
_PROBE_SPECS = {
    "moisture": FieldSpec(Q.SOIL_MOISTURE, "%"),
    "temperature": FieldSpec(Q.SOIL_TEMPERATURE, "degC"),
}
# Milesight's air sensors log their history in the same form.
_AIR_SENSOR_SPECS = {
    "temperature": FieldSpec(Q.AIR_TEMPERATURE, "degC", is_guess=True),
    "humidity": FieldSpec(Q.RELATIVE_HUMIDITY, "%", is_guess=True),
}
# The codec decodes the error codes 0xFFFF and 0xFFFD as these temperatures.
_TEMPERATURE_ERROR_VALUES = (-0.1, -0.3)
_ERROR_CODES = (0xFFFF, 0xFFFD)

# A frame is a sequence of records: a channel byte, a type byte, and values in one of these
# layouts. Each value is listed as (key, divisor).
_HISTORY_RECORD = b"\x20\xce"
_RECORDS: dict[bytes, tuple[struct.Struct, tuple[tuple[str, int], ...]]] = {
    b"\x01\x75": (struct.Struct("B"), (("battery", 1),)),
    b"\x03\x67": (struct.Struct("<h"), (("temperature", 10),)),
    b"\x04\x68": (struct.Struct("B"), (("moisture", 2),)),
    b"\x04\xca": (struct.Struct("<H"), (("moisture", 100),)),
    b"\x05\x7f": (struct.Struct("<H"), (("electricity", 1),)),
    b"\x83\xd7": (struct.Struct("<h3x"), (("temperature", 10),)),
    _HISTORY_RECORD: (
        struct.Struct("<IHhH"),
        (("timestamp", 1), ("electricity", 1), ("temperature", 10), ("moisture", 100)),
    ),
}


def normalize_uplink(uplink: Uplink) -> dict[str, Any] | None:
    """Return the values with the keys of Milesight's current codec, or None for another device.

    Other codecs, such as the Device Repository's, name the moisture `humidity`, and misread or
    omit its 16-bit form. The frame replaces their output.
    """
    decoded = uplink.decoded
    history = filter_objects(decoded.get("history"))
    if any("moisture" in entry or "moisture_error" in entry for entry in (decoded, *history)):
        return decoded
    fields = _decode_frame(uplink.decode_frame() or b"")
    # Milesight's air sensors use the same records, but none for conductivity.
    if fields and (
        "smtc" in uplink.model or {"electricity", "electricity_error", "history"} & fields.keys()
    ):
        return (
            decoded
            | fields
            | ({"humidity": fields.get("moisture")} if "humidity" in decoded else {})
        )
    return decoded if "history" in decoded or not _SOIL_KEYS.isdisjoint(decoded) else None


def parse_fields(fields: dict[str, Any], uplink: Uplink, result: ParseResult) -> None:
    """Add the live values and the logged entries to `result`."""
    result.set_battery_level(fields.get("battery"), "%")
    if "humidity" in fields and not {"moisture", "moisture_error", "history"} & fields.keys():
        result.add_error(
            RejectionCause.NEEDS_CONFIGURATION,
            "the codec is outdated, and its humidity cannot be checked without the frame. Install "
            "Milesight's current codec",
        )
    _parse_entry(fields, uplink.time, result)
    for entry in filter_objects(fields.get("history")):
        if (time := uplink.parse_log_time(entry.get("timestamp"), result)) is not None:
            _parse_entry(entry, time, result)


def _decode_frame(frame: bytes) -> dict[str, Any] | None:
    """Return the values in `frame`, or None unless all of it is valid."""
    fields: dict[str, Any] = {}
    offset = 0
    while offset < len(frame):
        header = frame[offset : offset + 2]
        if header not in _RECORDS or offset + 2 + _RECORDS[header][0].size > len(frame):
            return None
        layout, targets = _RECORDS[header]
        entry: dict[str, Any] = {}
        for (key, divisor), value in zip(
            targets, layout.unpack_from(frame, offset + 2), strict=True
        ):
            if value in _ERROR_CODES:
                entry[f"{key}_error"] = f"{value:#x}"
            else:
                entry[key] = value / divisor
        if header == _HISTORY_RECORD:
            fields.setdefault("history", []).append(entry)
        else:
            fields |= entry
        offset += 2 + layout.size
    return fields


def _parse_entry(entry: dict[str, Any], time: float | None, result: ParseResult) -> None:
    if error_key := next((key for key in entry if key.endswith("_error")), None):
        detail = f"{format_value(error_key)} is {format_value(entry[error_key])}"
        result.add_error(RejectionCause.SENSOR_FAULT, detail)
        if parse_number(entry.get("temperature")) in _TEMPERATURE_ERROR_VALUES:
            entry = {key: value for key, value in entry.items() if key != "temperature"}
    if not _SOIL_KEYS.isdisjoint(entry):
        result.add_sample(time, entry, _PROBE_SPECS)
    elif "temperature" in entry:
        result.add_sample(time, entry, _AIR_SENSOR_SPECS)
