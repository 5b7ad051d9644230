"""The training report of a yield model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fieldcast_edge.answers.seasons import SEASON_STEPS
from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_edge.runtime.manifest import Manifest
from fieldcast_train.files.parsing.frames import format_names
from fieldcast_train.fitting.networks import compute_attention_weights
from fieldcast_train.report import charts, target_scores
from fieldcast_train.report.page import Section, Verdict, write_page
from fieldcast_train.report.target_scores import TargetPredictions
from fieldcast_train.yields.data.panel import Panel
from fieldcast_train.yields.data.preprocessing import PreparedPanel
from fieldcast_train.yields.evaluate import build_sections, format_year_range
from fieldcast_train.yields.models.regression import estimate_coefficients
from fieldcast_train.yields.models.selection import Candidate, FittedYieldModel, list_series_inputs

_OUTLIERS_FILENAME = "outliers.csv"
_MAX_ATTENTION_ROWS = 512


def describe_data(
    panel: Panel, non_test: PreparedPanel, validation: Panel, test: Panel
) -> list[str]:
    """Return messages that summarize the inputs, the split, the outliers and the missing values."""
    numeric_inputs = non_test.encoder.numeric_inputs
    names_by_kind = {
        f"Time-series inputs, in {SEASON_STEPS} steps": list_series_inputs(non_test.encoder),
        "Yearly inputs": [
            each.name for each in numeric_inputs if each.steps == 1 and not each.is_static
        ],
        "Static inputs": [each.name for each in numeric_inputs if each.is_static],
        "Categorical inputs": [category.name for category in non_test.encoder.categories],
    }
    yield_outlier_count = int((non_test.outliers["column"] == panel.headers["yield"]).sum())
    input_outlier_count = len(non_test.outliers) - yield_outlier_count
    notes = [f"{kind}: {format_names(names)}." for kind, names in names_by_kind.items() if names]
    notes += [
        f"{len(panel.observed):,} harvests in {panel.rows['region'].nunique():,} regions, "
        f"{format_year_range(panel)}. Validation years: {format_year_range(validation)}. "
        f"Test years: {format_year_range(test)}.",
        f"Excluded from training as beyond three standard deviations: {yield_outlier_count:,} "
        f"yields and {input_outlier_count:,} input values, listed in {_OUTLIERS_FILENAME}.",
    ]
    values = np.hstack([panel.numeric[each.name] for each in numeric_inputs])
    if missing_fraction := np.isnan(values).mean():
        notes.append(
            f"{missing_fraction:.1%} of input values are missing, and are imputed with the "
            "region's mean."
        )
    return notes


def write_training_report(
    run_directory: Path,
    *,
    manifest: Manifest,
    result: TargetPredictions,
    test: Panel,
    candidates: Mapping[str, Candidate],
    models: Mapping[str, FittedYieldModel],
    notes: Sequence[str],
) -> Verdict:
    """Write report.html and outliers.csv, and return the verdict.

    `models` are the refitted candidates, with the selected one first.
    """
    selected_name, selected = next(iter(models.items()))
    verdict = target_scores.decide_verdict(
        [result],
        f"held-out harvests, {format_year_range(test)}, with the {selected_name} model",
        years=test.years,
    )
    score_section, *analysis_sections = build_sections(
        result, selected.encoder, test, selected.encode(test), selected.network.predict
    )
    attention_figures = [
        _plot_attention(name, model, test) for name, model in models.items() if "patchtst" in name
    ]
    outliers = selected.prepared.outliers
    outlier_summary = pd.DataFrame(outliers.groupby("column")["value"].agg(["count", "min", "max"]))
    sections = [
        score_section,
        _build_regression_section(selected.prepared),
        *analysis_sections,
        Section("Attention", attention_figures),
        _build_selection_section(selected_name, candidates),
        Section("Data", [*notes, outlier_summary if len(outlier_summary) else None]),
    ]
    report_path = run_directory / target_scores.REPORT_FILENAME
    write_page(report_path, f"Yield model {manifest.id}", verdict, sections)
    escaped = {name: outliers[name].map(escape_formula) for name in ("column", "region", "crop")}
    outliers.assign(**escaped).to_csv(run_directory / _OUTLIERS_FILENAME, index=False)
    return verdict


def _build_regression_section(prepared: PreparedPanel) -> Section:
    coefficients = estimate_coefficients(prepared)
    coefficients["p"] = [
        "" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in coefficients["p"]
    ]
    explanation = (
        "Standardized coefficients with 95% confidence intervals: the change in yield, in "
        "standard deviations, per standard deviation of the input. A time series is reduced to "
        "its mean over the season. Within-region standard errors are clustered by year."
    )
    return Section("Multiple linear regression", [explanation, coefficients])


def _build_selection_section(selected_name: str, candidates: Mapping[str, Candidate]) -> Section:
    explanation = (
        f"{selected_name} was selected on the validation years, without the test years. If ridge "
        "is a candidate, another model must be 3% better overall and better in every year."
    )
    errors = pd.Series(
        {name: candidate.rmse for name, candidate in candidates.items()}, name="validation RMSE"
    )
    figures = [
        charts.plot_learning_curves(candidate.curves, f"Learning curves: {name}")
        for name, candidate in candidates.items()
    ]
    return Section("Training", [explanation, errors.rename_axis("model").to_frame(), *figures])


def _plot_attention(name: str, model: FittedYieldModel, test: Panel) -> Figure:
    """Plot PatchTST's mean attention by patch of each time series, or else by input."""
    rows = np.random.default_rng(0).permutation(len(test.observed))[:_MAX_ATTENTION_ROWS]
    inputs = model.prepared.transform(model.encode(test[rows]))
    weights = compute_attention_weights(model.network.core, inputs).mean(axis=0)
    encoder = model.encoder
    if not (series_names := list_series_inputs(encoder)):
        column_names = [*encoder.input_slices]
        column_names += [category.name for category in encoder.categories for _ in category.classes]
        totals = pd.Series(weights[0], column_names).groupby(level=0).sum()
        bars = {str(input_name): total for input_name, total in totals.items()}
        return charts.plot_bars(bars, "attention weight", name)
    figure, axes = charts.create_chart("steps of the season", "attention weight", name)
    patch_length = SEASON_STEPS // weights.shape[1]
    patch_labels = [
        f"{start + 1} to {start + patch_length}" for start in range(0, SEASON_STEPS, patch_length)
    ]
    for series_name, series_weights in zip(series_names, weights, strict=True):
        axes.plot(patch_labels, series_weights, "o-", label=series_name)
    axes.set_ylim(0, 1.3 * float(weights.max()))
    axes.legend(frameon=False)
    return figure
