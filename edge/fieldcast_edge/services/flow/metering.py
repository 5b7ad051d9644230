"""Attribution of a meter's readings to the runs of its zones. Times are Unix seconds."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from fieldcast_edge.core.quantities import FLOW_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import SECONDS_PER_HOUR

# A reported run's period equals its duration, apart from message delays.
_MAX_PERIOD_EXCESS_SECONDS = 30


class RunPeriod(Struct, frozen=True, kw_only=True):
    """The period in which a zone's valve was, or may have been, open.

    Attributes:
        seconds: The time for which it was open. For a valve that does not report, this is less
            than the period, as the controller may start at any time while the advice is valid.
        nominal_litres: The volume at the configured rate, or None without `area_m2`.
    """

    zone: str
    start: float
    end: float
    seconds: float
    nominal_litres: float | None = None

    def compute_open_seconds(self, start: float, end: float) -> float:
        """Return the expected time for which the valve was open between `start` and `end`."""
        overlap = min(end, self.end) - max(start, self.start)
        return overlap * self.seconds / (self.end - self.start) if overlap > 0 else 0.0


class FlowInterval(NamedTuple):
    """The volume between two readings. `litres` is None if the counter was reset."""

    start: float
    end: float
    litres: float | None


class FlowSeries(NamedTuple):
    """A meter's (time, value) samples, in the best of the forms in which it reports."""

    quantity: Quantity
    samples: list[tuple[float, float]]

    def list_intervals(self) -> list[FlowInterval]:
        """Return the volume between each pair of consecutive samples."""
        intervals = []
        for (start, first_value), (end, last_value) in pairwise(self.samples):
            litres: float | None
            if self.quantity is Quantity.FLOW_COUNTER:
                litres = last_value - first_value if last_value >= first_value else None
            elif self.quantity is Quantity.FLOW_VOLUME:
                litres = last_value
            else:  # a rate holds until the next one, as a meter may report only changes
                litres = first_value * (end - start) / SECONDS_PER_HOUR
            intervals.append(FlowInterval(start, end, litres))
        return intervals


def select_series(readings: Sequence[Reading]) -> FlowSeries | None:
    """Return the counter if there is one, else the volumes, else the rates, else None."""
    for quantity in FLOW_QUANTITIES:
        samples = [
            (reading.time, reading.values[quantity])
            for reading in readings
            if quantity in reading.values
        ]
        if samples:
            return FlowSeries(quantity, samples)
    return None


def measure_run(
    run: RunPeriod, runs: Sequence[RunPeriod], series: FlowSeries, flows: Mapping[str, float]
) -> float | None:
    """Return the litres of `run`, or None if the readings do not determine them.

    Args:
        runs: All runs through this meter, including `run`.
        series: Must include a sample from before the run.
        flows: Each zone's expected flow, in any one unit. Concurrent runs share the measured
            volume in proportion to it.
    """

    def compute_fraction(start: float, end: float) -> float:
        total = sum(flows[other.zone] * other.compute_open_seconds(start, end) for other in runs)
        return flows[run.zone] * run.compute_open_seconds(start, end) / total

    has_exact_period = run.end - run.start <= run.seconds + _MAX_PERIOD_EXCESS_SECONDS
    if series.quantity is Quantity.FLOW_RATE and has_exact_period:
        # Integrating sparse rates would be wrong by up to one reporting interval.
        rates = [
            rate * compute_fraction(time, time + 1e-3)
            for time, rate in series.samples
            if run.start <= time < run.end - 1
        ]
        # A rate at the instant of opening may precede the flow.
        if len(rates) > 1 and not rates[0]:
            del rates[0]
        return sum(rates) / len(rates) * run.seconds / SECONDS_PER_HOUR if rates else None
    if series.samples[0][0] > run.start:
        return None
    litres = 0.0
    interior_litres = []
    for start, end, interval_litres in series.list_intervals():
        if not run.compute_open_seconds(start, end):
            continue
        if interval_litres is None:
            return None
        litres += interval_litres * compute_fraction(start, end)
        if has_exact_period and run.start <= start and end <= run.end:
            interior_litres.append(interval_litres)
    # Without flow during the run, the water at its edges belongs to the adjacent runs.
    return 0.0 if len(interior_litres) > 1 and not any(interior_litres) else litres
