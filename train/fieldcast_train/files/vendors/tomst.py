"""The files of TOMST TMS loggers, which have no header and hold soil moisture as raw counts."""

import re
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from fieldcast_train.files.parsing.grid import Grid
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.metadata import FileMetadata
from fieldcast_train.files.parsing.time_zones import make_fixed_timezone

# Index, UTC time, time zone in quarter hours, T1, T2, T3, moisture count, shake and error flag.
_ROW = re.compile(r"\d+;[\d./-]{8,10}( [\d:]+)?;-?\d+(;-?\d+([.,]\d+)?){3};\d+;\d+;\d+;*")
_ERROR_FLAG_INDEX = 8
# Name, column index and unit. T2 is at the surface and T3 just above it, so neither is the
# temperature of the air in a screen.
_COLUMNS = (
    ("time", 1, ()),
    ("soil temperature T1", 3, ("degC",)),
    ("surface temperature T2", 4, ("degC",)),
    ("near-surface temperature T3", 5, ("degC",)),
    ("soil_moisture", 6, ()),
)


def extract_table(grid: Grid, path: Path) -> tuple[TextTable, FileMetadata] | None:
    """Return the table of a TOMST file, without rows that have the error flag, or None."""
    rows = [row for row in grid.get_rows(0, 5) if any(row)]
    if not rows or not all(_ROW.fullmatch(";".join(row)) for row in rows):
        return None
    columns = [
        TableColumn(name=name, cells=grid.columns[index], position=index + 1, subheaders=units)
        for name, index, units in _COLUMNS
    ]
    table = TextTable(location=grid.location, columns=columns, line_numbers=grid.line_numbers)
    flags = grid.columns[_ERROR_FLAG_INDEX]
    error_count = np.count_nonzero(pc.equal(flags, "1"))
    serial_number = re.search(r"data_(\d{8})", path.stem)
    metadata = FileMetadata(
        timezone=make_fixed_timezone(0),
        logger_name=serial_number[1] if serial_number else None,
        notes=(f"skipped {error_count:,} rows with the clock error flag",) if error_count else (),
    )
    is_valid = pc.and_(pc.not_equal(flags, "1"), pc.not_equal(flags, ""))
    return table.select_rows(np.flatnonzero(is_valid)), metadata
