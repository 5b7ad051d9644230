"""Tension forecasts of the starter model on a drip-irrigated kiwi orchard, beside persistence.

python benchmarks/accuracy_tension.py DATA/irrigated/plots/it-faenza-kiwi.csv

Each of the 12 probes is forecast from every hour after its first week. Nothing is fitted to this
file. Its irrigation is in litres per dripper, and is given to the model as that many mm.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.retention import (
    convert_bands_to_tension,
    index_to_tension,
    tension_to_index,
)
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.forecaster.live_adjustment import adjust_forecast
from fieldcast_edge.forecaster.model import STARTER_DIRECTORY, Forecaster
from fieldcast_edge.forecaster.skill_tracker import SkillTracker

WARM_UP_HOURS = 168
LEAD_HOURS = (6, 24, 72)
# Name -> (hours of known rain and irrigation, whether calibration and fallback apply).
CASES = {
    "As the gateway publishes it": (0, True),
    "The model alone": (0, False),
    "The model alone, with the coming water known": (MOISTURE.horizon, False),
}


def build_history(table: pd.DataFrame, column: str) -> Hourly:
    """Return the history of the probe in `column`. `table` has one row per hour."""
    values = np.full((len(HOURLY_QUANTITIES), len(table)), np.nan, np.float32)
    for quantity in HOURLY_QUANTITIES:
        if quantity.key in table:
            values[quantity] = table[quantity.key]
    values[Quantity.SOIL_MOISTURE] = tension_to_index(table[column].to_numpy())
    values[Quantity.IRRIGATION] = table["irrigation_litres_per_dripper"]
    return Hourly(
        station=column,
        start=int(table.index[0].timestamp()) // SECONDS_PER_HOUR,
        values=values,
        latitude=table["latitude"].iloc[0],
        longitude=table["longitude"].iloc[0],
        is_index=True,
        is_tension=True,
    )


def score_probe(
    forecaster: Forecaster, history: Hourly, known_hours: int, is_live: bool
) -> pd.DataFrame:
    """Return the absolute errors in kPa, with one row per origin and lead time."""
    origins = np.arange(history.start + WARM_UP_HOURS, history.end - MOISTURE.horizon)
    windows = history.windows(origins, known_hours)
    bands = forecaster.predict(windows)
    if is_live:
        tracker, model_id = (
            SkillTracker.create(history.station, MOISTURE.name),
            forecaster.model.manifest.id,
        )
        for row in range(len(origins)):
            bands[row] = adjust_forecast(
                tracker, windows, row, bands[row].copy(), model_id=model_id, sensor_ok=True
            ).bands
    bands = convert_bands_to_tension(bands)
    observed = index_to_tension(
        history.get_future_values(Quantity.SOIL_MOISTURE, origins, MOISTURE.horizon)
    )
    latest = index_to_tension(history.values[Quantity.SOIL_MOISTURE, origins - history.start])
    frames = []
    for lead in LEAD_HOURS:
        p10, p50, p90 = bands[:, :, lead - 1].T
        target = observed[:, lead - 1]
        columns = {
            "lead_hours": lead,
            "model": abs(p50 - target),
            "persistence": abs(latest - target),
            "coverage": (p10 <= target) & (target <= p90),
        }
        frames.append(pd.DataFrame(columns).dropna())
    return pd.concat(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    table = pd.read_csv(parser.parse_args().file, index_col="time", parse_dates=True).asfreq("h")
    histories = [
        build_history(table, column) for column in table if column.startswith("soil_tension")
    ]
    forecaster = Forecaster(runtime.load(STARTER_DIRECTORY / "moisture.tflite"))
    for name, case in CASES.items():
        errors = pd.concat(score_probe(forecaster, history, *case) for history in histories)
        scores = errors.astype(float).groupby("lead_hours").mean().round(2)
        print(f"\n{name}: mean absolute error in kPa\n{scores}")


if __name__ == "__main__":
    main()
