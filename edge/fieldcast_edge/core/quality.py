"""Quality checks for sensor values: range, step, persistence, and consistency between sensors.

The gateway checks one reading at a time with `ReadingChecker`. File readers check whole columns
with `check_sensors`, which applies the same rules, and also rejects a constant run from its start.

Soil moisture, irradiance and rain get only the range check here. Their faults must remain visible
to forecasts and advice, which report them.
"""

from collections.abc import Mapping
from enum import IntEnum
from math import inf, nan

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles

Flags = NDArray[np.uint8]  # `QualityFlag` values

_MAX_STEP_GAP_SECONDS = 14 * SECONDS_PER_DAY  # after a longer gap, any step is plausible
_MIN_CONSTANT_COUNT = 6  # values in a constant run
_MAX_DEAD_MOISTURE = 0.005  # m3/m3

# A soil thermometer is dead if it is constant while the air is much warmer. Colder air is no
# evidence, because snow holds soil at a constant temperature.
_DEAD_THERMOMETER_SECONDS = 23 * SECONDS_PER_HOUR
_DEAD_THERMOMETER_KELVIN = 15.0

# These are constant between events, so a constant column is no evidence of a fault.
_EVENT_QUANTITIES = {
    Quantity.RAIN,
    Quantity.RAIN_RATE,
    Quantity.RAIN_COUNTER,
    Quantity.IRRIGATION,
    Quantity.IRRIGATION_SECONDS,
    Quantity.FLOW_COUNTER,
    Quantity.FLOW_RATE,
    Quantity.FLOW_VOLUME,
}
_ZERO_AT_NIGHT = {Quantity.IRRADIANCE, Quantity.ILLUMINANCE, Quantity.WIND_SPEED}


class QualityFlag(IntEnum):
    """The check that rejected a value, or OK."""

    OK = 0
    RANGE = 1
    STEP = 2
    PERSISTENCE = 3
    CONSISTENCY = 4

    @property
    def description(self) -> str:
        """A phrase for users, which can follow a count of values."""
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    QualityFlag.OK: "valid",
    QualityFlag.RANGE: "outside the physical range",
    QualityFlag.STEP: "after an implausible step",
    QualityFlag.PERSISTENCE: "constant for too long",
    QualityFlag.CONSISTENCY: "inconsistent with the air temperature sensor",
}


class _Limits(Struct, frozen=True, kw_only=True):
    """Step and persistence limits of one quantity.

    Attributes:
        step: Largest plausible step: step[0] + step[1] * sqrt(hours), and at most step[2].
        typical_range: A failed sensor tends to read outside this range. It only decides which side
            of an implausible step is wrong: values outside it are valid if reached gradually.
        max_constant_seconds: Longest plausible constant run.
        constant_range: The persistence check applies only within this range.
    """

    step: tuple[float, float, float] = (inf, 0.0, inf)
    typical_range: tuple[float, float] = (-inf, inf)
    max_constant_seconds: float = inf
    constant_range: tuple[float, float] = (-inf, inf)

    def compute_max_step(self, gap_seconds: float) -> float:
        if gap_seconds > _MAX_STEP_GAP_SECONDS:
            return inf
        base, growth, _ = self.step
        return float(base + growth * (gap_seconds / SECONDS_PER_HOUR) ** 0.5)

    def is_typical(self, value: float) -> bool:
        return self.typical_range[0] <= value <= self.typical_range[1]

    def is_stuck(self, value: float, duration_seconds: float, count: int) -> bool:
        return (
            duration_seconds >= self.max_constant_seconds
            and count >= _MIN_CONSTANT_COUNT
            and self.constant_range[0] <= value <= self.constant_range[1]
        )


_LIMITS = {
    Quantity.AIR_TEMPERATURE: _Limits(
        step=(12.0, 8.0, 40.0),
        typical_range=(-20.0, 50.0),
        max_constant_seconds=2 * SECONDS_PER_DAY,
    ),
    Quantity.SOIL_TEMPERATURE: _Limits(step=(15.0, 8.0, 40.0), typical_range=(-10.0, 60.0)),
    # Fog holds humidity near 100% for days, and a sheltered or frozen anemometer stays at 0.
    Quantity.RELATIVE_HUMIDITY: _Limits(
        max_constant_seconds=3 * SECONDS_PER_DAY, constant_range=(-inf, 90.0)
    ),
    Quantity.WIND_SPEED: _Limits(
        max_constant_seconds=2 * SECONDS_PER_DAY, constant_range=(1.0, inf)
    ),
    Quantity.PRESSURE: _Limits(step=(15.0, 15.0, inf), max_constant_seconds=3 * SECONDS_PER_DAY),
}


class _SensorState(Struct, gc=False):
    """One sensor's last accepted value, and its current constant run."""

    accepted_value: float
    accepted_time: float
    last_time: float
    run_start_time: float
    run_count: int = 1

    def check_step(self, limits: _Limits, time: float, value: float) -> bool:
        """Return whether `value` is plausible after the last accepted value."""
        step = abs(value - self.accepted_value)
        if step <= limits.step[0]:
            return True
        if limits.is_typical(value):
            # The limit grows while values are rejected, so a sensor that was moved is accepted
            # again. A return from an atypical value is a recovery.
            max_step = limits.compute_max_step(abs(time - self.accepted_time))
            return step <= max_step or not limits.is_typical(self.accepted_value)
        # Only a gap in the data widens the limit, so a failure stays rejected while it lasts.
        max_step = limits.compute_max_step(abs(time - self.last_time))
        return max_step == inf or step <= min(max_step, limits.step[2])

    def update(self, limits: _Limits, time: float, value: float) -> QualityFlag:
        """Check a value, and record it unless it is older than the previous one."""
        is_plausible = self.check_step(limits, time, value)
        if time < self.last_time:
            return QualityFlag.OK if is_plausible else QualityFlag.STEP
        self.last_time = time
        if not is_plausible:
            return QualityFlag.STEP
        self.accepted_time = time
        if value != self.accepted_value:
            self.accepted_value, self.run_start_time, self.run_count = value, time, 1
            return QualityFlag.OK
        self.run_count += 1
        is_stuck = limits.is_stuck(value, time - self.run_start_time, self.run_count)
        return QualityFlag.PERSISTENCE if is_stuck else QualityFlag.OK


class ReadingChecker(Struct, gc=False):
    """Checks one station's readings as they arrive. The caller has already checked their range."""

    sensors: dict[Quantity, _SensorState] = {}

    def check_reading(
        self, time: float, values: Mapping[Quantity, float]
    ) -> dict[Quantity, QualityFlag]:
        """Return the flags of the values to reject, which is normally an empty dictionary."""
        flags = {}
        for quantity, value in values.items():
            if (limits := _LIMITS.get(quantity)) is None:
                continue
            if (sensor := self.sensors.get(quantity)) is None:
                self.sensors[quantity] = _SensorState(value, time, time, time)
            elif flag := sensor.update(limits, time, value):
                flags[quantity] = flag
        has_failed_thermometer = flags and flags.get(Quantity.AIR_TEMPERATURE) == QualityFlag.STEP
        if has_failed_thermometer and Quantity.RELATIVE_HUMIDITY in values:
            flags.setdefault(Quantity.RELATIVE_HUMIDITY, QualityFlag.CONSISTENCY)
        return flags


def check_series(quantity: Quantity, times: Doubles, values: Doubles) -> Flags:
    """Apply the range, step and persistence checks to one sensor's series.

    Args:
        times: Unix seconds, ascending.
        values: In the canonical unit. NaN is ignored, and gets the flag OK.
    """
    spec = QUANTITY_SPECS[quantity]
    flags = np.zeros(len(values), np.uint8)
    flags[(values < spec.minimum) | (values > spec.maximum)] = QualityFlag.RANGE
    if (limits := _LIMITS.get(quantity)) is None:
        return flags
    indices = np.flatnonzero((flags == QualityFlag.OK) & (values == values))
    times, values = times[indices], values[indices]
    for start, end in find_constant_runs(times, values, limits.max_constant_seconds):
        if limits.is_stuck(values[start], times[end - 1] - times[start], end - start):
            flags[indices[start:end]] = QualityFlag.PERSISTENCE
    flags[indices[_find_step_failures(limits, times, values)]] = QualityFlag.STEP
    return flags


def check_sensors(times: Doubles, columns: Mapping[Quantity, Doubles]) -> dict[Quantity, Flags]:
    """Apply `check_series` to each of a station's columns, and then check their consistency."""
    flags = {
        quantity: check_series(quantity, times, values) for quantity, values in columns.items()
    }
    if (air_flags := flags.get(Quantity.AIR_TEMPERATURE)) is None:
        return flags
    inconsistent = {}
    if Quantity.RELATIVE_HUMIDITY in columns:
        # Humidity is measured by the same device, and is compensated with its temperature.
        has_failed = (air_flags == QualityFlag.RANGE) | (air_flags == QualityFlag.STEP)
        inconsistent[Quantity.RELATIVE_HUMIDITY] = has_failed
    if Quantity.SOIL_TEMPERATURE in columns:
        air_temperature = np.where(air_flags, nan, columns[Quantity.AIR_TEMPERATURE])
        inconsistent[Quantity.SOIL_TEMPERATURE] = find_dead_soil_thermometer(
            times, columns[Quantity.SOIL_TEMPERATURE], air_temperature
        )
    for quantity, mask in inconsistent.items():
        is_unflagged = (flags[quantity] == QualityFlag.OK) & np.isfinite(columns[quantity])
        flags[quantity][mask & is_unflagged] = QualityFlag.CONSISTENCY
    return flags


def find_dead_soil_thermometer(
    times: Doubles, soil_temperature: NDArray[np.floating], air_temperature: NDArray[np.floating]
) -> NDArray[np.bool_]:
    """Flag each run of constant soil temperature that includes a day of much warmer air."""
    is_dead = np.zeros(len(times), np.bool_)
    indices = np.flatnonzero(np.isfinite(soil_temperature))
    runs = find_constant_runs(times[indices], soil_temperature[indices], _DEAD_THERMOMETER_SECONDS)
    for start, end in runs:
        run = slice(indices[start], indices[end - 1] + 1)
        excess = air_temperature[run] - soil_temperature[run.start]
        is_valid = np.isfinite(excess)
        day_indices = ((times[run][is_valid] - times[run.start]) // SECONDS_PER_DAY).astype(np.intp)
        counts = np.bincount(day_indices)
        is_warm = np.bincount(day_indices, excess[is_valid]) > _DEAD_THERMOMETER_KELVIN * counts
        # A partial day could consist of the afternoon only.
        is_full_day = counts >= max(_MIN_CONSTANT_COUNT, 0.8 * counts.max(initial=0))
        is_dead[run] = (is_warm & is_full_day).any()
    return is_dead


def is_dead(quantity: Quantity, times: Doubles, values: Doubles) -> bool:
    """Return True if a column has no usable signal, so that any other column is preferable."""
    is_present = np.isfinite(values)
    valid_values = values[is_present & (check_series(quantity, times, values) == QualityFlag.OK)]
    if 2 * len(valid_values) <= is_present.sum():
        return True
    if quantity == Quantity.SOIL_MOISTURE and np.median(valid_values) <= _MAX_DEAD_MOISTURE:
        return bool(np.quantile(valid_values, 0.99) <= _MAX_DEAD_MOISTURE)
    if quantity in _EVENT_QUANTITIES or valid_values.min() < valid_values.max():
        return False
    duration_seconds = np.ptp(times[is_present])
    if quantity in _ZERO_AT_NIGHT:
        return bool(duration_seconds >= SECONDS_PER_DAY)
    return bool(valid_values[0] == 0 or duration_seconds >= 7 * SECONDS_PER_DAY)


def find_constant_runs(
    times: Doubles, values: NDArray[np.floating], min_seconds: float
) -> list[tuple[int, int]]:
    """Return (start, exclusive end) of each run of equal values that lasts `min_seconds`."""
    if not len(values):
        return []
    boundaries = np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])
    starts, ends = boundaries[:-1], boundaries[1:]
    is_long = times[ends - 1] - times[starts] >= min_seconds
    return list(zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True))


def _find_step_failures(limits: _Limits, times: Doubles, values: Doubles) -> NDArray[np.bool_]:
    """Run the sequential step check from each large step until a value is accepted again."""
    has_failed = np.zeros(len(values), np.bool_)
    get_time, get_value = times.item, values.item  # much faster than indexing NumPy scalars
    index = 0
    for step_index in (np.flatnonzero(np.abs(np.diff(values)) > limits.step[0]) + 1).tolist():
        if step_index <= index:
            continue
        value, time = get_value(step_index - 1), get_time(step_index - 1)
        sensor = _SensorState(value, time, time, time)
        for index in range(step_index, len(values)):
            if sensor.update(limits, get_time(index), get_value(index)) != QualityFlag.STEP:
                break
            has_failed[index] = True
    return has_failed
