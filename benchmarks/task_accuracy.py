"""The accuracy of table, yield and image models on public data, with default settings.

    python benchmarks/task_accuracy.py DATA [tables] [yield] [networks] [images]

DATA holds tutorial/, yield/ and cactus/, which docs/tables.md, yield.md and images.md describe.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fieldcast_edge.runtime import load
from fieldcast_export.exporting import export
from fieldcast_train.images.evaluate import evaluate_image
from fieldcast_train.tables.train import train_table
from fieldcast_train.yields.train import train_yield

SEEDS = range(10)
PANELS = ("features_maize_US", "maize_ES", "wheat_NL", "yield_df.csv")


def benchmark_tables(data_directory: Path, work_directory: Path) -> None:
    """Print the table models' scores, averaged over random splits."""
    humidity, cars = (
        data_directory / "tutorial/dataset.csv",
        data_directory / "tutorial/auto_clean.csv",
    )
    for file, targets in ((humidity, ["umidade"]), (cars, ["price", "num-of-cylinders"])):
        runs = [work_directory / f"{file.stem}-{seed}" for seed in SEEDS]
        scores = [
            train_table(file, targets, run, split="random", seed=seed).scores
            for seed, run in zip(SEEDS, runs, strict=True)
        ]
        print(f"\n{file.name}, mean of {len(SEEDS)} random splits")
        print(pd.concat(scores).groupby(level=[0, 1], sort=False).mean().to_string())
        if file == humidity:
            errors = [compute_ridge_mse(file, targets[0], run) for run in runs]
            print(f"scikit-learn's RidgeCV on the numeric columns: MSE {np.mean(errors):.2f}")


def compute_ridge_mse(file: Path, target: str, run: Path) -> float:
    """Return the test MSE of a scikit-learn baseline that shares only the split with fieldcast."""
    frame = pd.read_csv(file).select_dtypes("number")
    is_test = frame.index.isin(pd.read_csv(run / "held-out.csv")["line"] - 2)
    observed = frame.pop(target)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 4, 30)))
    predictions = ridge.fit(frame[~is_test], observed[~is_test]).predict(frame[is_test])
    return float(np.mean(np.square(predictions - observed[is_test])))


def benchmark_yield(data_directory: Path, work_directory: Path) -> None:
    """Print the default yield model's scores on each panel."""
    for name in PANELS:
        print(
            f"\n{name}\n{train_yield(data_directory / 'yield' / name, work_directory / name)}",
            flush=True,
        )


def benchmark_yield_networks(data_directory: Path, work_directory: Path) -> None:
    """Print the scores of every yield network."""
    for name, extra_models in (
        (PANELS[1], ["patchtst-published"]),
        (PANELS[0], []),
        (PANELS[3], []),
    ):
        result = train_yield(
            data_directory / "yield" / name,
            work_directory / f"all-{name}",
            model=["all", *extra_models],
        )
        print(f"\n{name}\n{result}", flush=True)


def benchmark_images(data_directory: Path, work_directory: Path) -> None:
    """Print the image model's training time, int8 size and test scores."""
    archive_path, run = data_directory / "cactus/train.zip", work_directory / "cactus"
    command = [
        "train",
        "image",
        archive_path,
        "--labels",
        data_directory / "cactus/train.csv",
        "-o",
        run,
    ]
    start_times = os.times()
    subprocess.run([Path(sys.executable).with_name("fieldcast"), *command], check=True)
    cpu_seconds = sum(os.times()[2:4]) - sum(start_times[2:4])
    print(f"Trained in {cpu_seconds / 60:.1f} minutes of CPU time")
    (file,) = export([run], work_directory, "int8", ["tflite"])
    print(f"{file.path.name}, {file.mode}, {file.size / 1000:.0f} kB")
    print(
        evaluate_image(
            load(file.path), [archive_path], work_directory / "cactus.html", run / "held-out.csv"
        ).scores
    )


def main() -> None:
    benchmarks = {
        "tables": benchmark_tables,
        "yield": benchmark_yield,
        "networks": benchmark_yield_networks,
        "images": benchmark_images,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=list(benchmarks))
    parser.add_argument("--keep", type=Path, help="a directory to keep the runs in")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in args.parts or benchmarks:
            benchmarks[name](args.data, args.keep or Path(temporary_directory))


if __name__ == "__main__":
    main()
