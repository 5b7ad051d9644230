"""`fieldcast train yield`."""

from pathlib import Path
from typing import Annotated

import typer

from fieldcast_train.cli import options
from fieldcast_train.cli.read_options import parse_key_value_options


def run_command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            description="Yield, weather, soil and NDVI tables, or their directory.",
        ),
    ],
    output: options.RunDirectory,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            description="regression, ridge, mlp, patchtst, lstm, bilstm, gru, patchtst-published "
            "or all. Repeat to compare models; the best on the validation years is kept. Default: "
            "the first three, and patchtst if there are time series.",
        ),
    ] = None,
    test_from: Annotated[
        int | None,
        typer.Option(
            metavar="YEAR", description="The first test year. Default: test the last four."
        ),
    ] = None,
    all_years: Annotated[
        bool,
        typer.Option("--all-years", description="After scoring, refit including the test years."),
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROLE=HEADER",
            description="The column for yield, region, year, crop, date, sos or eos. Repeatable.",
        ),
    ] = None,
    unit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HEADER=UNIT",
            description="A column's unit: tmax=degF or yield=t/ha. Repeatable.",
        ),
    ] = None,
    season: Annotated[
        str | None,
        typer.Option(metavar="MM-DD:MM-DD", description="The growing season, such as 04-15:10-31."),
    ] = None,
    categorical: options.Categorical = None,
    ignore: options.Ignore = None,
    date_order: options.DateOrderOption = None,
    epochs: options.Epochs = None,
    name: options.Name = "yield",
    seed: options.Seed = 0,
) -> None:
    """Train a crop yield model by region and year, from weather, soil and satellite tables."""
    columns = parse_key_value_options(column, str.partition, "--column", "region=county")
    units = parse_key_value_options(unit, str.rpartition, "--unit", "tmax=degF")
    from fieldcast_train.yields.train import train_yield

    result = train_yield(
        files,
        output,
        model=model or (),
        test_from=test_from,
        all_years=all_years,
        columns=columns,
        units=units,
        season=season,
        categorical=categorical or (),
        ignore=ignore or (),
        date_order=date_order,
        epochs=epochs,
        name=name,
        seed=seed,
        say=typer.echo,
    )
    typer.echo(result)
