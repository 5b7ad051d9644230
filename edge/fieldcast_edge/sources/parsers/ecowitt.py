"""An Ecowitt gateway's own MQTT upload: a URL-encoded form in imperial units."""

from datetime import UTC
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    decode_scalar,
)
from fieldcast_edge.sources.battery import is_battery_low
from fieldcast_edge.sources.parse_result import (
    BASE_UNIT_CHANNEL,
    UNMAPPED,
    FieldSpec,
    ParserContext,
    ParseResult,
    Sample,
    select_specs,
)
from fieldcast_edge.sources.timestamps import (
    MAX_PLAUSIBLE_AGE_SECONDS,
)

_MAX_FORM_FIELDS = 1000
_CHANNELS = [str(channel) for channel in range(1, 17)]
_RAIN_QUANTITIES = (Q.RAIN_RATE, Q.RAIN_COUNTER)
_RAIN_RATE = FieldSpec(Q.RAIN_RATE, "in/h", gauge="bucket")
_RAIN_COUNTER = FieldSpec(Q.RAIN_COUNTER, "in", gauge="bucket")
_BATTERY_VOLTAGE_CHANNELS = {
    **{f"wh{model}batt": BASE_UNIT_CHANNEL for model in (40, 68, 80, 85, 90)},
    "wn20batt": BASE_UNIT_CHANNEL,
    **{
        prefix + channel: channel
        for channel in _CHANNELS
        for prefix in ("tf_batt", "soil_ec_batt", "soilbatt")
    },
}
# ecowitt2mqtt converts the gateway's 0 and 1 to the states of a binary sensor.
_BATTERY_FLAGS = {"0": "ok", "0.0": "ok", "OFF": "ok", "1": "low", "1.0": "low", "ON": "low"}

ECOWITT_SPECS = {
    "tempf": FieldSpec(Q.AIR_TEMPERATURE, "degF"),
    "humidity": FieldSpec(Q.RELATIVE_HUMIDITY, "%"),
    "windspeedmph": FieldSpec(Q.WIND_SPEED, "mph"),
    "solarradiation": FieldSpec(Q.IRRADIANCE, "W/m2"),
    "baromabsin": FieldSpec(Q.PRESSURE, "inHg"),
    # Each gauge's counters are listed by decreasing period. The hourly, event and 24-hour fields
    # decrease as old rain leaves their window, so they are not counters.
    "rainratein": _RAIN_RATE,
    **{
        f"{period}rainin": _RAIN_COUNTER
        for period in ("total", "yearly", "monthly", "weekly", "daily")
    },
    "rrain_piezo": _RAIN_RATE._replace(gauge="piezo"),
    **{f"{period}rain_piezo": _RAIN_COUNTER._replace(gauge="piezo") for period in "ymwd"},
    **{
        key + channel: spec._replace(channel=channel)
        for channel in _CHANNELS
        for key, spec in (
            ("soilmoisture", FieldSpec(Q.SOIL_MOISTURE_INDEX, "%")),
            ("soil_ec_hum", FieldSpec(Q.SOIL_MOISTURE_INDEX, "%")),
            ("soil_ec_temp", FieldSpec(Q.SOIL_TEMPERATURE, "degF")),
            ("tf_ch", FieldSpec(Q.SOIL_TEMPERATURE, "degF")),
            ("soilad", UNMAPPED),
        )
    },
    # Ambient Weather consoles, which use the same protocol.
    **{
        key: spec._replace(channel=channel)
        for channel in _CHANNELS
        for key, spec in (
            (f"soilhum{channel}", FieldSpec(Q.SOIL_MOISTURE_INDEX, "%")),
            (f"soiltemp{channel}f", FieldSpec(Q.SOIL_TEMPERATURE, "degF")),
        )
    },
}


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a form into one sample."""
    try:
        fields = dict(parse_qsl(decode_scalar(message.payload), max_num_fields=_MAX_FORM_FIELDS))
    except ValueError:
        raise PayloadError(
            RejectionCause.TOO_LARGE, f"the form has more than {_MAX_FORM_FIELDS} fields"
        ) from None
    if not fields:
        raise PayloadError(
            RejectionCause.UNREADABLE, "not an Ecowitt form, such as tempf=84.2&humidity=52"
        )
    return parse_ecowitt_fields(fields, ECOWITT_SPECS, message, context)


def parse_ecowitt_fields(
    fields: dict[str, Any],
    table: dict[str, FieldSpec],
    message: Message,
    context: ParserContext,
    is_scalar: bool = False,
) -> ParseResult:
    """Build the result for a gateway's fields, and delete PASSKEY from them.

    Args:
        table: ECOWITT_SPECS, or its equivalent with ecowitt2mqtt's keys and units.
    """
    result = ParseResult()
    fields.pop("PASSKEY", None)
    timestamp = fields.get("dateutc")
    timestamp = unquote_plus(timestamp) if type(timestamp) is str else None  # may be escaped twice
    time = None
    if timestamp != "now":
        time = result.parse_sample_time(timestamp, UTC, message, MAX_PLAUSIBLE_AGE_SECONDS)
    specs = select_specs(fields, table)
    redundant_specs = _pop_redundant_rain_specs(specs, context)
    result.samples.append(
        Sample(
            time=time,
            fields=fields,
            specs=specs,
            is_scalar=is_scalar,
            redundant_rain_specs=redundant_specs,
        )
    )
    _add_battery_levels(fields, result)
    return result


def _add_battery_levels(fields: dict[str, Any], result: ParseResult) -> None:
    """Add each channel's level. If several sensors share a channel, a low level has priority."""
    levels = result.battery_levels
    for key in ("wh65batt", "wh26batt"):
        flag = _BATTERY_FLAGS.get(str(fields.get(key)))
        if flag and levels.get(BASE_UNIT_CHANNEL) != "low":
            levels[BASE_UNIT_CHANNEL] = flag
    for key, channel in _BATTERY_VOLTAGE_CHANNELS.items():
        if key in fields and not (channel in levels and is_battery_low(levels[channel], "ecowitt")):
            result.set_battery_level(fields[key], "V", channel)


def _pop_redundant_rain_specs(
    specs: dict[str, FieldSpec], context: ParserContext
) -> dict[str, FieldSpec]:
    """Keep each gauge's longest-period counter and, for a configured device, only one gauge.

    The keys of earlier messages count too: a message that lacks a key must not switch to another
    counter, and each key may arrive in its own message.
    """
    keys = {key for key, spec in specs.items() if spec.quantity in _RAIN_QUANTITIES}
    all_keys = context.state["rain_keys"] = context.state.get("rain_keys", frozenset()) | keys
    gauge = (context.device.gauge or "either") if context.device else "both"
    redundant_keys = _find_redundant_rain_keys(all_keys, gauge)
    return {key: specs.pop(key) for key in list(specs) if key in redundant_keys}


@lru_cache(maxsize=64)
def _find_redundant_rain_keys(keys: frozenset[str], gauge: str) -> set[str]:
    if gauge == "either":
        gauge = "bucket" if any(_get_gauge(key) == "bucket" for key in keys) else "piezo"
    return {
        key
        for key in keys
        if gauge not in ("both", _get_gauge(key))
        or any(
            _get_gauge(other) == _get_gauge(key) and 0 < _get_rank(other) < _get_rank(key)
            for other in keys
        )
    }


def _get_gauge(key: str) -> str:
    return "piezo" if key.endswith("_piezo") else "bucket"


def _get_rank(key: str) -> int:
    """Return 0 for a rate, and from 1 for the total counter to 5 for the daily one."""
    return "rtymwd".index(key[0])
