"""Counts and logs rejected input, by station and cause."""

import logging
from collections import Counter

from fieldcast_edge.core.readings import Rejection
from fieldcast_edge.core.util.payloads import sanitize_text
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

log = logging.getLogger(__name__)

_REJECTION_COUNTS = RecordTable(RecordKind.REJECTED, msgpack_codec(dict[str, int]))
_MAX_LOGGED_TOPIC_LENGTH = 200


class RejectionCounter:
    """Rejection counts by cause. `totals` starts at zero in each process; a station's persist."""

    def __init__(self, records: RecordStore) -> None:
        self.totals: Counter[str] = Counter()
        self._records = records

    def add(self, rejection: Rejection, topic: str, *, persist: bool) -> None:
        """Count and log a rejection.

        Args:
            persist: Also store the count under `rejection.station`. Pass True for known stations
                only, or a flood of new names would grow the database without bound.
        """
        self.totals[rejection.cause] += 1
        logged_topic = sanitize_text(topic[:_MAX_LOGGED_TOPIC_LENGTH])
        log.warning("rejected on %s: %s: %s", logged_topic, rejection.cause, rejection.detail)
        if persist:
            counts = self.get_station_counts(rejection.station)
            counts[rejection.cause] = counts.get(rejection.cause, 0) + 1
            _REJECTION_COUNTS.put(self._records, rejection.station, counts)

    def get_station_counts(self, station: str) -> dict[str, int]:
        """Return the stored counts of a station, by cause."""
        return _REJECTION_COUNTS.get(self._records, station) or {}
