"""Measure the effect of live calibration and fallback on a model and on distorted copies of it.

python benchmarks/live_skill.py MODEL STATION.csv... [--years-back N]

One year of each station is backtested hour by hour, as by `fieldcast predict --live`.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldcast_edge import runtime, table_csv
from fieldcast_edge.core.hourly import Hourly, Windows
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_train.forecasting.evaluation.backtest import run_backtest, select_origins

HOURS_PER_YEAR = 8760
SCORING_INTERVAL_HOURS = 13  # coprime with 24, so every time of day is scored

type Distortion = Callable[[Floats], Floats]

WIDTH_DISTORTIONS: dict[str, Distortion] = {
    "unmodified": lambda bands: bands,
    "band width x 1/3": lambda bands: bands[:, 1:2] + (bands - bands[:, 1:2]) / 3,
    "band width x 3": lambda bands: bands[:, 1:2] + (bands - bands[:, 1:2]) * 3,
}
DISTORTIONS_BY_TASK: dict[str, dict[str, Distortion]] = {
    MOISTURE.name: {
        "drying bias of 0.02 per day": lambda bands: (
            bands - np.arange(1, bands.shape[2] + 1) * 0.02 / HOURS_PER_DAY
        )
    },
    IRRADIANCE.name: {"delayed by 6 hours": lambda bands: np.roll(bands, 6, axis=2)},
}


class DistortedForecaster(Forecaster):
    """A forecaster whose bands pass through a distortion."""

    def __init__(self, model: runtime.Model, distortion: Distortion) -> None:
        super().__init__(model)
        self._distortion = distortion

    def predict(self, windows: Windows) -> Floats:
        return self._distortion(super().predict(windows)).clip(0).astype(np.float32)


class StationScores(NamedTuple):
    """One station's scores without and with live adjustment. Losses are relative to persistence."""

    raw_loss: float
    live_loss: float
    raw_coverage: float
    live_coverage: float
    fallback_fraction: float
    days_to_fallback: float


def score_station(forecaster: Forecaster, history: Hourly, years_back: int) -> StationScores:
    """Backtest the year that ends `years_back` years before the end of `history`."""
    task, end = forecaster.task.name, history.end - years_back * HOURS_PER_YEAR
    origins = select_origins(forecaster, history, end - HOURS_PER_YEAR)
    origins = origins[origins < end]
    batches = list(run_backtest(forecaster, history, origins, live=True))
    is_fallback = np.concatenate([batch.statuses for batch in batches]) == "fallback"
    live_bands = np.concatenate([batch.bands for batch in batches])[::SCORING_INTERVAL_HOURS]

    windows = history.windows(origins[::SCORING_INTERVAL_HOURS])
    raw_bands = forecaster.predict(windows)
    observed = get_observed_values(history, task, windows.origin, forecaster.horizon)
    observed[np.isnan(windows.values[:, forecaster.quantity, -1])] = np.nan

    def compute_loss(bands: Floats) -> float:
        return float(np.nanmean(compute_pinball_loss(bands, observed)))

    def compute_coverage(bands: Floats) -> float:
        is_covered = (bands[:, 0] <= observed) & (observed <= bands[:, 2])
        return float(is_covered.sum() / np.isfinite(observed).sum())

    baseline_loss = compute_loss(predict_persistence(windows, task, forecaster.horizon))
    return StationScores(
        raw_loss=compute_loss(raw_bands) / baseline_loss,
        live_loss=compute_loss(live_bands) / baseline_loss,
        raw_coverage=compute_coverage(raw_bands),
        live_coverage=compute_coverage(live_bands),
        fallback_fraction=is_fallback.mean(),
        days_to_fallback=is_fallback.argmax() / HOURS_PER_DAY if is_fallback.any() else np.inf,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("stations", type=Path, nargs="+")
    parser.add_argument("--years-back", type=int, default=0)
    args = parser.parse_args()
    model = runtime.load(args.model)
    histories = [history for path in args.stations for history in table_csv.read(path)]
    for name, distortion in (WIDTH_DISTORTIONS | DISTORTIONS_BY_TASK[model.manifest.task]).items():
        forecaster = DistortedForecaster(model, distortion)
        scores = [score_station(forecaster, history, args.years_back) for history in histories]
        mean = StationScores(*np.mean(scores, axis=0))
        coverages = [station.live_coverage for station in scores]
        fallback_days = np.round([station.days_to_fallback for station in scores]).tolist()
        print(
            f"{name:27} loss {mean.raw_loss:.2f} -> {mean.live_loss:.2f} of persistence's, "
            f"coverage {mean.raw_coverage:.0%} -> {mean.live_coverage:.0%} "
            f"({min(coverages):.0%} to {max(coverages):.0%}), "
            f"fallback {mean.fallback_fraction:.0%} of the time, first on days {fallback_days}"
        )


if __name__ == "__main__":
    main()
