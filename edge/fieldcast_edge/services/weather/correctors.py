"""Storage of each station's learned feed corrections."""

from fieldcast_edge.forecaster.feed_correction import CORRECTION_CONFIGS, FeedCorrector
from fieldcast_edge.storage.codecs import Codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

# Keyed by "<station>/<task>". Stored as bytes, because FeedCorrector.deserialize replaces an
# unreadable record. A key without a task holds the blend score of release 0.1.0, which is unused.
_CORRECTORS = RecordTable(RecordKind.WEATHER_SCORES, Codec[bytes](encode=bytes, decode=bytes))


def load_corrector(records: RecordStore, station: str, task: str) -> FeedCorrector:
    """Return the stored corrector, or a new one with the shipped coefficients."""
    return FeedCorrector.deserialize(task, _CORRECTORS.get(records, f"{station}/{task}"))


def store_corrector(records: RecordStore, station: str, corrector: FeedCorrector) -> None:
    """Store `corrector` under its station and task."""
    _CORRECTORS.put(records, f"{station}/{corrector.task}", corrector.serialize())


def delete_correctors(records: RecordStore, station: str) -> None:
    """Delete the correctors of all of a station's tasks."""
    for task in CORRECTION_CONFIGS:
        _CORRECTORS.delete(records, f"{station}/{task}")
