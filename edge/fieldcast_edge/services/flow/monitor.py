"""Meters each finished run, learns each zone's usual flow, and reports flow faults."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.median import compute_median
from fieldcast_edge.services.base import ServiceHost
from fieldcast_edge.services.flow.metering import FlowSeries, RunPeriod, measure_run, select_series
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

__all__ = ["FlowMonitor", "MeteredRun", "RunPeriod"]

FlowFault = Literal["no_flow", "low_flow", "high_flow"]

_REPORT_TIMEOUT_SECONDS = 2 * SECONDS_PER_HOUR
# The reading before a run is searched for this far back, and then further.
_LOOKBACK_SECONDS = (3 * SECONDS_PER_HOUR, 14 * SECONDS_PER_DAY)
# Pipes fill and drain, and clocks differ, by up to this time at each end of a run.
_RUN_MARGIN_SECONDS = 300
_MIN_CHECKED_RUN_SECONDS = 120
_MIN_LEARNED_RUNS, _MAX_LEARNED_RUNS = 3, 9
# As fractions of the expected volume.
_ZERO_FRACTION = 0.05
_LEARNED_TOLERANCE, _NOMINAL_TOLERANCE = 0.25, 0.5
_MAX_CREDITED_FRACTION = 5.0  # more is a corrupt counter or a burst main, not irrigation
_LEAK_CHECK_INTERVAL_SECONDS = 600
_MIN_LEAK_SECONDS = 1200
_MIN_LEAK_LITRES_PER_HOUR = 10.0

_REMEDIES: dict[FlowFault, str] = {
    "no_flow": "Check the pump, the valve and the meter. Then run `fieldcast-edge resume {zone}`.",
    "low_flow": "Check the filter, the emitters and the pressure. If the zone was rebuilt, run "
    "`fieldcast-edge resume {zone}` to learn its flow again.",
    "high_flow": "Check for a broken pipe or emitter. If the zone was rebuilt, run "
    "`fieldcast-edge resume {zone}` to learn its flow again.",
}


class MeteredRun(Struct, frozen=True):
    """The volume of the run that began at `start`. It is exactly 0 if there was no flow."""

    zone: str
    start: float
    litres: float


class _ZoneFlow(Struct):
    """Stored by field name.

    Attributes:
        last_start: The start of the latest run that was metered or given up on.
        flows: L/h in the latest normal runs.
        percent: The latest run's volume, as a percentage of the expected one.
    """

    last_start: float = 0.0
    flows: list[float] = []
    zero_run_count: int = 0
    fault: FlowFault | None = None
    percent: int = 0

    @property
    def usual_flow(self) -> float | None:
        return compute_median(self.flows) if len(self.flows) >= _MIN_LEARNED_RUNS else None


class _MeterState(Struct):
    """Stored by field name."""

    zones: dict[str, _ZoneFlow] = {}
    is_silent: bool = False
    has_leak: bool = False


METER_STATES = RecordTable(RecordKind.FLOW, json_codec(_MeterState))  # by the meter's station


class FlowMonitor:
    """The flow state of every meter. `meter` arguments are station names."""

    def __init__(self, host: ServiceHost) -> None:
        self._host = host
        self._states: dict[str, _MeterState] = {}
        self._leak_check_times: dict[str, float] = {}

    def update(self, meter: str, runs: Sequence[RunPeriod], now: float) -> list[MeteredRun]:
        """Meter the finished runs, check for leaks, and report the meter's problems.

        Args:
            runs: The last day's runs of all zones whose water passes the meter.

        Returns:
            Each run once, when the meter has reported past its end. A run is never returned if
            the meter is silent or was reset, so that its timed estimate stands.
        """
        state, metered_runs, has_changed = self._get_state(meter), [], False
        # An open valve may not report a planned duration.
        runs = [replace(run, seconds=run.seconds or run.end - run.start) for run in runs]
        runs = sorted((run for run in runs if run.end > run.start), key=lambda run: run.start)
        waiting_zones = set()
        for run in runs:
            zone_flow = state.zones.setdefault(run.zone, _ZoneFlow())
            if run.start <= zone_flow.last_start or run.zone in waiting_zones:
                continue
            has_timed_out = now - run.end >= _REPORT_TIMEOUT_SECONDS
            if run.end > now or not (has_timed_out or self._read_series(meter, run.end, now)):
                waiting_zones.add(run.zone)
                continue
            zone_flow.last_start, has_changed = run.start, True
            if (litres := self._meter_run(meter, run, runs, now)) is not None:
                metered_runs.append(MeteredRun(run.zone, run.start, litres))
        if abs(now - self._leak_check_times.get(meter, -inf)) >= _LEAK_CHECK_INTERVAL_SECONDS:
            self._leak_check_times[meter] = now
            has_changed |= self._check_idle_flow(meter, runs, now)
        if has_changed:
            METER_STATES.put(self._host.records, meter, state)
        self._report_problems(meter)
        return metered_runs

    def get_zero_run_count(self, meter: str, zone: str) -> int:
        """Return how many of the zone's latest runs in a row had no flow."""
        return self._get_state(meter).zones.get(zone, _ZoneFlow()).zero_run_count

    def get_usual_flow(self, meter: str, zone: str) -> float | None:
        """Return the zone's learned flow in L/h, or None before its third metered run."""
        return self._get_state(meter).zones.get(zone, _ZoneFlow()).usual_flow

    def clear_faults(self, meter: str, zone: str) -> None:
        """Clear the zone's flow fault and the meter's leak.

        After low or high flow, the zone's usual flow is learned again.
        """
        state = self._get_state(meter)
        has_changed, state.has_leak = state.has_leak, False
        if (zone_flow := state.zones.get(zone)) and zone_flow.fault:
            flows = zone_flow.flows if zone_flow.fault == "no_flow" else []
            state.zones[zone] = _ZoneFlow(last_start=zone_flow.last_start, flows=flows)
            has_changed = True
        if has_changed:
            METER_STATES.put(self._host.records, meter, state)
            self._report_problems(meter)

    def _get_state(self, meter: str) -> _MeterState:
        if meter not in self._states:
            try:
                self._states[meter] = METER_STATES.get(self._host.records, meter) or _MeterState()
            except ValueError:  # a corrupt record; the flows are learned again
                self._states[meter] = _MeterState()
        return self._states[meter]

    def _read_series(self, meter: str, start: float, end: float) -> FlowSeries | None:
        return select_series(self._host.get_readings(meter, start, end))

    def _meter_run(
        self, meter: str, run: RunPeriod, runs: Sequence[RunPeriod], now: float
    ) -> float | None:
        state = self._get_state(meter)
        end = min(now, run.end + _REPORT_TIMEOUT_SECONDS)
        for lookback_seconds in _LOOKBACK_SECONDS:
            series = self._read_series(meter, run.start - lookback_seconds, end)
            if series is None or series.samples[0][0] <= run.start:
                break
        # A meter that reports only changes sends nothing after the run's last pulse.
        last_time = series.samples[-1][0] if series else -inf
        state.is_silent = last_time <= max(run.end - _RUN_MARGIN_SECONDS, run.start)
        if series is None or state.is_silent:
            return None
        expected_flows = {
            other.zone: _get_expected_flow(state.zones.get(other.zone), other) for other in runs
        }
        default_flow = compute_median([*filter(None, expected_flows.values())] or [1.0])
        flows = {zone: flow or default_flow for zone, flow in expected_flows.items()}
        litres = measure_run(run, runs, series, flows)
        return None if litres is None else _assess_run(state.zones[run.zone], run, litres)

    def _check_idle_flow(self, meter: str, runs: Sequence[RunPeriod], now: float) -> bool:
        """Update `has_leak` and `is_silent`, and return whether either changed."""
        state = self._get_state(meter)
        previous = (state.has_leak, state.is_silent)
        # Silence does not end a leak, which may have flooded the meter.
        if (series := self._read_series(meter, now - _LOOKBACK_SECONDS[0], now)) is not None:
            if series.samples[-1][0] > max(
                (run.end for run in runs if run.end <= now), default=-inf
            ):
                state.is_silent = False
            idle_seconds, flows = 0.0, []
            for start, end, litres in reversed(series.list_intervals()):
                margin = _RUN_MARGIN_SECONDS
                if litres is None or any(
                    run.compute_open_seconds(start - margin, end + margin) for run in runs
                ):
                    continue
                idle_seconds += end - start
                flows.append(litres)
                if idle_seconds >= _MIN_LEAK_SECONDS and len(flows) > 1:
                    # One step of the counter is no evidence: it may be a late or a coarse pulse.
                    flow = (sum(flows) - max(flows)) * SECONDS_PER_HOUR / idle_seconds
                    state.has_leak = flow >= _MIN_LEAK_LITRES_PER_HOUR
                    break
        return (state.has_leak, state.is_silent) != previous

    def _report_problems(self, meter: str) -> None:
        state = self._get_state(meter)
        problems = [
            _create_zone_problem(zone, zone_flow, zone_flow.fault)
            for zone, zone_flow in state.zones.items()
            if zone_flow.fault and zone in self._host.config.zones
        ]
        if state.has_leak:
            problems.append(
                Problem(
                    code="flow_while_closed",
                    severity="error",
                    subject_type="station",
                    subject=meter,
                    message="the meter shows flow while every valve is closed",
                    remedy="Check for a leak or a valve that is stuck open. If the meter no longer "
                    "reports, run `fieldcast-edge resume` for one of its zones.",
                )
            )
        if state.is_silent:
            problems.append(
                Problem(
                    code="meter_silent",
                    severity="warning",
                    subject_type="station",
                    subject=meter,
                    message="the meter did not report the last run, so its timed estimate is used",
                    remedy="Check the meter and its link, and the meter key in gateway.toml.",
                )
            )
        self._host.report_problems(f"flow/{meter}", problems)


def _get_expected_flow(zone_flow: _ZoneFlow | None, run: RunPeriod) -> float | None:
    """Return the learned flow in L/h, or else the configured one."""
    if zone_flow and (usual_flow := zone_flow.usual_flow):
        return usual_flow
    return run.nominal_litres * SECONDS_PER_HOUR / run.seconds if run.nominal_litres else None


def _assess_run(zone_flow: _ZoneFlow, run: RunPeriod, litres: float) -> float | None:
    """Update the zone's fault and usual flow. Return the litres to credit, or None if corrupt."""
    flow, expected_flow = (
        litres * SECONDS_PER_HOUR / run.seconds,
        _get_expected_flow(zone_flow, run),
    )
    if flow <= _ZERO_FRACTION * (expected_flow or 0):
        zone_flow.fault = "no_flow"
        zone_flow.zero_run_count += 1
        return 0.0
    zone_flow.zero_run_count = 0
    fraction = flow / expected_flow if expected_flow else 1.0
    if run.seconds >= _MIN_CHECKED_RUN_SECONDS:
        is_learned = zone_flow.usual_flow is not None
        zone_flow.fault, zone_flow.percent = None, round(100 * fraction)
        if abs(fraction - 1) > (_LEARNED_TOLERANCE if is_learned else _NOMINAL_TOLERANCE):
            zone_flow.fault = "low_flow" if fraction < 1 else "high_flow"
        # The first runs are always learned, because the configured rate may be wrong.
        if not (is_learned and zone_flow.fault):
            zone_flow.flows = [*zone_flow.flows, flow][-_MAX_LEARNED_RUNS:]
    elif zone_flow.fault == "no_flow":
        zone_flow.fault = None
    return litres if fraction <= _MAX_CREDITED_FRACTION else None


def _create_zone_problem(zone: str, zone_flow: _ZoneFlow, fault: FlowFault) -> Problem:
    if fault != "no_flow":
        message = f"the last run's metered flow was {zone_flow.percent}% of the expected flow"
    elif zone_flow.zero_run_count > 1:
        message = f"the meter showed no flow in the last {zone_flow.zero_run_count} runs"
    else:
        message = "the meter showed no flow in the last run"
    return Problem(
        code=fault,
        severity="warning" if fault == "low_flow" else "error",
        subject_type="zone",
        subject=zone,
        message=message,
        remedy=_REMEDIES[fault].format(zone=zone),
    )
