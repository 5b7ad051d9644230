"""`fieldcast predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fieldcast_train.cli.options import Horizon, KnownWater, ModelFile, WeatherFile
from fieldcast_train.cli.read_options import FilesArgument, add_read_options
from fieldcast_train.options import ReadOptions


@add_read_options
def run_command(
    model: ModelFile,
    files: FilesArgument,
    options: ReadOptions,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", description="The CSV file to write.")
    ],
    since: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            description="The first origin, in UTC. Earlier rows are history.",
        ),
    ] = None,
    horizon: Horizon = None,
    known_water: KnownWater = False,
    weather: WeatherFile = None,
    live: Annotated[
        bool,
        typer.Option(
            "--live", description="Apply the gateway's probe checks, calibration and fallback."
        ),
    ] = False,
    what_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT=CHANGE", description="For yield: temperature=+2, or rain=-20%."
        ),
    ] = None,
) -> None:
    """Run a model on files. A forecaster is backtested from every hour, as on the gateway."""
    from fieldcast_train.predicting import predict

    predict(
        model,
        files,
        output,
        since=since,
        horizon=horizon,
        known_water=known_water,
        weather=weather,
        live=live,
        what_if=what_if or (),
        options=options,
        say=partial(typer.echo, err=True),  # stdout stays free for `-o /dev/stdout`
    )
