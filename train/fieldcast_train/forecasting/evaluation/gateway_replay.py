"""Apply the gateway's stateful steps after the model to a backtest, in the gateway's order."""

from functools import partial

import numpy as np

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.feed_correction import FeedCorrector, predict_rain_scenarios
from fieldcast_edge.forecaster.live_adjustment import adjust_forecast
from fieldcast_edge.forecaster.sensor_faults import detect_sensor_faults
from fieldcast_edge.forecaster.skill_tracker import SkillTracker
from fieldcast_train.files.weather_archive import WeatherArchive


class GatewayReplay:
    """The state that a gateway keeps for one station and task. Pass it origins in order."""

    def __init__(
        self, forecaster: Forecaster, station: str, weather: WeatherArchive | None
    ) -> None:
        self._forecaster, self._weather = forecaster, weather
        # An imported model only overwrites hours of the default model's corrected forecast.
        self._native = forecaster.default if forecaster.imported else forecaster
        self._corrector = FeedCorrector.create(forecaster.task.name)
        self._native_tracker = SkillTracker.create(station, forecaster.task.name)
        self._imported_tracker = SkillTracker.create(station, forecaster.task.name)

    def predict(self, windows: Windows) -> tuple[Floats, list[str]]:
        """Return the (batch, 3, max_horizon) bands that would be published, and each status."""
        forecaster, native = self._forecaster, self._native
        bands = native.predict(windows, native.max_horizon)
        faults = detect_sensor_faults(windows, forecaster.task.name)
        # The gateway makes no forecast in an hour without a reading, so it learns nothing there.
        has_reading = np.isfinite(windows.values[:, forecaster.quantity, -1]).tolist()
        imported_bands, imported_hours = bands.copy(), [0] * len(bands)
        if forecaster.imported:
            coverages = forecaster.imported.overwrite_bands(windows, imported_bands)
            imported_hours = [coverage.hours for coverage in coverages]
        statuses: list[str] = []
        for row, origin in enumerate(windows.origin.tolist()):
            sensor_ok, record = row not in faults, has_reading[row]
            if self._weather and (feed := self._weather.get_feed(origin, bands.shape[2])):
                predict_scenarios = partial(predict_rain_scenarios, native, windows, row)
                bands[row] = self._corrector.correct_bands(
                    windows,
                    row,
                    bands[row],
                    feed,
                    predict_scenarios,
                    sensor_ok=sensor_ok,
                    record=record,
                )
            adjust = partial(
                adjust_forecast, windows=windows, row=row, sensor_ok=sensor_ok, record=record
            )
            adjusted = adjust(
                self._native_tracker, bands=bands[row], model_id=native.model.manifest.id
            )
            if hours := imported_hours[row]:
                bands[row, :, :hours] = imported_bands[row, :, :hours]
                model_id = forecaster.model.manifest.id
                adjusted = adjust(self._imported_tracker, bands=bands[row], model_id=model_id)
            bands[row] = adjusted.bands
            if sensor_ok:
                statuses.append("ok" if adjusted.fallback_reason is None else "fallback")
            else:
                statuses.append(faults[row].status)
        return bands, statuses
