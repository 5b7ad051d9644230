"""Conversion of rain amounts, rates and cumulative counters to hourly rainfall.

A gauge may report the same rain in several forms. The counter has priority, because it is not
affected by lost messages. Amounts come second, and rates last. A rain correction, which
sources/rain_reconciler.py stores beside a counter that has stopped, is added to the total.

The structs are stored by field order: only append fields.
"""

from collections.abc import Sequence
from math import inf, nan, sqrt

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import SECONDS_PER_HOUR

# Overflow values of a 16-bit counter with bucket sizes of 0.1, 0.2, 0.254 and 0.3 mm.
_OVERFLOW_VALUES_MM = (6553.6, 13_107.2, 16_646.144, 19_660.8)
_ROUNDING_TOLERANCE_MM = 0.05  # a counter converted from inches can decrease by this much
_SMALL_STEP_MM = 1.0  # a few bucket tips
_HEAVY_RAIN_MM_PER_SECOND = 10 / SECONDS_PER_HOUR
_MAX_REPORT_INTERVAL_SECONDS = 3900  # an hourly report, plus 5 minutes of jitter
_OUTAGE_SECONDS = 6 * SECONDS_PER_HOUR

_RAIN, _RAIN_COUNTER, _RAIN_RATE = Quantity.RAIN, Quantity.RAIN_COUNTER, Quantity.RAIN_RATE
_RAIN_CORRECTION = Quantity.RAIN_CORRECTION


class CounterSample(Struct, frozen=True, array_like=True, gc=False):
    """A counter value, and the Unix time at which it was last reported."""

    mm: float
    time: float


class CounterState(Struct, frozen=True, array_like=True, gc=False):
    """A counter's latest step, kept so that it can be reverted if it proves to be a glitch.

    Attributes:
        sample: The value after the step.
        previous_sample: The value before the step, or None if the step cannot be reverted.
        counted_mm: The rain that was counted for the step.
        is_anomalous: True if neither rain, an overflow nor a reset explains the step.
    """

    sample: CounterSample
    previous_sample: CounterSample | None = None
    counted_mm: float = 0.0
    is_anomalous: bool = False


class RainGaugeState(Struct, frozen=True, array_like=True, gc=False):
    """State of a rain gauge, passed from one hour to the next.

    Attributes:
        precounted_mm: Rain counted from amounts or rates that the counter's next step includes.
        amount_time: Unix time of the latest amount.
        rate_time: Unix time of the latest rate.
        rate_interval: Seconds between rate reports, or 0 if not yet known.
    """

    counter: CounterState | None = None
    precounted_mm: float = 0.0
    amount_time: float = 0.0
    rate_time: float = 0.0
    rate_interval: float = 0.0


def compute_hourly_rain(
    readings: Sequence[Reading], gauge: RainGaugeState
) -> tuple[float, RainGaugeState]:
    """Compute the rainfall from one hour's readings, given in time order.

    Returns:
        The rainfall in mm, or NaN if the readings do not determine it, and the updated state.
    """
    counter, precounted_mm, amount_time = gauge.counter, gauge.precounted_mm, gauge.amount_time
    total_mm, is_known, has_amount_or_counter = 0.0, False, False
    for reading in readings:
        time, values = reading.time, reading.values
        rain_mm = values.get(_RAIN)
        if rain_mm is not None:
            amount_time = time
        if _RAIN_COUNTER in values:
            sample = CounterSample(values[_RAIN_COUNTER], time)
            rain_mm, counter = update_counter(counter, sample, rain_mm, precounted_mm)
            precounted_mm = 0.0
        elif rain_mm is None:
            continue
        elif counter is not None:
            if time - counter.sample.time <= _MAX_REPORT_INTERVAL_SECONDS:
                rain_mm = 0.0
            precounted_mm += rain_mm
        has_amount_or_counter = True
        if rain_mm is not None:
            total_mm, is_known = total_mm + rain_mm + values.get(_RAIN_CORRECTION, 0.0), True
    if not has_amount_or_counter:
        rate_readings = [reading for reading in readings if _RAIN_RATE in reading.values]
        return _integrate_rates(rate_readings, gauge)
    gauge = RainGaugeState(counter=counter, precounted_mm=precounted_mm, amount_time=amount_time)
    return (round(max(total_mm, 0.0), 6) if is_known else nan), gauge


def _compute_max_rain_mm(seconds: float) -> float:
    """Return the largest plausible rainfall in a period: 27 mm in a minute, 196 mm in an hour."""
    # Readings without timestamps that were queued in the broker arrive at the same time. Assume
    # that they were measured 5 minutes apart.
    minutes = seconds / 60 if seconds >= 0.5 else 5
    return 2 + 25 * sqrt(minutes)


def update_counter(
    counter: CounterState | None,
    sample: CounterSample,
    amount_mm: float | None = None,
    precounted_mm: float = 0.0,
) -> tuple[float | None, CounterState]:
    """Apply a new counter sample.

    Args:
        amount_mm: The amount in the same message, used if the counter step is unusable.

    Returns:
        The rain to add in mm, and the new state. The rain is None if it is unknown, and negative
        if it reverts a glitch.
    """
    if counter is None:
        return amount_mm, CounterState(sample)
    last, previous = counter.sample, counter.previous_sample
    step_mm, gap_seconds = sample.mm - last.mm, sample.time - last.time
    if -_ROUNDING_TOLERANCE_MM < step_mm <= 0:
        if previous is not None and sample.time - previous.time > 2 * SECONDS_PER_HOUR:
            previous = None
        unchanged = CounterSample(last.mm, sample.time)
        return 0.0, replace(counter, sample=unchanged, previous_sample=previous)
    if previous is not None and _was_glitch(counter, previous, sample):
        return sample.mm - previous.mm - counter.counted_mm - precounted_mm, CounterState(sample)

    max_rain_mm = _compute_max_rain_mm(gap_seconds)
    if step_mm < 0:
        # A fault is more likely than extreme rain that coincides with an overflow or a reset.
        step_mm = _resolve_decrease(last.mm, sample.mm, amount_mm, max_rain_mm / 5)
    if step_mm > max_rain_mm:
        counted_mm = precounted_mm + (amount_mm or 0.0)
        return amount_mm, CounterState(
            sample, previous_sample=last, counted_mm=counted_mm, is_anomalous=True
        )
    if gap_seconds > _OUTAGE_SECONDS and step_mm - precounted_mm > 2 * _SMALL_STEP_MM:
        # The rain fell at an unknown time during the outage. If it were counted now, the model
        # would predict a rise in soil moisture that has already happened. Small steps are counted,
        # because some gauges only report when the bucket tips.
        return amount_mm, CounterState(sample)
    rain_mm = max(step_mm - precounted_mm, 0.0)
    return rain_mm, CounterState(sample, previous_sample=last, counted_mm=step_mm)


def _resolve_decrease(
    old_mm: float, new_mm: float, amount_mm: float | None, max_rain_mm: float
) -> float:
    """Return the rain implied by an overflow or a reset, or infinity if neither is plausible."""
    step_mm = new_mm - old_mm
    for overflow_mm in _OVERFLOW_VALUES_MM:
        if 0 <= overflow_mm + step_mm <= max_rain_mm:
            return overflow_mm + step_mm
    if new_mm <= min(max_rain_mm, max(_SMALL_STEP_MM, 0.8 * old_mm)):
        # Only the amount includes rain that fell between the last sample and the reset.
        return max(new_mm, amount_mm or 0.0)
    return inf


def _was_glitch(counter: CounterState, previous: CounterSample, sample: CounterSample) -> bool:
    """Return True if `sample` continues from `previous`, so that `counter.sample` was wrong."""
    net_rise_mm, step_mm = sample.mm - previous.mm, sample.mm - counter.sample.mm
    is_plausible = 0 <= net_rise_mm <= _compute_max_rain_mm(sample.time - previous.time)
    if not is_plausible or 0 <= step_mm <= net_rise_mm:
        return False
    if counter.is_anomalous:
        return True
    # Rain and resets are common, so require a large deviation and a close, abrupt return.
    deviation_mm = abs(counter.sample.mm - previous.mm)
    heavy_rain_mm = _HEAVY_RAIN_MM_PER_SECOND * (sample.time - counter.sample.time)
    is_abrupt = net_rise_mm == 0 or deviation_mm > heavy_rain_mm
    is_large = min(deviation_mm, previous.mm) > _SMALL_STEP_MM
    return is_large and net_rise_mm < deviation_mm / 4 and is_abrupt


def _integrate_rates(
    readings: list[Reading], gauge: RainGaugeState
) -> tuple[float, RainGaugeState]:
    """Integrate each rate since the previous rate, or over one report interval after a gap."""
    if not readings:
        return nan, gauge
    counter_time = gauge.counter.sample.time if gauge.counter else 0.0
    if readings[0].time - max(gauge.amount_time, counter_time) <= _MAX_REPORT_INTERVAL_SECONDS:
        return 0.0, gauge  # the next amount or counter sample will include this rain
    previous_time, interval = gauge.rate_time, gauge.rate_interval
    if not interval and len(readings) > 1:
        interval = readings[1].time - readings[0].time
    total_mm, is_known = 0.0, False
    for reading in readings:
        gap_seconds, rate = reading.time - previous_time, reading.values[_RAIN_RATE]
        max_gap_seconds = max(2 * interval, 1200) if interval else _MAX_REPORT_INTERVAL_SECONDS
        duration_seconds = gap_seconds if gap_seconds <= max_gap_seconds else interval
        total_mm += rate * duration_seconds / SECONDS_PER_HOUR
        is_known = is_known or duration_seconds > 0 or rate == 0
        if 5 < gap_seconds <= _OUTAGE_SECONDS:  # shorter gaps are radio retransmissions
            interval = gap_seconds
        previous_time = reading.time
    gauge = replace(
        gauge,
        precounted_mm=gauge.precounted_mm + total_mm if gauge.counter else 0.0,
        rate_time=previous_time,
        rate_interval=interval,
    )
    return (round(total_mm, 6) if is_known else nan), gauge
