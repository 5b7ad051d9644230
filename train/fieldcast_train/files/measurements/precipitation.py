"""Conversion of rain and irrigation that are logged as amounts, rates or running totals."""

import re
from dataclasses import replace

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements.header_patterns import ACCUMULATION_PERIODS
from fieldcast_train.files.measurements.samples import ConvertedSeries, RawSeries

_MAX_ANNUAL_RAIN_MM = 9000


def get_accumulation_seconds(keywords: str) -> int:
    """Return the period over which a column with this header accumulates, or 0 if it names none."""
    return next((period for pattern, period in ACCUMULATION_PERIODS if pattern.search(keywords)), 0)


def is_rate_header(keywords: str) -> bool:
    """Return whether the header names a rate. Home Assistant also calls some totals "rate"."""
    has_rate_keyword = re.search(r"rate|intensi|\brrain", keywords) is not None
    return has_rate_keyword and get_accumulation_seconds(keywords) <= SECONDS_PER_HOUR


def convert_precipitation(raw: RawSeries) -> ConvertedSeries:
    """Convert rain or irrigation to mm per row, or to the quantity that the gateway would receive.

    A rain total with a step of up to 6 h becomes RAIN_COUNTER, an irregularly logged rate becomes
    RAIN_RATE, and a valve's run time becomes IRRIGATION_SECONDS.

    Raises:
        FieldcastError: The unit may be inches, or the annual sum suggests a rate.
    """
    unit, note = (raw.unit, None) if raw.unit else _infer_unit(raw)
    if unit in get_supported_units(Quantity.IRRIGATION_SECONDS):
        seconds = raw.values * get_conversion(Quantity.IRRIGATION_SECONDS, unit)[0]
        return ConvertedSeries(
            quantity=Quantity.IRRIGATION_SECONDS, values=seconds, source_unit=unit
        )
    has_rate_unit = "/" in unit or raw.unit_period_seconds is not None
    if has_rate_unit or (is_rate_header(raw.keywords) and not raw.has_user_unit):
        return _convert_rate(raw, unit, note)

    millimetres = raw.values * get_conversion(Quantity.RAIN, unit)[0]
    amounts = _make_amounts(raw, millimetres, unit, note)
    is_named_total = get_accumulation_seconds(raw.keywords) > max(
        raw.step_seconds, SECONDS_PER_HOUR
    )
    is_total = is_named_total or (not raw.is_hourly_table and _is_running_total(raw))
    # Irrigation often repeats one dose, which resembles a constant total.
    has_fixed_doses = raw.quantity == Quantity.IRRIGATION and len(np.unique(raw.valid_values)) < 4
    if not is_total or has_fixed_doses:
        _check_annual_sum(raw, millimetres)
        return amounts

    total_note = "a running total"
    if not is_named_total:
        option = f"--unit {raw.quantity.key}={unit}/{max(raw.step_seconds // 60, 1):.0f}min"
        total_note += f", inferred from its values (pass {option} if it holds amounts)"
    total = replace(amounts, inference_note=f"{note}; {total_note}" if note else total_note)
    if raw.quantity == Quantity.RAIN and raw.step_seconds <= 6 * SECONDS_PER_HOUR:
        return replace(total, quantity=Quantity.RAIN_COUNTER, is_interval_total=False)
    is_valid = ~np.isnan(millimetres)
    increments = np.diff(millimetres[is_valid], prepend=np.nan)
    millimetres[is_valid] = np.where(increments >= 0, increments, np.nan)
    return replace(total, values=millimetres)


def _make_amounts(
    raw: RawSeries, millimetres: Doubles, unit: str, note: str | None
) -> ConvertedSeries:
    return ConvertedSeries(
        quantity=raw.quantity,
        values=millimetres,
        source_unit=unit,
        inference_note=note,
        is_interval_total=raw.step_seconds > SECONDS_PER_HOUR,
    )


def _is_running_total(raw: RawSeries) -> bool:
    """Amounts return to zero after a shower. A total decreases only at a fixed time of day."""
    is_wet = raw.valid_values[:-1] > 0
    current, following = raw.valid_values[:-1][is_wet], raw.valid_values[1:][is_wet]
    is_decrease = following < current
    if len(current) and not is_decrease.any() and re.search(r"total|cum|counter", raw.keywords):
        return True
    if len(current) < (3 if is_wet.all() else 12):
        return False
    if np.ptp(current) == 0 and current[0] <= 1 and len(current) < 48:
        return False  # steady drizzle
    reset_times = raw.local_times[~np.isnan(raw.values)][1:][is_wet][is_decrease]
    reset_hours = (reset_times % SECONDS_PER_DAY // SECONDS_PER_HOUR).astype(int)
    reset_counts = np.bincount(reset_hours, minlength=24)
    reset_counts += np.roll(reset_counts, -1)  # daylight saving time shifts a reset by an hour
    # One or two resets are evidence of a schedule only at midnight.
    scheduled_count = reset_counts.max() if len(reset_hours) > 2 else reset_counts[0]
    is_scheduled = scheduled_count >= 0.7 * len(reset_hours) and raw.step_seconds < SECONDS_PER_DAY
    if len(reset_hours) > len(current) * (0.25 if is_scheduled else 0.02):
        return False
    return bool(np.mean(following == current) > 0.5 or len(current) > 24)


def _infer_unit(raw: RawSeries) -> tuple[str, str | None]:
    """Return the unit and its evidence. Gauges resolve 0.1 mm or more, or else 0.01 in."""
    amounts = raw.valid_values[raw.valid_values > 0]
    if not raw.has_imperial_columns or not len(amounts):
        return "mm", None
    has_hundredths, has_tenths = (
        np.allclose(amounts * scale, np.round(amounts * scale), atol=0.02) for scale in (100, 10)
    )
    if has_tenths or not has_hundredths:
        return "mm", None
    if np.median(amounts) < 0.1 or _is_running_total(raw):
        return "in", "its resolution is 0.01, and another column is in Fahrenheit"
    raise raw.make_unit_error("has no unit, and another column is in Fahrenheit.", "in")


def _convert_rate(raw: RawSeries, unit: str, note: str | None) -> ConvertedSeries:
    if "/" in unit:
        mm_per_hour = raw.values * get_conversion(Quantity.RAIN_RATE, unit)[0]
    else:
        period_seconds = raw.unit_period_seconds or SECONDS_PER_HOUR
        millimetres = raw.values * get_conversion(Quantity.RAIN, unit)[0]
        mm_per_hour = millimetres * SECONDS_PER_HOUR / period_seconds
        unit += f"/{period_seconds // 60}min" if raw.unit_period_seconds else "/h"
    is_regular_step = np.isclose(np.diff(raw.local_times), raw.step_seconds, 0.1)
    is_irregular = len(is_regular_step) > 0 and is_regular_step.mean() <= 0.8
    if raw.quantity == Quantity.RAIN and raw.step_seconds < SECONDS_PER_HOUR and is_irregular:
        return ConvertedSeries(
            quantity=Quantity.RAIN_RATE, values=mm_per_hour, source_unit=unit, inference_note=note
        )
    return _make_amounts(raw, mm_per_hour * raw.interval_seconds / SECONDS_PER_HOUR, unit, note)


def _check_annual_sum(raw: RawSeries, millimetres: Doubles) -> None:
    """Raise if 30 days or more of sub-daily rain amounts imply an impossible annual sum."""
    if raw.has_user_unit or raw.quantity != Quantity.RAIN or raw.step_seconds >= SECONDS_PER_DAY:
        return
    covered_days = len(raw.valid_values) * raw.step_seconds / SECONDS_PER_DAY
    if covered_days < 30 or covered_days <= 0.5 * raw.duration_days:
        return
    annual_mm = float(np.nansum(millimetres[millimetres < 5000])) * 365 / covered_days
    # The limit is higher for a short record, as a wet month exceeds any annual mean.
    if annual_mm > _MAX_ANNUAL_RAIN_MM * max(1, (120 / covered_days) ** 0.5):
        raise raw.make_unit_error(
            f"sums to {annual_mm:,.0f} mm a year, so it may be a rate (if it is not, pass --unit "
            "rain=mm).",
            "mm/day" if raw.step_seconds == SECONDS_PER_HOUR else "mm/h",
        )
