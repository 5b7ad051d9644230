"""fieldcast-edge replay"""

import argparse
import logging
import sys
from datetime import datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from fieldcast_edge import table_csv
from fieldcast_edge.cli import options
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fieldcast_edge.daemon.log_rate_limit import configure_logging
from fieldcast_edge.daemon.replay_stream import replay_stream
from fieldcast_edge.daemon.replay_table import TableSummary, ZoneSummary, replay_table
from fieldcast_edge.errors import FieldcastError

_TIME_FORMAT = "%Y-%m-%d %H:%M"
_OPEN_LOOP_NOTE = (
    "The recorded soil did not receive this water, so runs repeat while it stays dry, and the "
    "totals\ncan exceed what the zone would really use. The response checks were off."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `replay` to `parser`."""
    options.add_config_options(parser)
    parser.add_argument(
        "--table",
        type=Path,
        metavar="hourly.csv",
        help="replay an hourly table instead of standard input, and summarize each zone's advice",
    )
    parser.epilog = (
        'Each input line is JSON such as {"time": "2027-05-01T10:00:00Z", "topic": "...", '
        '"payload": "..."}, as `listen --record` writes. No broker is contacted, and the state is '
        "temporary unless --state is given."
    )


def run(args: argparse.Namespace) -> int:
    """Replay standard input or `args.table`, and return the exit status."""
    configure_logging(logging.WARNING, "%(levelname)s %(message)s")
    config = options.load_config(args)  # reports a mistake before any input is read
    if args.table is not None:
        summary = replay_table(config, table_csv.read(args.table), args.state)
        print(_format_summary(summary, ZoneInfo(config.site.timezone)))
    elif sys.stdin.isatty():
        raise FieldcastError(
            "replay reads standard input. Run `fieldcast-edge replay < input.jsonl`, "
            "or pass --table hourly.csv."
        )
    else:
        replay_stream(lambda: options.load_config(args), sys.stdin.buffer, sys.stdout, args.state)
    return 0


def _format_summary(summary: TableSummary, timezone: tzinfo) -> str:
    start, end = (
        datetime.fromtimestamp(time, timezone) for time in (summary.start_time, summary.end_time)
    )
    days = (summary.end_time - summary.start_time) / SECONDS_PER_DAY
    sections = [
        f"Replayed {days:.1f} days, {start:{_TIME_FORMAT}} to {end:{_TIME_FORMAT}} ({timezone}).",
        *(_format_zone(name, zone, timezone) for name, zone in summary.zones.items()),
        _OPEN_LOOP_NOTE,
    ]
    return "\n\n".join(sections)


def _format_zone(name: str, zone: ZoneSummary, timezone: tzinfo) -> str:
    runs = zone.runs.values()
    totals = [
        "1 run" if len(runs) == 1 else f"{len(runs)} runs",
        f"{sum(run.mm for run in runs):.1f} mm",
        f"{sum(run.seconds for run in runs) / SECONDS_PER_HOUR:.1f} h of watering",
    ]
    if litres := sum(run.litres or 0 for run in runs):
        totals.append(f"{litres:,.0f} litres")
    lines = [f"{name}: {', '.join(totals)}"]
    total_seconds = sum(zone.seconds_by_outcome.values())
    for (action, cause), seconds in sorted(zone.seconds_by_outcome.items(), key=lambda x: -x[1]):
        if seconds:
            lines.append(f"  {seconds / total_seconds:6.1%} of the time: {action} ({cause})")
            if action == "unknown" and (reason := zone.first_reasons.get((action, cause))):
                lines.append(f"         first: {reason}")
    if runs:
        lines += ["", f"  {'advised':16}  minutes      mm  depletion mm"]
    for run in runs:
        time = datetime.fromisoformat(run.issued).astimezone(timezone)
        minutes, depletion_mm = run.seconds / SECONDS_PER_MINUTE, run.depletion_mm or 0
        lines.append(
            f"  {time:{_TIME_FORMAT}}  {minutes:7.0f}  {run.mm:6.1f}  {depletion_mm:12.1f}"
        )
    return "\n".join(lines)
