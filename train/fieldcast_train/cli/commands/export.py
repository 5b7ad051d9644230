"""`fieldcast export`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.cli.read_options import add_read_options, parse_key_value_options
from fieldcast_train.options import ReadOptions

if TYPE_CHECKING:
    from fieldcast_export.exporting import ExportResult

_KERAS_SUFFIXES = {".keras", ".h5", ".hdf5"}


@add_read_options
def run_command(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...|MODEL", description="Run directories, or one .keras or .h5 file."
        ),
    ],
    output_directory: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", description="Directory for the model files."),
    ],
    options: ReadOptions,
    quantize: Annotated[
        Literal["float32", "float16", "dynamic", "int8"] | None,
        typer.Option(
            description="Use this mode or fail. Default: the first of dynamic, float16 and float32 "
            "that keeps the error within 1% of the Keras model's."
        ),
    ] = None,
    model_format: Annotated[
        Literal["tflite", "onnx"] | None,
        typer.Option("--format", description="Write only this format."),
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", description="Data to verify a Keras file on. Repeatable."),
    ] = None,
    task: Annotated[
        Literal["table", "moisture", "irradiance"] | None,
        typer.Option(description="What the Keras model predicts. Default: table."),
    ] = None,
    scaler: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="The inputs' scikit-learn scaler."),
    ] = None,
    target_scaler: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="The numeric targets' scikit-learn scaler."),
    ] = None,
    inputs: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...", description="The model's inputs in order. Default: the scaler's."
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", description="A predicted column. Repeat in output order."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B,...", description="The class order. Default: sorted."),
    ] = None,
    model_unit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=UNIT",
            description="The unit that the model was trained in, as in air_temperature=degF. "
            "Repeatable.",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(description="A table model's file name and MQTT topic level.")
    ] = None,
) -> None:
    """Write runs, or your own Keras model, as verified, quantized .tflite and .onnx files.

    The options from --data onwards apply only to a Keras file.
    """
    from rich.console import Console
    from rich.text import Text

    is_keras_file = any(
        path.suffix.lower() in _KERAS_SUFFIXES and not path.is_dir() for path in sources
    )
    if is_keras_file:
        if len(sources) > 1:
            raise FieldcastError("Export one Keras file at a time, without run directories.")
        if not data:
            raise FieldcastError(
                f"Pass --data with rows that {sources[0]} can be checked and verified on."
            )
        class_lists = parse_key_value_options(classes, str.partition, "--classes", "soil=dry,wet")
        units = parse_key_value_options(model_unit, str.rpartition, "--model-unit", "rain=in")
        from fieldcast_train.importing.exporting import export_keras

        export_files = partial(
            export_keras,
            sources[0],
            data,
            output_directory,
            task=task or "table",
            scaler=scaler,
            target_scaler=target_scaler,
            inputs=_split_list(inputs) if inputs else None,
            target=target or (),
            classes={column: _split_list(text) for column, text in class_lists.items()},
            model_units=units,
            name=name,
            options=options,
            say=typer.echo,
        )
    else:
        keras_options = (
            data,
            task,
            scaler,
            target_scaler,
            inputs,
            target,
            classes,
            model_unit,
            name,
        )
        if any(keras_options) or options != ReadOptions():
            raise FieldcastError(
                f"{sources[0]} is not a .keras or .h5 file, so only --quantize and --format apply."
            )
        from fieldcast_export.exporting import export

        export_files = partial(export, sources, output_directory)
    with Console(stderr=True).status("") as status:
        results = export_files(
            quantize=quantize,
            formats=(model_format,) if model_format else ("tflite", "onnx"),
            on_step=lambda step: status.update(Text(step)),
        )
    _print_results(results, "--data" if is_keras_file else "the run's verification data")


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _print_results(results: list[ExportResult], scored_data: str) -> None:
    path_width = max(len(str(result.path)) for result in results)
    for result in results:
        scores = ", ".join(
            f"{comparison.output}: {comparison}" if len(result.errors) > 1 else str(comparison)
            for comparison in result.errors
        )
        typer.echo(
            f"{result.path!s:{path_width}}  {result.mode:7}  {result.size / 1000:6.1f} kB  "
            f"{result.seconds_per_call * 1000:6.3f} ms per call  {scores}"
        )
        for note in result.notes:
            typer.echo(f"  {note}")
    typer.echo(f"Scores are on {scored_data}, with the change from the Keras model in parentheses.")
    for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
        typer.echo(f"warning: {warning}", err=True)
