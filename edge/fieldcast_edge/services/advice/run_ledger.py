"""A zone's recent irrigation runs: what was advised, and what was reported.

Both structs are stored as JSON. Keep their stored field names, and give new fields a default.
"""

from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.readings import ValveReport
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR

RETENTION_SECONDS = 3 * SECONDS_PER_DAY
# The maximum delay between the planned end of a run and the valve's end report.
END_REPORT_MARGIN_SECONDS = 120
_START_TOLERANCE_SECONDS = 300
# Report sources. Any other source is the name of a station with a meter, and a station's name
# cannot start with an underscore.
VALVE_SOURCE = "_valve"
MANUAL_SOURCE = "_hand"


class IrrigationRun(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One irrigation event. Times are Unix seconds.

    Attributes:
        time: When the run was advised or, if it was not advised, when it started.
        advised_seconds: 0 if the run was not advised.
        uncapped_seconds: The duration that would have been advised without the zone's limits.
        start_time: When the valve reported opening.
        planned_seconds: The expected duration, as of the valve's start report.
        end_time: The time of the latest report of applied water.
        reported_seconds_by_source: The total duration that each source has reported.
        dismissed: The valve's end report is no longer awaited.
        pump: The pump that the run reserves.
        start_deadline: For a run on a pump, the `valid_until` after which it is not renewed.
        metered_litres: The volume that a flow meter measured.
        metered_seconds: The duration that applies that volume at the zone's nominal flow.
    """

    id: str
    time: float
    advised_seconds: int = field(name="advised", default=0)
    uncapped_seconds: float = field(name="wanted", default=0.0)
    reason: str = ""
    depletion_mm: float | None = None
    start_time: float | None = field(name="started", default=None)
    planned_seconds: float = field(name="planned", default=0.0)
    end_time: float | None = field(name="ended", default=None)
    reported_seconds_by_source: dict[str, float] = field(name="reports", default_factory=dict)
    dismissed: bool = False
    pump: str | None = None
    start_deadline: float | None = None
    metered_litres: float | None = None
    metered_seconds: float | None = None

    @property
    def reported_seconds(self) -> float | None:
        """The longest reported duration, as all sources describe the same water. None if none."""
        return max(self.reported_seconds_by_source.values(), default=None)

    @property
    def counted_seconds(self) -> float:
        """The duration that counts against the zone's limits.

        A meter can only raise it, because a low or zero volume may be a fault of the meter.
        """
        seconds = self.advised_seconds if self.reported_seconds is None else self.reported_seconds
        if self.is_open:
            seconds = max(self.planned_seconds, self.reported_seconds or 0.0)
        return max(seconds, self.metered_seconds or 0.0)

    @property
    def measured_seconds(self) -> float | None:
        """The duration of water that is known to have been applied: metered, or else reported."""
        return self.reported_seconds if self.metered_seconds is None else self.metered_seconds

    @property
    def has_end_report(self) -> bool:
        """Whether the valve has reported closing."""
        return VALVE_SOURCE in self.reported_seconds_by_source

    @property
    def is_open(self) -> bool:
        """Whether the valve has reported opening, and not yet closing."""
        return self.start_time is not None and not self.has_end_report

    @property
    def is_manual(self) -> bool:
        """Whether the run was logged with the `watered` command."""
        return MANUAL_SOURCE in self.reported_seconds_by_source

    @property
    def latest_end_time(self) -> float:
        """The end time that the valve reported or, without a report, the latest expected one."""
        if self.end_time is not None and self.has_end_report:
            return self.end_time
        planned_end = 0.0 if self.start_time is None else self.start_time + self.planned_seconds
        latest_start = self.time if self.start_time else self.start_deadline or self.time
        return max(latest_start + self.advised_seconds, self.end_time or 0.0, planned_end)

    @property
    def soak_start_time(self) -> float:
        """The time from which the soak time counts.

        An end report without a timestamp that was queued in the broker is dated to the start of
        the outage, which can be too early. The run cannot have ended before its reported duration.
        """
        valve_seconds = self.reported_seconds_by_source.get(VALVE_SOURCE, 0.0)
        return max(self.latest_end_time, max(self.time, self.start_time or 0.0) + valve_seconds)

    @property
    def assumed_end_time(self) -> float:
        """The time of the last report or, without one, `latest_end_time`."""
        return self.latest_end_time if self.end_time is None else self.end_time

    def add_report(self, source: str, end_time: float, seconds: float) -> "IrrigationRun":
        """Return a copy in which `source` has reported `seconds` more, ending at `end_time`."""
        totals = dict(self.reported_seconds_by_source)
        totals[source] = totals.get(source, 0.0) + seconds
        latest = max(end_time, self.end_time or end_time)
        return replace(self, reported_seconds_by_source=totals, end_time=latest)


class RunLedger(Struct, frozen=True, kw_only=True):
    """A zone's runs of the last RETENTION_SECONDS, oldest first, and its pause.

    Attributes:
        advised_run_count: The number of runs ever advised.
        last_serial: The number of run ids ever allocated.
        paused_until: The Unix time at which the pause ends.
        is_corrupt: This ledger replaces one that could not be decoded. `prune_runs` converts the
            flag to `corrupt_until`, once the clock is trusted.
        corrupt_until: The Unix time until which the lost runs count against the daily limit.
        pruned_advised_seconds: The total `counted_seconds` of the advised runs already pruned.
        last_valve_report_time: When the zone's valve last reported opening or closing.
        pruned_missed_count, pruned_missed_seconds: The pruned advised runs since then that have
            no report, and their total duration.
        has_valve_reported: The valve has ever reported, so a run without a report did not happen.
    """

    zone: str
    version: int = 1
    runs: tuple[IrrigationRun, ...] = ()
    advised_run_count: int = field(name="count", default=0)
    last_serial: int = field(name="serial", default=0)
    paused_until: float = 0.0
    is_corrupt: bool = field(name="lost", default=False)
    corrupt_until: float = field(name="lost_until", default=0.0)
    pruned_advised_seconds: float = 0.0
    last_valve_report_time: float = 0.0
    pruned_missed_count: int = 0
    pruned_missed_seconds: float = 0.0
    has_valve_reported: bool = False

    @property
    def missed_seconds(self) -> float:
        """The duration of the runs that were advised since the valve last reported."""
        missed_runs = (run for run in self.runs if self._is_missed(run) and not run.metered_seconds)
        return self.pruned_missed_seconds + sum(run.advised_seconds for run in missed_runs)

    @property
    def total_advised_seconds(self) -> float:
        """The total `counted_seconds` of every run ever advised."""
        recent_seconds = sum(run.counted_seconds for run in self.runs if run.advised_seconds)
        return self.pruned_advised_seconds + recent_seconds

    @property
    def last_advised_run(self) -> IrrigationRun | None:
        """The most recent run that was advised."""
        return next((run for run in reversed(self.runs) if run.advised_seconds), None)

    @property
    def open_run(self) -> IrrigationRun | None:
        """The run whose end report is awaited."""
        return next((run for run in self.runs if run.is_open and not run.dismissed), None)

    def get_runs_since(self, time: float) -> list[IrrigationRun]:
        """Return the runs that were advised or started after the Unix time `time`."""
        return [run for run in self.runs if run.time > time]

    def count_missed_runs(self, before: float) -> int:
        """Return how many runs that were due to end by `before` followed the last valve report."""
        return self.pruned_missed_count + sum(
            self._is_missed(run) for run in self.runs if run.latest_end_time < before
        )

    def remove_source(self, source: str) -> "RunLedger":
        """Return a copy without the reports of `source`, and the runs that only it reported."""
        runs = []
        for run in self.runs:
            if source in (totals := run.reported_seconds_by_source):
                totals = {other: seconds for other, seconds in totals.items() if other != source}
                end_time = run.end_time if totals else None
                run = replace(run, reported_seconds_by_source=totals, end_time=end_time)
            if totals or run.advised_seconds or run.start_time is not None:
                runs.append(run)
        return replace(self, runs=tuple(runs))

    def allocate_run_id(self, now: float) -> tuple[str, "RunLedger"]:
        """Return a new run id, and the ledger with its serial number advanced.

        The id includes `now`, so that it stays unique if the state directory is replaced by an
        older or empty one.
        """
        serial = self.last_serial + 1
        return f"{self.zone}-{int(now)}-{serial}", replace(self, last_serial=serial)

    def put_run(self, run: IrrigationRun) -> "RunLedger":
        """Return a copy with `run` added, replacing any run that has the same id."""
        runs = [*(other for other in self.runs if other.id != run.id), run]
        return replace(self, runs=tuple(sorted(runs, key=lambda run: run.time)))

    def dismiss_open_runs(self, before: float = inf) -> "RunLedger":
        """Stop awaiting the end of runs that were due to end by `before`. They count as planned."""
        runs = tuple(
            replace(run, dismissed=True) if run.is_open and run.latest_end_time < before else run
            for run in self.runs
        )
        return replace(self, runs=runs)

    def resume_zone(self, now: float) -> "RunLedger":
        """Return a copy with no pause, no overdue or missed report, and no corruption hold."""
        return replace(
            self.dismiss_open_runs(before=now - END_REPORT_MARGIN_SECONDS),
            paused_until=0.0,
            is_corrupt=False,
            corrupt_until=0.0,
            last_valve_report_time=now,
            pruned_missed_count=0,
            pruned_missed_seconds=0.0,
        )

    def prune_runs(self, now: float) -> "RunLedger":
        """Return a copy without the runs that ended over RETENTION_SECONDS ago.

        Runs recorded while the clock was ahead are moved to `now`, as they would otherwise block
        the zone until their date. A run with no end report after a day is dismissed, since a valve
        that is stuck open shows in the probes by then.

        Args:
            now: The Unix time, which must come from a trusted clock.
        """
        runs, pruned_seconds, missed_count = [], self.pruned_advised_seconds, 0
        missed_seconds = self.pruned_missed_seconds
        for run in self.runs:
            if (offset := run.time - now) > SECONDS_PER_HOUR:
                times = run.start_time, run.end_time, run.start_deadline
                start, end, deadline = (time and time - offset for time in times)
                run = replace(
                    run, time=now, start_time=start, end_time=end, start_deadline=deadline
                )
            if run.is_open and now > run.latest_end_time + SECONDS_PER_DAY:
                run = replace(run, dismissed=True)
            if run.latest_end_time > now - RETENTION_SECONDS:
                runs.append(run)
            elif run.advised_seconds:
                pruned_seconds += run.counted_seconds
                if self._is_missed(run):
                    missed_count += 1
                    missed_seconds += 0 if run.metered_seconds else run.advised_seconds
        corrupt_until = now + SECONDS_PER_DAY if self.is_corrupt else self.corrupt_until
        return replace(
            self,
            runs=tuple(runs),
            is_corrupt=False,
            corrupt_until=corrupt_until,
            pruned_advised_seconds=pruned_seconds,
            pruned_missed_seconds=missed_seconds,
            pruned_missed_count=self.pruned_missed_count + missed_count,
        )

    def _is_missed(self, run: IrrigationRun) -> bool:
        is_unreported = run.start_time is None and run.reported_seconds is None
        return is_unreported and run.time > self.last_valve_report_time


def record_valve_report(ledger: RunLedger, zone: ZoneConfig, report: ValveReport) -> RunLedger:
    """Return `ledger` with a valve's start or end report applied to the matching run.

    A start report without a duration is expected to last as long as was advised or, for a run that
    was not advised, as long as the zone's longest run.
    """
    if report.running or report.seconds:
        ledger = replace(
            ledger,
            last_valve_report_time=report.time,
            pruned_missed_count=0,
            pruned_missed_seconds=0.0,
            has_valve_reported=True,
        )
    if report.running:
        run, ledger = _match_run(ledger.dismiss_open_runs(), zone, report.time)
        planned_seconds = report.seconds or run.advised_seconds or zone.longest_run_seconds
        return ledger.put_run(replace(run, start_time=report.time, planned_seconds=planned_seconds))
    # A late end report may belong to a run that was dismissed in the meantime.
    start_time = report.time - report.seconds
    late_runs = (
        run
        for run in reversed(ledger.runs)
        if run.is_open and abs((run.start_time or 0.0) - start_time) <= _START_TOLERANCE_SECONDS
    )
    if open_run := ledger.open_run or next(late_runs, None):
        run = open_run
    elif report.seconds:
        run, ledger = _match_run(ledger, zone, start_time)
    else:
        return ledger
    return ledger.put_run(run.add_report(VALVE_SOURCE, report.time, report.seconds))


def record_meter_reading(
    ledger: RunLedger, zone: ZoneConfig, station: str, end_time: float, seconds: float
) -> RunLedger:
    """Return `ledger` with a station's irrigation reading added to the run that it overlaps.

    A meter may report one run in many readings. A reading that overlaps no run starts a new one.
    """
    for run in reversed(ledger.runs):
        if run.advised_seconds or run.start_time is not None:
            duration = max(run.advised_seconds, run.planned_seconds)
            margin = zone.soak_seconds + END_REPORT_MARGIN_SECONDS
            deadline = (run.start_time or run.time) + duration + margin
        else:
            deadline = run.time + SECONDS_PER_HOUR
        if run.time <= end_time and end_time - seconds <= deadline and not run.is_manual:
            return ledger.put_run(run.add_report(station, end_time, seconds))
    return _add_unadvised_run(ledger, station, end_time, seconds)


def record_manual_irrigation(ledger: RunLedger, end_time: float, seconds: float) -> RunLedger:
    """Return `ledger` with manual irrigation added as a run of its own.

    It never corrects an advised run, since a valve that sends no reports may have run as well.
    The call is idempotent, as a request is repeated if the daemon is killed before it commits.
    """
    if any(run.is_manual and run.end_time == end_time for run in ledger.runs):
        return ledger
    return _add_unadvised_run(ledger, MANUAL_SOURCE, end_time, seconds)


def _add_unadvised_run(
    ledger: RunLedger, source: str, end_time: float, seconds: float
) -> RunLedger:
    run_id, ledger = ledger.allocate_run_id(end_time)
    run = IrrigationRun(id=run_id, time=end_time - seconds)
    return ledger.put_run(run.add_report(source, end_time, seconds))


def _match_run(
    ledger: RunLedger, zone: ZoneConfig, start_time: float
) -> tuple[IrrigationRun, RunLedger]:
    """Return the advised run that a valve opening at `start_time` executes, or else a new run."""
    for run in reversed(ledger.runs):
        is_pending = run.advised_seconds and run.start_time is None and not run.has_end_report
        earliest = run.time - END_REPORT_MARGIN_SECONDS
        latest = run.latest_end_time + zone.soak_seconds + END_REPORT_MARGIN_SECONDS
        if is_pending and earliest <= start_time <= latest:
            return run, ledger
    run_id, ledger = ledger.allocate_run_id(start_time)
    return IrrigationRun(id=run_id, time=start_time), ledger
