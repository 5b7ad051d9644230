"""Convert backtest forecasts to a table with one row per origin and lead hour.

This uses Arrow because a station-year has 630,000 rows, which pandas takes seconds to write.
"""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fieldcast_edge.core.util.csv_escape import escape_formula
from fieldcast_train.forecasting.evaluation.backtest import ForecastBatch
from fieldcast_train.forecasting.hours import to_datetimes

_BAND_COLUMNS = ("p10", "p50", "p90")
_CSV_SPECIAL_CHARACTERS = frozenset(',"\r\n')


def build_forecast_frame(batches: Iterable[ForecastBatch]) -> pd.DataFrame:
    """Return the columns station, origin, time, p10, p50, p90 and, if live, status."""
    tables = (_build_table(batch, for_csv=False) for batch in batches)
    return pd.DataFrame(pa.concat_tables(tables).to_pandas())


def write_forecast_csv(batches: Iterable[ForecastBatch], file: BinaryIO) -> None:
    """Stream the rows of `build_forecast_frame` to `file`, with ISO 8601 times."""
    for index, batch in enumerate(batches):
        # Arrow's "needed" style quotes every string, so it is used only where the name requires it.
        needs_quotes = not _CSV_SPECIAL_CHARACTERS.isdisjoint(batch.station)
        write_options = pyarrow.csv.WriteOptions(
            include_header=index == 0,
            quoting_style="needed" if needs_quotes else "none",
            quoting_header="none",
        )
        pyarrow.csv.write_csv(_build_table(batch, for_csv=True), file, write_options)


def _build_table(batch: ForecastBatch, *, for_csv: bool) -> pa.Table:
    origin_count, _, horizon = batch.bands.shape
    # Each distinct hour is formatted once. Column 0 of `time_indices` is the origin.
    all_hours = batch.origins[:, None] + np.arange(horizon + 1)
    hours, time_indices = np.unique(all_hours, return_inverse=True)
    datetimes = to_datetimes(hours).astype("datetime64[s]")
    if for_csv:
        station = escape_formula(batch.station)
        times = pa.array(np.datetime_as_string(datetimes, timezone="UTC"))
    else:
        station = batch.station
        times = pa.array(datetimes, pa.timestamp("s", "UTC"))
    columns = {
        "station": pa.repeat(station, origin_count * horizon),
        "origin": times.take(time_indices[:, 0].repeat(horizon)),
        "time": times.take(time_indices[:, 1:].ravel()),
        **{name: batch.bands[:, index].ravel() for index, name in enumerate(_BAND_COLUMNS)},
    }
    if batch.statuses is not None:
        columns["status"] = pa.array(batch.statuses).take(np.arange(origin_count).repeat(horizon))
    return pa.table(columns)
