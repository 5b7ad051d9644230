"""Calibration, unit conversion and range checks of raw field values."""

from collections.abc import Sequence

from msgspec import Struct

from fieldcast_edge.core.calibration import apply_calibration
from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_number_and_unit,
    sanitize_text,
)
from fieldcast_edge.errors import FieldcastError

_MOISTURE_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_MOISTURE_INDEX)
_PROBE_QUANTITIES = (*_MOISTURE_QUANTITIES, Quantity.SOIL_TEMPERATURE)
_MAX_PATH_LENGTH = 80


class SelectedField(Struct, frozen=True, kw_only=True, gc=False):
    """A raw value, with the station and quantity that it is stored as.

    Attributes:
        station: In a preview, which has no stations, the channel or "" instead.
        unit: The unit of `raw_value`, or of the calibrated value if there is a calibration.
    """

    station: str
    path: str
    raw_value: object
    quantity: Quantity
    unit: str
    calibration: tuple[tuple[float, float], ...] = ()


def convert_fields(
    fields: Sequence[SelectedField],
) -> tuple[list[tuple[SelectedField, float]], list[tuple[SelectedField, PayloadError]]]:
    """Calibrate, convert and range-check the fields of one sample.

    Returns:
        The valid fields with their values in standard units, and the invalid ones with errors.
    """
    values, errors = [], []
    disconnected_stations = _find_disconnected_probes(fields)
    for field in fields:
        if field.station in disconnected_stations and field.quantity in _PROBE_QUANTITIES:
            if field.quantity in _MOISTURE_QUANTITIES:
                detail = "moisture and temperature are both exactly 0. Is the probe connected?"
                errors.append((field, PayloadError(RejectionCause.SENSOR_FAULT, detail)))
            continue
        try:
            value = _calibrate_field(field) if field.calibration else field.raw_value
            values.append((field, convert_value(field.path, value, field.quantity, field.unit)))
        except PayloadError as error:
            errors.append((field, error))
    return values, errors


def _find_disconnected_probes(fields: Sequence[SelectedField]) -> set[str]:
    """Return the stations whose raw moisture and soil temperature are both 0."""

    def find_zero_stations(*quantities: Quantity) -> set[str]:
        return {
            field.station
            for field in fields
            if field.quantity in quantities
            and (parsed := parse_number_and_unit(field.raw_value))
            and parsed[0] == 0
        }

    stations = find_zero_stations(*_MOISTURE_QUANTITIES)
    return stations and stations & find_zero_stations(Quantity.SOIL_TEMPERATURE)


def _calibrate_field(field: SelectedField) -> object:
    """Return the calibrated value. A non-number is left for `convert_value` to reject."""
    if (parsed := parse_number_and_unit(field.raw_value)) is None:
        return field.raw_value
    value = apply_calibration(field.calibration, parsed[0], field.quantity, field.unit)
    if value is None:
        raise PayloadError(
            RejectionCause.OUT_OF_RANGE,
            f"{sanitize_text(field.path)} is {parsed[0]:g}, far outside its calibration from "
            f"{min(field.calibration)[0]:g} to {max(field.calibration)[0]:g}. "
            "Is the probe connected?",
        )
    return value


def convert_value(path: str, raw_value: object, quantity: Quantity, unit: str) -> float:
    """Convert a raw value to the standard unit of `quantity`.

    Args:
        path: The field's name in error messages.
        unit: The unit of `raw_value`, unless that includes its own, as in "18.4 °C".

    Raises:
        PayloadError: The value is not a number, has an unknown unit, or is out of range.
    """
    path = path[:_MAX_PATH_LENGTH]
    if (parsed := parse_number_and_unit(raw_value)) is None:
        raise PayloadError(
            RejectionCause.NOT_A_NUMBER, f"{sanitize_text(path)} is {format_value(raw_value)}"
        )
    value, unit = parsed[0], parsed[1][:20] or unit
    try:
        factor, offset = get_conversion(quantity, unit)
    except FieldcastError:
        raise PayloadError(
            RejectionCause.NOT_A_NUMBER,
            f"{sanitize_text(path)} is {format_value(raw_value)}, "
            f"not a number in {' or '.join(get_supported_units(quantity))}",
        ) from None
    converted = round(value * factor + offset, 9)  # or 27.35 % would be 0.27350000000000002
    spec = QUANTITY_SPECS[quantity]
    if spec.minimum <= converted <= spec.maximum:
        return converted
    detail = f"{path} is {value:g} {unit}, outside {spec.minimum:g} to {spec.maximum:g} {spec.unit}"
    if (value > 0 or quantity is Quantity.SOIL_TENSION) and (
        likely_unit := _find_plausible_unit(quantity, value)
    ):
        detail += f". Is it in {likely_unit}?"
    raise PayloadError(RejectionCause.OUT_OF_RANGE, sanitize_text(detail))


def _find_plausible_unit(quantity: Quantity, value: float) -> str | None:
    """Return the first unit of `quantity` in which `value` is within range."""
    spec = QUANTITY_SPECS[quantity]
    for unit in get_supported_units(quantity):
        factor, offset = get_conversion(quantity, unit)
        if spec.minimum <= value * factor + offset <= spec.maximum:
            return unit
    return None
