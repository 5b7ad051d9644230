"""Read a training table, infer each column's type, and fit the input encoder."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.answers.table import (
    DateFeature,
    NumericFeature,
    TableEncoder,
    TableFeature,
    find_quantity,
)
from fieldcast_edge.core.quantities import QUANTITY_SPECS
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_train.files import read_table
from fieldcast_train.files.parsing import frames
from fieldcast_train.fitting.categories import MAX_CLASSES, find_class_indices, fit_category
from fieldcast_train.fitting.splits import RowIndices
from fieldcast_train.options import DateOrder

MIN_ROW_COUNT = 20

_MIN_SEASONAL_SPAN_DAYS = 330  # a shorter period cannot show the annual cycle
_MIN_TREND_CORRELATION = 0.3
_STATIONARY_DRIFT_MARGIN = 0.1
_MAX_MEDIAN_CELSIUS = 40


@dataclass(frozen=True, kw_only=True)
class TableDataset:
    """The rows of a table that have at least one target.

    Attributes:
        line_numbers: Each row's line in the file.
        inputs: Columns by header. Categorical columns have dtype object, and the others float.
        date_columns: The headers of the inputs that hold days since 1970.
        targets: Values or class indices by output name, NaN where missing.
        notes: Messages about the rows, columns and cells that were excluded.
    """

    line_numbers: NDArray[Any]
    inputs: dict[str, NDArray[Any]]
    date_columns: list[str]
    outputs: tuple[OutputSpec, ...]
    targets: dict[str, Doubles]
    notes: list[str]


def read_dataset(
    path: Path,
    targets: Sequence[str],
    categorical: Collection[str],
    ignore: Collection[str],
    date_order: DateOrder | None,
) -> TableDataset:
    """Read a table. Every column except `targets`, `ignore` and row identifiers is an input.

    Raises:
        FieldcastError: A named column is missing, a target is unusable, or fewer than
            MIN_ROW_COUNT rows have a target.
    """
    frame = read_table(path)
    target_headers, categorical_headers, ignored_headers = (
        list(dict.fromkeys(frames.find_column(frame, name, path) for name in names))
        for names in (targets, categorical, ignore)
    )
    if not target_headers:
        raise FieldcastError(f"Pass --target with one of {frames.format_names(frame.columns)}.")
    notes: list[str] = []

    def parse_column(header: str) -> NDArray[Any]:
        column = frame[header]
        numbers = None if header in categorical_headers else frames.parse_numeric_column(column)
        if numbers is None:
            return column.to_numpy(object)
        notes.extend(frames.describe_unparsed_cells(column, numbers, path))
        return numbers.to_numpy()

    outputs, target_columns = zip(
        *(_encode_target(header, parse_column(header), path) for header in target_headers),
        strict=True,
    )
    has_target = ~np.isnan(target_columns).all(axis=0)
    if not has_target.all():
        notes.append(f"Excluded {(~has_target).sum():,} rows without a target.")
    if has_target.sum() < MIN_ROW_COUNT:
        raise FieldcastError(
            f"{path}: {has_target.sum()} rows have a target, but training requires at least "
            f"{MIN_ROW_COUNT}."
        )

    inputs, date_columns = {}, []
    for header in frame.columns.difference([*target_headers, *ignored_headers], sort=False):
        infer_type = header not in categorical_headers
        if infer_type and frames.is_date_column(frame[header]):
            inputs[header] = frames.parse_date_column(frame[header], date_order, path)[has_target]
            date_columns.append(header)
            continue
        values = parse_column(header)[has_target]
        is_unique_text = values.dtype == object and (
            frame[header].nunique() > max(20, len(frame) / 2)
        )
        if infer_type and (is_unique_text or frames.is_row_number_column(frame, header)):
            notes.append(f'Excluded "{header}", which is a row identifier.')
        else:
            inputs[header] = values
    return TableDataset(
        line_numbers=frame.index.to_numpy()[has_target],
        inputs=inputs,
        date_columns=date_columns,
        outputs=outputs,
        targets={
            output.name: values[has_target]
            for output, values in zip(outputs, target_columns, strict=True)
        },
        notes=notes,
    )


def fit_encoding(
    dataset: TableDataset, rows: RowIndices, path: Path, days: Doubles | None = None
) -> tuple[TableEncoder, list[str]]:
    """Fit medians, ranges and classes to `rows` only. Return the encoder and notes for the user.

    Args:
        days: Each row's date, if the split is by time. Numeric inputs then warn of drift.

    Raises:
        FieldcastError: No input varies within `rows`.
    """
    features: list[TableFeature] = []
    constant_headers = []
    for header, column in dataset.inputs.items():
        values = column[rows]
        if values.dtype == object:
            category = fit_category(header, values)
            if len(category.classes) > 1:
                features.append(category)
            else:
                constant_headers.append(header)
        elif np.isnan(values).all() or np.nanmin(values) == np.nanmax(values):
            constant_headers.append(header)
        elif header not in dataset.date_columns:
            margin = None if days is None else _choose_drift_margin(values, days[rows])
            features.append(fit_numeric_feature(header, values, margin))
        elif np.nanmax(values) - np.nanmin(values) >= _MIN_SEASONAL_SPAN_DAYS:
            features.append(DateFeature(header))
    if not features:
        raise FieldcastError(f"{path}: no input column varies, so the target cannot be predicted.")
    notes = []
    if constant_headers:
        headers = frames.format_names(constant_headers)
        notes.append(f"Excluded columns that are constant in the training rows: {headers}.")
    return TableEncoder(tuple(features)), notes


def fit_numeric_feature(
    name: str, values: Doubles, drift_margin: float | None = None
) -> NumericFeature:
    """Fit the median and range of `values`. The feature has a mask if any value is NaN."""
    return NumericFeature(
        name=name,
        fill_value=float(np.nanmedian(values)),
        minimum=float(np.nanmin(values)),
        maximum=float(np.nanmax(values)),
        has_mask=bool(np.isnan(values).any()),
        drift_margin=drift_margin,
    )


def infer_standard_unit(name: str, values: Doubles) -> str:
    """Return the standard unit of the quantity called `name` if `values` are in it, and else "".

    A gateway serves a table model on its readings only if every input has that unit.
    """
    if (quantity := find_quantity(name)) is None:
        return ""
    spec = QUANTITY_SPECS[quantity]
    low, median, high = np.nanquantile(values, [0.01, 0.5, 0.99])
    is_fahrenheit = spec.unit == "degC" and median > _MAX_MEDIAN_CELSIUS
    is_fraction = spec.unit in ("%", "W/m2") and high <= 1.5
    is_standard = (
        spec.minimum <= low and high <= spec.maximum and not (is_fahrenheit or is_fraction)
    )
    return spec.unit if is_standard else ""


def _choose_drift_margin(values: Doubles, days: Doubles) -> float:
    """Return no margin for an input with a trend, and a small one for a stationary input.

    New values of a stationary input exceed its range slightly by chance.
    """
    correlation = pd.Series(values).corr(pd.Series(days), method="spearman")
    return 0.0 if abs(correlation) >= _MIN_TREND_CORRELATION else _STATIONARY_DRIFT_MARGIN


def _encode_target(name: str, column: NDArray[Any], path: Path) -> tuple[OutputSpec, Doubles]:
    """Return a target's output and its values. Text and 0/1 columns are classification targets."""
    distinct_values = pd.Series(column).dropna().unique()
    if len(distinct_values) > 1 and column.dtype != object and set(distinct_values) != {0, 1}:
        return OutputSpec(name=name, kind="value", shape=(1,)), column
    classes = tuple(frames.collect_classes(distinct_values).values())
    if not 1 < len(classes) <= MAX_CLASSES:
        raise FieldcastError(
            f'{path}, column "{name}": has {len(classes):,} distinct values. A target must be '
            f"numeric and not constant, or have 2 to {MAX_CLASSES} classes."
        )
    class_indices = find_class_indices(column, classes)
    output = OutputSpec(name=name, kind="classes", shape=(len(classes),), classes=classes)
    return output, np.where(class_indices < 0, np.nan, class_indices)
