"""Discovery of the devices that publish on a broker, for `fieldcast-edge listen`."""

import re
from itertools import count
from typing import NamedTuple

from msgspec import Struct

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.payloads import RejectionCause, sanitize_text
from fieldcast_edge.sources.discovery.device_table import (
    DiscoveredDevice,
    extract_device_id,
    format_device_table,
)
from fieldcast_edge.sources.discovery.preview import (
    Preview,
    preview_decoded_message,
    preview_message,
    preview_unknown_json,
)
from fieldcast_edge.sources.discovery.source_detection import (
    WEEWX_RECORDS,
    WEEWX_SCALARS,
    DetectedSource,
    detect_source,
)
from fieldcast_edge.sources.parse_result import ParserContext
from fieldcast_edge.sources.rain_monitor import RAIN_QUANTITIES
from fieldcast_edge.sources.router import MessageRouter

_MAX_DEVICES = 1000
_MAX_PATHS_PER_DEVICE = 100
_MAX_TOPIC_LENGTH = 300
_MAX_NAME_LENGTH = 48


class ScanResult(Struct, frozen=True, kw_only=True):
    """What to show for one message. `new_device` is set for an unconfigured device's first one."""

    title: str
    preview: Preview
    new_device: DiscoveredDevice | None = None


class _DeviceKey(NamedTuple):
    broker: str
    source: DetectedSource
    device_id: str | None


class DeviceScanner:
    """Previews messages, and collects the devices that are not in the configuration."""

    def __init__(self, config: Config) -> None:
        self._router = MessageRouter(config)
        self._timezone = load_timezone(config.site.timezone, "[site]")
        self._topics = config.gateway.topics
        self._used_names = {*config.devices, *config.stations}
        self._gauge_stations: set[str] = set()  # the configured stations that reported rain
        self._contexts: dict[tuple[str, DetectedSource], ParserContext] = {}
        self._configured_keys: set[_DeviceKey] = set()
        self._discovered_devices: dict[_DeviceKey, DiscoveredDevice] = {}

    def scan_message(self, broker: str, message: Message) -> ScanResult | None:
        """Preview a message. Return None if it is not from a sensor, such as a bridge's state."""
        decoded = self._router.decode_message(broker, message)
        for reading in decoded.readings:
            if len(self._gauge_stations) < 2 and not reading.values.keys().isdisjoint(
                RAIN_QUANTITIES
            ):
                self._gauge_stations.add(reading.station)
        unknown_device_notes = [
            rejection.detail
            for rejection in decoded.rejections
            if rejection.cause == RejectionCause.UNKNOWN_DEVICE
        ]
        configured_result = None
        if (
            decoded.readings
            or decoded.valve_reports
            or len(decoded.rejections) > len(unknown_device_notes)
        ):
            configured_result = ScanResult(
                title=sanitize_text(message.topic[:_MAX_TOPIC_LENGTH]),
                preview=preview_decoded_message(decoded),
            )
        if (source := self._detect_source(message)) is None:
            return configured_result

        preview = self._preview_message(broker, source, message)
        device_ids = preview.result.device_ids if preview.result else ()
        key = _DeviceKey(broker, source, device_ids[0][:_MAX_TOPIC_LENGTH] if device_ids else None)
        if configured_result:
            self._configured_keys.add(key)
            return configured_result
        if not _is_sensor_message(source, preview):
            return None
        preview.notes += unknown_device_notes
        label = sanitize_text(f"{source.name} {key.device_id or message.topic}")
        return ScanResult(
            title=f"{label} (not in gateway.toml)",
            preview=preview,
            new_device=self._update_device(key, preview),
        )

    def format_device_tables(self) -> list[str]:
        """Return the gateway.toml text for each discovered device."""
        devices = [
            device
            for key, device in self._discovered_devices.items()
            if key not in self._configured_keys and not self._is_redundant(key.broker, key.source)
        ]
        gauge_stations = self._gauge_stations | {
            device.name for device in devices if device.has_quantity(*RAIN_QUANTITIES)
        }
        # With several gauges, only the user knows which one is near each probe.
        weather_station = gauge_stations.pop() if len(gauge_stations) == 1 else None
        return [format_device_table(device, weather_station) for device in devices]

    def _detect_source(self, message: Message) -> DetectedSource | None:
        """Return None for the gateway's own topics, and once a limit is reached."""
        if (
            message.topic.startswith(self._topics.root)
            or len(message.topic) > _MAX_TOPIC_LENGTH
            or len(self._configured_keys) + len(self._discovered_devices) >= _MAX_DEVICES
        ):
            return None
        return detect_source(message)

    def _update_device(self, key: _DeviceKey, preview: Preview) -> DiscoveredDevice | None:
        """Add the preview's fields to its device, and return the device if it is new."""
        result = preview.result
        if key in self._configured_keys or result is None:
            return None
        if SOURCE_TYPES[key.source.name].shares_topic and not result.device_ids:
            return None
        is_new = key not in self._discovered_devices
        if is_new:
            device_id = key.device_id or extract_device_id(key.source)
            # ChirpStack's last id is the device's name, which is more readable than its DevEUI.
            label = result.device_ids[-1] if key.source.name == "chirpstack" else device_id
            self._discovered_devices[key] = DiscoveredDevice(
                name=self._allocate_name(label or key.source.topic_filter, key.source.name),
                broker=key.broker,
                source=key.source,
                id=device_id,
            )
        device = self._discovered_devices[key]
        if len(device.specs) < _MAX_PATHS_PER_DEVICE:
            device.specs |= preview.specs
        device.inferred_settings |= result.inferred_settings
        if result.valve_event and result.valve_event.valve:
            device.valves.add(int(result.valve_event.valve))
        return device if is_new else None

    def _is_redundant(self, broker: str, source: DetectedSource) -> bool:
        """Return whether these are WeeWX's scalar topics, and its JSON records were received."""
        return source == WEEWX_SCALARS and (broker, WEEWX_RECORDS) in self._contexts

    def _preview_message(self, broker: str, source: DetectedSource, message: Message) -> Preview:
        if len(self._contexts) >= _MAX_DEVICES:
            self._contexts.clear()
        context = self._contexts.setdefault((broker, source), ParserContext(self._timezone))
        if self._is_redundant(broker, source):
            return Preview()
        if source.name == "json":
            return preview_unknown_json(message, context)
        return preview_message(source.name, message, context)

    def _allocate_name(self, label: str, default_name: str) -> str:
        """Derive an unused device name from `label`, and mark it as used."""
        words = re.findall(r"[a-z0-9]+", label.lower())
        stem = "-".join(words)[-_MAX_NAME_LENGTH:].lstrip("-") or default_name
        candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in candidates if name not in self._used_names)
        self._used_names.add(name)
        return name


def _is_sensor_message(source: DetectedSource, preview: Preview) -> bool:
    result = preview.result
    if source.name == "json":  # the fallback for every unrecognized topic
        return bool(preview.specs)
    if result is None:
        return bool(preview.notes)
    has_record = result.samples and not any(sample.is_scalar for sample in result.samples)
    return bool(preview.specs or result.valve_event or result.errors or has_record)
