"""`fieldcast-edge check`: validate the configuration, models, clock and brokers."""

import argparse
import logging

from fieldcast_edge.cli import options
from fieldcast_edge.cli.checks import CheckResult, run_checks

_LEVEL_COLUMN_WIDTH = 9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    options.add_broker_option(parser)
    parser.add_argument("--offline", action="store_true", help="do not connect to the brokers")


def run(args: argparse.Namespace) -> int:
    """Print each result, and return 1 if any is an error."""
    config, config_path = options.load_config(args), options.get_config_path(args)
    _print_result(CheckResult("ok", str(config_path or "no gateway.toml: using the defaults")))
    exit_status = 0
    logging.disable()  # every problem that would be logged is also a result
    try:
        for result in run_checks(config, check_brokers=not args.offline):
            _print_result(result)
            if result.level == "error":
                exit_status = 1
    finally:
        logging.disable(logging.NOTSET)
    return exit_status


def _print_result(result: CheckResult) -> None:
    message = result.message.replace("\n", "\n" + " " * _LEVEL_COLUMN_WIDTH)
    print(result.level.ljust(_LEVEL_COLUMN_WIDTH) + message, flush=True)
