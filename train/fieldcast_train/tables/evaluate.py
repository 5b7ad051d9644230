"""Score a table model, and build the report sections that evaluation and training share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from fieldcast_edge.answers.cells import RowDiagnostics, parse_numbers
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.answers.table import TableEncoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_export.run_directory import HeldOutSet
from fieldcast_train.files import expand_paths, read_table
from fieldcast_train.files.parsing import frames
from fieldcast_train.fitting.categories import find_class_indices
from fieldcast_train.options import DateOrder
from fieldcast_train.report import target_scores
from fieldcast_train.report.page import Section, write_page
from fieldcast_train.report.target_scores import EvaluationResult, TargetPredictions
from fieldcast_train.tables.linear import TableBaselines
from fieldcast_train.tables.predict import encode_frame, rename_columns

_MAX_LISTED_ERRORS = 10  # per file


def evaluate_table(
    model: Model,
    files: Sequence[Path | str],
    report_path: Path,
    date_order: DateOrder | None = None,
    columns: Mapping[str, str] | None = None,
    reference: Model | None = None,
) -> EvaluationResult:
    """Score `model` and the baselines from its training on `files`, and write the HTML report.

    Args:
        columns: The header for each input whose name differs in the files.
        reference: Another table model, which the verdict compares with instead of the mean.
    """
    manifest, paths = model.manifest, expand_paths(files)
    encoder = load_encoder(manifest, TableEncoder)
    examples, notes = read_examples(encoder, manifest.outputs, paths, date_order, columns)
    baselines = msgspec.convert(manifest.preprocessing, TableBaselines)
    results = compare_with_baselines(
        manifest.outputs, baselines, examples, model.run(examples.features)
    )
    if reference:
        outputs = _run_reference(reference, encoder, paths, date_order, columns)
        results = [result.add_reference(reference.manifest, outputs) for result in results]
    sections = [
        *build_sections(results, encoder, model.run, examples.features),
        target_scores.build_curves_section(manifest),
        Section("Data", [target_scores.TRAINING_OVERLAP_NOTE, *notes]),
    ]
    is_time_series = bool(manifest.training.end)
    verdict = target_scores.decide_verdict(results, "rows", is_time_series=is_time_series)
    write_page(report_path, f"Table model {manifest.id}", verdict, sections)
    return EvaluationResult(target_scores.build_score_table(results), verdict)


def read_examples(
    encoder: TableEncoder,
    outputs: Sequence[OutputSpec],
    paths: Sequence[Path],
    date_order: DateOrder | None,
    columns: Mapping[str, str] | None = None,
) -> tuple[HeldOutSet, list[str]]:
    """Read the features and targets of the valid rows, and notes on the rows that are not scored.

    Raises:
        FieldcastError: A file lacks a column, or a target has no value in any valid row.
    """
    feature_parts, notes = [], []
    target_parts: dict[str, list[Floats]] = {output.name: [] for output in outputs}
    for path in paths:
        frame = rename_columns(read_table(path), columns or {}, encoder, path)
        features, diagnostics = encode_frame(encoder, frame, path, date_order)
        valid_rows = np.delete(np.arange(len(frame)), list(diagnostics.errors))
        feature_parts.append(features[valid_rows])
        for output in outputs:
            column = frame[frames.find_column(frame, output.name, path)]
            target_parts[output.name].append(_parse_target(output, column)[valid_rows])
        for row, error in list(diagnostics.errors.items())[:_MAX_LISTED_ERRORS]:
            notes.append(f"Excluded {path}, line {frame.index[row]}: {error}.")
    targets = {name: np.concatenate(parts) for name, parts in target_parts.items()}
    for name, observed in targets.items():
        if np.isnan(observed).all():
            raise FieldcastError(f'No row has both valid inputs and a value of "{name}" to score.')
        if missing_count := int(np.isnan(observed).sum()):
            notes.append(f"{missing_count:,} rows have no {name}, or a class unknown to the model.")
    return HeldOutSet(np.concatenate(feature_parts), targets), notes


def compare_with_baselines(
    outputs: Sequence[OutputSpec],
    baselines: TableBaselines,
    examples: HeldOutSet,
    model_outputs: Mapping[str, Floats],
) -> list[TargetPredictions]:
    """Pair `model_outputs` with the linear and constant baselines' predictions for each target."""
    scaled_features, results = baselines.scaling(examples.features), []
    for output in outputs:
        predictions = {
            "network": target_scores.extract_predictions(output, model_outputs),
            **baselines.linear[output.name].predict_baselines(output, scaled_features),
        }
        results.append(
            TargetPredictions(
                output=output,
                observed=examples.targets[output.name].astype(float),
                predictions=predictions,
                trivial_baselines=list(predictions)[-1:],
            )
        )
    return results


def build_sections(
    results: Sequence[TargetPredictions],
    encoder: TableEncoder,
    predict: Callable[[Floats], Mapping[str, Floats]],
    features: Floats,
) -> list[Section]:
    """Build a score section for each target, and one with each input's permutation importance."""
    column_groups, start = {}, 0
    for feature in encoder.features:
        width = sum(spec.size for spec in feature.get_input_specs())
        column_groups[feature.name] = slice(start, start + width)
        start += width
    figures = target_scores.plot_permutation_importance(results, predict, features, column_groups)
    score_sections = [result.build_section() for result in results]
    return [*score_sections, Section("Permutation importance", figures)]


def _run_reference(
    reference: Model,
    encoder: TableEncoder,
    paths: Sequence[Path],
    date_order: DateOrder | None,
    columns: Mapping[str, str] | None,
) -> dict[str, Floats]:
    """Run `reference` on the rows that are valid for `encoder`. It gives NaN where it cannot."""
    reference_encoder = load_encoder(reference.manifest, TableEncoder)
    parts: dict[str, list[Floats]] = {output.name: [] for output in reference.manifest.outputs}
    for path in paths:
        frame = rename_columns(read_table(path), columns or {}, encoder, path)
        excluded_rows = list(encode_frame(encoder, frame, path, date_order)[1].errors)
        features, diagnostics = encode_frame(reference_encoder, frame, path, date_order)
        for name, values in reference.run(np.nan_to_num(features)).items():
            values[list(diagnostics.errors)] = np.nan
            parts[name].append(np.delete(values, excluded_rows, axis=0))
    return {name: np.concatenate(values) for name, values in parts.items()}


def _parse_target(output: OutputSpec, column: pd.Series[Any]) -> Floats:
    """Return values or class indices, NaN where a cell is blank, invalid or an unknown class."""
    if output.classes:
        class_indices = find_class_indices(column.to_numpy(object), output.classes)
        return np.where(class_indices < 0, np.nan, class_indices).astype(np.float32)
    values = parse_numbers(frames.make_numeric_cells(column), output.name, RowDiagnostics())
    return values.astype(np.float32)
