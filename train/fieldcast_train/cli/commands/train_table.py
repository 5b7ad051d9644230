"""`fieldcast train table`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldcast_train.cli import options


def run_command(
    file: Annotated[
        Path,
        typer.Argument(exists=True, dir_okay=False, description="A CSV, xlsx or Parquet file."),
    ],
    target: Annotated[
        list[str], typer.Option(metavar="COLUMN", description="A column to predict. Repeatable.")
    ],
    output: options.RunDirectory,
    split: Annotated[
        Literal["time", "random"] | None,
        typer.Option(
            description="How to select test rows. Default: time, if there is a date column."
        ),
    ] = None,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    date_order: options.DateOrderOption = None,
    tune: options.Tune = 0,
    epochs: options.Epochs = None,
    name: options.Name = "table",
    seed: options.Seed = 0,
) -> None:
    """Train a model that predicts numeric or categorical columns from the other columns."""
    from fieldcast_train.tables.train import train_table

    result = train_table(
        file,
        target,
        output,
        split=split,
        categorical=categorical or (),
        ignore=ignore or (),
        date_order=date_order,
        tune=tune,
        epochs=epochs,
        name=name,
        seed=seed,
        say=typer.echo,
    )
    typer.echo(result)
