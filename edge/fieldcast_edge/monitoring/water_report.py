"""The water report: each zone's irrigation, rain, evapotranspiration and problems in a period."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta, tzinfo
from typing import TextIO

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring import zone_data
from fieldcast_edge.monitoring.display_units import DisplayUnit, DisplayUnits
from fieldcast_edge.monitoring.overview import list_zone_subjects
from fieldcast_edge.monitoring.zone_data import AppliedRun

DEFAULT_PERIOD_DAYS = 30
MAX_PERIOD_DAYS = 20 * 366
_COLUMN_SUFFIXES = {"L": "litres", "gal": "gallons"}


class ReportPeriod(Struct, frozen=True, kw_only=True):
    """An inclusive range of dates at the site, and its Unix times. It never ends in the future."""

    first_day: date
    last_day: date
    start_time: float
    end_time: float

    @property
    def hours(self) -> range:
        """The numbers of the hours that end within the period."""
        start_hour, last_hour = (
            int(t // SECONDS_PER_HOUR) for t in (self.start_time, self.end_time)
        )
        return range(start_hour + 1, last_hour + 1)


class ProblemTotal(Struct, frozen=True, kw_only=True):
    """All occurrences of one problem in the period. `problem` is the latest."""

    problem: Problem
    count: int
    seconds: float
    is_current: bool


class ZoneTotals(Struct, frozen=True, kw_only=True):
    """One zone's totals. A value is None if the period has no data for it.

    Attributes:
        unconfirmed_run_count: Advised runs that nothing reported. They are counted as advised.
        irrigation_mm: Depth over the whole area, so that it is comparable with rain.
        rain_hours, et_hours, depletion_hours: The number of hours that have data for each total.
    """

    zone: str
    run_count: int
    unconfirmed_run_count: int
    run_seconds: float
    irrigation_mm: float
    irrigation_litres: float | None
    rain_mm: float | None
    reference_et_mm: float | None
    hours_below_refill: int | None
    rain_hours: int
    et_hours: int
    depletion_hours: int
    problems: list[ProblemTotal]


class WaterReport(Struct, frozen=True, kw_only=True):
    """`problems` has those of the gateway, the zones and their stations, longest first."""

    gateway: str
    period: ReportPeriod
    zones: list[ZoneTotals]
    problems: list[ProblemTotal]


class _EtCache:
    """Reuses the last estimate, since most zones of a farm share one weather station."""

    def __init__(self) -> None:
        self._key: object = None
        self._mm = np.zeros(0)

    def get_estimate(self, weather: Hourly) -> Doubles:
        inputs = weather.values[Quantity.AIR_TEMPERATURE : Quantity.PRESSURE + 1]
        key = inputs.tobytes(), weather.latitude, weather.longitude
        if key != self._key:
            self._key, self._mm = key, estimate_reference_et(weather).estimated_mm
        return self._mm


def parse_period(first: str | None, last: str | None, now: float, timezone: tzinfo) -> ReportPeriod:
    """Parse two inclusive ISO dates. The default is the DEFAULT_PERIOD_DAYS that end today.

    Raises:
        FieldcastError: A date is invalid, or the period is empty or too long.
    """
    today = datetime.fromtimestamp(now, timezone).date()
    last_day = min(_parse_date(last, "to"), today) if last else today
    first_day = (
        _parse_date(first, "from") if first else last_day - timedelta(DEFAULT_PERIOD_DAYS - 1)
    )
    if first_day > last_day:
        raise FieldcastError(
            f"The period starts on {first_day}, which is after its end, {last_day}."
        )
    if (last_day - first_day).days > MAX_PERIOD_DAYS:
        raise FieldcastError(f"The period from {first_day} is over 20 years long. Shorten it.")
    end_time = datetime.combine(last_day + timedelta(1), time(), timezone).timestamp()
    return ReportPeriod(
        first_day=first_day,
        last_day=last_day,
        start_time=datetime.combine(first_day, time(), timezone).timestamp(),
        end_time=min(end_time, now),
    )


def build_report(state: GatewayState, period: ReportPeriod) -> WaterReport:
    """Compute the totals of every configured zone."""
    runs_by_zone: defaultdict[str, list[AppliedRun]] = defaultdict(list)
    for run in zone_data.iter_runs(state, period.start_time, period.end_time):
        if run.seconds or run.litres:
            runs_by_zone[run.zone].append(run)
    problems = _sum_problems(state, period)
    et_cache = _EtCache()
    zones = [
        _sum_zone(state, name, period.hours, runs_by_zone[name], problems, et_cache)
        for name in state.config.zones
    ]
    zone_problem_keys = {total.problem.key for zone in zones for total in zone.problems}
    return WaterReport(
        gateway=state.config.gateway.name,
        period=period,
        zones=zones,
        problems=[
            total
            for total in problems
            if total.problem.subject_type != "station" or total.problem.key in zone_problem_keys
        ],
    )


def write_report_csv(report: WaterReport, units: DisplayUnits, output_file: TextIO) -> None:
    """Write one row per zone to `output_file`, which must be opened with newline=""."""
    depth, volume = units.depth, units.volume
    writer = csv.writer(output_file, lineterminator="\n")
    header = (
        f"zone from to runs unconfirmed_runs run_minutes irrigation_{depth.symbol} "
        f"irrigation_{_COLUMN_SUFFIXES[volume.symbol]} rain_{depth.symbol} "
        f"reference_et_{depth.symbol} hours_below_refill hours rain_hours et_hours depletion_hours "
        "problem_count problems"
    )
    writer.writerow(header.split())
    for zone in report.zones:
        writer.writerow(
            [
                escape_formula(zone.zone),
                report.period.first_day,
                report.period.last_day,
                zone.run_count,
                zone.unconfirmed_run_count,
                round(zone.run_seconds / SECONDS_PER_MINUTE, 1),
                _format_cell(zone.irrigation_mm, depth),
                _format_cell(zone.irrigation_litres, volume),
                _format_cell(zone.rain_mm, depth),
                _format_cell(zone.reference_et_mm, depth),
                zone.hours_below_refill,
                len(report.period.hours),
                zone.rain_hours,
                zone.et_hours,
                zone.depletion_hours,
                len(zone.problems),
                escape_formula(" | ".join(total.problem.summary for total in zone.problems)),
            ]
        )


def _parse_date(text: str, name: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if day.year < 1971:
        raise FieldcastError(f"{name}={text[:40]!r} is not a date such as 2027-05-01.")
    return day


def _format_cell(value: float | None, unit: DisplayUnit) -> str:
    return "" if value is None else unit.format_number(value).replace(",", "")


def _sum_problems(state: GatewayState, period: ReportPeriod) -> list[ProblemTotal]:
    totals: dict[str, ProblemTotal] = {}
    for entry in state.health.read_problem_log(period.start_time, period.end_time):
        end_time = min(entry.end_time or period.end_time, period.end_time)
        seconds = end_time - max(entry.start_time, period.start_time)
        earlier = totals.get(entry.problem.key)
        totals[entry.problem.key] = ProblemTotal(
            problem=entry.problem,
            count=1 + (earlier.count if earlier else 0),
            seconds=seconds + (earlier.seconds if earlier else 0),
            is_current=entry.end_time is None,
        )
    return sorted(totals.values(), key=lambda total: -total.seconds)


def _sum_zone(
    state: GatewayState,
    name: str,
    hours: range,
    runs: list[AppliedRun],
    problems: Iterable[ProblemTotal],
    et_cache: _EtCache,
) -> ZoneTotals:
    zone = state.config.zones[name]
    rain, et = np.full((2, len(hours)), np.nan)
    # Evapotranspiration depends on the preceding day.
    if weather := zone_data.read_zone_weather(state, zone, hours.start - HOURS_PER_DAY, hours.stop):
        rain = weather.values[Quantity.RAIN, HOURS_PER_DAY:].astype(float)
        et = et_cache.get_estimate(weather)[HOURS_PER_DAY:]
    depletion, refill_at = zone_data.read_zone_depletion(state, name, hours.start, hours.stop)
    rain_hours, et_hours, depletion_hours = np.isfinite([rain, et, depletion]).sum(axis=1).tolist()
    volumes = [run.litres for run in runs if run.litres is not None]
    has_volume = len(volumes) == len(runs) if runs else zone.area_m2 is not None
    subjects = list_zone_subjects(state.config, name)
    return ZoneTotals(
        zone=name,
        run_count=len(runs),
        unconfirmed_run_count=sum(not run.is_confirmed for run in runs),
        run_seconds=sum(run.seconds for run in runs),
        irrigation_mm=sum(run.mm for run in runs) * (zone.wetted_fraction or 1.0),
        irrigation_litres=sum(volumes) if has_volume else None,
        rain_mm=float(np.nansum(rain)) if rain_hours else None,
        reference_et_mm=float(np.nansum(et)) if et_hours else None,
        hours_below_refill=int((depletion >= refill_at).sum()) if depletion_hours else None,
        rain_hours=rain_hours,
        et_hours=et_hours,
        depletion_hours=depletion_hours,
        problems=[
            total
            for total in problems
            if (total.problem.subject_type, total.problem.subject) in subjects
        ],
    )
