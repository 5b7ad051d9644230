"""Conversion of a logger's series to UTC, sorted by time and without duplicate timestamps."""

from dataclasses import dataclass, replace

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.assembly.clock_inference import LoggerClock
from fieldcast_train.files.assembly.logger_data import LoggerData
from fieldcast_train.files.measurements.samples import LocalSeries, format_step, get_hourly_quantity
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.dates import format_time
from fieldcast_train.files.parsing.normalization import normalize_header

_AMOUNT_QUANTITIES = (Quantity.RAIN, Quantity.IRRIGATION, Quantity.IRRIGATION_SECONDS)
_STATE_CHANGE_HEADERS = ("last changed", "last updated")  # Home Assistant's history export


@dataclass(frozen=True, kw_only=True, eq=False)
class UtcSeries:
    """A series of finite values in time order. Instances compare by identity.

    Attributes:
        location: The file and worksheet, for messages.
        times: The end of each value's interval, in Unix seconds.
        span_seconds: The duration over which each value is distributed. 0 if it belongs to the
            hour of its timestamp.
        probe_id: See `series_selection.Candidate`.
    """

    location: str
    quantity: Quantity
    times: Doubles
    values: Doubles
    step_seconds: float
    span_seconds: float = 0
    probe_id: str | None = None
    depth_cm: float | None = None

    @property
    def hourly_quantity(self) -> Quantity:
        """The row of the hourly table that this series is aggregated into."""
        return get_hourly_quantity(self.quantity)


def convert_to_utc_series(logger: LoggerData, clock: LoggerClock) -> list[UtcSeries]:
    """Convert each series that has a valid value. Record the clock and any notes in the report.

    Raises:
        FieldcastError: Many timestamps have conflicting values, or the rows are monthly.
    """
    notes: dict[str, str] = {}  # by topic, so that each is reported once for the table
    if logger.is_daily:
        notes["daily"] = (
            "rows are daily: totals are distributed over the hours, irradiance along the clear-sky "
            "curve, and soil moisture is assigned to noon"
        )
    elif clock.timestamp_label == "start":
        source = "as stated" if logger.timestamp_label else "according to solar noon or --stamps"
        step = format_step(logger.report.step_seconds)
        notes["label"] = f"timestamps label the start of each {step}, {source}"
    lists_changes = normalize_header(logger.report.time_header) in _STATE_CHANGE_HEADERS
    time_cache: dict[int, tuple[Doubles, IndexArray]] = {}
    results = []
    for series in logger.series:
        if id(series.rows) not in time_cache:  # the series of a wide table share their rows
            time_cache[id(series.rows)] = _sort_by_utc(logger, clock, series.rows, notes)
        times, time_order = time_cache[id(series.rows)]
        indices = time_order[~np.isnan(series.values[time_order])]
        indices = _remove_duplicates(logger, clock, series, times, indices, notes)
        if not len(indices):
            continue
        result = _make_utc_series(logger, clock, series, times[indices], series.values[indices])
        if lists_changes and result.quantity not in _AMOUNT_QUANTITIES:
            result = _fill_forward(result, times[time_order], series.values[time_order])
            notes["filled"] = "only changes are listed, so each value is held for up to a day"
        results.append(result)
    logger.report.clock = str(clock)
    logger.report.has_utc_offsets = clock.timezone is None
    logger.report.notes += notes.values()
    return results


def _sort_by_utc(
    logger: LoggerData, clock: LoggerClock, rows: IndexArray, notes: dict[str, str]
) -> tuple[Doubles, IndexArray]:
    """Return the UTC time of each of `rows`, and the indices that sort the valid ones.

    The time of a daily row is the end of its day, which lasts 23 or 25 hours at a transition.
    """
    if logger.is_daily:
        # The day's last second exists even where daylight saving time starts at midnight.
        shift_seconds = 0 if clock.timestamp_label == "end" else SECONDS_PER_DAY
        times = clock.convert_to_utc(logger, rows, shift_seconds - 1) + 1
    else:
        times = clock.convert_to_utc(logger, rows)
    if len(invalid_rows := rows[np.isnan(times)]):
        cause = (
            "in the hour that daylight saving time skips" if clock.timezone else "with no offset"
        )
        first_line = logger.line_numbers[invalid_rows[0]]
        notes["skipped"] = f"skipped {len(invalid_rows):,} rows {cause}, first on line {first_line}"
    return times, np.argsort(times, kind="stable")[: len(times) - len(invalid_rows)]


def _make_utc_series(
    logger: LoggerData,
    clock: LoggerClock,
    series: LocalSeries,
    times: Doubles,
    values: Doubles,
) -> UtcSeries:
    """Shift `times` to the end of each interval, and determine the span of the values."""
    is_moisture = series.hourly_quantity == Quantity.SOIL_MOISTURE
    step = series.step_seconds
    span = step if series.is_interval_total and step > SECONDS_PER_HOUR else 0
    if logger.is_daily:
        is_monthly = 28 * SECONDS_PER_DAY <= step <= 31 * SECONDS_PER_DAY
        if is_monthly and not is_moisture and series.quantity != Quantity.IRRIGATION:
            raise FieldcastError(
                f"{logger.report.location}: the rows are a month apart, which is too coarse for "
                "hourly forecasts. Use `fieldcast train table` for such a table."
            )
        step, span = SECONDS_PER_DAY, 0 if is_moisture else SECONDS_PER_DAY
        if is_moisture:
            times = times - SECONDS_PER_DAY / 2
    elif clock.timestamp_label == "start":
        times = times + step
    elif series.quantity in (Quantity.RAIN, Quantity.IRRIGATION) and not _is_regular(times, step):
        span = 0  # a list of individual showers or irrigation runs
    return UtcSeries(
        location=logger.report.location,
        quantity=series.quantity,
        times=times,
        values=values,
        step_seconds=step,
        span_seconds=span,
        probe_id=series.probe_id,
        depth_cm=series.depth_cm,
    )


def _is_regular(times: Doubles, step_seconds: float) -> bool:
    return len(times) > 2 and bool(np.isclose(np.diff(times), step_seconds, 0.1).mean() > 0.7)


def _fill_forward(series: UtcSeries, change_times: Doubles, states: Doubles) -> UtcSeries:
    """Repeat the latest state in each hour without a change, for up to a day.

    Args:
        states: The value after each change. NaN, for "unavailable", ends the repetition.
    """
    change_hours = np.ceil(change_times / SECONDS_PER_HOUR)
    empty_hours = np.setdiff1d(np.arange(change_hours[0], change_hours[-1]), change_hours)
    fill_times = empty_hours * SECONDS_PER_HOUR
    latest_changes = np.searchsorted(change_times, fill_times) - 1
    fill_values = states[latest_changes]
    is_fresh = fill_times - change_times[latest_changes] <= SECONDS_PER_DAY
    is_filled = is_fresh & ~np.isnan(fill_values)
    positions = np.searchsorted(series.times, fill_times[is_filled])
    return replace(
        series,
        times=np.insert(series.times, positions, fill_times[is_filled]),
        values=np.insert(series.values, positions, fill_values[is_filled]),
    )


def _remove_duplicates(
    logger: LoggerData,
    clock: LoggerClock,
    series: LocalSeries,
    times: Doubles,
    indices: IndexArray,
    notes: dict[str, str],
) -> IndexArray:
    """Return the time-ordered `indices` with only the last of each run of equal timestamps."""
    duplicates = np.flatnonzero(np.diff(times[indices]) == 0)
    if not len(duplicates):
        return indices
    values = series.values[indices]
    conflicts = duplicates[values[duplicates] != values[duplicates + 1]]
    if not len(conflicts):
        notes.setdefault("duplicates", "duplicate rows are counted once")
        return np.delete(indices, duplicates)
    if series.step_seconds <= 60:  # distinct readings whose seconds a spreadsheet has removed
        return indices
    first_line, second_line = logger.line_numbers[series.rows[indices[conflicts[0] + np.arange(2)]]]
    local_times = logger.times.local_times[series.rows[indices[conflicts]]]
    description = (
        f'lines {first_line} and {second_line} have different values of "{series.label}" for '
        f"{format_time(local_times[0])}"
    )
    has_fixed_offset = clock.timezone is not None and clock.timezone.utcoffset(None) is not None
    if has_fixed_offset and _are_at_end_of_daylight_saving(local_times):
        raise FieldcastError(
            f"{logger.report.location}: {description}, the hour that is repeated when daylight "
            "saving time ends. Pass --timezone with a name, such as Europe/Rome."
        )
    if len(conflicts) > len(indices) / 20 + 1:
        raise FieldcastError(
            f"{logger.report.location}: {description}, as do {len(conflicts) - 1:,} more pairs. If "
            "a column identifies stations or probes, pass --column station=HEADER. If the "
            "timestamps have lost their hour, or AM and PM, export the file again."
        )
    notes["duplicates"] = f"{description}; the later of such rows is used"
    return np.delete(indices, duplicates)


def _are_at_end_of_daylight_saving(local_times: Doubles) -> bool:
    """Return whether all times are on a Sunday before 04:00 in April, October or November."""
    is_sunday = (local_times // SECONDS_PER_DAY + 4) % 7 == 0  # 1970-01-01 was a Thursday
    is_night = local_times % SECONDS_PER_DAY <= 4 * SECONDS_PER_HOUR
    months = local_times.astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12 + 1
    return bool(np.all(is_sunday & is_night & np.isin(months, (4, 10, 11))))
