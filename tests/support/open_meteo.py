"""Synthetic responses in Open-Meteo's format."""

import json

from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp

UNITS = {"precipitation": "mm", "precipitation_probability": "%", "shortwave_radiation": "W/m²"}


def build_open_meteo_response(start_time, *, offset=0, unix=False, units=None, **hourly):
    """Return a response whose row `k` is the hour that ends `k` hours after `start_time`."""
    hour_count = len(next(iter(hourly.values())))
    times = [int(start_time) + SECONDS_PER_HOUR * hour for hour in range(hour_count)]
    if not unix:
        times = [format_timestamp(time + offset)[:16] for time in times]
    response = {
        "latitude": 42.44,
        "utc_offset_seconds": offset,
        "hourly_units": {name: UNITS.get(name, "mm") for name in hourly} | (units or {}),
        "hourly": {"time": times, **hourly},
    }
    return json.dumps(response).encode()


def make_rain_series(mm, rain_hour, hour_count=96):
    """Return an hourly series that is 0 except for `mm` at index `rain_hour`."""
    return [mm if hour == rain_hour else 0 for hour in range(hour_count)]


def build_certain_rain_response(start_time, mm, rain_hour):
    """Return a response with `mm` of rain at index `rain_hour`, at 100% probability."""
    return build_open_meteo_response(
        start_time,
        precipitation=make_rain_series(mm, rain_hour),
        precipitation_probability=[100] * 96,
    )
