"""The `fieldcast-edge` entry point. It imports only the module of the selected command."""

import argparse
import keyword
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from fieldcast_edge import __version__
from fieldcast_edge.errors import FieldcastError

# Each name is a module in `commands` that defines `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "run": "Read sensor messages, and publish forecasts and advice.",
    "check": "Check the configuration, models, clock and brokers.",
    "status": "Show each station's health and each zone's advice.",
    "serve": "Serve the dashboard and metrics, and send alerts.",
    "report": "Write a water report as CSV or HTML.",
    "test-alert": "Send a test alert to the configured URLs.",
    "listen": "Discover the devices on the broker, and print their configuration.",
    "decode": "Decode one device message from standard input.",
    "replay": "Run recorded messages or an hourly table through the gateway, offline.",
    "history": "Export the stored history as CSV.",
    "import": "Import an hourly table into the history.",
    "mark": "Record a probe reinstallation or a period of bad data.",
    "delete": "Delete stations and their history.",
    "install": "Verify a model file and activate it.",
    "rollback": "Reactivate the previous model.",
    "backup": "Save the configuration, models and history in one file.",
    "restore": "Restore a backup on a new gateway.",
    "pause": "Suspend irrigation advice for a zone.",
    "resume": "Resume irrigation advice for a zone.",
    "watered": "Record manual irrigation.",
}

_EXIT_INTERRUPTED = 130  # 128 + SIGINT


class _FixedWidthParser(argparse.ArgumentParser):
    """Avoids the terminal size query, which imports shutil and 1 MiB of compression modules."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=partial(argparse.HelpFormatter, width=80), **options)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. `arguments` defaults to `sys.argv[1:]`."""
    # Set before NumPy is imported. The arrays are too small to gain from OpenBLAS threads, each
    # of which allocates a buffer.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    parser = _FixedWidthParser(prog="fieldcast-edge", description="The fieldcast gateway.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            command = _import_command(name)
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(arguments)
    try:
        return int(args.run(args))
    except (FieldcastError, OSError) as error:
        print(f"error: {_escape_control_characters(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def _escape_control_characters(text: str) -> str:
    """Make text that is quoted from an input file safe to print on a terminal."""
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in text
    )


def _import_command(name: str) -> ModuleType:
    module_name = f"{name}_" if keyword.iskeyword(name) else name.replace("-", "_")
    return import_module(f"fieldcast_edge.cli.commands.{module_name}")
