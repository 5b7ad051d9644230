"""The health of the stations and the gateway, and the list of problems as readers see it."""

from collections.abc import Sequence
from math import inf

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.gateway.forecast_engine import ForecastEngine
from fieldcast_edge.gateway.health import GatewayHealth, StationHealth, TaskHealth
from fieldcast_edge.gateway.problem_registry import (
    ProblemLogEntry,
    read_problem_log,
    read_stored_problems,
    sort_problems,
)
from fieldcast_edge.gateway.rejections import RejectionCounter
from fieldcast_edge.gateway.station_problems import StationChecker
from fieldcast_edge.sources.battery import find_battery_problem, parse_battery_level
from fieldcast_edge.storage.codecs import TEXT_CODEC, json_codec
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.records import RecordKind, RecordTable

BATTERY_LEVELS = RecordTable(RecordKind.BATTERY, TEXT_CODEC)  # by station, as the device sent it
_GATEWAY_HEALTH = RecordTable(RecordKind.GATEWAY, json_codec(GatewayHealth))
_HEALTH_KEY = "health"


class HealthView:
    """Reads health and problems from the state, for both the daemon and `status`."""

    def __init__(
        self, config: Config, history: History, engine: ForecastEngine, rejections: RejectionCounter
    ) -> None:
        self._history, self._engine, self._rejections = history, engine, rejections
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        """Apply a new configuration."""
        self._config = config
        self.station_checker = StationChecker(config, self._history, self._engine)

    def get_problems(self, now: float, *, daemon_running: bool) -> list[Problem]:
        """Return the current problems, errors first.

        These are the daemon's if it is running, and otherwise those that the history reveals.
        """
        if daemon_running:
            return read_stored_problems(self._history.records)
        checker, names = self.station_checker, sorted(self.station_checker.list_station_names())
        problems = [
            Problem(
                code="daemon_not_running",
                severity="error",
                subject_type="gateway",
                subject=self._config.gateway.name,
                message="The daemon is not running.",
                remedy="Start it with `sudo systemctl start fieldcast` or `fieldcast-edge run`.",
            ),
            *checker.find_forecast_problems(self._engine.get_forecasts(names, now), now),
        ]
        for name in names:
            problems += checker.find_reading_problems(name, now)
        for name, level in self.list_battery_levels():
            problems += self.find_battery_problems(name, level)
        return sort_problems({problem.key: problem for problem in problems}.values())

    def read_problem_log(self, start_time: float, end_time: float) -> list[ProblemLogEntry]:
        """Return the current problems, and those that lasted 5 minutes, that overlap a period."""
        return read_problem_log(self._history.records, start_time, end_time)

    def list_battery_levels(self) -> list[tuple[str, str]]:
        """Return each station's name and last battery level, as its device sent it."""
        return BATTERY_LEVELS.items(self._history.records)

    def find_battery_problems(self, name: str, level: str) -> list[Problem]:
        """Return the problem that a station's battery `level` indicates, if any."""
        problem = find_battery_problem(self._config, name, level)
        return [problem] if problem else []

    def get_station_health(
        self, name: str, now: float, forecasts: Sequence[Forecast]
    ) -> StationHealth:
        """Return the health of station `name`, given its current forecasts (at most one a task)."""
        station = self._history.stations.get(name)
        received_time = station.metadata.last_received_time if station else -inf
        task_health = {
            forecast.task: TaskHealth(
                model=forecast.model_id,
                measured=format_timestamp(forecast.last_reading_time),
                status=forecast.status,
                reason=forecast.reason,
                skill=self._engine.get_skill(name, forecast.task),
            )
            for forecast in forecasts
        }
        battery = BATTERY_LEVELS.get(self._history.records, name) or None
        volts, percent = parse_battery_level(battery) if battery else (None, None)
        return StationHealth(
            station=name,
            issued=format_timestamp(now),
            last_heard=format_timestamp(received_time) if received_time > -inf else None,
            battery=battery,
            battery_volts=volts,
            battery_percent=percent,
            rejected=self._rejections.get_station_counts(name),
            **task_health,
        )

    def get_last_health(self) -> GatewayHealth | None:
        """Return the report that the daemon saved last, or None if it has never run."""
        return _GATEWAY_HEALTH.get(self._history.records, _HEALTH_KEY)

    def save_health(self, health: GatewayHealth) -> None:
        """Store `health` with the next commit."""
        _GATEWAY_HEALTH.put(self._history.records, _HEALTH_KEY, health)
