"""`fieldcast-edge report`: write each zone's water totals for a period as CSV or HTML."""

import argparse
import io
import time
from pathlib import Path

from fieldcast_edge.cli import options, web_options
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.monitoring import water_report
from fieldcast_edge.monitoring.display_units import UNITS_BY_SYSTEM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    parser.add_argument(
        "--from",
        dest="first_day",
        metavar="DATE",
        help=f"first day, at the site; default: the last {water_report.DEFAULT_PERIOD_DAYS} days",
    )
    parser.add_argument("--to", dest="last_day", metavar="DATE", help="last day; default: today")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="an .html or .csv file"
    )
    web_options.add_units_option(parser)


def run(args: argparse.Namespace) -> int:
    """Build the report, and write it in the format that the output's suffix selects."""
    suffix, units = args.output.suffix.lower(), UNITS_BY_SYSTEM[args.units]
    if suffix not in (".html", ".csv"):
        raise FieldcastError(f"--output {args.output}: the name must end in .html or .csv.")
    config = options.load_config(args)
    if not config.zones:
        raise FieldcastError("No zones are configured. Name the gateway.toml with --config.")
    timezone = load_timezone(config.site.timezone, "site.timezone")
    with open_read_only(config) as state:
        # A replayed state directory can hold times after the present.
        stations = state.history.stations.values()
        now = max([time.time(), *(station.metadata.last_received_time for station in stations)])
        period = water_report.parse_period(args.first_day, args.last_day, now, timezone)
        report = water_report.build_report(state, period)
    if suffix == ".csv":
        buffer = io.StringIO()
        water_report.write_report_csv(report, units, buffer)
        content = buffer.getvalue()
    else:
        web_options.require_web_extra("jinja2")
        from fieldcast_edge.monitoring.templating import render_report_file

        content = render_report_file(report, timezone, units)
    write_atomically(args.output, content.encode())
    print(f"Wrote the report for {period.first_day} to {period.last_day} to {args.output}.")
    return 0
