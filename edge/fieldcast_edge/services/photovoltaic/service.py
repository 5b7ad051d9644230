"""Publishes each array's forecast whenever its station's irradiance forecast is published."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta

from msgspec import json

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.tasks import IRRADIANCE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour, format_timestamp, load_timezone
from fieldcast_edge.core.topics import format_discovery_status_topic
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.services.outputs.home_assistant_entities import SUBSCRIPTION_DELAY_SECONDS
from fieldcast_edge.services.photovoltaic.energy import (
    EnergyBand,
    EnergyCalibration,
    PendingDay,
    compute_energy,
)
from fieldcast_edge.services.photovoltaic.home_assistant import HomeAssistantArrays
from fieldcast_edge.services.photovoltaic.payload import PvMessage
from fieldcast_edge.services.photovoltaic.power import (
    PowerSeries,
    compute_power_series,
    resolve_orientation,
)
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

REFRESH_INTERVAL_SECONDS = 300  # the remaining energy and the date change without a reading

_CALIBRATIONS = RecordTable(RecordKind.PV, json_codec(EnergyCalibration))
_SCORED_FORECAST_HOUR = 12  # local time of the day-ahead forecast that calibration scores
# A forecast from a slightly old reading ends in tomorrow's late evening, which yields no energy.
_MAX_UNCOVERED_SECONDS = 3 * SECONDS_PER_HOUR


class PhotovoltaicService(Service):
    """Publishes the retained `<prefix>/<array>/pv` topics."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        config = host.config
        self._timezone = load_timezone(config.site.timezone, "site.timezone")
        self._home_assistant = HomeAssistantArrays(host) if config.outputs.home_assistant else None
        self._due_times = dict.fromkeys(config.arrays, 0.0)

    def get_topic_filters(self) -> list[str]:
        """Return the topic of Home Assistant's birth message, if that output is enabled."""
        prefix = self.host.config.outputs.discovery_prefix
        return [format_discovery_status_topic(prefix)] if self._home_assistant else []

    def get_next_due_time(self, now: float) -> float:
        """Return the next local midnight, when today and tomorrow change."""
        return self._get_local_time(now, days=1)

    def on_connect(self, now: float) -> None:
        """Announce the arrays, clear the topics of removed ones, and schedule a refresh."""
        config, records = self.host.config, self.host.records
        for name in _CALIBRATIONS.keys(records):
            if name not in config.arrays:
                self.host.publish(config.gateway.topics.format_pv_topic(name), b"", retain=True)
                _CALIBRATIONS.delete(records, name)
                if self._home_assistant:
                    self._home_assistant.remove_array(name)
        if self._home_assistant:
            for name in config.arrays:
                self._home_assistant.announce_array(name)
        self._due_times = dict.fromkeys(config.arrays, now + SUBSCRIPTION_DELAY_SECONDS)

    def on_message(self, message: Message) -> None:
        """Announce the arrays again when Home Assistant starts."""
        if message.payload == b"online":
            self.on_connect(message.received_time)

    def on_publish(self, forecasts: Sequence[Forecast], now: float) -> None:
        """Publish the arrays whose station has a new irradiance forecast."""
        stations = {forecast.station for forecast in forecasts if forecast.task == IRRADIANCE.name}
        for name, array in self.host.config.arrays.items():
            if array.station in stations:
                self._publish_array(name, now)

    def on_tick(self, now: float) -> None:
        """Refresh the arrays that are due."""
        for name, due_time in self._due_times.items():
            # A due time beyond the interval means that the clock moved backwards.
            if self.host.online and not now < due_time <= now + REFRESH_INTERVAL_SECONDS:
                self._publish_array(name, now)

    def _publish_array(self, name: str, now: float) -> None:
        config, array = self.host.config, self.host.config.arrays[name]
        today, tomorrow, end_time = (self._get_local_time(now, days) for days in range(3))
        self._due_times[name] = min(now + REFRESH_INTERVAL_SECONDS, tomorrow)
        forecast = self.host.get_forecast(array.station, IRRADIANCE.name, "extended")
        history = self.host.get_history(array.station)
        if forecast is None or history is None:
            return
        sensor = resolve_orientation(*self._get_sensor_angles(array.station), history.latitude)
        series = compute_power_series(array, sensor, history, forecast.origin, forecast.bands)
        calibration = self._update_calibration(name, forecast, series, now)

        def get_energy(start: float, end: float) -> EnergyBand | None:
            start_times = series.start_times
            if (
                start < start_times[0]
                or end > start_times[-1] + SECONDS_PER_HOUR + _MAX_UNCOVERED_SECONDS
            ):
                return None
            return compute_energy(series, start, end, calibration.log_scales)

        p10, p50, p90 = series.forecast_bands.round(3).tolist()
        valid_until = (forecast.origin + config.gateway.stale_after_hours) * SECONDS_PER_HOUR
        message = PvMessage(
            array=name,
            station=array.station,
            origin=format_hour(forecast.origin),
            issued=format_timestamp(now),
            valid_until=format_timestamp(valid_until),
            status=forecast.status,
            reason=forecast.reason,
            model=forecast.model_id,
            unit="kW",
            p10=p10,
            p50=p50,
            p90=p90,
            date=datetime.fromtimestamp(now, self._timezone).date().isoformat(),
            today_kwh=get_energy(today, tomorrow),
            remaining_kwh=get_energy(now, tomorrow),
            tomorrow_kwh=get_energy(tomorrow, end_time),
        )
        topic = config.gateway.topics.format_pv_topic(name)
        self.host.publish(
            topic, json.encode(message), retain=True, expires=now + REFRESH_INTERVAL_SECONDS
        )
        if self._home_assistant:
            days = (today, tomorrow, end_time)
            self._home_assistant.publish_state(message, series, days, self._timezone)

    def _update_calibration(
        self, name: str, forecast: Forecast, series: PowerSeries, now: float
    ) -> EnergyCalibration:
        """Score the days that have ended, and keep tomorrow's forecast to score it later."""
        stored = None
        with suppress(ValueError):  # an unreadable record only loses the learned band width
            stored = _CALIBRATIONS.get(self.host.records, name)
        calibration = stored or EnergyCalibration()
        if not self.host.config.gateway.live_calibration:
            calibration = EnergyCalibration()
        elif forecast.status == "ok":
            calibration = calibration.score_completed_days(series)
            if now >= self._get_local_time(now, days=0, hour=_SCORED_FORECAST_HOUR):
                start, end = self._get_local_time(now, days=1), self._get_local_time(now, days=2)
                energy = compute_energy(series, start, end, calibration.log_scales)
                calibration = calibration.add_forecast(PendingDay(start, end, energy))
        if calibration != stored:
            _CALIBRATIONS.put(self.host.records, name, calibration)
        return calibration

    def _get_sensor_angles(self, station: str) -> tuple[float, float | None]:
        """Return the tilt and azimuth of the sensor that supplies the station's irradiance."""
        stations = self.host.config.stations
        settings = stations.get(station)
        if settings and settings.weather_from and not settings.sensor_tilt:
            settings = stations.get(settings.weather_from)
        return (settings.sensor_tilt, settings.sensor_azimuth) if settings else (0.0, None)

    def _get_local_time(self, now: float, days: int, hour: int = 0) -> float:
        """Return the Unix time of `hour` o'clock, `days` after the local date of `now`."""
        day = datetime.fromtimestamp(now, self._timezone).date() + timedelta(days)
        return datetime.combine(day, time(hour), self._timezone).timestamp()
