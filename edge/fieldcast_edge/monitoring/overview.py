"""Collection of the gateway's status from the state directory."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.health import GatewayHealth, StationHealth, TaskHealth
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring.zone_data import list_zone_stations
from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.payload import Advice

MAX_HEALTH_AGE_SECONDS = 900  # the daemon saves its health every 5 to 7 minutes


class Overview(Struct, frozen=True, kw_only=True):
    """The output of `status --json` and of `/api/status`.

    Attributes:
        ok: True if there are no problems.
        attention: The summary of each of `problem_details`.
        health: The daemon's last health message, or None if it has never run.
        zones: The current advice by zone, or None for a zone without any advice yet.
    """

    format: Literal[1] = 1
    gateway: str
    issued: str
    running: bool
    ok: bool
    attention: list[str]
    problem_details: list[Problem]
    health: GatewayHealth | None
    zones: dict[str, Advice | None]
    stations: dict[str, StationHealth]


def collect_overview(state: GatewayState, now: float, only: Collection[str] = ()) -> Overview:
    """Collect the problems, and the status of the zones and stations.

    Args:
        now: Unix time.
        only: Names of the zones and stations to include. If empty, all are included. Problems of
            other zones and stations are omitted, but never those of the gateway.

    Raises:
        FieldcastError: A name in `only` is neither a zone nor a station.
    """
    zone_names, station_names = _select_zones_and_stations(state, only)
    forecasts: defaultdict[str, list[Forecast]] = defaultdict(list)
    for forecast in state.engine.get_forecasts(station_names, now):
        forecasts[forecast.station].append(forecast)
    problems = collect_problems(state, now)
    if only:
        subjects = {("station", name) for name in station_names}
        subjects.update(*(list_zone_subjects(state.config, name) for name in zone_names))
        problems = [
            problem
            for problem in problems
            if problem.subject_type not in ("zone", "station")
            or (problem.subject_type, problem.subject) in subjects
        ]
    return Overview(
        gateway=state.config.gateway.name,
        issued=format_timestamp(now),
        running=state.daemon_running,
        ok=not problems,
        attention=[problem.summary for problem in problems],
        problem_details=problems,
        health=state.health.get_last_health(),
        zones={
            name: repository.read_current_advice(state.records, name, now) for name in zone_names
        },
        stations={
            name: state.health.get_station_health(name, now, forecasts[name])
            for name in station_names
        },
    )


def omit_shared_irradiance(overview: Overview, state: GatewayState) -> Overview:
    """Remove the irradiance forecasts that only repeat that of a listed `weather_from` station."""
    stations = dict(overview.stations)
    for name, health in stations.items():
        source, history = state.view.get_weather_source(name), state.view.find_station(name)
        has_own_sensor = history is not None and history.metadata.last_irradiance_time > -inf
        if source is not None and source.name in stations and not has_own_sensor:
            stations[name] = replace(health, irradiance=None)
    return replace(overview, stations=stations)


def collect_problems(state: GatewayState, now: float) -> list[Problem]:
    """Return the current problems, errors first."""
    problems = state.health.get_problems(now, daemon_running=state.daemon_running)
    health = state.health.get_last_health() if state.daemon_running else None
    # A daemon that is hung, or cannot write to its disk, cannot store a problem that says so.
    if health and health.issued < format_timestamp(now - MAX_HEALTH_AGE_SECONDS):
        outdated = Problem(
            code="state_outdated",
            severity="error",
            subject_type="gateway",
            subject=state.config.gateway.name,
            message="The daemon has stopped saving its state, so this information is out of date.",
            remedy="Check the free disk space and the daemon's log, then restart the daemon.",
            since=health.issued,
        )
        problems.insert(0, outdated)
    return problems


def list_station_names(state: GatewayState) -> list[str]:
    """Return the sorted names of the stations that have readings or are configured."""
    config = state.config
    names = {*state.list_stations(), *config.stations}
    names.update(*map(list_zone_stations, config.zones.values()))
    return sorted(names & set(config.gateway.only) if config.gateway.only else names)


def list_zone_subjects(config: Config, name: str) -> set[tuple[str, str]]:
    """Return the (subject type, subject) pairs whose problems affect a zone's advice."""
    zone = config.zones[name]
    stations = set(list_zone_stations(zone))
    settings = [config.stations[station] for station in stations if station in config.stations]
    stations.update(each.weather_from for each in settings if each.weather_from)
    subjects = {("zone", name), *(("station", station) for station in stations)}
    if zone.pump:
        subjects.add(("pump", zone.pump))
    if meter := zone.meter or (config.pumps[zone.pump].meter if zone.pump else None):
        subjects.add(("station", meter))
    return subjects


def filter_problems(
    problems: Iterable[Problem], subjects: Collection[tuple[str, str]]
) -> list[Problem]:
    """Return the problems whose (subject type, subject) is in `subjects`."""
    return [problem for problem in problems if (problem.subject_type, problem.subject) in subjects]


def get_task_health(station: StationHealth) -> dict[str, TaskHealth]:
    """Return the health of each forecast task that the station has readings for."""
    return {task: health for task in FORECAST_TASKS if (health := getattr(station, task))}


def _select_zones_and_stations(
    state: GatewayState, only: Collection[str]
) -> tuple[list[str], list[str]]:
    zones, station_names = state.config.zones, list_station_names(state)
    if not only:
        return list(zones), station_names
    if unknown_names := sorted(set(only) - set(station_names) - zones.keys()):
        raise FieldcastError(
            f'no zone or station is named "{unknown_names[0]}". Omit --only to list them all.'
        )
    zone_names = [name for name in zones if name in only]
    selected = set(only).union(*(list_zone_stations(zones[name]) for name in zone_names))
    return zone_names, [name for name in station_names if name in selected]
