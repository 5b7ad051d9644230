"""Detection of stuck, jumping and frozen sensors from a station's recent history.

Detection runs for every forecast, so each batch is screened with a few array operations, and only
the candidate rows are checked individually. Detecting a sensor that has stopped reporting needs a
clock, and is done by the forecast engine.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.forecast import ForecastStatus
from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quality import find_dead_soil_thermometer
from fieldcast_edge.core.quantities import INDEX_PER_VOLUME, Quantity
from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.tasks import IRRADIANCE
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, format_hour
from fieldcast_edge.core.util.arrays import Floats

JUMP_LOOKBACK_HOURS = 7 * HOURS_PER_DAY  # after this, only a latch holds the fault
RECOVERY_HOURS = 12  # duration of the fault if the reading returns to its earlier level
MIN_WETTING_MM = 20.0  # working probes at real stations have stayed constant through up to 19 mm

_MAX_ZERO_MOISTURE = 0.005  # readings up to this value count as zero
_MIN_DROP_TO_ZERO = 0.04
_DRAINAGE_HOURS = 12  # a fast fall within this time after a wetting may be drainage
_FROST_AIR_TEMPERATURE = -3.0  # degC, mean over 24 hours
_MIN_MOVEMENT = 0.002  # m3/m3: a stuck probe that only flickers has not recovered
_MIN_WETTING, _MIN_WET_HOURS = 0.03, 6  # the rise in m3/m3 that is a response, and its duration
_MAX_SNOW_TEMPERATURE = 2.0  # degC
_CONSTANT_IRRADIANCE_HOURS = 12
_MAX_DARK_IRRADIANCE = 20.0  # W/m2


class _StepLimits(NamedTuple):
    """Thresholds for changes of soil moisture.

    Attributes:
        max_fall: Largest plausible fall in one hour. A fall that halves the reading is already
            implausible at half this size.
        max_rise: Largest plausible rise between two readings.
        min_frost_fall: Smallest fall that is attributed to freezing.
    """

    max_fall: float
    max_rise: float
    min_frost_fall: float


_VOLUMETRIC_LIMITS = _StepLimits(max_fall=0.07, max_rise=0.4, min_frost_fall=0.03)
_INDEX_LIMITS = _StepLimits(max_fall=0.15, max_rise=np.inf, min_frost_fall=0.06)


class SensorFault(NamedTuple):
    """The forecast status and published reason that a sensor fault causes. Field order is stored.

    Attributes:
        normal_level, faulty_level: For a soil probe's jump, its readings before and after. For a
            stuck probe, both are its constant value. None for a fault that clears by itself.
        hour: The hour number at which that fault began.
    """

    status: ForecastStatus
    reason: str
    normal_level: float | None = None
    faulty_level: float = 0.0
    hour: int = 0


def detect_sensor_faults(windows: Windows, task: str) -> dict[int, SensorFault]:
    """Return the faults of the sensor that `task` predicts, by batch index. NaN is ignored."""
    if task == IRRADIANCE.name:
        is_candidate, check_sensor = _screen_light_sensors(windows.values), _check_light_sensor
    else:
        is_candidate, check_sensor = _screen_soil_probes(windows.values), _check_soil_probe
    rows = is_candidate.nonzero()[0].tolist()
    return {row: fault for row in rows if (fault := check_sensor(windows, row))}


def has_probe_recovered(fault: SensorFault, windows: Windows, row: int) -> bool:
    """Return whether a probe has since returned to its earlier level, or has responded to water."""
    start_column = max(fault.hour + WINDOW_HOURS - 1 - int(windows.origin[row]), 0)
    moisture = _drop_missing(windows.values[row, Quantity.SOIL_MOISTURE, start_column:])
    if fault.normal_level is None or len(moisture) < 3:
        return fault.normal_level is None
    scale = INDEX_PER_VOLUME if windows.is_index[row] else 1.0
    latest, step = moisture[-3:], fault.faulty_level - fault.normal_level
    if step == 0:
        return bool(np.abs(latest - fault.faulty_level).min() >= _MIN_MOVEMENT * scale)
    if ((latest - fault.normal_level) / step < 0.5).all():
        return True
    # A probe that lies on the surface is wet only briefly after rain, so the rise must last.
    recent = moisture[-4 * HOURS_PER_DAY :]
    return step < 0 and bool(recent[-_MIN_WET_HOURS:].min() - recent.min() >= _MIN_WETTING * scale)


def _screen_soil_probes(values: Floats) -> NDArray[np.bool_]:
    """Flag the rows with zero or constant moisture, frost, or a large moisture step."""
    # The first three quantities are soil moisture, soil temperature and air temperature.
    last_day = values[:, : Quantity.AIR_TEMPERATURE + 1, -HOURS_PER_DAY:]
    minima = np.fmin.reduce(last_day, axis=2)
    is_candidate = np.fmin.reduce(minima, axis=1) <= _MAX_ZERO_MOISTURE
    is_candidate |= np.fmax.reduce(last_day[:, 0], axis=1) == minima[:, 0]

    moisture = values[:, Quantity.SOIL_MOISTURE, -JUMP_LOOKBACK_HOURS - HOURS_PER_DAY :]
    is_valid = moisture == moisture
    readings = moisture[is_valid]  # all rows concatenated without NaN, so steps span any gap
    steps = readings[1:] - readings[:-1]
    large_step_indices = _is_large_step(steps, _VOLUMETRIC_LIMITS).nonzero()[0]
    if len(large_step_indices):
        row_ends = is_valid.sum(axis=1).cumsum()
        rows = row_ends.searchsorted(large_step_indices, "right")
        is_within_row = large_step_indices + 1 < row_ends[rows]
        is_candidate[rows[is_within_row]] = True
    return np.asarray(is_candidate)


def _is_large_step(steps: Floats, limits: _StepLimits) -> NDArray[np.bool_]:
    return (steps < -limits.max_fall / 2) | (steps > limits.max_rise)


def _check_soil_probe(windows: Windows, row: int) -> SensorFault | None:
    values = windows.values[row]
    # In the checks below, `hours` holds the window column of each element of `moisture`.
    hours = np.isfinite(values[Quantity.SOIL_MOISTURE]).nonzero()[0]
    if not len(hours):
        return None
    moisture = values[Quantity.SOIL_MOISTURE, hours]
    limits = _INDEX_LIMITS if windows.is_index[row] else _VOLUMETRIC_LIMITS
    start_hour = int(windows.origin[row]) + 1 - WINDOW_HOURS
    # Frost is checked first: ice reads as dry soil, which explains a fall or a constant value.
    fault = (
        _check_frost(values, moisture[hours >= WINDOW_HOURS - 14 * HOURS_PER_DAY], limits)
        or _check_drop_to_zero(hours, moisture, start_hour)
        or _check_jumps(hours, moisture, limits, start_hour)
        or _check_constant_moisture(values, hours, moisture, start_hour)
    )
    if fault is None or not windows.is_index[row]:
        return fault
    # An index or a tension is on an internal scale here, which its user would not recognize.
    reason = re.sub(r" from \d\.\d{3}( to \d\.\d{3})?", "", fault.reason)
    return fault._replace(reason=re.sub(r"exactly \d\.\d{3}", "exactly the same value", reason))


def _drop_missing(series: Floats) -> Floats:
    return series[np.isfinite(series)]


def _check_frost(values: Floats, moisture: Floats, limits: _StepLimits) -> SensorFault | None:
    """Use the soil temperature if there is one, or else cold air and a fall in `moisture`."""
    soil_temperature = _drop_missing(values[Quantity.SOIL_TEMPERATURE, -HOURS_PER_DAY:])
    if len(soil_temperature) and soil_temperature[-1] > 0:
        return None
    if len(soil_temperature) and not has_dead_thermometer(values):
        return SensorFault(
            "frozen",
            f"the soil is at {soil_temperature[-1]:.1f} °C, and a probe reads frozen soil as dry",
        )
    air_temperature = _drop_missing(values[Quantity.AIR_TEMPERATURE, -HOURS_PER_DAY:])
    if len(air_temperature) < 6 or air_temperature.mean() > _FROST_AIR_TEMPERATURE:
        return None
    if not len(moisture) or moisture.max() - moisture[-1] < limits.min_frost_fall:
        return None
    return SensorFault(
        "frozen",
        f"the 24-hour mean air temperature is {air_temperature.mean():.0f} °C and the reading has "
        "fallen, so the soil is probably frozen",
    )


def has_dead_thermometer(values: Floats) -> bool:
    """Return whether the soil temperature shows frost only because it is stuck, in warm air.

    Args:
        values: A station's hourly history, of shape (quantities, hours).
    """
    soil, air = values[[Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]]
    if not (soil[-HOURS_PER_DAY:] <= 0).any():
        return False
    times = np.arange(len(soil), dtype=np.float64) * SECONDS_PER_HOUR
    return bool(find_dead_soil_thermometer(times, soil, air)[np.isfinite(soil)][-1])


def _check_drop_to_zero(
    hours: NDArray[np.intp], moisture: Floats, start_hour: int
) -> SensorFault | None:
    """Detect a loss of power or soil contact. Sand can also reach zero, but only gradually."""
    if moisture[-1] > _MAX_ZERO_MOISTURE:
        return None
    nonzero_indices = (moisture > _MAX_ZERO_MOISTURE).nonzero()[0]
    if not len(nonzero_indices) or moisture[nonzero_indices[-1]] < _MIN_DROP_TO_ZERO:
        return None
    index = nonzero_indices[-1]
    return SensorFault(
        "jumping",
        f"the probe fell from {moisture[index]:.3f} to zero at "
        f"{format_hour(start_hour + int(hours[index + 1]))}; check its cable and battery",
        normal_level=float(moisture[index]),
        faulty_level=float(moisture[index + 1]),
        hour=start_hour + int(hours[index + 1]),
    )


def _check_jumps(
    hours: NDArray[np.intp], moisture: Floats, limits: _StepLimits, start_hour: int
) -> SensorFault | None:
    """Find the latest implausible step. Soil can wet within an hour, but dries slowly."""
    start = max(int(hours.searchsorted(WINDOW_HOURS - JUMP_LOOKBACK_HOURS)), 1)
    steps = moisture[start:] - moisture[start - 1 : -1]
    for index in _is_large_step(steps, limits).nonzero()[0][::-1] + start:
        before, after = moisture[index - 1], moisture[index]
        step, gap_hours = after - before, hours[index] - hours[index - 1]
        if step < 0:
            base_start = hours.searchsorted(hours[index - 1] - _DRAINAGE_HOURS)
            base_level = moisture[base_start:index].min()
            # After drainage, the soil remains wetter than it was before the wetting.
            is_drainage = after > base_level - step / 4
            if is_drainage or -step <= min(limits.max_fall, before / 2) * np.sqrt(gap_hours):
                continue
            is_sustained = moisture[index:].max() < base_level + step / 2
        else:
            is_sustained = moisture[index:].min() > before + limits.max_rise
        if is_sustained or hours[index] >= WINDOW_HOURS - RECOVERY_HOURS:
            return SensorFault(
                "jumping",
                f"the probe jumped from {before:.3f} to {after:.3f} at "
                f"{format_hour(start_hour + int(hours[index]))}, faster than soil moisture can "
                "change; check its cable and its contact with the soil",
                normal_level=float(before if step > 0 else base_level) if is_sustained else None,
                faulty_level=float(after),
                hour=start_hour + int(hours[index]),
            )
    return None


def _check_constant_moisture(
    values: Floats, hours: NDArray[np.intp], moisture: Floats, start_hour: int
) -> SensorFault | None:
    if (reason := _explain_constant_moisture(values, hours, moisture)) is None:
        return None
    level = float(moisture[-1])
    hour = start_hour + int(hours[-1])
    return SensorFault("stuck", reason, normal_level=level, faulty_level=level, hour=hour)


def _explain_constant_moisture(
    values: Floats, hours: NDArray[np.intp], moisture: Floats
) -> str | None:
    """Detect a stuck probe. A working one can be constant for days, so more evidence is needed."""
    if not moisture.any():
        return "the probe has only ever read zero; check its cable and calibration"
    change_indices = (moisture[1:] != moisture[:-1]).nonzero()[0] + 1
    run_start_index = change_indices[-1] if len(change_indices) else 0
    run_start_hour = hours[run_start_index]
    run_hours, run_length = hours[-1] - run_start_hour, len(hours) - run_start_index
    if run_hours < HOURS_PER_DAY or run_length < 4:
        return None
    symptom = f"the probe has read exactly {moisture[-1]:.3f} for {run_hours} hours"

    # Exclude the last 6 hours, whose water may not have reached the probe, and exclude snow.
    run_values = values[:, run_start_hour + 1 : hours[-1] - 5]
    is_snow = run_values[Quantity.AIR_TEMPERATURE] < _MAX_SNOW_TEMPERATURE
    rain_mm = np.nansum(run_values[Quantity.RAIN][~is_snow])
    water_mm = rain_mm + np.nansum(run_values[Quantity.IRRIGATION])
    if water_mm >= MIN_WETTING_MM:
        return f"{symptom}, despite {water_mm:.0f} mm of water"

    temperature = _drop_missing(values[Quantity.SOIL_TEMPERATURE, run_start_hour:])
    has_temperature = len(temperature) > 3
    temperature_varies = has_temperature and temperature.max() > temperature.min()
    # Soil under snow has a constant temperature near 0 degC, which is no evidence of a fault.
    temperature_is_stuck = has_temperature and not temperature_varies and temperature[-1] > 3
    if temperature_is_stuck and run_hours >= 2 * HOURS_PER_DAY:
        return f"{symptom}, and its temperature is constant too"

    max_run_hours = (14 if temperature_varies else 7) * HOURS_PER_DAY
    if run_start_hour - hours[0] >= 2 * HOURS_PER_DAY:
        longest_earlier_run_hours = np.diff(np.r_[0, change_indices]).max() * run_hours / run_length
        max_run_hours = min(max_run_hours, max(2 * HOURS_PER_DAY, 8 * longest_earlier_run_hours))
    elif not temperature_varies:
        max_run_hours = 3 * HOURS_PER_DAY
    if run_hours < max_run_hours:
        return None
    return f"{symptom}, much longer than a working probe stays constant"


def _screen_light_sensors(values: Floats) -> NDArray[np.bool_]:
    """Flag the rows whose recent irradiance is constant."""
    irradiance = values[:, Quantity.IRRADIANCE, -_CONSTANT_IRRADIANCE_HOURS:]
    return np.asarray(np.fmax.reduce(irradiance, axis=1) == np.fmin.reduce(irradiance, axis=1))


def _check_light_sensor(windows: Windows, row: int) -> SensorFault | None:
    irradiance = windows.values[row, Quantity.IRRADIANCE]
    hours = np.isfinite(irradiance).nonzero()[0]
    last_value = irradiance[hours[-1]]
    differing_indices = (irradiance[hours] != last_value).nonzero()[0]
    run = hours[differing_indices[-1] + 1 :] if len(differing_indices) else hours
    run_hours = run[-1] - run[0] + 1
    if last_value > _MAX_DARK_IRRADIANCE:
        is_stuck = run_hours >= _CONSTANT_IRRADIANCE_HOURS and len(run) > 3
    elif run_hours < HOURS_PER_DAY:
        is_stuck = False
    else:
        # Constant darkness is a fault only if the sun was up, which excludes the polar night.
        midpoints = windows.origin[row] + run[-2 * HOURS_PER_DAY :] - WINDOW_HOURS + 0.5
        sines = compute_elevation_sine(
            midpoints * SECONDS_PER_HOUR, windows.latitude[row], windows.longitude[row]
        )
        is_stuck = (sines > 0.25).sum() >= 4
    if not is_stuck:
        return None
    return SensorFault(
        "stuck",
        f"the light sensor has read exactly {last_value:.0f} W/m2 for {run_hours} hours, day and "
        "night; it is covered or broken",
    )
