"""The hourly and five-minute files of NOAA's US Climate Reference Network, which have no header."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fieldcast_train.files.parsing.grid import Grid
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.metadata import FileMetadata
from fieldcast_train.files.parsing.time_zones import make_fixed_timezone


class _FieldSpec(NamedTuple):
    name: str  # as in NOAA's documentation
    column_index: int
    unit: str
    flag_index: int | None = None


_DEPTHS_CM = (5, 10, 20, 50, 100)
_FIELDS_BY_COLUMN_COUNT = {
    38: [  # hourly02
        _FieldSpec("T_HR_AVG", 9, "degC"),
        _FieldSpec("P_CALC", 12, "mm"),
        _FieldSpec("SOLARAD", 13, "W/m2", flag_index=14),
        _FieldSpec("RH_HR_AVG", 26, "%", flag_index=27),
        *(_FieldSpec(f"SOIL_MOISTURE_{cm}", i, "m3/m3") for i, cm in enumerate(_DEPTHS_CM, 28)),
        *(_FieldSpec(f"SOIL_TEMP_{cm}", i, "degC") for i, cm in enumerate(_DEPTHS_CM, 33)),
    ],
    23: [  # subhourly01
        _FieldSpec("AIR_TEMPERATURE", 8, "degC"),
        _FieldSpec("PRECIPITATION", 9, "mm"),
        _FieldSpec("SOLAR_RADIATION", 10, "W/m2", flag_index=11),
        _FieldSpec("RELATIVE_HUMIDITY", 15, "%", flag_index=16),
        _FieldSpec("SOIL_MOISTURE_5", 17, "m3/m3"),
        _FieldSpec("SOIL_TEMPERATURE_5", 18, "degC"),
        _FieldSpec("WIND_1_5", 21, "m/s", flag_index=22),
    ],
}
_ROW_PREFIX = re.compile(r"\d{3,5} \d{8} \d{1,4} \d{8} ")  # WBAN, UTC date and time, local date
_ERRONEOUS_FLAG = "3"


def extract_table(grid: Grid, path: Path) -> tuple[TextTable, FileMetadata] | None:
    """Return the table of a USCRN file, also if saved from a spreadsheet, or None for another.

    Values that NOAA flags as erroneous are blank.
    """
    rows = [row for row in grid.get_rows(0, 20) if _ROW_PREFIX.match(" ".join(row))]
    column_count = max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)
    if column_count not in _FIELDS_BY_COLUMN_COUNT:
        return None
    cells = grid.columns
    timestamps = pc.binary_join_element_wise(cells[1], pc.utf8_lpad(cells[2], 4, "0"), "")
    columns = [
        TableColumn(name="UTC_DATE UTC_TIME", cells=timestamps, position=2),
        TableColumn(name="LONGITUDE", cells=cells[6], position=7),
        TableColumn(name="LATITUDE", cells=cells[7], position=8),
    ]
    for spec in _FIELDS_BY_COLUMN_COUNT[column_count]:
        values = cells[spec.column_index]
        if spec.flag_index is not None:
            values = pc.if_else(pc.equal(cells[spec.flag_index], _ERRONEOUS_FLAG), "", values)
        columns.append(
            TableColumn(
                name=spec.name,
                cells=values,
                position=spec.column_index + 1,
                subheaders=(spec.unit,),
            )
        )
    # Fields are separated by whitespace, so one missing field shifts the rest of its row.
    is_complete = pc.and_(
        pc.not_equal(cells[column_count - 1], ""), pc.match_substring_regex(cells[1], r"^\d{8}$")
    )
    table = TextTable(location=grid.location, columns=columns, line_numbers=grid.line_numbers)
    station_name = re.search(r"\d{4}-([A-Z]{2}_.+)", path.stem)
    metadata = FileMetadata(
        timezone=make_fixed_timezone(0),
        timestamp_label="end",
        logger_name=station_name[1] if station_name else rows[0][0],
    )
    return table.select_rows(np.flatnonzero(is_complete)), metadata
