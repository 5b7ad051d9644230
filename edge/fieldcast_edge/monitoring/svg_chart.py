"""Rendering of charts as HTML with inline SVG, for the dashboard and for `status --html`.

Lines are drawn in a nested <svg> that stretches to any width, and labels are positioned in percent,
so that text keeps its size on every screen. static/style.css supplies all colours.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from html import escape
from math import ceil, floor, log10

import numpy as np
from numpy.typing import ArrayLike

from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.monitoring.charts import Chart, Series
from fieldcast_edge.monitoring.display_units import DisplayUnit

_SIZE = 1000  # width and height of the plot area, in the nested <svg>'s coordinates
_MAX_TICK_COUNT = 5
_MAX_POINT_COUNT = 800  # per line; longer series are averaged
_MAX_BAR_COUNT = 200
_MAX_BAR_LENGTH = 0.25 * _SIZE
_MIN_BAR_SCALE_MM = 5
_MAX_CONNECTED_GAP_HOURS = 6  # some probes report only this often
_COLOUR_COUNT = 6


class _PlotScale:
    """Maps hour numbers and displayed values to plot coordinates."""

    def __init__(self, chart: Chart) -> None:
        self.start_hour, self.hour_span = chart.start_hour, chart.last_hour - chart.start_hour
        self.bottom, self.top = chart.compute_axis_range()
        self._unit = chart.unit

    def get_x(self, hour: float) -> float:
        return round((hour - self.start_hour) * _SIZE / self.hour_span, 1)

    def get_y(self, displayed_value: float) -> float:
        return round((self.top - displayed_value) * _SIZE / (self.top - self.bottom), 1)

    def format_points(self, hours: ArrayLike, canonical_values: ArrayLike) -> str:
        values = self._unit.convert_values(canonical_values)
        pairs = zip(np.ravel(hours).tolist(), values.ravel().tolist(), strict=True)
        return " ".join(f"{self.get_x(hour):g},{self.get_y(value):g}" for hour, value in pairs)


def render_chart(chart: Chart, timezone: tzinfo, depth_unit: DisplayUnit) -> str:
    """Render a <figure> with a caption, the plot and a legend. All text in it is escaped."""
    scale = _PlotScale(chart)
    title = escape(f"{chart.title} ({chart.unit.symbol})")
    value_ticks = _select_value_ticks(scale)
    day_ticks = _select_day_ticks(chart, scale, timezone)
    shapes = [*_draw_grid(chart, scale, value_ticks, day_ticks), *_draw_water_bars(chart, scale)]
    for index, series in enumerate(chart.series):
        shapes += _draw_series(chart, series, scale, _get_series_class(index))
    labels = [
        f'<text x="-5" y="{y / 10:g}%" dy="4" text-anchor="end">{label}</text>'
        for y, label in value_ticks
    ]
    labels += [
        f'<text x="{x / 10:g}%" y="100%" dy="15">{label}</text>'
        for x, label in day_ticks
        if x < 0.93 * _SIZE
    ]
    return (
        f'<figure class="chart"><figcaption>{title}</figcaption>'
        f'<svg role="img" aria-label="{title}">'
        f'<svg viewBox="0 0 {_SIZE} {_SIZE}" preserveAspectRatio="none">{"".join(shapes)}</svg>'
        f"{''.join(labels)}</svg>"
        f'<p class="legend">{"".join(_render_legend(chart, depth_unit))}</p></figure>'
    )


def render_depletion_bar(depletion_mm: float | None, refill_at_mm: float | None) -> str:
    """Render the water that remains as a bar, with a mark at the refill point."""
    refill_percent = 30  # the position of the mark
    fill = ""
    if depletion_mm is not None and refill_at_mm:
        percent = max(100 - (100 - refill_percent) * depletion_mm / refill_at_mm, 2)
        fill = f'<rect class="fill" width="{percent:.1f}%" height="100%"/>'
    return (
        '<svg class="bar" aria-hidden="true"><rect class="track" width="100%" height="100%"/>'
        f'{fill}<rect class="mark" x="{refill_percent}%" width="2" height="100%"/></svg>'
    )


def _get_series_class(index: int) -> str:
    return f"series-{index % _COLOUR_COUNT}"


def _get_threshold_class(name: str) -> str:
    return name.replace(" ", "-")


def _select_value_ticks(scale: _PlotScale) -> list[tuple[float, str]]:
    minimum, maximum = sorted((scale.bottom, scale.top))
    min_step = (maximum - minimum) / _MAX_TICK_COUNT
    magnitude = 10 ** floor(log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    decimals = max(0, -floor(log10(step) + 1e-9))
    multiples = range(ceil(minimum / step), floor(maximum / step) + 1)
    return [(scale.get_y(n * step), f"{n * step:.{decimals}f}") for n in multiples]


def _select_day_ticks(chart: Chart, scale: _PlotScale, timezone: tzinfo) -> list[tuple[float, str]]:
    """Return the position and label of local midnights: daily, weekly or monthly."""
    day_count = scale.hour_span // HOURS_PER_DAY
    start = datetime.fromtimestamp(chart.start_hour * SECONDS_PER_HOUR, timezone)
    ticks = []
    for offset in range(1, day_count + 2):
        day = start.replace(hour=0, minute=0) + timedelta(days=offset)
        if day_count <= 12:
            label = f"{day:%a}"
        elif day_count <= 60:
            label = f"{day.day} {day:%b}" if day.weekday() == 0 else ""
        else:
            label = f"{day:%b}" if day.day == 1 else ""
        if label and (x := scale.get_x(day.timestamp() / SECONDS_PER_HOUR)) <= _SIZE:
            ticks.append((x, label))
    return ticks


def _draw_grid(
    chart: Chart,
    scale: _PlotScale,
    value_ticks: list[tuple[float, str]],
    day_ticks: list[tuple[float, str]],
) -> Iterator[str]:
    current_x = scale.get_x(chart.current_hour)
    yield f'<path class="future" d="M{current_x},0H{_SIZE}V{_SIZE}H{current_x}z"/>'
    lines = [f"M0,{y}H{_SIZE}" for y, _ in value_ticks] + [f"M{x},0V{_SIZE}" for x, _ in day_ticks]
    yield f'<path class="grid" d="{"".join(lines)}"/>'
    for name, level in _collect_thresholds(chart):
        y = scale.get_y(float(chart.unit.convert_values(level)))
        yield f'<path class="threshold {_get_threshold_class(name)}" d="M0,{y}H{_SIZE}"/>'


def _collect_thresholds(chart: Chart) -> list[tuple[str, float]]:
    return sorted({threshold for series in chart.series for threshold in series.thresholds.items()})


def _draw_water_bars(chart: Chart, scale: _PlotScale) -> Iterator[str]:
    """Stack rain and irrigation downward from the top edge, as in a hydrograph."""
    if not chart.water:
        return
    hourly_mm = np.nan_to_num(np.array(list(chart.water.values())))
    bin_hours = ceil(hourly_mm.shape[1] / _MAX_BAR_COUNT)
    bin_starts = np.arange(0, hourly_mm.shape[1], bin_hours)
    binned_mm = np.add.reduceat(hourly_mm, bin_starts, axis=1)
    lengths = binned_mm * _MAX_BAR_LENGTH / max(binned_mm.sum(axis=0).max(), _MIN_BAR_SCALE_MM)
    offsets = lengths.cumsum(axis=0) - lengths
    for row, kind in enumerate(chart.water):
        bars = [
            f"M{scale.get_x(chart.start_hour + bin_starts[index] + (bin_hours - 1) / 2)},"
            f"{offsets[row, index]:.0f}v{max(lengths[row, index], 5):.0f}"
            for index in np.flatnonzero(binned_mm[row]).tolist()
        ]
        if bars:
            yield f'<path class="{kind}" d="{"".join(bars)}"/>'


def _draw_series(chart: Chart, series: Series, scale: _PlotScale, css_class: str) -> Iterator[str]:
    if forecast := series.forecast:
        p10, p50, p90 = forecast.bands
        hours = forecast.origin + 1 + np.arange(len(p50))
        outline = scale.format_points([hours, hours[::-1]], [p90, p10[::-1]])
        yield f'<polygon class="band {css_class}" points="{outline}"/>'
        yield f'<polyline class="median {css_class}" points="{scale.format_points(hours, p50)}"/>'
    bin_hours = ceil(len(series.observed) / _MAX_POINT_COUNT)
    indices, values = _average_bins(series.observed.astype(np.float64), bin_hours)
    is_gap = np.diff(indices) > max(_MAX_CONNECTED_GAP_HOURS, 2 * bin_hours)
    for segment in np.split(np.arange(len(indices)), np.flatnonzero(is_gap) + 1):
        repeated = np.r_[segment[:1], segment]  # the repeated point draws a single value as a dot
        points = scale.format_points(chart.start_hour + indices[repeated], values[repeated])
        yield f'<polyline class="observed {css_class}" points="{points}"/>'


def _average_bins(values: Doubles, bin_size: int) -> tuple[Doubles, Doubles]:
    """Return the mean index and the mean value of each bin that has a finite value."""
    indices = np.flatnonzero(np.isfinite(values))
    bins = indices // bin_size
    counts = np.bincount(bins)
    index_sums, value_sums = np.bincount(bins, indices), np.bincount(bins, values[indices])
    is_used = counts > 0
    return index_sums[is_used] / counts[is_used], value_sums[is_used] / counts[is_used]


def _render_legend(chart: Chart, depth_unit: DisplayUnit) -> Iterator[str]:
    entries = []
    if len(chart.series) > 1 or chart.water:
        entries += [(_get_series_class(index), s.label) for index, s in enumerate(chart.series)]
    if any(series.forecast for series in chart.series):
        entries.append(("band series-0", "forecast, 80% interval"))
    levels_by_name: dict[str, list[str]] = {}
    for name, level in _collect_thresholds(chart):
        levels_by_name.setdefault(name, []).append(chart.unit.format_number(level))
    for name, levels in levels_by_name.items():
        entries.append((f"threshold {_get_threshold_class(name)}", f"{name} {', '.join(levels)}"))
    for kind, hourly_mm in chart.water.items():
        if (total_mm := float(np.nansum(hourly_mm))) > 0:
            entries.append((kind, f"{kind} {depth_unit.format_value(total_mm)}"))
    for css_class, label in entries:
        yield f'<span class="{css_class}">{escape(label)}</span>'
