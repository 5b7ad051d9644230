"""Infer the role and unit of a column in a yield, weather, soil or satellite table.

The patterns match the output of `normalize_header`, in which "T2M_max" is "t 2 m max".
"""

import re
from typing import Literal

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.parsing.normalization import normalize_header

_REGION_WORDS = (
    "adm|region|regiao|county|district|province|provincia|municipality|municipio|comarca|kreis"
    "|landkreis|departement|department|nuts ?\\d?|fips|geo ?id|field|plot|parcel|schlag|paddock"
    "|farm|site|location|zone|area|state|country|pais"
)
ROLE_PATTERNS = {
    "region": rf"({_REGION_WORDS})( ?(id|name|code|no))?",
    "year": r"((harvest|crop) ?)?(year|yr)|ano|anio|anno|annee|jahr|erntejahr|season|safra|campana",
    "crop": r"(crop|commodity|item|cultivo|cultura|culture|kultur)( ?(name|type))?",
    "yield": r"(.* )?(yields?|yld|rendimi?ento|rendement|ertrag|resa|produtividade)( .*)?",
    "date": r"date|datum|data|fecha|time|timestamp",
    "month": r"month|mo|mes|monat|mois",
    "day": r"day|dy|dia|tag|jour",
    "doy": r"doy|day of year|julian day|yday",
    "week": r"week|semana|woche|kw",
    "sos": r"sos|(sowing|planting)( (date|day|doy))?|season start|start of season",
    "eos": r"eos|harvest(ing)? (date|day|doy)|season end|end of season",
}

_POST_HARVEST_PATTERN = (
    r"(.* )?(production|produccion|producao|erntemenge)( .*)?"
    r"|(.* )?harvest(ed)? (area|acres|ha)( .*)?|(area|acres) harvested( .*)?|area( ha)?|acres"
)
_CATEGORICAL_PATTERN = (
    r"(.* )?(class|type|texture|group|order|category|variety|cultivar)( (id|code))?"
)
_TEMPERATURE_PATTERN = (
    r"(\b|avg|mean|min|max|air|soil)(temp|t ?(avg|ave|mean|min|max|2 m))|\b(tas|tmp|tmn|tmx|lst)\b"
)
_RAIN_PATTERN = r"\brain|prec|prcp|\bppt\b|lluvia|chuva|niederschlag|pluie"
_DERIVED_PATTERN = r"\b(z|gdd|days?|sum|anom\w*|sd|std|range|index|count|hours)\b"
_YIELD_UNIT_PATTERN = r"\b(t|kg|hg|dt|q|mg|bu|lb) ?(?:per )?(ha|ac)(?:re)?\b"
_TEMPERATURE_UNIT_PATTERN = r"\b(?:deg ?)?([cfk])$|\b(celsius|fahrenheit|kelvin)\b"


def matches_role(header: str, role: str) -> bool:
    """Return whether `header` is a usual name for `role`, a key of ROLE_PATTERNS."""
    return re.fullmatch(ROLE_PATTERNS[role], normalize_header(header)) is not None


def is_post_harvest(header: str) -> bool:
    """Return whether `header` names production or harvested area, whose ratio is the yield."""
    return re.fullmatch(_POST_HARVEST_PATTERN, normalize_header(header)) is not None


def is_categorical(header: str) -> bool:
    """Return whether `header` names a class, such as "soil type", even if its cells are numbers."""
    return re.fullmatch(_CATEGORICAL_PATTERN, normalize_header(header)) is not None


def classify_input(header: str) -> Literal["temperature", "rain", "other"]:
    """Classify a numeric input. Derived values such as z-scores and degree days are "other"."""
    normalized = normalize_header(header)
    if re.search(_DERIVED_PATTERN, normalized):
        return "other"
    if re.search(_TEMPERATURE_PATTERN, normalized):
        return "temperature"
    return "rain" if re.search(_RAIN_PATTERN, normalized) else "other"


def parse_yield_unit(header: str) -> str | None:
    """Return the unit that `header` states, such as "t/ha", or None."""
    match = re.search(_YIELD_UNIT_PATTERN, normalize_header(header))
    return f"{match[1].replace('mg', 'Mg')}/{match[2]}" if match else None


def infer_temperature_unit(header: str, values: Doubles) -> str:
    """Return "degC", "degF" or "K", from `header` or else from the median of `values`."""
    if match := re.search(_TEMPERATURE_UNIT_PATTERN, normalize_header(header)):
        return {"c": "degC", "f": "degF", "k": "K"}[(match[1] or match[2])[0]]
    median = np.nanmedian(values)
    if 230 < median < 330:
        return "K"
    return "degF" if 45 < median < 120 else "degC"  # no growing season averages 45 °C


def get_celsius_conversion(unit: str) -> tuple[float, float]:
    """Return the (factor, offset) that converts a temperature in `unit` to °C."""
    return get_conversion(Quantity.AIR_TEMPERATURE, unit)
