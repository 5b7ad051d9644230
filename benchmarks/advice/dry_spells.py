"""Measure the error in hours until the soil dries to a threshold, against linear extrapolation.

    python benchmarks/advice/dry_spells.py DATA/stations [--years-back N] [--models DIR]

A dry spell has no rain, frost or gap from a day before the origin to 72 hours after it. Every
multiple of 0.005 m3/m3 below the reading is a threshold, and "not within 72 hours" counts as 72.
Errors are reported for the thresholds that were crossed, and for all thresholds, where a false
alarm costs as much as a late warning. With --models, DIR/STATION/moisture.tflite replaces the
starter model.
"""

import argparse
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.services.advice.water_balance import (
    HORIZON_HOURS,
    find_crossing_hours,
    interpolate_forecast,
)
from fieldcast_train.forecasting.pretraining.held_out_years import TEST_YEARS

ORIGIN_INTERVAL_HOURS = 5
THRESHOLD_STEP = 0.005  # m3/m3


def get_spell_rows(history: Hourly, origin: int) -> np.ndarray:
    """Return the rows from a day before `origin` to the end of its horizon."""
    return history.get_range(origin - HOURS_PER_DAY, origin + HORIZON_HOURS + 1)


def is_dry_spell(history: Hourly, origin: int) -> bool:
    rows = get_spell_rows(history, origin)
    soil_temperature = rows[Quantity.SOIL_TEMPERATURE]
    is_thawed = np.where(
        np.isnan(soil_temperature), rows[Quantity.AIR_TEMPERATURE] > 0, soil_temperature > 1
    )
    return bool((is_thawed & (rows[Quantity.RAIN] == 0) & (rows[Quantity.SOIL_MOISTURE] > 0)).all())


def find_drying_hours(moisture: np.ndarray, threshold: float) -> float:
    """Return the hours until `moisture` falls to `threshold`, or HORIZON_HOURS if it does not."""
    hours = find_crossing_hours(-moisture, -threshold)
    return HORIZON_HOURS if hours is None else hours


def compute_crossings(forecaster: Forecaster, history: Hourly, year: int) -> np.ndarray:
    """Return (observed, extrapolated, earliest, likely) hours for each origin and threshold."""
    start, end = (np.datetime64(f"{year + offset}-01-01", "h").astype(int) for offset in (0, 1))
    candidates = range(start, end, ORIGIN_INTERVAL_HOURS)
    origins = np.array([origin for origin in candidates if is_dry_spell(history, origin)])
    windows = history.windows(origins)
    dry_windows = replace(windows, rain=np.zeros((len(origins), HORIZON_HOURS), np.float32))
    all_bands = np.fmin(forecaster.predict(windows), forecaster.predict(dry_windows))
    rows = []
    for origin, bands in zip(origins.tolist(), all_bands, strict=True):
        observed = get_spell_rows(history, origin)[Quantity.SOIL_MOISTURE]
        previous, latest = float(observed[0]), float(observed[HOURS_PER_DAY])
        forecast = Forecast(
            station=history.station,
            task=MOISTURE.name,
            origin=origin,
            last_reading_time=origin * SECONDS_PER_HOUR,
            latest_value=latest,
            bands=bands,
            unit=MOISTURE.quantity.unit,
            model_id=forecaster.model.manifest.id,
        )
        extrapolated = latest + (latest - previous) / HOURS_PER_DAY * np.arange(HORIZON_HOURS + 1)
        trajectories = [
            observed[HOURS_PER_DAY:],
            extrapolated,
            *interpolate_forecast(forecast, origin * SECONDS_PER_HOUR),
        ]
        for threshold in np.arange(THRESHOLD_STEP, latest - THRESHOLD_STEP / 2, THRESHOLD_STEP):
            rows.append([find_drying_hours(moisture, threshold) for moisture in trajectories])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stations", type=Path)
    parser.add_argument("--years-back", type=int, default=0)
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    print(
        "| station | crossings | extrapolation, h | advice, h | ratio | ratio with false alarms "
        "| earliest not late |\n|---|--:|--:|--:|--:|--:|--:|"
    )
    ratios = []
    for station, test_year in TEST_YEARS.items():
        year = test_year - args.years_back
        (history,) = table_csv.read(args.stations / f"{station}.csv")
        registry = ModelRegistry((args.models or args.stations) / station, None)
        forecaster = registry.get_forecaster(MOISTURE.name, station)
        observed, extrapolated, earliest, likely = compute_crossings(forecaster, history, year).T
        errors = np.abs([extrapolated - observed, likely - observed])
        is_crossed = observed < HORIZON_HOURS
        baseline_error, advice_error = errors[:, is_crossed].mean(axis=1)
        ratios.append((advice_error / baseline_error, errors[1].sum() / errors[0].sum()))
        early_fraction = (earliest <= observed)[is_crossed].mean()
        print(
            f"| {station} {year} | {is_crossed.sum()} | {baseline_error:.1f} | {advice_error:.1f} "
            f"| {ratios[-1][0]:.2f} | {ratios[-1][1]:.2f} | {early_fraction:.0%} |"
        )
    crossed_ratio, overall_ratio = np.exp(np.log(ratios).mean(axis=0))
    print(f"| geometric mean | | | | {crossed_ratio:.2f} | {overall_ratio:.2f} | |")
    print(f"\nlast model: {forecaster.model.manifest.id}")


if __name__ == "__main__":
    main()
