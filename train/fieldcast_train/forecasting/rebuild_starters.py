"""Pretrain and export the starter models in this checkout.

Usage: python -m fieldcast_train.forecasting.rebuild_starters STATIONS_DIRECTORY
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from keras_tuner import HyperParameters
from msgspec.structs import replace

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.tasks import FORECAST_TASKS, IRRADIANCE, MOISTURE
from fieldcast_edge.forecaster import model as edge_model
from fieldcast_edge.runtime.manifest import TrainingInfo
from fieldcast_export.exporting import export
from fieldcast_export.run_directory import HeldOutSet, write_run
from fieldcast_train.files import read
from fieldcast_train.fitting.loop import FitConfig, compute_pinball_loss, fit_model, set_random_seed
from fieldcast_train.forecasting.data.examples import collect_examples, generate_training_examples
from fieldcast_train.forecasting.data.selection import select_training_histories
from fieldcast_train.forecasting.data.series import TrainingSeries
from fieldcast_train.forecasting.evaluation.training_period import (
    PRETRAINING_SITES_PATH,
    STARTER_NETWORK,
)
from fieldcast_train.forecasting.hours import format_date
from fieldcast_train.forecasting.models.builder import ModelBuilder
from fieldcast_train.forecasting.models.manifest import build_manifest
from fieldcast_train.forecasting.pretraining.held_out_years import TEST_YEARS
from fieldcast_train.forecasting.pretraining.sampler import sample_pretraining_series
from fieldcast_train.forecasting.starter_weights import (
    STARTER_DIRECTORY,
    StarterWeights,
    save_starter,
)
from fieldcast_train.options import parse_hour_option

_EXAMPLE_COUNTS = {MOISTURE.name: 600_000, IRRADIANCE.name: 400_000}
_WEIGHT_DECAYS = {MOISTURE.name: 0.1, IRRADIANCE.name: 0.25}
_VERIFICATION_EXAMPLE_COUNT = 10_000
_FIT_CONFIG = FitConfig(
    epochs=3,
    batch_size=256,
    learning_rate=8e-3,
    optimizer="adamw",
    clip_norm=1.0,
    schedule="one_cycle",
    jit=True,
)


def exclude_test_years(histories: Sequence[Hourly]) -> list[Hourly]:
    """Truncate each benchmark station's history at the start of its test year."""

    def truncate(history: Hourly) -> Hourly:
        end = parse_hour_option(f"{TEST_YEARS[history.station]}-01-01", "the test year")
        return replace(history, values=history.values[:, : max(end - history.start, 0)])

    return [
        truncate(history) if history.station in TEST_YEARS else history for history in histories
    ]


def pretrain_starter(
    task: str, histories: Sequence[Hourly], run_directory: Path, weights_directory: Path
) -> None:
    """Train the default architecture from random weights.

    Args:
        run_directory: Receives the run, for export.
        weights_directory: Receives `<task>.npz`, for fine-tuning.
    """
    builder, rng = ModelBuilder(task), np.random.default_rng(0)
    features = builder.features
    histories = select_training_histories(histories, features.quantity, None, print)
    stations = [TrainingSeries.from_history(history, features.quantity) for history in histories]
    segments = sample_pretraining_series(stations, features, rng)
    chunks = generate_training_examples(segments, features, rng, dropout_rate=1.0)
    training = collect_examples(chunks, _EXAMPLE_COUNTS[task])
    verification = collect_examples(chunks, _VERIFICATION_EXAMPLE_COUNT)

    # No public station measures wind, but users' stations do. A constant input therefore gets a
    # scale of 1 and zero weights, so that fine-tuning can still learn to use it.
    scaler = builder.fit_scalers(training.inputs)["summary"]
    is_varying = np.array(scaler.scale) != 0
    scalers = {"summary": replace(scaler, scale=tuple(scale or 1.0 for scale in scaler.scale))}
    set_random_seed(0)
    network = builder.build_network(scalers, HyperParameters())
    kernel = network.core.get_layer("first").kernel
    kernel.assign(kernel.numpy() * is_varying[:, None])
    config = replace(_FIT_CONFIG, weight_decay=_WEIGHT_DECAYS[task])
    model = network.build_full_model()
    curves = fit_model(model, compute_pinball_loss, training, None, config, label=task)

    save_starter(task, StarterWeights(scalers, network.core.get_weights()), weights_directory)
    manifest = build_manifest(builder, histories, scalers=scalers, example_count=len(training))
    write_run(
        run_directory,
        network,
        replace(manifest, training=replace(manifest.training, network=STARTER_NETWORK)),
        calibration=verification.inputs,
        held_out=HeldOutSet(verification.inputs, {edge_model.BANDS_OUTPUT: verification.targets}),
        curves=curves,
    )


def write_pretraining_sites(histories: Sequence[Hourly], path: Path) -> None:
    """Record each station's coordinates and period, so that evaluation can exclude them."""
    sites = [
        TrainingInfo(
            start=format_date(history.start),
            end=format_date(history.end - 1),
            stations=(history.station,),
            latitude=float(history.latitude),
            longitude=float(history.longitude),
        )
        for history in histories
    ]
    path.write_bytes(msgspec.json.format(msgspec.json.encode(sites)) + b"\n")


def main() -> None:
    """Replace the starter weights in this package and the starter model files in fieldcast_edge."""
    parser = argparse.ArgumentParser(description="Rebuild the starter models in this checkout.")
    parser.add_argument("stations", type=Path, help="a directory of hourly tables")
    parser.add_argument("--task", choices=FORECAST_TASKS, help="rebuild only this starter")
    arguments = parser.parse_args()
    tasks = [arguments.task] if arguments.task else list(FORECAST_TASKS)
    histories = exclude_test_years(read(arguments.stations))
    write_pretraining_sites(histories, PRETRAINING_SITES_PATH)
    with tempfile.TemporaryDirectory() as scratch_directory:
        run_directories = {task: Path(scratch_directory, task) for task in tasks}
        for task, run_directory in run_directories.items():
            pretrain_starter(task, histories, run_directory, STARTER_DIRECTORY)
        for result in export(
            list(run_directories.values()), edge_model.STARTER_DIRECTORY, "dynamic"
        ):
            print(f"{result.path}  {result.size / 1000:.0f} kB  {result.errors[0]}")


if __name__ == "__main__":
    main()
