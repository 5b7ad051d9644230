"""Runs the forecast models on batches of stations: model, stage, calibration and sensor status."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from math import inf, isnan, nan
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.core.forecast import Forecast, ForecastStatus
from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.sensor_faults import SensorFault, detect_sensor_faults
from fieldcast_edge.gateway.fault_latch import FaultLatch
from fieldcast_edge.gateway.forecast_stage import ForecastStage
from fieldcast_edge.gateway.history_view import HistoryView
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.skill_store import SkillStore
from fieldcast_edge.storage.station_history import StationHistory

log = logging.getLogger(__name__)

WARM_UP_HOURS = 24


class Prediction(Struct, frozen=True, kw_only=True, gc=False):
    """A model's final bands, of shape (3, max_horizon). `note` is appended to the reason."""

    bands: Floats
    model_id: str
    fallback_reason: str | None
    note: str | None = None


class ModelOutput(Struct, kw_only=True, gc=False):
    """The predictions for one model input. They are reused for as long as `input_key` repeats.

    Attributes:
        native: From the fieldcast model, which assumes that nobody waters.
        published: The same, unless an imported model is installed.
        rain_scenario: The last rain series that was requested, as bytes, and its bands.
    """

    input_key: object
    native: Prediction
    published: Prediction
    rain_scenario: tuple[bytes, Floats] | None = None


class StationForecast(Struct, frozen=True, kw_only=True, gc=False):
    """One station's forecasts for one task, each over the model's whole horizon."""

    native: Forecast
    published: Forecast
    output: ModelOutput


class ForecastRequest(NamedTuple):
    """A station, the cache key of its stage input, and its previous result for the task."""

    station: StationHistory
    stage_key: object
    previous: StationForecast | None


def add_status(forecast: Forecast, status: ForecastStatus, reason: str) -> Forecast:
    """Return `forecast` with `status`, and with `reason` prepended to any existing reason."""
    reasons = f"{reason}; {forecast.reason}" if forecast.reason else reason
    return replace(forecast, status=status, reason=reasons)


class ModelRunner:
    """Turns station histories into forecasts. Only the stage depends on the clock."""

    def __init__(
        self,
        view: HistoryView,
        models: ModelRegistry,
        skills: SkillStore,
        fault_latch: FaultLatch,
        stage: ForecastStage | None,
    ) -> None:
        self._fault_latch = fault_latch
        self._view, self._models, self._skills, self._stage = view, models, skills, stage
        # Irradiance features exclude the open hour, so a forecast outlives the readings in it.
        self._irradiance_cache: dict[str, tuple[object, StationForecast]] = {}
        # The moisture features of the last batch, from which advice then asks for scenarios.
        self._last_features: dict[str, tuple[ModelOutput, Windows, int, Floats]] = {}

    def predict(
        self, requests: Sequence[ForecastRequest], task: str, now: float
    ) -> dict[str, StationForecast]:
        """Return forecasts by station name. Stations without the task's quantity are omitted."""
        results = {}
        batches: defaultdict[Forecaster, list[ForecastRequest]] = defaultdict(list)
        for request in requests:
            name = request.station.name
            if (reading_time := self._view.get_measured_time(request.station, task)) == -inf:
                continue
            cached = self._irradiance_cache.get(name) if task == IRRADIANCE.name else None
            if cached and cached[0] == self._get_irradiance_cache_key(request, reading_time):
                forecast = replace(cached[1].published, last_reading_time=reading_time)
                results[name] = replace(cached[1], native=forecast, published=forecast)
            else:
                batches[self._models.get_forecaster(task, name)].append(request)
        for forecaster, batch in batches.items():
            results |= self._predict_batch(batch, forecaster, now)
        return results

    def predict_rain_scenario(
        self, station: StationHistory, output: ModelOutput, rain: Floats
    ) -> Floats:
        """Return the calibrated moisture bands for `rain`, given the station's current `output`."""
        rain_key = rain.tobytes()
        if output.rain_scenario is not None and output.rain_scenario[0] == rain_key:
            return output.rain_scenario[1]
        forecaster = _get_native(self._models.get_forecaster(MOISTURE.name, station.name))
        if (last := self._last_features.get(station.name)) and last[0] is output:
            _, windows, row, features = last
        else:
            windows, row = self._build_windows([station], forecaster), 0
            self._mask_open_hours([station], windows)
            features = forecaster.features.compute(windows)[0]
        if self._view.is_covered(station.name):
            rain = np.zeros_like(rain)
        bands = forecaster.predict_rain_scenarios(features, rain[None])[0]
        bands = self._skills.adjust_bands(
            station.name, forecaster, windows, row, bands, sensor_ok=True, record=False
        ).bands
        output.rain_scenario = rain_key, bands
        return bands

    def _get_irradiance_cache_key(self, request: ForecastRequest, reading_time: float) -> object:
        """Return a value that changes with the model's input, or None if the hour is closed."""
        origin, revisions = get_hour_number(reading_time), []
        for source in (request.station, self._view.get_weather_source(request.station.name)):
            if source is not None:
                last_reading_time = source.metadata.last_reading_time
                if last_reading_time >= origin * SECONDS_PER_HOUR:
                    return None
                source.aggregate_changed_hours()
                # `revision` ignores a source's latest hour, which is a closed one if it lags.
                is_lagging = last_reading_time <= (origin - 1) * SECONDS_PER_HOUR
                revisions.append((source.revision, is_lagging and last_reading_time))
        return origin, request.stage_key, *revisions

    def _build_windows(self, stations: Sequence[StationHistory], forecaster: Forecaster) -> Windows:
        view, task = self._view, forecaster.task
        training = forecaster.model.manifest.training
        values = np.full((len(stations), len(HOURLY_QUANTITIES), WINDOW_HOURS), nan, np.float32)
        origins, coordinates, rain = [], [], None
        for row, station in enumerate(stations):
            origin = get_hour_number(view.get_measured_time(station, task.name))
            view.fill_hours(station, values[row], origin + 1 - WINDOW_HOURS, live=True)
            latitude, longitude = view.get_coordinates(station.name)
            if isnan(latitude) and training.latitude is not None and training.longitude is not None:
                latitude, longitude = training.latitude, training.longitude
            origins.append(origin)
            coordinates.append((latitude, longitude))
            if task is MOISTURE and view.is_covered(station.name):
                if rain is None:
                    rain = np.full((len(stations), task.horizon), nan, np.float32)
                rain[row] = 0
        latitudes, longitudes = np.array(coordinates).T
        return Windows(
            values=values,
            origin=np.array(origins, np.int64),
            latitude=latitudes,
            longitude=longitudes,
            is_index=np.array([s.metadata.aggregation_state.is_index for s in stations]),
            rain=rain,
        )

    def _mask_open_hours(self, stations: Sequence[StationHistory], windows: Windows) -> None:
        for row, origin in enumerate(windows.origin.tolist()):
            self._view.mask_open_hour(stations[row], windows.values[row], origin)

    def _predict_batch(
        self, requests: Sequence[ForecastRequest], forecaster: Forecaster, now: float
    ) -> dict[str, StationForecast]:
        task, stations = forecaster.task, [request.station for request in requests]
        windows = self._build_windows(stations, forecaster)
        # Before the open hour is masked, because frost counts from its first reading.
        faults = detect_sensor_faults(windows, task.name)
        if task is MOISTURE:
            faults = self._fault_latch.update([s.name for s in stations], windows, faults)
        self._mask_open_hours(stations, windows)
        outputs = self._get_outputs(requests, forecaster, windows, faults, now)
        results = {}
        for row, (request, output) in enumerate(zip(requests, outputs, strict=True)):
            create_forecast = partial(
                self._create_forecast, request.station, forecaster, windows, row, faults.get(row)
            )
            published = create_forecast(output.published)
            is_native = output.native is output.published or task is not MOISTURE
            native = published if is_native else create_forecast(output.native)
            result = StationForecast(native=native, published=published, output=output)
            if task is IRRADIANCE:
                cache_key = self._get_irradiance_cache_key(request, published.last_reading_time)
                if cache_key is not None:
                    self._irradiance_cache[request.station.name] = cache_key, result
            results[request.station.name] = result
        return results

    def _get_outputs(
        self,
        requests: Sequence[ForecastRequest],
        forecaster: Forecaster,
        windows: Windows,
        faults: dict[int, SensorFault],
        now: float,
    ) -> list[ModelOutput]:
        """Run the model on the windows that have changed since their previous forecast.

        The open hour contributes only its latest moisture, rain and irrigation, so a reading that
        repeats those values leaves the model's input unchanged.
        """
        outputs, input_keys = {}, {}
        for row, (request, origin) in enumerate(
            zip(requests, windows.origin.tolist(), strict=True)
        ):
            input_key = origin, request.stage_key, row in faults, crc32(windows.values[row].data)
            if request.previous and request.previous.output.input_key == input_key:
                outputs[row] = request.previous.output
            else:
                input_keys[row] = input_key
        if not input_keys:
            return list(outputs.values())
        changed = windows if not outputs else _select_rows(windows, list(input_keys))
        native = _get_native(forecaster)
        if forecaster.task is MOISTURE:
            features = native.features.compute(changed)
            raw_bands = native.predict_from_features(features)
            self._last_features = {}
        else:
            features, raw_bands = None, native.predict(changed, native.max_horizon)
        for index, (row, input_key) in enumerate(input_keys.items()):
            name, bands, sensor_ok = requests[row].station.name, raw_bands[index], row not in faults
            if self._stage is not None and requests[row].stage_key is not None:
                feature_row = bands if features is None else features[index]  # moisture only
                try:
                    bands = self._stage.correct_bands(
                        name,
                        forecaster.task.name,
                        changed,
                        index,
                        bands,
                        now,
                        sensor_ok=sensor_ok,
                        predict_rain_scenarios=partial(native.predict_rain_scenarios, feature_row),
                    )
                except Exception:  # the forecast is still valid without the feed
                    log.exception("could not apply the weather feed to %s", name)
            predictions = self._calibrate_predictions(
                name, forecaster, changed, index, bands, sensor_ok
            )
            outputs[row] = ModelOutput(
                input_key=input_key, native=predictions[0], published=predictions[1]
            )
            if features is not None:
                self._last_features[name] = outputs[row], changed, index, features[index]
        return [outputs[row] for row in range(len(requests))]

    def _calibrate_predictions(
        self,
        name: str,
        forecaster: Forecaster,
        windows: Windows,
        row: int,
        bands: Floats,
        sensor_ok: bool,
    ) -> tuple[Prediction, Prediction]:
        """Return the native and the published prediction, given the native model's `bands`."""

        def create_prediction(model: Forecaster, bands: Floats, note: str | None) -> Prediction:
            adjusted = self._skills.adjust_bands(
                name, model, windows, row, bands, sensor_ok=sensor_ok
            )
            return Prediction(
                bands=adjusted.bands.copy(),  # a cached view would keep the whole batch in memory
                model_id=model.model.manifest.id,
                fallback_reason=adjusted.fallback_reason,
                note=note,
            )

        native = create_prediction(_get_native(forecaster), bands, None)
        if forecaster.imported is None:
            return native, native
        imported_bands, window = bands[None].copy(), _select_rows(windows, [row])
        # The note describes the published hours, and later hours stay the default model's.
        published_hours = imported_bands[:, :, : forecaster.horizon]
        (coverage,) = forecaster.imported.overwrite_bands(window, published_hours)
        if not coverage.hours:
            return native, replace(native, note=coverage.note)
        # NaN hours are not scored, so the default model's do not dilute the imported model's loss.
        imported_bands[0, :, coverage.hours :] = nan
        imported = create_prediction(forecaster, imported_bands[0], coverage.note)
        merged_bands = np.where(np.isnan(imported.bands), native.bands, imported.bands)
        return native, replace(imported, bands=merged_bands)

    def _create_forecast(
        self,
        station: StationHistory,
        forecaster: Forecaster,
        windows: Windows,
        row: int,
        fault: SensorFault | None,
        prediction: Prediction,
    ) -> Forecast:
        task, aggregation_state = forecaster.task, station.metadata.aggregation_state
        series = windows.values[row, task.quantity]
        reading_time = self._view.get_measured_time(station, task.name)
        is_index = task is MOISTURE and aggregation_state.is_index
        if task is IRRADIANCE and station.metadata.last_irradiance_time != reading_time:
            source = self._view.get_weather_source(station.name) or station
            aggregation_state = source.metadata.aggregation_state
        forecast = Forecast(
            station=station.name,
            task=task.name,
            origin=get_hour_number(reading_time),
            last_reading_time=reading_time,
            latest_value=series.item(-1),
            bands=prediction.bands,
            unit="index" if is_index else task.quantity.unit,
            model_id=prediction.model_id,
            reason=prediction.note or "",
            is_estimated=task is IRRADIANCE and aggregation_state.is_estimated,
            is_tension=is_index and aggregation_state.is_tension,
        )
        # In order of increasing severity: the last status applied is the one published.
        if (hour_count := np.count_nonzero(series == series)) < WARM_UP_HOURS:
            forecast = add_status(forecast, "warming_up", f"only {hour_count} h of history so far")
        if prediction.fallback_reason:
            forecast = add_status(forecast, "fallback", prediction.fallback_reason)
        if isnan(windows.latitude.item(row)):
            reason = "coordinates are missing: set latitude and longitude in gateway.toml"
            forecast = add_status(forecast, "no_coordinates", reason)
        if fault:
            forecast = add_status(forecast, fault.status, fault.reason)
        if task is MOISTURE and isnan(forecast.latest_value):
            forecast = add_status(forecast, "stale", "the newest readings are masked by a mark")
        return forecast


def _get_native(forecaster: Forecaster) -> Forecaster:
    return forecaster.default if forecaster.imported else forecaster


def _select_rows(windows: Windows, rows: list[int]) -> Windows:
    return Windows(
        values=windows.values[rows],
        origin=windows.origin[rows],
        latitude=windows.latitude[rows],
        longitude=windows.longitude[rows],
        is_index=windows.is_index[rows],
        rain=None if windows.rain is None else windows.rain[rows],
    )
