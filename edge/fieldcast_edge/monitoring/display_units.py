"""Conversion of canonical values to the units that people read."""

from math import isnan
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.retention import index_to_tension
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.core.util.arrays import Doubles

UnitSystem = Literal["metric", "us"]
MISSING_TEXT = "–"


class DisplayUnit(Struct, frozen=True, kw_only=True):
    """A unit for display, where canonical value = displayed value * factor + offset.

    Attributes:
        min_span: Smallest range of a chart's axis, so that sensor noise is not magnified.
        is_tension: The canonical value is a moisture index, and the displayed one is kPa.
    """

    symbol: str
    decimals: int
    factor: float = 1.0
    offset: float = 0.0
    min_span: float = 1.0
    is_tension: bool = False

    def convert_values(self, values: ArrayLike) -> Doubles:
        """Convert canonical values to this unit."""
        canonical = np.asarray(values, np.float64)
        if self.is_tension:
            return np.asarray(index_to_tension(canonical))
        return (canonical - self.offset) / self.factor

    def format_number(self, value: float | None) -> str:
        """Format a canonical value in this unit, without the symbol."""
        if value is None or isnan(value):
            return MISSING_TEXT
        return f"{float(self.convert_values(value)):z,.{self.decimals}f}"

    def format_value(self, value: float | None) -> str:
        """Format a canonical value in this unit, with the symbol."""
        number = self.format_number(value)
        return number if number == MISSING_TEXT else f"{number} {self.symbol}"


class DisplayUnits(Struct, frozen=True, kw_only=True):
    """The units of one unit system."""

    system: UnitSystem
    depth: DisplayUnit
    volume: DisplayUnit
    length: DisplayUnit
    temperature: DisplayUnit
    speed: DisplayUnit
    pressure: DisplayUnit

    def get_unit(self, quantity: Quantity) -> DisplayUnit:
        """Return the unit of an hourly quantity. For soil moisture, use `select_moisture_unit`."""
        return {
            Quantity.SOIL_TEMPERATURE: self.temperature,
            Quantity.AIR_TEMPERATURE: self.temperature,
            Quantity.RELATIVE_HUMIDITY: _PERCENT,
            Quantity.IRRADIANCE: _WATTS_PER_SQUARE_METRE,
            Quantity.WIND_SPEED: self.speed,
            Quantity.PRESSURE: self.pressure,
            Quantity.RAIN: self.depth,
            Quantity.IRRIGATION: self.depth,
        }[quantity]


def _derive_unit(quantity: Quantity, symbol: str, decimals: int) -> DisplayUnit:
    factor, offset = get_conversion(quantity, symbol)
    return DisplayUnit(symbol=symbol, decimals=decimals, factor=factor, offset=offset)


_PERCENT = DisplayUnit(symbol="%", decimals=0, min_span=10)
_WATTS_PER_SQUARE_METRE = DisplayUnit(symbol="W/m2", decimals=0, min_span=100)
VOLUMETRIC = DisplayUnit(symbol="m3/m3", decimals=3, min_span=0.04)
INDEX = DisplayUnit(symbol="% index", decimals=0, factor=0.01, min_span=10)  # as in gateway.toml
TENSION = DisplayUnit(symbol="kPa", decimals=0, min_span=10, is_tension=True)

METRIC = DisplayUnits(
    system="metric",
    depth=DisplayUnit(symbol="mm", decimals=1),
    volume=DisplayUnit(symbol="L", decimals=0),
    length=DisplayUnit(symbol="cm", decimals=0),
    temperature=_derive_unit(Quantity.AIR_TEMPERATURE, "°C", 1),
    speed=DisplayUnit(symbol="m/s", decimals=1),
    pressure=DisplayUnit(symbol="hPa", decimals=0),
)
US = DisplayUnits(
    system="us",
    depth=_derive_unit(Quantity.RAIN, "in", 2),
    volume=DisplayUnit(symbol="gal", decimals=0, factor=3.785411784),
    length=DisplayUnit(symbol="in", decimals=0, factor=2.54),
    temperature=_derive_unit(Quantity.AIR_TEMPERATURE, "°F", 1),
    speed=_derive_unit(Quantity.WIND_SPEED, "mph", 1),
    pressure=_derive_unit(Quantity.PRESSURE, "inHg", 2),
)
UNITS_BY_SYSTEM: dict[str, DisplayUnits] = {units.system: units for units in (METRIC, US)}


def select_moisture_unit(history: Hourly) -> DisplayUnit:
    """Return the unit in which a probe's thresholds are configured."""
    if history.is_tension:
        return TENSION
    return INDEX if history.is_index else VOLUMETRIC
