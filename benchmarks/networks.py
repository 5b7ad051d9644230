"""Train, export and score every network on one station, and print the table of docs/networks.md.

    python benchmarks/networks.py STATIONS/ny-ithaca.csv WORK [--models lstm gru] [--epochs N]

Runs that are already in WORK are not trained again. Times are CPU time on one thread.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")

import chronos2

from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_export.exporting import export
from fieldcast_train.files import read
from fieldcast_train.forecasting.models.builder import TRUNKS
from fieldcast_train.forecasting.training import train_forecaster

COLUMNS = (
    *("network", "moisture", "known water", "irradiance"),
    *("mode", "kB", "training, s", "LiteRT, ms", "onnxruntime, ms"),
)


def train_network(
    task: str, name: str, station: Path, year: int, work_directory: Path, epochs: int | None
) -> float:
    """Train network `name` unless it exists, and return the CPU seconds that training took."""
    timing_path = work_directory / task / "seconds.txt"
    if not timing_path.exists():
        start = time.process_time()
        train_forecaster(
            task, station, work_directory / task, until=f"{year}-01-01", model=name, epochs=epochs
        )
        timing_path.write_text(str(time.process_time() - start))
    return float(timing_path.read_text())


def measure_forecast_milliseconds(file: Path, history: Hourly) -> float:
    """Return the CPU time of one unbatched forecast, including feature computation."""
    forecaster = Forecaster(runtime.load(file))
    windows = history.windows(chronos2.select_origins(history)[:1])
    forecaster.predict(windows)
    start = time.process_time()
    for _ in range(200):
        forecaster.predict(windows)
    return (time.process_time() - start) / 200 * 1000


def format_loss_ratios(predictors: dict, history: Hourly) -> list[str]:
    """Return the loss relative to Chronos-2 for each case, as table cells."""
    cases = {"moisture": "moisture", "known-water": "moisture", "irradiance": "irradiance"}
    return [
        f"{chronos2.score_forecaster(predictors[task], history, case).ratio:.2f}"
        for case, task in cases.items()
    ]


def print_row(*cells: str) -> None:
    """Print a Markdown row, padded to the number of COLUMNS."""
    print("|", " | ".join([*cells, *[""] * (len(COLUMNS) - len(cells))]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("station", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--models", nargs="+", default=list(TRUNKS), choices=list(TRUNKS))
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()
    [history] = read(args.station)
    year = chronos2.TEST_YEARS[history.station]

    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    print_row("Chronos-2", *["1.00"] * 3)
    persistence_predictors = {
        task: partial(predict_persistence, task=task, horizon=FORECAST_TASKS[task].horizon)
        for task in FORECAST_TASKS
    }
    print_row("persistence", *format_loss_ratios(persistence_predictors, history))
    for name in args.models:
        work_directory = args.work_directory / history.station / name
        seconds = [
            train_network(task, name, args.station, year, work_directory, args.epochs)
            for task in FORECAST_TASKS
        ]
        files = export([work_directory / task for task in FORECAST_TASKS], work_directory)
        tflite_files, onnx_files = files[::2], files[1::2]
        models = {
            file.path.stem: Forecaster(runtime.load(file.path)).predict for file in tflite_files
        }
        print_row(
            f"`{name}`",
            *format_loss_ratios(models, history),
            " / ".join(dict.fromkeys(file.mode for file in tflite_files)),
            " / ".join(f"{file.size / 1000:.0f}" for file in tflite_files),
            " / ".join(f"{value:.0f}" for value in seconds),
            *(
                " / ".join(
                    f"{measure_forecast_milliseconds(file.path, history):.2f}" for file in group
                )
                for group in (tflite_files, onnx_files)
            ),
        )


if __name__ == "__main__":
    main()
