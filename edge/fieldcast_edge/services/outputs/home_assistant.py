"""Home Assistant MQTT discovery: announce each station as a device, and publish its state."""

from collections.abc import Sequence
from math import inf

from msgspec import json

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.topics import format_discovery_status_topic
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.services.outputs.home_assistant_entities import (
    GATEWAY_DEVICE,
    STATE_EXPIRY_SECONDS,
    SUBSCRIPTION_DELAY_SECONDS,
    StationSensors,
    build_components,
    build_discovery_payload,
    build_gateway_state,
    build_station_state,
    get_discovery_topic,
)
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

REFRESH_INTERVAL_SECONDS = STATE_EXPIRY_SECONDS / 3
MAX_STATIONS_PER_TICK = 20  # bounds the memory of queued announcements

# The component keys last announced for each station, so that obsolete ones can be removed.
ANNOUNCED_COMPONENTS = RecordTable(RecordKind.HOME_ASSISTANT, json_codec(list[str]))


class HomeAssistantDiscovery(Service):
    """Publishes retained discovery payloads, and refreshes each station's state periodically.

    States are not retained, because redelivering an old one would restart its expiry timer.
    """

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        config = host.config
        self._probe_stations = dict.fromkeys(
            probe.station for zone in config.zones.values() for probe in zone.probes
        )
        stations = [
            GATEWAY_DEVICE,
            *config.stations,
            *self._probe_stations,
            *filter(None, (zone.main_station for zone in config.zones.values())),
            *ANNOUNCED_COMPONENTS.keys(host.records),
        ]
        self._topics = config.gateway.topics
        self._due_times = dict.fromkeys(stations, 0.0)
        self._forecast_hashes: dict[tuple[str, str], int] = {}
        self._announced_stations: dict[str, StationSensors] = {}

    def get_topic_filters(self) -> list[str]:
        """Return the topic of Home Assistant's birth message."""
        return [format_discovery_status_topic(self.host.config.outputs.discovery_prefix)]

    def get_next_due_time(self, now: float) -> float:
        """Return when a pending announcement, or the state that follows one, is due."""
        due_time = min(self._due_times.values(), default=inf)
        if not self.host.online or due_time > now + SUBSCRIPTION_DELAY_SECONDS:
            return inf
        return max(due_time, now + 1)

    def on_connect(self, now: float) -> None:
        """Schedule an announcement of every station."""
        self._announced_stations.clear()
        self._due_times = dict.fromkeys(self._due_times, 0.0)
        self.host.request_tick()

    def on_message(self, message: Message) -> None:
        """Announce every station again when Home Assistant starts."""
        if message.payload == b"online":
            self.on_connect(message.received_time)

    def on_publish(self, forecasts: Sequence[Forecast], now: float) -> None:
        """Publish the state of each station whose forecast changed, or announce new sensors."""
        changed_stations: dict[str, None] = {}
        for forecast in forecasts:
            key = (forecast.station, forecast.task)
            content = (forecast.origin, forecast.status, forecast.bands.tobytes())
            if self._forecast_hashes.get(key) != hash(content):
                self._forecast_hashes[key] = hash(content)
                changed_stations[forecast.station] = None
        for station in changed_stations:
            if self._announced_stations.get(station) == self._get_sensors(station):
                self._publish_state(station, now)
            else:
                self._announced_stations.pop(station, None)
                self._due_times[station] = 0.0
                self.host.request_tick()

    def on_problems_changed(self, now: float) -> None:
        """Publish the gateway's problem list."""
        if GATEWAY_DEVICE in self._announced_stations:
            self._publish_state(GATEWAY_DEVICE, now)

    def on_station_deleted(self, name: str, now: float) -> None:
        """Remove the station's device from Home Assistant."""
        self._due_times.pop(name, None)
        for task in (MOISTURE, IRRADIANCE):
            self._forecast_hashes.pop((name, task.name), None)
        self._announced_stations.pop(name, None)
        ANNOUNCED_COMPONENTS.delete(self.host.records, name)
        self.host.publish(get_discovery_topic(self.host.config, name), b"", retain=True)

    def on_tick(self, now: float) -> None:
        """Announce and refresh the stations that are due, longest overdue first."""
        if not self.host.online:
            return
        # A due time beyond the refresh interval means that the clock moved backwards.
        due_stations = [
            station
            for station, due_time in self._due_times.items()
            if not now < due_time <= now + REFRESH_INTERVAL_SECONDS
        ]
        due_stations.sort(key=self._due_times.__getitem__)
        for station in due_stations[:MAX_STATIONS_PER_TICK]:
            delay = REFRESH_INTERVAL_SECONDS
            if station not in self._announced_stations:
                self._announce_station(station)
                delay = SUBSCRIPTION_DELAY_SECONDS
            self._publish_state(station, now)
            self._due_times[station] = now + delay
        if len(due_stations) > MAX_STATIONS_PER_TICK:
            self.host.request_tick()

    def _get_sensors(self, station: str) -> StationSensors:
        """Return what the station measures itself. A zone's probe always measures moisture."""
        host = self.host
        moisture_unit = "m3/m3" if station in self._probe_stations else None
        if moisture := host.get_forecast(station, MOISTURE.name):
            moisture_unit = "kPa" if moisture.is_tension else moisture.unit
        irradiance = host.get_forecast(station, IRRADIANCE.name)
        settings = host.config.stations.get(station)
        if irradiance and settings and settings.weather_from:
            # Irradiance from `weather_from` is shown on that station's device.
            has_irradiance = host.get_forecast(settings.weather_from, IRRADIANCE.name) is None
            return StationSensors(moisture_unit, has_irradiance)
        return StationSensors(moisture_unit, irradiance is not None)

    def _announce_station(self, station: str) -> None:
        config, records = self.host.config, self.host.records
        sensors = self._announced_stations[station] = self._get_sensors(station)
        components = build_components(config, station, sensors)
        previous_keys = ANNOUNCED_COMPONENTS.get(records, station) or []
        payload = build_discovery_payload(config, station, components, previous_keys)
        self.host.publish(get_discovery_topic(config, station), json.encode(payload), retain=True)
        if list(components) != previous_keys:
            ANNOUNCED_COMPONENTS.put(records, station, list(components))

    def _publish_state(self, station: str, now: float) -> None:
        host = self.host
        if station == GATEWAY_DEVICE:
            payload = json.encode(build_gateway_state(host.list_problems()))
            host.publish(self._topics.home_assistant_problems, payload, qos=0)
            return
        moisture = host.get_forecast(station, MOISTURE.name)
        irradiance = host.get_forecast(station, IRRADIANCE.name)
        state = build_station_state(
            moisture, irradiance, now, host.get_problems("station", station)
        )
        host.publish(
            self._topics.format_home_assistant_state_topic(station), json.encode(state), qos=0
        )
