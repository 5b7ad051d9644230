"""Helpers that take a real station's data through training, export, prediction and the daemon."""

import csv
import subprocess
import sys
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, format_timestamp
from fieldcast_export.exporting import export
from fieldcast_train.demo import schwingbach
from fieldcast_train.demo.replay import build_reading_payload
from fieldcast_train.options import parse_hour_option

BANDS = ("p10", "p50", "p90")


def run_train_cli(*arguments):
    """Run the `fieldcast` command, assert that it succeeds, and return its stdout."""
    command = [sys.executable, "-c", "from fieldcast_train.cli.launch import main; main()"]
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@cache
def _load_history():
    """Load the station through a CSV round trip, so files and messages have equal rounding."""
    with TemporaryDirectory() as directory:
        path = write_table(schwingbach.load_history(), Path(directory, "table.csv"))
        return table_csv.read(path)[0]


def slice_history(since, days):
    """Return `days` days of the station's history, starting at the ISO date `since`."""
    history, start = _load_history(), parse_hour_option(since, "since")
    values = history.get_range(start, start + HOURS_PER_DAY * days)
    return replace(history, start=start, values=values)


def write_table(history, path):
    """Write `history` as an hourly table, and return `path`."""
    with path.open("w", newline="", encoding="utf-8") as file:
        table_csv.write([history], file)
    return path


def train_and_export(directory):
    """Train each forecaster for one epoch on one summer, and return the model directory."""
    from fieldcast_train.forecasting.training import train_forecaster  # loads TensorFlow

    table = write_table(slice_history("2015-04-01", 150), directory / "training.csv")
    for task in FORECAST_TASKS:
        train_forecaster(task, [table], directory / task, epochs=1)
    export([directory / task for task in FORECAST_TASKS], directory / "models")
    return directory / "models"


def predict_with_cli(model, history, origins, directory):
    """Return the bands from `fieldcast predict`, with shape (origins, 3, horizon)."""
    output_path = directory / "forecasts.csv"
    table = write_table(history, directory / "history.csv")
    run_train_cli("predict", model, table, "-o", output_path)
    rows_by_origin = defaultdict(list)
    with output_path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            origin = parse_hour_option(row["origin"], "origin")
            rows_by_origin[origin].append([float(row[band]) for band in BANDS])
    return np.array([rows_by_origin[origin] for origin in origins]).transpose(0, 2, 1)


def predict_with_daemon(client, history, origins):
    """Return the bands that a running daemon publishes, by task, as (origins, 3, horizon).

    The readings between two origins are published as one burst.
    """
    station_topic = f"fieldcast/{history.station}"
    bands_by_task = defaultdict(list)
    for previous_origin, origin in pairwise([history.start - 1, *origins]):
        client.clear()
        client.publish_all(
            (f"{station_topic}/reading", build_reading_payload(history, hour))
            for hour in range(previous_origin + 1, origin + 1)
        )
        for task in FORECAST_TASKS:
            forecast = _wait_for_origin(client, f"{station_topic}/{task}", origin)
            bands_by_task[task].append([forecast[band] for band in BANDS])
    return {task: np.array(bands) for task, bands in bands_by_task.items()}


def make_site_config(history):
    """Return a gateway.toml without live calibration, which `fieldcast predict` does not apply."""
    return (
        f"[site]\nlatitude = {history.latitude}\nlongitude = {history.longitude}\n"
        "[gateway]\nlive_calibration = false\n"
    )


def _wait_for_origin(client, topic, origin):
    timestamp = format_timestamp(origin * SECONDS_PER_HOUR)
    return client.wait_for(topic, lambda message: message.json["origin"] == timestamp).json
