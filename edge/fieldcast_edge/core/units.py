"""Conversion from sensor and file units to canonical units."""

from functools import lru_cache

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError

_LITRES_PER_US_GALLON = 3.785411784

# Canonical unit -> source unit -> (factor, offset), where canonical = source * factor + offset.
_CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "m3/m3": {"m3/m3": (1, 0), "fraction": (1, 0), "%": (0.01, 0)},
    "degC": {"degC": (1, 0), "degF": (5 / 9, -160 / 9), "K": (1, -273.15)},
    "%": {"%": (1, 0), "fraction": (100, 0)},
    "W/m2": {"W/m2": (1, 0), "kW/m2": (1000, 0)},
    "m/s": {"m/s": (1, 0), "km/h": (1 / 3.6, 0), "mph": (0.44704, 0), "kn": (1852 / 3600, 0)},
    "hPa": {
        "hPa": (1, 0),
        "mbar": (1, 0),
        "Pa": (0.01, 0),
        "kPa": (10, 0),
        "inHg": (33.86389, 0),
        "mmHg": (1.333224, 0),
    },
    "mm": {"mm": (1, 0), "cm": (10, 0), "m": (1000, 0), "in": (25.4, 0)},
    "mm/h": {
        "mm/h": (1, 0),
        "cm/h": (10, 0),
        "in/h": (25.4, 0),
        "mm/day": (1 / 24, 0),
        "mm/s": (3600, 0),
    },
    "lx": {"lx": (1, 0), "klx": (1000, 0), "fc": (10.76391, 0)},
    "s": {"s": (1, 0), "min": (60, 0), "h": (3600, 0)},
    "kPa": {
        "kPa": (1, 0),
        "cbar": (1, 0),
        "hPa": (0.1, 0),
        "mbar": (0.1, 0),
        "bar": (100, 0),
        "MPa": (1000, 0),
        "-kPa": (-1, 0),  # matric potential
    },
    "L": {"L": (1, 0), "m3": (1000, 0), "gal": (_LITRES_PER_US_GALLON, 0)},
    "L/h": {
        "L/h": (1, 0),
        "L/min": (60, 0),
        "L/s": (3600, 0),
        "m3/h": (1000, 0),
        "gal/min": (60 * _LITRES_PER_US_GALLON, 0),
        "gal/h": (_LITRES_PER_US_GALLON, 0),
    },
}
_UNIT_ALIASES = {
    "c": "degc",
    "celsius": "degc",
    "f": "degf",
    "fahrenheit": "degf",
    "kelvin": "k",
    "percent": "%",
    "lux": "lx",
    "klux": "klx",
    "mb": "mbar",
    "kph": "km/h",
    "kmh": "km/h",
    "mps": "m/s",
    "knots": "kn",
    "inch": "in",
    "inches": "in",
    "mm/hr": "mm/h",
    "in/hr": "in/h",
    "mm/d": "mm/day",
    "cb": "cbar",
    "centibar": "cbar",
    "centibars": "cbar",
    "litre": "l",
    "litres": "l",
    "liter": "l",
    "liters": "l",
    "gallon": "gal",
    "gallons": "gal",
    "gpm": "gal/min",
    "lpm": "l/min",
}
_SYMBOL_REPLACEMENTS = str.maketrans(
    {"²": "2", "³": "3", "°": "deg", "℃": "degc", "℉": "degf", "^": "", " ": ""}
)


def get_supported_units(quantity: Quantity) -> list[str]:
    """Return the units that `quantity` can be converted from, the canonical unit first."""
    return list(_CONVERSIONS[quantity.unit])


@lru_cache(maxsize=256)
def get_conversion(quantity: Quantity, unit: str) -> tuple[float, float]:
    """Return (factor, offset) such that canonical value = value in `unit` * factor + offset.

    Case and spaces in `unit` are ignored, and common aliases such as "°F" are accepted.

    Raises:
        FieldcastError: `unit` is not a supported unit of `quantity`.
    """
    normalized_unit = unit.translate(_SYMBOL_REPLACEMENTS).lower()
    normalized_unit = _UNIT_ALIASES.get(normalized_unit, normalized_unit)
    for source_unit, conversion in _CONVERSIONS[quantity.unit].items():
        if source_unit.lower() == normalized_unit:
            return conversion
    supported_units = ", ".join(get_supported_units(quantity))
    raise FieldcastError(f'"{unit}" is not a unit of {quantity.key}. Use one of {supported_units}.')
