"""The Jinja environment of the dashboard and of the printable report."""

from datetime import tzinfo
from functools import cache, partial
from typing import Any

import jinja2

from fieldcast_edge import __version__
from fieldcast_edge.monitoring import formatting, svg_chart
from fieldcast_edge.monitoring.display_units import DisplayUnits
from fieldcast_edge.monitoring.html_page import read_stylesheet
from fieldcast_edge.monitoring.water_report import WaterReport


def render_template(name: str, timezone: tzinfo, units: DisplayUnits, **context: Any) -> str:
    """Render a file of templates/. Variables are escaped, and an undefined one raises an error."""
    return (
        _create_environment()
        .get_template(name)
        .render(
            units=units,
            format_time=partial(formatting.format_local_time, timezone=timezone),
            render_chart=partial(svg_chart.render_chart, timezone=timezone, depth_unit=units.depth),
            **context,
        )
    )


def render_report_file(report: WaterReport, timezone: tzinfo, units: DisplayUnits) -> str:
    """Render the water report as a self-contained HTML document."""
    return render_template(
        "report_file.html", timezone, units, report=report, stylesheet=read_stylesheet()
    )


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fieldcast_edge.monitoring"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        formatting=formatting,
        render_depletion_bar=svg_chart.render_depletion_bar,
        version=__version__,
    )
    return environment
