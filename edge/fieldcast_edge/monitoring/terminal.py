"""Rendering of the overview as text, 80 columns wide except for the station table."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from textwrap import fill

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.payloads import sanitize_text
from fieldcast_edge.monitoring import formatting
from fieldcast_edge.monitoring.charts import Chart
from fieldcast_edge.monitoring.overview import Overview, get_task_health
from fieldcast_edge.monitoring.status_charts import ChartsByZone

_LINE_WIDTH = 80
_BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"  # indexed by height in eighths of a row
_CHART_ROWS = 5
_HOURS_PER_COLUMN = 4
_TABLE_HEADER = ["station", "last reading", "battery", "forecast", "status", "model", "live skill"]


def render_text(overview: Overview, charts: ChartsByZone, timezone: tzinfo) -> str:
    """Render the overview. Control characters in text from devices are removed."""
    lines = [formatting.format_title(overview, timezone)]
    lines += [_wrap_text(text) for text in formatting.format_gateway_summary(overview)]
    lines += ["", formatting.NO_PROBLEMS_TEXT if overview.ok else "Needs attention:"]
    problems = overview.problem_details
    for problem in problems[: formatting.MAX_LISTED_PROBLEMS]:
        marker = "  ! " if problem.severity == "error" else "  ? "
        lines += [_wrap_text(problem.summary, marker), _wrap_text(problem.remedy, "    ")]
    if (omitted_count := len(problems) - formatting.MAX_LISTED_PROBLEMS) > 0:
        lines.append(f"  And {omitted_count:,} more, which --json lists.")
    for zone, advice in overview.zones.items():
        lines += ["", f"Zone {zone}: {formatting.format_action(advice)}"]
        lines += [_wrap_text(reason) for reason in formatting.format_reasons(advice)]
        lines += _render_charts(charts.get(zone, []), timezone)
    if unzoned_charts := charts.get(None):
        lines += ["", "Probes in no zone", *_render_charts(unzoned_charts, timezone)]
    if overview.stations:
        lines += ["", *_render_station_table(overview)]
    return "\n".join(line.rstrip() for line in lines)


def _wrap_text(text: str, prefix: str = "  ") -> str:
    return fill(
        sanitize_text(text), _LINE_WIDTH, initial_indent=prefix, subsequent_indent=" " * len(prefix)
    )


def _render_charts(charts: Sequence[Chart], timezone: tzinfo) -> Iterator[str]:
    for chart in charts:
        for series in chart.series:
            if series.forecast:
                summary = formatting.format_forecast_summary(series.forecast, chart.unit)
                yield from ("", _wrap_text(f"{series.label}: {summary}"))
                yield from _render_series(replace(chart, series=[series]), timezone)


def _render_series(chart: Chart, timezone: tzinfo) -> Iterator[str]:
    """Yield bars of the observed moisture and the p50 of a chart's only series."""
    (series,), unit = chart.series, chart.unit
    bottom, top = chart.compute_axis_range()
    rows_per_unit = _CHART_ROWS / (top - bottom)
    future = np.full(MOISTURE.horizon, np.nan)
    if forecast := series.forecast:
        remaining = forecast.bands[1, max(chart.current_hour - forecast.origin, 0) :]
        future[: len(remaining)] = remaining
    values = unit.convert_values(np.concatenate([series.observed, future]))
    with warnings.catch_warnings(action="ignore"):  # nanmean warns about an all-NaN column
        columns = np.nanmean(values.reshape(-1, _HOURS_PER_COLUMN), axis=1)
    heights = np.nan_to_num((columns - bottom) * rows_per_unit)
    threshold_labels: defaultdict[int, list[str]] = defaultdict(list)
    for name, level in series.thresholds.items():
        row = int((unit.convert_values(level) - bottom) * rows_per_unit)
        threshold_labels[row].append(f"{name} {unit.format_number(level)}")
    axis_decimals = max(unit.decimals - 1, 0)
    axis_labels = {_CHART_ROWS - 1: f"{top:.{axis_decimals}f}", 0: f"{bottom:.{axis_decimals}f}"}
    current_column = len(series.observed) // _HOURS_PER_COLUMN

    for row in reversed(range(_CHART_ROWS)):
        eighths = (8 * (heights - row)).round().clip(0, 8).astype(int)
        bars = "".join(_BAR_CHARACTERS[height] for height in eighths)
        if threshold_labels[row]:
            bars = bars.replace(" ", "┄")
        plot = f"{bars[:current_column]}│{bars[current_column:]}"
        yield f"  {axis_labels.get(row, ''):>4} {plot} {', '.join(threshold_labels[row])}"
    start_label = f"-{len(series.observed) // HOURS_PER_DAY} days"
    end_label = f"+{len(future) // HOURS_PER_DAY} days"
    current_time = datetime.fromtimestamp(chart.current_hour * SECONDS_PER_HOUR, timezone)
    current_label = f"{current_time:%d %b %H:%M}".rjust(current_column + 6 - len(start_label))
    middle_width = len(columns) + 1 - len(start_label) - len(end_label)
    yield f"       {start_label}{current_label:{middle_width}}{end_label}"


def _render_station_table(overview: Overview) -> Iterator[str]:
    """Yield one row per station and task, and a line with each station's rejection counts."""
    rows = [_TABLE_HEADER]
    rejection_lines = {}  # by the index of the row that they follow
    for name, station in overview.stations.items():
        battery = sanitize_text(station.battery or "")
        station_cells = [name, formatting.format_last_received(station), battery]
        task_rows = [
            [task, health.status, health.model, formatting.format_skill(health)]
            for task, health in get_task_health(station).items()
        ]
        for task_cells in task_rows or [["", "", "", ""]]:
            rows.append(station_cells + task_cells)
            station_cells = ["", "", ""]
        if station.rejected:
            rejections = formatting.format_rejections(station.rejected)
            rejection_lines[len(rows) - 1] = f"  rejected {rejections}"
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for index, row in enumerate(rows):
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        if index in rejection_lines:
            yield rejection_lines[index]
