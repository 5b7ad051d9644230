"""Splitting of a wide or long table into stations and series, by the roles of its columns."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial

import numpy as np

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.core.util.csv_escape import unescape_formula
from fieldcast_train.files.parsing.arrays import IndexArray, factorize_cells, sample_cells
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.files.parsing.numbers import (
    ParsedNumbers,
    is_missing,
    is_number,
    parse_numbers,
)

type ColumnRoles = dict[str, list[TableColumn]]

# Role -> pattern of the normalized header. These columns describe a row; they are not measurements.
_ROLE_PATTERNS = {
    "station": r"(station|site|estacion|estacao|stazione|standort|location|plot|field|device|node"
    r"|logger|host|zone|block|dev eui|stn|stid|port)(s? ?(id|name|no|nr|num|number|code))?",
    "variable": r"(entity|variable|parameter|param|quantity|metric|measurement|sensor|probe|topic"
    r"|channel|element|field|name|key|type|statistic)( (id|name|type))?",
    "value": r"value|state|reading|val|wert|messwert|valor|valeur|valore|measurement|mean|result",
    "unit": r"units?( of measurement)?|einheit|uom",
    "depth": r"(sensor |probe |soil )?(depth|tiefe|profundidade?|profondeur)( \w+)?",
    "latitude": r"(latitude|lat|breite\w*|latitud)( deg\w*| n)?",
    "longitude": r"(longitude|lon|long|lng|lange\w*|longitud)( deg\w*| e)?",
    "moisture_unit": r"moisture unit",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class SeriesColumn:
    """The cells of one series of one station. Instances compare by identity.

    Attributes:
        label: The header in a wide table, or the variable name in a long one, with any depth.
        subheaders: Further header text, such as the unit.
        rows: The rows of `column` that belong to this series.
        parse_column: Returns the numbers of the whole column. The result is cached, and shared by
            all series of that column.
    """

    label: str
    subheaders: tuple[str, ...]
    column: TableColumn
    rows: IndexArray
    parse_column: Callable[[], ParsedNumbers]

    def get_values(self) -> Doubles:
        """Return the values in file order and in the file's unit, with NaN for non-numbers.

        The result may be shared, and must not be modified.
        """
        values = self.parse_column().values
        return values if len(self.rows) == len(values) else values[self.rows]


@dataclass(frozen=True, kw_only=True)
class StationRows:
    """The rows and series of one station. `name` is None if the table does not name it."""

    name: str | None
    rows: IndexArray
    columns: list[SeriesColumn]


def match_columns[T: (TableColumn, SeriesColumn)](candidates: list[T], selector: str) -> list[T]:
    """Return the columns that the header of a --column or --unit option selects.

    These are tried in order: the exact label; the label, name or position (#3) in any case; the
    label without its unit; and a wildcard pattern.
    """
    if not (key := _fold_case(selector)):
        return []

    def get_aliases(candidate: T) -> tuple[str, ...]:
        column = candidate.column if isinstance(candidate, SeriesColumn) else candidate
        return _fold_case(candidate.label), _fold_case(column.name), f"#{column.position}"

    predicates: tuple[Callable[[T], bool], ...] = (
        lambda c: c.label == selector,
        lambda c: key in get_aliases(c),
        lambda c: _fold_case(re.split(r" ?[(\[]|, | - ", c.label)[0]) == key,
        lambda c: "*" in key and fnmatchcase(_fold_case(c.label), key.replace("[", "[[]")),
    )
    for predicate in predicates:
        if matches := list(filter(predicate, candidates)):
            return matches
    return []


def assign_roles(
    table: TextTable, time_columns: list[TableColumn], selectors: Mapping[str, str]
) -> ColumnRoles:
    """Return the columns of each role. "variable", "value" and "unit" are empty in a wide table.

    Args:
        selectors: The --column options, which override detection for the roles that they name.
    """
    time_positions = {column.position for column in time_columns}
    columns = [column for column in table.columns if column.position not in time_positions]
    roles = {
        role: match_columns(columns, selectors[role])
        if role in selectors
        else [column for column in columns if re.fullmatch(pattern, _normalize_name(column))]
        for role, pattern in _ROLE_PATTERNS.items()
    }
    stations = roles["station"]
    variables = [column for column in roles["variable"] if _contains_text(column)]
    values = [
        column for column in roles["value"] if any(map(is_number, sample_cells(column.cells)))
    ]
    if variables and values:
        stations, variables = _disambiguate_long_table(stations, variables)
        roles |= {"variable": variables, "value": values[:1]}
    else:
        if "station" not in selectors:
            # In a wide table, a column that names the sensor or probe identifies the station.
            stations += [
                column
                for column in roles["variable"]
                if re.match(r"sensor|probe|name", _normalize_name(column))
            ]
        roles |= {"variable": [], "value": [], "unit": []}
    if "station" not in selectors:
        stations = [column for column in stations if not _contains_measurements(column)]
    return roles | {"station": _select_station_columns(stations)}


def split_stations(
    table: TextTable, time_columns: list[TableColumn], roles: ColumnRoles, rows: IndexArray
) -> Iterator[StationRows]:
    """Group `rows` by station, and each station's rows by variable, unit and depth."""
    role_columns = [column for columns in roles.values() for column in columns]
    reserved_positions = {column.position for column in time_columns + role_columns}
    value_columns = roles["value"] or [
        column for column in table.columns if column.position not in reserved_positions
    ]
    parsers = [
        cache(partial(parse_numbers, column.cells, table.decimal_mark)) for column in value_columns
    ]
    unit_columns, depth_columns = roles["unit"][:1], roles["depth"][:1]
    station_keys = [factorize_cells(column.cells) for column in roles["station"]]
    series_keys = [
        factorize_cells(column.cells) for column in roles["variable"] + unit_columns + depth_columns
    ]
    variable_count = len(roles["variable"])
    for name_parts, station_rows in _group_rows(station_keys, rows):
        series_columns = []
        for key, series_rows in _group_rows(series_keys, station_rows):
            variable = " ".join(key[:variable_count])
            units = key[variable_count : variable_count + len(unit_columns)]
            depth = f" {_format_depth(key[-1], depth_columns[0])}" if depth_columns else ""
            series_columns += [
                SeriesColumn(
                    label=(variable or column.label) + depth,
                    subheaders=units or column.subheaders,
                    column=column,
                    rows=series_rows,
                    parse_column=parser,
                )
                for column, parser in zip(value_columns, parsers, strict=True)
            ]
        name = "-".join(filter(None, map(_clean_station_name, name_parts)))
        yield StationRows(name=name or None, rows=station_rows, columns=series_columns)


def _disambiguate_long_table(
    stations: list[TableColumn], variables: list[TableColumn]
) -> tuple[list[TableColumn], list[TableColumn]]:
    """Assign a column named "field", which matches both roles, to the station or the variable."""
    stations = [column for column in stations if column.name != "_field"]  # InfluxDB's variable
    explicit_names = ("field", "quantity", "variable", "parameter")
    if not any(_normalize_name(column) in explicit_names for column in variables):
        return [column for column in stations if _normalize_name(column) != "field"], variables
    if len(variables) > 1:
        station_positions = {column.position for column in stations}
        variables = [column for column in variables if column.position not in station_positions]
    return stations, variables


def _select_station_columns(candidates: list[TableColumn]) -> list[TableColumn]:
    """Return the column named "station" and the first other one that varies, or else the first."""
    exact = [column for column in candidates if _normalize_name(column) == "station"]
    varying = [
        column
        for column in candidates
        if _normalize_name(column) != "station" and len(set(sample_cells(column.cells))) > 1
    ]
    return exact[:1] + varying[:1] or candidates[:1]


def _group_rows(
    keys: list[tuple[list[str], IndexArray]], rows: IndexArray
) -> Iterator[tuple[tuple[str, ...], IndexArray]]:
    """Yield each combination of the factorized `keys` that occurs in `rows`, with its rows."""
    if not keys:
        yield (), rows
        return
    (texts, text_indices), *other_keys = keys
    sorted_rows = rows[np.argsort(text_indices[rows], kind="stable")]
    for group in np.split(sorted_rows, np.flatnonzero(np.diff(text_indices[sorted_rows])) + 1):
        for other_texts, subgroup in _group_rows(other_keys, group):
            yield (texts[text_indices[group[0]]], *other_texts), subgroup


def _normalize_name(column: TableColumn) -> str:
    return normalize_header(column.name)


def _contains_text(column: TableColumn) -> bool:
    return any(not is_number(cell) and not is_missing(cell) for cell in sample_cells(column.cells))


def _contains_measurements(column: TableColumn) -> bool:
    """Names and integers can identify a station. Numbers with several decimals cannot."""
    return any(re.fullmatch(r"-?\d+[.,]\d{2,}", cell) for cell in sample_cells(column.cells))


def _format_depth(cell: str, depth_column: TableColumn) -> str:
    """Return the depth without its sign, followed by the unit from the column's header."""
    header = normalize_header(" ".join((depth_column.name, *depth_column.subheaders)))
    unit = re.search(r"\b(cm|mm|m|in)\b", header)
    return cell.lstrip("-") + (unit[0] if unit and is_number(cell) else "")


def _clean_station_name(cell: str) -> str:
    """Remove formula escaping, ANSI color codes and control characters."""
    text = re.sub(r"\x1b\[[\d;]*m", "", unescape_formula(cell))
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _fold_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
