"""An in-memory transport that simulates the brokers, for replay and in-process tests."""

from collections.abc import Callable, Collection, Sequence
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.schema import BrokerConfig
from fieldcast_edge.core.util.topic_filters import TopicFilterSet
from fieldcast_edge.mqtt.transport import (
    WILL_PAYLOAD,
    Connection,
    OutgoingMessage,
    PersistentSession,
)

_MAX_PACKET_ID = 65_535


class _Message(Struct, frozen=True):
    """An `IncomingMessage`."""

    topic: str
    payload: bytes
    retain: bool
    qos: int
    mid: int
    dup: bool = False


class _BrokerSession:
    """The broker's side of a session: its subscriptions and undelivered messages."""

    def __init__(self, client_id: str | None) -> None:
        self.client_id = client_id
        self.connection: MemoryConnection | None = None
        self.filters = TopicFilterSet(())
        self.queued: list[_Message] = []
        self.unacknowledged: list[_Message] = []
        self.last_packet_id = 0


class MemoryConnection(Connection):
    """A `Connection` to a simulated broker, which acknowledges every publication immediately."""

    def __init__(
        self,
        transport: "MemoryTransport",
        name: str,
        settings: BrokerConfig,
        filters: Collection[str],
        session: PersistentSession | None,
    ) -> None:
        super().__init__(name, settings, filters, session, transport._wall_clock)
        self._transport = transport
        self._closed = False

    def acknowledge_messages(self) -> None:
        if self.online:
            self._transport._sessions[self.name].unacknowledged.clear()

    def close(self) -> None:
        self.flush()
        self.online, self._closed = False, True

    def _send_message(self, message: OutgoingMessage) -> None:
        self._transport._on_publish(message.topic, message.payload, message.retain)
        # A broker also sends a client the client's own publications, if it subscribes to them.
        self._transport.deliver(message.topic, message.payload, qos=message.qos, broker=self.name)

    def _send_subscriptions(self) -> None:
        self._transport._sessions[self.name].filters = TopicFilterSet(self._filters)

    def _connect(self) -> None:
        sessions = self._transport._sessions
        client_id = self.session.client_id if self.session else None
        previous = sessions.get(self.name)
        if previous is not None and client_id is not None and previous.client_id == client_id:
            self.session_present = True
            previous.queued[:0] = [
                replace(message, dup=True) for message in previous.unacknowledged
            ]
            previous.unacknowledged.clear()
        else:
            self.session_present = False
            sessions[self.name] = _BrokerSession(client_id)
        sessions[self.name].connection = self
        self.connection_count += 1
        self.online, self.error = True, None
        self._send_subscriptions()

    def _handle_connection_lost(self) -> None:
        if self.online and self.session and self.session.will_topic:
            self._transport._on_publish(self.session.will_topic, WILL_PAYLOAD, True)
        self.online, self.error = False, "the connection was closed"

    def _exchange_messages(self) -> None:
        if not self.online:
            self._connect()
        self.flush()
        session = self._transport._sessions[self.name]
        self._inbox += session.queued
        session.unacknowledged += (message for message in session.queued if message.qos)
        session.queued.clear()


class MemoryTransport:
    """A `Transport` with no sockets, no credentials and no waiting.

    Each broker name has one session. A persistent one outlives its connection, so a client that
    reconnects or restarts receives its unacknowledged and queued messages, as with a real broker.
    Retained messages are not stored: `deliver` sets the retain flag explicitly.

    Attributes:
        has_pending_events: Whether anything has happened that the next `poll` would report.
    """

    def __init__(
        self, wall_clock: Callable[[], float], on_publish: Callable[[str, bytes, bool], None]
    ) -> None:
        """Create the transport with its brokers available.

        Args:
            wall_clock: Returns the Unix time against which queued messages expire.
            on_publish: Called with (topic, payload, retain) for each message a broker receives.
        """
        self.has_pending_events = False
        self._wall_clock = wall_clock
        self._on_publish = on_publish
        self._sessions: dict[str, _BrokerSession] = {}
        self._is_available = True
        self._is_woken = False

    def create_connection(
        self,
        name: str,
        settings: BrokerConfig,
        filters: Collection[str] = (),
        session: PersistentSession | None = None,
    ) -> MemoryConnection:
        """Create a connection, which connects and subscribes in its first `poll`."""
        self.has_pending_events = True
        return MemoryConnection(self, name, settings, filters, session)

    def deliver(
        self,
        topic: str,
        payload: bytes,
        *,
        qos: int = 1,
        retain: bool = False,
        broker: str | None = None,
    ) -> None:
        """Queue a message for each session that subscribes to `topic`.

        Args:
            qos: A QoS 0 message is not queued for a session that is disconnected.
            broker: Restrict delivery to this broker name. None means every broker.
        """
        for name, session in self._sessions.items():
            if broker not in (None, name) or not session.filters.find_matching(topic):
                continue
            if qos or (self._is_available and session.connection and session.connection.online):
                mid = session.last_packet_id = session.last_packet_id % _MAX_PACKET_ID + 1
                session.queued.append(
                    _Message(topic=topic, payload=payload, retain=retain, qos=qos, mid=mid)
                )
                self.has_pending_events = True

    def abort_connections(self) -> None:
        """Simulate killing the client process: drop its connections and publish their wills."""
        for session in self._sessions.values():
            if session.connection is not None:
                session.connection._handle_connection_lost()
                session.connection._closed = True

    def set_available(self, available: bool) -> None:
        """Start or end an outage of all brokers, with effect from the next `poll`.

        Sessions keep queueing the messages that are delivered during the outage.
        """
        self._is_available = available
        self.has_pending_events = True

    def poll(self, connections: Sequence[Connection], timeout: float) -> bool:
        """Connect and exchange messages without waiting. Return whether `wake` was called."""
        is_woken, self._is_woken = self._is_woken, False
        self.has_pending_events = False
        for connection in cast("Sequence[MemoryConnection]", connections):
            if connection._closed:
                continue
            if self._is_available:
                connection._exchange_messages()
            else:
                connection._handle_connection_lost()
        return is_woken

    def wake(self) -> None:
        """Make the next `poll` return True."""
        self._is_woken = self.has_pending_events = True

    def close(self) -> None:
        """Do nothing: the sessions remain available to a restarted client."""
