"""Rendering of the overview as a self-contained HTML page, for `status --html`.

It has the dashboard's charts and stylesheet, but uses no templates, so that it works without the
`web` extra.
"""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from html import escape
from importlib.resources import files

from fieldcast_edge.gateway.health import StationHealth
from fieldcast_edge.monitoring import formatting
from fieldcast_edge.monitoring.charts import Chart
from fieldcast_edge.monitoring.display_units import METRIC
from fieldcast_edge.monitoring.overview import Overview, get_task_health
from fieldcast_edge.monitoring.status_charts import ChartsByZone
from fieldcast_edge.monitoring.svg_chart import render_chart, render_depletion_bar
from fieldcast_edge.services.advice.payload import Advice


def read_stylesheet() -> str:
    """Return the stylesheet of all HTML output."""
    return files("fieldcast_edge.monitoring").joinpath("static/style.css").read_text("utf-8")


def render_html(overview: Overview, charts: ChartsByZone, timezone: tzinfo) -> str:
    """Render a complete HTML document, without scripts or external resources."""
    title = escape(formatting.format_title(overview, timezone))
    body = "\n".join(_render_body(overview, charts, timezone))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{read_stylesheet()}</style>
</head>
<body>
<main>
<h1>{title}</h1>
{body}
</main>
</body>
</html>
"""


def _render_element(tag: str, text: str, css_class: str = "") -> str:
    """Escape `text` and wrap it in an element. All variable text must use this function."""
    return f'<{tag} class="{escape(css_class)}">{escape(text)}</{tag}>'


def _render_body(overview: Overview, charts: ChartsByZone, timezone: tzinfo) -> Iterator[str]:
    if overview.ok:
        yield _render_element("p", formatting.NO_PROBLEMS_TEXT, "card problem ok")
    for problem in overview.problem_details[: formatting.MAX_LISTED_PROBLEMS]:
        summary = _render_element("summary", problem.summary)
        remedy = _render_element("p", problem.remedy)
        yield f'<details class="card problem {problem.severity}">{summary}{remedy}</details>'
    if (omitted_count := len(overview.problem_details) - formatting.MAX_LISTED_PROBLEMS) > 0:
        yield _render_element("p", f"And {omitted_count:,} more problems.")
    if overview.zones:
        yield _render_element("p", "Select a zone to see its reason and chart.", "muted")
    for name, advice in overview.zones.items():
        yield from _render_zone(name, advice, charts.get(name, []), timezone)
    if unzoned_charts := charts.get(None):
        yield '<h2>Probes in no zone</h2><section class="card">'
        yield from _render_charts(unzoned_charts, timezone)
        yield "</section>"
    if overview.stations:
        yield "<h2>Stations</h2>"
    for station in overview.stations.values():
        yield from _render_station(station)
    for text in formatting.format_gateway_summary(overview):
        yield _render_element("p", text, "muted")


def _render_zone(
    name: str, advice: Advice | None, charts: Sequence[Chart], timezone: tzinfo
) -> Iterator[str]:
    yield f'<details class="card"><summary class="zone {formatting.classify_zone(advice)}">'
    yield _render_element("b", name)
    action_class = advice.action if advice else "unknown"
    yield _render_element("span", formatting.format_action(advice), f"badge {action_class}")
    yield render_depletion_bar(advice.depletion_mm, advice.refill_at_mm) if advice else ""
    yield _render_element("span", formatting.format_depletion(advice), "muted")
    yield "</summary>"
    yield from (_render_element("p", reason) for reason in formatting.format_reasons(advice))
    yield from _render_charts(charts, timezone)
    yield "</details>"


def _render_charts(charts: Sequence[Chart], timezone: tzinfo) -> Iterator[str]:
    for chart in charts:
        yield render_chart(chart, timezone, METRIC.depth)
        for series in chart.series:
            if series.forecast:
                summary = formatting.format_forecast_summary(series.forecast, chart.unit)
                yield _render_element("p", f"{series.label}: {summary}", "muted")


def _render_station(station: StationHealth) -> Iterator[str]:
    details = f"last reading: {formatting.format_last_received(station)}"
    if station.battery:
        details += f", battery {station.battery}"
    name = _render_element("b", station.station)
    yield f'<details class="card"><summary>{name} {_render_element("span", details, "muted")}'
    yield "</summary>"
    for task, health in get_task_health(station).items():
        badge = _render_element("span", health.status.replace("_", " "), f"badge {health.status}")
        yield f"<p>{task} {badge} {_render_element('span', health.reason)}</p>"
        yield _render_element("p", f"{health.model}: {formatting.format_skill(health)}", "muted")
    if station.rejected:
        yield _render_element("p", f"Rejected {formatting.format_rejections(station.rejected)}")
    yield "</details>"
