"""Publishes the forecasts that are due, and each station's health with them."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import inf

from msgspec import json

from fieldcast_edge.config.schema import GatewayConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.daemon.station_monitor import StationMonitor
from fieldcast_edge.daemon.throttle import ForecastThrottle
from fieldcast_edge.gateway.forecast_engine import ForecastEngine
from fieldcast_edge.gateway.forecast_payload import encode_forecast
from fieldcast_edge.gateway.health_view import HealthView
from fieldcast_edge.gateway.history_view import HistoryView
from fieldcast_edge.mqtt.transport import Connection

log = logging.getLogger(__name__)

BATCH_SIZE = 16  # stations: their windows fit in a Pi's cache, and the loop stays responsive
REFRESH_BATCH_SIZE = 4  # smaller, so that a new reading waits less behind it
HEALTH_INTERVAL_SECONDS = 600  # a change of status or model is published immediately
_STALE_FORECAST_QUEUE_SECONDS = 60
_EXPIRY_SCAN_TICKS, _MIN_STATIONS_PER_SCAN = 60, 50


class Publisher:
    """Tracks which stations need a forecast, and computes each when it can be sent.

    While the broker is offline no forecasts are queued, so the ones sent later are current.
    """

    def __init__(
        self,
        *,
        engine: ForecastEngine,
        view: HistoryView,
        health: HealthView,
        station_monitor: StationMonitor,
        is_catching_up: Callable[[], bool],
        clock_monitor: ClockMonitor,
        settings: GatewayConfig,
        connection: Connection,
    ) -> None:
        self._engine, self._view, self._health = engine, view, health
        self._station_monitor, self._clock_monitor = station_monitor, clock_monitor
        self._is_catching_up = is_catching_up
        self._throttle = ForecastThrottle(settings.min_interval)
        self._refresh_requests: dict[str, None] = {}  # an ordered set
        self._expiry_times: dict[str, float] = {}
        self._expiry_scan_queue: deque[str] = deque()
        self._last_health: dict[str, tuple[str, float]] = {}  # status key and monotonic time
        self.reconfigure(settings, connection)

    def reconfigure(self, settings: GatewayConfig, connection: Connection) -> None:
        """Use new settings and a new main connection. Pending forecasts are kept."""
        self._topics, self._connection = settings.topics, connection
        self._throttle.interval = settings.min_interval

    def disable_throttle(self) -> None:
        """Make the forecasts of new readings due now and cancel refreshes, for shutdown."""
        self._refresh_requests.clear()
        self._throttle.interval = 0

    def republish_stations(self, names: Iterable[str]) -> None:
        """Publish the stations' retained forecasts and health again, at low priority."""
        self._refresh_requests.update(dict.fromkeys(names))
        self._last_health.clear()

    def on_reading(self, name: str) -> None:
        """Request new forecasts for a station and for those that use its weather."""
        self._engine.invalidate(name)
        self._throttle.request_forecast(name)
        for dependent_name in self._view.dependent_stations.get(name, ()):
            self._throttle.request_forecast(dependent_name)

    def request_refresh(self, name: str) -> None:
        """Request a low-priority forecast that does not start the station's throttle interval."""
        self._refresh_requests[name] = None

    def on_station_deleted(self, name: str) -> None:
        """Stop tracking a station."""
        self._expiry_times.pop(name, None)
        self._last_health.pop(name, None)

    def has_refresh_requests(self) -> bool:
        """Return whether any `request_refresh` is still to be served."""
        return bool(self._refresh_requests)

    def get_next_due_time(self) -> float:
        """Return the monotonic time at which `publish_due_forecasts` next has work."""
        if not self._connection.ready:
            return inf
        return -inf if self._is_refresh_due() else self._throttle.get_next_due_time()

    def get_next_expiry_time(self) -> float:
        """Return the Unix time after which the first published forecast is stale, or inf."""
        return min(self._expiry_times.values(), default=inf)

    def publish_due_forecasts(self, now: float, monotonic: float) -> list[Forecast]:
        """Publish the forecasts of up to BATCH_SIZE stations, and return them."""
        names = self._throttle.pop_due_stations(monotonic, BATCH_SIZE)
        is_refresh = not names and self._is_refresh_due()
        if is_refresh:
            names = list(islice(self._refresh_requests, REFRESH_BATCH_SIZE))
        if self._refresh_requests:
            for name in names:
                self._refresh_requests.pop(name, None)
        forecasts = self._get_forecasts(names, now)
        forecasts_by_station: dict[str, list[Forecast]] = {name: [] for name in names}
        for forecast in forecasts:
            expiry_time = self._engine.get_expiry_time(forecast.origin)
            self._connection.publish(
                self._topics.format_forecast_topic(forecast.station, forecast.task),
                encode_forecast(forecast, now, expiry_time),
                retain=True,
                # Historical readings get a forecast too, with the status "stale".
                expires=expiry_time if expiry_time > now else now + _STALE_FORECAST_QUEUE_SECONDS,
            )
            forecasts_by_station[forecast.station].append(forecast)
        self._connection.flush()
        for name, station_forecasts in forecasts_by_station.items():
            if station_forecasts and not is_refresh:
                self._throttle.mark_published(name, monotonic)
            if station_forecasts or self._view.find_station(name):
                self._track_station(name, station_forecasts, now, monotonic)
        return forecasts

    def refresh_expired_forecasts(self, now: float) -> None:
        """Scan some of the stations, and request one "stale" forecast for each that has expired."""
        queue = self._expiry_scan_queue
        if not queue:
            queue.extend(self._expiry_times)
        scan_count = max(_MIN_STATIONS_PER_SCAN, len(self._expiry_times) // _EXPIRY_SCAN_TICKS)
        for _ in range(min(len(queue), scan_count)):
            name = queue.popleft()
            if self._expiry_times.get(name, inf) < now:
                del self._expiry_times[name]
                self.request_refresh(name)

    def _is_refresh_due(self) -> bool:
        # During a backlog, a refresh would publish "stale" just before the readings arrive.
        return bool(self._refresh_requests) and not self._is_catching_up()

    def _get_forecasts(self, names: Sequence[str], now: float) -> list[Forecast]:
        try:
            return self._engine.get_forecasts(names, now, self._clock_monitor.clock_error)
        except Exception:
            if len(names) == 1:
                log.exception("could not forecast for %s", names[0])
                return []
        # One station's failure must not suppress the other forecasts of its batch.
        return [forecast for name in names for forecast in self._get_forecasts([name], now)]

    def _track_station(
        self, name: str, forecasts: list[Forecast], now: float, monotonic: float
    ) -> None:
        """Record when the station's forecasts expire, and publish its health if that is due."""
        first_expiry_time, status_key = inf, ""
        for forecast in forecasts:
            status_key += forecast.status + forecast.model_id
            if (expiry_time := self._engine.get_expiry_time(forecast.origin)) > now:
                first_expiry_time = min(first_expiry_time, expiry_time)
        if first_expiry_time < inf:
            self._expiry_times[name] = first_expiry_time
        last_status_key, last_time = self._last_health.get(name, (None, -inf))
        if status_key != last_status_key or monotonic - last_time > HEALTH_INTERVAL_SECONDS:
            self._last_health[name] = status_key, monotonic
            self._station_monitor.on_forecasts(name, forecasts, now)
            payload = json.encode(self._health.get_station_health(name, now, forecasts))
            self._connection.publish(
                self._topics.format_station_health_topic(name), payload, retain=True
            )
