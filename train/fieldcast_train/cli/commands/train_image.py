"""`fieldcast train image`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fieldcast_train.cli import options
from fieldcast_train.images.kernels import start_tensorflow


def run_command(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="DIR|ZIP",
            exists=True,
            description="JPEG or PNG files, in one directory per class.",
        ),
    ],
    output: options.RunDirectory,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="CSV",
            exists=True,
            description="File names and classes, instead of class directories.",
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", description="The label column, or the name of the model's output."
        ),
    ] = None,
    model: Annotated[
        Literal["small", "published"],
        typer.Option(description="The architecture: 126,000 parameters, or 1.2 million."),
    ] = "small",
    size: Annotated[
        int | None,
        typer.Option(
            ge=16,
            le=256,
            description="Input width and height. Default: the images' size, up to 64.",
        ),
    ] = None,
    epochs: options.Epochs = None,
    name: options.Name = "image",
    seed: options.Seed = 0,
) -> None:
    """Train an image classifier, from class directories or a table of labels."""
    start_tensorflow()
    from fieldcast_train.images.train import train_image

    result = train_image(
        source,
        output,
        labels=labels,
        target=target,
        model=model,
        size=size,
        epochs=epochs,
        name=name,
        seed=seed,
        say=typer.echo,
    )
    typer.echo(result)
