"""The .stm files of the International Soil Moisture Network, each of which holds one sensor.

Both download formats are read: a metadata line above the values, and CEOP with the metadata in
every row. The variable is stated only in the file name.
"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.parsing.grid import Grid
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.metadata import FileMetadata
from fieldcast_train.files.parsing.numbers import parse_numbers
from fieldcast_train.files.parsing.time_zones import make_fixed_timezone

_TIME = r"\d{4}/\d\d/\d\d \d\d:\d\d"
_NUMBER = r"-?\d+\.\d+"
# Experiment, network, station, latitude, longitude, elevation, and the depth range in metres.
_SITE = (
    rf"\S+ \S+ (?P<station>\S.*?) (?P<latitude>{_NUMBER}) (?P<longitude>{_NUMBER}) \S+ "
    rf"(?P<top>{_NUMBER}) (?P<bottom>{_NUMBER})"
)
_VALUE_AND_FLAGS = r" (?P<value>\S+)(?P<flags>(?: [A-Z]\d\d\S*| [A-Z]\b)*)"
_CEOP_PREFIX = rf"^{_TIME} (?P<time>{_TIME}) {_SITE}"  # the nominal time, then the actual one

# Variable in the file name -> header and unit.
_VARIABLES = {
    "sm": ("soil moisture", "m3/m3"),
    "ts": ("soil temperature", "degC"),
    "su": ("soil tension", "kPa"),
    "ta": ("air temperature", "degC"),
    "p": ("precipitation", "mm"),
}
# C is out of range, D dubious and M missing. D04 and D05 mark a rise in moisture without rain,
# which irrigation causes, so those values are kept. The provider's own flag follows ISMN's.
_REJECTED_FLAGS = r"^ M\b|C0\d|D(0[1-36-9]|10)"


def extract_table(grid: Grid, path: Path) -> tuple[TextTable, FileMetadata] | None:
    """Return the table of an ISMN file with its flagged values blank, or None for another file."""
    first_lines = [" ".join(" ".join(row).split()) for row in grid.get_rows(0, 2)]
    if site := re.match(_CEOP_PREFIX, first_lines[0]):
        row_pattern = _CEOP_PREFIX + _VALUE_AND_FLAGS
    elif re.match(_TIME, first_lines[-1]) and (site := re.match(_SITE, first_lines[0])):
        row_pattern = rf"^(?P<time>{_TIME}){_VALUE_AND_FLAGS}"
    else:
        return None
    # Commas between flags may have been taken for the delimiter, so the cells are joined again.
    lines = pc.replace_substring_regex(pc.binary_join_element_wise(*grid.columns, " "), r"\s+", " ")
    parts = pc.extract_regex(lines, row_pattern)
    rows = np.flatnonzero(pc.is_valid(parts))
    times, values, flags = (
        pc.struct_field(parts.take(rows), name) for name in ("time", "value", "flags")
    )
    is_rejected = pc.match_substring_regex(flags, _REJECTED_FLAGS)
    values = pc.if_else(is_rejected, "", values)
    name, unit = _identify_variable(path, parse_numbers(values).values)
    if name.startswith("soil"):
        name += f" {50 * (float(site['top']) + float(site['bottom'])):g}cm"
    columns = [
        TableColumn(name="time", cells=times, position=1),
        TableColumn(name=name, cells=values, position=3, subheaders=(unit,) if unit else ()),
        TableColumn(name="station", cells=pa.repeat(site["station"], len(rows)), position=2),
    ]
    rejected_count = np.count_nonzero(is_rejected)
    metadata = FileMetadata(
        latitude=float(site["latitude"]),
        longitude=float(site["longitude"]),
        timezone=make_fixed_timezone(0),
        timestamp_label="end",
        notes=(f"skipped {rejected_count:,} values that ISMN flags",) if rejected_count else (),
    )
    table = TextTable(location=grid.location, columns=columns, line_numbers=grid.line_numbers[rows])
    return table, metadata


def _identify_variable(path: Path, values: Doubles) -> tuple[str, str | None]:
    """Return the header and unit. A renamed file is soil moisture if its values fit that."""
    if match := re.search(rf"_([A-Za-z-]+)_{_NUMBER}_{_NUMBER}_", path.name):
        return _VARIABLES.get(match[1], (match[1], None))
    is_moisture = not ((values < 0) | (values > 1)).any() and not (values == 0).mean() > 0.5
    return _VARIABLES["sm"] if is_moisture else ("measurement", None)
