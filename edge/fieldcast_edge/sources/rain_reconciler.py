"""Cross-checks a station's rain counter against the other ways in which it reports rain.

A counter can saturate, and a tipping bucket can be blocked or absent, while the device's other
counters, its rain rate or its second gauge still measure the rain. The stored counter is never
altered. Rain that it missed is stored beside it, as RAIN_CORRECTION, and only if a third source or
a soil probe corroborates that rain. A disagreement is reported in either case.
"""

from collections.abc import Iterable, Mapping
from math import inf
from typing import NamedTuple

from msgspec import Struct

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.rain_gauge import CounterSample, CounterState, update_counter
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.payloads import format_value

# Counters and amounts of one gauge count the same bucket tips, so they should agree closely.
_MIN_SAME_GAUGE_DEFICIT_MM = 1.0
# A rate or a second gauge differs by tens of percent even if both work.
_MIN_DEFICIT_MM = 2.0
_MAX_MEASURED_FRACTION = 0.25
# A rate or an amount that has not changed for this long is stuck.
_STUCK_SECONDS = 2 * SECONDS_PER_HOUR
_MAX_RATE_INTERVAL_SECONDS = 3900
_MIN_PROBE_RISE = 0.02  # as a moisture index from 0 to 1
# An event ends this long after its last rain, which gives the probes time to respond.
_EVENT_GAP_SECONDS = 6 * SECONDS_PER_HOUR
_PROBLEM_SECONDS = 7 * SECONDS_PER_DAY
_MAX_SOURCES = 32


class RainValue(NamedTuple):
    """One rain field of a message, in mm or mm/h. `gauge` is None unless the device has two."""

    path: str
    quantity: Quantity
    value: float
    gauge: str | None = None


class _Source(Struct):
    """The state of one rain field. `event_mm` is its rain since the start of the event."""

    latest: RainValue
    time: float
    counter: CounterState | None = None
    change_time: float = -inf
    event_mm: float = 0.0


class RainReconciler:
    """Compares the rain sources of one station, event by event."""

    def __init__(self, station: str, explicit_gauge: str | None = None) -> None:
        self._station = station
        self._explicit_gauge = explicit_gauge
        self._sources: dict[str, _Source] = {}
        self._last_rain_time: float | None = None  # None between events
        self._probe_baselines: dict[str, float] = {}
        self._fallback: _Source | None = None
        self._corrected_mm = 0.0
        self._preferred_mm_at_fallback = 0.0
        self._problem: Problem | None = None
        self._problem_time = -inf

    def update(
        self,
        time: float,
        values: Iterable[RainValue],
        preferred_path: str | None,
        probe_levels: Mapping[str, float],
    ) -> float:
        """Add one message's rain fields, and return the correction to store with it, in mm.

        Args:
            preferred_path: The counter that is stored, or None if this message lacks it.
            probe_levels: The latest moisture index of each probe that this rain falls on.

        Returns:
            Usually 0. It is negative if the counter has caught up with an earlier correction.
        """
        steps = {value.path: self._update_source(value, time) for value in values}
        if any(steps.values()):
            self._last_rain_time = time
        if self._last_rain_time is None:
            self._probe_baselines = dict(probe_levels)
            return 0.0
        if preferred_path not in self._sources:
            return 0.0
        preferred, step_mm = self._sources[preferred_path], steps.get(preferred_path)
        if step_mm is None:  # an outage or a glitch: the sums are no longer comparable
            self._end_event()
            return 0.0
        if self._fallback is None:
            self._compare_sources(preferred, time, probe_levels)
        correction_mm = self._compute_correction(preferred, step_mm)
        if self._fallback is None and time - (self._last_rain_time or time) > _EVENT_GAP_SECONDS:
            self._end_event()
        return correction_mm

    def get_problem(self, now: float) -> Problem | None:
        """Return the latest disagreement, until the sources agree on rain or a week has passed."""
        is_active = self._fallback is not None or now - self._problem_time < _PROBLEM_SECONDS
        return self._problem if is_active else None

    def _update_source(self, value: RainValue, time: float) -> float | None:
        """Return the mm since the field's previous value, or None if that is unknown."""
        source = self._sources.get(value.path)
        if source is None:
            if len(self._sources) < _MAX_SOURCES:
                counter = CounterState(CounterSample(value.value, time))
                self._sources[value.path] = _Source(value, time, counter)
            return None
        if time <= source.time:
            return 0.0
        elapsed_seconds = time - source.time
        step_mm: float | None
        if value.quantity is Quantity.RAIN_COUNTER:
            step_mm, source.counter = update_counter(
                source.counter, CounterSample(value.value, time)
            )
        else:
            if value.value != source.latest.value:
                source.change_time = time
            step_mm = value.value if time - source.change_time < _STUCK_SECONDS else 0.0
            if value.quantity is Quantity.RAIN_RATE:
                step_mm *= min(elapsed_seconds, _MAX_RATE_INTERVAL_SECONDS) / SECONDS_PER_HOUR
        source.latest, source.time = value, time
        source.event_mm += step_mm or 0.0
        return step_mm

    def _compare_sources(
        self, preferred: _Source, time: float, probe_levels: Mapping[str, float]
    ) -> None:
        """Report a disagreement, and select a fallback if its rain is corroborated."""
        others = [source for source in self._sources.values() if source is not preferred]
        others.sort(
            key=lambda source: (
                source.latest.quantity is Quantity.RAIN_RATE,
                source.latest.gauge != preferred.latest.gauge,
            )
        )
        candidates = [source for source in others if _has_excess_rain(source, preferred)]
        probe_rises = [
            level - self._probe_baselines[station]
            for station, level in probe_levels.items()
            if station in self._probe_baselines
        ]
        has_probe_response = max(probe_rises, default=0) >= _MIN_PROBE_RISE - 1e-9
        for candidate in candidates:
            is_other_gauge = candidate.latest.gauge != preferred.latest.gauge
            half_mm = (candidate.event_mm + preferred.event_mm) / 2
            has_second_source = any(
                source.event_mm >= half_mm for source in others if source is not candidate
            )
            # All fields of a piezo gauge repeat the same false rain from wind or dew, so probes
            # that did not respond overrule them.
            if has_probe_response or (has_second_source and not (is_other_gauge and probe_rises)):
                is_used = not (is_other_gauge and self._explicit_gauge)
                self._report_disagreement(preferred, candidate, time, is_used)
                if is_used:
                    self._fallback, self._preferred_mm_at_fallback = candidate, preferred.event_mm
                return
        same_gauge = [source for source in others if source.latest.gauge == preferred.latest.gauge]
        counters = [s for s in same_gauge if s.latest.quantity is Quantity.RAIN_COUNTER]
        if self._explicit_gauge:
            candidates = [source for source in candidates if source in same_gauge]
        if candidates:
            self._report_disagreement(preferred, candidates[0], time, is_used=False)
        elif counters and all(_is_much_less(source, preferred) for source in counters):
            self._report_disagreement(preferred, counters[0], time, is_used=False)
        elif preferred.event_mm >= _MIN_DEFICIT_MM:
            self._problem = None

    def _compute_correction(self, preferred: _Source, step_mm: float) -> float:
        if self._fallback is None:
            return 0.0
        deficit_mm = max(self._fallback.event_mm - preferred.event_mm, 0.0)
        correction_mm = max(deficit_mm - self._corrected_mm, -max(step_mm, 0.0))
        correction_mm = min(correction_mm, QUANTITY_SPECS[Quantity.RAIN_CORRECTION].maximum)
        correction_mm = max(correction_mm, QUANTITY_SPECS[Quantity.RAIN_CORRECTION].minimum)
        self._corrected_mm += correction_mm
        if preferred.event_mm - self._preferred_mm_at_fallback >= _MIN_DEFICIT_MM:
            self._end_event()  # the preferred counter works again
            self._problem = None
        return round(correction_mm, 6)

    def _end_event(self) -> None:
        self._last_rain_time, self._fallback, self._corrected_mm = None, None, 0.0
        for source in self._sources.values():
            source.event_mm = 0.0

    def _report_disagreement(
        self, preferred: _Source, other: _Source, time: float, is_used: bool
    ) -> None:
        preferred_name, other_name = (
            format_value(source.latest.path) for source in (preferred, other)
        )
        comparison = "less" if preferred.event_mm < other.event_mm else "more"
        message = (
            f"{preferred_name} counted much {comparison} rain than {other_name}; "
            f"{other_name if is_used else preferred_name} is used"
        )
        remedy = "Check the gauge, and reset a counter that has reached its maximum."
        if other.latest.gauge != preferred.latest.gauge:
            gauge = other.latest.gauge
            message += f'. To use only the {gauge} gauge, set gauge = "{gauge}"'
            remedy = "Check both gauges, and set the device's gauge key to the one that works."
        self._problem_time = time
        self._problem = Problem(
            code="rain_sources_disagree",
            severity="warning",
            subject_type="station",
            subject=self._station,
            message=message,
            remedy=remedy,
        )


def _has_excess_rain(source: _Source, preferred: _Source) -> bool:
    """Return whether `source` has measured more rain than normal variation explains."""
    if (
        source.latest.gauge == preferred.latest.gauge
        and source.latest.quantity is not Quantity.RAIN_RATE
    ):
        return source.event_mm - preferred.event_mm >= _MIN_SAME_GAUGE_DEFICIT_MM
    return _is_much_less(preferred, source)


def _is_much_less(source: _Source, reference: _Source) -> bool:
    return (
        reference.event_mm - source.event_mm >= _MIN_DEFICIT_MM
        and source.event_mm < _MAX_MEASURED_FRACTION * reference.event_mm
    )
