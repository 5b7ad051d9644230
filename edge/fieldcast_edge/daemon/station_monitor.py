"""Keeps the stations' entries in the problem registry up to date."""

from collections.abc import Callable, Sequence

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.daemon.interval_timer import IntervalTimer
from fieldcast_edge.gateway.health_view import HealthView
from fieldcast_edge.gateway.history_view import HistoryView
from fieldcast_edge.gateway.problem_registry import ProblemRegistry

SCAN_INTERVAL_SECONDS = 60


class StationMonitor:
    """Checks a station when it reports or its forecast status changes, and all once a minute."""

    def __init__(
        self,
        view: HistoryView,
        health: HealthView,
        problems: ProblemRegistry,
        is_catching_up: Callable[[], bool],
    ) -> None:
        self._is_catching_up = is_catching_up
        self._view, self._health, self._problems = view, health, problems
        self._scan_timer = IntervalTimer(SCAN_INTERVAL_SECONDS)
        self._names_with_problems: set[str] = set()

    def check_all_stations(self, now: float) -> None:
        """Check every station's readings and battery, once the daemon has caught up."""
        self._scan_stations(now)
        for name, level in self._health.list_battery_levels():
            self.on_battery_level(name, level, now)

    def on_tick(self, now: float, monotonic: float) -> None:
        """Scan for silent stations if that is due."""
        if self._scan_timer.poll(monotonic):
            self._scan_stations(now)

    def on_forecasts(self, name: str, forecasts: Sequence[Forecast], now: float) -> None:
        """Check a station whose forecast status may have changed."""
        problems = self._health.station_checker.find_forecast_problems(forecasts, now)
        self._problems.report(f"forecast/{name}", problems, now)
        for affected_name in (name, *self._view.dependent_stations.get(name, ())):
            self._check_readings(affected_name, now)

    def on_battery_level(self, name: str, level: str, now: float) -> None:
        """Check a station's new battery level."""
        self._problems.report(
            f"battery/{name}", self._health.find_battery_problems(name, level), now
        )

    def on_station_deleted(self, name: str, now: float) -> None:
        """Clear the problems of a station's former history."""
        self._problems.report(f"battery/{name}", (), now)
        self.on_forecasts(name, (), now)

    def _check_readings(self, name: str, now: float) -> None:
        if self._is_catching_up():  # the missing readings may be in the broker's queue
            return
        if problems := self._health.station_checker.find_reading_problems(name, now):
            self._names_with_problems.add(name)
        else:
            self._names_with_problems.discard(name)
        self._problems.report(f"readings/{name}", problems, now)

    def _scan_stations(self, now: float) -> None:
        names = self._health.station_checker.list_station_names()
        for name in names | self._names_with_problems:
            self._check_readings(name, now)
