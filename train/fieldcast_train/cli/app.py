"""The `fieldcast` command: its table of subcommands, and its error handling."""

import sys
from collections.abc import Callable, Mapping
from typing import Annotated

import typer

from fieldcast_edge import __version__
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.cli.commands import (
    demo,
    evaluate,
    export,
    fetch,
    inspect,
    predict,
    train_forecaster,
    train_image,
    train_table,
    train_yield,
)

type CommandTable = Mapping[str, Callable[..., None]]

_COMMANDS: CommandTable = {
    "demo": demo.run_command,
    "inspect": inspect.run_command,
    "export": export.run_command,
    "predict": predict.run_command,
    "evaluate": evaluate.run_command,
}
_TRAIN_COMMANDS: CommandTable = {
    **{name: train_forecaster.make_command(task) for name, task in FORECAST_TASKS.items()},
    "table": train_table.run_command,
    "yield": train_yield.run_command,
    "image": train_image.run_command,
}
_FETCH_COMMANDS: CommandTable = {
    "uscrn": fetch.run_uscrn_command,
    "pvgis": fetch.run_pvgis_command,
    "open-meteo": fetch.run_open_meteo_command,
}


def build_app() -> typer.Typer:
    """Return the Typer application with all subcommands."""
    app = _build_group(
        "Train forecasters on a field's history, and export them for a gateway.", _COMMANDS
    )
    app.callback()(_accept_global_options)
    train_group = _build_group("Fit a model, and write a run directory.", _TRAIN_COMMANDS)
    app.add_typer(train_group, name="train")
    fetch_group = _build_group("Download public history for a site.", _FETCH_COMMANDS)
    app.add_typer(fetch_group, name="fetch")
    return app


def main() -> None:
    """Run the command in `sys.argv`. Input and file errors exit with status 1 and no traceback."""
    try:
        build_app()()
    except FieldcastError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        reason = f"{error.filename}: {error.strerror}" if error.filename else error
        sys.exit(f"error: {reason}")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"fieldcast {__version__}")
        raise typer.Exit


def _accept_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            description="Show the version and exit.",
        ),
    ] = False,
) -> None:
    pass


def _build_group(help_text: str, commands: CommandTable) -> typer.Typer:
    group = typer.Typer(
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, command in commands.items():
        group.command(name)(command)
    return group
