"""Finds the problems of stations: silence, sensor faults and missing weather sources."""

from collections.abc import Iterable
from math import inf

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem, Severity
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_DAY, format_timestamp, get_hour_number
from fieldcast_edge.core.util.clock_monitor import CLOCK_TOLERANCE_SECONDS
from fieldcast_edge.gateway.configured_stations import (
    get_configured_station_names,
)
from fieldcast_edge.gateway.forecast_engine import ForecastEngine
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.station_history import StationMetadata

_SENSOR_REMEDY = "Check the sensor, its cable and its position."
_PROBE_REMEDY = " After reinstalling it, run `fieldcast-edge mark {name} --reseated`."
_STATUS_PROBLEMS: dict[str, tuple[Severity, str]] = {
    "stale": ("error", "Clear the mark with `fieldcast-edge mark --clear` if it is wrong."),
    "frozen": ("warning", "No action is needed: forecasts and advice resume after the thaw."),
    "fallback": ("warning", "Train a model on this station's history, and install it."),
    "no_coordinates": ("warning", "Set latitude and longitude under [site] in gateway.toml."),
    "clock_doubtful": ("error", "Correct the device's clock or its time zone."),
}


class StationChecker:
    """Derives station problems from the history under one configuration."""

    def __init__(self, config: Config, history: History, engine: ForecastEngine) -> None:
        self._config, self._history, self._engine = config, history, engine
        names = get_configured_station_names(config)
        self._configured_names = names & set(config.gateway.only or names)

    def list_station_names(self) -> set[str]:
        """Return the stations that are configured or have a history."""
        return self._configured_names | self._history.stations.keys()

    def find_reading_problems(self, name: str, now: float) -> list[Problem]:
        """Return the problems caused by missing readings. This needs no forecast."""
        stations, is_configured = self._history.stations, name in self._configured_names
        station, problems = stations.get(name), []
        if station is None or station.metadata.last_reading_time == -inf:
            if not is_configured:
                return []
            message = "no reading has been received"
            remedy = "Check the station's name and topic with `fieldcast-edge listen`."
            return [_create_problem(name, "station_never_received", "error", message, remedy)]
        if silence := self._describe_silence(station.metadata, is_configured, now):
            remedy = "Check its battery and its link."
            if not is_configured:
                remedy += f" If it is retired, run `fieldcast-edge delete {name}`."
            severity: Severity = "error" if is_configured else "warning"
            problems.append(_create_problem(name, "station_silent", severity, silence, remedy))
        settings = self._config.stations.get(name)
        if settings and settings.weather_from and settings.weather_from not in stations:
            message = (
                f"weather_from = {settings.weather_from!r}, but nothing has been received from it"
            )
            remedy = "Correct weather_from in gateway.toml. Until then this station has no rain."
            problems.append(
                _create_problem(name, "weather_source_missing", "error", message, remedy)
            )
        return problems

    def find_forecast_problems(self, forecasts: Iterable[Forecast], now: float) -> list[Problem]:
        """Return a problem for each forecast status that no other problem explains."""
        problems = []
        for forecast in forecasts:
            status = forecast.status
            is_silent = now > self._engine.get_expiry_time(forecast.origin)
            is_from_future = forecast.last_reading_time > now + CLOCK_TOLERANCE_SECONDS
            is_gateway_clock = status == "clock_doubtful" and not is_from_future
            if status in ("ok", "warming_up") or is_silent or is_gateway_clock:
                continue
            severity, remedy = _STATUS_PROBLEMS.get(status, ("error", _SENSOR_REMEDY))
            if status not in _STATUS_PROBLEMS and forecast.task == MOISTURE.name:
                remedy += _PROBE_REMEDY.format(name=forecast.station)
            if status == "no_coordinates":  # the same for every task
                code, message = str(status), "coordinates are missing"
            else:
                code = f"{forecast.task}_{status}"
                message = f"{forecast.task} {status.replace('_', ' ')}: {forecast.reason}"
            problems.append(_create_problem(forecast.station, code, severity, message, remedy))
        return problems

    def _describe_silence(
        self, metadata: StationMetadata, is_configured: bool, now: float
    ) -> str | None:
        for description, time in (
            ("soil moisture", metadata.last_moisture_time),
            ("irradiance", metadata.last_irradiance_time),
        ):
            if time > -inf and now > self._engine.get_expiry_time(get_hour_number(time)):
                return f"no {description} reading since {format_timestamp(time)}"
        # Other sensors, such as rain gauges and meters, may report only once a day.
        if is_configured and now > metadata.last_reading_time + 1.5 * SECONDS_PER_DAY:
            return f"no reading since {format_timestamp(metadata.last_reading_time)}"
        return None


def _create_problem(name: str, code: str, severity: Severity, message: str, remedy: str) -> Problem:
    return Problem(
        code=code,
        severity=severity,
        subject_type="station",
        subject=name,
        message=message,
        remedy=remedy,
    )
