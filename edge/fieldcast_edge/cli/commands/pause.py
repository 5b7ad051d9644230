"""`fieldcast-edge pause`: suspend a zone's irrigation advice, for a period or until `resume`."""

import argparse
import time

from fieldcast_edge.cli import options
from fieldcast_edge.cli.zone_requests import MAX_TIME_OFFSET_SECONDS, get_zone, submit_zone_request
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.advice.requests import PauseRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("zone", type=options.parse_name)
    duration = parser.add_mutually_exclusive_group()
    duration.add_argument("--hours", type=float, help="resume automatically after this many hours")
    duration.add_argument(
        "--until", metavar="TIME", help="resume at this site time, such as 2027-05-01T18:30"
    )
    options.add_config_options(parser, positional=False)


def run(args: argparse.Namespace) -> int:
    """Submit the pause to the daemon."""
    config, now = options.load_config(args), time.time()
    get_zone(config, args.zone)
    if args.hours is None and args.until is None:
        request, end_text = PauseRequest(zone=args.zone), "`fieldcast-edge resume`"
    else:
        if args.until is not None:
            option, until = "--until", options.parse_site_time(args.until, config, "--until")
        else:
            option, until = "--hours", now + args.hours * SECONDS_PER_HOUR
        if not time.time() < until < now + MAX_TIME_OFFSET_SECONDS:
            raise FieldcastError(
                f"{option}: a pause must end within the coming year. "
                "Omit the option to pause indefinitely."
            )
        request, end_text = PauseRequest(zone=args.zone, until=until), format_timestamp(until)
    confirmation = f"{args.zone} is paused until {end_text}. A run in progress is not stopped."
    submit_zone_request(config, request, confirmation)
    return 0
