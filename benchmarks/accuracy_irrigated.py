"""Moisture forecasts for four irrigated plots, held out by time, with the valve's state known.

python benchmarks/accuracy_irrigated.py DATA/irrigated/wazihub WORK [--without-outages]

The publisher filled each outage by linear interpolation and repeated the valve's last state.
--without-outages masks outages of a day or more, and keeps the same split.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

import fieldcast_edge
from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.forecaster import Forecaster
from fieldcast_export.exporting import export
from fieldcast_train.forecasting.evaluation.scores import score_forecasts
from fieldcast_train.forecasting.models.builder import ModelBuilder
from fieldcast_train.forecasting.training import train_on_histories

COORDINATES = (16.0, -16.4)  # the files give none; this is northern Senegal
DRY_READING, WET_READING = -50, 100  # the probes' readings at an index of 0 and of 1
MM_PER_HOUR = 4.0  # the files give no amounts, so training has to find the true effect
TEST_FRACTION = 0.3
CURVATURE_TOLERANCE = 0.021  # the second difference of a line rounded to two decimals


def mask_outages(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` with linearly interpolated spans of a day or more set to NaN."""
    table = table.copy()
    for plot_number in range(1, 5):
        probe = table[f"Soil humidity {plot_number}"]
        segment_ids = (probe.diff().diff().abs() > CURVATURE_TOLERANCE).cumsum()
        is_interpolated = probe.groupby(segment_ids).transform("count") >= 24 * 12
        table.loc[is_interpolated, [probe.name, f"Irrigation field {plot_number}"]] = np.nan
    return table


def build_plot_histories(table: pd.DataFrame) -> list[Hourly]:
    """Aggregate the 5-minute `table` to one hourly history per plot."""
    hours = table.resample("h", closed="right", label="right")
    means, last_values = hours.mean(), hours.last()
    start = int(means.index[0].timestamp()) // 3600
    histories = []
    for plot_number in range(1, 5):
        values = np.full((len(HOURLY_QUANTITIES), len(means)), np.nan, np.float32)
        values[Quantity.SOIL_MOISTURE] = (
            last_values[f"Soil humidity {plot_number}"] - DRY_READING
        ) / (WET_READING - DRY_READING)
        values[Quantity.IRRIGATION] = means[f"Irrigation field {plot_number}"] * MM_PER_HOUR
        values[Quantity.AIR_TEMPERATURE] = means["Air temperature (C)"]
        values[Quantity.RELATIVE_HUMIDITY] = means["Air humidity (%)"]
        values[Quantity.WIND_SPEED] = means["Wind speed (Km/h)"] / 3.6
        histories.append(Hourly(f"plot-{plot_number}", start, values, *COORDINATES, is_index=True))
    return histories


def find_test_start_hour(plot: Hourly) -> int:
    """Return the hour from which the last TEST_FRACTION of the moisture values starts."""
    observed_indices = np.flatnonzero(np.isfinite(plot.values[Quantity.SOIL_MOISTURE]))
    return plot.start + int(observed_indices[int(len(observed_indices) * (1 - TEST_FRACTION))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--without-outages", action="store_true")
    args = parser.parse_args()
    table = pd.read_csv(args.data / "Train.csv", index_col="timestamp", parse_dates=True)
    test_start_hours = [find_test_start_hour(plot) for plot in build_plot_histories(table)]
    histories = build_plot_histories(mask_outages(table) if args.without_outages else table)
    training_histories = [
        replace(plot, values=plot.values[:, : test_start_hour - plot.start])
        for plot, test_start_hour in zip(histories, test_start_hours, strict=True)
    ]
    train_on_histories(ModelBuilder("moisture"), training_histories, args.work_directory / "run")
    [trained] = export([args.work_directory / "run"], args.work_directory, formats=("tflite",))
    starter = Path(fieldcast_edge.__file__).with_name("starters") / "moisture.tflite"
    for name, file in (("starter", starter), ("trained", trained.path)):
        predict = Forecaster(runtime.load(file)).predict
        result = score_forecasts(
            predict, histories, "moisture", 72, test_start_hours, known_water=True
        )
        for plot, scores in {**result.score_by_station(), "all": result.overall}.items():
            print(
                f"{name:8} {plot:7} mean absolute error {scores.mae / scores.baseline_mae:.2f} of "
                f"persistence's, pinball loss {scores.ratio:.2f}, coverage {scores.coverage:.0%}"
            )


if __name__ == "__main__":
    main()
