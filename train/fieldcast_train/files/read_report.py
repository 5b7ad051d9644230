"""The record of how files were interpreted. `report_text` formats it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity


@dataclass(frozen=True, kw_only=True)
class ColumnReport:
    """A column that is used.

    Attributes:
        source_unit: The file's unit.
        is_unit_stated: The file or the user states `source_unit`.
        inference_note: The evidence for an inferred unit or quantity.
        value_count: The number of accepted values.
        minimum: In the standard unit. NaN if no value is accepted, as is `maximum`.
        rejections: One description, with a count, per kind of rejected value.
    """

    label: str
    quantity: Quantity
    source_unit: str
    is_unit_stated: bool
    inference_note: str | None
    value_count: int
    minimum: float
    maximum: float
    rejections: tuple[str, ...] = ()


class UnusedColumn(NamedTuple):
    """A column that is not used, and the reason."""

    label: str
    reason: str


@dataclass(kw_only=True)
class FileReport:
    """How one station's rows of one table were read. Each stage of reading adds to it.

    Attributes:
        location: The file and worksheet.
        station: The name from a station column.
        time_header: The headers of the time columns.
        clock: The time zone and its source. None if no column is recognised.
        has_utc_offsets: The offsets in the timestamps are used, and not a time zone.
    """

    location: str
    station: str | None
    row_count: int
    time_header: str
    step_seconds: float
    clock: str | None = None
    has_utc_offsets: bool = False
    used_columns: list[ColumnReport] = field(default_factory=list)
    unused_columns: list[UnusedColumn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReadResult:
    """The stations in a set of files, a report per file, and notes on how they were combined."""

    stations: list[Hourly]
    files: list[FileReport]
    notes: list[str]
