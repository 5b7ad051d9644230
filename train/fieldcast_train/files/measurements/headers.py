"""Parsing of a column header into a quantity, a unit, and a sensor's depth or height."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

from fieldcast_edge.core.quantities import (
    FLOW_QUANTITIES,
    HOURLY_QUANTITIES,
    MOISTURE_QUANTITIES,
    QUANTITY_BY_KEY,
    Quantity,
)
from fieldcast_edge.core.units import get_supported_units
from fieldcast_train.files.measurements import header_patterns
from fieldcast_train.files.measurements.irradiance import JOULES_PER_UNIT
from fieldcast_train.files.measurements.samples import get_hourly_quantity
from fieldcast_train.files.parsing.normalization import Unit, normalize_header, parse_unit

# These precede the ranks of `header_patterns`, which start at 0.
USER_SELECTED_RANK = -2  # selected by --column
CANONICAL_NAME_RANK = -1  # named as in the hourly table, such as "soil_moisture"

MAST_QUANTITIES = (Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY, Quantity.WIND_SPEED)

_SOIL_QUANTITIES = (*MOISTURE_QUANTITIES, Quantity.SOIL_TEMPERATURE)
_HEIGHT = re.compile(r"\b(\d+(?:\.\d+)?) (cm|m|ft)\b(?! s\b)")  # in a normalized header
_DEPTH = re.compile(
    r"(?<![\d.])(?<![mM])(?P<top>\d+(?:[.,]\d+)?)(?:(?:[ _]to[ _]| ?- ?)(?P<bottom>\d+))?[ _]?"
    r'(?P<unit>cm|mm|m|inch(?:es)?|in|")(?![a-z\d]|\^?-\d)',
    re.IGNORECASE,
)
_CM_PER_UNIT = {"cm": 1, "mm": 0.1, "m": 100, "ft": 30.48}
_CM_PER_INCH = 2.54
# HOBO's serial numbers and channels, the depths in inches of the USDA's SCAN stations, and a
# statistic without a separator, as in the mesonets' TEMP2MAVG.
_VENDOR_REWRITES = (
    (r"LGR S/N: \d+,? ?|LBL: ", ""),
    (r"SEN S/N: ", "sensor "),
    (r"^Ch: ?(\d+) -", r"channel \1"),
    (r"\.I-1:-(\d+)", r" \1in"),
    (r"(?<=[A-Za-z\d])(AVG|MEAN|MAX|STD|TOT|avg|mean|max|std)(?![A-Za-z])", r"_\1"),
    (r"(?<=[A-Za-z])(MIN|min)(?![A-Za-z])", r"_\1"),
)
# A unit appended without a separator, as in "tempf" and "dailyrainin".
_ATTACHED_UNIT = re.compile(
    r"(?:(?<=temp)|(?<=tmp)|(?<=temp\d))[cf]$|(?<=speed)mph$|(?:(?<=rain)|(?<=rate))in$"
)


@dataclass(frozen=True, kw_only=True)
class HeaderInfo:
    """What a header states about its column.

    Attributes:
        rank: Among columns of one quantity, the lowest rank is selected.
        keywords: The normalized header without its unit and depth.
        unit: None if unstated. An unknown unit is kept as written, so that it is reported as an
            error instead of being replaced by the default.
        level_cm: The depth of a soil sensor, or the height of one on a mast.
    """

    quantity: Quantity
    rank: int
    keywords: str
    unit: Unit | None = None
    level_cm: float | None = None


@dataclass(frozen=True)
class Exclusion:
    """The reason why a column is not used, for the read report."""

    reason: str


UNRECOGNISED = Exclusion("not recognised")


def get_file_units(quantity: Quantity) -> list[str]:
    """Return the units in which a file may state `quantity`."""
    units = get_supported_units(quantity)
    match quantity:
        case Quantity.SOIL_MOISTURE:
            return [*units, "index"]
        case Quantity.IRRADIANCE:
            return [*units, *JOULES_PER_UNIT, *get_supported_units(Quantity.ILLUMINANCE)]
        case Quantity.RAIN:
            return [*units, *get_supported_units(Quantity.RAIN_RATE)]
        case Quantity.IRRIGATION:
            return [*units, "mm/h", "mm/day", *get_supported_units(Quantity.IRRIGATION_SECONDS)]
        case _:
            return units


@cache
def classify_header(
    header: str, subheaders: tuple[str, ...] = (), description: str = ""
) -> HeaderInfo | Exclusion:
    """Return what the column holds, or the reason why it is not used.

    Args:
        subheaders: The column's cells in further header rows.
        description: The column's entry in the file's legend.
    """
    header = _rewrite_vendor_syntax(header)
    quantity = QUANTITY_BY_KEY.get(normalize_header(header).replace(" ", "_"))
    if quantity in FLOW_QUANTITIES:
        return Exclusion("a flow meter, which has no column in the hourly table")
    if quantity is not None and get_hourly_quantity(quantity) in HOURLY_QUANTITIES:
        return parse_header(quantity, header, subheaders, description, rank=CANONICAL_NAME_RANK)
    qualifiers = " ".join(text for text in subheaders if not parse_unit(text))
    for text in (f"{header} {qualifiers}", description):
        keywords = normalize_header(re.sub(r"\bmm/\d+ ?min\b", "", text))
        for pattern, quantity, rank in header_patterns.QUANTITY_PATTERNS:
            if not pattern.search(keywords):
                continue
            for exclusion_pattern, quantities, reason in header_patterns.EXCLUSION_PATTERNS:
                if quantity in quantities and exclusion_pattern.search(keywords):
                    return Exclusion(reason)
            info = parse_header(quantity, header, subheaders, description, rank=rank)
            unit = info.unit
            if quantity == Quantity.SOIL_MOISTURE and unit and unit.name in ("cbar", "kPa"):
                tension = Quantity.SOIL_TENSION  # Davis and WeeWX call it soil moisture
                return parse_header(tension, header, subheaders, description, rank=rank)
            if unit and parse_unit(unit.name) and unit.name not in get_file_units(quantity):
                return Exclusion(f"its unit is not a unit of {quantity.key}")
            return info
    return UNRECOGNISED


def parse_header(
    quantity: Quantity,
    header: str,
    subheaders: tuple[str, ...] = (),
    description: str = "",
    *,
    rank: int,
) -> HeaderInfo:
    """Extract the unit and the level from the header of a column whose `quantity` is known."""
    header = _rewrite_vendor_syntax(header)
    level_cm = None
    if quantity in _SOIL_QUANTITIES:
        header, level_cm = _extract_depth(header)
        for text in (*subheaders, description):
            if level_cm is None:
                _, level_cm = _extract_depth(text)
    bracketed_texts = [
        bracketed
        for text in (header, description)
        for bracketed in re.findall(r"[(\[](.+?)[)\]]", text)
    ]
    unit_text = _find_unit_text(quantity, header, [*subheaders, *bracketed_texts])
    if unit_text and len(unit_text) > 2:  # a shorter unit may also occur inside a word
        header = header.replace(unit_text, " ")
    qualifiers = " ".join(text for text in subheaders if text != unit_text)
    keywords = normalize_header(f"{header} {qualifiers}")
    if quantity in MAST_QUANTITIES and (height := _HEIGHT.search(keywords)):
        level_cm = float(height[1]) * _CM_PER_UNIT[height[2]]
    return HeaderInfo(
        quantity=quantity,
        rank=rank,
        keywords=keywords,
        unit=(parse_unit(unit_text) or Unit(unit_text)) if unit_text else None,
        level_cm=level_cm,
    )


def _rewrite_vendor_syntax(header: str) -> str:
    header = unicodedata.normalize("NFKC", header)
    for pattern, replacement in _VENDOR_REWRITES:
        header = re.sub(pattern, replacement, header)
    return header.strip()


def _extract_depth(text: str) -> tuple[str, float | None]:
    """Return `text` without its depth, and the depth in cm. A range yields its midpoint."""
    if match := re.search(r"(?<![^_ ])(\d+)[xX](\d+)(?![^_ ])", text):  # 0x05 means 0.05 m
        return text.replace(match[0], " "), 100 * float(f"{match[1]}.{match[2]}")
    if match := _DEPTH.search(text):
        top = float(match["top"].replace(",", "."))
        midpoint = (top + float(match["bottom"] or top)) / 2
        cm_per_unit = _CM_PER_UNIT.get(match["unit"].lower(), _CM_PER_INCH)
        return text.replace(match[0], " "), midpoint * cm_per_unit
    return text, None


def _find_unit_text(quantity: Quantity, header: str, annotations: list[str]) -> str | None:
    """Return the unit as the file spells it. `annotations` are subheaders and bracketed texts."""
    if stated := next(filter(parse_unit, annotations), None):
        return stated
    name = re.sub(r"\(.*\)|\[.*\]", "", header).strip()
    name = re.sub(rf"([ _]({header_patterns.STATISTICS}))+$", "", name, flags=re.IGNORECASE)
    if re.fullmatch(r"T[AS][_ ]F", name, re.IGNORECASE):  # in AmeriFlux, F means gap-filled
        return None
    word_boundaries = re.finditer(r"[\s_,/-]+|(?<=[a-z])(?=[A-Z%°])", name)
    suffixes = [name[boundary.end() :] for boundary in word_boundaries if boundary.end()]
    # METER writes the unit between the port and the name. There, "PA" and "in" are not units.
    prefixes = re.findall(r"(?<!\S)(\S*[^\w\s]\S*|[a-z]\w{2,3}|mm|in(?= [Pp]rec)) ", name)
    for text in (*suffixes, *prefixes, *_ATTACHED_UNIT.findall(name)):
        unit = parse_unit(text)
        if unit and unit.name in get_file_units(quantity) and unit.name not in ("m", "s", "cm"):
            return str(text)
    # Any other unit is returned too, so that the column is excluded or reported as an error.
    delimited_words = re.findall(r"(?:, | - )(\S+)$|^(\S+) ", name)
    other_units: list[str] = [
        word
        for groups in delimited_words
        for word in groups
        if len(word) > 1 and parse_unit(word) and not word.isupper()
    ]
    unknown_ratios = [
        text for text in annotations if re.fullmatch(r"[^\W\d]{1,5}\d?/[^\W\d]{1,4}\d?", text)
    ]
    return next(iter(other_units + unknown_ratios), None)
