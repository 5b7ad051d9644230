"""An hourly record of each zone's depletion, for charts and reports."""

import numpy as np

from fieldcast_edge.core.times import HOURS_PER_DAY, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.services.advice.payload import Advice
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.storage.codecs import Codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

# One record per zone and UTC day, with shape (2, 24): the depletion and the depletion at the refill
# point, in mm, as little-endian float32.
_ZONE_DAYS: RecordTable[Floats] = RecordTable(
    RecordKind.ZONE_HISTORY,
    Codec(
        encode=lambda values: values.astype("<f4").tobytes(),
        decode=lambda content: np.frombuffer(content, "<f4").reshape(2, HOURS_PER_DAY),
    ),
)


def read_depletion_history(
    records: RecordStore, zone: str, start_hour: int, end_hour: int
) -> Floats:
    """Return the depletion and the refill depletion in mm, with shape (2, end_hour - start_hour).

    Hours in which the gateway did not know the depletion are NaN.
    """
    first_day, offset = divmod(start_hour, HOURS_PER_DAY)
    end_day = end_hour // HOURS_PER_DAY + 1
    values = np.full((2, end_day - first_day, HOURS_PER_DAY), np.nan, np.float32)
    for key, day_values in _ZONE_DAYS.items(
        records, _format_key(zone, first_day), _format_key(zone, end_day)
    ):
        values[:, int(key.rpartition("/")[2]) - first_day] = day_values
    return values.reshape(2, -1)[:, offset : offset + end_hour - start_hour]


class ZoneHistoryService(Service):
    """Stores each zone's depletion once an hour, and when it crosses the refill point."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        self._last_stored: dict[str, tuple[int, bool]] = {}

    def on_advice(self, advice: Advice, now: float) -> None:
        """Store the advice's depletion, if it has one and a write is due."""
        if advice.depletion_mm is None or advice.refill_at_mm is None:
            return
        hour = get_hour_number(now)
        key = hour, advice.depletion_mm >= advice.refill_at_mm
        if self._last_stored.get(advice.zone) == key:
            return
        self._last_stored[advice.zone] = key
        day, hour_of_day = divmod(hour, HOURS_PER_DAY)
        record_key = _format_key(advice.zone, day)
        values = np.full((2, HOURS_PER_DAY), np.nan, np.float32)
        if (stored_values := _ZONE_DAYS.get(self.host.records, record_key)) is not None:
            values[:] = stored_values
        values[:, hour_of_day] = advice.depletion_mm, advice.refill_at_mm
        _ZONE_DAYS.put(self.host.records, record_key, values)


def _format_key(zone: str, day: int) -> str:
    return f"{zone}/{day:05}"  # zero padding makes key order chronological
