"""`fieldcast-edge resume`: end a zone's pause, and close any run whose end was not reported."""

import argparse

from fieldcast_edge.cli import options
from fieldcast_edge.cli.zone_requests import get_zone, submit_zone_request
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.advice.requests import ResumeRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("zone", type=options.parse_name)
    options.add_config_options(parser, positional=False)


def run(args: argparse.Namespace) -> int:
    """Submit the request to the daemon."""
    config = options.load_config(args)
    if get_zone(config, args.zone).paused:
        raise FieldcastError(f"gateway.toml has paused = true for {args.zone}. Remove that line.")
    submit_zone_request(config, ResumeRequest(zone=args.zone), f"{args.zone} is resumed.")
    return 0
