"""The WeeWX archive table, whose unit system is in the `usUnits` column."""

import re
from dataclasses import replace

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import factorize_cells
from fieldcast_train.files.parsing.layout import TableColumn, TextTable

_UNIT_SYSTEMS = ("1", "16", "17")  # US, METRIC and METRICWX
# Lower-case header pattern -> its unit in each of _UNIT_SYSTEMS.
_UNITS = {
    r"(out|soil)temp\d?": ("degF", "degC", "degC"),
    r"windspeed": ("mph", "km/h", "m/s"),
    r"pressure": ("inHg", "hPa", "hPa"),
    r"rain": ("in", "cm", "mm"),
    r"rainrate": ("in/h", "cm/h", "mm/h"),
    r"soilmoist\d": ("cbar", "cbar", "cbar"),
}


def add_units(table: TextTable) -> TextTable:
    """Return a WeeWX table with each column's unit as its subheader, and any other unchanged.

    Raises:
        FieldcastError: The table mixes unit systems.
    """
    system_column = next((c for c in table.columns if c.name.lower() == "usunits"), None)
    if system_column is None:
        return table
    systems = set(_UNIT_SYSTEMS).intersection(factorize_cells(system_column.cells)[0])
    if not systems:
        return table
    if len(systems) > 1:
        raise FieldcastError(
            f"{table.location}: usUnits changes between rows. Save each system in its own file."
        )
    system_index = _UNIT_SYSTEMS.index(systems.pop())
    return replace(table, columns=[_add_unit(column, system_index) for column in table.columns])


def _add_unit(column: TableColumn, system_index: int) -> TableColumn:
    name = column.name.lower()
    units = (
        units[system_index] for pattern, units in _UNITS.items() if re.fullmatch(pattern, name)
    )
    return replace(column, subheaders=tuple(units))
