"""Reading of a station's columns: classify them, select the best live ones, and check quality."""

from dataclasses import replace

import numpy as np

from fieldcast_edge.core import quality
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.measurements.classification import (
    classify_columns,
    get_measured_values,
    has_fahrenheit_column,
)
from fieldcast_train.files.measurements.column_conversion import ConvertedColumn, convert_column
from fieldcast_train.files.measurements.context import ReadContext
from fieldcast_train.files.measurements.headers import USER_SELECTED_RANK, Exclusion
from fieldcast_train.files.measurements.rain_comparison import compare_rain_series
from fieldcast_train.files.measurements.samples import LocalSeries, get_hourly_quantity
from fieldcast_train.files.measurements.series_selection import Candidate, select_series
from fieldcast_train.files.parsing.column_roles import SeriesColumn
from fieldcast_train.files.parsing.dates import format_time
from fieldcast_train.files.read_report import FileReport, UnusedColumn

_MAX_LIVENESS_SAMPLES = 20_000  # of a column, to decide whether its sensor is dead


class _ColumnConverter:
    """Converts each of a station's columns at most once."""

    def __init__(self, columns: list[SeriesColumn], context: ReadContext) -> None:
        self._context = context
        self._has_imperial_columns = has_fahrenheit_column(columns, context)
        self._results: dict[SeriesColumn, ConvertedColumn | None] = {}

    def convert(self, candidate: Candidate) -> ConvertedColumn | None:
        """Return None if the column holds only missing-value codes."""
        column = candidate.column
        if column not in self._results:
            result = convert_column(
                column, candidate.header, self._context, self._has_imperial_columns
            )
            self._has_imperial_columns |= result is not None and result.source_unit == "degF"
            self._results[column] = result
        return self._results[column]

    def try_convert(self, candidate: Candidate) -> ConvertedColumn | None:
        """Convert a column that is only compared with others, so that its errors do not matter."""
        try:
            return self.convert(candidate)
        except FieldcastError:
            return None


def read_series(
    columns: list[SeriesColumn], context: ReadContext, report: FileReport
) -> list[LocalSeries]:
    """Return the usable series among a station's `columns`, and add every column to `report`.

    Raises:
        FieldcastError: A column's unit is unknown, ambiguous or contradicted by its values.
    """
    candidates, exclusion_reasons = [], {}
    for column, result in classify_columns(columns, context).items():
        if isinstance(result, Exclusion):
            exclusion_reasons[column] = result.reason
        else:
            value_count = len(get_measured_values(column, result.quantity))
            candidates.append(Candidate(column=column, header=result, value_count=value_count))
            key = result.quantity.key
            exclusion_reasons[column] = f"another {key} (select it with --column {key}=HEADER)"
    converter = _ColumnConverter(columns, context)
    selected = _select_live_columns(candidates, converter, exclusion_reasons, report)
    selected = [_verify_rain_column(c, candidates, converter, context, report) for c in selected]
    results = {c.column: converted for c in selected if (converted := converter.convert(c))}
    _reject_failed_values(list(results.values()), context)
    for column in columns:
        if column in results:
            report.used_columns.append(results[column].create_report())
        else:
            report.unused_columns.append(UnusedColumn(column.label, exclusion_reasons[column]))
    return [replace(results[c.column].series, probe_id=c.probe_id) for c in selected]


def _select_live_columns(
    candidates: list[Candidate],
    converter: _ColumnConverter,
    exclusion_reasons: dict[SeriesColumn, str],
    report: FileReport,
) -> list[Candidate]:
    """Repeat the selection until no selected column is empty, or dead with a live alternative.

    Only selected columns are converted, so their `value_count` is corrected along the way.
    """

    def is_dead(candidate: Candidate) -> bool:
        result = converter.try_convert(candidate)
        if result is None:
            return True
        sample = slice(None, None, len(result.sorted_times) // _MAX_LIVENESS_SAMPLES + 1)
        times, values = result.sorted_times[sample], result.unchecked_values[sample]
        if result.series.hourly_quantity == Quantity.SOIL_MOISTURE:
            values = np.where(values < 0, np.nan, values)  # a probe in air, before installation
        return quality.is_dead(result.series.quantity, times, values)

    def has_live_alternative(candidate: Candidate) -> bool:
        quantity = get_hourly_quantity(candidate.header.quantity)
        return candidate.header.rank != USER_SELECTED_RANK and any(
            get_hourly_quantity(other.header.quantity) == quantity and not is_dead(other)
            for other in candidates
        )

    excluded: set[SeriesColumn] = set()
    while True:
        # Air temperature is converted first: Fahrenheit there makes every unstated unit suspect.
        selected = sorted(
            select_series(candidates, excluded),
            key=lambda candidate: candidate.header.quantity != Quantity.AIR_TEMPERATURE,
        )
        excluded_count, warnings = len(excluded), []
        for candidate in {candidate.column: candidate for candidate in selected}.values():
            column = candidate.column
            if converter.convert(candidate) is None:
                exclusion_reasons[column] = "holds only missing-value codes"
                excluded.add(column)
            elif not is_dead(candidate):
                continue
            elif has_live_alternative(candidate):
                exclusion_reasons[column] = "a dead sensor"
                report.notes.append(f'"{column.label}" is skipped: its sensor appears to be dead')
                excluded.add(column)
            else:
                warnings.append(f'check the sensor of "{column.label}": it appears to be dead')
        if len(excluded) > excluded_count:
            continue
        counts = {c.column: _count_valid_values(c, converter) for c in selected}
        if all(counts[c.column] == c.value_count for c in selected):
            report.notes += warnings
            return selected
        for candidate in selected:
            if 2 * counts[candidate.column] < candidate.value_count:
                exclusion_reasons[candidate.column] = "holds mostly invalid values"
        candidates = [
            replace(c, value_count=counts.get(c.column, c.value_count)) for c in candidates
        ]


def _count_valid_values(candidate: Candidate, converter: _ColumnConverter) -> int:
    """Return the count without missing-value codes, such as the zeros of a probe that failed."""
    result = converter.convert(candidate)
    if result is None or candidate.header.quantity == Quantity.RAIN:  # compared by their totals
        return candidate.value_count
    return int(np.count_nonzero(~np.isnan(result.series.values)))


def _verify_rain_column(
    selected: Candidate,
    candidates: list[Candidate],
    converter: _ColumnConverter,
    context: ReadContext,
    report: FileReport,
) -> Candidate:
    """Return `selected`, or the rain column that is more credible. --column always wins."""
    if selected.header.quantity != Quantity.RAIN or selected.header.rank == USER_SELECTED_RANK:
        return selected
    alternatives = [
        candidate
        for candidate in sorted(candidates, key=lambda candidate: candidate.header.rank)
        if candidate.header.quantity == Quantity.RAIN
        and candidate.column is not selected.column
        and 2 * candidate.value_count >= selected.value_count
    ]
    if not alternatives:
        return selected
    candidate_by_series = {
        result.series: candidate
        for candidate in (selected, *alternatives)
        if (result := converter.try_convert(candidate))
    }
    series, note = compare_rain_series(list(candidate_by_series), context.local_times)
    if note:
        report.notes.append(note)
    return candidate_by_series[series]


def _reject_failed_values(results: list[ConvertedColumn], context: ReadContext) -> None:
    """Apply the step, persistence and consistency checks that the gateway uses."""
    air = next((r for r in results if r.series.quantity == Quantity.AIR_TEMPERATURE), None)
    groups: list[dict[Quantity, ConvertedColumn]] = [{Quantity.AIR_TEMPERATURE: air}] if air else []
    # Columns are compared with the air temperature if they have its times. A further probe's
    # columns form a further group.
    for result in results:
        quantity = result.series.quantity
        if result is air:
            continue
        if not (air and np.array_equal(air.sorted_times, result.sorted_times)):
            groups.append({quantity: result})
        elif quantity not in groups[0]:
            groups[0][quantity] = result
        else:
            groups.append({Quantity.AIR_TEMPERATURE: air, quantity: result})
    flags_by_result: dict[ConvertedColumn, quality.Flags] = {}
    for group in groups:
        times = next(iter(group.values())).sorted_times
        columns = {quantity: result.unchecked_values for quantity, result in group.items()}
        flags_by_result |= {group[q]: f for q, f in quality.check_sensors(times, columns).items()}
    for result, flags in flags_by_result.items():
        for flag in np.unique(flags[flags > quality.QualityFlag.RANGE]):
            indices = result.time_order[flags == flag]
            result.series.values[indices] = np.nan
            first_row = result.series.rows[indices[0]]
            result.rejections.append(
                f"{len(indices):,} {quality.QualityFlag(flag).description}, first at "
                f"{format_time(context.local_times[first_row])} on line "
                f"{context.line_numbers[first_row]}"
            )
