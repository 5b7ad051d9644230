"""`fieldcast evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from fieldcast_train.cli.options import CompareModel, Horizon, KnownWater, ModelFile, WeatherFile
from fieldcast_train.cli.read_options import FilesArgument, add_read_options
from fieldcast_train.options import ReadOptions


@add_read_options
def run_command(
    model: ModelFile,
    files: FilesArgument,
    options: ReadOptions,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            description="By default, a unique name that ends in -report.html.",
        ),
    ] = None,
    compare: CompareModel = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="DATE",
            description="The first origin. By default, the end of training.",
        ),
    ] = None,
    horizon: Horizon = None,
    known_water: KnownWater = False,
    weather: WeatherFile = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="CSV", description="For images: each file's true class.")
    ] = None,
) -> None:
    """Score a model on files against baselines, and write an HTML report."""
    from fieldcast_train.evaluating import evaluate

    evaluate(
        model,
        files,
        output,
        compare=compare,
        since=since,
        horizon=horizon,
        known_water=known_water,
        weather=weather,
        labels=labels,
        options=options,
        say=typer.echo,
    )
