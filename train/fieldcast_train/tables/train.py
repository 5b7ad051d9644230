"""Train a table model and write its run directory."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import pandas as pd
from keras_tuner import HyperParameters

from fieldcast_edge.answers.preprocessing import ENCODER_VERSION
from fieldcast_edge.answers.table import NumericFeature, TableEncoder
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.manifest import InputSpec, Manifest, ScalerParameters, TrainingInfo
from fieldcast_export.network import Network
from fieldcast_export.run_directory import HeldOutSet, LearningCurves, write_run
from fieldcast_train.files.parsing.frames import check_model_name
from fieldcast_train.fitting.loop import set_random_seed
from fieldcast_train.fitting.splits import DataSplit, split_by_time, split_randomly
from fieldcast_train.fitting.tuning import search_hyperparameters
from fieldcast_train.options import DateOrder
from fieldcast_train.report import charts, target_scores
from fieldcast_train.report.page import Section, write_page
from fieldcast_train.report.target_scores import TrainingResult
from fieldcast_train.tables.dataset import (
    TableDataset,
    fit_encoding,
    infer_standard_unit,
    read_dataset,
)
from fieldcast_train.tables.evaluate import build_sections, compare_with_baselines
from fieldcast_train.tables.linear import FeatureScaling, TableBaselines, fit_linear
from fieldcast_train.tables.network import TableTrainer

_VALIDATION_FRACTION = 0.16
_MIN_TRAINING_VALUES = 5  # per target


def train_table(
    file: Path | str,
    targets: Sequence[str],
    run: Path | str,
    *,
    split: Literal["time", "random"] | None = None,
    categorical: Collection[str] = (),
    ignore: Collection[str] = (),
    date_order: DateOrder | None = None,
    tune: int = 0,
    epochs: int | None = None,
    name: str = "table",
    seed: int = 0,
    say: Callable[[str], object] = lambda line: None,
) -> TrainingResult:
    """Fit one model that predicts all `targets` from the other columns of `file`.

    Args:
        run: The run directory to write.
        split: How the 20% of test rows are selected. The default is "time" (the latest rows) if
            there is a date column, and "random" otherwise.
        categorical: Numeric columns to treat as class labels.
        ignore: Columns to exclude from the inputs.
        date_order: The order of ambiguous dates such as 01/02/24.
        tune: The number of hyperparameter trials.
        epochs: The maximum number of epochs.
        name: The model's file name and MQTT topic level.
        say: Called with each progress message.

    Raises:
        FieldcastError: The file is unreadable, or has too few rows or no usable input.
    """
    check_model_name(name)
    path, run_directory = Path(file), Path(run)
    dataset = read_dataset(path, targets, categorical, ignore, date_order)
    days = _get_split_days(dataset, split, path)
    rows = _split_rows(dataset, days, seed, path)
    encoder, encoder_notes = fit_encoding(dataset, rows.non_test, path, days)
    split_method = "randomly" if days is None else f'by time on "{dataset.date_columns[0]}"'
    notes = [
        f"{len(dataset.line_numbers):,} rows and {len(encoder.features)} inputs, split "
        f"{split_method}: {len(rows.training):,} training, {len(rows.validation):,} validation and "
        f"{len(rows.test):,} test rows.",
        *dataset.notes,
        *encoder_notes,
    ]
    for note in notes:
        say(note)

    features, _ = encoder.encode(dataset.inputs, len(dataset.line_numbers))
    scaling = FeatureScaling.fit(encoder, features[rows.non_test])
    network, baselines, curves = _fit_network(
        dataset, features, scaling, rows, run_directory, trials=tune, epochs=epochs, seed=seed
    )

    held_out = HeldOutSet(
        features[rows.test],
        {
            target: values[rows.test].astype(np.float32)
            for target, values in dataset.targets.items()
        },
    )
    results = compare_with_baselines(
        dataset.outputs, baselines, held_out, network.predict(held_out.features)
    )
    manifest = Manifest(
        task="table",
        name=name,
        shape=features.shape[1:],
        inputs=_build_input_specs(encoder, dataset),
        outputs=dataset.outputs,
        feature_set=ENCODER_VERSION,
        scalers={"features": ScalerParameters(scaling.offset, scaling.scale)},
        training=_describe_training(days, rows),
        scores=tuple(score for result in results for score in result.to_manifest_scores()),
        preprocessing=msgspec.to_builtins(encoder) | msgspec.to_builtins(baselines),
    )
    manifest = write_run(
        run_directory,
        network,
        manifest,
        calibration=features[rows.non_test],
        held_out=held_out,
        curves=curves,
    ).manifest
    test_lines = pd.DataFrame({"line": dataset.line_numbers[rows.test]})
    test_lines.to_csv(run_directory / target_scores.HELD_OUT_FILENAME, index=False)

    checkpoint_note = (
        f"The weights are from epoch {curves.best_epoch}, which had the lowest validation loss."
        if curves.best_epoch
        else "No epoch improved the validation loss, so the result is the linear model."
    )
    verdict = target_scores.decide_verdict(
        results, "held-out rows", is_time_series=days is not None
    )
    sections = [
        *build_sections(results, encoder, network.predict, held_out.features),
        Section("Training", [*notes, checkpoint_note, charts.plot_learning_curves(curves)]),
    ]
    report_path = run_directory / target_scores.REPORT_FILENAME
    write_page(report_path, f"Table model {manifest.id}", verdict, sections)
    scores = target_scores.build_score_table(results)
    return TrainingResult(manifest=manifest, scores=scores, verdict=verdict, report=report_path)


def _get_split_days(dataset: TableDataset, split: str | None, path: Path) -> Doubles | None:
    """Return each row's date in days since 1970 for a time split, or None for a random split."""
    if split == "time" and not dataset.date_columns:
        raise FieldcastError(f"{path}: has no date column for --split time. Use --split random.")
    if split == "random" or not dataset.date_columns:
        return None
    return dataset.inputs[dataset.date_columns[0]]


def _split_rows(dataset: TableDataset, days: Doubles | None, seed: int, path: Path) -> DataSplit:
    """Split the rows, and check that every target has enough values in each subset."""
    if days is None:
        split = split_randomly(np.zeros(len(dataset.line_numbers)), _VALIDATION_FRACTION, seed)
    else:
        # A row without a date may be from any time, so it must not be a test row.
        split = split_by_time(np.nan_to_num(days, nan=np.nanmin(days)), _VALIDATION_FRACTION)
    for name, values in dataset.targets.items():
        training_count, validation_count, test_count = (
            np.count_nonzero(~np.isnan(values[rows])) for rows in split
        )
        if training_count < _MIN_TRAINING_VALUES or not validation_count or not test_count:
            raise FieldcastError(
                f'{path}, column "{name}": has only {training_count} training, {validation_count} '
                f"validation and {test_count} test values. Add rows, or try --split random."
            )
    return split


def _fit_network(
    dataset: TableDataset,
    features: Floats,
    scaling: FeatureScaling,
    split: DataSplit,
    run_directory: Path,
    *,
    trials: int,
    epochs: int | None,
    seed: int,
) -> tuple[Network, TableBaselines, LearningCurves]:
    """Fit the linear models, and then the network to their residuals."""
    scaled_features = scaling(features)
    training_models, final_models = {}, {}
    for output in dataset.outputs:
        training_models[output.name], final_models[output.name] = fit_linear(
            output, scaled_features, dataset.targets[output.name], split.training, split.validation
        )
    trainer = TableTrainer(
        outputs=dataset.outputs,
        scaled_features=scaled_features,
        targets=dataset.targets,
        linear_models=training_models,
        split=split,
    )

    def prepare_trial(hyperparameters: HyperParameters) -> Callable[[], float]:
        core = trainer.build_core(hyperparameters)
        config = trainer.build_fit_config(hyperparameters, epochs, seed)
        return lambda: trainer.fit(core, config, label=None).best_validation_loss

    hyperparameters = HyperParameters()
    if trials:
        cache_key = [scaled_features, dataset.targets, *split]
        hyperparameters = search_hyperparameters(
            prepare_trial, trials, run_directory, cache_key, seed
        )
    set_random_seed(seed)
    core = trainer.build_core(hyperparameters)
    curves = trainer.fit(core, trainer.build_fit_config(hyperparameters, epochs, seed), "Training")
    baselines = TableBaselines(scaling, final_models)
    return trainer.build_network(core, baselines), baselines, curves


def _build_input_specs(encoder: TableEncoder, dataset: TableDataset) -> tuple[InputSpec, ...]:
    """Describe the features, with the unit of each input that is a gateway quantity."""
    specs = []
    for feature in encoder.features:
        first, *others = feature.get_input_specs()
        if isinstance(feature, NumericFeature):
            unit = infer_standard_unit(feature.name, dataset.inputs[feature.name])
            first = InputSpec(first.name, unit)
        specs += [first, *others]
    return tuple(specs)


def _describe_training(days: Doubles | None, split: DataSplit) -> TrainingInfo:
    if days is None:
        return TrainingInfo(network="mlp", examples=len(split.non_test))
    return TrainingInfo(
        network="mlp",
        start=str(np.datetime64(int(np.nanmin(days[split.non_test])), "D")),
        end=str(np.datetime64(int(np.nanmax(days[split.non_test])), "D")),
        examples=len(split.non_test),
    )
