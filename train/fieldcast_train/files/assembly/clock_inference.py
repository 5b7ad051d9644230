"""Inference of a logger's time zone, and of whether its timestamps label interval starts or ends.

What the file or the user states is accepted, unless it is contradicted by solar noon in the light
measurements, or by a timestamp in the hour that daylight saving time skips.
"""

from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from math import isnan
from typing import NamedTuple

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.assembly import solar_noon
from fieldcast_train.files.assembly.logger_data import LoggerData
from fieldcast_train.files.measurements.samples import LocalSeries
from fieldcast_train.files.parsing import time_zones
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.dates import format_date, format_time
from fieldcast_train.options import ReadOptions, TimestampLabel

_MAX_DRIFT_SECONDS = 45 * 60  # shade and weather shift a week's noon by less
# Terrain shifts noon by up to 15 minutes, a logger's averaging by 30, and a wrong time zone by 60.
_MAX_LAG_SECONDS = 43 * 60
_MIN_DAY_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class LoggerClock:
    """How a logger's timestamps map to UTC.

    Attributes:
        timezone: None if each timestamp has its own offset.
        source: Where `timezone` came from, for the read report.
        timestamp_label: None if unknown, which is treated as "end".
        is_confirmed: Solar noon in the light measurements agrees with this clock.
    """

    timezone: tzinfo | None = None
    source: str | None = None
    timestamp_label: TimestampLabel | None = None
    is_confirmed: bool = False

    def convert_to_utc(
        self, logger: LoggerData, rows: IndexArray, shift_seconds: int = 0
    ) -> Doubles:
        """Return the Unix seconds of `rows`. NaN marks a nonexistent time or a missing offset.

        Args:
            shift_seconds: Added to the local times before they are converted.
        """
        local_times = logger.times.local_times[rows] + shift_seconds
        if self.timezone is None:
            return local_times - logger.times.utc_offsets[rows]
        return time_zones.convert_to_utc(local_times, self.timezone)

    def __str__(self) -> str:
        text = f"{self.timezone} ({self.source})" if self.timezone else "offsets in the timestamps"
        return f"{text}, confirmed by solar noon" if self.is_confirmed else text


@dataclass(frozen=True, kw_only=True)
class _NoonFit:
    """Measured noon compared with true solar noon, if the timestamps are read with `clock`.

    Attributes:
        lag_seconds: The median lag. NaN if the longitude is unknown.
        days: The start of each day that has a measurable noon, in Unix seconds.
        drift_seconds: Each day's smoothed deviation from the median lag.
    """

    clock: LoggerClock
    lag_seconds: float
    days: Doubles
    drift_seconds: Doubles

    @property
    def drift_range_seconds(self) -> float:
        return float(np.ptp(np.quantile(self.drift_seconds, (0.03, 0.97))))

    @property
    def has_seasonal_shift(self) -> bool:
        """Whether noon differs by about an hour between summer and winter."""
        day_of_year = self.days / SECONDS_PER_DAY % 365.25
        summer = self.drift_seconds[(day_of_year > 98) & (day_of_year < 270)]
        winter = self.drift_seconds[(day_of_year < 66) | (day_of_year > 312)]
        if min(len(summer), len(winter)) < 7:
            return False
        shift_hours = abs(np.median(summer) - np.median(winter)) / SECONDS_PER_HOUR
        return bool(abs(shift_hours - 1) < 1 / 3)


class _TimestampFormat(NamedTuple):
    """What two tables must have in common to share a clock."""

    station: str | None
    step_seconds: float
    timezone: tzinfo | None
    has_offsets: bool


def infer_clocks(loggers: list[LoggerData], options: ReadOptions) -> list[LoggerClock]:
    """Return one clock for each of `loggers`, which must each have at least one series.

    Files from the same logger are analysed together. A file without a light sensor takes the clock
    of a file that has one and the same first and last timestamps.

    Raises:
        FieldcastError: The time zone is unknown or contradicted. The message names the option.
    """
    user_timezone = time_zones.parse_timezone_option(options.timezone) if options.timezone else None
    clocks: dict[LoggerData, LoggerClock] = {}
    clock_by_endpoint: dict[tuple[_TimestampFormat, float], LoggerClock] = {}
    for group in sorted(_group_by_logger(loggers), key=lambda g: _find_light_series(g[0]) is None):
        first, has_light = group[0], _find_light_series(group[0]) is not None
        timestamp_format = _get_timestamp_format(first)
        endpoints = {
            (timestamp_format, float(extreme(_get_local_times(logger))))
            for logger in group
            for extreme in (np.min, np.max)
        }
        matches = [clock_by_endpoint[key] for key in endpoints if key in clock_by_endpoint]
        if not has_light and len(matches) >= (1 if user_timezone else 2):
            label = first.timestamp_label or matches[0].timestamp_label
            clock = replace(matches[0], is_confirmed=False, timestamp_label=label)
        else:
            clock = _infer_clock(group, user_timezone, options.stamps or first.timestamp_label)
            if has_light:
                clock_by_endpoint |= dict.fromkeys(endpoints, clock)
        clock = replace(clock, timestamp_label=options.stamps or clock.timestamp_label)
        clocks |= dict.fromkeys(group, clock)
    return [clocks[logger] for logger in loggers]


def _group_by_logger(loggers: list[LoggerData]) -> list[list[LoggerData]]:
    groups: dict[object, list[LoggerData]] = {}
    for logger in loggers:
        key = (
            _get_timestamp_format(logger),
            logger.logger_name,
            str((logger.latitude, logger.longitude)),  # as text, so that NaN equals NaN
            frozenset(series.label for series in logger.series),
            logger.timestamp_label,
            logger.is_daily,
        )
        groups.setdefault(key, []).append(logger)
    return list(groups.values())


def _get_timestamp_format(logger: LoggerData) -> _TimestampFormat:
    return _TimestampFormat(
        station=logger.station,
        step_seconds=logger.report.step_seconds,
        timezone=logger.timezone,
        has_offsets=_has_offsets(logger),
    )


def _get_local_times(logger: LoggerData) -> Doubles:
    return logger.times.local_times[logger.series[0].rows]


def _has_offsets(logger: LoggerData) -> bool:
    return bool(np.isnan(logger.times.utc_offsets[logger.series[0].rows]).mean() < 0.5)


def _find_light_series(logger: LoggerData) -> LocalSeries | None:
    """Return the irradiance or illuminance series, if its step is short enough to locate noon."""
    if logger.is_daily or logger.report.step_seconds > 3 * SECONDS_PER_HOUR:
        return None
    return next((s for s in logger.series if s.hourly_quantity == Quantity.IRRADIANCE), None)


def _fit_noon(group: list[LoggerData], clock: LoggerClock) -> _NoonFit | None:
    pairs = [(logger, series) for logger in group if (series := _find_light_series(logger))]
    if not pairs:
        return None
    longitude = group[0].longitude
    days, lags = solar_noon.compute_noon_lags(
        np.concatenate([clock.convert_to_utc(logger, series.rows) for logger, series in pairs]),
        np.concatenate([series.values for _, series in pairs]),
        0.0 if isnan(longitude) else longitude,
    )
    if not len(days):
        return None
    lag, drift = solar_noon.decompose_lags(lags)
    lag = np.nan if isnan(longitude) else lag
    return _NoonFit(clock=clock, lag_seconds=lag, days=days, drift_seconds=drift)


def _list_stated_clocks(logger: LoggerData, user_timezone: tzinfo | None) -> list[LoggerClock]:
    """Return the clocks that the file and the user state, in order of precedence."""
    clocks = [LoggerClock()] if _has_offsets(logger) else []
    if logger.timezone:
        clocks.append(LoggerClock(timezone=logger.timezone, source="stated in the file"))
    if user_timezone:
        clocks.append(LoggerClock(timezone=user_timezone, source="--timezone"))
    return clocks


def _infer_clock(
    group: list[LoggerData], user_timezone: tzinfo | None, label: TimestampLabel | None
) -> LoggerClock:
    logger = group[0]
    stated_clocks = _list_stated_clocks(logger, user_timezone)
    if logger.is_daily:
        timezone = time_zones.make_solar_timezone(float(np.nan_to_num(logger.longitude)))
        default = LoggerClock(timezone=timezone, source="assumed for daily rows")
        return replace(next(iter(stated_clocks), default), timestamp_label=label)
    preferred, *alternatives = stated_clocks or [_estimate_clock_from_noon(group)]
    fixed_clocks = _list_fixed_clocks(logger, preferred)
    nonexistent_time = _find_nonexistent_time(group, preferred) if fixed_clocks else None

    preferred_fit = _fit_noon(group, preferred)
    if preferred_fit is None or len(preferred_fit.days) < _MIN_DAY_COUNT:
        if preferred_fit and abs(preferred_fit.lag_seconds) > 2.5 * SECONDS_PER_HOUR:
            raise _make_wrong_timezone_error(logger, preferred_fit)
        if nonexistent_time:
            raise _make_fixed_offset_error(nonexistent_time, preferred, fixed_clocks)
        return replace(preferred, timestamp_label=label)

    other_fits = [fit for clock in fixed_clocks + alternatives if (fit := _fit_noon(group, clock))]
    fits = [preferred_fit, *other_fits]
    # A mean labelled by its end shows noon half a step late, and by its start half a step early.
    max_lag = logger.report.step_seconds / 2 + _MAX_LAG_SECONDS
    consistent_fits = [fit for fit in fits if _is_consistent(fit, max_lag)]
    if nonexistent_time and not any(fit.has_seasonal_shift for fit in other_fits[:2]):
        consistent_fits = [f for f in consistent_fits if f is not preferred_fit] or consistent_fits
    if consistent_fits:
        fit = consistent_fits[0]
        if fit.clock in fixed_clocks and isnan(fit.lag_seconds):
            # Without a longitude, the standard and the daylight offset fit equally well.
            evidence = nonexistent_time or f"{logger.report.location}: solar noon"
            raise _make_fixed_offset_error(evidence, preferred, fixed_clocks)
    else:
        fit = min(fits, key=lambda f: (abs(f.lag_seconds) > max_lag, f.drift_range_seconds))
        _report_inconsistent_fit(logger, fit, max_lag)

    clock = fit.clock
    if clock is not preferred and clock not in fixed_clocks:
        clock = replace(clock, source="--timezone; solar noon contradicts the file's time zone")
    label = label or _infer_timestamp_label(fit, logger.report.step_seconds)
    is_accurate = _check_residual_lag(logger, fit, label)
    is_confirmed = bool(consistent_fits) and is_accurate and not isnan(fit.lag_seconds)
    return replace(clock, timestamp_label=label, is_confirmed=is_confirmed)


def _list_fixed_clocks(logger: LoggerData, clock: LoggerClock) -> list[LoggerClock]:
    """Return clocks that stay on the standard and on the daylight offset of `clock`, if it has."""
    if clock.timezone is None:
        return []
    return [
        LoggerClock(timezone=timezone, source=f"{clock.timezone}, but the offset never changes")
        for timezone in time_zones.get_seasonal_timezones(clock.timezone, _get_local_times(logger))
    ]


def _is_consistent(fit: _NoonFit, max_lag_seconds: float) -> bool:
    is_aligned = isnan(fit.lag_seconds) or abs(fit.lag_seconds) <= max_lag_seconds
    is_steady = fit.drift_range_seconds < _MAX_DRIFT_SECONDS and not fit.has_seasonal_shift
    return is_aligned and is_steady


def _infer_timestamp_label(fit: _NoonFit, step_seconds: float) -> TimestampLabel | None:
    """Return "start" if noon is early by a significant fraction of a step of 30 minutes or more."""
    is_early = fit.lag_seconds < -max(step_seconds / 5, 9 * 60)
    min_step_seconds = SECONDS_PER_HOUR / 2 if len(fit.days) >= 14 else SECONDS_PER_HOUR
    return "start" if is_early and step_seconds >= min_step_seconds else None


def _check_residual_lag(logger: LoggerData, fit: _NoonFit, label: TimestampLabel | None) -> bool:
    """Add a note and return False if the label leaves over 25 minutes of lag unexplained."""
    half_step = logger.report.step_seconds / 2
    residual = fit.lag_seconds + (half_step if label == "start" else -half_step)
    min_residual = -25 * 60 - (half_step if label is None else 0)  # values may be instantaneous
    if residual > 25 * 60 or residual < min_residual:
        note = f"check the clock: measured noon is {_format_lag(residual)} than solar noon"
        logger.report.notes.append(note)
        return False
    return True


def _report_inconsistent_fit(logger: LoggerData, fit: _NoonFit, max_lag_seconds: float) -> None:
    """Raise if --timezone can correct the best fit. Otherwise add a note on the drift."""
    is_gateway_utc = logger.is_hourly_table and fit.clock.timezone is None
    if fit.has_seasonal_shift and not is_gateway_utc:
        raise FieldcastError(
            f"{logger.report.location}: measured noon shifts by an hour between summer and winter, "
            "so the clock follows daylight saving time. Pass --timezone with a name, such as "
            "Europe/Rome."
        )
    if abs(fit.lag_seconds) > max_lag_seconds:
        raise _make_wrong_timezone_error(logger, fit)
    if fit.drift_range_seconds >= _MAX_DRIFT_SECONDS:
        worst_index = int(np.argmax(np.abs(fit.drift_seconds)))
        logger.report.notes.append(
            f"check the clock: around {format_date(fit.days[worst_index])}, measured noon is "
            f"{_format_lag(fit.drift_seconds[worst_index])} than usual"
        )


def _estimate_clock_from_noon(group: list[LoggerData]) -> LoggerClock:
    """Return the whole-hour offset that 14 days or more of light show clearly, or raise."""
    logger = group[0]
    fit, step_seconds = _fit_noon(group, LoggerClock(timezone=UTC)), logger.report.step_seconds
    hint = "such as Europe/Rome, or UTC+1 for a clock without daylight saving time"
    if fit and not isnan(fit.lag_seconds):
        lag = fit.lag_seconds - (step_seconds / 2 if step_seconds >= SECONDS_PER_HOUR else 0)
        offset = _round_to_utc_offset(lag, logger.longitude)
        timezone = time_zones.make_fixed_timezone(offset)
        is_precise = abs(solar_noon.wrap_to_half_day(lag - offset)) < 20 * 60
        is_plausible = offset == 0 or abs(offset / SECONDS_PER_HOUR - logger.longitude / 15) <= 2.5
        is_steady = len(fit.days) >= 14 and np.ptp(fit.drift_seconds) < _MAX_DRIFT_SECONDS
        if is_precise and is_plausible and is_steady and step_seconds <= SECONDS_PER_HOUR:
            return LoggerClock(timezone=timezone, source="not stated; inferred from solar noon")
        hint += f". Solar noon suggests {timezone}"
    if fit and fit.has_seasonal_shift:
        hint = "by name, such as Europe/Rome: solar noon shows that it follows daylight saving time"
    raise FieldcastError(
        f'{logger.report.location}: the timestamps in "{logger.report.time_header}" have no UTC '
        f"offset. Pass --timezone with the logger's time zone, {hint}."
    )


def _round_to_utc_offset(lag_seconds: float, longitude: float) -> float:
    """Round to whole hours, on the same side of the date line as `longitude`."""
    centre = longitude / 30 * SECONDS_PER_HOUR
    offset = solar_noon.wrap_to_half_day(lag_seconds - centre) + centre
    return round(offset / SECONDS_PER_HOUR) * SECONDS_PER_HOUR


def _find_nonexistent_time(group: list[LoggerData], clock: LoggerClock) -> str | None:
    """Describe the first timestamp in the hour that daylight saving time skips, if any."""
    for logger in group:
        rows = logger.series[0].rows
        if len(invalid_rows := rows[np.isnan(clock.convert_to_utc(logger, rows))]):
            line_number = logger.line_numbers[invalid_rows[0]]
            timestamp = format_time(logger.times.local_times[invalid_rows[0]])
            return f"{logger.report.location}, line {line_number}: the timestamp {timestamp}"
    return None


def _make_wrong_timezone_error(logger: LoggerData, fit: _NoonFit) -> FieldcastError:
    utc_times = fit.clock.convert_to_utc(logger, logger.series[0].rows)
    assumed_offset = float(np.nanmin(_get_local_times(logger) - utc_times))
    lag = fit.lag_seconds - logger.report.step_seconds / 2
    likely_offset = _round_to_utc_offset(assumed_offset + lag, logger.longitude)
    likely_timezone = time_zones.make_fixed_timezone(likely_offset)
    return FieldcastError(
        f"{logger.report.location}: with {fit.clock.timezone or 'the offsets in its timestamps'}, "
        f"measured noon is {_format_lag(lag)} than solar noon at longitude {logger.longitude:g}. "
        f"If the clock is {likely_timezone}, pass --timezone {likely_timezone}. Otherwise check "
        "the longitude: west is negative."
    )


def _make_fixed_offset_error(
    evidence: str, clock: LoggerClock, fixed_clocks: list[LoggerClock]
) -> FieldcastError:
    standard, daylight = (fixed.timezone for fixed in fixed_clocks)
    return FieldcastError(
        f"{evidence} shows that the clock does not follow the daylight saving time of "
        f"{clock.timezone}. Pass --timezone {standard} if it stays on standard time, or "
        f"--timezone {daylight} if it stays on daylight saving time."
    )


def _format_lag(seconds: float) -> str:
    return f"{abs(seconds) / SECONDS_PER_HOUR:.1f} h {'later' if seconds > 0 else 'earlier'}"
