"""The composition root of everything that the gateway knows, without any network code."""

import contextlib
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path
from time import monotonic

from fieldcast_edge.config.schema import Config
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.forecast_engine import ForecastEngine
from fieldcast_edge.gateway.health_view import HealthView
from fieldcast_edge.gateway.history_view import HistoryView
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.rejections import RejectionCounter
from fieldcast_edge.storage.database import Database
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.lock import is_locked
from fieldcast_edge.storage.request_spool import request_sync
from fieldcast_edge.storage.station_history import StationHistory

_MAX_LISTED_STATIONS = 20


class GatewayState:
    """Builds the history, forecast engine and health view that the daemon and commands share.

    Args:
        writer: Open the database for writing. The caller must hold the `StateLock`.
        daemon_running: Whether a daemon holds the state directory. Informs readers only.
        durable: If False, commits are not synced to disk.
        get_monotonic: The clock that schedules retries after a write error.
    """

    def __init__(
        self,
        config: Config,
        *,
        writer: bool,
        daemon_running: bool = False,
        durable: bool = True,
        get_monotonic: Callable[[], float] = monotonic,
    ) -> None:
        self.daemon_running = daemon_running
        database = Database(Path(config.gateway.state), writer, durable=durable)
        self.history = History(database, inf, get_monotonic)
        self.records = self.history.records
        self.rejections = RejectionCounter(self.records)
        self.view = HistoryView(self.history, config)
        models = ModelRegistry(Path(config.gateway.models), config.gateway.runtime)
        self.engine = ForecastEngine(self.view, self.records, config.gateway, models)
        self.health = HealthView(config, self.history, self.engine, self.rejections)
        self.reconfigure(config, models)

    def reconfigure(self, config: Config, models: ModelRegistry) -> None:
        """Apply a new configuration and model registry, and discard the cached forecasts."""
        self.config, self.models = config, models
        self.history.raw_budget_bytes = config.gateway.raw_budget_mb * 1e6
        self.history.set_application_rates(
            {
                probe.station: zone.mm_per_hour
                for zone in config.zones.values()
                for probe in zone.probes
                if zone.mm_per_hour
            }
        )
        self.view.reconfigure(config)
        self.engine.reconfigure(config.gateway, models)
        self.health.reconfigure(config)

    def list_stations(self) -> list[str]:
        """Return the sorted names of the stations that have readings."""
        return sorted(
            name
            for name, station in self.history.stations.items()
            if station.metadata.last_reading_time > -inf
        )

    def get_station(self, name: str) -> StationHistory:
        """Return a station's history.

        Raises:
            FieldcastError: No reading has been received from the station.
        """
        if name not in self.history.stations:
            known_names = ", ".join(self.list_stations()[:_MAX_LISTED_STATIONS]) or "none yet"
            raise FieldcastError(
                f"No readings have been received from station {name!r}. "
                f"Known stations: {known_names}."
            )
        return self.history.stations[name]

    def close(self) -> None:
        """Close the database without committing."""
        self.history.database.close()


@contextlib.contextmanager
def open_read_only(config: Config) -> Iterator[GatewayState]:
    """Open the current state for reading, after asking a running daemon to commit."""
    state_directory = Path(config.gateway.state)
    daemon_running = request_sync(state_directory) or is_locked(state_directory)
    state = GatewayState(config, writer=False, daemon_running=daemon_running)
    with contextlib.closing(state):
        yield state
