"""The entry point of this package: routes each MQTT message to its parser and its stations."""

import unicodedata
from typing import TYPE_CHECKING

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import NO_STATION, DecodedMessage, Message, Reading, Rejection
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.topics import ANY
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.core.util.payloads import PayloadError, RejectionCause, format_value
from fieldcast_edge.core.util.topic_filters import TopicFilterSet
from fieldcast_edge.sources.parsers.native import decode_reading
from fieldcast_edge.sources.quality_monitor import QualityMonitor
from fieldcast_edge.sources.rain_monitor import RainMonitor

if TYPE_CHECKING:
    from fieldcast_edge.sources.binding import DeviceBinding
    from fieldcast_edge.sources.devices import DeviceRegistry

_MAX_CACHED_TOPICS = 20_000
_RAIN_COUNTER = Quantity.RAIN_COUNTER  # a global is faster than an enum attribute
_SOURCES_WITH_WEATHER = ("ecowitt", "ecowitt2mqtt", "weewx")


class MessageRouter:
    """Decodes messages into readings according to one configuration."""

    def __init__(self, config: Config) -> None:
        """Index the configured devices.

        Raises:
            FieldcastError: The `[devices]` tables are inconsistent.
        """
        self._config = config
        self._timezone = load_timezone(config.site.timezone, "[site]")
        self._topics = config.gateway.topics
        self._only_stations = frozenset(config.gateway.only)
        self._stations_by_topic: dict[str, str] = {}
        self._rain_monitor = RainMonitor(config)
        self._quality_monitor = QualityMonitor()
        self._bindings: dict[str, DeviceBinding] = {}
        self._registries = self._create_registries() if config.devices else {}

    def inherit_state(self, previous: "MessageRouter") -> None:
        """Continue from the router before a reload, for each device whose topic is unchanged."""
        self._rain_monitor.inherit_state(previous._rain_monitor)
        self._quality_monitor = previous._quality_monitor

        def get_identity(binding: "DeviceBinding") -> object:
            device = binding.device
            return (
                device.source,
                device.broker,
                device.topic_filter,
                device.id,
                *device.match.items(),
            )

        previous_bindings = {get_identity(old): old for old in previous._bindings.values()}
        for binding in self._bindings.values():
            if old := previous_bindings.get(get_identity(binding)):
                binding.inherit_state(old)

    def get_problems(self, now: float) -> list[Problem]:
        """Return the devices without values, the rain disagreements and the failing sensors."""
        device_problems = (binding.get_problem() for binding in self._bindings.values())
        return [
            *filter(None, device_problems),
            *self._rain_monitor.get_problems(now),
            *self._quality_monitor.get_problems(now),
        ]

    def get_topic_filters(self, broker: str) -> list[str]:
        """Return the non-overlapping filters to subscribe to on the broker with this name."""
        topic_filters: list[str] = []
        if broker == MAIN_BROKER:
            topic_filters += map(
                self._topics.format_reading_topic, sorted(self._only_stations) or [ANY]
            )
        if broker in self._registries:
            topic_filters += self._registries[broker].topic_filters
        return TopicFilterSet(topic_filters).get_minimal_filters()

    def get_warnings(self) -> list[str]:
        """Return warnings about settings that are valid but may be unintended."""
        warnings = []
        devices = self._config.devices
        if any(device.source == "zigbee2mqtt" for device in devices.values()):
            from fieldcast_edge.sources.parsers.zigbee2mqtt import LAST_SEEN_WARNING

            warnings.append(f"{LAST_SEEN_WARNING}, if it is not set.")
        warnings += (
            f"[devices.{name}]: OpenSprinkler reports runs only if its MQTT notifications "
            "for station start and finish are enabled. Its first valve is number 0 in zones."
            for name, device in devices.items()
            if device.source == "opensprinkler"
        )
        for name, device in devices.items():
            if device.source in _SOURCES_WITH_WEATHER:
                warnings += self._find_channels_without_weather(name)
        unused_brokers = set(self._config.brokers) - {device.broker for device in devices.values()}
        return warnings + [f'No device has broker = "{name}".' for name in sorted(unused_brokers)]

    def decode_message(self, broker: str, message: Message) -> DecodedMessage:
        """Decode a message that was received on the broker with this name.

        Never raises: the broker would redeliver the unacknowledged message after each restart.

        Returns:
            The readings, valve reports and rejections. All are empty if the message is neither a
            native reading nor from a configured device.
        """
        station = None
        try:
            if broker == MAIN_BROKER:
                topic = message.topic
                if station := self._stations_by_topic.get(topic) or self._parse_station(topic):
                    decoded = decode_reading(station, message, self._timezone)
                    for reading in decoded.readings:
                        if (
                            _RAIN_COUNTER in reading.values
                            or station in self._rain_monitor.gauge_stations
                        ):
                            self._rain_monitor.check_native_reading(reading)
                    return self._quality_monitor.check_message(decoded)
            registry = self._registries.get(broker)
            results = registry.decode_message(message) if registry else []
            return self._quality_monitor.check_message(self._merge_results(results))
        except PayloadError as error:
            cause, detail = error.cause, error.detail
        except Exception as error:
            cause = RejectionCause.INTERNAL_ERROR
            detail = f"{type(error).__name__} while decoding. Please report this, with the message"
        return DecodedMessage(rejections=(Rejection(cause.value, detail, station or NO_STATION),))

    def _find_channels_without_weather(self, name: str) -> list[str]:
        device, stations = self._config.devices[name], self._config.stations
        weather_station = device.station or name
        return [
            f'The station "{station}" gets no rain or weather from [devices.{name}]. Add '
            f'weather_from = "{weather_station}" to [stations.{station}].'
            for station in device.channels.values()
            if station != weather_station
            and not (
                station in stations
                and (stations[station].weather_from or stations[station].covered)
            )
        ]

    def _create_registries(self) -> "dict[str, DeviceRegistry]":
        # Imported here, so that a gateway with only native readings saves the memory.
        from fieldcast_edge.sources.devices import DeviceRegistry, create_bindings

        bindings = [
            binding
            for binding in create_bindings(self._config, self._timezone, self._rain_monitor)
            if not self._only_stations or self._only_stations & binding.stations
        ]
        self._bindings = {binding.name: binding for binding in bindings}
        return {
            broker: DeviceRegistry(
                (binding for binding in bindings if binding.device.broker == broker), self._timezone
            )
            for broker in {binding.device.broker for binding in bindings}
        }

    def _parse_station(self, topic: str) -> str | None:
        """Return and cache the station of a native reading's topic; None for any other topic."""
        levels = self._topics.split_topic(topic)
        if not levels or topic != self._topics.format_reading_topic(levels[0]):
            return None
        station = unicodedata.normalize("NFC", levels[0])
        if self._only_stations and station not in self._only_stations:
            return None
        if (registry := self._registries.get(MAIN_BROKER)) and registry.has_exact_topic(topic):
            return None
        if not is_valid_name(station):
            raise PayloadError(
                RejectionCause.BAD_NAME, f"station {format_value(station)} must be {NAME_RULE}"
            )
        if len(self._stations_by_topic) >= _MAX_CACHED_TOPICS:
            self._stations_by_topic.clear()
        self._stations_by_topic[topic] = station
        return station

    def _merge_results(self, results: list[DecodedMessage]) -> DecodedMessage:
        """Merge into one reading per station and time, and drop the stations outside `only`."""
        if len(results) == 1 and len(results[0].readings) < 2 and not self._only_stations:
            return results[0]
        readings: dict[tuple[str, float], Reading] = {}
        for result in results:
            for reading in result.readings:
                if self._serves_station(reading.station):
                    merged = readings.setdefault((reading.station, reading.time), reading)
                    merged.values.update(reading.values)
        return DecodedMessage(
            readings=tuple(readings.values()),
            has_timestamps=all(result.has_timestamps for result in results),
            rejections=tuple(
                rejection
                for result in results
                for rejection in result.rejections
                if self._serves_station(rejection.station)
            ),
            valve_reports=tuple(report for result in results for report in result.valve_reports),
            battery_levels=tuple(
                (station, level)
                for result in results
                for station, level in result.battery_levels
                if self._serves_station(station)
            ),
        )

    def _serves_station(self, station: str) -> bool:
        return not self._only_stations or station == NO_STATION or station in self._only_stations
