"""Metadata in a table's preamble, on another worksheet, or in an accompanying read-me file."""

import re
from dataclasses import dataclass, field
from datetime import tzinfo
from math import fmod, isnan, nan

from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.files.parsing.numbers import is_number
from fieldcast_train.files.parsing.time_zones import (
    find_timezone,
    make_fixed_timezone,
    make_solar_timezone,
)
from fieldcast_train.options import TimestampLabel

# What follows a key: an optional unit in parentheses, a number, and an optional compass direction.
_VALUE_PATTERN = (
    r"[^\w+-]*(?:\([^)]*\))?[^\w+-]*([+-]?\d+(?:[.,]\d+)?)(?![\d'°]+\d) ?°? ?([NSEW]\b)?"
)
_TIMEZONE_LINE = re.compile(r"(?i)time ?zone|zeitzone|date ?time|(time|stamp)s? (are|in)|^dates ")
_EXPORT_TIME_LINE = re.compile(r"(?i)export|creat|generat|download")


@dataclass(frozen=True, kw_only=True)
class FileMetadata:
    """What a file states about itself. Unknown coordinates are NaN.

    Attributes:
        logger_name: The name or serial number of the device or service.
        legend: Column header -> its description.
        text: All metadata lines.
        notes: What a vendor's reader has skipped, for the read report.
    """

    latitude: float = nan
    longitude: float = nan
    timezone: tzinfo | None = None
    timestamp_label: TimestampLabel | None = None
    logger_name: str | None = None
    legend: dict[str, str] = field(default_factory=dict)
    text: str = ""
    notes: tuple[str, ...] = ()


def parse_metadata(rows: list[list[str]], headers: list[str]) -> FileMetadata:
    """Extract the metadata from the non-data `rows` of a table that has the column `headers`."""
    lines = _convert_to_lines(rows)
    text = "\n".join(lines)
    latitude = find_number("lat(?:itude)?", text)
    longitude = find_number("lon(?:g|gitude)?", text)
    if not (abs(latitude) <= 90 and abs(longitude) <= 180) or latitude == longitude == 0:
        latitude = longitude = nan
    return FileMetadata(
        latitude=latitude,
        longitude=longitude,
        timezone=_find_stated_timezone(lines, longitude),
        timestamp_label="start" if "NASA/POWER" in text else None,
        logger_name=_find_logger_name(rows, headers),
        legend=_parse_legend(lines, headers),
        text=text,
    )


def find_number(key_pattern: str, text: str) -> float:
    """Return the number after the first match of `key_pattern`, or NaN. S and W are negative."""
    match = re.search(rf"\b{key_pattern}{_VALUE_PATTERN}", text, re.IGNORECASE)
    if not match:
        return nan
    value = float(match[1].replace(",", "."))
    return -abs(value) if match[2] in ("S", "W") else value


def _convert_to_lines(rows: list[list[str]]) -> list[str]:
    """Join each row's cells. Open-Meteo's row of keys above values becomes "key: value" lines."""
    lines = []
    for index, row in enumerate(rows):
        if "latitude" not in map(str.lower, row) or any(map(is_number, row)):
            lines.append(" ".join(filter(None, row)))
            continue
        value_rows = [later for later in rows[index + 1 : index + 3] if any(map(is_number, later))]
        if value_rows:
            has_several_sites = len(value_rows) > 1
            lines += [
                f"{key}: {value}"
                for key, value in zip(row, value_rows[0], strict=True)
                if not (has_several_sites and "itude" in key.lower())
            ]
    return lines


def _parse_legend(lines: list[str], headers: list[str]) -> dict[str, str]:
    def make_key(header: str) -> str:
        return normalize_header(header).replace(" ", "")

    header_by_key = {make_key(header): header for header in headers}
    legend = {}
    for line in lines:
        match = re.fullmatch(r"#? ?(\S+?):?\s+(.+)", line)
        if match and (header := header_by_key.get(make_key(match[1]))):
            legend[header] = match[2]
    return legend


def _find_stated_timezone(lines: list[str], longitude: float) -> tzinfo | None:
    text = "\n".join(lines)
    if abs(offset_seconds := find_number("utc_offset_seconds", text)) <= 14 * SECONDS_PER_HOUR:
        # Open-Meteo reads its data at the offset's whole hours, and shifts only the labels.
        return make_fixed_timezone(offset_seconds - fmod(offset_seconds, SECONDS_PER_HOUR))
    if re.search(r"^Dates .* in LST", text, re.MULTILINE) and not isnan(longitude):
        return make_solar_timezone(longitude)  # NASA POWER's local solar time
    if match := re.search(r"(?im)^Time ?Zone: ([+-]?)(\d+(\.\d+)?)$", text):
        return find_timezone(f"UTC{match[1] or '+'}{match[2]}")
    timezone_lines = [
        line for line in lines if _TIMEZONE_LINE.search(line) and not _EXPORT_TIME_LINE.search(line)
    ]
    return next(filter(None, map(find_timezone, timezone_lines)), None)


def _find_logger_name(rows: list[list[str]], headers: list[str]) -> str | None:
    for row in rows:
        if row[0] == "TOA5" and len(row) > 1:  # Campbell Scientific
            return row[1] or None
        # METER writes the serial number in the row that names the ports.
        cells = [cell for cell in row if cell]
        non_port_cells = [cell for cell in cells if not re.fullmatch(r"(?i)port ?\d", cell)]
        if len(non_port_cells) == 1 and len(cells) > 1:
            return non_port_cells[0]
    hobo_serial = re.search(r"LGR S/N: (\d+)", " ".join(headers))
    return hobo_serial[1] if hobo_serial else None
