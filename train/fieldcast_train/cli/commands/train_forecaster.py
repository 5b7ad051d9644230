"""`fieldcast train moisture` and `fieldcast train irradiance`."""

from collections.abc import Callable
from typing import Annotated, Literal

import typer

from fieldcast_edge.core.tasks import ForecastTask
from fieldcast_train.cli.options import CompareModel, Epochs, RunDirectory, Seed, Tune
from fieldcast_train.cli.read_options import FilesArgument, add_read_options
from fieldcast_train.options import ReadOptions

# The keys of `builder.TRUNKS`, repeated here because that module imports TensorFlow.
ArchitectureName = Literal["residual", "mlp", "lstm", "bilstm", "gru", "patchtst"]


def make_command(task: ForecastTask) -> Callable[..., None]:
    """Return the Typer command that trains a forecaster for `task`."""

    @add_read_options
    def run_command(
        files: FilesArgument,
        options: ReadOptions,
        output: RunDirectory,
        until: Annotated[
            str | None, typer.Option(metavar="DATE", description="Exclude data from this date on.")
        ] = None,
        model: Annotated[
            ArchitectureName,
            typer.Option(
                description="The architecture. The default is fine-tuned from the starter."
            ),
        ] = "residual",
        tune: Tune = 0,
        epochs: Epochs = None,
        seed: Seed = 0,
        compare: CompareModel = None,
    ) -> None:
        from fieldcast_train.forecasting.training import train_forecaster

        train_forecaster(
            task.name,
            files,
            output,
            until=until,
            model=model,
            tune=tune,
            epochs=epochs,
            seed=seed,
            compare=compare,
            options=options,
            say=typer.echo,
        )
        typer.echo(f"Wrote {output}, with report.html. `fieldcast export` makes its model files.")

    quantity = task.quantity.key.replace("_", " ")
    run_command.__doc__ = f"Forecast {quantity} for {task.horizon} hours."
    return run_command
