"""Station history as forecasts and training use it: with `weather_from`, `covered` and marks."""

from collections import OrderedDict
from collections.abc import Iterator
from math import inf, nan

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.marks import get_installation_hours, load_marks, mask_bad_periods
from fieldcast_edge.storage.station_history import StationHistory
from fieldcast_edge.storage.unit_periods import (
    get_period_unit,
    list_unit_change_hours,
    mask_other_moisture_units,
)

_WEATHER_MEAN_ROWS = slice(Quantity.AIR_TEMPERATURE, Quantity.PRESSURE + 1)
_WEATHER_ROWS = slice(Quantity.AIR_TEMPERATURE, Quantity.RAIN + 1)
_HOURS_PER_CHUNK = 8760
# A station's recent hours take about 22 kB in memory. Beyond the resident stations they are read
# again for each forecast. An LRU policy would always miss, as stations report in rotation.
MAX_RESIDENT_STATIONS = 1000
MAX_TRANSIENT_STATIONS = 128


class HistoryView:
    """A read-only view of `History`. Hours are hour numbers, and missing values are NaN.

    Attributes:
        marks: The marks of each station that has any.
        dependent_stations: For each weather source, the stations whose `weather_from` names it.
    """

    def __init__(self, history: History, config: Config) -> None:
        self._history = history
        self._resident_names: set[str] = set()
        self._transient_stations: OrderedDict[str, StationHistory] = OrderedDict()
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Apply a new configuration, and reload the marks."""
        self._config = config
        self.dependent_stations: dict[str, list[str]] = {}
        for name, settings in config.stations.items():
            if settings.weather_from:
                self.dependent_stations.setdefault(settings.weather_from, []).append(name)
        self.reload_marks()

    def reload_marks(self) -> None:
        """Read the marks from the records."""
        self.marks = load_marks(self._history.records)

    def find_station(self, name: str) -> StationHistory | None:
        """Return a station's history, or None if nothing has been received from it."""
        return self._history.stations.get(name)

    def get_weather_source(self, name: str) -> StationHistory | None:
        """Return the history of the station's `weather_from`, or None if there is none."""
        settings = self._config.stations.get(name)
        if settings is None or settings.weather_from is None:
            return None
        return self._history.stations.get(settings.weather_from)

    def is_covered(self, name: str) -> bool:
        """Return whether the station is configured to receive no rain."""
        settings = self._config.stations.get(name)
        return settings is not None and settings.covered

    def get_coordinates(self, name: str) -> tuple[float, float]:
        """Return the configured latitude and longitude, else the imported ones, else NaN."""
        if coordinates := self._config.get_coordinates(name):
            return coordinates
        station = self._history.stations.get(name)
        return (station.metadata.coordinates if station else None) or (nan, nan)

    def get_measured_time(self, station: StationHistory, task: str) -> float:
        """Return the Unix time of the newest reading of the task's quantity, or -inf."""
        if task == MOISTURE.name:
            return station.metadata.last_moisture_time
        source = self.get_weather_source(station.name)
        source_time = source.metadata.last_irradiance_time if source else -inf
        return max(station.metadata.last_irradiance_time, source_time)

    def fill_hours(
        self, station: StationHistory, out: Floats, start: int, live: bool = False
    ) -> None:
        """Write the station's hourly values into `out`.

        Args:
            out: A NaN-filled array of shape (len(HOURLY_QUANTITIES), hours).
            start: The hour number of the first column.
            live: Mask the moisture of earlier probe installations and units, as forecasts need.
        """
        self._fill_measured_hours(station, out, start, live)
        if station.name not in self._config.stations:
            return
        if source := self.get_weather_source(station.name):
            source_values = np.full_like(out, nan)
            self._fill_measured_hours(source, source_values, start, live)
            weather = out[_WEATHER_ROWS]
            np.copyto(weather, source_values[_WEATHER_ROWS], where=np.isnan(weather))
        if self.is_covered(station.name):
            out[Quantity.RAIN] = np.where(np.isnan(out).all(axis=0), nan, 0)

    def mask_open_hour(self, station: StationHistory, window: Floats, origin: int) -> None:
        """Set the means in the last column of `window` to NaN unless a reading closed that hour."""
        hour_end_time = origin * SECONDS_PER_HOUR
        if station.metadata.last_reading_time < hour_end_time:
            window[Quantity.SOIL_TEMPERATURE, -1] = nan
        source = self.get_weather_source(station.name) or station
        if source.metadata.last_reading_time < hour_end_time:
            window[_WEATHER_MEAN_ROWS, -1] = nan

    def get_hourly(
        self, station: StationHistory, start: int, end: int, live: bool = False
    ) -> Hourly:
        """Return the hours from `start` up to but excluding `end`. See `fill_hours` for `live`."""
        values = np.full((len(HOURLY_QUANTITIES), end - start), nan, np.float32)
        self.fill_hours(station, values, start, live)
        latitude, longitude = self.get_coordinates(station.name)
        return Hourly(
            station=station.name,
            start=start,
            values=values,
            latitude=latitude,
            longitude=longitude,
            is_index=station.metadata.aggregation_state.is_index,
            is_tension=station.metadata.aggregation_state.is_tension,
        )

    def get_window(self, station: StationHistory) -> Hourly:
        """Return WINDOW_HOURS ending at the newest reading of the station or its weather source."""
        source = self.get_weather_source(station.name)
        source_time = source.metadata.last_reading_time if source else 0
        end = get_hour_number(max(station.metadata.last_reading_time, source_time)) + 1
        return self.get_hourly(station, end - WINDOW_HOURS, end, live=True)

    def iter_history(self, station: StationHistory) -> Iterator[Hourly]:
        """Yield the station's whole history in chunks of up to one year.

        Each earlier probe installation or moisture unit is named `<station>-until-<hour>`, so that
        training does not learn the step between them.
        """
        station.aggregate_changed_hours()
        metadata = station.metadata
        start = get_hour_number(metadata.first_reading_time)
        if self.get_weather_source(station.name):
            start -= WINDOW_HOURS
        history_end = max(get_hour_number(metadata.last_reading_time), metadata.last_hour) + 1
        installation_hours = get_installation_hours(self.marks.get(station.name, ()))
        boundaries = sorted({*installation_hours, *list_unit_change_hours(station)})
        segment_ends = [hour for hour in boundaries if start < hour < history_end]
        for end in (*segment_ends, history_end):
            name, unit = station.name, get_period_unit(station, start, end)
            if end != history_end:
                name += f"-until-{format_timestamp((end - 1) * SECONDS_PER_HOUR)[:13]}"
            for chunk_start in range(start, end, _HOURS_PER_CHUNK):
                chunk_end = min(chunk_start + _HOURS_PER_CHUNK, end)
                chunk = self.get_hourly(station, chunk_start, chunk_end)
                yield replace(
                    chunk, station=name, is_index=unit.is_index, is_tension=unit.is_tension
                )
            start = end

    def _fill_measured_hours(
        self, station: StationHistory, out: Floats, start: int, live: bool
    ) -> None:
        station.copy_hourly_values(out, start)
        if station.name not in self._resident_names:
            self._limit_cached_stations(station)
        if live:
            mask_other_moisture_units(station, out, start)
        if station_marks := self.marks.get(station.name):
            mask_bad_periods(station_marks, out, start)
            if live:
                for hour in get_installation_hours(station_marks):
                    out[Quantity.SOIL_MOISTURE, : max(hour - start, 0)] = nan

    def _limit_cached_stations(self, station: StationHistory) -> None:
        if len(self._resident_names) < MAX_RESIDENT_STATIONS:
            self._resident_names.add(station.name)
            return
        self._transient_stations[station.name] = station
        if len(self._transient_stations) > MAX_TRANSIENT_STATIONS:
            self._history.release_cache(self._transient_stations.popitem(last=False)[1])
