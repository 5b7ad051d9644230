"""The inputs and targets of an imported model, and the units that it was trained in."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fieldcast_edge.answers.cells import normalize_name
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.frames import format_names


@dataclass(frozen=True, kw_only=True)
class ModelColumn:
    """One input or numeric target. The model file takes and returns it in the standard unit.

    Attributes:
        quantity: What the column measures, if its name or its unit tells.
        model_unit: The unit that the user states for the model, or None.
        factor, offset: standard value = model's value * factor + offset.
    """

    name: str
    quantity: Quantity | None = None
    model_unit: str | None = None
    factor: float = 1.0
    offset: float = 0.0

    @classmethod
    def create(cls, name: str, quantity: Quantity | None, model_unit: str | None) -> ModelColumn:
        """Resolve `model_unit`. Raise FieldcastError if it is not a unit of `quantity`."""
        if model_unit is None:
            return cls(name=name, quantity=quantity)
        try:
            quantity = find_unit_quantity(model_unit) if quantity is None else quantity
            factor, offset = get_conversion(quantity, model_unit)
        except FieldcastError as error:
            raise FieldcastError(f"--model-unit {name}={model_unit}: {error}") from None
        return cls(
            name=name, quantity=quantity, model_unit=model_unit, factor=factor, offset=offset
        )

    def to_model_unit(self, values: Any) -> Any:
        """Convert `values` from the standard unit to the model's."""
        return (values - self.offset) / self.factor

    def to_standard_unit(self, values: Any) -> Any:
        """Convert `values` from the model's unit to the standard one."""
        return values * self.factor + self.offset


def find_unit_quantity(unit: str) -> Quantity:
    """Return a quantity that has `unit`, preferring one for which it is not the standard unit.

    For a column of unknown meaning, "%" thus converts to a fraction, and "fraction" to "%".
    """
    conversions = {}
    for quantity in Quantity:
        with suppress(FieldcastError):
            conversions[quantity] = get_conversion(quantity, unit)
    if not conversions:
        raise FieldcastError(f'"{unit}" is not a known unit. Examples are %, degF, Pa and km/h.')
    return min(conversions, key=lambda quantity: conversions[quantity] == (1, 0))


def find_option_value(options: Mapping[str, Any], *names: str) -> Any:
    """Return the value of a NAME=VALUE option for any of `names`, or None."""
    keys = {normalize_name(name) for name in names}
    return next((value for key, value in options.items() if normalize_name(key) in keys), None)


def check_option_names(option: str, keys: Iterable[str], valid_names: Iterable[str]) -> None:
    """Raise FieldcastError for a key of a NAME=VALUE option that would have no effect."""
    valid_names = list(dict.fromkeys(valid_names))
    for key in keys:
        if normalize_name(key) not in map(normalize_name, valid_names):
            raise FieldcastError(f'{option}: "{key}" is not one of {format_names(valid_names)}.')
