"""`fieldcast-edge status`: show station health and zone advice as text, JSON or HTML."""

import argparse
import sys
import time
from pathlib import Path

from msgspec import json

from fieldcast_edge.cli import options
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.monitoring.html_page import render_html
from fieldcast_edge.monitoring.overview import collect_overview, omit_shared_irradiance
from fieldcast_edge.monitoring.status_charts import MAX_UNZONED_CHARTS, build_status_charts
from fieldcast_edge.monitoring.terminal import render_text
from fieldcast_edge.services.weather.stage import WeatherStage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write a page with charts")
    parser.add_argument(
        "--only", action="append", metavar="NAME", help="only this zone or station; repeatable"
    )


def run(args: argparse.Namespace) -> int:
    """Print the overview, and write the HTML page if requested."""
    config = options.load_config(args)
    timezone = load_timezone(config.site.timezone, "site.timezone")
    with open_read_only(config) as state:
        state.engine.set_stage(WeatherStage(config, state.records))
        now, charts = time.time(), {}
        overview = collect_overview(state, now, args.only or ())
        summary = omit_shared_irradiance(overview, state)
        if args.html or not args.json:
            max_unzoned = None if args.only else MAX_UNZONED_CHARTS
            charts = build_status_charts(state, overview, now, max_unzoned)
    if args.html:
        write_atomically(args.html, render_html(summary, charts, timezone).encode())
    text = json.encode(overview).decode() if args.json else render_text(summary, charts, timezone)
    sys.stdout.buffer.write(f"{text}\n".encode())
    return 0
