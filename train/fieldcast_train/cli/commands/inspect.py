"""The `fieldcast inspect` command."""

from pathlib import Path
from typing import Annotated

import typer

from fieldcast_train.cli.read_options import FilesArgument, add_read_options
from fieldcast_train.options import ReadOptions


@add_read_options
def run_command(
    files: FilesArgument,
    options: ReadOptions,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the hourly table to this CSV.")
    ] = None,
) -> None:
    """Show how files are read: columns, units, step, time zone, gaps and rejected values."""
    from fieldcast_train.files.inspection import inspect

    inspect(files, options, output, typer.echo)
