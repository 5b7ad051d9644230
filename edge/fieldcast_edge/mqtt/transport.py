"""The interface between the daemon's event loop and its MQTT brokers.

`connection.NetworkTransport` implements it with paho, and `memory.MemoryTransport` without I/O.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from msgspec import Struct

from fieldcast_edge.config.schema import BrokerConfig

MAX_INFLIGHT_MESSAGES = 200  # sent, and not yet acknowledged by the broker
MAX_QUEUED_MESSAGES = 2000  # waiting to be sent; on overflow the oldest is dropped
WILL_PAYLOAD = b"offline"
QOS0_EXPIRY_SECONDS = 2


class PersistentSession(Struct, frozen=True):
    """An MQTT session whose subscriptions and messages the broker keeps between connections.

    Attributes:
        will_topic: Where the broker publishes WILL_PAYLOAD, retained, if the connection is lost.
        expire_qos0: Use MQTT 5 if the broker supports it, to give QoS 0 messages that are not
            retained an expiry of QOS0_EXPIRY_SECONDS. A broker that queues QoS 0 for disconnected
            subscribers then cannot deliver them late. The subscriptions must be disjoint.
    """

    client_id: str
    will_topic: str | None = None
    expire_qos0: bool = False


class IncomingMessage(Protocol):
    """A received PUBLISH packet, with paho's attribute names. `mid` is the packet identifier."""

    @property
    def topic(self) -> str: ...
    @property
    def payload(self) -> bytes | bytearray: ...
    @property
    def retain(self) -> bool: ...
    @property
    def qos(self) -> int: ...
    @property
    def mid(self) -> int: ...
    @property
    def dup(self) -> bool: ...


class OutgoingMessage(Struct, frozen=True, gc=False):
    """A message to publish. It is dropped if still unsent at the Unix time `expires`."""

    topic: str
    payload: bytes
    qos: int
    retain: bool
    expires: float | None


class Connection(ABC):
    """A client's connection to one broker, which reconnects until it is closed.

    It makes progress only inside `Transport.poll`, and is not thread-safe.

    Attributes:
        name: The broker's name in the configuration.
        online: Whether the broker has accepted the connection and answered the subscriptions.
        connection_count: Number of connection attempts that the broker has accepted.
        session_present: Whether the broker still had the session at the last connection.
        error: The current connection or subscription error, if any.
        authentication_failed: Whether `error` concerns the login or a certificate, which a retry
            is unlikely to fix.
        dropped_count: QoS 1 messages dropped because they expired or the queue overflowed.
    """

    def __init__(
        self,
        name: str,
        settings: BrokerConfig,
        filters: Collection[str],
        session: PersistentSession | None,
        wall_clock: Callable[[], float],
    ) -> None:
        self.name = name
        self.settings = settings
        self.session = session
        self.online = False
        self.connection_count = 0
        self.session_present = False
        self.error: str | None = None
        self.authentication_failed = False
        self.dropped_count = 0
        self._wall_clock = wall_clock
        self._filters = sorted(filters)
        self._obsolete_filters: set[str] = set()
        self._inbox: list[IncomingMessage] = []
        self._queue: deque[OutgoingMessage] = deque(maxlen=MAX_QUEUED_MESSAGES)
        self._inflight: dict[int, OutgoingMessage] = {}
        self._max_inflight = MAX_INFLIGHT_MESSAGES

    @property
    def ready(self) -> bool:
        """Whether a message published now would be sent without queueing."""
        return self.online and len(self._inflight) < self._max_inflight

    @property
    def all_acknowledged(self) -> bool:
        """Whether no QoS 1 message is queued or awaiting the broker's acknowledgement."""
        return not (self._inflight or self._queue)

    def subscribe(self, filters: Collection[str], former: Collection[str] = ()) -> None:
        """Replace the subscriptions.

        Args:
            former: Filters that an earlier process may have left in the persistent session.
        """
        self._obsolete_filters = {*self._obsolete_filters, *self._filters, *former} - set(filters)
        previous_filters, self._filters = self._filters, sorted(filters)
        if self.online and self._filters != previous_filters:
            self._send_subscriptions()

    def pop_messages(self) -> list[IncomingMessage]:
        """Return the messages received since the last call, without acknowledging them."""
        messages, self._inbox = self._inbox, []
        return messages

    def publish(
        self,
        topic: str,
        payload: bytes,
        *,
        qos: int = 1,
        retain: bool = False,
        expires: float | None = None,
    ) -> None:
        """Publish a message without blocking.

        Args:
            qos: 0 drops the message if the connection is offline. 1 queues it.
            expires: Unix time after which a queued message is dropped instead of sent.
        """
        message = OutgoingMessage(topic, payload, qos, retain, expires)
        if qos:
            if len(self._queue) == MAX_QUEUED_MESSAGES:
                self.dropped_count += 1
            self._queue.append(message)
            self._send_queued_messages()
        elif self.online:
            self._send_message(message)

    def flush(self) -> None:
        """Send as many pending messages as possible without blocking."""
        self._send_queued_messages()

    @abstractmethod
    def acknowledge_messages(self) -> None:
        """Acknowledge every message received since the connection was established."""

    @abstractmethod
    def close(self) -> None:
        """Flush, disconnect without triggering the last will, and stop reconnecting."""

    @abstractmethod
    def _send_message(self, message: OutgoingMessage) -> None:
        """Send a message while online, and add it to `_inflight` if it awaits acknowledgement."""

    @abstractmethod
    def _send_subscriptions(self) -> None:
        """Unsubscribe from `_obsolete_filters`, and subscribe to `_filters`."""

    def _send_queued_messages(self) -> None:
        while self._queue and self.ready:
            message = self._queue.popleft()
            if message.expires is not None and message.expires < self._wall_clock():
                self.dropped_count += 1
            else:
                self._send_message(message)


class Transport(Protocol):
    """Creates connections and performs their I/O."""

    def create_connection(
        self,
        name: str,
        settings: BrokerConfig,
        filters: Collection[str] = (),
        session: PersistentSession | None = None,
    ) -> Connection:
        """Create a connection, which starts connecting when it is first passed to `poll`.

        Raises:
            FieldcastError: The URL, password or certificates in `settings` are invalid.
        """

    def poll(self, connections: Sequence[Connection], timeout: float) -> bool:
        """Send pending data, wait up to `timeout` seconds for incoming data, and read it.

        Returns:
            Whether `wake` was called since the previous poll.
        """

    def wake(self) -> None:
        """End the current or next `poll` early. Safe to call from any thread or signal handler."""

    def close(self) -> None:
        """Release the transport's own resources. Its connections are closed separately."""
