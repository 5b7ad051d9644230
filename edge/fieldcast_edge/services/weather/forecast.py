"""A stored weather forecast, and the rules that select the one for a station."""

import numpy as np
from msgspec import Struct, field

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.forecaster.feed_features import FeedSeries
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

Coordinates = tuple[float, float]


class WeatherForecast(Struct, frozen=True, kw_only=True):
    """Hourly forecast series for one location. It is stored, so new fields need a default.

    Element `k` of each series is for hour number `start + k`. NaN is unknown.

    Attributes:
        issued: The Unix time at which these values were first received.
        digest: A checksum of all values in the response, which identifies a repeated one.
        rain: In mm.
        rain_probability: From 0 to 1.
        irradiance: In W/m2.
    """

    issued: float
    digest: int
    start: int
    rain: list[float]
    rain_probability: list[float] = field(name="chance")
    irradiance: list[float] = field(name="sun")
    version: int = 1

    def get_rain(self, origin: int, hours: int) -> Doubles:
        """Return the forecast rain in mm for the `hours` hours after hour number `origin`."""
        return self.get_feed(origin, hours).rain

    def get_feed(self, origin: int, hours: int) -> FeedSeries:
        """Return all series for the `hours` hours after hour number `origin`."""
        indices = origin + 1 - self.start + np.arange(hours)
        series = np.array((self.rain, self.rain_probability, self.irradiance))
        is_covered = (indices >= 0) & (indices < series.shape[1])
        values = np.where(is_covered, series.take(indices, axis=1, mode="clip"), np.nan)
        return FeedSeries(rain=values[0], rain_probability=values[1], irradiance=values[2])


# Keyed by station name for a published forecast, and by `format_location_key` for a polled one.
WEATHER_FORECASTS = RecordTable(RecordKind.WEATHER, msgpack_codec(WeatherForecast))


def get_weather_location(config: Config, station: str | None) -> Coordinates | None:
    """Return the station's or else the site's coordinates, rounded to about 1 km.

    No weather model has a finer grid.
    """
    if (coordinates := config.get_coordinates(station)) is None:
        return None
    return round(coordinates[0], 2), round(coordinates[1], 2)


def format_location_key(location: Coordinates) -> str:
    """Return the record key of a polled location. No station name can start with "@"."""
    return f"@{location[0]},{location[1]}"


def list_forecast_keys(config: Config, station: str) -> list[str]:
    """Return the record keys that can serve `station`: its own, `weather_from`, its location."""
    keys = [station]
    if (settings := config.stations.get(station)) and settings.weather_from:
        keys.append(settings.weather_from)
    if location := get_weather_location(config, station):
        keys.append(format_location_key(location))
    return keys


def is_fresh(config: Config, issued: float, now: float) -> bool:
    """Return whether a forecast issued at the Unix time `issued` may be used at `now`."""
    return -SECONDS_PER_HOUR < now - issued < config.weather.max_age_hours * SECONDS_PER_HOUR


def find_weather_forecast(
    config: Config, records: RecordStore, station: str, now: float
) -> WeatherForecast | None:
    """Return the first fresh forecast among `list_forecast_keys`, or None if there is none."""
    for key in list_forecast_keys(config, station):
        forecast = WEATHER_FORECASTS.get(records, key)
        if forecast and is_fresh(config, forecast.issued, now):
            return forecast
    return None
