"""`fieldcast-edge history`: export hourly values, raw readings or the advice log as CSV."""

import argparse
import sys
from pathlib import Path
from typing import TextIO

from fieldcast_edge.cli import options
from fieldcast_edge.cli.history_csv import write_hourly_csv, write_raw_csv
from fieldcast_edge.core.util.atomic_write import replace_atomically
from fieldcast_edge.gateway.state import GatewayState, open_read_only
from fieldcast_edge.services.advice.repository import write_log_csv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.csv", help="default: standard output"
    )
    content = parser.add_mutually_exclusive_group()
    content.add_argument("--raw", action="store_true", help="each stored value, not aggregated")
    content.add_argument("--advice", action="store_true", help="the log of advice and runs")
    parser.add_argument(
        "--station",
        action="append",
        type=options.parse_name,
        metavar="NAME",
        help="only this station; repeatable",
    )


def run(args: argparse.Namespace) -> int:
    """Write the CSV to --output or to standard output."""
    with open_read_only(options.load_config(args)) as state:
        if args.output is None:
            _write_csv(state, sys.stdout, args)
            return 0
        with (
            replace_atomically(args.output) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            row_count = _write_csv(state, file, args)
    print(f"{args.output}: {row_count:,} rows")
    return 0


def _write_csv(state: GatewayState, file: TextIO, args: argparse.Namespace) -> int:
    if args.advice:
        return write_log_csv(state.records, file)
    if args.raw:
        return write_raw_csv(state, file, args.station)
    return write_hourly_csv(state, file, args.station)
