"""Time zone parsing, and conversion of local times across daylight saving transitions."""

import re
from datetime import datetime, timedelta, tzinfo
from datetime import timezone as FixedOffset
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError

_OFFSET_PATTERN = r"([+\-−])\s?(\d{1,2})(?::?([0-5]\d)|\.(\d+))?(?!\d)"
# CST, IST and BST are omitted because each abbreviates several time zones.
_ABBREVIATION_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "SAST": 2, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10},
}


def make_fixed_timezone(offset_seconds: float) -> tzinfo:
    """Return the time zone that is always `offset_seconds` east of UTC."""
    return FixedOffset(timedelta(seconds=offset_seconds))


def make_solar_timezone(longitude: float) -> tzinfo:
    """Return the whole-hour time zone that is nearest to mean solar time at `longitude`."""
    return make_fixed_timezone(round(longitude / 15) * SECONDS_PER_HOUR)


def parse_utc_offset(text: str) -> float | None:
    """Return the seconds east of UTC for "Z", "+0100", "GMT+02:00", "UTC + 1.0" or "CEST"."""
    text = re.sub(r"\[.*\]$", "", text.strip().upper())
    if text in _ABBREVIATION_HOURS:
        return _ABBREVIATION_HOURS[text] * SECONDS_PER_HOUR
    match = re.fullmatch(rf"(?:UTC|GMT)?\s?{_OFFSET_PATTERN}(?: [A-Z]{{3,4}})?", text)
    if not match or int(match[2]) > 14:
        return None
    hours = float(f"{match[2]}.{match[4] or 0}") + int(match[3] or 0) / 60
    return hours * SECONDS_PER_HOUR * (1 if match[1] == "+" else -1)


def find_timezone(text: str) -> tzinfo | None:
    """Return the time zone that a header or comment names, as in "Date Time, GMT+02:00"."""
    if match := re.search(rf"(?:UTC|GMT)\s?{_OFFSET_PATTERN}", text, re.IGNORECASE):
        offset = parse_utc_offset(match[0])
        return None if offset is None else make_fixed_timezone(offset)
    if (match := re.search(r"[A-Z][a-z]+/[\w/-]+", text)) and match[0] in available_timezones():
        return ZoneInfo(match[0])
    if re.search(r"(?<![a-z])(utc|gmt)(?![a-z])|dateutc|timeutc", text, re.IGNORECASE):
        return make_fixed_timezone(0)
    if "T/" in text:  # "EST/EDT" and "CST/CDT" do not identify a single offset
        return None
    for name in re.findall(r"(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])", text):
        if name in _ABBREVIATION_HOURS:
            return make_fixed_timezone(_ABBREVIATION_HOURS[name] * SECONDS_PER_HOUR)
    return None


def parse_timezone_option(text: str) -> tzinfo:
    """Parse the value of --timezone, which is a UTC offset or an IANA name in any case.

    Raises:
        FieldcastError: `text` is neither. The message suggests the closest name.
    """
    if (offset := parse_utc_offset(text)) is not None:
        return make_fixed_timezone(offset)
    names = {name.lower(): name for name in available_timezones()}
    if name := names.get(text.strip().lower().replace(" ", "_")):
        return ZoneInfo(name)
    suggestions = [key for key in names if key.endswith(f"/{text.lower()}")]
    suggestions = suggestions or get_close_matches(text.lower(), names, 1)
    example = names[suggestions[0]] if suggestions else "Europe/Rome"
    raise FieldcastError(
        f'--timezone "{text}" is not a time zone. Use a name such as {example}, or an offset such '
        "as UTC+1."
    )


def convert_to_utc(local_times: Doubles, timezone: tzinfo) -> Doubles:
    """Convert the local times of one series to Unix seconds.

    Args:
        local_times: In file order, which distinguishes the two occurrences of the hour that
            repeats when daylight saving time ends.

    Returns:
        NaN for a time in the hour that is skipped when daylight saving time starts.
    """
    if (offset := timezone.utcoffset(None)) is not None:
        return local_times - offset.total_seconds()
    if len(local_times) > 1 and np.median(np.diff(local_times)) < 0:
        return convert_to_utc(local_times[::-1], timezone)[::-1]
    index = pd.DatetimeIndex(local_times.astype("datetime64[s]"))
    as_daylight, as_standard = (
        index.tz_localize(timezone, np.full(len(index), is_dst), "NaT").tz_convert(None).to_numpy()
        for is_dst in (True, False)
    )
    earlier, later = np.minimum(as_daylight, as_standard), np.maximum(as_daylight, as_standard)
    utc_times = np.where(np.isnat(earlier), np.nan, earlier.astype(np.float64))
    ambiguous_rows = np.flatnonzero(earlier < later)
    ambiguous_days = local_times[ambiguous_rows] // SECONDS_PER_DAY
    for day in np.unique(ambiguous_days):
        rows = ambiguous_rows[ambiguous_days == day]
        steps = np.diff(local_times[rows], prepend=-np.inf)
        repeated_rows = rows[(steps == 0) | (np.cumsum(steps < 0) > 0)]
        utc_times[repeated_rows] = later[repeated_rows].astype(np.float64)
    return utc_times


def get_seasonal_timezones(timezone: tzinfo, local_times: Doubles) -> list[tzinfo]:
    """Return the standard and the daylight offset of `timezone`, as fixed time zones.

    A logger's clock may have stayed on either. The list is empty if `timezone` has no daylight
    saving time in the median year of `local_times`.
    """
    year = pd.Timestamp(float(np.median(local_times)), unit="s").year
    offsets = {timezone.utcoffset(datetime(year, month, 15)) or timedelta() for month in (1, 7)}
    return [FixedOffset(offset) for offset in sorted(offsets)] if len(offsets) > 1 else []
