"""Lookup of the configured devices that a message belongs to."""

from collections.abc import Iterable
from datetime import tzinfo

from fieldcast_edge.config.devices import DeviceConfig, check_choice
from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.config.zones import get_exclusive_stations
from fieldcast_edge.core.readings import DecodedMessage, Message, Rejection
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.payloads import PayloadError, RejectionCause, format_value
from fieldcast_edge.core.util.topic_filters import TopicFilterSet
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.sources.binding import DeviceBinding
from fieldcast_edge.sources.json_paths import get_value_at
from fieldcast_edge.sources.parse_result import ParserContext
from fieldcast_edge.sources.parsers import load_parser
from fieldcast_edge.sources.parsers.generic import parse_fields
from fieldcast_edge.sources.quantity_owners import assign_quantities
from fieldcast_edge.sources.rain_monitor import RainMonitor

_MAX_UNKNOWN_DEVICES = 256


class DeviceRegistry:
    """The devices on one broker, indexed by topic filter."""

    def __init__(self, bindings: Iterable[DeviceBinding], timezone: tzinfo) -> None:
        self._groups_by_filter: dict[str, dict[tuple[str, str | None], _DeviceGroup]] = {}
        for binding in bindings:
            device = binding.device
            groups = self._groups_by_filter.setdefault(device.topic_filter, {})
            id_path = next(iter(device.match), None)
            if (device.source, id_path) not in groups:
                groups[device.source, id_path] = _DeviceGroup(device.source, id_path, timezone)
            groups[device.source, id_path].add_binding(binding)
        self._filter_set = TopicFilterSet(self._groups_by_filter)

    @property
    def topic_filters(self) -> list[str]:
        """The topic filters of all devices."""
        return list(self._groups_by_filter)

    def has_exact_topic(self, topic: str) -> bool:
        """Return whether a device is configured with `topic` itself, rather than a wildcard."""
        return topic in self._groups_by_filter

    def decode_message(self, message: Message) -> list[DecodedMessage]:
        """Return one result for each device that the message belongs to."""
        return [
            decoded
            for topic_filter in self._filter_set.find_matching(message.topic)
            for group in self._groups_by_filter[topic_filter].values()
            for decoded in group.decode_message(message)
        ]


def create_bindings(
    config: Config, timezone: tzinfo, rain_monitor: RainMonitor
) -> list[DeviceBinding]:
    """Create a binding for each device.

    Args:
        timezone: The site's time zone, which applies to devices without their own.

    Raises:
        FieldcastError: A device names an unknown broker, zone or time zone, or conflicts with
            another device.
    """
    for name, device in config.devices.items():
        _check_references(name, device, config)
    assignments = assign_quantities(config)
    stations_by_zone = get_exclusive_stations(config.zones)
    return [
        DeviceBinding(
            name=name,
            device=device,
            owned_quantities=assignments[name],
            timezone=(
                load_timezone(device.timezone, f"[devices.{name}]") if device.timezone else timezone
            ),
            stations_by_zone=stations_by_zone,
            rain_monitor=rain_monitor,
        )
        for name, device in config.devices.items()
    ]


def _check_references(name: str, device: DeviceConfig, config: Config) -> None:
    try:
        if device.broker != MAIN_BROKER:
            check_choice("broker", device.broker, config.brokers)
        for zone in device.zones_by_valve.values():
            check_choice("zone", zone, config.zones)
    except ValueError as error:
        raise FieldcastError(f"[devices.{name}]: {error}.") from None


class _DeviceGroup:
    """The devices with one source and topic filter. A message is parsed once to find its sender.

    The sender is identified by the parser if the source shares a topic, or else by the value at
    `id_path`, the first key of `match`. Without either, every device in the group receives it.
    """

    def __init__(self, source: str, id_path: str | None, timezone: tzinfo) -> None:
        self._source = source
        self._id_path = id_path
        self._context = ParserContext(timezone)
        self._parse_message = load_parser(source) if SOURCE_TYPES[source].shares_topic else None
        self._bindings_by_id: dict[str, list[DeviceBinding]] = {}
        self._unknown_ids: set[str] = set()

    def add_binding(self, binding: DeviceBinding) -> None:
        device = binding.device
        if self._parse_message:
            device_id = str(device.id)
        else:
            device_id = str(device.match[self._id_path]) if self._id_path else ""
        self._bindings_by_id.setdefault(device_id.casefold(), []).append(binding)

    def decode_message(self, message: Message) -> list[DecodedMessage]:
        result = None
        device_ids: tuple[str, ...] = ("",)
        try:
            if self._parse_message:
                result = self._parse_message(message, self._context)
                device_ids = result.device_ids
            elif self._id_path:
                device_ids = (str(get_value_at(parse_fields(message), self._id_path)),)
        except PayloadError as error:
            return [DecodedMessage(rejections=(Rejection(error.cause.value, error.detail),))]
        bindings = [
            binding
            for device_id in set(map(str.casefold, device_ids))
            for binding in self._bindings_by_id.get(device_id, ())
        ]
        if not bindings and device_ids and self._source == "rtl_433":
            return self._report_similar_transmitter(device_ids[0])
        # A device with its own time zone must parse the timestamp again.
        return [
            binding.decode_message(message, None if binding.device.timezone else result)
            for binding in bindings
        ]

    def _report_similar_transmitter(self, device_id: str) -> list[DecodedMessage]:
        """Report, once, an unknown transmitter with the model or the id of a configured one."""
        if device_id in self._unknown_ids or len(self._unknown_ids) >= _MAX_UNKNOWN_DEVICES:
            return []
        self._unknown_ids.add(device_id)
        model_and_id = device_id.casefold().split("/")[:2]
        for configured_id, bindings in self._bindings_by_id.items():
            if any(map(str.__eq__, model_and_id, configured_id.split("/"))):
                detail = (
                    f"{format_value(device_id)} is not stored, but resembles "
                    f"[devices.{bindings[0].name}]. If that device has a new battery, update its id"
                )
                rejection = Rejection(RejectionCause.UNKNOWN_DEVICE.value, detail)
                return [DecodedMessage(rejections=(rejection,))]
        return []
