"""Build the advice payload from a zone's state and decision."""

from math import inf
from typing import Literal

from msgspec.structs import replace

from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.services.advice.decision import LEAD_HOURS, Decision
from fieldcast_edge.services.advice.payload import (
    ADVICE_VALIDITY_SECONDS,
    MAX_REGISTER_VALUE,
    Advice,
)
from fieldcast_edge.services.advice.water_balance import find_crossing_hours
from fieldcast_edge.services.advice.zone_state import ZoneState


def build_advice(
    state: ZoneState, decision: Decision, advice_id: str, flags: tuple[str, ...]
) -> Advice:
    """Return the payload. "water" advice expires no later than the latest start of its run.

    The depletion is omitted during a gateway fault, as it depends on the clock.
    """
    valid_until, run_number = state.now + ADVICE_VALIDITY_SECONDS, 0
    if decision.action == "water":
        valid_until = min(valid_until, decision.until)
        run_number = (state.ledger.advised_run_count - 1) % MAX_REGISTER_VALUE + 1
    advice = Advice(
        zone=state.ledger.zone,
        id=advice_id,
        action=decision.action,
        seconds=decision.seconds,
        mm=round(state.zone.seconds_to_mm(decision.seconds), 2),
        reason=decision.reason,
        cause=decision.cause,
        issued=format_timestamp(state.now),
        valid_until=format_timestamp(valid_until),
        run=run_number,
        litres=_round_optional(state.zone.seconds_to_litres(decision.seconds)),
        flags=flags,
        probes=state.probe_views,
        basis=state.basis,
        queue_position=decision.queue_position,
    )
    if (balance := state.balance) is None or decision.cause == "gateway":
        return advice
    likely_hours = find_crossing_hours(balance.likely_mm, balance.refill_at_mm)
    earliest_hours = find_crossing_hours(balance.driest_mm, balance.refill_at_mm)
    next_run_time = _estimate_next_run_time(state, decision, earliest_hours)
    advice = replace(
        advice,
        depletion_mm=round(balance.depletion_mm, 1),
        refill_at_mm=round(balance.refill_at_mm, 1),
        hours_to_refill=_round_optional(likely_hours),
        hours_to_refill_earliest=_round_optional(earliest_hours),
        next_run=None if next_run_time is None else format_timestamp(next_run_time),
    )
    return _describe_basis(state, advice) if state.basis == "water_balance" else advice


def _describe_basis(state: ZoneState, advice: Advice) -> Advice:
    """Add how the modelled balance counted the last run that has ended."""
    runs = [run for run in state.ledger.runs if run.assumed_end_time <= state.now]
    counted: Literal["metered", "reported", "advised"] = "advised"
    if runs and runs[-1].metered_seconds is not None:
        counted = "metered"
    elif state.expects_reports or (
        runs[-1].reported_seconds is not None if runs else state.has_valve
    ):
        counted = "reported"
    reason = f"{advice.reason} The water balance counts {counted} irrigation."
    return replace(advice, reason=reason, irrigation_counted=counted)


def _estimate_next_run_time(
    state: ZoneState, decision: Decision, earliest_hours: float | None
) -> float | None:
    if decision.action != "wait" or decision.cause in ("paused", "off_season", "short_run"):
        return None
    if decision.next_run_time is not None:
        return decision.next_run_time
    if decision.cause == "window":
        return decision.until
    if earliest_hours is None:
        return None
    not_before = decision.until if decision.until < inf and decision.cause != "moist" else state.now
    due_time = state.now + (earliest_hours - LEAD_HOURS) * SECONDS_PER_HOUR
    # A run starts in the last window that opens before it is due, or else in the first one.
    periods = [each for each in state.schedule.list_occurrences(state.now) if each[1] > not_before]
    if not periods:
        return None
    start, end = max((period for period in periods if period[0] <= due_time), default=periods[0])
    return max(not_before, due_time if start <= due_time < end else start)


def _round_optional(value: float | None) -> float | None:
    return None if value is None else round(value, 1)
