"""Assignment of a quantity and a rank to each column, from options, its header and its values."""

from dataclasses import replace

import numpy as np

from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements import header_patterns, headers, precipitation
from fieldcast_train.files.measurements.buried_sensors import (
    Classifications,
    resolve_sensor_positions,
)
from fieldcast_train.files.measurements.context import ReadContext
from fieldcast_train.files.measurements.headers import Exclusion, HeaderInfo
from fieldcast_train.files.measurements.samples import get_hourly_quantity
from fieldcast_train.files.measurements.unit_inference import find_plausible_pressure_units
from fieldcast_train.files.parsing.column_roles import SeriesColumn, match_columns
from fieldcast_train.files.parsing.normalization import Unit, normalize_header, parse_unit

_NO_NUMBERS = Exclusion("holds no numbers")
_SINGLE_LETTER_RANK = 3
# Rain amounts are preferred, then totals with the longest period first, then rates.
_RAIN_TOTAL_RANK = 10
_RAIN_RATE_RANK = 400
_DERIVED_RANK_PENALTY = 1000  # a modelled or gap-filled column loses to any measured one


def get_measured_values(column: SeriesColumn, quantity: Quantity) -> Doubles:
    """Return the values of `column` without NaN and without the negative missing-value codes."""
    values = column.get_values()
    return values[values > (-6999 if quantity == Quantity.SOIL_TENSION else -99)]


def has_fahrenheit_column(columns: list[SeriesColumn], context: ReadContext) -> bool:
    """Return whether the header of a recognised column states degrees Fahrenheit."""
    infos = (headers.classify_header(*_get_header_texts(column, context)) for column in columns)
    return any(isinstance(info, HeaderInfo) and info.unit == Unit("degF") for info in infos)


def classify_columns(columns: list[SeriesColumn], context: ReadContext) -> Classifications:
    """Return what each of a station's columns holds, or the reason why it is not used.

    The headers are classified before --column is applied, so that selecting one column never
    changes what the others mean.
    """
    results: Classifications = {}
    calibrated_columns = {
        column
        for selector in context.options.calibration
        for column in match_columns(columns, selector)
    }
    for column in columns:
        info = headers.classify_header(*_get_header_texts(column, context))
        if isinstance(info, Exclusion) and column in calibrated_columns:
            name = header_patterns.UNCALIBRATED.sub("", normalize_header(column.label))
            info = headers.classify_header(name)
        if info == headers.UNRECOGNISED:
            info = _classify_single_letter_header(column) or info
        if isinstance(info, HeaderInfo) and not len(get_measured_values(column, info.quantity)):
            info = _NO_NUMBERS
        if (
            context.moisture_unit == "kPa"
            and isinstance(info, HeaderInfo)
            and info.quantity == Quantity.SOIL_MOISTURE
        ):
            info = replace(info, quantity=Quantity.SOIL_TENSION)
        results[column] = info
    results = _apply_column_options(resolve_sensor_positions(results), context)
    return {
        column: _refine_by_values(column, info, context) if isinstance(info, HeaderInfo) else info
        for column, info in results.items()
    }


def _get_header_texts(
    column: SeriesColumn, context: ReadContext
) -> tuple[str, tuple[str, ...], str]:
    return column.label, column.subheaders, context.legend.get(column.label, "")


def _apply_column_options(detected: Classifications, context: ReadContext) -> Classifications:
    """Select the columns that --column names, and exclude the others of their quantities."""
    user_quantities: dict[SeriesColumn, Quantity] = {}
    requested_quantities, matched_quantities = set(), set()
    for key, selector in context.options.columns.items():
        if (quantity := QUANTITY_BY_KEY.get(key)) is None:
            continue
        requested_quantities.add(get_hourly_quantity(quantity))
        if (matches := match_columns(list(detected), selector)) or selector.lower() == "none":
            context.applied_options.add(f"--column {key}")
            user_quantities |= dict.fromkeys(matches, quantity)
            matched_quantities.add(get_hourly_quantity(quantity))

    results = dict(detected)
    for column, info in detected.items():
        quantity = user_quantities.get(column)
        if isinstance(info, HeaderInfo) and info.quantity == quantity:
            results[column] = replace(info, rank=headers.USER_SELECTED_RANK)
        elif quantity is not None:
            results[column] = headers.parse_header(
                quantity, *_get_header_texts(column, context), rank=headers.USER_SELECTED_RANK
            )
        elif isinstance(info, HeaderInfo):
            # --column excludes a canonical name only in a file where it matches. The gateway's
            # history can then be read together with a logger's file.
            excluded = matched_quantities if info.rank < 0 else requested_quantities
            if get_hourly_quantity(info.quantity) in excluded:
                results[column] = Exclusion("excluded by --column")
    return results


def _classify_single_letter_header(column: SeriesColumn) -> HeaderInfo | None:
    """At flux towers, U is wind speed, and P is either pressure or precipitation."""
    letter, *qualifiers = normalize_header(column.label).split(" ")
    if letter not in ("p", "u") or not all(
        word in ("f", "era") or word.isdigit() or parse_unit(word) for word in qualifiers
    ):
        return None
    values = column.get_values()
    if not len(values := values[values >= 0]):
        return None
    median = np.median(values)
    if letter == "u" and median < 15:
        quantity = Quantity.WIND_SPEED
    elif letter == "p" and median < 5 and (np.mean(values == 0) > 0.6 or len(values) < 100):
        quantity = Quantity.RAIN
    elif letter == "p" and 45 < median < 110_000 and np.std(values) < 0.05 * median:
        quantity = Quantity.PRESSURE
    else:
        return None
    info = headers.parse_header(quantity, column.label, column.subheaders, rank=_SINGLE_LETTER_RANK)
    return info if info.unit is None or info.unit.name in headers.get_file_units(quantity) else None


def _refine_by_values(
    column: SeriesColumn, info: HeaderInfo, context: ReadContext
) -> HeaderInfo | Exclusion:
    """Exclude a column whose values contradict its header, and adjust the rank of the others."""
    values = get_measured_values(column, info.quantity)
    if not len(values):
        return _NO_NUMBERS
    if info.rank == headers.USER_SELECTED_RANK:
        return info
    match info.quantity:
        case Quantity.PRESSURE:
            user_unit = context.find_user_unit(column, info.quantity)
            if not user_unit and not find_plausible_pressure_units(values):
                return Exclusion("not air pressure")
        case Quantity.IRRIGATION:
            has_unit = context.find_user_unit(column, info.quantity) or info.unit
            if not (has_unit or context.is_hourly_table) and set(np.unique(values)) in (
                {0, 1},
                {1},
            ):
                return Exclusion("a valve state, not an amount of water")
        case Quantity.RAIN:
            context.find_user_unit(column, info.quantity)  # --unit may name an unselected gauge
            if (rank := _rank_rain_column(info, context.get_step_seconds(column))) is None:
                return Exclusion("a rolling sum of the last hour")
            info = replace(info, rank=rank)
    if header_patterns.DERIVED.search(info.keywords):
        return replace(info, rank=info.rank + _DERIVED_RANK_PENALTY)
    return info


def _rank_rain_column(info: HeaderInfo, step_seconds: float) -> int | None:
    """Return None for a sum over the last hour that is logged more often than hourly."""
    period_seconds = precipitation.get_accumulation_seconds(info.keywords)
    has_rate_unit = info.unit is not None and "/" in info.unit.name
    is_rolling_sum = period_seconds == SECONDS_PER_HOUR and step_seconds < 0.9 * period_seconds
    if is_rolling_sum and not has_rate_unit:
        return None
    if period_seconds > step_seconds:
        return _RAIN_TOTAL_RANK + (366 * SECONDS_PER_DAY - period_seconds) // SECONDS_PER_DAY
    return _RAIN_RATE_RANK if precipitation.is_rate_header(info.keywords) else info.rank
