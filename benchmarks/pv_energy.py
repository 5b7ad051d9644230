"""Backtest the daily PV energy bands on stations, with the irradiance starter and no weather feed.

Usage: python benchmarks/pv_energy.py DATA

The array is 1 kW, tilted 30° towards the equator. Its observed energy is modelled from the observed
irradiance. The correlations are fitted on DATA/stations, and checked on DATA/more_stations.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from fieldcast_edge import table_csv
from fieldcast_edge.config.arrays import ArrayConfig
from fieldcast_edge.core.photovoltaic import Orientation
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.services.photovoltaic import energy
from fieldcast_edge.services.photovoltaic.power import PowerSeries, compute_power_series

ARRAY = ArrayConfig(station="station", peak_kw=1, tilt=30)
LEVEL_SENSOR = Orientation(0, 180)
DAY_COUNT = 240  # per station, evenly spaced over its last two years
# The local hour of the forecast, and the first and last hour of its period.
PERIODS = {"today, at 06:00": (6, 0, 24), "tomorrow, at 12:00": (12, 24, 48)}

type Case = tuple[
    PowerSeries, float, float, float, float
]  # with its period, observed, previous day


def collect_cases(directory: Path, origin_hour: int, first_hour: int, last_hour: int) -> list[Case]:
    """Forecast the days of each station that have complete observations."""
    forecaster = ModelRegistry(Path("no-models"), None).get_forecaster("irradiance", "station")
    cases = []
    for path in sorted(directory.glob("*.csv")):
        [history] = table_csv.read(path)
        if np.isfinite(history.values[Quantity.IRRADIANCE]).sum() < 2000:
            continue
        last_day = history.end // 24 - 4
        days = np.linspace(max(history.start // 24 + 28, last_day - 730), last_day, DAY_COUNT)
        midnights = 24 * np.unique(days.astype(int)) - round(history.longitude / 15)
        forecasts = forecaster.predict(history.windows(midnights + origin_hour), 48)
        for midnight, bands in zip(midnights.tolist(), forecasts, strict=True):
            end = midnight + last_hour
            observed = compute_power_series(ARRAY, LEVEL_SENSOR, history, end, bands)
            if observed.is_estimated.any():
                continue
            origin = midnight + origin_hour
            series = compute_power_series(ARRAY, LEVEL_SENSOR, history, origin, bands)
            times = [(midnight + hour) * SECONDS_PER_HOUR for hour in (first_hour, last_hour)]
            previous_day = [(midnight + hour) * SECONDS_PER_HOUR for hour in (-24, 0)]
            cases.append(
                (
                    series,
                    *times,
                    energy.compute_energy(observed, *times).p50,
                    energy.compute_energy(series, *previous_day).p50,
                )
            )
    return cases


def score_cases(cases: list[Case], correlations: tuple[float, float]) -> str:
    """Return the fractions beyond each quantile, and the errors of p50 and of persistence."""
    with patch.object(energy, "ERROR_CORRELATIONS", correlations):
        bands = [energy.compute_energy(*case[:3]) for case in cases]
    low, median, high = np.array([(band.p10, band.p50, band.p90) for band in bands]).T
    observed, previous = np.array([case[3:] for case in cases]).T
    return (
        f"below p10 {np.mean(observed < low):.1%}, below p50 {np.mean(observed < median):.1%}, "
        f"above p90 {np.mean(observed > high):.1%}, MAE "
        f"{np.abs(median - observed).sum() / observed.sum():.1%} (yesterday's energy: "
        f"{np.abs(previous - observed).sum() / observed.sum():.1%}), "
        f"bias {median.sum() / observed.sum() - 1:+.1%}"
    )


def main() -> None:
    """Print the scores of the shipped correlations, of summed bands, and of the candidates."""
    for directory in ("stations", "more_stations"):
        for label, period in PERIODS.items():
            cases = collect_cases(Path(sys.argv[1], directory), *period)
            print(f"{directory}, {label}: {len(cases):,} days")
            print(f"  shipped: {score_cases(cases, energy.ERROR_CORRELATIONS)}")
            print(f"  sum of hourly bands: {score_cases(cases, (1, 1))}")
            if directory == "stations":
                for correlation in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7):
                    print(f"  {correlation}: {score_cases(cases, (correlation, correlation))}")


if __name__ == "__main__":
    main()
