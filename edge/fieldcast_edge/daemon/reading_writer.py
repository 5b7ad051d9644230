"""Writes decoded input to the history and the rejection counts, within the station limits."""

from collections.abc import Callable
from math import inf

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Reading, Rejection
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.core.util.clock_monitor import CLOCK_TOLERANCE_SECONDS, ClockMonitor
from fieldcast_edge.gateway.configured_stations import (
    get_configured_station_names,
)
from fieldcast_edge.gateway.health_view import BATTERY_LEVELS
from fieldcast_edge.gateway.rejections import RejectionCounter
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.station_history import MAX_READINGS_PER_HOUR

STATION_LIMIT_CAUSE = "too many stations"


class ReadingWriter:
    """The daemon's only path into the history. `topic` arguments are for log lines.

    Args:
        on_reading: Called with the station's name after each reading is stored.
        on_battery_level: Called with the station's name, its level and the time, after a change.
    """

    def __init__(
        self,
        config: Config,
        history: History,
        rejections: RejectionCounter,
        clock_monitor: ClockMonitor,
        on_reading: Callable[[str], None],
        on_battery_level: Callable[[str, str, float], None],
    ) -> None:
        self._history, self._rejections = history, rejections
        self._clock_monitor, self._on_reading = clock_monitor, on_reading
        self._on_battery_level = on_battery_level
        self._max_stations = config.gateway.max_stations
        self._configured_names = get_configured_station_names(config).union(config.gateway.only)

    def store_reading(self, reading: Reading, now: float, topic: str = "") -> None:
        """Add a reading to the history, or count it as rejected if it exceeds a limit."""
        history, name = self._history, reading.station
        station = history.stations.get(name)
        if station is None:
            if len(history.stations) >= self._max_stations and name not in self._configured_names:
                detail = f"max_stations={self._max_stations:,} has been reached. Raise max_stations"
                self.reject(Rejection(cause=STATION_LIMIT_CAUSE, detail=detail), topic)
                return
            station = history.get_or_create_station(name)
        # A current reading after one dated in the future shows that the device's clock was wrong.
        max_time = now + CLOCK_TOLERANCE_SECONDS
        has_future_reading = reading.time <= max_time < station.metadata.last_reading_time
        if has_future_reading and not self._clock_monitor.is_behind:
            station.ignore_future_readings(max_time)
        if history.add_reading(station, reading, now):
            self._on_reading(name)
        else:
            detail = f"more than {MAX_READINGS_PER_HOUR:,} in one hour"
            self.reject(Rejection(cause="too many readings", detail=detail, station=name), topic)

    def store_battery_level(self, name: str, level: str, now: float) -> None:
        """Store the battery level of a configured or known station. Ignore other names."""
        records = self._history.records
        if self._is_known_station(name) and BATTERY_LEVELS.get(records, name) != level:
            BATTERY_LEVELS.put(records, name, level)
            self._on_battery_level(name, level, now)

    def reject(self, rejection: Rejection, topic: str) -> None:
        """Count and log a rejection."""
        self._rejections.add(rejection, topic, persist=self._is_known_station(rejection.station))

    def count_internal_error(self, error: Exception) -> None:
        """Count a message that was lost to an unexpected exception."""
        self._rejections.totals[f"internal error ({type(error).__name__})"] += 1

    def has_new_irrigation(self, reading: Reading) -> bool:
        """Return whether `reading` reports nonzero irrigation that is not stored already."""
        irrigation = {
            quantity: value
            for quantity in (Quantity.IRRIGATION, Quantity.IRRIGATION_SECONDS)
            if (value := reading.values.get(quantity))
        }
        station = self._history.stations.get(reading.station)
        if not irrigation or station is None or station.metadata.last_reading_time == -inf:
            return bool(irrigation)
        return not any(
            stored.time == reading.time and irrigation.items() <= stored.values.items()
            for stored in station.get_readings(get_hour_number(reading.time))
        )

    def _is_known_station(self, name: str) -> bool:
        return name in self._history.stations or name in self._configured_names
