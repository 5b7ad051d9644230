"""Queries that keep a station's periods with different moisture units apart."""

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.storage.moisture_units import MoistureUnit, get_moisture_unit
from fieldcast_edge.storage.station_history import StationHistory


def mask_other_moisture_units(station: StationHistory, values: Floats, start_hour: int) -> None:
    """Set moisture that is not in the station's current unit to NaN, in place."""
    timeline = station.metadata.moisture_units
    if timeline is None or not timeline.changes:
        return
    for start, end, unit in timeline.iter_periods(start_hour, start_hour + values.shape[1]):
        if unit != station.metadata.current_moisture_unit:
            values[Quantity.SOIL_MOISTURE, start - start_hour : end - start_hour] = np.nan


def list_unit_change_hours(station: StationHistory) -> list[int]:
    """Return the first hour with moisture after each change of unit, in ascending order."""
    station.aggregate_changed_hours()
    metadata, timeline = station.metadata, station.metadata.moisture_units
    if timeline is None or not timeline.changes:
        return []
    first_hour = get_hour_number(metadata.first_reading_time)
    end_hour = max(get_hour_number(metadata.last_reading_time), metadata.last_hour) + 1
    change_hours, previous_unit = [], None
    for start, end, unit in timeline.iter_periods(first_hour, end_hour):
        if len(hours := _list_moisture_hours(station, start, end)):
            if previous_unit not in (None, unit):
                change_hours.append(int(hours[0]))
            previous_unit = unit
    return change_hours


def get_period_unit(station: StationHistory, start_hour: int, end_hour: int) -> MoistureUnit:
    """Return the unit of the last moisture in [start_hour, end_hour), else the current unit."""
    timeline = station.metadata.moisture_units
    if timeline is not None and timeline.changes:
        hours = _list_moisture_hours(station, start_hour, end_hour)
        if len(hours):
            return timeline.get_unit(int(hours[-1]))
    return station.metadata.current_moisture_unit


def has_unit_conflict(station: StationHistory, table: Hourly) -> bool:
    """Return whether the moisture of `table` spans stored moisture that has another unit."""
    station.aggregate_changed_hours()
    timeline = station.metadata.moisture_units
    hours = table.start + np.flatnonzero(~np.isnan(table.values[Quantity.SOIL_MOISTURE]))
    if timeline is None or not len(hours):
        return False
    table_unit = get_moisture_unit(table.is_index, table.is_tension)
    return any(
        unit != table_unit and len(_list_moisture_hours(station, start, end))
        for start, end, unit in timeline.iter_periods(int(hours[0]), int(hours[-1]) + 1)
    )


def _list_moisture_hours(
    station: StationHistory, start_hour: int, end_hour: int
) -> NDArray[np.intp]:
    values = np.full((len(HOURLY_QUANTITIES), end_hour - start_hour), np.nan, np.float32)
    station.copy_hourly_values(values, start_hour)
    return start_hour + np.flatnonzero(~np.isnan(values[Quantity.SOIL_MOISTURE]))
