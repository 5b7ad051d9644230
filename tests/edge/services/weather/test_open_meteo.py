import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.weather.open_meteo import parse_response
from tests.support.open_meteo import build_open_meteo_response, make_rain_series
from tests.support.zones import HOUR, START

ORIGIN = int(START // HOUR)


def parse_rain(hours, start_time=START, **options):
    response = build_open_meteo_response(start_time, **options)
    return parse_response(response, START).get_rain(ORIGIN, hours)


@pytest.mark.parametrize("time_format", [{}, {"offset": -14_400}, {"offset": 7200, "unix": True}])
def test_rain_belongs_to_the_hour_that_ends_at_its_time(time_format):
    rain = parse_rain(4, precipitation=make_rain_series(5, 3), **time_format)
    assert rain.tolist() == [0, 0, 5, 0]


@pytest.mark.parametrize("unix", [False, True])
@pytest.mark.parametrize(
    ("offset", "expected"),
    [(19_800, [0, 0, 4, 0]), (20_700, [0, 0, 4, 0]), (-12_600, [0, 4, 0, 0])],
)
def test_fractional_offset_shifts_only_the_labels(offset, expected, unix):
    # With +05:30, the row labelled 18:00 (12:30 UTC) holds the hour that ends at 13:00 UTC.
    start_time = START + -offset % HOUR
    rain = parse_rain(4, start_time, offset=offset, unix=unix, precipitation=make_rain_series(4, 2))
    assert rain.tolist() == expected


def test_inches_are_converted_to_millimetres():
    rain = parse_rain(1, precipitation=make_rain_series(0.5, 1), units={"precipitation": "inch"})
    assert rain == pytest.approx(12.7)


def test_rain_and_showers_replace_missing_precipitation():
    assert parse_rain(1, rain=make_rain_series(1, 1), showers=make_rain_series(2, 1)) == 3


def test_null_and_out_of_range_values_become_nan():
    rain = parse_rain(5, precipitation=[0, None, 1, -999, 9999])
    np.testing.assert_array_equal(rain, [np.nan, 1, np.nan, np.nan, np.nan])


def test_feed_has_probability_as_a_fraction_and_nan_beyond_the_response():
    response = build_open_meteo_response(
        START, precipitation=[1, 2, 3], precipitation_probability=[100, 20, None]
    )
    feed = parse_response(response, START).get_feed(ORIGIN, 200)
    np.testing.assert_array_equal(feed.rain_probability[:2], [0.2, np.nan])
    assert feed.rain[:2].tolist() == [2, 3]
    assert np.isnan(feed.rain[2:]).all()


INVALID_RESPONSES = {
    "empty": b"",
    "Latitude must be": b'{"error": true, "reason": "Latitude must be in range"}',
    "hourly": b'{"daily": {}}',
    "ISO 8601": b'{"hourly": {"time": ["soon"], "precipitation": [1]}}',
    "steps of one hour": b'{"hourly": {"time": [0, 900], "precipitation": [1, 1]}}',
    "for each of hourly.time": build_open_meteo_response(
        START, precipitation=[1, 2], shortwave_radiation=[1]
    ),
    "mm or inch": build_open_meteo_response(
        START, precipitation=[1, 2], units={"precipitation": "cm"}
    ),
    "no precipitation or shortwave_radiation": build_open_meteo_response(
        START, temperature_2m=[1, 2]
    ),
    "any future hour": build_open_meteo_response(START - 400_000, precipitation=[1] * 72),
    "the limit": build_open_meteo_response(START, precipitation=[1] * 9000),
}


@pytest.mark.parametrize("expected_text", INVALID_RESPONSES)
def test_invalid_response_reports_the_cause(expected_text):
    with pytest.raises(FieldcastError, match=expected_text):
        parse_response(INVALID_RESPONSES[expected_text], START)


CELLS = st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.just(START + HOUR)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(CELLS, max_size=2), st.lists(CELLS, max_size=2), st.integers())
def test_any_response_is_rejected_or_gives_rain_in_range(times, rain, offset):
    response = {"utc_offset_seconds": offset, "hourly": {"time": times, "precipitation": rain}}
    try:
        forecast = parse_response(json.dumps(response).encode(), START)
    except FieldcastError:
        return
    rain = np.nan_to_num(forecast.get_rain(ORIGIN, 72))
    assert ((rain >= 0) & (rain <= 400)).all()
