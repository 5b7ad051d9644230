"""Seeed SenseCAP S2105 soil probes and S2120 weather stations."""

import re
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

_SPECS_BY_MEASUREMENT_ID = {
    "4097": FieldSpec(Q.AIR_TEMPERATURE, "degC"),
    "4098": FieldSpec(Q.RELATIVE_HUMIDITY, "%"),
    "4099": FieldSpec(Q.ILLUMINANCE, "lx"),
    "4101": FieldSpec(Q.PRESSURE, "Pa"),
    "4102": FieldSpec(Q.SOIL_TEMPERATURE, "degC"),
    "4103": FieldSpec(Q.SOIL_MOISTURE, "%"),
    "4105": FieldSpec(Q.WIND_SPEED, "m/s"),
    "4110": FieldSpec(Q.SOIL_MOISTURE, "%"),
    "4112": FieldSpec(Q.SOIL_TEMPERATURE, "degC"),
    "4113": FieldSpec(Q.RAIN_RATE, "mm/h"),
    "4213": FieldSpec(Q.RAIN_COUNTER, "mm"),
}

# An S2120 frame is a sequence of records: an id byte, then values in one of these layouts. Each
# value is listed as (measurement id, or "battery" or "errCode"; divisor).
_AIR_RECORD = struct.Struct(">hBIxH"), ((4097, 10), (4098, 1), (4099, 1), (4105, 10))
_RAIN_RECORD = struct.Struct(">2xIH"), ((4113, 1000), (4101, 0.1))
_S2120_RECORDS: dict[int, tuple[struct.Struct, tuple[tuple[int | str, float], ...]]] = {
    0x01: _AIR_RECORD,
    0x02: _RAIN_RECORD,
    0x03: (struct.Struct("B"), (("battery", 1),)),
    0x04: (struct.Struct("B8x"), (("battery", 1),)),
    0x05: (struct.Struct("4x"), ()),
    0x06: (struct.Struct("B"), (("errCode", 1),)),
    0x4A: _AIR_RECORD,
    0x4B: _RAIN_RECORD,
    0x4C: (struct.Struct(">2xI"), ((4213, 1000),)),
}
# An S210x frame is a sequence of (channel, id, value in thousandths), then two check bytes.
_S210X_RECORD = struct.Struct("<xHi")
_S210X_BATTERY_ID = 7
_MAX_MEASUREMENT_ID = 4400
_SUPPORTED_MODEL = re.compile(r"s21(05|20)")


def normalize_uplink(uplink: Uplink) -> dict[str, Any] | None:
    """Return the codec's output, or its equivalent from the frame if it has no measurement.

    The Device Repository's codec returns no measurement for the S2120's v2 firmware.
    """
    decoded = uplink.decoded
    is_own_codec = "messages" in decoded
    if decoded and not (is_own_codec or _SUPPORTED_MODEL.search(uplink.model)):
        return None
    if decoded.get("valid") is False or any(
        "measurementValue" in e for e in _list_entries(decoded)
    ):
        return decoded
    frame = uplink.decode_frame() or b""
    entries = _decode_s210x_frame(frame) or _decode_s2120_frame(frame)
    # Without a codec, a short frame of another device could match by chance.
    measurement_count = sum("measurementValue" in entry for entry in entries)
    if measurement_count >= (1 if decoded else 2):
        return {"messages": entries}
    return decoded if is_own_codec else None


def parse_fields(decoded: dict[str, Any], uplink: Uplink, result: ParseResult) -> None:
    """Add the measurements to `result`. A field's path is its measurement id."""
    if decoded.get("valid") is False:
        result.add_error(RejectionCause.SENSOR_FAULT, "the codec reports an invalid frame")
        return
    fields, entries = {}, _list_entries(decoded)
    for entry in entries:
        measurement_id = parse_number(entry.get("measurementId"))
        result.set_battery_level(entry.get("Battery(%)", entry.get("battery")), "%")
        if measurement_id is not None and "measurementValue" in entry:
            fields[f"{measurement_id:g}"] = entry["measurementValue"]
        elif "errCode" in entry:
            detail = f"the sensor reports error {format_value(entry['errCode'])}"
            result.add_error(RejectionCause.SENSOR_FAULT, detail)
    if fields:
        if "messages" not in uplink.decoded:  # the device's `fields` may map another codec's keys
            fields |= uplink.decoded
        result.add_sample(uplink.time, fields, _SPECS_BY_MEASUREMENT_ID)
    elif entries:
        result.skip_reason = "the uplink is a status report"
    else:
        result.add_error(
            RejectionCause.NO_VALUES,
            "the codec returned no messages, and the frame is of an unknown type. Install Seeed's "
            "current codec",
        )


def _list_entries(decoded: dict[str, Any]) -> list[dict[str, Any]]:
    """Flatten `messages`, which is a list of entries or, in some codecs, a list of such lists."""
    items = decoded.get("messages")
    nested = (
        [entry for item in items for entry in filter_objects(item)] if type(items) is list else []
    )
    return filter_objects(items) + nested


def _decode_s2120_frame(frame: bytes) -> list[dict[str, Any]]:
    """Return the codec's entries for `frame`, or none unless all of it is valid."""
    entries: list[dict[str, Any]] = []
    offset = 0
    while offset < len(frame):
        if frame[offset] not in _S2120_RECORDS:
            return []
        layout, targets = _S2120_RECORDS[frame[offset]]
        if offset + 1 + layout.size > len(frame):
            return []
        for (target, divisor), value in zip(
            targets, layout.unpack_from(frame, offset + 1), strict=True
        ):
            if isinstance(target, str):
                entries.append({target: value})
            else:
                entries.append({"measurementId": target, "measurementValue": value / divisor})
        offset += 1 + layout.size
    return entries


def _decode_s210x_frame(frame: bytes) -> list[dict[str, Any]]:
    """Return the codec's entries for `frame`, or none unless all of it is valid."""
    if len(frame) % _S210X_RECORD.size != 2:
        return []
    entries: list[dict[str, Any]] = []
    for record_id, value in _S210X_RECORD.iter_unpack(frame[:-2]):
        if record_id == _S210X_BATTERY_ID:
            entries.append({"battery": value & 0xFFFF})
        elif 4096 < record_id <= _MAX_MEASUREMENT_ID:
            entries.append({"measurementId": record_id, "measurementValue": value / 1000})
        elif record_id > 0xFF:
            return []
    return entries
