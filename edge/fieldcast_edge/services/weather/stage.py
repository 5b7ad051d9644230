"""The forecast engine's weather stage, which applies the stored weather forecasts."""

import logging

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster.feed_correction import (
    RAIN_TASK,
    SAMPLE_INTERVAL_HOURS,
    FeedCorrector,
)
from fieldcast_edge.forecaster.feed_features import RainScenarioPredictor
from fieldcast_edge.services.weather.correctors import (
    delete_correctors,
    load_corrector,
    store_corrector,
)
from fieldcast_edge.services.weather.forecast import (
    WEATHER_FORECASTS,
    WeatherForecast,
    find_weather_forecast,
    is_fresh,
    list_forecast_keys,
)
from fieldcast_edge.storage.records import RecordStore

log = logging.getLogger(__name__)

MAX_FEEDS = 10_000


class WeatherStage:
    """Implements the forecast engine's `ForecastStage`.

    A station with no fresh weather forecast is not affected.
    """

    def __init__(self, config: Config, records: RecordStore) -> None:
        self._config, self._records = config, records
        # The last sampling interval in which each station's rain was recorded.
        self._rain_slots: dict[str, int] = {}
        # (issued, digest) by record key, so that `get_cache_key` needs no database query.
        self._versions = {
            key: (forecast.issued, forecast.digest)
            for key in WEATHER_FORECASTS.keys(records)
            if (forecast := WEATHER_FORECASTS.get(records, key))
        }

    def store_forecast(self, key: str, forecast: WeatherForecast) -> None:
        """Store `forecast`, unless it repeats the stored values: a stalled feed must expire.

        Raises:
            FieldcastError: `key` is new, and MAX_FEEDS forecasts are already stored.
        """
        if key not in self._versions and len(self._versions) >= MAX_FEEDS:
            raise FieldcastError(f"the limit of {MAX_FEEDS:,} weather feeds has been reached")
        stored = WEATHER_FORECASTS.get(self._records, key)
        if stored is None or stored.digest != forecast.digest:
            WEATHER_FORECASTS.put(self._records, key, stored := forecast)
        self._versions[key] = stored.issued, stored.digest

    def get_cache_key(self, station: str, now: float) -> object:
        """Return a value that identifies the station's fresh weather forecast, or None."""
        if self._versions:
            for key in list_forecast_keys(self._config, station):
                if self.has_fresh_forecast(key, now):
                    return self._versions[key]
        return None

    def has_fresh_forecast(self, key: str, now: float) -> bool:
        """Return whether the forecast stored under the record key `key` may be used at `now`."""
        return key in self._versions and is_fresh(self._config, self._versions[key][0], now)

    def correct_bands(
        self,
        station: str,
        task: str,
        windows: Windows,
        row: int,
        bands: Floats,
        now: float,
        *,
        sensor_ok: bool,
        predict_rain_scenarios: RainScenarioPredictor,
    ) -> Floats:
        """Return the model's `bands` corrected with the station's feed, and store what is learned.

        The arguments are as in `FeedCorrector.correct_bands`.
        """
        if (weather := find_weather_forecast(self._config, self._records, station, now)) is None:
            return bands
        origin = int(windows.origin[row])
        settings = self._config.stations.get(station)
        if not (settings and settings.covered):
            self._record_rain(station, windows, row, weather)
        elif task == MOISTURE.name:
            return bands
        corrector = load_corrector(self._records, station, task)
        previous_state = corrector.slot, corrector.pending_rows
        feed = weather.get_feed(origin, bands.shape[1])
        bands = corrector.correct_bands(
            windows, row, bands, feed, predict_rain_scenarios, sensor_ok=sensor_ok
        )
        if (corrector.slot, corrector.pending_rows) != previous_state:
            self._store_corrector(station, corrector)
        return bands

    def delete_station(self, station: str) -> None:
        """Delete what has been learned about the feed at `station`."""
        self._rain_slots.pop(station, None)
        delete_correctors(self._records, station)

    def _record_rain(
        self, station: str, windows: Windows, row: int, weather: WeatherForecast
    ) -> None:
        origin = int(windows.origin[row])
        if self._rain_slots.get(station, -1) >= origin // SAMPLE_INTERVAL_HOURS:
            return
        self._rain_slots[station] = origin // SAMPLE_INTERVAL_HOURS
        corrector = load_corrector(self._records, station, RAIN_TASK)
        previous_slot = corrector.slot
        corrector.record_rain(windows.get_history(row), weather.get_feed(origin, MOISTURE.horizon))
        if corrector.slot != previous_slot:
            self._store_corrector(station, corrector)

    def _store_corrector(self, station: str, corrector: FeedCorrector) -> None:
        was_used = load_corrector(self._records, station, corrector.task).blend_fraction > 0
        if was_used != (corrector.blend_fraction > 0):
            status = "suspended: it increases the error" if was_used else "in use again"
            log.info("%s: the weather feed for %s is %s.", station, corrector.task, status)
        store_corrector(self._records, station, corrector)
