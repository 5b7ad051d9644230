"""Conversion of one configured device's messages into readings and valve reports."""

from datetime import tzinfo

from fieldcast_edge.config.devices import DeviceConfig
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import (
    NO_STATION,
    DecodedMessage,
    Message,
    Reading,
    Rejection,
    ValveReport,
)
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.payloads import PayloadError, RejectionCause, format_value
from fieldcast_edge.sources.battery import is_battery_low
from fieldcast_edge.sources.field_selection import FieldSelector, format_unmapped_hint
from fieldcast_edge.sources.parse_result import ParserContext, ParseResult, Sample, ValveEvent
from fieldcast_edge.sources.parsers import load_parser
from fieldcast_edge.sources.parsers.native import decode_reading
from fieldcast_edge.sources.quantity_owners import QuantitiesByStation
from fieldcast_edge.sources.rain_monitor import RainMonitor
from fieldcast_edge.sources.timestamps import get_receive_time
from fieldcast_edge.sources.values import SelectedField, convert_fields

_ADDITIVE_QUANTITIES = (
    Quantity.RAIN,
    Quantity.IRRIGATION,
    Quantity.IRRIGATION_SECONDS,
    Quantity.FLOW_VOLUME,
)
# Radios retransmit each packet within this interval.
_MAX_RETRANSMISSION_SECONDS = 2.5
# Equal messages that arrive faster than this were queued in the broker, and are distinct amounts.
_MAX_BACKLOG_INTERVAL_SECONDS = 0.25
_MAX_WARNING_COUNT = 64
# A device is a problem once it has sent this many messages, over this long, without a value.
_MIN_EMPTY_MESSAGE_COUNT = 3
_MIN_EMPTY_SECONDS = SECONDS_PER_HOUR


class DeviceBinding:
    """Binds a `[devices.NAME]` table to its parser and its stations."""

    def __init__(
        self,
        *,
        name: str,
        device: DeviceConfig,
        owned_quantities: QuantitiesByStation,
        timezone: tzinfo,
        stations_by_zone: dict[str, list[str]],
        rain_monitor: RainMonitor,
    ) -> None:
        self.name = name
        self.device = device
        self._context = ParserContext(timezone, device)
        self._parse_message = load_parser(device.source)
        self._owned_quantities = owned_quantities
        self._stations_by_zone = stations_by_zone
        self._zones_by_valve = device.zones_by_valve
        self._station = NO_STATION if self._zones_by_valve else device.station or name
        self._selector = FieldSelector(device, self._station, owned_quantities)
        self._reported_warnings: set[str] = set()
        self._last_amounts: dict[str, tuple[float, object]] = {}
        self._rain_monitor = rain_monitor
        self._empty_message_count = 0
        self._empty_period = (0.0, 0.0)
        self._last_rejection: Rejection | None = None

    @property
    def stations(self) -> set[str]:
        """The stations that may receive readings from the device."""
        stations = set(self._owned_quantities)
        stations.update(mapping.station or self._station for mapping in self.device.fields)
        for zone in self._zones_by_valve.values():
            stations.update(self._stations_by_zone[zone])
        return stations

    def inherit_state(self, previous: "DeviceBinding") -> None:
        """Continue from the same device's binding before a reload, such as an open valve's run."""
        self._context.state.update(previous._context.state)
        self._last_amounts = previous._last_amounts

    def get_problem(self) -> Problem | None:
        """Return a problem if the device keeps sending messages that yield no value."""
        start_time, end_time = self._empty_period
        if (
            self._empty_message_count < _MIN_EMPTY_MESSAGE_COUNT
            or end_time - start_time < _MIN_EMPTY_SECONDS
        ):
            return None
        cause = f" ({self._last_rejection.cause})" if self._last_rejection else ""
        return Problem(
            code="device_no_values",
            severity="error",
            subject_type="device",
            subject=self.name,
            message=f"its messages arrive, but yield no value{cause}",
            remedy="Run `fieldcast-edge listen` to see what it sends, and correct its table.",
        )

    def decode_message(self, message: Message, result: ParseResult | None = None) -> DecodedMessage:
        """Decode a message from the device. Invalid input is returned as rejections.

        Args:
            result: The parsed message, if it was already parsed to identify its sender.
        """
        decoded = self._decode_message(message, result)
        if decoded.readings:
            self._empty_message_count, self._last_rejection = 0, None
        elif not self._zones_by_valve:  # a valve repeats its state for days without an event
            start_time = (
                self._empty_period[0] if self._empty_message_count else message.received_time
            )
            self._empty_period = (start_time, message.received_time)
            self._empty_message_count += 1
            self._last_rejection = next(iter(decoded.rejections), self._last_rejection)
        return decoded

    def _decode_message(self, message: Message, result: ParseResult | None) -> DecodedMessage:
        rejections: list[Rejection] = []
        readings: list[Reading] = []
        try:
            if self.device.source == "json" and not self.device.fields:
                return self._decode_native_reading(message)
            result = result or self._parse_message(message, self._context)
            if result.valve_event:
                return self._decode_valve_event(result.valve_event, message)
            rejections += map(self._create_rejection, result.errors)
            for sample in result.samples:
                readings += self._decode_sample(sample, message, rejections)
        except PayloadError as error:
            return DecodedMessage(rejections=(*rejections, self._create_rejection(error)))
        if readings:
            for warning in result.warnings:
                self._warn_once(warning.cause, warning, rejections)
        return DecodedMessage(
            readings=tuple(readings),
            has_timestamps=all(sample.time is not None for sample in result.samples),
            rejections=tuple(rejections),
            battery_levels=self._get_battery_levels(result),
        )

    def _decode_native_reading(self, message: Message) -> DecodedMessage:
        decoded = decode_reading(self._station, message, self._context.timezone)
        readings = []
        for reading in decoded.readings:
            values = {
                quantity: value
                for quantity, value in reading.values.items()
                if self._selector.owns_quantity(self._station, quantity)
            }
            readings.append(Reading(reading.station, reading.time, values))
        readings = self._drop_retransmissions(readings, decoded.has_timestamps)
        for reading in readings:
            self._rain_monitor.check_native_reading(reading)
        return DecodedMessage(
            readings=tuple(readings),
            has_timestamps=decoded.has_timestamps,
            rejections=decoded.rejections,
            battery_levels=decoded.battery_levels,
        )

    def _decode_sample(
        self, sample: Sample, message: Message, rejections: list[Rejection]
    ) -> list[Reading]:
        """Return one reading per station, and append to `rejections`."""
        fields, hint = self._selector.select_known_fields(sample)
        fields += self._select_mapped_fields(sample, rejections)
        if not fields:
            if sample.redundant_rain_specs and not message.retained:
                self._rain_monitor.check_sample(
                    self._station, self.device, sample, sample.get_time(message), [], []
                )
            if not (sample.is_scalar or rejections):
                rejections.append(self._create_rejection(_explain_empty_sample(sample, hint)))
            return []
        if hint:
            warning = PayloadError(RejectionCause.NEEDS_CONFIGURATION, hint)
            self._warn_once(hint, warning, rejections)
        time = sample.get_time(message)
        values, errors = convert_fields(fields)
        rejections += (self._create_rejection(error, field.station) for field, error in errors)
        values_by_station: dict[str, dict[Quantity, float]] = {}
        for field, value in values:
            values_by_station.setdefault(field.station, {})[field.quantity] = value
        readings = [Reading(station, time, values) for station, values in values_by_station.items()]
        readings = self._drop_retransmissions(readings, sample.time is not None)
        if readings:
            self._rain_monitor.check_sample(
                self._station, self.device, sample, time, values, readings
            )
        return readings

    def _select_mapped_fields(
        self, sample: Sample, rejections: list[Rejection]
    ) -> list[SelectedField]:
        fields = []
        for mapping in self.device.fields:
            try:
                field = self._selector.select_mapped_field(mapping, sample)
            except PayloadError as error:
                rejections.append(self._create_rejection(error, mapping.station))
                continue
            if field is not None:
                fields.append(field)
            elif not sample.is_scalar:
                path = mapping.path or ""
                detail = f"a message has no value at {format_value(path)}, for {mapping.quantity}"
                self._warn_once(path, PayloadError(RejectionCause.NO_VALUES, detail), rejections)
        return fields

    def _decode_valve_event(self, event: ValveEvent, message: Message) -> DecodedMessage:
        if (zone := self._zones_by_valve.get(event.valve)) is None:
            return DecodedMessage()  # a master valve, or one without a zone
        time = get_receive_time(message)
        if self._is_retransmission(zone, time, event, min_interval_seconds=0):
            return DecodedMessage()
        stations = self._stations_by_zone[zone] if event.seconds and not event.running else []
        return DecodedMessage(
            readings=tuple(
                Reading(station, time, {Quantity.IRRIGATION_SECONDS: event.seconds})
                for station in stations
            ),
            has_timestamps=False,
            valve_reports=(
                ValveReport(zone=zone, time=time, running=event.running, seconds=event.seconds),
            ),
        )

    def _drop_retransmissions(self, readings: list[Reading], has_timestamps: bool) -> list[Reading]:
        """Drop empty readings, and those that repeat an amount of water already counted."""
        min_interval_seconds = 0 if has_timestamps else _MAX_BACKLOG_INTERVAL_SECONDS
        return [
            reading
            for reading in readings
            if reading.values
            and not (
                # WeeWX sends loop packets that frequently, and removes retransmissions itself.
                self.device.source != "weewx"
                and any(map(reading.values.get, _ADDITIVE_QUANTITIES))
                and self._is_retransmission(
                    reading.station, reading.time, reading.values, min_interval_seconds
                )
            )
        ]

    def _is_retransmission(
        self, key: str, time: float, content: object, min_interval_seconds: float
    ) -> bool:
        """Compare `content` with the last one of a station or zone, and record it if it is new."""
        last_time, last_content = self._last_amounts.get(key, (0.0, None))
        interval = time - last_time
        if (
            content == last_content
            and min_interval_seconds < interval <= _MAX_RETRANSMISSION_SECONDS
        ):
            return True
        self._last_amounts[key] = (time, content)
        return False

    def _get_battery_levels(self, result: ParseResult) -> tuple[tuple[str, str], ...]:
        if not result.battery_levels:
            return ()
        device_level = result.battery_levels.get(None)
        levels = {} if device_level is None else dict.fromkeys(self.stations, device_level)
        for channel, level in result.battery_levels.items():
            station = self._selector.get_station(channel)
            # Of a station's several batteries, a low one is the one to show.
            if station and not (
                station in levels and is_battery_low(levels[station], self.device.source)
            ):
                levels[station] = level
        return tuple(levels.items())

    def _create_rejection(self, error: PayloadError, station: str | None = None) -> Rejection:
        return Rejection(
            cause=error.cause.value,
            detail=f"[devices.{self.name}]: {error.detail}",
            station=station or self._station,
        )

    def _warn_once(self, key: str, warning: PayloadError, rejections: list[Rejection]) -> None:
        """Append a warning to `rejections`, unless one with this key was already reported."""
        if key not in self._reported_warnings and len(self._reported_warnings) < _MAX_WARNING_COUNT:
            self._reported_warnings.add(key)
            rejections.append(self._create_rejection(warning))


def _explain_empty_sample(sample: Sample, hint: str | None) -> PayloadError:
    if hint:
        return PayloadError(RejectionCause.NEEDS_CONFIGURATION, hint)
    for path, spec in sample.specs.items():
        if spec.quantity is None:
            detail = format_unmapped_hint(sample, path)
            return PayloadError(RejectionCause.NEEDS_CONFIGURATION, detail)
    return PayloadError(
        RejectionCause.NO_VALUES, "the message has none of the device's configured quantities"
    )
