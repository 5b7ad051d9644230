"""Import a table model: a model from a row of numbers to numeric or class targets."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np
import pandas as pd
from keras import ops

from fieldcast_edge.answers.cells import normalize_name
from fieldcast_edge.answers.preprocessing import ENCODER_VERSION
from fieldcast_edge.answers.table import TableEncoder, find_quantity
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import InputSpec, Manifest, OutputSpec, TrainingInfo
from fieldcast_export.network import Tensor
from fieldcast_export.run_directory import HeldOutSet
from fieldcast_train.files import expand_paths, read_table
from fieldcast_train.files.parsing import frames
from fieldcast_train.files.paths import PathArguments
from fieldcast_train.fitting.categories import find_class_indices
from fieldcast_train.fitting.splits import split_randomly
from fieldcast_train.importing import pipeline
from fieldcast_train.importing.columns import ModelColumn, check_option_names, find_option_value
from fieldcast_train.importing.models import get_input_shape, get_output_names
from fieldcast_train.importing.pipeline import ImportedRun, InputPipeline
from fieldcast_train.importing.scaler_checks import check_scaler, compute_distances
from fieldcast_train.importing.scalers import Scaler
from fieldcast_train.importing.table_outputs import OutputSlice, assign_outputs
from fieldcast_train.options import ReadOptions
from fieldcast_train.tables.dataset import MIN_ROW_COUNT, fit_numeric_feature, infer_standard_unit
from fieldcast_train.tables.evaluate import compare_with_baselines
from fieldcast_train.tables.linear import FeatureScaling, TableBaselines, fit_linear

_MAX_ROWS = 20_000


def import_table_model(
    model: keras.Model,
    data: PathArguments | pd.DataFrame,
    *,
    name: str,
    scaler: Scaler | None,
    target_scaler: Scaler | None,
    inputs: Sequence[str] | None,
    targets: Sequence[str],
    classes: Mapping[str, Sequence[str]],
    model_units: Mapping[str, str],
    options: ReadOptions,
    log_line: Callable[[str], object],
) -> ImportedRun:
    """Wrap `model` with its scalers, and check it on `data`.

    Raises:
        FieldcastError: The model's inputs, outputs or units do not fit the data.
    """
    frames.check_model_name(name)
    targets = list(targets or (target_scaler and target_scaler.feature_names) or ())
    if not targets:
        raise FieldcastError("Pass --target with the column of --data that the model predicts.")
    output_names = [normalize_name(each) for each in get_output_names(model)]
    if sorted(output_names) == sorted(map(normalize_name, targets)):
        targets.sort(key=lambda target: output_names.index(normalize_name(target)))
    input_frame, target_frame = _read_columns(model, data, scaler, inputs, targets, options)
    all_names = [*input_frame.columns, *target_frame.columns]
    check_option_names("--model-unit", model_units, all_names)
    check_option_names("--unit", options.units, all_names)
    check_option_names("--classes", classes, target_frame.columns)

    resolve_column = partial(
        _resolve_column, model_units=model_units, data_units=options.units, log_line=log_line
    )
    columns, input_values = [], np.array(input_frame, np.float64)
    for index, header in enumerate(input_frame.columns):
        distance = _make_scaler_distance(scaler, index)
        column, input_values[:, index] = resolve_column(header, input_values[:, index], distance)
        columns.append(column)
    input_pipeline = InputPipeline(model=model, columns=columns, scaler=scaler)
    warnings = input_pipeline.check_inputs(input_values)
    features = input_values.astype(np.float32)
    reference_outputs = input_pipeline.predict_reference(features)

    slices = assign_outputs(reference_outputs, target_frame, classes)
    numeric_slices = [each for each in slices if not each.classes]
    if target_scaler and target_scaler.column_count != len(numeric_slices):
        raise FieldcastError(
            f"The model has {len(numeric_slices)} numeric targets, but {target_scaler.source} was "
            f"fitted to {target_scaler.column_count} columns."
        )
    outputs, observed, reference, target_columns = [], {}, {}, {}
    for each in slices:
        cells = target_frame[each.target]
        if each.classes:
            indices = find_class_indices(cells.to_numpy(object), each.classes)
            observed[each.target] = np.where(indices < 0, np.nan, indices)
            reference[each.target] = each.compute_probabilities(reference_outputs)
            shape = (len(each.classes),)
            outputs.append(OutputSpec(each.target, "classes", shape, classes=each.classes))
            continue
        own_scaler = target_scaler and target_scaler.select_columns([numeric_slices.index(each)])
        predicted = pipeline.unscale_reference(
            each.select(reference_outputs), [ModelColumn(name=each.target)], own_scaler
        )
        column, observed[each.target] = resolve_column(
            each.target,
            np.asarray(_parse_numbers(cells), np.float64),
            partial(_compute_mean_distance, predicted[:, 0]),
        )
        reference[each.target] = column.to_standard_unit(predicted)
        target_columns[each.target] = column
        outputs.append(OutputSpec(each.target, "value", (1,), _get_unit(column)))
    for target, values in observed.items():
        if np.isfinite(values).sum() < MIN_ROW_COUNT:
            raise FieldcastError(f'--data needs {MIN_ROW_COUNT} rows with a valid "{target}".')
    if target_scaler:
        target_values = np.column_stack([observed[target] for target in target_columns])
        warnings += check_scaler(
            target_scaler, list(target_columns.values()), target_values, "each --target of"
        )

    compute_outputs = _make_postprocessing(slices, target_columns, target_scaler)
    network = input_pipeline.build_network(features.shape[1:], compute_outputs)
    predictions = network.predict(features)
    for target, values in reference.items():
        pipeline.check_equivalence(target, predictions[target], values)

    encoder = _fit_encoder(columns, input_values, scaler)
    examples = HeldOutSet(
        features, {key: value.astype(np.float32) for key, value in observed.items()}
    )
    baselines = _fit_baselines(encoder, outputs, features, observed)
    results = compare_with_baselines(outputs, baselines, examples, predictions)
    for result in results:
        model_error, *_, constant_error = map(result.compute_error, result.predictions.values())
        if model_error > constant_error:
            warnings.append(
                f'The model predicts "{result.output.name}" worse than a constant does on --data '
                f"(error {model_error:.4g} against {constant_error:.4g}). Check --target, "
                "--target-scaler and --model-unit."
            )
    specs = tuple(
        InputSpec(column.name, _get_unit(column) or infer_standard_unit(column.name, values))
        for column, values in zip(columns, input_values.T, strict=True)
    )
    warnings += [
        f'"{spec.name}" is not in the standard unit, so the model is not served on readings. '
        f"Pass --model-unit {spec.name}=UNIT to convert it."
        for spec in specs
        if not spec.unit and all(find_quantity(each.name) is not None for each in specs)
    ]
    log_line(
        f"The model predicts {frames.format_names(observed)} from "
        f"{frames.format_names(input_frame.columns)}, and was checked on {len(features):,} rows."
    )
    manifest = Manifest(
        task="table",
        name=name,
        shape=features.shape[1:],
        inputs=specs,
        outputs=tuple(outputs),
        feature_set=ENCODER_VERSION,
        scalers={"features": input_pipeline.get_scaler_parameters()},
        training=TrainingInfo(network=pipeline.IMPORTED_NETWORK, examples=len(features)),
        scores=tuple(score for result in results for score in result.to_manifest_scores()),
        preprocessing=msgspec.to_builtins(encoder) | msgspec.to_builtins(baselines),
    )
    return ImportedRun(network=network, manifest=manifest, examples=examples, warnings=warnings)


def _read_columns(
    model: keras.Model,
    data: PathArguments | pd.DataFrame,
    scaler: Scaler | None,
    inputs: Sequence[str] | None,
    targets: Sequence[str],
    options: ReadOptions,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the numeric inputs and the targets of the rows that have every input."""
    if isinstance(data, pd.DataFrame):
        tables = {Path("data"): data.rename(columns=str).apply(_convert_to_float)}
    else:
        tables = {path: read_table(path) for path in expand_paths(data)}
    input_count = math.prod(get_input_shape(model))
    names = inputs or (scaler and scaler.feature_names) or None
    pipeline.check_input_count(input_count, names, scaler)
    if names is None:
        path, frame = next(iter(tables.items()))
        target_headers = [frames.find_column(frame, target, path) for target in targets]
        names = [
            header
            for header in frame.columns.difference(target_headers, sort=False)
            if not frames.is_date_column(frame[header])
            and not frames.is_row_number_column(frame, header)
            and frames.parse_numeric_column(frame[header]) is not None
        ]
        pipeline.check_input_count(input_count, names, scaler)
    if repeated := [name for name in {*names, *targets} if [*names, *targets].count(name) > 1]:
        raise FieldcastError(f'"{repeated[0]}" is named twice in --inputs and --target.')
    check_option_names("--column", options.columns, [*names, *targets])

    def select_columns(selected: Sequence[str]) -> pd.DataFrame:
        parts = []
        for path, frame in tables.items():
            headers = (find_option_value(options.columns, name) or name for name in selected)
            part = frame[[frames.find_column(frame, header, path) for header in headers]]
            parts.append(part.set_axis(list(selected), axis=1))
        return pd.concat(parts, ignore_index=True)

    input_frame = select_columns(names).apply(_parse_numbers)
    rows = np.flatnonzero(np.isfinite(input_frame.to_numpy(float)).all(axis=1))
    if len(rows) < MIN_ROW_COUNT:
        raise FieldcastError(
            f"--data has {len(rows)} rows with every input, but {MIN_ROW_COUNT} are required."
        )
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MAX_ROWS])
    return input_frame.iloc[rows], select_columns(targets).iloc[rows]


def _convert_to_float(column: pd.Series[Any]) -> pd.Series[Any]:
    """Give a DataFrame in memory the dtypes of `read_table`, in which all numbers are floats."""
    return column.astype(float) if column.dtype.kind in "biuf" else column


def _parse_numbers(column: pd.Series[Any]) -> pd.Series[float]:
    if (numbers := frames.parse_numeric_column(column)) is None:
        raise FieldcastError(
            f'--data, column "{column.name}": expected numbers, but found text. Pass the columns '
            "as the scaler or the model receives them, with classes already encoded."
        )
    return numbers


def _make_scaler_distance(scaler: Scaler | None, index: int) -> Callable[[Doubles], float] | None:
    if scaler is None:
        return None
    column_scaler = scaler.select_columns([index])
    return lambda values: float(compute_distances(column_scaler, values[:, None])[0, 0])


def _compute_mean_distance(predicted: Doubles, observed: Doubles) -> float:
    return float(np.nanmean(np.abs(predicted - observed)))


def _resolve_column(
    header: str,
    values: Doubles,
    compute_distance: Callable[[Doubles], float] | None,
    *,
    model_units: Mapping[str, str],
    data_units: Mapping[str, str],
    log_line: Callable[[str], object],
) -> tuple[ModelColumn, Doubles]:
    """Return a column's description, and its `values` in the standard unit.

    Unless --unit states it, the data may be in the standard unit or, like the training data, in
    the model's. `compute_distance` tells which is closer to what the model expects.
    """
    quantity = find_quantity(header)
    column = ModelColumn.create(header, quantity, find_option_value(model_units, header))
    if data_unit := find_option_value(data_units, header):
        return column, ModelColumn.create(header, column.quantity, data_unit).to_standard_unit(
            values
        )
    if column.quantity is None or (column.factor, column.offset) == (1, 0):
        return column, values
    if compute_distance:
        is_model_unit = compute_distance(values) < compute_distance(column.to_model_unit(values))
    else:
        is_model_unit = not infer_standard_unit(column.quantity.key, values)
    standard_unit = column.quantity.unit
    log_line(
        f'"{header}" is in {standard_unit} outside the model, and {column.model_unit} inside. '
        f"--data is read as {column.model_unit if is_model_unit else standard_unit}."
    )
    return column, column.to_standard_unit(values) if is_model_unit else values


def _get_unit(column: ModelColumn) -> str:
    return column.quantity.unit if column.quantity is not None and column.model_unit else ""


def _make_postprocessing(
    slices: Sequence[OutputSlice],
    target_columns: Mapping[str, ModelColumn],
    target_scaler: Scaler | None,
) -> Callable[..., dict[str, Tensor]]:
    """Return the `after` function of the network."""
    scaling = {}
    if target_columns:
        offsets, scales = pipeline.combine_scaling(list(target_columns.values()), target_scaler)
        scaling = dict(zip(target_columns, zip(offsets, scales, strict=True), strict=True))

    def compute_outputs(features: Tensor, *outputs: Tensor) -> dict[str, Tensor]:
        results = {}
        for each in slices:
            if each.classes:
                results[each.target] = each.compute_probabilities(outputs, ops)
            else:
                offset, scale = scaling[each.target]
                results[each.target] = each.select(outputs) * float(scale) + float(offset)
        return results

    return compute_outputs


def _fit_encoder(
    columns: Sequence[ModelColumn], values: Doubles, scaler: Scaler | None
) -> TableEncoder:
    """Fit each input's median and range. The range includes the scaler's, for seasonal data."""
    limits = scaler.typical_range if scaler else None
    features = []
    for index, column in enumerate(columns):
        extremes = [] if limits is None else column.to_standard_unit(limits[:, index])
        features.append(fit_numeric_feature(column.name, np.append(values[:, index], extremes)))
    return TableEncoder(tuple(features))


def _fit_baselines(
    encoder: TableEncoder,
    outputs: Sequence[OutputSpec],
    features: Floats,
    observed: Mapping[str, Doubles],
) -> TableBaselines:
    """Fit the linear and constant models that `evaluate` compares a table model with."""
    scaling, linear_models = FeatureScaling.fit(encoder, features), {}
    for output in outputs:
        values = observed[output.name]
        split = split_randomly(np.isnan(values), validation_fraction=0, seed=0)
        _, linear_models[output.name] = fit_linear(
            output, scaling(features), values, split.training, split.test
        )
    return TableBaselines(scaling, linear_models)
