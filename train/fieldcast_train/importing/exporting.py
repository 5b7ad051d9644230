"""Export a user's Keras model, with its scalers inside, as verified model files."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import Quantization
from fieldcast_export.converters.protocol import ModelFormat
from fieldcast_export.exporting import ExportResult, export
from fieldcast_export.run_directory import LearningCurves, write_run
from fieldcast_train.files.paths import PathArguments
from fieldcast_train.importing.forecaster import import_forecaster
from fieldcast_train.importing.models import ModelArgument, load_keras_model
from fieldcast_train.importing.scalers import ScalerArgument, load_scaler
from fieldcast_train.importing.table import import_table_model
from fieldcast_train.options import ReadOptions


def export_keras(
    model: ModelArgument,
    data: PathArguments | pd.DataFrame,
    output: Path | str,
    *,
    task: str = "table",
    scaler: ScalerArgument | None = None,
    target_scaler: ScalerArgument | None = None,
    inputs: Sequence[str] | None = None,
    target: str | Sequence[str] = (),
    classes: Mapping[str, Sequence[str]] | None = None,
    model_units: Mapping[str, str] | None = None,
    name: str | None = None,
    quantize: Quantization | None = None,
    formats: Sequence[ModelFormat] = ("tflite", "onnx"),
    options: ReadOptions | None = None,
    say: Callable[[str], object] = lambda line: None,
    on_step: Callable[[str], object] = lambda step: None,
) -> list[ExportResult]:
    """Write `model` and its scalers to the directory `output` as <name>.tflite and <name>.onnx.

    Args:
        model: A Sequential or functional model, or its .keras or .h5 file.
        data: Files or a DataFrame with the inputs and targets, to check and verify the model on.
        task: "table", "moisture" or "irradiance".
        scaler: The scikit-learn scaler of the inputs, or its joblib or pickle file.
        target_scaler: The same for the numeric targets.
        inputs: The model's columns in order. The default is the scaler's `feature_names_in_`.
        target: For a table model, the predicted columns in the order of its outputs.
        classes: For a class target, its classes in the model's order. The default is sorted.
        model_units: The unit that the model was trained in, by input or target name.
        name: For a table model, its file name and MQTT topic level. The default is "table".
        quantize, formats, on_step: As for `fieldcast_export.exporting.export`.
        options: How to read `data`.
        say: Called with each progress message.

    Raises:
        FieldcastError: The model, the scalers and the data do not fit together, or a file fails
            verification. No file is replaced.
    """
    if task != "table" and task not in FORECAST_TASKS:
        raise FieldcastError(f"--task {task}: use table, {' or '.join(FORECAST_TASKS)}.")
    targets = [target] if isinstance(target, str) else target
    if task in FORECAST_TASKS and (classes or name not in (None, task)):
        raise FieldcastError(f"--classes and --name are for table models, not for --task {task}.")
    input_scaler = None if scaler is None else load_scaler(scaler, "--scaler")
    output_scaler = None if target_scaler is None else load_scaler(target_scaler, "--target-scaler")
    keras_model = load_keras_model(model)

    with tempfile.TemporaryDirectory() as directory:
        if task in FORECAST_TASKS:
            if isinstance(data, pd.DataFrame):
                data.to_csv(
                    Path(directory, "data.csv"), index=isinstance(data.index, pd.DatetimeIndex)
                )
                data = Path(directory, "data.csv")
            run = import_forecaster(
                keras_model,
                data,
                task=FORECAST_TASKS[task],
                scaler=input_scaler,
                target_scaler=output_scaler,
                inputs=inputs,
                targets=targets,
                model_units=model_units or {},
                options=options or ReadOptions(),
                log_line=say,
            )
        else:
            run = import_table_model(
                keras_model,
                data,
                name=name or "table",
                scaler=input_scaler,
                target_scaler=output_scaler,
                inputs=inputs,
                targets=targets,
                classes=classes or {},
                model_units=model_units or {},
                options=options or ReadOptions(),
                log_line=say,
            )
        run_directory = Path(directory, "run")
        write_run(
            run_directory,
            run.network,
            run.manifest,
            calibration=run.examples.features,
            held_out=run.examples,
            curves=LearningCurves(),
        )
        results = export([run_directory], output, quantize, formats, on_step)
    return [replace(result, warnings=[*run.warnings, *result.warnings]) for result in results]
