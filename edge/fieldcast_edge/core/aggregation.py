"""Aggregation of readings into hourly rows, used by both the gateway and the file readers."""

from collections.abc import Sequence
from math import nan

from msgspec import Struct

from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.rain_gauge import RainGaugeState, compute_hourly_rain
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.retention import tension_to_index
from fieldcast_edge.core.times import SECONDS_PER_HOUR

LUX_PER_WATT = 126.0  # luminous efficacy of daylight, in lx per W/m2

_QUANTITY_COUNT = len(Quantity)
_ROW_INDICES = range(len(HOURLY_QUANTITIES))

# Indexing a list with a plain int takes half as long as with an enum member.
_MOISTURE = int(Quantity.SOIL_MOISTURE)
_MOISTURE_INDEX = int(Quantity.SOIL_MOISTURE_INDEX)
_TENSION = int(Quantity.SOIL_TENSION)
_IRRADIANCE = int(Quantity.IRRADIANCE)
_ILLUMINANCE = int(Quantity.ILLUMINANCE)
_HUMIDITY = int(Quantity.RELATIVE_HUMIDITY)
_RAIN = int(Quantity.RAIN)
_RAIN_COUNTER = int(Quantity.RAIN_COUNTER)
_RAIN_RATE = int(Quantity.RAIN_RATE)
_IRRIGATION = int(Quantity.IRRIGATION)
_IRRIGATION_SECONDS = int(Quantity.IRRIGATION_SECONDS)


class AggregationState(Struct, frozen=True, array_like=True, gc=False):
    """State passed from one hour to the next. Stored by field order: only append fields.

    Attributes:
        is_index: True if the probe reports an index instead of volumetric water content.
        is_estimated: True if irradiance is derived from illuminance.
        is_tension: True if the index is derived from soil tension. Implies `is_index`.
    """

    gauge: RainGaugeState = RainGaugeState()
    is_index: bool = False
    is_estimated: bool = False
    is_tension: bool = False


def aggregate_hour(
    readings: Sequence[Reading], state: AggregationState, mm_per_hour: float | None = None
) -> tuple[list[float], AggregationState]:
    """Aggregate one hour's readings into a row.

    Soil moisture is the last value, rain and irrigation are sums, and all else is the mean.

    Args:
        readings: The hour's readings in time order.
        state: The state returned for the most recent earlier hour that had readings.
        mm_per_hour: Application rate that converts valve run time to irrigation depth. If None,
            a run time alone leaves irrigation missing.

    Returns:
        The row in the order of `HOURLY_QUANTITIES`, with NaN for missing values, and the state
        for the next hour.
    """
    sums, counts = [0.0] * _QUANTITY_COUNT, [0] * _QUANTITY_COUNT
    for reading in readings:
        for quantity, value in reading.values.items():
            sums[quantity] += value
            counts[quantity] += 1
    row = [sums[index] / counts[index] if counts[index] else nan for index in _ROW_INDICES]
    gauge, is_index, is_estimated = state.gauge, state.is_index, state.is_estimated
    is_tension = state.is_tension

    if counts[_MOISTURE]:
        row[_MOISTURE] = _get_last_value(readings, Quantity.SOIL_MOISTURE)
        is_index = is_tension = False
    elif counts[_MOISTURE_INDEX]:
        row[_MOISTURE] = _get_last_value(readings, Quantity.SOIL_MOISTURE_INDEX) / 100
        is_index, is_tension = True, False
    elif counts[_TENSION]:
        row[_MOISTURE] = tension_to_index(_get_last_value(readings, Quantity.SOIL_TENSION))
        is_index = is_tension = True

    if counts[_IRRADIANCE]:
        is_estimated = False
        if row[_IRRADIANCE] < 0:
            row[_IRRADIANCE] = 0.0
    elif counts[_ILLUMINANCE]:
        row[_IRRADIANCE] = sums[_ILLUMINANCE] / counts[_ILLUMINANCE] / LUX_PER_WATT
        is_estimated = True
    if row[_HUMIDITY] > 100:
        row[_HUMIDITY] = 100.0

    if counts[_RAIN] or counts[_RAIN_COUNTER] or counts[_RAIN_RATE]:
        row[_RAIN], gauge = compute_hourly_rain(readings, gauge)
    if counts[_IRRIGATION]:
        row[_IRRIGATION] = sums[_IRRIGATION]
    elif mm_per_hour and counts[_IRRIGATION_SECONDS]:
        row[_IRRIGATION] = sums[_IRRIGATION_SECONDS] * mm_per_hour / SECONDS_PER_HOUR
    return row, AggregationState(
        gauge=gauge, is_index=is_index, is_estimated=is_estimated, is_tension=is_tension
    )


def _get_last_value(readings: Sequence[Reading], quantity: Quantity) -> float:
    for reading in reversed(readings):
        if quantity in reading.values:
            return reading.values[quantity]
    return nan
