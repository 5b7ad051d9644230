"""Decodes each incoming message, and passes it to the history or to a subscribed service."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import NO_STATION, DecodedMessage, Message, Rejection
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.core.util.topic_filters import filter_includes
from fieldcast_edge.daemon.backlog import BacklogTracker
from fieldcast_edge.daemon.message_log import MessageLog
from fieldcast_edge.daemon.peer_monitor import PeerMonitor
from fieldcast_edge.daemon.reading_writer import ReadingWriter
from fieldcast_edge.daemon.undated_buffer import UndatedBuffer
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.mqtt.transport import IncomingMessage
from fieldcast_edge.services.base import Service
from fieldcast_edge.sources.router import MessageRouter
from fieldcast_edge.storage.records import RecordStore

log = logging.getLogger(__name__)

# Module constants, because looking up an enum member is slow on the per-reading path.
_IRRIGATION, _IRRIGATION_SECONDS = Quantity.IRRIGATION, Quantity.IRRIGATION_SECONDS


class BatchResult(NamedTuple):
    """What `MessageHandler.handle_messages` found in a batch.

    Attributes:
        is_urgent: The batch must be committed immediately: it reported irrigation, or it changed
            a record through a QoS 0 message, which the broker would not send again.
        internal_count: The messages that came from gateways, not from sensors or users.
    """

    is_urgent: bool
    internal_count: int


class MessageHandler:
    """Handles the incoming messages under one configuration.

    Args:
        internal_prefix: The start of the topics on which gateways publish about themselves.
    """

    def __init__(
        self,
        *,
        router: MessageRouter,
        writer: ReadingWriter,
        records: RecordStore,
        models: ModelRegistry,
        services: Sequence[Service],
        peers: PeerMonitor,
        message_log: MessageLog,
        undated_buffer: UndatedBuffer,
        clock_monitor: ClockMonitor,
        internal_prefix: str,
    ) -> None:
        self._router, self._writer, self._records = router, writer, records
        self._services, self._peers, self._internal_prefix = services, peers, internal_prefix
        self._message_log, self._undated_buffer = message_log, undated_buffer
        self._clock_monitor, self._models = clock_monitor, models
        self._subscriptions = [
            (topic_filter, service)
            for service in services
            for topic_filter in service.get_topic_filters()
        ]

    def get_topic_filters(self, broker_name: str) -> set[str]:
        """Return the filters that the sources and services need on the named broker."""
        filters = set(self._router.get_topic_filters(broker_name))
        if broker_name == MAIN_BROKER:
            filters.update(topic_filter for topic_filter, _ in self._subscriptions)
            filters |= self._peers.topic_filters
        return filters

    def handle_messages(
        self,
        broker_name: str,
        messages: Sequence[IncomingMessage],
        backlog: BacklogTracker,
        now: float,
        monotonic: float,
    ) -> BatchResult:
        """Handle a batch of messages from one broker.

        Never raises: a message that crashed the daemon would be redelivered after each restart.
        """
        decode_message, is_trusted = self._router.decode_message, self._clock_monitor.is_trusted
        is_urgent, internal_count = False, 0
        for incoming in messages:
            now += 1e-6  # readings with equal receive times would be merged
            topic = ""
            try:
                topic = incoming.topic  # raises if it is not UTF-8
                message = Message(topic, bytes(incoming.payload), now, incoming.retain, is_trusted)
                if broker_name == MAIN_BROKER and topic.startswith(self._internal_prefix):
                    internal_count += 1
                    self._handle_internal_message(message, backlog, monotonic)
                    continue
                decoded = decode_message(broker_name, message)
                has_data = decoded.readings or decoded.valve_reports
                if not (has_data or decoded.rejections or decoded.battery_levels):
                    changed_records = self._dispatch_to_services(broker_name, message)
                    is_urgent |= changed_records and not incoming.qos
                    continue
                if has_data and not decoded.has_timestamps:
                    if backlog.check_duplicate(incoming):
                        continue
                    if (dated := self._date_message(decoded, backlog, monotonic)) is None:
                        is_urgent |= not incoming.qos
                        continue
                    decoded = dated
                if has_data and not incoming.qos:
                    self._message_log.append(decoded, now)
                is_urgent |= self._store_message(decoded, topic, now)
            except FieldcastError as error:
                self._writer.reject(Rejection(cause="unusable message", detail=str(error)), topic)
            except Exception as error:
                log.exception("could not handle a message")
                self._writer.count_internal_error(error)
        return BatchResult(is_urgent, internal_count)

    def recover_logged_messages(self, deleted_stations: Collection[str]) -> None:
        """Handle the QoS 0 messages that a killed daemon had received but not committed."""
        for sequence_number, receive_time, decoded in self._message_log.read_uncommitted():
            self._message_log.sequence_number = sequence_number
            readings = tuple(r for r in decoded.readings if r.station not in deleted_stations)
            try:
                self._store_message(replace(decoded, readings=readings), "", receive_time)
            except Exception as error:
                log.exception("could not recover a message")
                self._writer.count_internal_error(error)

    def flush_undated_buffer(self, now: float, monotonic: float) -> bool:
        """Store the buffered messages if the clock is no longer behind.

        Returns:
            True if a message reported irrigation.
        """
        has_irrigation = False
        if self._undated_buffer.count and not self._clock_monitor.is_behind:
            for decoded, receive_time in self._undated_buffer.pop_all(now, monotonic):
                dated = _set_timestamps(decoded, receive_time, "the clock was wrong on receipt")
                has_irrigation |= self._store_message(dated, "", now)
        return has_irrigation

    def _store_message(self, decoded: DecodedMessage, topic: str, now: float) -> bool:
        writer, has_irrigation = self._writer, bool(decoded.valve_reports)
        for reading in decoded.readings:
            if _IRRIGATION in reading.values or _IRRIGATION_SECONDS in reading.values:
                has_irrigation = has_irrigation or writer.has_new_irrigation(reading)
            writer.store_reading(reading, now, topic)
        for name, level in decoded.battery_levels:
            writer.store_battery_level(name, level, now)
        for rejection in decoded.rejections:
            writer.reject(rejection, topic)
        if has_irrigation:
            for service in self._services:
                service.on_irrigation(decoded, now)
        if self._models.has_table_models and decoded.readings:
            for service in self._services:
                service.on_readings(decoded.readings, now)
        return has_irrigation

    def _date_message(
        self, decoded: DecodedMessage, backlog: BacklogTracker, monotonic: float
    ) -> DecodedMessage | None:
        """Date a message that has no timestamp. Return None if it was buffered instead."""
        if backlog.is_active:
            reason = "the broker queued it before the last start"
            return _set_timestamps(decoded, backlog.allocate_timestamp(), reason)
        if not self._clock_monitor.is_behind:
            return decoded
        if self._undated_buffer.add(decoded, monotonic):
            return None
        return _set_timestamps(decoded, None, "the clock is wrong and the buffer is full")

    def _handle_internal_message(
        self, message: Message, backlog: BacklogTracker, monotonic: float
    ) -> None:
        if message.topic == backlog.marker_topic:
            backlog.on_marker(message.payload, message.received_time)
        elif any(filter_includes(each, message.topic) for each in self._peers.topic_filters):
            self._peers.on_message(message, not backlog.is_active, monotonic)

    def _dispatch_to_services(self, broker_name: str, message: Message) -> bool:
        """Pass a message to its subscribers, and return whether they changed a record."""
        services = [
            service
            for topic_filter, service in self._subscriptions
            if broker_name == MAIN_BROKER and filter_includes(topic_filter, message.topic)
        ]
        if not services:
            return False
        pending_records = dict(self._records.pending)
        for service in services:
            service.on_message(message)
        return self._records.pending != pending_records


def _set_timestamps(
    decoded: DecodedMessage, time: float | None, rejection_reason: str
) -> DecodedMessage:
    """Return `decoded` dated to `time`, or a rejection of its data if `time` is None."""
    if time is None:
        rejection = Rejection(
            cause="age unknown",
            detail=f"it has no timestamp, and {rejection_reason}",
            station=decoded.readings[0].station if decoded.readings else NO_STATION,
        )
        return DecodedMessage(rejections=(*decoded.rejections, rejection))
    return replace(
        decoded,
        readings=tuple(replace(reading, time=time) for reading in decoded.readings),
        valve_reports=tuple(replace(report, time=time) for report in decoded.valve_reports),
    )
