"""Payloads of the requests that change the history. Their layouts are stored formats."""

from math import nan
from typing import Self

import numpy as np
from msgspec import Struct, field

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.request_spool import RequestKind, RequestType


class ImportRequest(Struct, frozen=True):
    """A request to import one station's hourly values, packed as little-endian float32."""

    station: str
    start: int
    values: bytes
    is_index: bool = field(name="index")
    latitude: float = nan
    longitude: float = nan
    is_tension: bool = False

    @classmethod
    def from_hourly(cls, table: Hourly) -> Self:
        """Pack `table` into a request."""
        return cls(
            station=table.station,
            start=table.start,
            values=table.values.astype("<f4").tobytes(),
            is_index=table.is_index,
            is_tension=table.is_tension,
            latitude=table.latitude,
            longitude=table.longitude,
        )

    def to_hourly(self) -> Hourly:
        """Unpack the request into a table with read-only values."""
        values = np.frombuffer(self.values, "<f4").reshape(len(HOURLY_QUANTITIES), -1)
        return Hourly(
            station=self.station,
            start=self.start,
            values=values,
            latitude=self.latitude,
            longitude=self.longitude,
            is_index=self.is_index,
            is_tension=self.is_tension,
        )


class MarkRequest(Struct, frozen=True, array_like=True):
    """A request to add `mark` to a station, or to clear all of its marks if `mark` is None."""

    station: str
    mark: Mark | None


class DeleteStationsRequest(Struct, frozen=True):
    """A request to delete stations with all their readings and records."""

    stations: tuple[str, ...]


DELETE_STATIONS_REQUEST = RequestType(RequestKind.DELETE, msgpack_codec(DeleteStationsRequest))
IMPORT_REQUEST = RequestType(RequestKind.IMPORT, msgpack_codec(ImportRequest))
MARK_REQUEST = RequestType(RequestKind.MARK, msgpack_codec(MarkRequest))
