"""Read each file of a yield dataset, and separate its join keys from its values."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fieldcast_edge.answers.cells import format_label, normalize_label
from fieldcast_edge.answers.crop_yield import VALID_YEAR_RANGE
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import read_table
from fieldcast_train.files.parsing import frames
from fieldcast_train.files.parsing.dates import combine_date_parts
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.options import DateOrder
from fieldcast_train.yields.data import headers

_CALENDAR_ROLES = ("month", "day", "doy", "week")


@dataclass(frozen=True)
class ColumnHints:
    """Information that overrides the inference of column roles.

    Attributes:
        columns: The header for each role. It applies only to files that have that header.
        regions: The normalized names of regions that are already known.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    regions: Collection[str] = ()
    date_order: DateOrder | None = None


@dataclass(frozen=True, kw_only=True)
class SourceTable:
    """One input file.

    Attributes:
        keys: Those of the columns region, crop (both normalized) and year that the file has. A
            time series also has `day`, in days since 1970.
        values: The yield and all columns that have no role.
        seasons: The columns sos and eos (start and end of season, as days of the year), or none.
        roles: The header for each role that was found.
        display_names: The original spelling of each normalized region and crop.
    """

    path: Path
    keys: pd.DataFrame
    values: pd.DataFrame
    seasons: pd.DataFrame
    roles: dict[str, str]
    display_names: dict[str, str]

    @property
    def has_dates(self) -> bool:
        """Whether the rows are observations within a season."""
        return "day" in self.keys

    def describe(self) -> str:
        """Return a one-line summary of how the file was interpreted."""
        kind = "time series" if self.has_dates else "yearly" if "year" in self.keys else "static"
        roles = ", ".join(f'{role} in "{header}"' for role, header in self.roles.items())
        return f"{self.path.name}: {len(self.keys):,} rows, {kind}; {roles}."


def read_sources(paths: Sequence[Path], hints: ColumnHints) -> list[SourceTable]:
    """Read `paths`, and return the tables that contain yields first.

    Those are parsed first because their regions identify the join column of the other tables.

    Raises:
        FieldcastError: A file has no join key, or its yield column is ambiguous.
    """
    tables = {path: read_table(path) for path in paths}
    yield_headers = {path: _find_yield_header(frame, hints, path) for path, frame in tables.items()}
    known_regions, sources = set(hints.regions), []
    for path in sorted(paths, key=lambda path: yield_headers[path] is None):
        roles = _assign_roles(tables[path], yield_headers[path], hints, known_regions)
        source = _parse_source(path, tables[path], roles, hints.date_order)
        if "yield" in roles and "region" in roles:
            known_regions |= set(source.keys["region"].unique())
        sources.append(source)
    return sources


def _assign_roles(
    frame: pd.DataFrame, yield_header: str | None, hints: ColumnHints, known_regions: set[str]
) -> dict[str, str]:
    """Return the header for each role that `frame` has."""
    roles = {"yield": yield_header} if yield_header else {}
    if region_header := _find_region_header(frame, hints, known_regions):
        roles["region"] = region_header
    for role in ("crop", "year", "sos", "eos", "date", *_CALENDAR_ROLES):
        unassigned = [header for header in frame.columns if header not in roles.values()]
        candidates = [header for header in unassigned if headers.matches_role(header, role)]
        if hinted_header := _find_hinted_header(frame, hints, role):
            roles[role] = hinted_header
        elif role == "date":
            for header in (*candidates[:1], *unassigned):
                if frames.is_date_column(frame[header]):
                    roles[role] = header
                    break
        elif candidates:
            roles[role] = candidates[0]
    return roles


def _parse_source(
    path: Path, frame: pd.DataFrame, roles: dict[str, str], date_order: DateOrder | None
) -> SourceTable:
    keys, display_names = pd.DataFrame(index=frame.index), dict[str, str]()
    for role in ("region", "crop"):
        if role in roles:
            labels = _read_labels(frame, roles[role])
            normalized = {label: normalize_label(label) for label in labels.unique()}
            display_names |= {key: label for label, key in reversed(normalized.items())}
            keys[role] = labels.map(normalized)
    if "year" in roles:
        keys["year"] = _parse_years(frame[roles["year"]], path)
    if (days := _parse_days(frame, roles, keys, date_order, path)) is not None:
        if "year" not in keys:
            keys["year"] = pd.to_datetime(days, unit="D").year.astype(float)
        # In a yield table, about one date per region and year is a harvest date, not a series.
        dated_keys = keys.assign(day=days)
        if "yield" not in roles or (
            len(dated_keys.drop_duplicates()) >= 1.5 * keys.value_counts().size
        ):
            keys = dated_keys
    if keys.columns.empty:
        raise FieldcastError(
            f"{path}: has no region, year or date column to join on. Select one of "
            f"{frames.format_names(frame)} with --column region=HEADER, --column year=HEADER or "
            "--column date=HEADER."
        )
    if "yield" in roles and "year" not in keys:
        raise FieldcastError(f"{path}: has yields but no years. Add --column year=HEADER.")

    seasons = pd.DataFrame(index=frame.index)
    if "sos" in roles and "eos" in roles:
        for role in ("sos", "eos"):
            seasons[role] = _parse_days_of_year(frame[roles[role]], date_order, path)
    key_headers = {
        part
        for role, header in roles.items()
        if role != "yield"
        for part in _split_composite_header(frame, header)
    }
    return SourceTable(
        path=path,
        keys=keys,
        values=frame.drop(columns=list(key_headers)),
        seasons=seasons,
        roles=roles,
        display_names=display_names,
    )


def _find_hinted_header(frame: pd.DataFrame, hints: ColumnHints, role: str) -> str | None:
    """Return the frame's spelling of the hint for `role`, or None if a column is missing."""
    hint = hints.columns.get(role)
    if not hint:
        return None
    if header := frames.match_header(frame, hint):
        return header
    parts = [frames.match_header(frame, part) for part in hint.split("+")]
    return "+".join(filter(None, parts)) if all(parts) else None


def _split_composite_header(frame: pd.DataFrame, header: str) -> list[str]:
    """Return the columns of a key that may span several, such as "state+county"."""
    return [header] if header in frame else header.split("+")


def _read_labels(frame: pd.DataFrame, header: str) -> pd.Series[Any]:
    """Return a key column as text. The parts of a composite key are joined with "/"."""
    parts = [
        frame[part]
        .map({cell: format_label(cell) for cell in frame[part].dropna().unique()})
        .astype("str")
        .fillna("")
        for part in _split_composite_header(frame, header)
    ]
    return reduce(lambda left, right: left + "/" + right, parts)


def _find_yield_header(frame: pd.DataFrame, hints: ColumnHints, path: Path) -> str | None:
    if "yield" in hints.columns:
        return frames.match_header(frame, hints.columns["yield"])
    matches = [header for header in frame.columns if headers.matches_role(header, "yield")]
    matches = [header for header in matches if normalize_header(header) == "yield"] or matches
    if len(matches) > 1:
        raise FieldcastError(
            f"{path}: the yield could be any of {frames.format_names(matches)}. "
            "Add --column yield=HEADER."
        )
    return matches[0] if matches else None


def _find_region_header(
    frame: pd.DataFrame, hints: ColumnHints, known_regions: set[str]
) -> str | None:
    """Return the column with the most known regions, or else the finest one named as a region."""
    if hinted_header := _find_hinted_header(frame, hints, "region"):
        return hinted_header
    region_headers = [
        header
        for header in frame.columns
        if headers.matches_role(header, "region")
        and not (frame[header].dtype.kind == "f" and headers.is_post_harvest(header))
    ]
    overlap_counts = {
        header: len(known_regions & {normalize_label(cell) for cell in frame[header].unique()})
        for header in frame.columns
        if header in region_headers or frame[header].dtype.kind != "f"
    }
    if any(overlap_counts.values()):
        return max(overlap_counts, key=overlap_counts.__getitem__)
    return max(region_headers, key=lambda header: frame[header].nunique(), default=None)


def _parse_years(column: pd.Series[Any], path: Path) -> pd.Series[float]:
    """Parse harvest years. The season "2019/20" is 2020."""

    def parse_year(cell: object) -> float:
        match = re.fullmatch(r"(\d{4})( ?[-/–] ?\d\d(\d\d)?)?", format_label(cell))
        if match and VALID_YEAR_RANGE[0] <= int(match[1]) <= VALID_YEAR_RANGE[1]:
            return int(match[1]) + 1 if match[2] else int(match[1])
        raise FieldcastError(
            f'{path}, line {column.index[column == cell][0]}: "{format_label(cell)}" in column '
            f'"{column.name}" is not a year. Correct it, or add --column year=HEADER.'
        )

    return column.map({cell: parse_year(cell) for cell in column.dropna().unique()}).astype(float)


def _parse_days(
    frame: pd.DataFrame,
    roles: dict[str, str],
    keys: pd.DataFrame,
    date_order: DateOrder | None,
    path: Path,
) -> Doubles | None:
    """Return days since 1970, or None if rows are undated. A month or week maps to its midpoint."""
    if "date" in roles:
        return np.floor(frames.parse_date_column(frame[roles["date"]], date_order, path))
    if "year" not in keys or not roles.keys() & set(_CALENDAR_ROLES):
        return None
    years, ones = keys["year"].to_numpy(), np.ones(len(frame))
    parts = {
        role: _parse_calendar_part(frame[roles[role]], path)
        for role in _CALENDAR_ROLES
        if role in roles
    }
    if "month" in parts:
        seconds = combine_date_parts(years, parts["month"], parts.get("day", 15 * ones))
        return seconds / SECONDS_PER_DAY
    if "week" in parts:
        days_of_year = 7 * parts["week"] - 3
    else:
        days_of_year = parts["doy" if "doy" in parts else "day"]
    return combine_date_parts(years, ones, ones) / SECONDS_PER_DAY + days_of_year - 1


def _parse_calendar_part(column: pd.Series[Any], path: Path) -> Doubles:
    """Parse month, week or day numbers. Text is read as month names."""
    if column.dtype.kind != "f":
        dates = {cell: f"15 {cell} 2001" for cell in column.dropna().unique()}
        days = frames.parse_date_column(column.map(dates), "dmy", path)
        column = pd.Series(pd.to_datetime(days, unit="D").month, name=column.name, dtype=float)
    if column.isna().all():
        raise FieldcastError(f'{path}, column "{column.name}": expected numbers or month names.')
    return column.to_numpy(float)


def _parse_days_of_year(
    column: pd.Series[Any], date_order: DateOrder | None, path: Path
) -> Doubles:
    if column.dtype.kind == "f" and column.dropna().between(0, 366).all():
        return column.to_numpy(float)
    dates = pd.to_datetime(frames.parse_date_column(column, date_order, path), unit="D")
    if dates.isna().all():
        raise FieldcastError(f'{path}, column "{column.name}": expected dates or days of the year.')
    return dates.day_of_year.to_numpy(float)
