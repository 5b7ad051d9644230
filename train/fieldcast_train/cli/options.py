"""Typer options that several commands share. This module imports nothing heavy."""

from pathlib import Path
from typing import Annotated, Literal

import typer

RunDirectory = Annotated[
    Path,
    typer.Option(
        "--output", "-o", metavar="RUN", file_okay=False, description="The run directory to write."
    ),
]
Epochs = Annotated[
    int | None, typer.Option(ge=1, metavar="N", description="The maximum number of epochs.")
]
Name = Annotated[
    str, typer.Option(description="The model's file name, and its level in MQTT topics.")
]
Seed = Annotated[int, typer.Option(ge=0, le=2**31 - 2, metavar="N", description="The random seed.")]
Tune = Annotated[
    int,
    typer.Option(
        ge=0, metavar="N", description="Run N trials of a resumable hyperparameter search."
    ),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", description="Exclude a column. Repeatable.")
]
Categorical = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", description="Treat a numeric column as categories. Repeatable."),
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(description="The field order of dates such as 01/02/24."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", description="A .tflite or .onnx file.")]
CompareModel = Annotated[
    Path | None,
    typer.Option(
        "--compare",
        metavar="MODEL",
        description="The model that would run otherwise. A forecaster's default is the starter.",
    ),
]
Horizon = Annotated[
    int | None,
    typer.Option(ge=1, metavar="HOURS", description="Hours ahead. Irradiance allows up to 48."),
]
WeatherFile = Annotated[
    Path | None,
    typer.Option(
        "--weather", metavar="CSV", description="Replay archived forecasts as the weather feed."
    ),
]
KnownWater = Annotated[
    bool,
    typer.Option(
        "--known-water", description="Give the model the rain and irrigation that followed."
    ),
]
