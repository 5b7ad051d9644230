"""The panel: all source tables merged into one row per region, crop and year."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldcast_edge.answers.cells import Columns, normalize_label
from fieldcast_edge.answers.crop_yield import RegionProfile, YieldEncoder
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing import frames
from fieldcast_train.options import DateOrder
from fieldcast_train.yields.data import headers, merging
from fieldcast_train.yields.data.merging import GROUP_COLUMNS, KEY_COLUMNS, SourceColumns
from fieldcast_train.yields.data.sources import ColumnHints, SourceTable, read_sources

_MIN_OFF_SEASON_DAYS = 45  # a gap in the observations that recurs in every year
_LEAKAGE_CORRELATION = 0.995  # an input this correlated with the yield is a copy of it
_MIN_CORRELATION_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Yields and inputs by region, crop and year. Missing numbers are NaN.

    Attributes:
        rows: The columns region and crop (normalized, or "" if no file has them) and year.
        observed: The yields.
        numeric: Inputs of shape (rows, 1) or (rows, SEASON_STEPS), in the files' units.
        categorical: Class labels of shape (rows,).
        seasons: (rows, 2), the first and last day of the year.
        headers: The header for each role.
        display_names: The original spelling of each normalized region and crop.
    """

    rows: pd.DataFrame
    observed: Doubles
    numeric: dict[str, Doubles]
    categorical: dict[str, NDArray[Any]]
    seasons: Doubles
    headers: dict[str, str]
    display_names: dict[str, str]

    def __getitem__(self, selection: NDArray[Any]) -> Panel:
        """Select rows by a boolean mask or by indices."""
        return replace(
            self,
            rows=self.rows.iloc[selection].reset_index(drop=True),
            observed=self.observed[selection],
            numeric={name: values[selection] for name, values in self.numeric.items()},
            categorical={name: values[selection] for name, values in self.categorical.items()},
            seasons=self.seasons[selection],
        )

    @property
    def years(self) -> Doubles:
        """The harvest year of each row."""
        return self.rows["year"].to_numpy(float)

    def to_encoder_inputs(self) -> tuple[Columns, Columns]:
        """Return the `keys` and `columns` arguments of `YieldEncoder.encode`."""
        keys = {
            role: self.rows[role].map(self.display_names).fillna("").to_numpy(object)
            for role in GROUP_COLUMNS
        }
        return {**keys, "year": self.years}, {**self.numeric, **self.categorical}


def read_training_panel(
    paths: Sequence[Path],
    hints: ColumnHints,
    season: tuple[int, int] | None,
    categorical: Collection[str],
    ignore: Collection[str],
) -> tuple[Panel, list[str]]:
    """Read the rows that have a yield, with all usable inputs. Also return notes for the user.

    Args:
        season: The first and last day of the year. If None, it is inferred from the files.
        categorical: Numeric columns to treat as class labels.
        ignore: Columns to exclude.

    Raises:
        FieldcastError: There is no yield column, or a file matches none of the yields' keys.
    """
    sources = read_sources(paths, hints)
    _check_column_names(sources, hints.columns, [*categorical, *ignore])
    notes = [source.describe() for source in sources]
    rows, observed = _read_yields(sources, notes)
    seasons = _resolve_seasons(sources, rows, season)

    numeric_inputs, categorical_inputs = {}, {}
    excluded_by_reason = defaultdict(list)
    ignored_keys = {normalize_label(name) for name in ignore}
    categorical_keys = {normalize_label(name) for name in categorical}
    for name, tables in _group_sources_by_input(sources).items():
        first_column, key = tables[0].values[name], normalize_label(name)
        if key in ignored_keys or frames.is_row_number_column(tables[0].values, name):
            continue
        if headers.is_post_harvest(name):
            excluded_by_reason["known only after the harvest"].append(name)
        elif frames.is_date_column(first_column):
            excluded_by_reason["dates"].append(name)
        elif (
            key in categorical_keys
            or headers.is_categorical(name)
            or frames.parse_numeric_column(first_column) is None
        ):
            label_columns = [(table, table.values[name].astype(object)) for table in tables]
            categorical_inputs[name] = merging.merge_yearly_values(label_columns, rows)
        else:
            columns = [(table, _parse_and_report(table, name, notes)) for table in tables]
            values = _merge_numeric(columns, rows, seasons, is_series=_is_series(*columns[0]))
            if np.isnan(values).all() and first_column.notna().any():
                raise FieldcastError(
                    f'{tables[0].path}: no value of "{name}" matches a region, crop and season in '
                    f"{sources[0].path.name}. Check their spelling, or add --column region=HEADER."
                )
            if _is_copy_of_yield(values, observed):
                excluded_by_reason["a copy of the yield"].append(name)
            else:
                numeric_inputs[name] = values
    for reason, names in excluded_by_reason.items():
        notes.append(f"Excluded as {reason}: {frames.format_names(names)}.")
    panel = Panel(
        rows=rows,
        observed=observed,
        numeric=numeric_inputs,
        categorical=categorical_inputs,
        seasons=seasons,
        headers={role: name for table in reversed(sources) for role, name in table.roles.items()},
        display_names=_merge_display_names(sources),
    )
    return panel, notes


def read_prediction_panel(
    paths: Sequence[Path], encoder: YieldEncoder, date_order: DateOrder | None
) -> Panel:
    """Read the inputs of a trained model, for each region and year that the files have data for.

    Raises:
        FieldcastError: The files contain no year, or a time-series input has no dates.
    """
    known_groups = pd.DataFrame(
        [(normalize_label(each.name), normalize_label(each.crop)) for each in encoder.regions],
        columns=GROUP_COLUMNS,
    )
    hints = ColumnHints(
        columns=encoder.headers, regions=set(known_groups["region"]), date_order=date_order
    )
    sources = read_sources(paths, hints)
    rows, explicit_row_count = _list_prediction_rows(sources, known_groups)
    seasons = np.array([profile.season for profile in find_region_profiles(encoder, rows)])

    def find_headers(name: str) -> list[tuple[SourceTable, str]]:
        matches = ((source, frames.match_header(source.values, name)) for source in sources)
        return [(source, header) for source, header in matches if header]

    def parse_columns(name: str) -> SourceColumns:
        return [(source, _parse_numbers(source, header)) for source, header in find_headers(name)]

    numeric_inputs, categorical_inputs = {}, {}
    for numeric_input in encoder.numeric_inputs:
        if columns := parse_columns(numeric_input.name):
            is_series = numeric_input.steps > 1
            if is_series and not all(source.has_dates for source, _ in columns):
                raise FieldcastError(
                    f'{columns[0][0].path}: the model reads "{numeric_input.name}" as a time '
                    "series, but this file has no dates. Add a date column."
                )
            numeric_inputs[numeric_input.name] = _merge_numeric(
                columns, rows, seasons, is_series=is_series
            )
    for category in encoder.categories:
        if matches := find_headers(category.name):
            columns = [(source, source.values[header].astype(object)) for source, header in matches]
            categorical_inputs[category.name] = merging.merge_yearly_values(columns, rows)
    observed = np.full(len(rows), np.nan)
    if columns := parse_columns(encoder.headers["yield"]):
        observed = merging.merge_yearly_values(columns, rows)

    is_selected = np.arange(len(rows)) < explicit_row_count
    for values in numeric_inputs.values():
        if values.shape[1] > 1:
            is_selected |= ~np.isnan(values).all(axis=1)
    if not is_selected.any():
        raise FieldcastError(
            f"{frames.format_names(paths)}: no year to predict. Pass a table of regions and years, "
            "or observations from within a growing season."
        )
    model_names = {
        normalize_label(name): name for each in encoder.regions for name in (each.name, each.crop)
    }
    panel = Panel(
        rows=rows,
        observed=observed,
        numeric=numeric_inputs,
        categorical=categorical_inputs,
        seasons=seasons,
        headers=encoder.headers,
        display_names=_merge_display_names(sources) | model_names,
    )
    return panel[is_selected]


def find_region_profiles(encoder: YieldEncoder, rows: pd.DataFrame) -> list[RegionProfile]:
    """Return the profile for each of a panel's `rows`. An unknown crop gets the first default."""
    groups = list(zip(rows["region"], rows["crop"], strict=True))
    profiles = {
        group: encoder.find_region(*group)[0] or encoder.default_regions[0] for group in set(groups)
    }
    return [profiles[group] for group in groups]


def _read_yields(sources: Sequence[SourceTable], notes: list[str]) -> tuple[pd.DataFrame, Doubles]:
    """Return the distinct keys that have a yield, and their mean yields. Append to `notes`."""
    primary = sources[0]
    columns = [
        (source, _parse_and_report(source, source.roles["yield"], notes))
        for source in sources
        if "yield" in source.roles
    ]
    records = pd.concat(
        source.keys.reindex(columns=KEY_COLUMNS, fill_value="").assign(value=values)
        for source, values in columns
    ).dropna()
    if "region" in primary.roles:
        records = records[records["region"] != ""]
    if records.empty:
        raise FieldcastError(
            f'{primary.path}: no row has a region, a year and a "{primary.roles["yield"]}".'
        )
    rows = records[KEY_COLUMNS].drop_duplicates().reset_index(drop=True)
    if len(records) > len(rows) and not primary.has_dates:
        _check_duplicate_keys(*columns[0])
        notes.append(f"Averaged {len(records) - len(rows):,} rows that repeat a region and year.")
    return rows, records.groupby(KEY_COLUMNS, sort=False)["value"].mean().to_numpy()


def _list_prediction_rows(
    sources: Sequence[SourceTable], known_groups: pd.DataFrame
) -> tuple[pd.DataFrame, int]:
    """Return the candidate rows, and how many of the first are listed explicitly in yearly tables.

    The remaining rows are the harvests that a time series could belong to.
    """
    empty = known_groups.assign(year=0.0).iloc[:0]
    explicit_parts, series_parts = [empty], [empty]
    for source in sources:
        keys = merging.get_join_keys(source, list(known_groups["crop"].unique()))
        if "year" not in keys:
            continue
        keys = keys.filter(KEY_COLUMNS).dropna().drop_duplicates()
        if source.has_dates:  # a winter crop is harvested in the following year
            keys = pd.concat([keys, keys.assign(year=keys["year"] + 1)])
        group_columns = [name for name in GROUP_COLUMNS if name in keys]
        if not group_columns:
            keys = keys.merge(known_groups, "cross")
        elif group_columns != GROUP_COLUMNS:
            keys = keys.merge(known_groups, "left", group_columns)
        (series_parts if source.has_dates else explicit_parts).append(keys[KEY_COLUMNS].fillna(""))
    explicit_rows = pd.concat(explicit_parts).drop_duplicates()
    series_rows = pd.concat(series_parts).sort_values(KEY_COLUMNS)
    rows = pd.concat([explicit_rows, series_rows]).drop_duplicates().reset_index(drop=True)
    if rows.empty:
        raise FieldcastError(f"{sources[0].path}: has no years. Pass a table of regions and years.")
    return rows, len(explicit_rows)


def _resolve_seasons(
    sources: Sequence[SourceTable], rows: pd.DataFrame, season: tuple[int, int] | None
) -> Doubles:
    """Return each row's season: `season`, a crop calendar's, or the period that has data."""
    calendar = next((source for source in sources if not source.seasons.empty), None)
    if season is None and calendar is not None:
        calendar = replace(calendar, keys=calendar.keys.filter(GROUP_COLUMNS))
        days = pd.DataFrame(
            {
                role: merging.merge_yearly_values([(calendar, calendar.seasons[role])], rows)
                for role in ("sos", "eos")
            }
        )
        if days.notna().any().all():
            return np.asarray(days.fillna(days.median()).round().clip(1, 365), float)
    return np.tile(np.array(season or _infer_season(sources), float), (len(rows), 1))


def _infer_season(sources: Sequence[SourceTable]) -> tuple[int, int]:
    """Return the days of the year that bound the time series' longest gap, or the whole year."""
    days = [source.keys["day"].dropna().unique() for source in sources if source.has_dates]
    days_of_year = np.unique(pd.to_datetime(np.concatenate([[], *days]), unit="D").day_of_year)
    gaps = np.diff(days_of_year, append=days_of_year[:1] + 365)
    if len(gaps) < 2 or gaps.max() < _MIN_OFF_SEASON_DAYS:
        return 1, 365
    return days_of_year[(gaps.argmax() + 1) % len(gaps)], days_of_year[gaps.argmax()]


def _group_sources_by_input(sources: Sequence[SourceTable]) -> dict[str, list[SourceTable]]:
    sources_by_header = defaultdict(list)
    for source in sources:
        for header in source.values.columns:
            if header != source.roles.get("yield"):
                sources_by_header[header].append(source)
    return sources_by_header


def _merge_numeric(
    columns: SourceColumns, rows: pd.DataFrame, seasons: Doubles, *, is_series: bool
) -> Doubles:
    if is_series:
        return merging.merge_series(columns, rows, seasons)
    return merging.merge_yearly_values(columns, rows)[:, None]


def _is_series(source: SourceTable, column: pd.Series[Any]) -> bool:
    """Return whether `column` varies within a year. A dated table may repeat a yearly total."""
    if not source.has_dates:
        return False
    groups = column.groupby([source.keys[name] for name in KEY_COLUMNS if name in source.keys])
    return bool((groups.max() > groups.min()).any())


def _parse_numbers(source: SourceTable, header: str) -> pd.Series[float]:
    """Parse a numeric column. A few text cells become NaN, but a text column is an error."""
    numbers = frames.parse_numeric_column(source.values[header])
    if numbers is None:
        raise FieldcastError(f'{source.path}, column "{header}": expected numbers, but found text.')
    return numbers


def _parse_and_report(source: SourceTable, header: str, notes: list[str]) -> pd.Series[float]:
    """Parse a numeric column, and append a note on its text cells to `notes`."""
    numbers = _parse_numbers(source, header)
    notes += frames.describe_unparsed_cells(source.values[header], numbers, source.path)
    return numbers


def _is_copy_of_yield(values: Doubles, observed: Doubles) -> bool:
    is_present = ~np.isnan(values[:, 0])
    if values.shape[1] > 1 or is_present.sum() < _MIN_CORRELATION_ROWS:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation = np.corrcoef(values[is_present, 0], observed[is_present])[0, 1]
    return bool(abs(correlation) > _LEAKAGE_CORRELATION)


def _merge_display_names(sources: Sequence[SourceTable]) -> dict[str, str]:
    """Merge the tables' spellings. The first table takes precedence."""
    return {key: name for table in reversed(sources) for key, name in table.display_names.items()}


def _check_column_names(
    sources: Sequence[SourceTable], role_headers: Mapping[str, str], input_names: list[str]
) -> None:
    """Check that the columns named in options exist, and that there is a yield column."""
    for role, header in role_headers.items():
        if role not in headers.ROLE_PATTERNS:
            roles = frames.format_names(headers.ROLE_PATTERNS)
            raise FieldcastError(f'--column: unknown role "{role}". Use one of {roles}.')
        assigned_headers = {normalize_label(source.roles.get(role)) for source in sources}
        if normalize_label(header) not in assigned_headers:
            raise FieldcastError(f'--column {role}={header}: no file has a column "{header}".')
    for name in input_names:
        if not any(frames.match_header(source.values, name) for source in sources):
            raise FieldcastError(f'No file has an input column "{name}".')
    if "yield" not in sources[0].roles:
        candidates = frames.format_names(_group_sources_by_input(sources))
        raise FieldcastError(f"No yield column among {candidates}. Add --column yield=HEADER.")


def _check_duplicate_keys(source: SourceTable, yields: pd.Series[float]) -> None:
    """Reject repeated keys that another column distinguishes, instead of averaging them.

    Examples are counties of the same name in two states, and irrigated and rainfed land.
    """
    keys = [source.keys[name] for name in KEY_COLUMNS if name in source.keys]
    is_conflicting = yields.groupby(keys).transform("nunique") > 1
    if not is_conflicting.any():
        return
    for header, column in source.values.items():
        differs = (
            column[is_conflicting].groupby([key[is_conflicting] for key in keys]).nunique() > 1
        )
        if column.dtype.kind != "f" and differs.mean() > 0.5 and not frames.is_date_column(column):
            composite_header = "+".join(filter(None, [source.roles.get("region"), str(header)]))
            raise FieldcastError(
                f"{source.path}, line {is_conflicting.idxmax()}: this region and year has several "
                f'yields, which differ in "{header}". Add --column "region={composite_header}".'
            )
