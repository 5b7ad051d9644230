"""Conversion of one column to its standard unit, without missing codes and impossible values."""

from dataclasses import dataclass

import numpy as np

from fieldcast_edge.core.quantities import MOISTURE_QUANTITIES, QUANTITY_SPECS, Quantity
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.measurements.calibration import calibrate_series
from fieldcast_train.files.measurements.context import ReadContext
from fieldcast_train.files.measurements.headers import HeaderInfo, get_file_units
from fieldcast_train.files.measurements.missing_codes import find_missing_codes
from fieldcast_train.files.measurements.samples import LocalSeries, RawSeries
from fieldcast_train.files.measurements.unit_inference import convert_to_standard_unit
from fieldcast_train.files.parsing.arrays import IndexArray, drop_nan
from fieldcast_train.files.parsing.column_roles import SeriesColumn
from fieldcast_train.files.parsing.normalization import Unit, parse_unit
from fieldcast_train.files.read_report import ColumnReport


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvertedColumn:
    """A converted series, with what `ColumnReport` says about it.

    Attributes:
        time_order: The indices that sort the series by time.
        unchecked_values: The values in time order, including those out of range.
        rejections: Later checks add to it when they set values of `series` to NaN.
    """

    series: LocalSeries
    time_order: IndexArray
    sorted_times: Doubles
    unchecked_values: Doubles
    source_unit: str
    is_unit_stated: bool
    inference_note: str | None
    rejections: list[str]

    def create_report(self) -> ColumnReport:
        """Describe the column with the values that remain."""
        values = drop_nan(self.series.values)
        return ColumnReport(
            label=self.series.label,
            quantity=self.series.quantity,
            source_unit=self.source_unit,
            is_unit_stated=self.is_unit_stated,
            inference_note=self.inference_note,
            value_count=len(values),
            minimum=values.min() if len(values) else np.nan,
            maximum=values.max() if len(values) else np.nan,
            rejections=tuple(self.rejections),
        )


def convert_column(
    column: SeriesColumn, header: HeaderInfo, context: ReadContext, has_imperial_columns: bool
) -> ConvertedColumn | None:
    """Convert a column. Return None if it holds only missing-value codes.

    Raises:
        FieldcastError: The unit is unknown, ambiguous or contradicted by the values.
    """
    user_unit = context.find_user_unit(column, header.quantity)
    calibration = context.find_calibration(column, header.quantity)
    # With a calibration, the header's unit is that of the raw values.
    unit = (
        None if calibration and not user_unit else _resolve_unit(column, header, user_unit, context)
    )
    time_order, sorted_times = context.sort_by_time(column)
    raw_values = _get_raw_values(column, column.rows[time_order])
    is_code = find_missing_codes(raw_values, None if calibration else header.quantity)
    raw_values[is_code] = np.nan
    rejections = [f"{is_code.sum():,} coded as missing"] if is_code.any() else []
    raw = RawSeries(
        location=context.location,
        label=column.label,
        keywords=header.keywords,
        quantity=header.quantity,
        unit=unit.name if unit else None,
        unit_period_seconds=unit.period_seconds if unit else None,
        has_user_unit=user_unit is not None,
        local_times=sorted_times,
        values=raw_values,
        step_seconds=context.get_interval_seconds(column),
        latitude=context.latitude,
        has_imperial_columns=has_imperial_columns,
        is_hourly_table=context.is_hourly_table,
    )
    if not len(raw.valid_values):
        return None
    if calibration:
        uncalibrated, raw = raw, calibrate_series(raw, calibration)
        rejections += _describe_uncalibrated_values(uncalibrated, raw)
    converted = convert_to_standard_unit(raw)
    values = np.empty(len(time_order))
    values[time_order] = converted.values
    result = ConvertedColumn(
        series=LocalSeries(
            label=column.label,
            quantity=converted.quantity,
            rows=column.rows,
            values=values,
            step_seconds=context.get_step_seconds(column),
            is_interval_total=converted.is_interval_total,
            depth_cm=header.level_cm,
        ),
        time_order=time_order,
        sorted_times=raw.local_times,
        unchecked_values=converted.values,
        source_unit=converted.source_unit,
        is_unit_stated=raw.unit is not None or context.is_hourly_table,
        inference_note="converted with --calibration" if calibration else converted.inference_note,
        rejections=rejections,
    )
    _reject_out_of_range(result, column, header.quantity, context)
    return result


def _describe_uncalibrated_values(before: RawSeries, after: RawSeries) -> list[str]:
    """Report the values that are far outside the calibration. Raise if most of them are."""
    outside = before.values[np.isnan(after.values) & ~np.isnan(before.values)]
    if len(outside) > len(before.valid_values) / 2:
        raise FieldcastError(
            f'{before.location}, column "{before.label}": most values, such as {outside[0]:g}, are '
            "far outside --calibration. Write each point as RAW:TRUE, with the raw value first."
        )
    return [f"{len(outside):,} far outside the calibration"] if len(outside) else []


def _resolve_unit(
    column: SeriesColumn, header: HeaderInfo, user_unit: str | None, context: ReadContext
) -> Unit | None:
    """Return the unit from --unit, the header, the cells or the `moisture_unit` column."""
    unit = header.unit
    if unit_text := user_unit or (None if unit else column.parse_column().unit):
        unit = parse_unit(unit_text) or Unit(unit_text)
    elif context.moisture_unit and header.quantity in MOISTURE_QUANTITIES:
        unit = Unit(context.moisture_unit)
    supported_units, key = get_file_units(header.quantity), header.quantity.key
    if unit and unit.name not in supported_units:
        raise FieldcastError(
            f'{context.location}, column "{column.label}": "{unit_text or unit.name}" is not a '
            f"unit of {key}. Pass --unit {key}=UNIT with one of {', '.join(supported_units)}."
        )
    return unit


def _get_raw_values(column: SeriesColumn, rows: IndexArray) -> Doubles:
    numbers = column.parse_column()
    values = numbers.values[rows]
    if not len(numbers.ambiguous_rows):
        return values
    # A logger writes decimals in every row. A comma in only some rows is a thousands separator.
    is_ambiguous = np.isin(rows, numbers.ambiguous_rows)
    if (values[~is_ambiguous] >= 10).any() and (values[is_ambiguous] < 2).all():
        values[is_ambiguous] *= 1000
    return values


def _reject_out_of_range(
    result: ConvertedColumn, column: SeriesColumn, quantity: Quantity, context: ReadContext
) -> None:
    """Set physically impossible values to NaN, and add the invalid cells to the rejections."""
    values, spec = result.series.values, QUANTITY_SPECS[result.series.quantity]
    is_out_of_range = (values < spec.minimum) | (values > spec.maximum)
    unparsed_rows = column.rows[np.isin(column.rows, column.parse_column().unparsed_rows)]
    invalid_rows = np.union1d(column.rows[is_out_of_range], unparsed_rows)
    if not len(invalid_rows):
        return
    first_row = int(invalid_rows[0])
    example = f'"{column.column.cells[first_row]}" on line {context.line_numbers[first_row]}'
    # Values below the minimum are no evidence of a wrong unit: a probe in air reads below zero.
    suspect_count = np.count_nonzero(values > spec.maximum) + len(unparsed_rows)
    if suspect_count > (np.count_nonzero(~np.isnan(values)) + len(unparsed_rows)) / 2:
        key = quantity.key
        raise FieldcastError(
            f'{context.location}, column "{column.label}": most values are impossible for {key} in '
            f"{result.source_unit}, such as {example}. Pass --unit {key}=UNIT with the correct "
            f"unit, or --column {key}=none."
        )
    values[is_out_of_range] = np.nan
    result.rejections.append(f"{len(invalid_rows):,} out of range or non-numeric, first {example}")
