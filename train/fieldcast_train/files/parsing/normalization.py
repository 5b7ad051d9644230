"""Normalization of header text and of unit spellings."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

# Matches a normalized header that names a date or a time.
TIME_KEYWORDS = re.compile(
    r"\b(date|time|stamp|datum|zeit|uhrzeit|fecha|hora|heure|horodat|tijd|epoch|unix)"
    r"|\b(data|ora|dt|day|utc|created|changed|updated)\b"
)

# Canonical unit name -> its spellings after `_normalize_unit`, separated by spaces.
_UNIT_SPELLINGS = {
    "m3/m3": "m3m3 cm3cm3 vv volvol m3m",
    "fraction": "fraction frac 01 ratio",
    "%": "% percent perc pct pc %rh rh% %vwc vwc% %vol vol% %vv %volume",
    "index": "index %index",
    "degC": "degc c oc celsius degcelsius degreec degreesc degreecelsius degreescelsius tc",
    "degF": "degf f of fahrenheit degreef degreesf degreesfahrenheit tf",
    "K": "k kelvin degk",
    "m/s": "ms mps msec meterssecond metersecond metressecond",
    "km/h": "kmh kph kmhr kmph",
    "mph": "mph mih mileshour",
    "kn": "kn kt kts knot knots",
    "hPa": "hpa mbar mb millibar millibars",
    "kPa": "kpa",
    "Pa": "pa",
    "MPa": "mpa",
    "cbar": "cb cbar centibar centibars",
    "bar": "bar bars",
    "inHg": "inhg",
    "mmHg": "mmhg",
    "mm": "mm millimeter millimeters millimetres lm2 kgm2",
    "cm": "cm",
    "m": "m",
    "in": "in inch inches",
    "mm/h": "mmh mmhr mmhour",
    "in/h": "inh inhr inhour inchhour inchh",
    "cm/h": "cmh cmhr",
    "mm/day": "mmd mmday",
    "mm/s": "mms kgm2s",
    "lx": "lx lux",
    "klx": "klx klux",
    "fc": "fc lumft2",
    "s": "s sec seconds",
    "min": "minutes mins",
    "W/m2": "wm2 wattm2 wattsm2 wsqm wm watt",
    "kW/m2": "kwm2",
    "J/m2": "jm2",
    "kJ/m2": "kjm2",
    "MJ/m2": "mjm2 mj",
    "J/cm2": "jcm2",
    "Wh/m2": "whm2 whrm2",
    "kWh/m2": "kwhm2 kwhrm2",
    "Ly": "ly langley langleys",
    # Units of unsupported quantities. A column that has one of them is excluded.
    "V": "v mv volts volt",
    "L": "l litres liters gal gallons m3 lmin lh",
    "umol": "umolm2s μmolm2s μe",
    "counts": "counts raw adc tips pulses",
    "other": "pf deg degrees ppm dsm mscm km w kw kwh wh ohm hz",
}
_UNIT_BY_SPELLING = {
    spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings.split()
}
_PERIOD = re.compile(r"(\d*)(min|h|hr|hour|d|day)")
_PERIOD_SECONDS = {"min": 60, "h": 3600, "hr": 3600, "hour": 3600, "d": 86_400, "day": 86_400}


class Unit(NamedTuple):
    """A unit name, and the period that it is divided by: "MJ m-2 d-1" is ("MJ/m2", 86400)."""

    name: str
    period_seconds: int | None = None


@cache
def normalize_header(header: str) -> str:
    """Return the lower-case words and numbers of `header`, without accents or punctuation.

    Words are split at case changes and at digits: "AirTemp_2m" becomes "air temp 2 m".
    """
    text = unicodedata.normalize("NFKD", header)
    text = "".join(char for char in text if not unicodedata.combining(char))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return " ".join(re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", text.casefold()))


def parse_unit(text: str) -> Unit | None:
    """Return the canonical unit that `text` spells, or None if it is not a known unit."""
    spelling = _normalize_unit(text)
    if spelling in _UNIT_BY_SPELLING:
        return Unit(_UNIT_BY_SPELLING[spelling])
    for split_index in range(len(spelling) - 1, 0, -1):
        name = _UNIT_BY_SPELLING.get(spelling[:split_index])
        period = _PERIOD.fullmatch(spelling[split_index:])
        if name and period and (name in ("mm", "in", "Ly") or "m2" in name):
            return Unit(name, int(period[1] or 1) * _PERIOD_SECONDS[period[2]])
    return None


def is_unit(cell: str) -> bool:
    """Return whether the whole of `cell` is a known unit."""
    return len(cell) < 30 and parse_unit(cell) is not None


def _normalize_unit(text: str) -> str:
    """Remove case, punctuation and negative exponents: "W m^-2" and "W/m²" both become "wm2"."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).casefold().replace("−", "-")
    text = re.sub(r"(?<=[a-z])\^?-1(?!\d)|\bper\b|_per_", "", text)
    return re.sub(r"[^\w%]|_", "", text.replace("°", "deg"))
