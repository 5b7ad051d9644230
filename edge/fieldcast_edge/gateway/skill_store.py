"""The stations' skill trackers, loaded on demand and stored whenever they change."""

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.live_adjustment import AdjustedForecast, adjust_forecast
from fieldcast_edge.forecaster.skill_tracker import SkillTracker
from fieldcast_edge.storage.codecs import Codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

# Stored as bytes: SkillTracker.deserialize replaces an unreadable record with a new tracker.
_SKILL_TRACKERS = RecordTable(RecordKind.SKILL, Codec[bytes](encode=bytes, decode=bytes))
# An imported model is scored separately from the default model, which keeps running for advice.
_IMPORTED_SUFFIX = "/imported"


class SkillStore:
    """Live scoring and calibration. With `is_enabled=False`, bands pass through unchanged."""

    def __init__(self, records: RecordStore, is_enabled: bool) -> None:
        self._records, self._is_enabled = records, is_enabled
        self._trackers: dict[str, SkillTracker] = {}

    def get_tracker(self, name: str, forecaster: Forecaster) -> SkillTracker:
        """Return the tracker of a station's model, loading or creating it on first use."""
        key = _format_key(name, forecaster)
        if (tracker := self._trackers.get(key)) is None:
            serialized = _SKILL_TRACKERS.get(self._records, key)
            tracker = SkillTracker.deserialize(name, forecaster.task.name, serialized)
            self._trackers[key] = tracker
        return tracker

    def adjust_bands(
        self,
        name: str,
        forecaster: Forecaster,
        windows: Windows,
        row: int,
        bands: Floats,
        *,
        sensor_ok: bool,
        record: bool = True,
    ) -> AdjustedForecast:
        """Apply `adjust_forecast` with the station's tracker, and store the tracker if needed."""
        if not self._is_enabled:
            return AdjustedForecast(bands=bands, fallback_reason=None, tracker_changed=False)
        tracker, model_id = self.get_tracker(name, forecaster), forecaster.model.manifest.id
        adjusted = adjust_forecast(
            tracker, windows, row, bands, model_id=model_id, sensor_ok=sensor_ok, record=record
        )
        if adjusted.tracker_changed:
            _SKILL_TRACKERS.put(self._records, _format_key(name, forecaster), tracker.serialize())
        return adjusted

    def delete_trackers(self, name: str) -> None:
        """Delete a station's trackers from memory and from the records."""
        for task in FORECAST_TASKS:
            for key in (f"{name}/{task}", f"{name}/{task}{_IMPORTED_SUFFIX}"):
                self._trackers.pop(key, None)
                _SKILL_TRACKERS.delete(self._records, key)


def _format_key(name: str, forecaster: Forecaster) -> str:
    return f"{name}/{forecaster.task.name}{_IMPORTED_SUFFIX if forecaster.imported else ''}"
