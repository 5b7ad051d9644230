"""`fieldcast-edge backup`: save the configuration, models and history in a zip file."""

import argparse
import time
from pathlib import Path

from fieldcast_edge.cli import options
from fieldcast_edge.gateway.backup import create_backup


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE.zip", help="default: fieldcast-DATE-TIME.zip"
    )


def run(args: argparse.Namespace) -> int:
    """Write the backup and list its members."""
    output_path = args.output or Path(time.strftime("fieldcast-%Y%m%d-%H%M%S.zip"))
    members = create_backup(options.load_config(args), options.get_config_path(args), output_path)
    print(f"{output_path}: {output_path.stat().st_size / 1e6:.1f} MB, with {', '.join(members)}")
    return 0
