"""`fieldcast-edge mark`: record a probe reinstallation or a period of bad data."""

import argparse
import time

from fieldcast_edge.cli import options
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.clock_monitor import CLOCK_TOLERANCE_SECONDS
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.requests import apply_requests
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.requests import MARK_REQUEST, MarkRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("station", type=options.parse_name, metavar="STATION")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument(
        "--reseated",
        nargs="?",
        const="now",
        metavar="TIME",
        help="the probe was moved or replaced (default: now)",
    )
    action.add_argument("--bad", nargs=2, metavar=("FROM", "TO"), help="a period of invalid data")
    action.add_argument("--clear", action="store_true", help="remove all of the station's marks")
    parser.add_argument(
        "--quantity",
        action="append",
        choices=[*(quantity.key for quantity in HOURLY_QUANTITIES), "all"],
        metavar="NAME",
        help="the quantity that --bad applies to, or all (default: soil_moisture)",
    )
    options.add_config_options(parser, positional=False)
    parser.epilog = (
        "Times look like 2027-05-01T10:00, in the site's time zone unless they have a UTC offset."
    )


def run(args: argparse.Namespace) -> int:
    """Store or clear a mark."""
    config = options.load_config(args)
    with open_read_only(config) as state:
        state.get_station(args.station)  # raises FieldcastError for an unknown station
    if args.reseated:
        mark, effect = _parse_reinstallation(args, config)
    elif args.bad:
        mark, effect = _parse_bad_period(args, config)
    else:
        mark, effect = None, "all marks are cleared"
    if not apply_requests(config, MARK_REQUEST, [MarkRequest(station=args.station, mark=mark)]):
        effect += ", once the daemon can write to its disk"
    print(f"{args.station}: {effect}.")
    return 0


def _parse_reinstallation(args: argparse.Namespace, config: Config) -> tuple[Mark, str]:
    """Return the mark for --reseated, and a description of its effect."""
    start = options.parse_site_time(args.reseated, config, "--reseated")
    if start > time.time() + CLOCK_TOLERANCE_SECONDS:
        raise FieldcastError(f"--reseated {args.reseated} is in the future.")
    effect = f"forecasts ignore moisture from before {format_timestamp(start)}"
    return Mark(station=args.station, start=start), effect


def _parse_bad_period(args: argparse.Namespace, config: Config) -> tuple[Mark, str]:
    """Return the mark for --bad, and a description of its effect."""
    start_text, end_text = args.bad
    start = options.parse_site_time(start_text, config, "--bad")
    end = options.parse_site_time(end_text, config, "--bad", end_of_day=True)
    if end <= start:
        raise FieldcastError(f"--bad: {end_text} is not after {start_text}.")
    keys = args.quantity or [Quantity.SOIL_MOISTURE.key]
    quantities = HOURLY_QUANTITIES if "all" in keys else tuple(QUANTITY_BY_KEY[key] for key in keys)
    period = f"from {format_timestamp(start)} to {format_timestamp(end)}"
    mark = Mark(station=args.station, start=start, end=end, quantities=quantities)
    return mark, f"{', '.join(keys)} {period} is masked"
