"""Run a forecaster over past hours, through the gateway's own feature and runtime code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.retention import convert_bands_to_tension
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import format_hour
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.gateway.forecast_payload import TENSION_DECIMALS
from fieldcast_train.files import read
from fieldcast_train.files.weather_archive import WeatherArchive, read_weather_archive
from fieldcast_train.forecasting.data.selection import select_backtest_histories
from fieldcast_train.forecasting.evaluation.gateway_replay import GatewayReplay
from fieldcast_train.options import ReadOptions, parse_hour_option

_BATCH_SIZE = 256  # origins; their windows take 6 MB


@dataclass(frozen=True, kw_only=True)
class BacktestOptions:
    """The options that `predict` and `evaluate` share for a forecaster.

    Attributes:
        start_hour: The first origin, or None for the command's default.
        horizon: The number of lead hours, or None for the task's.
        known_water: Give the model the rain and irrigation that followed each origin.
        weather: Archived forecasts to replay as the gateway's weather feed.
    """

    start_hour: int | None = None
    horizon: int | None = None
    known_water: bool = False
    weather: WeatherArchive | None = None


@dataclass(frozen=True, kw_only=True)
class ForecastBatch:
    """Consecutive forecasts for one station.

    Attributes:
        bands: (origins, 3, horizon), in the unit and rounding that the gateway publishes.
        statuses: One per origin in a live backtest, and otherwise None.
    """

    station: str
    origins: NDArray[np.int64]
    bands: NDArray[np.float64]
    statuses: list[str] | None


def read_backtest_inputs(
    forecaster: Forecaster,
    paths: Sequence[Path],
    *,
    since: str | date | None,
    horizon: int | None,
    known_water: bool,
    weather: str | Path | None,
    read_options: ReadOptions | None,
    log_line: Callable[[str], object],
) -> tuple[list[Hourly], BacktestOptions]:
    """Validate the arguments of `predict` or `evaluate`, and read the files that they name.

    Returns:
        The histories that `forecaster` can run on, and the parsed options.

    Raises:
        FieldcastError: An option is invalid, or no station is usable.
    """
    start_hour = None if since is None else parse_hour_option(since, "--from")
    max_horizon = forecaster.max_horizon
    if horizon is not None and not 1 <= horizon <= max_horizon:
        raise FieldcastError(
            f"--horizon {horizon} must be from 1 to {max_horizon} for {forecaster.task.name}."
        )
    if known_water and weather is not None:
        raise FieldcastError("--known-water and --weather both supply future rain. Pass only one.")
    archive = None if weather is None else read_weather_archive(weather)
    training = forecaster.model.manifest.training
    histories = read(paths, read_options, log_line)
    histories = select_backtest_histories(histories, forecaster.quantity, training, log_line)
    last_hour = max(history.end for history in histories) - 1
    if start_hour is not None and start_hour > last_hour:
        raise FieldcastError(
            f"--from {format_hour(start_hour)} is after the files' last hour, "
            f"{format_hour(last_hour)}. Pass an earlier date."
        )
    hours = range(start_hour or min(history.start for history in histories), last_hour + 1)
    if archive and not any(archive.get_feed(hour, forecaster.horizon) for hour in hours):
        raise FieldcastError(
            f"--weather {weather}: has no forecast for {format_hour(hours[0])} to "
            f"{format_hour(last_hour)}, the period of the files. Pass an archive of that period."
        )
    return histories, BacktestOptions(
        start_hour=start_hour, horizon=horizon, known_water=known_water, weather=archive
    )


def select_origins(
    forecaster: Forecaster, history: Hourly, start_hour: int | None
) -> NDArray[np.int64]:
    """Return every hour from `start_hour` on whose window has a usable reading.

    A moisture forecast needs a moisture reading. For irradiance, any sensor's reading suffices.
    """
    is_present = np.isfinite(history.values)
    is_moisture = forecaster.task == MOISTURE
    has_reading = is_present[forecaster.quantity] if is_moisture else is_present.any(axis=0)
    hours = np.arange(history.start, history.end)
    reading_hours = np.where(has_reading, hours, history.start - WINDOW_HOURS)
    reading_ages = hours - np.maximum.accumulate(reading_hours)
    return hours[(reading_ages < WINDOW_HOURS) & (hours >= (start_hour or history.start))]


def run_backtest(
    forecaster: Forecaster,
    history: Hourly,
    origins: NDArray[np.int64],
    options: BacktestOptions | None = None,
    *,
    live: bool = False,
) -> Iterator[ForecastBatch]:
    """Yield the forecasts at the ascending `origins` as the gateway would publish them.

    Args:
        live: Also apply what a gateway started at the first origin would: sensor fault detection,
            band calibration, and the fallback to persistence. `options.weather` implies this, and
            starts that gateway at the archive's first forecast.
    """
    options = options or BacktestOptions()
    gateway = (
        GatewayReplay(forecaster, history.station, options.weather)
        if live or options.weather
        else None
    )
    is_tension = history.is_tension and forecaster.task == MOISTURE
    for batch_origins, bands, statuses in _predict_batches(
        forecaster, history, origins, options, gateway
    ):
        if is_tension:
            published = convert_bands_to_tension(bands).astype(float).round(TENSION_DECIMALS)
        else:
            published = bands.astype(float).round(forecaster.task.decimals)
        yield ForecastBatch(
            station=history.station, origins=batch_origins, bands=published, statuses=statuses
        )


def predict_backtest_bands(
    forecaster: Forecaster,
    history: Hourly,
    hours: range,
    options: BacktestOptions,
    *,
    use_feed: bool,
) -> tuple[NDArray[np.int64], Floats]:
    """Return the origins within `hours`, and their live bands in the model's own unit.

    Args:
        use_feed: False replays the same period without `options.weather`.
    """
    origins = select_origins(forecaster, history, hours.start)
    origins = origins[origins < hours.stop]
    gateway = GatewayReplay(forecaster, history.station, options.weather if use_feed else None)
    batches = _predict_batches(forecaster, history, origins, options, gateway)
    return origins, np.concatenate([bands for _, bands, _ in batches])


def _predict_batches(
    forecaster: Forecaster,
    history: Hourly,
    origins: NDArray[np.int64],
    options: BacktestOptions,
    gateway: GatewayReplay | None,
) -> Iterator[tuple[NDArray[np.int64], Floats, list[str] | None]]:
    """Yield the origins, bands and statuses of each batch."""
    horizon = options.horizon or forecaster.horizon

    def predict_batch(batch_origins: NDArray[np.int64]) -> tuple[Floats, list[str] | None]:
        windows = history.windows(batch_origins, forecaster.horizon if options.known_water else 0)
        if gateway is None:
            return forecaster.predict(windows, horizon), None
        bands, statuses = gateway.predict(windows)
        return bands[:, :, :horizon], statuses

    if options.weather and len(origins):
        # A gateway would have been learning the feed's errors since the archive's first forecast.
        earlier_origins = select_origins(forecaster, history, options.weather.first_issue_hour)
        for batch_origins in _split_batches(earlier_origins[earlier_origins < origins[0]]):
            predict_batch(batch_origins)
    for batch_origins in _split_batches(origins):
        yield batch_origins, *predict_batch(batch_origins)


def _split_batches(origins: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    return [origins[start : start + _BATCH_SIZE] for start in range(0, len(origins), _BATCH_SIZE)]
