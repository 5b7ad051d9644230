"""Options and checks shared by the commands that need the `web` extra."""

import argparse
from importlib.util import find_spec
from pathlib import Path

from fieldcast_edge.cli import options
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.alert_delivery import DEFAULT_FILE_NAME


def require_web_extra(*module_names: str) -> None:
    """Raise FieldcastError unless all of these modules are installed."""
    if missing_names := [name for name in module_names if find_spec(name) is None]:
        raise FieldcastError(f"This needs {', '.join(missing_names)}. Install fieldcast[web].")


def add_units_option(parser: argparse.ArgumentParser) -> None:
    """Add --units, a key of `UNITS_BY_SYSTEM`."""
    parser.add_argument(
        "--units", choices=("metric", "us"), default="metric", help="default: metric"
    )


def add_alerts_option(parser: argparse.ArgumentParser) -> None:
    """Add --alerts-file."""
    parser.add_argument(
        "--alerts-file",
        type=Path,
        metavar="FILE",
        help=f"one Apprise URL per line; default: {DEFAULT_FILE_NAME} beside gateway.toml",
    )


def get_config_directory(args: argparse.Namespace) -> Path:
    """Return the directory of gateway.toml, or the working directory if there is none."""
    config_path = options.get_config_path(args)
    return config_path.parent if config_path else Path()


def get_alerts_path(args: argparse.Namespace) -> Path:
    """Return the file of alert URLs. Only the default file may be missing."""
    if args.alerts_file is None:
        return get_config_directory(args) / DEFAULT_FILE_NAME
    if not args.alerts_file.exists():
        raise FieldcastError(f"--alerts-file {args.alerts_file}: no such file.")
    return Path(args.alerts_file)
