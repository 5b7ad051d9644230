"""Decide whether to water a zone now, and for how long. Nothing here has a side effect."""

from math import inf

from msgspec import Struct

from fieldcast_edge.config.watering_windows import WindowOccurrence
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fieldcast_edge.services.advice.checks import (
    START_MARGIN_SECONDS,
    find_fault,
    get_unanswered_allowance,
    is_surplus_limited,
)
from fieldcast_edge.services.advice.monitor import get_surplus_allowance_mm
from fieldcast_edge.services.advice.payload import Action
from fieldcast_edge.services.advice.run_ledger import END_REPORT_MARGIN_SECONDS, IrrigationRun
from fieldcast_edge.services.advice.water_balance import (
    HORIZON_HOURS,
    WaterBalance,
    find_crossing_hours,
)
from fieldcast_edge.services.advice.zone_state import ZoneState

# Irrigation is due if the refill point could be reached this soon after the next window opens.
LEAD_HOURS = 12
# These four are fractions of the depletion at the refill point.
RAIN_RESERVE_FRACTION = 0.2  # left unfilled, as storage for rain
MIN_DEPLETION_FRACTION = 0.5  # no forecast starts a refill below this depletion
EARLY_DEPLETION_FRACTION = 0.35  # its value when a pump's queue or a long gap requires a start
MIN_REMAINDER_FRACTION = 0.1  # a refill with less than this remaining is complete
# Forecast rain is considered if at least MIN_RAIN_MM are expected within RAIN_LOOKAHEAD_HOURS.
RAIN_LOOKAHEAD_HOURS = 48
MIN_RAIN_MM = 2.0
# A refill that the limits split into several runs is continued for this long after each run.
REFILL_CONTINUATION_SECONDS = 1.5 * SECONDS_PER_DAY


class Decision(Struct, frozen=True, kw_only=True):
    """What to advise.

    Attributes:
        until: The Unix time at which the decision changes without new input. For "water", it is
            the latest permitted start.
        uncapped_seconds: The duration that the soil requires, before the zone's limits.
        run: The recorded run that a "water" decision refers to. None for a new run.
        next_run_time: The expected start of the next run, where a "wait" determines it.
        queue_position: 1 for the zone that its pump serves next.
    """

    action: Action
    cause: str
    reason: str
    until: float = inf
    seconds: int = 0
    uncapped_seconds: float = 0.0
    run: IrrigationRun | None = None
    next_run_time: float | None = None
    queue_position: int | None = None

    @property
    def is_new_run(self) -> bool:
        """Whether it starts a run that is not yet recorded."""
        return self.action == "water" and self.run is None


def decide_action(state: ZoneState, start_early: bool = False) -> Decision:
    """Return the zone's decision. A fault takes precedence, then a pause, then a current run.

    Args:
        start_early: Treat a refill as due as soon as it is worthwhile, whatever the forecast.
    """
    if fault := find_fault(state):
        return Decision(action="unknown", cause=fault.cause, reason=fault.reason)
    assert state.balance is not None
    return (
        _check_pause(state)
        or _check_current_run(state, state.balance)
        or _plan_run(state, state.balance, start_early)
    )


def _decide_wait(cause: str, reason: str, until: float = inf) -> Decision:
    return Decision(action="wait", cause=cause, reason=reason, until=until)


def _check_pause(state: ZoneState) -> Decision | None:
    paused_until = state.ledger.paused_until
    if state.zone.paused or paused_until > state.now + 366 * SECONDS_PER_DAY:
        return _decide_wait("paused", "The zone is paused.")
    if paused_until > state.now:
        end = state.format_local_time(paused_until, "%Y-%m-%d %H:%M")
        return _decide_wait("paused", f"The zone is paused until {end}.", paused_until)
    if not state.is_growing and state.basis == "water_balance":
        reason = f"The crop's season is over. The next one starts on {state.zone.season_start}."
        return _decide_wait("off_season", reason)
    return None


def _check_current_run(state: ZoneState, balance: WaterBalance) -> Decision | None:
    """Prevent a new run while an earlier one is advised, running or soaking in."""
    zone, ledger = state.zone, state.ledger
    if run := ledger.open_run:
        reason = f"The valve is open until {state.format_local_time(run.latest_end_time)}."
        return _decide_wait("running", reason, run.latest_end_time + END_REPORT_MARGIN_SECONDS)
    current_runs = [
        run
        for run in ledger.runs
        if state.now < run.soak_start_time + zone.soak_seconds
        # Ignore a meter's trickle, or a leak would keep the zone soaking indefinitely.
        and (run.advised_seconds or run.counted_seconds >= zone.shortest_run_seconds)
    ]
    if not current_runs:
        run = ledger.last_advised_run
        if run and run.reported_seconds is None and balance.last_reading_time < run.latest_end_time:
            return _decide_wait("soaking", "The probes have sent no reading since the last run.")
        return None
    soak_end = max(run.soak_start_time for run in current_runs) + zone.soak_seconds
    if len(current_runs) == 1 and (
        renewal := _renew_run(state, balance, current_runs[0], soak_end)
    ):
        return renewal
    reason = f"The last run soaks in until {state.format_local_time(soak_end)}."
    return _decide_wait("soaking", reason, soak_end)


def _renew_run(
    state: ZoneState, balance: WaterBalance, run: IrrigationRun, soak_end: float
) -> Decision | None:
    """Repeat an advised run that has no report, while it is still required and permitted."""
    zone, seconds = state.zone, run.advised_seconds
    deadline = min(soak_end, run.start_deadline or inf)
    if run.measured_seconds is not None or run.start_time is not None or state.now >= deadline:
        return None
    if balance.depletion_mm < zone.seconds_to_mm(seconds) / 2 or seconds > zone.longest_run_seconds:
        return None
    # A reload may have lowered the limit since the run was advised.
    recent_runs = state.ledger.get_runs_since(run.time - SECONDS_PER_DAY)
    if sum(each.counted_seconds for each in recent_runs) > zone.daily_limit_seconds:
        return None
    window = state.schedule.find_next_window(state.now, seconds)
    if window is None or window.start > state.now:
        return None
    return Decision(
        action="water",
        cause="dry",
        reason=run.reason,
        until=min(deadline, window.end - seconds),
        seconds=seconds,
        run=run,
    )


def _plan_run(state: ZoneState, balance: WaterBalance, start_early: bool) -> Decision:
    """Determine the depth that the soil requires, given the forecast depletion and rain."""
    zone, now = state.zone, state.now
    min_window_seconds = zone.shortest_run_seconds + START_MARGIN_SECONDS
    window = state.schedule.find_next_window(now, min_window_seconds)
    assert window is not None  # `find_fault` checks this

    # If this window is skipped, the soil must last until the next one.
    hours_to_next_window = (window.next_start - now) / SECONDS_PER_HOUR
    required_hours = int(hours_to_next_window + LEAD_HOURS)
    earliest_hours = find_crossing_hours(balance.driest_mm, balance.refill_at_mm)
    summary = _describe_depletion(balance, earliest_hours)
    is_infrequent = required_hours > HORIZON_HOURS
    min_fraction = (
        EARLY_DEPLETION_FRACTION if start_early or is_infrequent else MIN_DEPLETION_FRACTION
    )
    is_due = balance.depletion_mm >= min_fraction * balance.refill_at_mm and (
        start_early or balance.estimate_hours_to_refill() <= required_hours
    )
    shortest_run_mm = zone.seconds_to_mm(zone.shortest_run_seconds)
    min_mm = max(shortest_run_mm, MIN_REMAINDER_FRACTION * balance.refill_at_mm)
    required_mm = balance.depletion_mm - RAIN_RESERVE_FRACTION * balance.refill_at_mm
    if not is_due:
        # Only complete the last refill. If field capacity is set higher than the soil can hold,
        # the probes alone would request water indefinitely.
        required_mm = min(required_mm, zone.seconds_to_mm(_get_refill_remainder_seconds(state)))
        if required_mm < min_mm:
            return _decide_wait("moist", f"{summary}.")

    if (rain_mm := float(state.rain.expected_mm[RAIN_LOOKAHEAD_HOURS - 1])) >= MIN_RAIN_MM:
        # Only rain that is likely to fall before the refill point can replace a run that is due.
        timely_rain_mm = rain_mm
        if is_due:
            hour_count = HORIZON_HOURS if earliest_hours is None else int(earliest_hours)
            timely_rain_mm = float(state.rain.reliable_mm[hour_count - 1]) if hour_count else 0.0
        deficit_mm = float(balance.driest_mm[: required_hours + 1].max()) - balance.refill_at_mm
        deficit_mm += max(required_hours - HORIZON_HOURS, 0) * balance.drying_mm_per_hour
        covers_deficit = timely_rain_mm >= max(deficit_mm, MIN_RAIN_MM)
        if covers_deficit and (is_due or required_mm - rain_mm < min_mm):
            reason = f"{summary}. The soil will last until the expected {rain_mm:.0f} mm of rain."
            return _decide_wait("rain", reason)
        required_mm = min(required_mm, max(required_mm - rain_mm, deficit_mm, min_mm))
        summary += f", with {rain_mm:.0f} mm of rain expected"

    if shortest_run_mm > balance.depletion_mm:
        reason = f"{summary}, but the shortest run would exceed field capacity."
        return _decide_wait("short_run", reason)
    return _apply_limits(state, balance, window, required_mm, summary)


def _apply_limits(
    state: ZoneState,
    balance: WaterBalance,
    window: WindowOccurrence,
    required_mm: float,
    summary: str,
) -> Decision:
    """Fit a run of `required_mm` to the watering window and to every limit."""
    zone, now = state.zone, state.now
    if window.start > now:
        start = state.format_local_time(window.start)
        reason = f"{summary}. The next watering window opens at {start}."
        return _decide_wait("window", reason, window.start)
    recent_runs = state.ledger.get_runs_since(now - SECONDS_PER_DAY)
    remaining_seconds = zone.daily_limit_seconds - sum(run.counted_seconds for run in recent_runs)
    if remaining_seconds < max(zone.shortest_run_seconds, 1):
        limit_minutes = zone.daily_limit_seconds / SECONDS_PER_MINUTE
        reason = f"{summary}, but the limit of {limit_minutes:.0f} min in 24 h has been reached."
        until = recent_runs[0].time + SECONDS_PER_DAY if recent_runs else inf
        return _decide_wait("daily_limit", reason, until)
    unanswered_seconds = surplus_seconds = get_unanswered_allowance(state)
    if unanswered_seconds < max(zone.shortest_run_seconds, 1):
        return _decide_wait(
            "soaking", f"{summary}, and the water already advised awaits a response."
        )
    if state.probes and not state.is_open_loop:
        if is_surplus_limited(state):
            reason = f"{summary}, but the water already advised exceeds what the crop can use."
            return _decide_wait("daily_limit", reason)
        surplus_seconds = zone.mm_to_seconds(
            get_surplus_allowance_mm(state.monitor, balance.measured_mm, balance.refill_at_mm)
        )

    uncapped_seconds = max(zone.mm_to_seconds(required_mm), zone.shortest_run_seconds, 1)
    duration, limit_note = min(
        (uncapped_seconds, ""),
        (zone.longest_run_seconds, ", the longest run"),
        (remaining_seconds, ", the remainder of the daily limit"),
        (unanswered_seconds, ", the most that is advised without a response"),
        (max(surplus_seconds, zone.shortest_run_seconds), ", the most that the crop can use"),
        (window.end - now - START_MARGIN_SECONDS, ", the most that fits in the watering window"),
    )
    seconds = int(duration)
    return Decision(
        action="water",
        cause="dry",
        reason=f"{summary}. Apply {zone.seconds_to_mm(seconds):.1f} mm{limit_note}.",
        until=min(window.end - seconds, now + seconds + zone.soak_seconds),
        seconds=seconds,
        uncapped_seconds=uncapped_seconds,
    )


def _get_refill_remainder_seconds(state: ZoneState) -> float:
    """Return by how much the last advised run fell short of a refill, or 0 if it is not recent."""
    run = state.ledger.last_advised_run
    if run is None or state.now >= run.latest_end_time + REFILL_CONTINUATION_SECONDS:
        return 0.0
    return run.uncapped_seconds - run.counted_seconds


def _describe_depletion(balance: WaterBalance, earliest_hours: float | None) -> str:
    depletion = f"Depletion is {balance.depletion_mm:.0f} mm"
    refill_point = f"the refill point of {balance.refill_at_mm:.0f} mm"
    if earliest_hours == 0:
        return f"{depletion}, at or past {refill_point}"
    if earliest_hours is None:
        return f"{depletion}, and {refill_point} is over {HORIZON_HOURS} h away"
    return f"{depletion}, and {refill_point} is at least {earliest_hours:.0f} h away"
