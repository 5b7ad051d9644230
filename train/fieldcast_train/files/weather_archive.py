"""Reading of archived weather forecasts, which `--weather` replays as a gateway's feed."""

from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.forecaster.feed_features import FeedSeries
from fieldcast_train.files.parsing import frames
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.table import read_table

# Column -> (largest valid value, factor to the unit of `FeedSeries`), in that struct's order.
_VARIABLES = {
    "rain": (QUANTITY_SPECS[Quantity.RAIN].maximum, 1.0),
    "rain_probability": (100.0, 0.01),
    "irradiance": (QUANTITY_SPECS[Quantity.IRRADIANCE].maximum, 1.0),
}
_KEY_STRIDE = 2**32  # above any Unix time before 2106


@dataclass(frozen=True, kw_only=True)
class WeatherArchive:
    """Forecast rows, sorted by the hour that they are for and then by their issue time.

    Attributes:
        keys: The hour number times _KEY_STRIDE, plus the issue time in Unix seconds.
        values: Shape (3, rows), in the order of _VARIABLES. NaN is unknown.
    """

    keys: IndexArray
    values: Doubles

    @property
    def first_issue_hour(self) -> int:
        """The number of the first origin hour that has a feed."""
        return ceil(int((self.keys % _KEY_STRIDE).min()) / SECONDS_PER_HOUR)

    def get_feed(self, origin: int, horizon: int) -> FeedSeries | None:
        """Return, for each hour after `origin`, the newest row issued by the end of `origin`.

        Returns:
            None if there is no such row for any hour.
        """
        hours = origin + 1 + np.arange(horizon)
        latest_keys = hours * _KEY_STRIDE + origin * SECONDS_PER_HOUR
        rows = np.searchsorted(self.keys, latest_keys, "right") - 1
        is_found = (rows >= 0) & (self.keys[rows] // _KEY_STRIDE == hours)
        if not is_found.any():
            return None
        rain, rain_probability, irradiance = np.where(is_found, self.values[:, rows], np.nan)
        return FeedSeries(rain=rain, rain_probability=rain_probability, irradiance=irradiance)


def read_weather_archive(path: str | Path) -> WeatherArchive:
    """Read a table with `issued`, `time`, and any of `irradiance`, `rain` and `rain_probability`.

    Times are UTC unless they have an offset. `time` is the end of the hour. The units are W/m2, mm
    and %. As on the gateway, a value outside its physical range counts as unknown.

    Raises:
        FieldcastError: A column is missing, a cell is invalid, or a time is not a whole hour.
    """
    path = Path(path)
    if not path.is_file():
        raise FieldcastError(f"--weather {path}: no such file.")
    frame = read_table(path)
    issue_times, times = (_parse_times(frame, name, path) for name in ("issued", "time"))
    if (is_partial := times % SECONDS_PER_HOUR != 0).any():
        raise FieldcastError(
            f'{path}, line {frame.index[is_partial][0]}: "time" is not a whole hour in UTC. '
            "Write one row per hour, labelled by the hour's end."
        )
    values = np.array([_parse_variable(frame, name, path) for name in _VARIABLES])
    if np.isnan(values[[0, 2]]).all():
        raise FieldcastError(
            f'{path}: has no values of "irradiance" (W/m2) or "rain" (mm). Its columns are '
            f"{frames.format_names(frame.columns)}."
        )
    keys = times // SECONDS_PER_HOUR * _KEY_STRIDE + issue_times
    order = np.argsort(keys, kind="stable")
    return WeatherArchive(keys=keys[order], values=values[:, order])


def _parse_times(frame: pd.DataFrame, name: str, path: Path) -> IndexArray:
    column = frame[frames.find_column(frame, name, path)]
    times = frames.parse_time_column(column, None, path)
    seconds = times.local_times - np.nan_to_num(times.utc_offsets)
    if (is_invalid := ~((seconds >= 0) & (seconds < _KEY_STRIDE))).any():
        raise FieldcastError(
            f'{path}, line {frame.index[is_invalid][0]}: "{column[is_invalid].iloc[0]}" in column '
            f'"{column.name}" is not a time. Write times like 2027-05-01T10:00Z.'
        )
    return seconds.astype(np.intp)


def _parse_variable(frame: pd.DataFrame, name: str, path: Path) -> Doubles:
    if (header := frames.match_header(frame, name)) is None:
        return np.full(len(frame), np.nan)
    if (column := frames.parse_numeric_column(frame[header])) is None:
        raise FieldcastError(f'{path}: column "{header}" holds text. It must hold numbers.')
    maximum, factor = _VARIABLES[name]
    values = column.to_numpy(float)
    return np.where((values >= 0) & (values <= maximum), values * factor, np.nan)
