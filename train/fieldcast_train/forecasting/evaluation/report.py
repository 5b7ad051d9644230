"""A forecaster's HTML report, and its summary for the terminal."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_export.run_directory import LearningCurves
from fieldcast_train.forecasting.evaluation.charts import (
    plot_coverage_by_lead_time,
    plot_error_by_lead_time,
    plot_example_forecasts,
    plot_missing_data,
)
from fieldcast_train.forecasting.evaluation.scores import (
    NO_FEED_LABEL,
    PERSISTENCE_LABEL,
    ForecastScores,
)
from fieldcast_train.forecasting.hours import format_date, to_datetimes
from fieldcast_train.report.charts import (
    plot_bars,
    plot_learning_curves,
    plot_predicted_vs_observed,
)
from fieldcast_train.report.page import Section, Verdict, format_cell, write_page

_PERSISTENCE_DESCRIPTIONS = {
    MOISTURE.name: "assumes that the soil stays as it is",
    IRRADIANCE.name: "repeats the same hour of yesterday",
}
_MAX_MISSING_DATA_CHARTS = 4


def format_summary(scores: ForecastScores, verdict: Verdict) -> str:
    """Return the score table and the verdict as terminal text."""
    table = _build_score_table(scores).to_string(col_space=9)
    return "\n".join([_describe_sample(scores), table, fill(verdict.text, 100)])


def write_report(
    path: Path,
    scores: ForecastScores,
    verdict: Verdict,
    model_name: str,
    curves: LearningCurves | None = None,
    details: Mapping[str, str] | None = None,
) -> None:
    """Write the HTML report to `path`.

    Args:
        details: The label and text of each row in the table that describes the model.
    """
    sections = [
        _build_scores_section(scores),
        _build_feed_section(scores),
        _build_examples_section(scores),
        Section(
            "Error and band coverage",
            [
                "The band from p10 to p90 should cover 80% of observations, with 10% on each side.",
                plot_error_by_lead_time(scores),
                plot_coverage_by_lead_time(scores),
                *_build_scatter_plots(scores),
            ],
        ),
        Section(
            "Sensor importance",
            [
                "The model was run again with each sensor's history removed. A bar near zero marks "
                "a sensor that the model does not need.",
                plot_bars(scores.compute_sensor_importance(), "increase in pinball loss, %"),
            ],
        ),
        _build_model_section(curves, details),
        _build_missing_data_section(scores),
    ]
    title = f"{scores.horizon}-hour {scores.task.name} forecasts"
    if model_name != scores.task.name:
        title += f": {model_name}"
    write_page(path, title, verdict, sections)


def _describe_sample(scores: ForecastScores) -> str:
    first, last = format_date(scores.origins.min()), format_date(scores.origins.max())
    clauses = [f"{len(scores.origins):,} forecasts from {first} to {last}"]
    if scores.task == IRRADIANCE:
        clauses.append("scored in daylight")
    if scores.known_water:
        clauses.append("given the rain and irrigation that followed")
    if NO_FEED_LABEL in scores.alternatives:
        clauses.append("with the weather feed")
    return ", ".join(clauses) + "."


def _build_score_table(scores: ForecastScores) -> pd.DataFrame:
    overall = scores.overall
    columns = {"model": (overall.pinball, overall.mae, overall.coverage)}
    for label in reversed(list(scores.alternatives)):
        means = scores.score_rows(slice(None), label)
        columns[label] = (means.baseline_pinball, means.baseline_mae, means.baseline_coverage)
    return pd.DataFrame(
        {
            label.removeprefix("the "): [format_cell(pinball), format_cell(mae), f"{coverage:.0%}"]
            for label, (pinball, mae, coverage) in columns.items()
        },
        index=[
            f"pinball loss, {scores.unit}",
            f"mean absolute error, {scores.unit}",
            "coverage of p10 to p90",
        ],
    )


def _build_scores_section(scores: ForecastScores) -> Section:
    by_station = scores.score_by_station()
    station_columns: dict[str, list[object]] = {
        "station": list(by_station),
        "MAE": [means.mae for means in by_station.values()],
        "coverage, %": [round(100 * means.coverage) for means in by_station.values()],
    }
    for label in scores.alternatives:
        ratios: list[object] = [means.ratio for means in scores.score_by_station(label).values()]
        station_columns[f"pinball ratio to {label}"] = ratios
    return Section(
        "Scores",
        [
            f"{_describe_sample(scores)} Persistence "
            f"{_PERSISTENCE_DESCRIPTIONS[scores.task.name]}, "
            "with a band from the station's last weeks. Pinball loss measures p10, p50 and p90 "
            "together; lower is better.",
            _build_score_table(scores),
            *(
                f"Pinball loss compared with {label}: {scores.compare_with(label)}."
                for label in scores.alternatives
            ),
            pd.DataFrame(station_columns) if len(by_station) > 1 else None,
        ],
    )


def _build_feed_section(scores: ForecastScores) -> Section:
    """Tabulate the gain from the weather feed by month, which shows the gateway learning."""
    title = "What the weather feed adds"
    if NO_FEED_LABEL not in scores.alternatives:
        return Section(title, [])
    months, rows = to_datetimes(scores.origins).astype("datetime64[M]"), []
    for month in np.unique(months):
        means = scores.score_rows(months == month, NO_FEED_LABEL)
        rows.append(
            {
                "month": str(month),
                "with the feed": means.pinball,
                "without": means.baseline_pinball,
                "ratio": means.ratio,
                "coverage, %": round(100 * means.coverage),
            }
        )
    note = (
        f"Pinball loss in {scores.unit}, from two replays of the gateway that both include its "
        "band calibration and fallback. The correction learns the feed's errors as it goes."
    )
    return Section(title, [note, pd.DataFrame(rows)])


def select_example_rows(scores: ForecastScores) -> dict[str, int]:
    """Return the rows of a typical, the best and the worst forecast, from different events.

    One storm often causes both the largest error and the largest gain over persistence. An
    example is therefore omitted if every remaining forecast overlaps one that is already chosen.
    """
    losses = scores.sum_losses(scores.bands)
    priorities = {
        "Largest error": losses,
        "Largest gain over persistence": scores.sum_losses(scores.alternatives[PERSISTENCE_LABEL])
        - losses,
        "A typical forecast": -np.abs(losses - np.median(losses)),
    }
    rows, distances = {}, np.full(len(losses), np.inf)
    for title, priority in priorities.items():
        # Beyond four horizons, a chosen forecast is outside this one's chart as well.
        min_distance = scores.horizon * (4 if distances.max() > 4 * scores.horizon else 1)
        if (is_separate := distances > min_distance).any():
            rows[title] = row = int(np.argmax(np.where(is_separate, priority, -np.inf)))
            # Stations in one report usually share their weather, so only time separates events.
            distances = np.minimum(distances, np.abs(scores.origins - scores.origins[row]))
    return dict(reversed(rows.items()))


def _build_examples_section(scores: ForecastScores) -> Section:
    note = f"Each band is one {scores.horizon}-hour forecast. The one in the title is shaded."
    if scores.task == MOISTURE and not scores.known_water and scores.source is None:
        note += " The model is not given future rain, which causes most large errors."
    figures = [
        plot_example_forecasts(scores, row, title)
        for title, row in select_example_rows(scores).items()
    ]
    return Section("Forecasts and observations", [f"{note} Times are UTC.", *figures])


def _build_scatter_plots(scores: ForecastScores) -> list[Figure]:
    observed, median = scores.observed, scores.bands[:, 1]
    persistence = scores.alternatives[PERSISTENCE_LABEL][:, 1]
    if scores.task == MOISTURE:
        # Moisture levels lie near the diagonal for any forecast. Only the changes show skill.
        label, title = f"change, {scores.unit}", "Change from the last reading"
        arguments = (observed - persistence, median - persistence, label, title)
    else:
        arguments = (observed, persistence, scores.unit, "Persistence vs. observed")
    return [
        plot_predicted_vs_observed(observed, median, scores.unit),
        plot_predicted_vs_observed(*arguments),
    ]


def _build_model_section(
    curves: LearningCurves | None, details: Mapping[str, str] | None
) -> Section:
    table = pd.DataFrame(list(details.items()), columns=["", ""]) if details else None
    if curves is None or not curves.validation:
        return Section("Model", [table])
    if curves.best_epoch:
        note = f"Epoch {curves.best_epoch} had the lowest validation loss."
    else:
        note = "No epoch improved on the initial weights, so those were kept."
    return Section("Model", [table, note, plot_learning_curves(curves)])


def _build_missing_data_section(scores: ForecastScores) -> Section:
    target = scores.task.quantity
    table = pd.DataFrame([_summarize_gaps(history, target) for history in scores.histories])
    worst_indices = table["hours missing, %"].nlargest(_MAX_MISSING_DATA_CHARTS).index
    return Section(
        "Missing data",
        [
            f"The table describes {target.key.replace('_', ' ')}. In the charts, red marks each "
            "sensor's missing hours.",
            table,
            *(plot_missing_data(scores.histories[index]) for index in worst_indices),
        ],
    )


def _summarize_gaps(history: Hourly, quantity: Quantity) -> dict[str, object]:
    is_present = np.isfinite(history.values[quantity])
    gap_lengths = np.diff(np.r_[-1, np.flatnonzero(is_present), len(is_present)]) - 1
    return {
        "station": history.station,
        "from": format_date(history.start),
        "to": format_date(history.end - 1),
        "hours missing, %": round(100 * (1 - float(is_present.mean()))),
        "longest gap, hours": int(gap_lengths.max()),
    }
