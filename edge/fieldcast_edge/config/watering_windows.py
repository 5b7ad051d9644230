"""When a zone may be watered: daily windows such as "21:00-05:00", and permitted weekdays."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from math import inf
from typing import NamedTuple

from msgspec import Struct

from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_MINUTES_PER_DAY = 1440
_LOOKAHEAD_DAYS = 15  # two occurrences of a weekly window
_TIME = r"(\d\d?):([0-5]\d)|(sunrise|sunset)(?:\s*([+-])\s*(\d{1,3}(?:\.\d+)?)\s*(h|min|m)\b)?"
_WINDOW_PATTERN = re.compile(rf"\s*(?:{_TIME})\s*(?:[-–]|to)\s*(?:{_TIME})\s*", re.IGNORECASE)
_HORIZON_SINE = -0.0145  # the upper edge of the sun, with refraction
# Near the poles, sunrise and sunset are taken to be at least this far apart.
_MIN_DAY_OR_NIGHT_SECONDS = 4 * SECONDS_PER_HOUR


class TimeOfDay(NamedTuple):
    """`minutes` after local midnight or, with an `event`, after "sunrise" or "sunset"."""

    minutes: float
    event: str | None = None


class WindowOccurrence(Struct, frozen=True, kw_only=True):
    """One occurrence of a watering window. All fields are Unix times.

    Attributes:
        next_start: The start of the following usable occurrence.
    """

    start: float
    end: float
    next_start: float


class WateringSchedule(Struct, frozen=True, kw_only=True):
    """A zone's permitted times. With no `windows` and no `weekdays`, every time is permitted.

    Adjacent and overlapping windows are merged. A window belongs to the weekday on which it starts.

    Attributes:
        coordinates: (latitude, longitude), required for windows that refer to the sun.
    """

    timezone: tzinfo
    windows: tuple[str, ...] = ()
    weekdays: tuple[str, ...] = ()
    coordinates: tuple[float, float] | None = None

    def list_occurrences(self, now: float) -> tuple[tuple[float, float], ...]:
        """Return the (start, end) Unix times from the day before `now` to two weeks after."""
        if not (self.windows or self.weekdays):
            return ((now, inf),)
        return _list_occurrences(self, datetime.fromtimestamp(now, self.timezone).date())

    def find_next_window(self, now: float, min_seconds: float = 0.0) -> WindowOccurrence | None:
        """Return the current or next occurrence with `min_seconds` left; None if there is none."""
        usable = [
            (start, end)
            for start, end in self.list_occurrences(now)
            if end > now and end - max(start, now) >= min_seconds
        ]
        if not usable:
            return None
        start, end = usable[0]
        next_start = usable[1][0] if len(usable) > 1 else now
        return WindowOccurrence(start=start, end=end, next_start=next_start)

    def list_durations(self, start_time: float, end_time: float) -> list[float]:
        """Return the seconds of each permitted period between two times at most 14 days apart."""
        return [
            min(end, end_time) - max(start, start_time)
            for start, end in self.list_occurrences(start_time)
            if max(start, start_time) < min(end, end_time)
        ]


def parse_window(text: str) -> tuple[TimeOfDay, TimeOfDay]:
    """Parse a window such as "21:00-05:00" or "sunset+1h to sunrise-30min" into its two ends.

    Raises:
        ValueError: `text` is not two different times of day.
    """
    if match := _WINDOW_PATTERN.fullmatch(text):
        start, end = _parse_time(*match.groups()[:6]), _parse_time(*match.groups()[6:])
        is_within_day = start.minutes < _MINUTES_PER_DAY and end.minutes <= _MINUTES_PER_DAY
        is_near_event = all(abs(each.minutes) <= 720 for each in (start, end) if each.event)
        if is_within_day and is_near_event and start != end:
            return start, end
    raise ValueError(
        f'window {text!r} is not two different times of day, such as "21:00-05:00" or '
        '"sunset+1h to sunrise-30min"'
    )


def parse_weekday(text: str) -> int:
    """Return 0 for Monday to 6 for Sunday, from an English name or its first three letters.

    Raises:
        ValueError: `text` is not a weekday.
    """
    for index, name in enumerate(WEEKDAYS):
        if len(text) >= 3 and name.startswith(text.lower()):
            return index
    raise ValueError(f'weekday {text!r} is not a day such as "mon" or "sunday"')


def _parse_time(
    hour: str | None, minute: str, event: str, sign: str | None, amount: str, unit: str
) -> TimeOfDay:
    if hour is not None:
        return TimeOfDay(int(hour) * 60 + int(minute))
    offset = float(sign + amount) * (60 if unit.lower() == "h" else 1) if sign else 0.0
    return TimeOfDay(offset, event.lower())


@lru_cache(maxsize=256)
def _list_occurrences(schedule: WateringSchedule, today: date) -> tuple[tuple[float, float], ...]:
    windows = [parse_window(text) for text in schedule.windows or ("00:00-24:00",)]
    weekdays = {parse_weekday(text) for text in schedule.weekdays or WEEKDAYS}
    periods = []
    for day in (today + timedelta(days=offset) for offset in range(-1, _LOOKAHEAD_DAYS)):
        for start, end in windows if day.weekday() in weekdays else ():
            end_day = day + timedelta(days=_crosses_midnight(start, end))
            periods.append(
                (_resolve_time(schedule, start, day), _resolve_time(schedule, end, end_day))
            )
    occurrences: list[tuple[float, float]] = []
    for start_time, end_time in sorted(period for period in periods if period[0] < period[1]):
        if occurrences and start_time <= occurrences[-1][1]:
            start_time, previous_end = occurrences.pop()
            end_time = max(end_time, previous_end)
        occurrences.append((start_time, end_time))
    return tuple(occurrences)


def _crosses_midnight(start: TimeOfDay, end: TimeOfDay) -> bool:
    """Return whether the window ends on the next day. This must not vary with the season.

    Otherwise "05:00-sunrise" would last almost 24 hours once the sun rises before 05:00.
    """
    if start.event and end.event:
        order = {"sunrise": 0, "sunset": 1}
        return (order[end.event], end.minutes) < (order[start.event], start.minutes)
    noon = _MINUTES_PER_DAY / 2
    if end.event:
        return end.event == "sunrise" and start.minutes >= noon
    if start.event:
        return start.event == "sunset" and end.minutes < noon
    return end.minutes < start.minutes


def _resolve_time(schedule: WateringSchedule, time_of_day: TimeOfDay, day: date) -> float:
    midnight = datetime.combine(day, time(), schedule.timezone)
    if time_of_day.event is None:
        # Arithmetic on an aware datetime is in local time, so it follows daylight saving.
        return (midnight + timedelta(minutes=time_of_day.minutes)).timestamp()
    assert schedule.coordinates is not None
    sunrise, sunset = _find_sun_times(midnight.timestamp(), *schedule.coordinates)
    event_time = sunrise if time_of_day.event == "sunrise" else sunset
    return event_time + time_of_day.minutes * SECONDS_PER_MINUTE


@lru_cache(maxsize=128)
def _find_sun_times(midnight: float, latitude: float, longitude: float) -> tuple[float, float]:
    """Return the Unix times of sunrise and sunset on the local day that starts at `midnight`."""
    # Loading a configuration must not import NumPy.
    import numpy as np

    from fieldcast_edge.core.solar import compute_elevation_sine

    times = midnight + SECONDS_PER_MINUTE * np.arange(_MINUTES_PER_DAY)
    sines = compute_elevation_sine(times, latitude, longitude)
    noon = float(times[sines.argmax()])
    daylight = SECONDS_PER_MINUTE * int((sines > _HORIZON_SINE).sum())
    daylight = min(
        max(daylight, _MIN_DAY_OR_NIGHT_SECONDS), SECONDS_PER_DAY - _MIN_DAY_OR_NIGHT_SECONDS
    )
    return noon - daylight // 2, noon + daylight // 2
