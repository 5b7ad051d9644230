"""`fieldcast-edge rollback`: swap a model with its previous version."""

import argparse
from pathlib import Path

from fieldcast_edge.cli import options
from fieldcast_edge.gateway.model_registry import roll_back_model
from fieldcast_edge.storage.request_spool import request_sync


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("task", metavar="TASK", help="moisture, irradiance, or a model's name")
    options.add_config_options(parser)
    options.add_station_option(parser)


def run(args: argparse.Namespace) -> int:
    """Reactivate the previous model, and ask a running daemon to load it."""
    config = options.load_config(args)
    directory = options.get_model_directory(config, args.station)
    model = roll_back_model(args.task, directory, config.gateway.runtime)
    request_sync(Path(config.gateway.state))
    restored = model.manifest.id if model else "its state before the first install"
    print(f"{args.task} is rolled back to {restored}. Roll back again to undo this.")
    return 0
