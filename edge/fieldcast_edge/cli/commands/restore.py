"""`fieldcast-edge restore`: restore a backup, keeping the files that it replaces."""

import argparse
from pathlib import Path

from fieldcast_edge import config_file
from fieldcast_edge.cli import options
from fieldcast_edge.gateway.backup import restore_backup
from fieldcast_edge.services.advice.recovery import reconcile_restored_ledgers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("backup", type=Path, metavar="FILE.zip")
    options.add_config_options(parser)


def run(args: argparse.Namespace) -> int:
    """Restore the backup and list the files that changed."""
    config_path = options.get_config_path(args) or config_file.DEFAULT_PATH
    report = restore_backup(
        args.backup,
        config_path,
        lambda path: options.load_config_file(path, args),
        reconcile_restored_ledgers,
    )
    for line in report:
        print(line)
    return 0
