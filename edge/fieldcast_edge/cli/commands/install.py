"""`fieldcast-edge install`: verify a model file and activate it."""

import argparse
from pathlib import Path

from fieldcast_edge.cli import options
from fieldcast_edge.gateway.model_registry import install_model
from fieldcast_edge.storage.request_spool import request_sync


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .tflite or .onnx file")
    options.add_config_options(parser)
    options.add_station_option(parser)


def run(args: argparse.Namespace) -> int:
    """Install the model, and ask a running daemon to load it."""
    config = options.load_config(args)
    directory = options.get_model_directory(config, args.station)
    model = install_model(args.model, directory, config.gateway.runtime)
    is_active = request_sync(Path(config.gateway.state))
    print(
        f"{model.manifest.id} passed its check in {model.runtime}, and is installed in {directory}."
    )
    print("The daemon is using it." if is_active else "The daemon will use it.")
    return 0
