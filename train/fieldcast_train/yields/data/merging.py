"""Join a column of the source tables to the panel's region, crop and year."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.answers.seasons import compute_season_bounds, compute_step_means
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.yields.data.sources import SourceTable

GROUP_COLUMNS = ["region", "crop"]
KEY_COLUMNS = [*GROUP_COLUMNS, "year"]

type SourceColumns = Sequence[tuple[SourceTable, pd.Series[Any]]]  # one column, from each file

# Each group's dates are shifted by a multiple of this, so that one call averages all the groups.
_GROUP_OFFSET_DAYS = 1e6


def get_join_keys(source: SourceTable, crops: Sequence[str]) -> pd.DataFrame:
    """Return `source.keys`, without the crop if it is a variant of the only one of `crops`.

    A soil table for "wheat" then also applies to "winter_wheat".
    """
    source_crops = source.keys["crop"].unique() if "crop" in source.keys else []
    is_same_crop = len(source_crops) == len(crops) == 1 and (
        source_crops[0] in crops[0] or crops[0] in source_crops[0]
    )
    return source.keys.drop(columns="crop") if is_same_crop else source.keys


def merge_yearly_values(columns: SourceColumns, rows: pd.DataFrame) -> NDArray[Any]:
    """Return for each of `rows` the mean of the matching numbers, or the most frequent class.

    The result is NaN for a row without a match.
    """
    records = _stack_columns(columns, rows)
    keys = [name for name in KEY_COLUMNS if name in records]
    if not keys:
        records, rows, keys = records.assign(all=0), rows.assign(all=0), ["all"]
    if records["value"].dtype.kind == "f":
        aggregated = records.groupby(keys, as_index=False)[["value"]].mean()
    else:
        aggregated = records[[*keys, "value"]].value_counts().reset_index().drop_duplicates(keys)
    return rows.merge(aggregated, "left", keys)["value"].to_numpy()


def merge_series(columns: SourceColumns, rows: pd.DataFrame, seasons: Doubles) -> Doubles:
    """Return the (rows, SEASON_STEPS) means of dated observations in each step of the season.

    `seasons` has shape (rows, 2): the first and last day of the year.
    """
    records = _stack_columns(columns, rows)
    offsets: NDArray[Any] = np.zeros(len(records) + len(rows))
    if keys := [name for name in GROUP_COLUMNS if name in records]:
        groups = pd.concat([records[keys], rows[keys]]).groupby(keys).ngroup()
        offsets = groups.to_numpy() * _GROUP_OFFSET_DAYS
    record_offsets, row_offsets = offsets[: len(records)], offsets[len(records) :]
    start, end = compute_season_bounds(rows["year"].to_numpy(), *seasons.T)
    days = records["day"].to_numpy() + record_offsets
    values = records["value"].to_numpy()
    return compute_step_means(days, values, start + row_offsets, end + row_offsets)


def _stack_columns(columns: SourceColumns, rows: pd.DataFrame) -> pd.DataFrame:
    """Concatenate a column from several files, such as one per year, as keys and "value".

    Raises:
        FieldcastError: The files have different keys, or disagree on most of the shared ones.
    """
    crops = list(rows["crop"].unique())
    parts = [
        get_join_keys(source, crops).assign(value=column).dropna() for source, column in columns
    ]
    records = pd.concat(parts, keys=range(len(parts)), names=["file"]).reset_index("file")
    if len(parts) > 1:
        keys = list(parts[0].columns[:-1])
        has_conflict = any(list(part.columns[:-1]) != keys for part in parts)
        if not has_conflict and keys:
            counts = records.groupby(keys)[["file", "value"]].nunique()
            has_conflict = bool((counts.query("file > 1")["value"] > 1).mean() > 0.5)
        if has_conflict:
            (first, column), (second, _) = columns[:2]
            raise FieldcastError(
                f'{first.path} and {second.path} both have a column "{column.name}", with '
                "different values. Rename it in one of them."
            )
    return records
