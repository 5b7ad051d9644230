"""The faults that make a zone's advice "unknown", and the limits on water that has no effect."""

from collections.abc import Callable, Iterable
from math import inf

from msgspec import Struct

from fieldcast_edge.core.problems import Severity
from fieldcast_edge.services.advice.monitor import get_surplus_allowance_mm, has_infiltrated
from fieldcast_edge.services.advice.response import get_budget_seconds
from fieldcast_edge.services.advice.run_ledger import END_REPORT_MARGIN_SECONDS
from fieldcast_edge.services.advice.zone_state import ZoneState

# A run that is shortened to fit a window leaves the controller this long to start it.
START_MARGIN_SECONDS = 120
MAX_ZERO_FLOW_RUNS = 2


class ZoneFault(Struct, frozen=True, kw_only=True):
    """A condition that prevents advice.

    Attributes:
        cause: The advice's `cause`.
        code: The problem's code. None if the gateway reports the problem itself.
        message: A clause that says what is wrong.
    """

    cause: str
    code: str | None
    message: str
    remedy: str = ""
    severity: Severity = "error"

    @property
    def reason(self) -> str:
        """The advice's `reason`."""
        return f"{_join_sentences([self.message])} {self.remedy}".rstrip()


def find_fault(state: ZoneState) -> ZoneFault | None:
    """Return the most fundamental fault. If there is none, `state.balance` is not None."""
    return next(filter(None, (check(state) for check in _FAULT_CHECKS)), None)


def format_resume_command(state: ZoneState) -> str:
    """Return the command that clears the zone's faults, for a remedy."""
    name = state.ledger.zone
    return f"`fieldcast-edge resume {repr(name) if ' ' in name else name}`"


def get_unanswered_seconds(state: ZoneState) -> float:
    """Return the valve time advised since a probe last responded or, without one, the valve did."""
    if state.is_open_loop:
        return 0.0
    if not state.probes:
        return state.ledger.missed_seconds if state.expects_reports else 0.0
    monitor, ledger = state.monitor, state.ledger
    return min(monitor.get_unanswered_seconds(probe.station, ledger) for probe in state.probes)


def get_unanswered_allowance(state: ZoneState) -> float:
    """Return the valve time that may still be advised without a response."""
    if state.is_open_loop or not (state.probes or state.expects_reports) or state.balance is None:
        return inf
    budget_seconds = get_budget_seconds(state.zone, state.balance.refill_at_mm)
    return budget_seconds - get_unanswered_seconds(state)


def is_surplus_limited(state: ZoneState) -> bool:
    """Return whether another run must wait until the crop can have used the water so far."""
    zone, balance = state.zone, state.balance
    if state.is_open_loop or not state.probes or balance is None or not state.monitor.surplus_mm:
        return False
    allowance_mm = get_surplus_allowance_mm(
        state.monitor, balance.measured_mm, balance.refill_at_mm
    )
    run_mm = min(zone.seconds_to_mm(zone.longest_run_seconds), balance.refill_at_mm / 4)
    return allowance_mm < run_mm


def _check_system(state: ZoneState) -> ZoneFault | None:
    if not state.system_faults:
        return None
    return ZoneFault(cause="gateway", code=None, message=_join_sentences(state.system_faults))


def _check_settings(state: ZoneState) -> ZoneFault | None:
    min_seconds = state.zone.shortest_run_seconds + START_MARGIN_SECONDS
    if keys := state.zone.missing_keys:
        message, remedy = (
            "settings are missing",
            f"Add {', '.join(keys)} to the zone in gateway.toml.",
        )
    elif state.schedule.find_next_window(state.now, min_seconds) is None:
        message = "no watering window is long enough for the shortest run"
        remedy = "Change windows or shortest_run_minutes in gateway.toml."
    else:
        return None
    return ZoneFault(cause="settings", code="zone_settings", message=message, remedy=remedy)


def _check_balance(state: ZoneState) -> ZoneFault | None:
    if state.balance is not None:
        return None
    weather, probe_faults = state.weather, "; ".join(state.probe_faults)
    if state.is_frozen or (weather and weather.is_frozen):
        return ZoneFault(
            cause="frozen",
            code="zone_frozen",
            severity="warning",
            message=probe_faults or "the mean air temperature of the last day is below 0 °C",
            remedy="Advice resumes after the thaw.",
        )
    if weather is not None:
        message = f"the water balance has no current weather from station {weather.station}"
        return ZoneFault(
            cause="probes" if probe_faults else "weather",
            code="weather_missing",
            message=f"{probe_faults}; {message}" if probe_faults else message,
            remedy="It needs air_temperature, and either irradiance or the site's coordinates.",
        )
    return ZoneFault(
        cause="probes",
        code="no_working_probe",
        message=probe_faults or "no probe is within the root zone",
        remedy="Check the zone's probes.",
    )


def _check_ledger(state: ZoneState) -> ZoneFault | None:
    if state.now >= state.ledger.corrupt_until:
        return None
    return ZoneFault(
        cause="gateway",
        code="run_record_incomplete",
        message="the record of recent runs is incomplete, as the database was salvaged or "
        "restored, so the limits cannot be enforced until "
        f"{state.format_local_time(state.ledger.corrupt_until)}",
        remedy=f"If the zone may be watered sooner, run {format_resume_command(state)}.",
    )


def _check_end_report(state: ZoneState) -> ZoneFault | None:
    run = state.ledger.open_run
    if run is None or state.now <= run.latest_end_time + END_REPORT_MARGIN_SECONDS:
        return None
    start = state.format_local_time(run.start_time or run.time)
    return ZoneFault(
        cause="unconfirmed",
        code="run_unconfirmed",
        message=f"run not confirmed: the valve opened at {start} for {run.planned_seconds:.0f} s "
        "and has not reported closing",
        remedy=f"Check that it is closed, then run {format_resume_command(state)}.",
    )


def _check_flow(state: ZoneState) -> ZoneFault | None:
    if state.zero_flow_count < MAX_ZERO_FLOW_RUNS:
        return None
    return ZoneFault(
        cause="no_flow",
        code="runs_without_flow",
        message=f"the meter measured no water in {state.zero_flow_count} consecutive runs",
        remedy=f"Check the pump, the valve and the meter, then run {format_resume_command(state)}.",
    )


def _check_response(state: ZoneState) -> ZoneFault | None:
    has_room = get_unanswered_allowance(state) >= max(state.zone.shortest_run_seconds, 1)
    if has_room or not has_infiltrated(state.ledger, state.now):
        return None
    unanswered_mm = state.zone.seconds_to_mm(get_unanswered_seconds(state))
    subject = "the probes have" if state.probes else "the valve has"
    parts = (
        "the water supply and the probes' position"
        if state.probes
        else "its link and the controller"
    )
    return ZoneFault(
        cause="no_response",
        code="no_response",
        message=f"{subject} not responded to {unanswered_mm:.0f} mm of advised water",
        remedy=f"Check the valve, {parts}, then run {format_resume_command(state)}.",
    )


_FAULT_CHECKS: tuple[Callable[[ZoneState], ZoneFault | None], ...] = (
    _check_system,
    _check_settings,
    _check_balance,
    _check_ledger,
    _check_end_report,
    _check_flow,
    _check_response,
)


def _join_sentences(clauses: Iterable[str]) -> str:
    return " ".join(f"{clause[:1].upper()}{clause[1:].rstrip('.')}." for clause in clauses)
