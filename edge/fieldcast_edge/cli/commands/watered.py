"""`fieldcast-edge watered`: record manual irrigation, so that it is not advised again."""

import argparse
import time

from fieldcast_edge.cli import options
from fieldcast_edge.cli.zone_requests import MAX_TIME_OFFSET_SECONDS, get_zone, submit_zone_request
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.advice.requests import WateredRequest, compute_valve_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("zone", type=options.parse_name)
    amount = parser.add_mutually_exclusive_group(required=True)
    amount.add_argument("--mm", type=float, help="depth applied to the wetted area")
    amount.add_argument("--minutes", type=float, help="run time of the zone's valve")
    amount.add_argument("--litres", type=float, help="volume applied to the zone; needs area_m2")
    parser.add_argument(
        "--at", metavar="TIME", default="now", help="when it ended, in site time (default: now)"
    )
    options.add_config_options(parser, positional=False)


def run(args: argparse.Namespace) -> int:
    """Validate the amount and time, and submit them to the daemon."""
    config = options.load_config(args)
    zone = get_zone(config, args.zone)
    seconds = compute_valve_seconds(zone, mm=args.mm, minutes=args.minutes, litres=args.litres)
    depth_mm = zone.seconds_to_mm(seconds)
    end_time, now = options.parse_site_time(args.at, config, "--at"), time.time()
    if not now - MAX_TIME_OFFSET_SECONDS < end_time <= now:
        raise FieldcastError(f"--at {args.at} is not within the past year.")
    submit_zone_request(
        config,
        WateredRequest(zone=args.zone, time=end_time, seconds=seconds),
        f"Logged {depth_mm:.1f} mm on {args.zone} at {format_timestamp(end_time)}.",
    )
    return 0
