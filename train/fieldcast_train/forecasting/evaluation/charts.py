"""The charts that are specific to a forecaster's report."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, num2date
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_train.forecasting.evaluation.scores import ForecastScores, convert_to_probe_unit
from fieldcast_train.forecasting.hours import to_datetimes
from fieldcast_train.report.charts import (
    BASELINE_COLOR,
    FULL_WIDTH,
    MODEL_COLOR,
    OBSERVED_COLOR,
    create_chart,
)

_HEURISTIC_LABELS = {MOISTURE.name: "last day's drying rate", IRRADIANCE.name: "two-week mean"}
_GREEN, _RED, _GRAY = "#2a9d8f", "#c23b22", "#8793a0"
_ALTERNATIVE_COLORS = (BASELINE_COLOR, _GREEN, "#8e5ea2")
_MISSING_DATA_COLORMAP = LinearSegmentedColormap.from_list("missing", ["#dde7f1", _RED])
_FORECASTS_PER_CHART = 7
_MAX_MISSING_DATA_BINS = 700


def plot_example_forecasts(scores: ForecastScores, row: int, title: str) -> Figure:
    """Plot consecutive forecasts over the observations, with forecast `row` shaded."""
    station_index, horizon = scores.station_indices[row], scores.horizon
    history, target = scores.histories[station_index], scores.task.quantity
    shaded_origin = int(scores.origins[row])
    station_origins = scores.origins[scores.station_indices == station_index]
    origins = shaded_origin + horizon * (
        np.arange(_FORECASTS_PER_CHART) - _FORECASTS_PER_CHART // 2
    )
    origins = origins[(origins >= station_origins[0]) & (origins <= station_origins[-1])]
    origins = origins[np.isfinite(history.values[target, origins - history.start])]
    bands = scores.get_bands(station_index, origins)

    figure, axes = create_chart("", scores.unit, f"{title}: {history.station}", FULL_WIDTH, 2.9)
    hours = np.arange(origins[0] - horizon // 3, origins[-1] + horizon + 1)
    values = history.get_range(hours[0], hours[-1] + 1)
    observed = convert_to_probe_unit(values[target], history, scores.task)
    shaded_times = to_datetimes([shaded_origin, shaded_origin + horizon])
    axes.axvspan(*shaded_times, color="#f3efe2", lw=0, zorder=0)
    for origin, (p10, p50, p90) in zip(origins, bands, strict=True):
        times = to_datetimes(origin + 1 + np.arange(horizon))
        band = axes.fill_between(times, p10, p90, color=MODEL_COLOR, alpha=0.22, lw=0)
        [median_line] = axes.plot(times, p50, color=MODEL_COLOR, lw=1.6)
    # Without markers, an observation between two NaNs would be invisible.
    line_style = ".-" if np.isnan(observed).mean() > 0.2 else "-"
    times = to_datetimes(hours)
    [observed_line] = axes.plot(times, observed, line_style, color=OBSERVED_COLOR, lw=1)
    handles = {"observed": observed_line, "p50": median_line, "p10 to p90": band}
    water = np.nansum(values[[Quantity.RAIN, Quantity.IRRIGATION]], axis=0)
    if scores.task == MOISTURE and water.any():
        handles["water, mm"] = _draw_hyetograph(axes, times, water)
    axes.legend(
        handles.values(),
        handles,
        ncols=4,
        frameon=False,
        fontsize=8,
        columnspacing=1,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
    )
    _format_date_axis(axes)
    return figure


def plot_error_by_lead_time(scores: ForecastScores) -> Figure:
    """Plot the mean absolute error of the model and the baselines for each lead hour."""
    y_label = f"mean absolute error, {scores.unit}"
    figure, axes = create_chart("hours ahead", y_label, "Error by lead time")
    for label, predicted, color in (
        ("model", scores.bands[:, 1], MODEL_COLOR),
        *(
            (label, bands[:, 1], color)
            for (label, bands), color in zip(
                scores.alternatives.items(), _ALTERNATIVE_COLORS, strict=False
            )
        ),
        (_HEURISTIC_LABELS[scores.task.name], scores.heuristic, _GRAY),
    ):
        _plot_lead_means(axes, np.abs(predicted - scores.observed), scores.observed, label, color)
    axes.lines[0].set_zorder(3)  # The model stays visible where the reference coincides with it.
    axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    return figure


def plot_coverage_by_lead_time(scores: ForecastScores) -> Figure:
    """Plot the percentage of observations inside, above and below the band for each lead hour."""
    figure, axes = create_chart("hours ahead", "% of observations", "Band coverage")
    is_below, is_above = scores.observed < scores.bands[:, 0], scores.observed > scores.bands[:, 2]
    for nominal_percent in (10, 80):
        axes.axhline(nominal_percent, color=OBSERVED_COLOR, lw=0.8, ls=":")
    for label, mask, color in (
        ("inside the band", ~(is_below | is_above), MODEL_COLOR),
        ("above p90", is_above, _GREEN),
        ("below p10", is_below, _RED),
    ):
        _plot_lead_means(axes, 100.0 * mask, scores.observed, label, color)
    axes.set_ylim(0, 100)
    return figure


def plot_missing_data(history: Hourly) -> Figure:
    """Plot each sensor's fraction of missing hours, in bins of one or more days."""
    is_present = np.isfinite(history.values)
    hour_count = is_present.shape[1]
    sensors = [quantity for quantity in HOURLY_QUANTITIES if is_present[quantity].any()]
    days_per_bin = -(-hour_count // (HOURS_PER_DAY * _MAX_MISSING_DATA_BINS))
    bin_starts = np.arange(0, hour_count, HOURS_PER_DAY * days_per_bin)
    present_counts = np.add.reduceat(is_present[sensors], bin_starts, axis=1, dtype=float)
    missing_fractions = 1 - present_counts / np.diff(bin_starts, append=hour_count)

    title, height = f"Missing data: {history.station}", 0.95 + 0.24 * len(sensors)
    figure, axes = create_chart("", "", title, FULL_WIDTH, height)
    x_edges = to_datetimes(history.start + np.r_[bin_starts, hour_count])
    y_edges = range(len(sensors) + 1)
    axes.pcolormesh(
        x_edges,
        y_edges,
        missing_fractions,
        cmap=_MISSING_DATA_COLORMAP,
        vmin=0,
        vmax=1,
        rasterized=True,
    )
    axes.hlines(y_edges, x_edges[0], x_edges[-1], "white", lw=3)
    labels = [quantity.key.replace("_", " ") for quantity in sensors]
    axes.set_yticks(np.arange(len(sensors)) + 0.5, labels)
    axes.invert_yaxis()
    axes.grid(visible=False)
    _format_date_axis(axes)
    return figure


def _draw_hyetograph(axes: Axes, times: NDArray[np.datetime64], water_mm: Floats) -> LineCollection:
    """Draw hourly water as bars from the top of the chart, on a second, inverted y axis."""
    water_axes, is_wet = axes.twinx(), water_mm > 0
    bars = water_axes.vlines(times[is_wet], 0, water_mm[is_wet], _GREEN, lw=1.3)
    water_axes.set_ylim(3 * float(water_mm.max()), 0)
    water_axes.set_yticks([0, round(float(water_mm.max()), 1)])
    water_axes.tick_params(labelsize=9, colors="#1e756a")
    water_axes.spines[:].set_visible(False)
    return bars


def _plot_lead_means(
    axes: Axes, values: ArrayLike, observed: Floats, label: str, color: str
) -> None:
    """Plot the mean of `values` for each lead hour, over the forecasts where it is scored."""
    means = np.ma.masked_array(values, np.isnan(observed)).mean(axis=0)
    lead_indices = np.flatnonzero(np.isfinite(observed).any(axis=0))
    axes.plot(lead_indices + 1, means[lead_indices], color=color, label=label)
    axes.xaxis.set_major_locator(MultipleLocator(max(observed.shape[1] // 6, 1)))
    axes.legend(frameon=False, fontsize=9)


def _format_date_axis(axes: Axes) -> None:
    """Give every tick its full date. A shared year or month would be wrong across a boundary."""

    def format_tick(value: float, position: int | None) -> str:
        time = num2date(value)
        return f"{time:%Y-%m-%d}\n{time:%H:%M}" if time.hour or time.minute else f"{time:%Y-%m-%d}"

    axes.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=8))
    axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
    axes.margins(x=0)
