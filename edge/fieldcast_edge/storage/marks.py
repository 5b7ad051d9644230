"""A technician's annotations of the history: bad periods and probe reinstallations.

Marks mask values at read time. They never modify stored readings, so they can be cleared.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable


class Mark(Struct, frozen=True):
    """A bad period or a probe reinstallation.

    Attributes:
        start: Unix time at which the bad period began, or the probe was reinstalled.
        end: Unix time at which the bad period ended. None for a reinstallation.
        quantities: The quantities that are invalid during a bad period.
    """

    station: str
    start: float
    end: float | None = None
    quantities: tuple[Quantity, ...] = ()


MARKS = RecordTable(RecordKind.MARKS, msgpack_codec(list[Mark]))


def apply_mark(records: RecordStore, station: str, mark: Mark | None) -> None:
    """Store `mark` unless it is a duplicate. If `mark` is None, clear the station's marks."""
    marks = MARKS.get(records, station) or []
    if mark is None:
        MARKS.delete(records, station)
    elif mark not in marks:
        MARKS.put(records, station, [*marks, mark])


def load_marks(records: RecordStore) -> dict[str, list[Mark]]:
    """Return all marks, by station."""
    return dict(MARKS.items(records))


def mask_bad_periods(marks: Sequence[Mark], values: Floats, start_hour: int) -> None:
    """Set every hour that overlaps a bad period to NaN, in place.

    Args:
        values: Hourly values of shape (quantities, hours).
        start_hour: Hour number of the first column.
    """
    for mark in marks:
        if mark.end is not None:
            start_column = max(_get_first_hour(mark) - start_hour, 0)
            end_column = max(get_hour_number(mark.end) + 1 - start_hour, 0)
            values[list(mark.quantities), start_column:end_column] = np.nan


def get_installation_hours(marks: Sequence[Mark]) -> list[int]:
    """Return the first hour number after each probe reinstallation, in ascending order."""
    return sorted({_get_first_hour(mark) for mark in marks if mark.end is None})


def _get_first_hour(mark: Mark) -> int:
    """Return the first hour that ends strictly after `mark.start`."""
    return int(mark.start // SECONDS_PER_HOUR) + 1
