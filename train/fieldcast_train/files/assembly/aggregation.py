"""Aggregation of UTC series into hourly values, with the gateway's own `aggregate_hour`."""

from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest
from math import isnan

import numpy as np

from fieldcast_edge.core.aggregation import AggregationState, aggregate_hour
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.table_csv import MAX_HISTORY_HOURS
from fieldcast_train.files.assembly.utc_series import UtcSeries
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.dates import format_time

# Series that are aggregated together. Those of one quantity continue each other.
type _Layer = dict[Quantity, list[UtcSeries]]

# The aggregation of these depends on earlier hours.
_STATEFUL_QUANTITIES = (Quantity.RAIN_COUNTER, Quantity.RAIN_RATE)


@dataclass(frozen=True, kw_only=True)
class HourlySeries:
    """The values of one hourly quantity for the ascending hour numbers `hours`."""

    quantity: Quantity
    hours: IndexArray
    values: Floats


@dataclass(frozen=True, kw_only=True)
class MergedHours:
    """A station's hourly table.

    Attributes:
        values: Shape (len(HOURLY_QUANTITIES), hours), from `start_hour` on. Missing is NaN.
        conflict_counts: For each quantity, the hours in which overlapping series disagree.
    """

    start_hour: int
    values: Floats
    conflict_counts: dict[Quantity, int]


def get_hour_numbers(times: Doubles) -> IndexArray:
    """Return the number of the hour that contains each Unix time. An hour includes its end."""
    return np.ceil(times / SECONDS_PER_HOUR).astype(np.intp)


def aggregate_series(
    all_series: list[UtcSeries], latitude: float, longitude: float
) -> list[HourlySeries]:
    """Aggregate a station's series, keeping their order of precedence.

    Series that continue each other are concatenated first, so that no hour and no rain is lost or
    counted twice at the boundary between two files.

    Raises:
        FieldcastError: Irradiance spans several hours per row, and `latitude` is NaN.
    """
    layers: list[_Layer] = []
    for series in (_remove_covered_intervals(series, all_series) for series in all_series):
        if not len(series.times):
            continue
        layer = next((layer for layer in layers if _fits_layer(series, layer)), None)
        if layer is None:
            layers.append(layer := {})
        layer.setdefault(series.quantity, []).append(series)
    results: list[HourlySeries] = []
    for layer in layers:
        merged = [
            _distribute_over_hours(_concatenate_series(group), latitude, longitude)
            for group in layer.values()
        ]
        hourly_quantities = [series.hourly_quantity for series in merged]
        stateless = [
            series
            for series in merged
            if hourly_quantities.count(series.hourly_quantity) == 1
            and series.quantity not in _STATEFUL_QUANTITIES
        ]
        results += _aggregate_stateless(list(map(_reduce_to_hours, stateless)))
        results += _aggregate_readings([series for series in merged if series not in stateless])
    return results


def merge_hourly_series(all_series: list[HourlySeries], location: str) -> MergedHours:
    """Combine series into one table. Later series only fill the gaps of earlier ones.

    Raises:
        FieldcastError: The table would span more than MAX_HISTORY_HOURS.
    """
    start_hour = min(int(series.hours[0]) for series in all_series)
    last_hour = max(int(series.hours[-1]) for series in all_series)
    if last_hour - start_hour > MAX_HISTORY_HOURS:
        first, last = (format_time(hour * SECONDS_PER_HOUR) for hour in (start_hour, last_hour))
        raise FieldcastError(
            f"{location}: spans over 100 years, from {first} to {last}. Correct the timestamp."
        )
    values = np.full((len(HOURLY_QUANTITIES), last_hour + 1 - start_hour), np.nan, np.float32)
    conflict_counts: dict[Quantity, int] = {}
    for series in all_series:
        cells = series.quantity, series.hours - start_hour
        existing = values[cells]
        is_conflict = np.abs(existing - series.values) > 0.02 * np.abs(existing) + 0.005
        if count := int(np.count_nonzero(is_conflict)):
            conflict_counts[series.quantity] = conflict_counts.get(series.quantity, 0) + count
        values[cells] = np.where(np.isnan(existing), series.values, existing)
    return MergedHours(start_hour=start_hour, values=values, conflict_counts=conflict_counts)


def _remove_covered_intervals(series: UtcSeries, all_series: list[UtcSeries]) -> UtcSeries:
    """Remove each value, such as a daily total, whose interval has data at a finer resolution."""
    for other in all_series:
        is_finer = other.span_seconds < series.span_seconds
        if is_finer and other.hourly_quantity == series.hourly_quantity:
            bounds = [series.times - series.span_seconds, series.times]
            starts, ends = np.searchsorted(other.times, bounds, "right")
            is_kept = starts == ends
            series = replace(series, times=series.times[is_kept], values=series.values[is_kept])
    return series


def _fits_layer(series: UtcSeries, layer: _Layer) -> bool:
    """Different quantities of one hourly row, such as rain and its counter, need the same file."""
    return all(
        _can_concatenate(other, series)
        if other.quantity == series.quantity
        else other.location == series.location
        for group in layer.values()
        for other in group
        if other.hourly_quantity == series.hourly_quantity
    )


def _can_concatenate(first: UtcSeries, second: UtcSeries) -> bool:
    """Return whether the series do not overlap, or have the same readings where they do."""
    if first.span_seconds != second.span_seconds:
        return False
    start, end = max(first.times[0], second.times[0]), min(first.times[-1], second.times[-1])
    if start > end:
        return True
    if first.step_seconds != second.step_seconds:
        return False
    _, first_indices, second_indices = np.intersect1d(
        first.times, second.times, return_indices=True
    )
    overlap_count = min(
        np.count_nonzero((series.times >= start) & (series.times <= end))
        for series in (first, second)
    )
    tolerance = 0.005 if first.hourly_quantity == Quantity.SOIL_MOISTURE else 0.06
    return bool(len(first_indices) >= 0.5 * overlap_count) and np.allclose(
        first.values[first_indices], second.values[second_indices], rtol=0.01, atol=tolerance
    )


def _concatenate_series(group: list[UtcSeries]) -> UtcSeries:
    if len(group) == 1:
        return group[0]
    times, indices = np.unique(np.concatenate([s.times for s in group]), return_index=True)
    return replace(group[0], times=times, values=np.concatenate([s.values for s in group])[indices])


def _distribute_over_hours(series: UtcSeries, latitude: float, longitude: float) -> UtcSeries:
    """Expand each value that spans several hours, preserving the sum of water and other means."""
    hour_count = round(series.span_seconds / SECONDS_PER_HOUR)
    if hour_count < 2:
        return series
    end_hours = get_hour_numbers(series.times)
    hour_counts = np.full(len(end_hours), hour_count)
    if hour_count == HOURS_PER_DAY:  # a day has 23 or 25 hours at a daylight saving transition
        gaps = np.diff(end_hours, prepend=end_hours[0])
        hour_counts = np.where(np.abs(gaps - hour_count) == 1, gaps, hour_count)
    offsets = np.arange(1 - hour_counts.max(), 1)
    is_covered = offsets > -hour_counts[:, None]
    hour_ends = (end_hours[:, None] + offsets) * float(SECONDS_PER_HOUR)
    weights = is_covered.astype(float)
    if series.hourly_quantity == Quantity.IRRADIANCE:
        if isnan(latitude):
            raise FieldcastError(
                f"{series.location}: each irradiance value covers {hour_count} hours, and "
                "distributing it requires the solar position. Pass --latitude and --longitude."
            )
        sines = compute_elevation_sine(hour_ends - SECONDS_PER_HOUR / 2, latitude, longitude)
        clear_sky = compute_clear_sky_irradiance(sines) * is_covered
        # During the polar night, twilight is distributed evenly.
        weights = np.where(clear_sky.any(axis=1, keepdims=True), clear_sky, weights)
        weights *= hour_count / weights.sum(axis=1, keepdims=True)
    elif series.hourly_quantity in (Quantity.RAIN, Quantity.IRRIGATION):
        weights /= hour_counts[:, None]
    times, indices = np.unique(hour_ends[is_covered], return_index=True)
    values = (series.values[:, None] * weights)[is_covered][indices]
    return replace(series, times=times, values=values)


def _reduce_to_hours(series: UtcSeries) -> UtcSeries:
    """Replace each hour's values by the one reading for which `aggregate_hour` gives the same row.

    This saves creating a Python object for each of millions of rows.
    """
    hours = get_hour_numbers(series.times)
    bounds = np.flatnonzero(np.r_[True, np.diff(hours) > 0, True])
    if series.hourly_quantity == Quantity.SOIL_MOISTURE:
        values = series.values[bounds[1:] - 1]
    else:
        values = np.add.reduceat(series.values, bounds[:-1])
        if series.hourly_quantity not in (Quantity.RAIN, Quantity.IRRIGATION):
            values /= np.diff(bounds)
    return replace(series, times=hours[bounds[:-1]].astype(float) * SECONDS_PER_HOUR, values=values)


def _aggregate_stateless(all_series: list[UtcSeries]) -> list[HourlySeries]:
    """Aggregate series that have one value per hour, independent of each other and of time.

    Each series' distinct values are aggregated once, and those of all series share readings.
    """
    distinct = [np.unique(series.values, return_inverse=True) for series in all_series]
    quantities = [series.quantity for series in all_series]
    rows = zip_longest(*(values.tolist() for values, _ in distinct), fillvalue=0.0)
    readings = (Reading("", 0.0, dict(zip(quantities, row, strict=True))) for row in rows)
    state = AggregationState()
    table = np.array([aggregate_hour((reading,), state)[0] for reading in readings], np.float32)
    return [
        HourlySeries(
            quantity=series.hourly_quantity,
            hours=get_hour_numbers(series.times),
            values=table[indices, series.hourly_quantity],
        )
        for series, (_, indices) in zip(all_series, distinct, strict=True)
    ]


def _aggregate_readings(all_series: list[UtcSeries]) -> list[HourlySeries]:
    """Combine the series into readings, and aggregate those hour by hour."""
    if not all_series:
        return []
    series_times = [_make_times_unique(series.times) for series in all_series]
    times = series_times[0]
    for other_times in series_times[1:]:
        if not np.array_equal(times, other_times):
            times = np.union1d(times, other_times)
    matrix = np.full((len(times), len(all_series)), np.nan)
    for index, series in enumerate(all_series):
        matrix[np.searchsorted(times, series_times[index]), index] = series.values

    hours, first_rows = np.unique(get_hour_numbers(times), return_index=True)
    is_complete = np.logical_and.reduceat(~np.isnan(matrix).any(axis=1), first_rows).tolist()
    quantities = [series.quantity for series in all_series]
    table, state = np.empty((len(hours), len(HOURLY_QUANTITIES)), np.float32), AggregationState()
    for index, (start, end) in enumerate(pairwise([*first_rows.tolist(), len(times)])):
        rows = [dict(zip(quantities, row, strict=True)) for row in matrix[start:end].tolist()]
        if not is_complete[index]:
            rows = [{key: value for key, value in row.items() if not isnan(value)} for row in rows]
        readings = [
            Reading("", time, row)
            for time, row in zip(times[start:end].tolist(), rows, strict=True)
        ]
        table[index], state = aggregate_hour(readings, state)
    return [
        HourlySeries(quantity=quantity, hours=hours, values=table[:, quantity])
        for quantity in dict.fromkeys(series.hourly_quantity for series in all_series)
    ]


def _make_times_unique(times: Doubles) -> Doubles:
    """Move all but the last of equal sorted timestamps back by milliseconds, keeping the order."""
    later_duplicate_counts = np.searchsorted(times, times, "right") - 1 - np.arange(len(times))
    return times - 1e-3 * later_duplicate_counts
