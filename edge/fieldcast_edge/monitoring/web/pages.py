"""The dashboard's pages."""

import io
from math import ceil

import numpy as np
from flask import Blueprint, Response, abort, request

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring import charts, overview, water_report, zone_data
from fieldcast_edge.monitoring.display_units import DisplayUnits, select_moisture_unit
from fieldcast_edge.monitoring.water_report import WaterReport
from fieldcast_edge.monitoring.web.actions import get_zone_or_404, list_amount_units
from fieldcast_edge.monitoring.web.context import (
    get_dashboard,
    get_timezone,
    get_units,
    render_page,
)
from fieldcast_edge.monitoring.zone_summary import summarize_zone

blueprint = Blueprint("pages", __name__)

PERIOD_DAYS = {"week": 7, "month": 30, "season": 183}
STATIONS_PER_PAGE = 200
_CHARTED_QUANTITIES = (
    Quantity.SOIL_MOISTURE,
    Quantity.IRRADIANCE,
    Quantity.AIR_TEMPERATURE,
    Quantity.SOIL_TEMPERATURE,
    Quantity.RELATIVE_HUMIDITY,
    Quantity.WIND_SPEED,
    Quantity.RAIN,
)


@blueprint.get("/")
def show_overview() -> str:
    """Show the problems, and one row per zone."""
    dashboard = get_dashboard()
    now, timezone = dashboard.get_time(), get_timezone()
    with dashboard.reader.open_state() as state:
        problems = overview.collect_problems(state, now)
        zones = [summarize_zone(state, name, now, timezone) for name in state.config.zones]
        station_count = len(state.list_stations())
    return render_page(
        "overview.html",
        problems=problems,
        alert_errors=dashboard.list_alert_errors(),
        zones=zones,
        station_count=station_count,
    )


@blueprint.get("/zones/<name>")
def show_zone(name: str) -> str:
    """Show a zone's advice, charts, runs and actions."""
    zone, dashboard, units = get_zone_or_404(name), get_dashboard(), get_units()
    now, period = dashboard.get_time(), _get_period()
    hours = charts.compute_hour_range(now, PERIOD_DAYS[period] * HOURS_PER_DAY)
    with dashboard.reader.open_state() as state:
        runs = list(zone_data.iter_runs(state, (hours.start - 1) * SECONDS_PER_HOUR, now + 1, name))
        zone_charts = charts.build_zone_charts(state, name, now, hours, runs, units)
        if depletion_chart := charts.build_depletion_chart(state, name, hours, runs, units):
            zone_charts.append(depletion_chart)
        subjects = overview.list_zone_subjects(state.config, name)
        problems = [
            problem
            for problem in overview.collect_problems(state, now)
            if problem.subject_type == "gateway"
            or (problem.subject_type, problem.subject) in subjects
        ]
        summary = summarize_zone(state, name, now, get_timezone())
    amount_units = ("minutes", units.depth.symbol, units.volume.symbol)
    return render_page(
        "zone.html",
        zone=summary,
        is_paused_in_config=zone.paused,
        problems=problems,
        charts=zone_charts,
        runs=runs[::-1],
        stations=sorted(subject for kind, subject in subjects if kind == "station"),
        amount_units=[unit for unit in amount_units if unit in list_amount_units(zone)],
        period=period,
        periods=PERIOD_DAYS,
    )


@blueprint.get("/stations")
def show_stations() -> str:
    """Show one row per station, with the stations that have problems first."""
    dashboard = get_dashboard()
    now, page = dashboard.get_time(), max(request.args.get("page", 1, int), 1)
    with dashboard.reader.open_state() as state:
        severities: dict[str, str] = {}
        for problem in overview.collect_problems(state, now):
            if problem.subject_type == "station":
                severities.setdefault(problem.subject, problem.severity)
        names = sorted(overview.list_station_names(state), key=lambda name: name not in severities)
        page_names = names[(page - 1) * STATIONS_PER_PAGE : page * STATIONS_PER_PAGE]
        stations = [state.health.get_station_health(name, now, ()) for name in page_names]
    return render_page(
        "stations.html",
        stations=stations,
        severities=severities,
        page=page,
        page_count=ceil(len(names) / STATIONS_PER_PAGE),
    )


@blueprint.get("/stations/<name>")
def show_station(name: str) -> str:
    """Show a station's readings, forecasts, battery, rejections and live skill."""
    dashboard, units = get_dashboard(), get_units()
    now, period = dashboard.get_time(), _get_period()
    hours = charts.compute_hour_range(now, PERIOD_DAYS[period] * HOURS_PER_DAY)
    with dashboard.reader.open_state() as state:
        if name not in overview.list_station_names(state):
            abort(404, f"There is no station {name!r}.")
        forecasts = state.engine.get_forecasts([name], now)
        health = state.health.get_station_health(name, now, forecasts)
        history = zone_data.read_history(state, name, hours.start, hours.stop)
        problems = overview.collect_problems(state, now)
        settings = state.config.stations.get(name)
    station_charts = [
        chart
        for quantity in _CHARTED_QUANTITIES
        if history and (chart := charts.build_station_chart(history, quantity, forecasts, units))
    ]
    return render_page(
        "station.html",
        station=health,
        tasks=overview.get_task_health(health),
        weather_from=settings.weather_from if settings else None,
        problems=overview.filter_problems(problems, {("station", name)}),
        readings=_list_latest_readings(history, now, units) if history else [],
        charts=station_charts,
        period=period,
        periods=PERIOD_DAYS,
    )


@blueprint.get("/report")
def show_report() -> str:
    """Show the water report for the query's `from` and `to` dates."""
    return render_page("report.html", report=_build_requested_report())


@blueprint.get("/report.csv")
def download_report() -> Response:
    """Return the water report as a CSV attachment."""
    report, buffer = _build_requested_report(), io.StringIO()
    water_report.write_report_csv(report, get_units(), buffer)
    response = Response(buffer.getvalue(), mimetype="text/csv")
    file_name = f"water-{report.period.first_day}-{report.period.last_day}.csv"
    response.headers.set("Content-Disposition", "attachment", filename=file_name)
    return response


def _get_period() -> str:
    period = request.args.get("period", "")
    return period if period in PERIOD_DAYS else "week"


def _build_requested_report() -> WaterReport:
    dashboard = get_dashboard()
    first, last = request.args.get("from"), request.args.get("to")
    try:
        period = water_report.parse_period(first, last, dashboard.get_time(), get_timezone())
    except FieldcastError as error:
        abort(400, str(error))
    with dashboard.reader.open_state() as state:
        return water_report.build_report(state, period)


def _list_latest_readings(
    history: Hourly, now: float, units: DisplayUnits
) -> list[tuple[str, str, float]]:
    """Return the label, formatted value and Unix time of each quantity's last hourly value."""
    readings = []
    for quantity in HOURLY_QUANTITIES:
        values, label = history.values[quantity], charts.format_quantity(quantity)
        if not len(indices := np.flatnonzero(np.isfinite(values))):
            continue
        value = float(values[indices[-1]])
        if quantity in (Quantity.RAIN, Quantity.IRRIGATION):
            label, value = f"{label}, last 24 h", float(np.nansum(values[-HOURS_PER_DAY:]))
        is_moisture = quantity == Quantity.SOIL_MOISTURE
        unit = select_moisture_unit(history) if is_moisture else units.get_unit(quantity)
        time = min((history.start + int(indices[-1])) * SECONDS_PER_HOUR, now)
        readings.append((label, unit.format_value(value), time))
    return readings
