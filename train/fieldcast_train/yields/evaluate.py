"""Score a yield model, and build the report sections that evaluation and training share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fieldcast_edge.answers.crop_yield import YieldEncoder
from fieldcast_edge.answers.preprocessing import load_encoder
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import OutputSpec
from fieldcast_train.files import expand_paths
from fieldcast_train.options import DateOrder
from fieldcast_train.report import charts, target_scores
from fieldcast_train.report.page import Section, Verdict, write_page
from fieldcast_train.report.target_scores import EvaluationResult, TargetPredictions
from fieldcast_train.yields.data.panel import Panel, find_region_profiles, read_prediction_panel
from fieldcast_train.yields.data.preprocessing import FIRST_INPUT_COLUMN

TREND_BASELINE = "the region's mean plus trend"
RECENT_BASELINE = "the region's last three years"

type _Predict = Callable[[Floats], Mapping[str, Floats]]


def evaluate_yield(
    model: Model,
    files: Sequence[Path | str],
    report_path: Path,
    date_order: DateOrder | None = None,
    reference: Model | None = None,
) -> EvaluationResult:
    """Score `model` on `files` and write the HTML report.

    Only years after the training period are scored, unless the files contain none.

    Args:
        reference: Another yield model, which the verdict compares with instead of the baselines.
            Its training years are excluded too.
    """
    manifest = model.manifest
    encoder, output = load_encoder(manifest, YieldEncoder), manifest.outputs[0]
    panel = read_prediction_panel(expand_paths(files), encoder, date_order)
    features, diagnostics = encoder.encode(*panel.to_encoder_inputs())
    is_scorable = ~np.isnan(panel.observed)
    is_scorable[list(diagnostics.errors)] = False
    if not is_scorable.any():
        raise FieldcastError(f'No row has a "{output.name}" for one of the model\'s crops.')
    last_training_year = max(int(each.manifest.training.end) for each in (model, reference) if each)
    is_unseen = is_scorable & (panel.years > last_training_year)
    rows = is_unseen if is_unseen.any() else is_scorable
    panel, features = panel[rows], features[rows]
    predictions = {manifest.training.network: model.run(features)[output.name][:, 0]}
    result = compare_with_baselines(output, encoder, panel, predictions)
    if reference:
        outputs = _run_reference(reference, files, date_order, panel)
        result = result.add_reference(reference.manifest, outputs)
    harvests = "harvests after training" if is_unseen.any() else "training harvests"
    description = f"{harvests}, {format_year_range(panel)}"
    verdict = target_scores.decide_verdict([result], description, years=panel.years)
    if not is_unseen.any():
        finding = verdict.text.partition(": ")[2]
        text = f"Too little data to tell: {finding} Evaluate on years after {last_training_year}."
        verdict = Verdict(text, "doubtful")
    sections = build_sections(result, encoder, panel, features, model.run)
    sections.append(target_scores.build_curves_section(manifest))
    write_page(report_path, f"Yield model {manifest.id}", verdict, sections)
    return EvaluationResult(target_scores.build_score_table([result]), verdict)


def format_year_range(panel: Panel) -> str:
    """Return the panel's years as "2015 to 2018", or as "2015" if there is only one."""
    first, last = panel.years.min(), panel.years.max()
    return f"{first:.0f}" if first == last else f"{first:.0f} to {last:.0f}"


def compare_with_baselines(
    output: OutputSpec, encoder: YieldEncoder, panel: Panel, predictions: Mapping[str, Floats]
) -> TargetPredictions:
    """Pair the models' `predictions` for `panel` with the trend and recent-mean baselines."""
    profiles = find_region_profiles(encoder, panel.rows)
    level, slope = np.array([profile.trend for profile in profiles]).T
    baselines = {
        TREND_BASELINE: level + slope * (panel.years - encoder.reference_year),
        RECENT_BASELINE: np.array([profile.recent_mean for profile in profiles]),
    }
    return TargetPredictions(
        output=output,
        observed=panel.observed,
        predictions={**predictions, **baselines},
        trivial_baselines=list(baselines),
    )


def build_sections(
    result: TargetPredictions,
    encoder: YieldEncoder,
    panel: Panel,
    features: Floats,
    predict: _Predict,
) -> list[Section]:
    """Build the sections on scores, permutation importance and yield by temperature."""
    scores = result.build_section()
    r_squared_note = (
        "R² is high for every model, including the baselines, if regions or crops differ more "
        "than years do. Judge a model by its improvement over the baselines."
    )
    return [
        Section(scores.title, [*scores.items, _plot_by_year(result, panel), r_squared_note]),
        Section("Permutation importance", _plot_importance(result, encoder, features, predict)),
        Section(
            "Yield by temperature band", [_plot_by_temperature(result, encoder, panel, features)]
        ),
    ]


def _run_reference(
    reference: Model, files: Sequence[Path | str], date_order: DateOrder | None, panel: Panel
) -> dict[str, Floats]:
    """Return the outputs of `reference` for the harvests of `panel`, NaN where it has none."""
    encoder = load_encoder(reference.manifest, YieldEncoder)
    reference_panel = read_prediction_panel(expand_paths(files), encoder, date_order)
    features, diagnostics = encoder.encode(*reference_panel.to_encoder_inputs())
    name = reference.manifest.outputs[0].name
    predicted = reference.run(np.nan_to_num(features))[name][:, 0]
    predicted[list(diagnostics.errors)] = np.nan
    keys = ["region", "crop", "year"]
    by_harvest = reference_panel.rows[keys].assign(predicted=predicted).drop_duplicates(keys)
    aligned = panel.rows[keys].merge(by_harvest, how="left", on=keys)
    return {name: aligned[["predicted"]].to_numpy(np.float32)}


def _plot_importance(
    result: TargetPredictions, encoder: YieldEncoder, features: Floats, predict: _Predict
) -> list[Figure | str]:
    """Plot seasonal and static inputs separately, because static inputs would dominate."""
    numeric_width = sum(numeric_input.steps for numeric_input in encoder.numeric_inputs)
    seasonal_groups, static_groups = dict[str, Any](), dict[str, Any]()
    for numeric_input in encoder.numeric_inputs:
        name = numeric_input.name
        columns = FIRST_INPUT_COLUMN + np.arange(numeric_width)[encoder.input_slices[name]]
        groups = static_groups if numeric_input.is_static else seasonal_groups
        groups[name] = np.concatenate([columns, columns + numeric_width])  # values and normals
    start = FIRST_INPUT_COLUMN + 2 * numeric_width
    for category in encoder.categories:
        static_groups[category.name] = start + np.arange(len(category.classes))
        start += len(category.classes)
    items: list[Figure | str] = ["The level and trend of each region are not permuted."]
    for title, groups in (("Seasonal inputs", seasonal_groups), ("Static inputs", static_groups)):
        if groups:
            items += target_scores.plot_permutation_importance(
                [result], predict, features, groups, title
            )
    return items


def _tabulate_yields(result: TargetPredictions, panel: Panel) -> tuple[pd.DataFrame, str]:
    """Return observed and predicted yields, and an axis label. Several crops are shown in %."""
    predicted = next(iter(result.predictions.values()))
    frame = pd.DataFrame({"observed": result.observed, "predicted": predicted})
    if panel.rows["crop"].nunique() == 1:
        return frame, f"mean {result.output.name}"
    crop_means = frame["observed"].groupby(panel.rows["crop"]).transform("mean")
    return 100 * frame.div(crop_means, axis=0), "% of the crop's mean"


def _plot_by_year(result: TargetPredictions, panel: Panel) -> Figure:
    frame, y_label = _tabulate_yields(result, panel)
    means = frame.groupby(panel.years).mean()
    figure, axes = charts.create_chart("", y_label, "By year", height=4)
    for name, color in (("observed", charts.OBSERVED_COLOR), ("predicted", charts.MODEL_COLOR)):
        axes.plot(means.index, means[name], "o-", color=color, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:.0f}")  # whole years, never an offset such as +2.01e3
    axes.set_ylim(min(0, means.min().min()), 1.15 * means.max().max())
    axes.legend(frameon=False, loc="lower right")
    return figure


def _plot_by_temperature(
    result: TargetPredictions, encoder: YieldEncoder, panel: Panel, features: Floats
) -> Figure | str:
    names = [each.name for each in encoder.numeric_inputs if each.kind == "temperature"]
    if not names:
        return "No input was recognized as a temperature. Declare one with --unit HEADER=degC."
    inputs = features[:, FIRST_INPUT_COLUMN:]
    season_means = [inputs[:, encoder.input_slices[name]].mean(axis=1) for name in names]
    temperatures = np.mean(season_means, axis=0)
    locator = MaxNLocator(8, steps=[1, 2, 5, 10])
    edges = list(locator.tick_values(float(temperatures.min()), float(temperatures.max())))
    frame, y_label = _tabulate_yields(result, panel)
    bins = frame.groupby(np.digitize(temperatures, edges[1:-1]))
    means, counts = bins.mean(), bins.size()
    quantity = names[0] if len(names) == 1 else f"the mean of {len(names)} temperatures"
    figure, axes = charts.create_chart(
        f"{quantity}, °C (harvests)", y_label, width=charts.FULL_WIDTH
    )
    positions = np.arange(len(means))
    axes.bar(positions - 0.2, means["observed"], 0.4, color=charts.OBSERVED_COLOR, label="observed")
    axes.bar(positions + 0.2, means["predicted"], 0.4, color=charts.MODEL_COLOR, label="predicted")
    tick_labels = [
        f"{edges[index]:g} to {edges[index + 1]:g}\n({counts[index]:,})" for index in means.index
    ]
    axes.set_xticks(positions, tick_labels)
    axes.margins(y=0.2)
    axes.legend(frameon=False, ncols=2, loc="upper right")
    return figure
