"""The default network's accuracy on the test years, from quantized .tflite files.

    python benchmarks/accuracy.py DATA/stations WORK [trained] [unseen] [robustness] [month]

trained: `fieldcast train` on each test station's earlier years.
unseen: starters that were rebuilt without the station.
robustness: those starters on incomplete inputs, relative to persistence.
month: those starters, fine-tuned on the station's last June alone.

--task limits the tables to one task. Models that are already in WORK are not trained again.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import chronos2
import numpy as np
from chronos2 import TEST_YEARS
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_export.exporting import export
from fieldcast_train.files import read
from fieldcast_train.forecasting.models.builder import ModelBuilder
from fieldcast_train.forecasting.rebuild_starters import exclude_test_years, pretrain_starter
from fieldcast_train.forecasting.training import train_on_histories
from fieldcast_train.options import parse_hour_option

type Stations = dict[str, Hourly]
type Models = dict[str, dict[str, Forecaster]]  # by station, then task

NORTHERNMOST = "se-svartberget"
# Each pair of starters is built without one of these groups.
HELD_OUT_GROUPS = (
    ("ny-ithaca",),
    ("tx-edinburg",),
    ("az-tucson", NORTHERNMOST),
    ("de-schwingbach",),
)
CASES = {"moisture": "moisture", "known-water": "moisture", "irradiance": "irradiance"}


def build_forecasters(
    directory: Path, tasks: Sequence[str], train_model: Callable[[str, Path], object]
) -> dict[str, Forecaster]:
    """Train and export each task into `directory`, reusing existing runs and model files."""
    for task in tasks:
        if not (directory / task / "run.json").exists():
            start = time.process_time()
            train_model(task, directory / task)
            print(f"{directory / task}: {time.process_time() - start:.0f} s of CPU", flush=True)
    files = {task: directory / f"{task}.tflite" for task in tasks}
    if not all(file.exists() for file in files.values()):
        export([directory / task for task in tasks], directory, formats=("tflite",))
    return {task: Forecaster(runtime.load(file)) for task, file in files.items()}


def build_station_models(stations: Stations, work_directory: Path, tasks: Sequence[str]) -> Models:
    """Train a model pair for each test station on its years before the test year."""

    def train_model(name: str, task: str, run_directory: Path) -> None:
        train_on_histories(ModelBuilder(task), exclude_test_years([stations[name]]), run_directory)

    return {
        name: build_forecasters(work_directory / name, tasks, partial(train_model, name))
        for name in TEST_YEARS
    }


def build_unseen_starters(stations: Stations, work_directory: Path, tasks: Sequence[str]) -> Models:
    """Pretrain a starter pair without each of HELD_OUT_GROUPS, and return them by station."""

    def train_model(group: tuple[str, ...], task: str, run_directory: Path) -> None:
        training_histories = [history for name, history in stations.items() if name not in group]
        pretrain_starter(
            task, exclude_test_years(training_histories), run_directory, run_directory.parent
        )

    models: Models = {}
    for group in HELD_OUT_GROUPS:
        models |= dict.fromkeys(
            group,
            build_forecasters(
                _get_starter_directory(work_directory, group[0]), tasks, partial(train_model, group)
            ),
        )
    return models


def build_one_month_models(
    stations: Stations, work_directory: Path, tasks: Sequence[str]
) -> Models:
    """Fine-tune each unseen starter on the June before the station's test year."""

    def train_model(name: str, task: str, run_directory: Path) -> None:
        start = parse_hour_option(f"{TEST_YEARS[name] - 1}-06-01", "June")
        june = replace(
            stations[name], start=start, values=stations[name].get_range(start, start + 720)
        )
        train_on_histories(
            ModelBuilder(task),
            [june],
            run_directory,
            starter_directory=_get_starter_directory(work_directory, name),
        )

    build_unseen_starters(stations, work_directory, tasks)
    return {
        name: build_forecasters(work_directory / f"{name}-june", tasks, partial(train_model, name))
        for name in TEST_YEARS
    }


def _get_starter_directory(work_directory: Path, station: str) -> Path:
    return (
        work_directory
        / f"without-{next(group[0] for group in HELD_OUT_GROUPS if station in group)}"
    )


def print_chronos_table(title: str, models: Models, stations: Stations) -> None:
    """Print each station's loss relative to Chronos-2, and its coverage, as Markdown."""
    print(f"\n| {title} | {' | '.join(TEST_YEARS)} | mean |\n{'|---' * 6}|")
    for case, task in CASES.items():
        if task not in models[next(iter(TEST_YEARS))]:
            continue
        results = [
            chronos2.score_forecaster(models[n][task].predict, stations[n], case)
            for n in TEST_YEARS
        ]
        ratios, coverages = np.array([(result.ratio, result.coverage) for result in results]).T
        pairs = [
            *zip(ratios, coverages, strict=True),
            (_compute_geometric_mean(ratios), coverages.mean()),
        ]
        print(f"| {case} | {' | '.join(f'{r:.3f} ({c:.0%})' for r, c in pairs)} |", flush=True)


def make_mask_function(
    get_mask: Callable[[Quantity], np.ndarray],
) -> Callable[[Windows, Quantity], Windows]:
    """Return a function that sets window values to NaN where `get_mask(target)` is False."""

    def apply_mask(windows: Windows, target: Quantity) -> Windows:
        return replace(
            windows, values=np.where(get_mask(target), windows.values, np.float32(np.nan))
        )

    return apply_mask


def convert_to_index(history: Hourly) -> Hourly:
    """Rescale moisture to a dry-to-wet index, rounded to whole percent."""
    values = history.values.copy()
    moisture = values[Quantity.SOIL_MOISTURE]
    dry, wet = np.nanmin(moisture) - 0.02, np.nanmax(moisture) + 0.02
    values[Quantity.SOIL_MOISTURE] = np.round((moisture - dry) / (wet - dry), 2)
    return replace(history, values=values, is_index=True)


def mirror_to_southern_hemisphere(history: Hourly) -> Hourly:
    """Negate the latitude and shift the history by half a year."""
    return replace(history, start=history.start + 183 * 24, latitude=-history.latitude)


def print_robustness_table(models: Models, stations: Stations) -> None:
    """Print the loss relative to persistence for each kind of incomplete input, as Markdown."""
    hours = np.arange(WINDOW_HOURS)
    is_retained = (np.random.default_rng(0).random(WINDOW_HOURS) > 1 / 3) | (
        hours == WINDOW_HOURS - 1
    )
    mask_functions = {
        "nothing missing": None,
        "the target's sensor alone": make_mask_function(
            lambda target: (np.arange(9) == target)[:, None]
        ),
        "a day of history": make_mask_function(lambda _: hours >= WINDOW_HOURS - 24),
        "one reading": make_mask_function(lambda _: hours == WINDOW_HOURS - 1),
        "a third of the hours missing": make_mask_function(lambda _: is_retained),
    }
    test_samples = [
        (stations[name], chronos2.select_origins(stations[name])) for name in TEST_YEARS
    ]
    rows = {name: (test_samples, mask_function) for name, mask_function in mask_functions.items()}
    rows["an index probe"] = (
        [(convert_to_index(history), origins) for history, origins in test_samples],
        None,
    )
    rows["south of the equator"] = (
        [
            (mirror_to_southern_hemisphere(history), origins + 183 * 24)
            for history, origins in test_samples
        ],
        None,
    )
    northern_history = stations[NORTHERNMOST]
    origins = (
        northern_history.start
        + np.flatnonzero(np.isfinite(northern_history.values[Quantity.SOIL_MOISTURE]))[::13]
    )
    rows["at 64° N"] = [(northern_history, origins)], None

    tasks = list(models[NORTHERNMOST])
    header = " | ".join(f"{task} | worst" for task in tasks)
    print(f"\n| relative to persistence | {header} |\n{'|---' * (1 + 2 * len(tasks))}|")
    for name, (samples, mask_function) in rows.items():
        cells = []
        for task in tasks:
            ratios, coverages = np.array(
                [
                    _score_against_persistence(
                        models[history.station][task], history, origins, mask_function
                    )
                    for history, origins in samples
                ]
            ).T
            cells += [
                f"{_compute_geometric_mean(ratios):.2f} ({coverages.mean():.0%})",
                f"{ratios.max():.2f}",
            ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _score_against_persistence(
    model: Forecaster,
    history: Hourly,
    origins: np.ndarray,
    mask_function: Callable[[Windows, Quantity], Windows] | None,
) -> tuple[float, float]:
    task, windows = model.model.manifest.task, history.windows(origins)
    windows = mask_function(windows, model.quantity) if mask_function else windows
    observed = get_observed_values(history, task, origins, model.horizon)
    bands, baseline = model.predict(windows), predict_persistence(windows, task, model.horizon)
    is_covered = ((bands[:, 0] <= observed) & (observed <= bands[:, 2]))[np.isfinite(observed)]
    return np.nanmean(compute_pinball_loss(bands, observed)) / np.nanmean(
        compute_pinball_loss(baseline, observed)
    ), is_covered.mean()


def _compute_geometric_mean(ratios: np.ndarray) -> float:
    return float(np.exp(np.log(ratios).mean()))


def main() -> None:
    model_builders = {
        "trained": build_station_models,
        "unseen": build_unseen_starters,
        "robustness": build_unseen_starters,
        "month": build_one_month_models,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("tables", nargs="*", choices=model_builders)
    parser.add_argument("--task", choices=FORECAST_TASKS)
    args = parser.parse_args()
    tasks = [args.task] if args.task else list(FORECAST_TASKS)
    stations = {history.station: history for history in read(args.stations)}
    for name in args.tables or model_builders:
        print_table = (
            print_robustness_table if name == "robustness" else partial(print_chronos_table, name)
        )
        print_table(model_builders[name](stations, args.work_directory, tasks), stations)


if __name__ == "__main__":
    main()
