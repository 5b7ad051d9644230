from zoneinfo import ZoneInfo

import pytest

from fieldcast_edge.config.watering_windows import WateringSchedule
from tests.support.zones import DAY, HOUR, parse_time

BERLIN, TROMSO = (52.52, 13.405), (69.65, 18.96)


def create_schedule(*windows, weekdays=(), coordinates=BERLIN):
    return WateringSchedule(
        timezone=ZoneInfo("Europe/Berlin"),
        windows=windows,
        weekdays=weekdays,
        coordinates=coordinates,
    )


@pytest.mark.parametrize(
    ("now", "start", "end"),
    [
        ("2027-03-27T12:00+01:00", "2027-03-27T22:00+01:00", "2027-03-28T05:00+02:00"),
        ("2027-10-31T02:30+01:00", "2027-10-30T22:00+02:00", "2027-10-31T05:00+01:00"),
    ],
)
def test_windows_follow_daylight_saving_time(now, start, end):
    window = create_schedule("22:00-24:00", "00:00-05:00").find_next_window(parse_time(now))
    assert (window.start, window.end) == (parse_time(start), parse_time(end))


def test_durations_merge_windows_across_midnight():
    schedule = create_schedule("22:00-24:00", "00:00-05:00", "12:00-13:00")
    start = parse_time("2027-07-01T10:00+02:00")
    assert schedule.list_durations(start, start + DAY) == [HOUR, 7 * HOUR]


@pytest.mark.parametrize(
    ("window", "start", "end"),
    [
        # In Berlin on June 21 the sun rises at 04:43 and sets at 21:33.
        ("sunset-sunrise", "06-21T21:33", "06-22T04:43"),
        ("sunset+1h to sunrise-30min", "06-21T22:33", "06-22T04:13"),
        ("sunrise-2h-sunrise", "06-22T02:43", "06-22T04:43"),
        ("23:00-sunrise", "06-21T23:00", "06-22T04:43"),
        ("Sunset - 02:00", "06-21T21:33", "06-22T02:00"),
    ],
)
def test_windows_follow_the_sun(window, start, end):
    occurrence = create_schedule(window).find_next_window(parse_time("2027-06-21T12:00+02:00"))
    expected = [parse_time(f"2027-{time}+02:00") for time in (start, end)]
    assert [occurrence.start, occurrence.end] == pytest.approx(expected, abs=180)


def test_window_is_empty_while_the_sun_rises_before_its_start():
    schedule = create_schedule("05:30-sunrise")
    assert schedule.find_next_window(parse_time("2027-06-21T12:00+02:00")) is None
    winter = schedule.find_next_window(parse_time("2027-12-21T12:00+01:00"))
    assert 2 * HOUR < winter.end - winter.start < 3 * HOUR


def test_polar_day_has_a_four_hour_night():
    schedule = create_schedule("sunset-sunrise", coordinates=TROMSO)
    window = schedule.find_next_window(parse_time("2027-06-21T12:00+02:00"))
    assert window.end - window.start == pytest.approx(4 * HOUR, abs=180)


def test_window_belongs_to_the_weekday_on_which_it_starts():
    schedule = create_schedule("22:00-04:00", weekdays=("Mon", "thursday"))
    window = schedule.find_next_window(parse_time("2027-07-02T01:00+02:00"))  # a Friday
    assert window.end == parse_time("2027-07-02T04:00+02:00")
    assert window.next_start == parse_time("2027-07-05T22:00+02:00")


def test_weekdays_without_windows_permit_the_whole_day():
    window = create_schedule(weekdays=("sat",)).find_next_window(parse_time("2027-07-01T12:00Z"))
    assert (window.start, window.end - window.start) == (parse_time("2027-07-03T00:00+02:00"), DAY)
