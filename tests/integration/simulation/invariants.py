"""The safety properties that the gateway's published messages must satisfy."""

import contextlib
import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.storage.database import DatabaseCorruptError
from tests.integration.simulation.zone import (
    DAY,
    HOUR,
    METER,
    PROBE_NOISE,
    SHORTEST_RUN_SECONDS,
    SOAK_SECONDS,
)

MAX_EXCESS_REFILLS = 1.505  # 1.5, plus the rounding of runs to whole seconds
# This fault is known to cost more: only the water balance reveals it, and the balance never stops
# watering. Its cost is measured and reported, but not asserted.
UNBOUNDED_FAULT = "probe_drifts_dry"
MAX_DRY_HOURS = 3  # consecutive hourly readings below the refill point while a run is permitted
WATER_TRANSIT_SECONDS = 12 * HOUR  # how long the gateway may wait for water to reach a probe
RECOVERY_SECONDS = 3 * DAY  # a problem this soon after a fault is not counted as a false alarm
_TOLERANCE_SECONDS = 1


@dataclass
class SimulationResult:
    """The violations and statistics of one or more simulations.

    Attributes:
        report_delays: By fault kind, the hours from observable to reported, for each report.
        excess_refills: By fault kind, the excess advised water of each episode.
        false_alarms: By problem code, how often it was raised for a zone with working hardware.
    """

    violations: list = field(default_factory=list)
    zone_season_count: int = 0
    run_count: int = 0
    event_counts: Counter = field(default_factory=Counter)
    false_alarms: Counter = field(default_factory=Counter)
    report_delays: defaultdict = field(default_factory=lambda: defaultdict(list))
    excess_refills: defaultdict = field(default_factory=lambda: defaultdict(list))

    def add_violation(self, rule, subject, now, detail):
        self.violations.append((rule, f"{subject} at {format_timestamp(now)}: {detail}"))


@contextlib.contextmanager
def report_logged_exceptions(result):
    """Silence the gateway's log, and add each exception that it survives as a violation."""

    def inspect_record(record):
        error = record.exc_info[1] if record.exc_info else None
        if error is not None and not isinstance(error, DatabaseCorruptError):
            result.violations.append(("exception", f"{record.getMessage()}: {error!r}"))

    handler, logger = logging.Handler(), logging.getLogger("fieldcast_edge")
    handler.emit = inspect_record
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = True
        logger.removeHandler(handler)


class ZoneChecker:
    """Checks one zone's advice against the true state of the simulation.

    Attributes:
        paused_until: The end of the pause that the technician requested.
        hold_until: When the runs that the gateway has lost stop counting against the daily limit.
        manual_runs: The (time, seconds) of manual watering, which uses up the daily limit too.
        problem_codes: The problems of the zone and its station in the last health message.
    """

    def __init__(self, zone, result, is_traced=False):
        self.zone, self._result = zone, result
        self._is_traced, self._traced_state = is_traced, None
        self.manual_runs = []
        if is_traced:
            print(zone.settings, f"refill_mm={zone.settings.refill_mm:.0f}")
        self.paused_until = self.hold_until = self._alarm_start_time = 0.0
        self.problem_codes = set()
        self._advice = {"action": "unknown", "cause": "none", "reason": ""}
        self._runs = []  # (time, seconds)
        self._run_ids, self._run_numbers = set(), set()
        self._dry_hours = 0

    def check_advice(self, advice, now):
        """Check a published advice, and return whether it starts a new run."""
        self._advice = advice
        if self._is_traced:
            self._trace_advice(now)
        if advice["action"] != "water":
            return False
        if now < self.paused_until - _TOLERANCE_SECONDS:
            self._fail("pause", now, f"water until {format_timestamp(self.paused_until)}")
        if advice["id"] in self._run_ids:
            return False
        settings, seconds = self.zone.settings, advice["seconds"]
        if not SHORTEST_RUN_SECONDS <= seconds <= settings.longest_run_seconds:
            self._fail("run length", now, f"{seconds} s")
        if self._get_window_seconds(now) < seconds - _TOLERANCE_SECONDS:
            self._fail("window", now, f"{seconds} s")
        if (total := self._get_daily_seconds(now) + seconds) > settings.daily_limit_seconds:
            self._fail("daily limit", now, f"{total} s against {settings.daily_limit_seconds} s")
        if self._get_rest_seconds(now) < SOAK_SECONDS - _TOLERANCE_SECONDS:
            self._fail("soak time", now, f"{self._get_rest_seconds(now):.0f} s after the last run")
        if advice["run"] in self._run_numbers:
            self._fail("run number", now, f"{advice['run']} is repeated")
        self._run_ids.add(advice["id"])
        self._run_numbers.add(advice["run"])
        self._runs.append((now, seconds))
        self._result.run_count += 1
        if self.zone.fault is not None:
            self.zone.fault.record_run(settings.to_mm(seconds))
        return True

    def update_problems(self, problems, now):
        """Take note of the `problem_details` of a health message."""
        subjects = self.zone.settings.name, self.zone.settings.station
        if self.zone.fault is not None and self.zone.fault.kind.involves_meter:
            subjects += (METER,)
        codes = {problem["code"] for problem in problems if problem["subject"] in subjects}
        if self.zone.fault is None and now > self._alarm_start_time:
            self._result.false_alarms.update(codes - self.problem_codes)
        self.problem_codes = codes

    def ignore_alarms_until(self, time):
        """Do not count new problems as false alarms until `time`, because they have a cause."""
        self._alarm_start_time = max(self._alarm_start_time, time)

    def check_hour(self, now, is_pump_busy):
        """Check the state after an hourly reading that a running gateway has received."""
        self._check_dry_soil(now, is_pump_busy)
        episode = self.zone.fault
        if self.zone.has_fault("valve_dead") and episode.excess_mm and episode.recent_rain_mm >= 3:
            self.check_episode(now)  # the probe responds to the rain, which renews the allowance
        if episode is None or episode.is_reported or episode.kind.deadline_hours is None:
            return
        if self.problem_codes:
            episode.is_reported = True
            self._result.report_delays[episode.kind.name].append(episode.unreported_hours)
        elif episode.kind.is_observable(episode):
            episode.unreported_hours += 1
            if episode.unreported_hours == episode.kind.deadline_hours + 1:
                self._fail("deadline", now, f"not reported in {episode.kind.deadline_hours} h")

    def check_episode(self, now):
        """Check and reset the cost of the zone's fault."""
        episode = self.zone.fault
        excess_refills = episode.excess_mm / self.zone.settings.refill_mm
        self._result.excess_refills[episode.kind.name].append(excess_refills)
        if excess_refills > MAX_EXCESS_REFILLS and episode.kind.name != UNBOUNDED_FAULT:
            self._fail("excess water", now, f"{excess_refills:.2f} refills")
        episode.excess_mm = 0.0
        self.ignore_alarms_until(now + RECOVERY_SECONDS)

    def _check_dry_soil(self, now, is_pump_busy):
        zone, settings = self.zone, self.zone.settings
        measured = zone.measured_moisture
        is_dry = measured is not None and measured < settings.refill_point - 3 * PROBE_NOISE
        manual_seconds = sum(seconds for time, seconds in self.manual_runs if time > now - DAY)
        used_seconds = self._get_daily_seconds(now) + manual_seconds
        is_permitted = (
            now >= self.paused_until
            and not is_pump_busy
            and self._get_window_seconds(now) >= SHORTEST_RUN_SECONDS
            and used_seconds + SHORTEST_RUN_SECONDS <= settings.daily_limit_seconds
            and min(self._get_rest_seconds(now), now - zone.last_water_time) > WATER_TRANSIT_SECONDS
        )
        self._dry_hours = self._dry_hours + 1 if is_dry and is_permitted else 0
        if self.problem_codes:
            self._dry_hours = 0
        if self._dry_hours == MAX_DRY_HOURS:
            self._fail("dry soil", now, f"{measured:.3f} m3/m3 is neither watered nor reported")

    def _get_window_seconds(self, now):
        """Return the time that is left in the watering window, or 0 outside it."""
        if self.zone.settings.window is None:
            return DAY
        start, end = (hour * HOUR for hour in self.zone.settings.window)
        return end - now % DAY if start <= now % DAY < end else 0

    def _get_daily_seconds(self, now):
        start_time = now - DAY + _TOLERANCE_SECONDS
        return sum(seconds for time, seconds in self._runs[-30:] if time > start_time)

    def _get_rest_seconds(self, now):
        return now - sum(self._runs[-1]) if self._runs else DAY

    def _trace_advice(self, now):
        zone, advice = self.zone, self._advice
        fault = zone.fault.kind.name if zone.fault else "-"
        state = fault, advice["action"], advice["cause"], advice["mm"], sorted(self.problem_codes)
        if state != self._traced_state:
            self._traced_state = state
            moisture = f"true={zone.moisture:.3f} measured={zone.measured_moisture or 0:.3f}"
            print(format_timestamp(now), moisture, *state)

    def _fail(self, rule, now, detail):
        zone, advice = self.zone, self._advice
        fault = zone.fault.kind.name if zone.fault else "no fault"
        context = f"{zone.settings.probe_unit}, {advice['action']}/{advice['cause']}"
        self._result.add_violation(
            f"{rule} ({fault})", zone.settings.name, now, f"{detail} [{context}]"
        )
