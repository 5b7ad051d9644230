"""Train a moisture or irradiance forecaster, and write its run directory and report."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from keras_tuner import HyperParameters

from fieldcast_edge.core.hourly import Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_edge.runtime.manifest import TrainingInfo
from fieldcast_export.network import Network
from fieldcast_export.run_directory import HeldOutSet, LearningCurves, TrainingRun, write_run
from fieldcast_train.files import read
from fieldcast_train.files.paths import PathArguments
from fieldcast_train.fitting.tuning import search_hyperparameters
from fieldcast_train.forecasting.data.examples import concatenate_examples
from fieldcast_train.forecasting.data.selection import select_training_histories
from fieldcast_train.forecasting.data.series import TrainingSeries
from fieldcast_train.forecasting.data.time_splits import (
    count_origins,
    count_station_days,
    split_series,
)
from fieldcast_train.forecasting.evaluation.reference import (
    STARTER_LABEL,
    ReferenceForecaster,
    load_reference,
)
from fieldcast_train.forecasting.evaluation.report import format_summary, write_report
from fieldcast_train.forecasting.evaluation.scores import ForecastScores, score_forecasts
from fieldcast_train.forecasting.evaluation.verdict import decide_verdict
from fieldcast_train.forecasting.models.builder import DEFAULT_ARCHITECTURE, ModelBuilder
from fieldcast_train.forecasting.models.calibration import (
    estimate_log_scales,
    measure_coverage_curves,
    scale_bands,
)
from fieldcast_train.forecasting.models.manifest import build_manifest
from fieldcast_train.forecasting.starter_weights import STARTER_DIRECTORY
from fieldcast_train.forecasting.trainer import Trainer
from fieldcast_train.options import ReadOptions, parse_hour_option
from fieldcast_train.report.comparison import Conclusion
from fieldcast_train.report.page import Verdict

_PREDICTION_BATCH_SIZE = 2048


def train_forecaster(
    task: str,
    files: PathArguments,
    output: str | Path,
    *,
    until: str | date | None = None,
    model: str = DEFAULT_ARCHITECTURE,
    tune: int = 0,
    epochs: int | None = None,
    seed: int = 0,
    compare: str | Path | None = None,
    options: ReadOptions | None = None,
    say: Callable[[str], object] = lambda line: None,
) -> TrainingRun:
    """Train a forecaster on station files, and write the run directory `output`.

    Args:
        task: "moisture" or "irradiance".
        until: Exclude data from this date or time on. It is UTC unless it has an offset.
        model: The architecture. The default is fine-tuned from the starter model.
        tune: The number of random search trials, or 0 for the default hyperparameters.
        epochs: The maximum number of epochs.
        compare: The model file that the verdict compares with. The default is the starter.
        say: Called with each line that the command prints. The held-out scores come last.

    Raises:
        FieldcastError: An argument is invalid, or the files have too little usable data.
    """
    builder, run_directory = ModelBuilder(task, model), Path(output)
    if run_directory.exists() and not run_directory.is_dir():
        raise FieldcastError(f"--output {run_directory} is a file. Pass a directory for the run.")
    until_hour = None if until is None else parse_hour_option(until, "--until")
    target, reference = builder.features.quantity, load_reference(task, compare)
    histories = select_training_histories(read(files, options, say), target, until_hour, say)
    return train_on_histories(
        builder,
        histories,
        run_directory,
        tune=tune,
        epochs=epochs,
        seed=seed,
        reference=reference,
        log_line=say,
    )


def train_on_histories(
    builder: ModelBuilder,
    histories: Sequence[Hourly],
    run_directory: Path,
    *,
    tune: int = 0,
    epochs: int | None = None,
    seed: int = 0,
    reference: ReferenceForecaster | None = None,
    starter_directory: Path = STARTER_DIRECTORY,
    log_line: Callable[[str], object] = lambda line: None,
) -> TrainingRun:
    """Fit, calibrate and score a network on a time split, then refit it on all data and save it.

    The scores and the report describe the network before the refit, which has not seen the test
    period. Options are as in `train_forecaster`.

    Args:
        histories: Each with coordinates and at least one reading of the target.
        reference: The model that the verdict compares with. The default is the gateway's starter.
        starter_directory: Contains the `<task>.npz` that the default architecture starts from.
    """
    features = builder.features
    all_series = [TrainingSeries.from_history(history, features.quantity) for history in histories]
    split = split_series(all_series, features)
    run_directory.mkdir(parents=True, exist_ok=True)
    if day_count := _count_inferred_irrigation_days(all_series):
        log_line(
            f"Inferred irrigation on {day_count:,} of the days, from rises in moisture without "
            "rain or logged irrigation."
        )
    trainer = Trainer(
        builder, split.training, epochs=epochs, seed=seed, starter_directory=starter_directory
    )
    validation_cases = trainer.make_held_out_cases(split.validation)
    test_cases = trainer.make_held_out_cases(split.test)
    validation = concatenate_examples(validation_cases)

    def prepare_trial(hp: HyperParameters) -> Callable[[], float]:
        network, config = trainer.initialize_network(hp)
        fit = partial(trainer.fit, network, config, split.training, validation, "Tuning")
        return lambda: fit().best_validation_loss

    hp = HyperParameters()
    if tune:
        dataset_key = [validation.targets, trainer.sample.targets, trainer.config.epochs]
        hp = search_hyperparameters(prepare_trial, tune, run_directory, dataset_key, seed)
    network, config = trainer.initialize_network(hp)
    curves = trainer.fit(network, config, split.training, validation, "Training")

    validation_coverage = measure_coverage_curves(builder, network, validation_cases)
    test_coverage = measure_coverage_curves(builder, network, test_cases)
    log_scales = estimate_log_scales(validation_coverage, count_station_days(split.validation))
    scale_bands(builder, network, log_scales)
    predict = partial(_predict_bands, builder, network)
    horizon = FORECAST_TASKS[builder.task].horizon
    scores = score_forecasts(predict, histories, builder.task, horizon, split.test_start_hours)
    reference = reference or load_reference(builder.task, None)
    reference_source = scores.make_source(reference.forecaster.predict)
    scores = scores.add_alternative(reference.label, reference_source)
    verdict = _decide_training_verdict(scores, builder, curves, reference)
    details = _describe_training(builder, curves)
    write_report(run_directory / "report.html", scores, verdict, builder.task, curves, details)

    day_count = count_station_days(split.validation + split.test)
    network = trainer.refit(hp, split.complete, best_epoch=curves.best_epoch, day_count=day_count)
    log_scales = estimate_log_scales((validation_coverage + test_coverage) / 2, day_count)
    scale_bands(builder, network, log_scales)
    manifest = build_manifest(
        builder,
        histories,
        scalers=trainer.scalers,
        example_count=count_origins(split.complete),
        scores=scores.to_manifest_scores(),
    )
    test = concatenate_examples(test_cases)
    run = write_run(
        run_directory,
        network,
        manifest,
        calibration=trainer.sample.inputs,
        held_out=HeldOutSet(test.inputs, {BANDS_OUTPUT: test.targets}),
        curves=curves,
    )
    log_line(details["Weights"])
    log_line(format_summary(scores, verdict))
    return run


def _predict_bands(builder: ModelBuilder, network: Network, windows: Windows) -> Floats:
    bands = network.predict(builder.features.compute(windows), _PREDICTION_BATCH_SIZE)[BANDS_OUTPUT]
    return bands[:, :, : FORECAST_TASKS[builder.task].horizon]


def _decide_training_verdict(
    scores: ForecastScores,
    builder: ModelBuilder,
    curves: LearningCurves,
    reference: ReferenceForecaster,
) -> Verdict:
    is_fine_tuned = builder.architecture == DEFAULT_ARCHITECTURE
    if is_fine_tuned and not curves.best_epoch and reference.label == STARTER_LABEL:
        return Verdict(
            "No better than the starter: this model has the starter's weights. Only its band width "
            "differs, which the gateway calibrates by itself. Train again with more data.",
            Conclusion.NO_BETTER.tone,
        )
    # The test period was held out from this run, but perhaps not from the starter's pretraining.
    return decide_verdict(
        scores,
        reference.label,
        has_model_seen=scores.overlaps_training(TrainingInfo(network=builder.architecture)),
        has_reference_seen=scores.overlaps_training(reference.forecaster.model.manifest.training),
    )


def _count_inferred_irrigation_days(all_series: Sequence[TrainingSeries]) -> int:
    day_count = 0
    for series in all_series:
        is_inferred = (series.irrigation > 0) & np.isnan(series.history.values[Quantity.IRRIGATION])
        day_count += len(np.unique(np.flatnonzero(is_inferred) // HOURS_PER_DAY))
    return day_count


def _describe_training(builder: ModelBuilder, curves: LearningCurves) -> dict[str, str]:
    """Return the rows of the report's model table."""
    is_fine_tuned = builder.architecture == DEFAULT_ARCHITECTURE
    if curves.best_epoch:
        weights = "The scores are from before the final refit, which includes the held-out days."
    elif is_fine_tuned:
        weights = "Training did not reduce the validation loss, so the starter's weights are kept."
    else:
        weights = "Training did not reduce the validation loss, so the network is untrained."
    suffix = ", fine-tuned from the starter" if is_fine_tuned else ""
    return {"Network": builder.architecture + suffix, "Weights": weights}
