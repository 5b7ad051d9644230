"""ecowitt2mqtt: Ecowitt's keys without their unit suffixes, as JSON or one scalar per topic."""

import re
from typing import Any

from fieldcast_edge.core.quantities import QUANTITY_SPECS
from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    decode_scalar,
    is_json_container,
    parse_json_object,
    parse_number,
)
from fieldcast_edge.sources.parse_result import (
    FieldSpec,
    ParserContext,
    ParseResult,
)
from fieldcast_edge.sources.parsers.ecowitt import ECOWITT_SPECS, parse_ecowitt_fields

_METRIC_UNITS = {"degF": "degC", "mph": "km/h", "inHg": "hPa", "in": "mm", "in/h": "mm/h"}
_IMPERIAL_SPECS = {re.sub(r"(f|in|mph)$", "", key): spec for key, spec in ECOWITT_SPECS.items()}
_METRIC_SPECS = {
    key: spec._replace(unit=_METRIC_UNITS.get(spec.unit, spec.unit))
    for key, spec in _IMPERIAL_SPECS.items()
}
# With --raw-data the keys keep their suffixes.
_RAW_DATA_SPECS = {key: spec for key, spec in ECOWITT_SPECS.items() if key not in _IMPERIAL_SPECS}
_SPECS_BY_UNIT_SYSTEM = {
    "imperial": _IMPERIAL_SPECS | _RAW_DATA_SPECS,
    "metric": _METRIC_SPECS | _RAW_DATA_SPECS,
}
_ILLUMINANCE = FieldSpec(Q.ILLUMINANCE, "lx")
_MIN_CONSECUTIVE_LUX_MESSAGES = 3


def parse_message(message: Message, context: ParserContext) -> ParseResult:
    """Parse a JSON record, or one state of Home Assistant discovery mode, into one sample."""
    levels = message.topic.split("/")
    is_state = levels[-1] == "state"
    is_scalar = levels[0] == "homeassistant" or (
        is_state and not is_json_container(message.payload)
    )
    if not is_scalar:
        fields = parse_json_object(message.payload)
    elif is_state and len(levels) > 1:
        fields = {levels[-2]: decode_scalar(message.payload)}
    else:
        return ParseResult(skip_reason="the message describes a sensor, and has no value")

    is_raw_data = "dateutc" in fields or not _RAW_DATA_SPECS.keys().isdisjoint(fields)
    unit_system = "imperial" if is_raw_data else _resolve_unit_system(fields, context)
    table = _SPECS_BY_UNIT_SYSTEM[unit_system]
    result = parse_ecowitt_fields(fields, table, message, context, is_scalar)
    result.inferred_settings["units"] = unit_system
    may_be_lux = not is_raw_data and "solarradiation" in fields
    if may_be_lux and _detect_lux(fields["solarradiation"], context):
        result.samples[0].specs["solarradiation"] = _ILLUMINANCE
    return result


def _detect_lux(raw_value: object, context: ParserContext) -> bool:
    """Return whether `solarradiation` is in lux, which is set apart from the unit system.

    Daylight in lux is far above any irradiance. The result persists for dusk and dawn, but only
    after several such messages, because a single one may be corrupt.
    """
    exceeds_irradiance = (parse_number(raw_value) or 0) > 2 * QUANTITY_SPECS[Q.IRRADIANCE].maximum
    message_count: int = context.state.get("lux_message_count", 0)
    if message_count >= _MIN_CONSECUTIVE_LUX_MESSAGES:
        return True
    context.state["lux_message_count"] = message_count + 1 if exceeds_irradiance else 0
    return exceeds_irradiance and context.device is None


def _resolve_unit_system(fields: dict[str, Any], context: ParserContext) -> str:
    """Return the configured unit system or, without a configuration, the likeliest one.

    Raises:
        PayloadError: The last plausible pressure contradicts the configured unit system.
    """
    for key in ("baromabs", "baromrel"):
        pressure = parse_number(fields.get(key))
        if pressure and (13 < pressure < 33 or 450 < pressure < 1100):
            context.state["barometer"] = (pressure, "imperial" if pressure < 33 else "metric")
    pressure, detected_system = context.state.get("barometer", (None, None))
    if context.device is None:
        indoor_temperature = parse_number(fields.get("tempin"))
        is_celsius = indoor_temperature is not None and indoor_temperature < 40
        return detected_system or ("metric" if is_celsius else "imperial")
    configured_system = context.device.units or "imperial"
    has_pressure_override = any(
        mapping.path == "baromabs" and mapping.unit for mapping in context.device.fields
    )
    if detected_system not in (None, configured_system) and not has_pressure_override:
        unit = "inHg" if configured_system == "imperial" else "hPa"
        raise PayloadError(
            RejectionCause.WRONG_UNITS,
            f"a pressure of {pressure:g} {unit} is impossible, so all values are rejected. "
            f'Set units = "{detected_system}"',
        )
    return configured_system
