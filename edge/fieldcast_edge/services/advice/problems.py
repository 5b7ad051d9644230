"""The problems that a zone's state reveals, for the gateway's problem list."""

import re
from collections.abc import Iterator

from fieldcast_edge.core.problems import Problem, Severity
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    get_hour_number,
)
from fieldcast_edge.forecaster.sensor_faults import has_dead_thermometer
from fieldcast_edge.services.advice.checks import (
    find_fault,
    format_resume_command,
    get_unanswered_seconds,
)
from fieldcast_edge.services.advice.decision import Decision
from fieldcast_edge.services.advice.monitor import DiscrepancyCode, get_infiltrating_seconds
from fieldcast_edge.services.advice.run_ledger import END_REPORT_MARGIN_SECONDS
from fieldcast_edge.services.advice.zone_state import ZoneState
from fieldcast_edge.services.base import ServiceHost

MAX_DRY_HOURS = 36  # past the refill point, before a problem is reported
_SEVERE_DEPLETION_RATIO = 1.5  # relative to the refill point's depletion

_GAUGE_REMEDY = "Check the gauge, and the unit and kind of value that its device is set to send."
_PROBE_REMEDY = "Check the probe's calibration and its contact with the soil."
# By code: the message, which may use {amount}, and the remedy.
_DISCREPANCIES: dict[DiscrepancyCode, tuple[str, str]] = {
    "rain_gauge_stuck": (
        "the rain gauge is stuck at a constant rate, so its rain is ignored",
        _GAUGE_REMEDY,
    ),
    "rain_not_detected": (
        "the rain gauge reported {amount:.0f} mm that no probe detected, so its rain is ignored",
        "Check the gauge and the probes. If the zone is under a roof, set covered = true.",
    ),
    "irrigation_meter_stuck": (
        "its irrigation readings repeat while the soil stays dry, so they are ignored",
        _GAUGE_REMEDY,
    ),
    "irrigation_not_detected": (
        "{amount:.0f} mm of irrigation were reported that no probe detected",
        "Check the water supply and the meter, and that the probe is in the wetted soil.",
    ),
    "water_not_recorded": (
        "the probe gained about {amount:.0f} mm with no rain or run recorded",
        "Check the rain gauge for a blockage and the valve for a leak, then resume the zone. Log "
        "manual irrigation with `fieldcast-edge watered`.",
    ),
    "probe_drying_too_fast": (
        "the probe lost the equivalent of {amount:.0f} mm, faster than the weather allows",
        f"{_PROBE_REMEDY} For drip, set wetted_fraction.",
    ),
    "probe_not_drying": (
        "the probe has not dried for days, although the weather should have dried the soil; it may "
        "be drifting",
        f"{_PROBE_REMEDY} Check the valve for a leak.",
    ),
}


def list_zone_problems(host: ServiceHost, state: ZoneState, decision: Decision) -> list[Problem]:
    """Return the problems of the zone, and those of its stations that only the zone can detect."""
    problems = [
        *_find_sensor_problems(host, state),
        *_find_valve_problems(state),
        *_find_soil_problems(state, decision),
    ]
    if decision.action == "unknown" and (fault := find_fault(state)) and fault.code:
        message = _remove_details(fault.message)
        problem = _create_problem(state, fault.code, message, fault.remedy, fault.severity)
        problems.insert(0, problem)
    return list({problem.key: problem for problem in problems}.values())


def _remove_details(message: str) -> str:
    """Remove the reason after a forecast status, which the station's own problem already gives."""
    return re.sub(r" \(.*?\)(?=;|$)", "", message)


def _create_problem(
    state: ZoneState,
    code: str,
    message: str,
    remedy: str,
    severity: Severity = "warning",
    station: str | None = None,
) -> Problem:
    return Problem(
        code=code,
        severity=severity,
        subject_type="station" if station else "zone",
        subject=station or state.ledger.zone,
        message=message,
        remedy=remedy,
    )


def _find_sensor_problems(host: ServiceHost, state: ZoneState) -> Iterator[Problem]:
    if state.balance is not None and state.probe_faults:
        message = _remove_details("; ".join(state.probe_faults))
        if state.basis == "water_balance":
            message += "; the zone continues on its water balance"
        remedy = f"Check the probe. If its fault remains, run {format_resume_command(state)}."
        severity: Severity = "error" if state.basis == "water_balance" else "warning"
        yield _create_problem(state, "probe_fault", message, remedy, severity)
    for discrepancy in state.monitor.discrepancies:
        code, station = discrepancy.code, discrepancy.station
        if code.startswith("rain"):
            station = _find_gauge_station(host, station, state.now)
        template, remedy = _DISCREPANCIES[code]
        message = template.format(amount=discrepancy.amount)
        yield _create_problem(state, code, message, remedy, station=station)
    for probe in state.probes:
        if has_dead_thermometer(probe.history.values):
            message = "its soil thermometer is stuck below freezing in warm air, and is ignored"
            remedy = "Check the thermometer. Frost is detected from the air temperature meanwhile."
            yield _create_problem(
                state, "thermometer_stuck", message, remedy, station=probe.station
            )
    if (weather := state.weather) and weather.is_gauge_stuck:
        message, remedy = _DISCREPANCIES["rain_gauge_stuck"]
        yield _create_problem(state, "rain_gauge_stuck", message, remedy, station=weather.station)
    if weather and weather.is_fresh and not weather.has_rain:
        message = f"station {weather.station} reports no rain, so the water balance assumes none"
        remedy = "Use a station with a rain gauge. If the zone is under a roof, set covered = true."
        yield _create_problem(state, "rain_missing", message, remedy)
    for view in state.probe_views:
        suggested, configured = view.suggested_field_capacity, view.field_capacity
        threshold_range = abs((configured or 0) - (view.refill_point or 0))
        if suggested and configured and abs(suggested - configured) > threshold_range / 3:
            message = (
                f"probe {view.station}: it drains to {suggested:g}, but field capacity is set to "
                f"{configured:g}"
            )
            remedy = (
                "If the whole root zone was soaked, correct the field capacity in gateway.toml."
            )
            yield _create_problem(state, "field_capacity_mismatch", message, remedy)


def _find_gauge_station(host: ServiceHost, station: str, now: float) -> str:
    """Return the station itself if it reports rain, and otherwise its weather source."""
    settings = host.config.stations.get(station)
    if settings is None or settings.weather_from is None:
        return station
    readings = host.get_readings(station, now - 6 * SECONDS_PER_HOUR, now)
    quantities = {Quantity.RAIN, Quantity.RAIN_COUNTER, Quantity.RAIN_RATE}
    has_gauge = any(quantities & reading.values.keys() for reading in readings)
    return station if has_gauge else settings.weather_from


def _find_valve_problems(state: ZoneState) -> Iterator[Problem]:
    ledger, now = state.ledger, state.now
    remedy = "Check the controller, the valve and its MQTT connection."
    if state.has_valve and not state.is_open_loop:
        # A controller may start a run at any time while the advice is renewed.
        grace_seconds = state.zone.soak_seconds + END_REPORT_MARGIN_SECONDS
        if count := ledger.count_missed_runs(before=now - grace_seconds):
            runs = "the last advised run" if count == 1 else f"the last {count} advised runs"
            severity: Severity = "warning" if count == 1 else "error"
            message = f"the valve did not report {runs}"
            yield _create_problem(state, "valve_silent", message, remedy, severity)
    if any(
        run.is_open and run.dismissed
        for run in ledger.get_runs_since(ledger.last_valve_report_time - 1)
    ):
        yield _create_problem(state, "end_report_missing", "a recent run has no end report", remedy)
    for run in reversed(ledger.get_runs_since(now - SECONDS_PER_DAY)):
        advised, reported = run.advised_seconds, run.reported_seconds
        if not advised or reported is None:
            continue
        if run.latest_end_time <= now + END_REPORT_MARGIN_SECONDS:
            remedy = "Check the controller's own limits, and the zone's rate."
            if reported < 0.9 * advised:
                message = f"shortfall: {reported:.0f} s ran of the {advised} s advised"
                yield _create_problem(state, "run_shortfall", message, remedy)
            elif reported > 1.1 * advised + 10:
                message = f"overrun: {reported:.0f} s ran for the {advised} s advised"
                yield _create_problem(state, "run_overrun", message, remedy)
        break


def _find_soil_problems(state: ZoneState, decision: Decision) -> Iterator[Problem]:
    zone, balance = state.zone, state.balance
    if balance is None or state.is_open_loop or decision.action == "unknown":
        return
    infiltrating_seconds = get_infiltrating_seconds(state.ledger, state.now)
    undetected_mm = zone.seconds_to_mm(get_unanswered_seconds(state) - infiltrating_seconds)
    if state.probes and undetected_mm >= 0.75 * balance.refill_at_mm:
        yield _create_problem(
            state,
            "water_not_detected",
            "the probes have not responded to the advised water",
            "Check that the valve follows the advice, and that the probes are in the wetted soil.",
        )
    elif state.probes and state.monitor.has_excess:
        yield _create_problem(
            state,
            "excess_water",
            "the probes have called for more water than the crop can use",
            "Check the probes for drift, the zone's rate, and its field capacity.",
        )
    if decision.cause in ("paused", "off_season") or balance.depletion_mm < balance.refill_at_mm:
        return
    dry_since_hour = state.monitor.dry_since_hour if state.probes else None
    dry_hours = get_hour_number(state.now) - dry_since_hour if dry_since_hour else 0
    if state.weather is not None:
        dry_hours = state.weather.dry_hours
    is_severe = balance.depletion_mm >= _SEVERE_DEPLETION_RATIO * balance.refill_at_mm
    if (
        dry_hours >= MAX_DRY_HOURS
        or decision.cause == "short_run"
        or (is_severe and decision.cause in ("daily_limit", "pump", "window"))
    ):
        yield _create_problem(
            state,
            "zone_too_dry",
            "the soil is past its refill point, and irrigation is not keeping up",
            "Check the valve, then the zone's run limits, windows and pump with "
            "`fieldcast-edge check`.",
        )
