"""The one path to a station's forecasts: computed once, cached, and given a time-based status."""

import logging
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from math import isfinite

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.schema import GatewayConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.forecast_variant import ForecastVariant
from fieldcast_edge.core.tasks import FORECAST_TASKS, MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.core.util.clock_monitor import CLOCK_TOLERANCE_SECONDS
from fieldcast_edge.forecaster.skill_tracker import Skill
from fieldcast_edge.gateway.fault_latch import FaultLatch
from fieldcast_edge.gateway.forecast_stage import ForecastStage
from fieldcast_edge.gateway.history_view import HistoryView
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.model_runner import (
    ForecastRequest,
    ModelRunner,
    StationForecast,
    add_status,
)
from fieldcast_edge.gateway.skill_store import SkillStore
from fieldcast_edge.storage.records import RecordStore
from fieldcast_edge.storage.station_history import StationHistory

log = logging.getLogger(__name__)

MAX_BATCH_SIZE = 16  # stations; the windows and temporary arrays take 100 kB for each
# About 3 kB each. Beyond this count, the oldest entry is evicted and recomputed on demand.
MAX_CACHED_STATIONS = 512


class _CacheEntry(Struct, gc=False):
    """A station's latest result for each task, which is None if it has no such readings."""

    station: StationHistory
    stage_key: object
    results: dict[str, StationForecast | None]
    current_tasks: set[str]


class ForecastEngine:
    """Computes each station's forecasts once, and caches them until their inputs change.

    The caller must call `invalidate` whenever a station's history changes.
    """

    def __init__(
        self,
        view: HistoryView,
        records: RecordStore,
        settings: GatewayConfig,
        models: ModelRegistry,
    ) -> None:
        self._view, self._records = view, records
        self._stage: ForecastStage | None = None
        self._cache: OrderedDict[str, _CacheEntry] = OrderedDict()
        self.reconfigure(settings, models)

    def reconfigure(self, settings: GatewayConfig, models: ModelRegistry) -> None:
        """Use new settings and models, and discard all cached forecasts."""
        self._stale_after_hours, self._models = settings.stale_after_hours, models
        self._skills = SkillStore(self._records, settings.live_calibration)
        self._fault_latch = FaultLatch(self._records)
        self.clear_cache()

    def set_stage(self, stage: ForecastStage) -> None:
        """Pass all further forecasts through `stage`."""
        self._stage = stage
        self.clear_cache()

    def invalidate(self, name: str) -> None:
        """Mark the forecasts of a station, and of those that use its weather, as outdated."""
        if entry := self._cache.get(name):
            entry.current_tasks.clear()
        for dependent_name in self._view.dependent_stations.get(name, ()):
            if entry := self._cache.get(dependent_name):
                entry.current_tasks.clear()

    def clear_cache(self) -> None:
        """Discard all cached forecasts, for example after a model file has changed."""
        self._runner = ModelRunner(
            self._view, self._models, self._skills, self._fault_latch, self._stage
        )
        self._cache.clear()

    def get_skill(self, name: str, task: str) -> Skill | None:
        """Return the live skill of a station's model, or None if nothing has been scored yet."""
        return self._skills.get_tracker(name, self._models.get_forecaster(task, name)).get_skill()

    def reset_skill(self, name: str) -> None:
        """Delete a station's live scores, calibration, feed correction and latched probe fault."""
        self._skills.delete_trackers(name)
        self._fault_latch.clear(name)
        if self._stage is not None:
            self._stage.delete_station(name)
        self.clear_cache()

    def get_expiry_time(self, origin: int) -> float:
        """Return the Unix time at which a forecast from the hour number `origin` becomes stale."""
        return (origin + self._stale_after_hours) * SECONDS_PER_HOUR

    def get_forecasts(
        self,
        names: Sequence[str],
        now: float,
        clock_error: str | None = None,
        tasks: Iterable[str] = tuple(FORECAST_TASKS),
        variant: ForecastVariant = "published",
    ) -> list[Forecast]:
        """Return a forecast for each task and named station that measures the task's quantity.

        Args:
            now: Unix seconds. Affects the status and the choice of weather forecast.
            clock_error: Why the gateway's clock is known to be wrong, if it is.
        """
        entries = [entry for name in names if (entry := self._get_cache_entry(name, now))]
        forecasts = []
        for task in tasks:
            self._update_entries(entries, task, now)
            horizon = FORECAST_TASKS[task].horizon
            for entry in entries:
                if (result := entry.results[task]) is None:
                    continue
                forecast = result.native if variant == "unwatered" else result.published
                if variant != "extended" and forecast.bands.shape[1] > horizon:
                    forecast = replace(forecast, bands=forecast.bands[:, :horizon])
                forecasts.append(self._apply_time_status(forecast, now, clock_error))
        return forecasts

    def get_forecast(
        self,
        name: str,
        task: str,
        now: float,
        clock_error: str | None = None,
        variant: ForecastVariant = "published",
    ) -> Forecast | None:
        """Return one station's forecast for one task, or None if it has no such readings."""
        forecasts = self.get_forecasts([name], now, clock_error, [task], variant)
        return forecasts[0] if forecasts else None

    def predict_rain_scenario(self, name: str, rain: Floats, now: float) -> Floats | None:
        """Return the moisture bands for `rain`, or None if the station has no moisture readings.

        They come from the fieldcast model without the stage. The last scenario is cached.

        Args:
            rain: Millimetres in each hour of the horizon. NaN is unknown.
        """
        if (entry := self._get_cache_entry(name, now)) is None:
            return None
        self._update_entries([entry], MOISTURE.name, now)
        if (result := entry.results[MOISTURE.name]) is None:
            return None
        return self._runner.predict_rain_scenario(entry.station, result.output, rain)

    def _get_cache_entry(self, name: str, now: float) -> _CacheEntry | None:
        if (station := self._view.find_station(name)) is None:
            return None
        stage_key = self._stage.get_cache_key(name, now) if self._stage else None
        entry = self._cache.get(name)
        # History replaces its StationHistory objects when it recovers from a disk failure.
        if entry is None or entry.station is not station or entry.stage_key != stage_key:
            entry = self._cache[name] = _CacheEntry(station, stage_key, {}, set())
            if len(self._cache) > MAX_CACHED_STATIONS:
                self._cache.popitem(last=False)
        return entry

    def _update_entries(self, entries: list[_CacheEntry], task: str, now: float) -> None:
        outdated = [entry for entry in entries if task not in entry.current_tasks]
        for start in range(0, len(outdated), MAX_BATCH_SIZE):
            batch = outdated[start : start + MAX_BATCH_SIZE]
            requests = [ForecastRequest(e.station, e.stage_key, e.results.get(task)) for e in batch]
            results = self._runner.predict(requests, task, now)
            for entry, request in zip(batch, requests, strict=True):
                result = results.get(entry.station.name)
                is_new = result and not (
                    request.previous and request.previous.output is result.output
                )
                if result and is_new and not isfinite(result.published.bands.sum()):
                    model_id, name = result.published.model_id, entry.station.name
                    log.error("%s returned non-finite values for %s", model_id, name)
                    result = None
                entry.results[task] = result
                entry.current_tasks.add(task)

    def _apply_time_status(
        self, forecast: Forecast, now: float, clock_error: str | None
    ) -> Forecast:
        reading_time = forecast.last_reading_time
        if now > self.get_expiry_time(forecast.origin):
            reason = f"the newest reading is from {format_timestamp(reading_time)}"
            return add_status(forecast, "stale", reason)
        if not clock_error and reading_time > now + CLOCK_TOLERANCE_SECONDS:
            clock_error = (
                f"the newest reading, of {format_timestamp(reading_time)}, "
                "is ahead of the gateway's clock"
            )
        return add_status(forecast, "clock_doubtful", clock_error) if clock_error else forecast
