"""Forecast rain with its uncertainty, calibrated on a station's gauge."""

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.forecaster.feed_correction import RAIN_TASK
from fieldcast_edge.services.weather.correctors import load_corrector
from fieldcast_edge.services.weather.forecast import find_weather_forecast
from fieldcast_edge.storage.records import RecordStore


def get_rain_quantiles(
    config: Config, records: RecordStore, station: str, now: float, hours: int
) -> Doubles | None:
    """Return p10, p50 and p90 of the mm that fall from `now` to the end of each coming hour.

    The current hour is excluded, and hours that the feed does not cover add nothing. The caller
    must check whether the station is `covered`.

    Returns:
        Shape (3, hours), non-decreasing along both axes. None without a fresh feed that has rain.
    """
    if (weather := find_weather_forecast(config, records, station, now)) is None:
        return None
    feed = weather.get_feed(get_hour_number(now), hours)
    return load_corrector(records, station, RAIN_TASK).predict_rain(feed)
