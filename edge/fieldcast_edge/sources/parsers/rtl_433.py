"""rtl_433 events, which come from every transmitter in range."""

import re
from datetime import UTC
from functools import lru_cache
from typing import Any

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    decode_scalar,
    format_value,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.parse_result import (
    UNMAPPED,
    FieldSpec,
    ParserContext,
    ParseResult,
    Sample,
)
from fieldcast_edge.sources.timestamps import (
    MAX_PLAUSIBLE_AGE_SECONDS,
    parse_unix_seconds,
)

_SPECS = {
    "temperature_C": FieldSpec(Q.AIR_TEMPERATURE, "degC"),
    "temperature_F": FieldSpec(Q.AIR_TEMPERATURE, "degF"),
    "humidity": FieldSpec(Q.RELATIVE_HUMIDITY, "%"),
    "wind_avg_m_s": FieldSpec(Q.WIND_SPEED, "m/s"),
    "wind_avg_km_h": FieldSpec(Q.WIND_SPEED, "km/h"),
    "wind_avg_mi_h": FieldSpec(Q.WIND_SPEED, "mph"),
    "light_lux": FieldSpec(Q.ILLUMINANCE, "lx"),
    "lux": FieldSpec(Q.ILLUMINANCE, "lx"),
    "light_klx": FieldSpec(Q.ILLUMINANCE, "klx"),
    "pressure_hPa": FieldSpec(Q.PRESSURE, "hPa"),
    "pressure_kPa": FieldSpec(Q.PRESSURE, "kPa"),
    "pressure_inHg": FieldSpec(Q.PRESSURE, "inHg"),
    "rain_mm": FieldSpec(Q.RAIN_COUNTER, "mm"),
    "rain_in": FieldSpec(Q.RAIN_COUNTER, "in"),
    "rain_rate_mm_h": FieldSpec(Q.RAIN_RATE, "mm/h"),
    "rain_rate_in_h": FieldSpec(Q.RAIN_RATE, "in/h"),
    "moisture": FieldSpec(Q.SOIL_MOISTURE_INDEX, "%"),
    "volume_gal": FieldSpec(Q.FLOW_COUNTER, "gal", is_guess=True),
    "ad_raw": UNMAPPED,
}
_SOIL_PROBE_SPECS = _SPECS | {
    "temperature_C": FieldSpec(Q.SOIL_TEMPERATURE, "degC"),
    "temperature_F": FieldSpec(Q.SOIL_TEMPERATURE, "degF"),
}
_SOIL_PROBE_SPECS["humidity"] = UNMAPPED  # the raw value of the moisture, on probes that send it
_NON_AIR_SPECS = _SPECS | dict.fromkeys(("temperature_C", "temperature_F", "humidity"), UNMAPPED)
# The first matching pattern of the model name applies.
_SPECS_BY_MODEL = [
    (r"Fineoffset-W(N34|H51|H52)|Opus-XT300|.*-Soil", _SOIL_PROBE_SPECS),
    (r"Fineoffset-WN38", _NON_AIR_SPECS),  # a black globe thermometer
    (r"Fineoffset-WH(25|32B|45|46)|Danfoss-|Vaillant-", _NON_AIR_SPECS),  # indoors
    (r".*Pool|TFA-Marbella|Rubicson-48942|TS-FT002|Oil-", _NON_AIR_SPECS),  # pools and tanks
    (r"Baldr-HCS528", _NON_AIR_SPECS),  # pools
    (r"Acurite-(515|986)", _NON_AIR_SPECS),  # refrigerators
    (r".*(BBQ|Meat)|Maverick-|Thermo[Pp]ro-TP(1[12]|8)|Rubicson-48659", _NON_AIR_SPECS),  # cooking
]
# These devices share the model name Bresser-6in1 with the weather station, which is type 1.
_SPECS_BY_BRESSER_SENSOR_TYPE: dict[float | None, dict[str, FieldSpec]] = {
    3: _NON_AIR_SPECS,  # a pool thermometer
    4: _SOIL_PROBE_SPECS,
}
_BATTERY_FLAGS = {0.0: "low", 1.0: "ok"}
_NAIVE_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d.[\d:.]+")
_UTC_OFFSET_STEP_SECONDS = 1800
_MAX_LATENCY_SECONDS = 10
_MIN_OFFSET_EVIDENCE_SECONDS = 60


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse an event or one of its fields. The device id is `model/id[/channel]`."""
    if "/devices/" in message.topic:
        return _parse_scalar_message(message)
    if message.topic.endswith(("/states", "/availability")):
        return ParseResult(skip_reason="the message is the receiver's status")
    event = parse_json_object(message.payload)
    if type(event.get("model")) is not str:
        raise PayloadError(RejectionCause.UNREADABLE, "not an rtl_433 event: model is missing")
    id_parts = (event.get(key) for key in ("model", "id", "channel"))
    device_id = "/".join(str(part) for part in id_parts if type(part) in (str, int))
    result = ParseResult(device_ids=(device_id,))
    if event.get("type") == "TPMS":
        result.skip_reason = "the transmitter is a tyre pressure sensor"
        return result
    if millivolts := parse_number(event.get("battery_mV")):
        result.set_battery_level(millivolts / 1000, "V")
    elif "battery_V" in event:
        result.set_battery_level(event["battery_V"], "V")
    elif (level := parse_number(event.get("battery_ok"))) is not None:
        result.battery_levels[None] = _BATTERY_FLAGS.get(level) or f"{100 * level:.0f} %"
    elif event.get("battery") in ("OK", "LOW"):  # older releases
        result.battery_levels[None] = event["battery"].lower()
    time = _parse_time(event.get("time"), message, context, result)
    result.add_sample(time, event, _select_table(event))
    return result


def _select_table(event: dict[str, Any]) -> dict[str, FieldSpec]:
    if "moisture" in event:
        return _SOIL_PROBE_SPECS
    if event["model"] == "Bresser-6in1":
        return _SPECS_BY_BRESSER_SENSOR_TYPE.get(parse_number(event.get("sensor_type")), _SPECS)
    return _get_specs(event["model"][:64])


@lru_cache(maxsize=256)
def _get_specs(model: str) -> dict[str, FieldSpec]:
    return next((specs for pattern, specs in _SPECS_BY_MODEL if re.match(pattern, model)), _SPECS)


def _parse_time(
    timestamp: object, message: Message, context: ParserContext, result: ParseResult
) -> float | None:
    """Parse a timestamp, which by default is the receiver's local time without a UTC offset."""
    time = parse_unix_seconds(timestamp, context.timezone, message.received_time)
    if time is not None and _NAIVE_TIMESTAMP.fullmatch(str(timestamp)):
        shift = _get_time_shift(message.received_time - time)
        if not message.retained:
            _update_time_shift(shift, message.received_time, context.state)
        if known_shift := context.state.get("time_shift"):
            utc_time = parse_unix_seconds(timestamp, UTC, message.received_time)
            if shift != known_shift or time + known_shift == utc_time:
                timestamp = time + known_shift
            else:
                result.add_warning(
                    RejectionCause.BAD_TIME,
                    f"time={format_value(timestamp)} is in another time zone, so the receive time "
                    "is used. Set the device's timezone",
                )
                return None
    return result.parse_sample_time(timestamp, context.timezone, message, MAX_PLAUSIBLE_AGE_SECONDS)


def _get_time_shift(age: float) -> int | None:
    """Return the difference between time zones that would make an event of this age live."""
    shift = round(age / _UTC_OFFSET_STEP_SECONDS) * _UTC_OFFSET_STEP_SECONDS
    return (
        shift if abs(age - shift) < _MAX_LATENCY_SECONDS and abs(shift) < SECONDS_PER_DAY else None
    )


def _update_time_shift(shift: int | None, received_time: float, state: dict[str, Any]) -> None:
    """Learn how the receiver's time zone differs from the configured one.

    One event of a backlog can have the age of a time zone difference by chance. So after the first
    event, a new shift applies only once every event has had it for a minute.
    """
    if "time_shift" not in state:
        state["time_shift"] = shift or 0
    candidate, start_time = state.get("shift_candidate", (None, received_time))
    if shift != candidate:
        state["shift_candidate"] = (shift, received_time)
    elif shift is not None and received_time - start_time >= _MIN_OFFSET_EVIDENCE_SECONDS:
        state["time_shift"] = shift
    if shift == 0:
        state["time_shift"] = 0


def _parse_scalar_message(message: Message) -> ParseResult:
    """Parse `.../devices/<model>[/<channel>]/<id>/<key>`, which repeats one field of an event."""
    *id_levels, key = message.topic.partition("/devices/")[2].split("/")
    result = ParseResult(device_ids=("/".join([*id_levels[:1], *reversed(id_levels[1:])]),))
    if key in _SPECS and id_levels[:1] != ["TPMS"]:
        fields = {key: decode_scalar(message.payload)}
        specs = {key: _get_specs("".join(id_levels[:1]))[key]}
        result.samples.append(Sample(time=None, fields=fields, specs=specs, is_scalar=True))
    else:
        result.skip_reason = f"{format_value(key)} is not a quantity that forecasts use"
    return result
