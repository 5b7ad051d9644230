"""Network connections to MQTT brokers, driven by the caller's event loop.

No other module imports paho.
"""

import contextlib
import logging
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from math import inf
from typing import Any, cast

from fieldcast_edge.config.schema import BrokerConfig
from fieldcast_edge.core.topics import is_command_topic
from fieldcast_edge.mqtt.credentials import Credentials
from fieldcast_edge.mqtt.lazy_imports import lazy_imports
from fieldcast_edge.mqtt.transport import (
    MAX_INFLIGHT_MESSAGES,
    MAX_QUEUED_MESSAGES,
    QOS0_EXPIRY_SECONDS,
    WILL_PAYLOAD,
    Connection,
    OutgoingMessage,
    PersistentSession,
)

# paho needs these modules only for websockets, proxies and TLS. Loading them costs 8 MiB.
with lazy_imports("hashlib", "urllib.request", "ssl"):
    import ssl

    import paho.mqtt.client as paho
    from paho.mqtt.enums import CallbackAPIVersion
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties
    from paho.mqtt.subscribeoptions import SubscribeOptions

log = logging.getLogger(__name__)

MAX_READ_BATCH = 250  # messages read from one broker before `poll` returns
MIN_RECONNECT_DELAY_SECONDS = 0.25
MAX_RECONNECT_DELAY_SECONDS = 30.0
_KEEPALIVE_CHECKS_PER_PERIOD = 8
# A broker without MQTT 5 may close the connection or never answer, instead of rejecting it.
# So does one that is shutting down or overloaded, hence the second attempt.
_MAX_MQTT5_FAILURES = 2
_MQTT5_CONNACK_TIMEOUT_SECONDS = 1.0
_SESSION_NEVER_EXPIRES = 0xFFFFFFFF
_AUTHENTICATION_FAILURES = (
    "Bad user name or password",
    "Not authorized",
    "Bad authentication method",
    "Banned",
)
_TCP_CORK = getattr(socket, "TCP_CORK", None)  # Linux only
_TCP_QUICKACK = getattr(socket, "TCP_QUICKACK", None)


class BrokerConnection(Connection):
    """A `Connection` over TCP or TLS, with manual acknowledgement and exponential backoff."""

    def __init__(
        self,
        name: str,
        settings: BrokerConfig,
        filters: Collection[str],
        wake: Callable[[], None],
        session: PersistentSession | None = None,
    ) -> None:
        """Load the credentials without connecting. `wake` is called when an attempt finishes."""
        super().__init__(name, settings, filters, session, time.time)
        self._credentials = Credentials(settings)
        self._uses_tls = self._credentials.tls_context is not None
        self._wake = wake
        self._client: paho.Client | None = None
        self._connect_result: paho.Client | Exception | None = None  # set by the connect thread
        self._unacknowledged: list[paho.MQTTMessage] = []
        self._reconnect_time = 0.0
        self._reconnect_delay = MIN_RECONNECT_DELAY_SECONDS
        self._keepalive_check_time = 0.0
        self._uses_mqtt5 = False  # in the current attempt
        self._mqtt5_failure_count = 0
        self._is_accepted = False
        self._connack_timeout = _MQTT5_CONNACK_TIMEOUT_SECONDS
        self._connack_deadline = inf
        self._qos0_properties = _create_properties(
            PacketTypes.PUBLISH, MessageExpiryInterval=QOS0_EXPIRY_SECONDS
        )

    def acknowledge_messages(self) -> None:
        if (client := self._client) is not None:
            for message in self._unacknowledged:
                client.ack(message.mid, message.qos)
        self._unacknowledged.clear()

    def flush(self) -> None:
        self._send_queued_messages()
        client = self._client
        if client is None or not client.want_write():
            return
        # Corking coalesces TCP segments, but a single message is not worth two more system calls.
        if _TCP_CORK is not None and len(self._inflight) != 1:
            self._set_socket_option(_TCP_CORK, 1)
            client.loop_write()
            self._set_socket_option(_TCP_CORK, 0)
        else:
            client.loop_write()

    def close(self) -> None:
        self.flush()
        if (client := self._client) is not None:
            client.on_disconnect = None
            client.disconnect()
            client.loop_write()
        self._client, self.online, self._reconnect_time = None, False, inf

    def _send_message(self, message: OutgoingMessage) -> None:
        assert self._client is not None
        if message.qos:
            info = self._client.publish(message.topic, message.payload, 1, message.retain)
            self._inflight[info.mid] = message
        else:
            properties = self._qos0_properties if self._uses_mqtt5 and not message.retain else None
            self._client.publish(message.topic, message.payload, 0, message.retain, properties)

    def _send_subscriptions(self) -> None:
        assert self._client is not None
        if self._obsolete_filters:
            self._client.unsubscribe(sorted(self._obsolete_filters))
        if self._filters and self._uses_mqtt5:
            # A retained command must be ignored, even if it is published while we are connected.
            self._client.subscribe(
                [
                    (
                        topic_filter,
                        SubscribeOptions(qos=1, retainAsPublished=is_command_topic(topic_filter)),
                    )
                    for topic_filter in self._filters
                ]
            )
        elif self._filters:
            self._client.subscribe([(topic_filter, 1) for topic_filter in self._filters])
        else:
            self._handle_subscribed(rejected_filters=[])

    def _get_socket(self) -> Any:
        return None if self._client is None else self._client.socket()

    def _set_socket_option(self, option: int, value: int) -> None:
        if (sock := self._get_socket()) is not None:
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, option, value)

    def _run_timers(self, monotonic: float) -> float:
        """Reconnect or check the keepalive if due, and return the next due monotonic time."""
        result = self._connect_result
        if result is not None:
            self._connect_result = None
            if isinstance(result, Exception):
                self.authentication_failed = isinstance(result, ssl.SSLError)
                self._handle_connection_lost(_describe_connect_error(result))
            else:
                self._client = result
                self._connack_deadline = monotonic + self._connack_timeout
                self._set_socket_option(socket.TCP_NODELAY, 1)
        if self._client is not None and self._uses_mqtt5 and not self._is_accepted:
            if monotonic < self._connack_deadline:
                return self._connack_deadline
            self._retry_after_mqtt5_failure(1)
        if self._client is not None:
            if monotonic >= self._keepalive_check_time:
                interval = self.settings.keepalive / _KEEPALIVE_CHECKS_PER_PERIOD
                self._keepalive_check_time = monotonic + interval
                self._client.loop_misc()
            return self._keepalive_check_time
        if monotonic >= self._reconnect_time:
            self._reconnect_time, self._is_accepted = inf, False
            self._uses_mqtt5 = (
                self.session is not None
                and self.session.expire_qos0
                and self._mqtt5_failure_count < _MAX_MQTT5_FAILURES
            )
            # DNS lookups and TLS handshakes block, and must not delay the other brokers.
            threading.Thread(target=self._connect, daemon=True).start()
        return self._reconnect_time

    def _connect(self) -> None:
        # Use a new client for each attempt: a reused one would resend messages that have expired.
        client = self._create_client()
        options: dict[str, Any] = {}
        if self._uses_mqtt5:
            options["clean_start"] = False
            options["properties"] = _create_properties(
                PacketTypes.CONNECT,
                SessionExpiryInterval=_SESSION_NEVER_EXPIRES,
                ReceiveMaximum=MAX_READ_BATCH,
            )
        host, port = self._credentials.host, self._credentials.port
        try:
            client.connect(host, port, self.settings.keepalive, **options)
        except (OSError, ValueError) as error:
            self._connect_result = error
        else:
            self._connect_result = client
        self._wake()

    def _create_client(self) -> paho.Client:
        session, credentials = self.session, self._credentials
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            session.client_id if session else f"fieldcast-{time.time_ns() % 10**12}",
            clean_session=None if self._uses_mqtt5 else session is None,
            protocol=paho.MQTTv5 if self._uses_mqtt5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.max_inflight_messages_set(0)  # unlimited: Connection applies the limit
        if session and session.will_topic:
            client.will_set(session.will_topic, WILL_PAYLOAD, qos=1, retain=True)
        if credentials.username is not None:
            client.username_pw_set(credentials.username, credentials.password)
        if credentials.tls_context is not None:
            client.tls_set_context(credentials.tls_context)
        # With this callback set, publish() and ack() queue their packets instead of writing them.
        client.on_socket_register_write = lambda *_: None
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_publish = self._on_publish
        return client

    def _read_packets(self) -> None:
        client, sock, inbox = self._client, self._get_socket(), self._inbox
        if client is None or sock is None:
            return
        is_tls, sockets = self._uses_tls, [sock]
        # loop_read() does not report whether more data is available, so check the socket.
        try:
            while (
                client.loop_read() == 0 and self._client is client and len(inbox) < MAX_READ_BATCH
            ):
                if not ((is_tls and sock.pending()) or select.select(sockets, (), (), 0)[0]):
                    break
        except Exception as error:  # paho raises many types for a packet that it cannot parse
            if self._uses_mqtt5:
                self._retry_after_mqtt5_failure(_MAX_MQTT5_FAILURES)
            else:
                self._handle_connection_lost(f"the broker sent an invalid packet ({error})")
        if not inbox and _TCP_QUICKACK is not None:
            # A delayed TCP ACK stalls a broker that uses Nagle's algorithm for 40 ms.
            self._set_socket_option(_TCP_QUICKACK, 1)

    def _handle_subscribed(self, rejected_filters: list[str]) -> None:
        self.error = None
        if rejected_filters:
            self.error = f"the broker rejected the subscription to {', '.join(rejected_filters)}"
            log.warning("%s: %s. Check its access control list.", self.settings.url, self.error)
        if not self.online:
            protocol = (
                " with MQTT 3.1.1" if self._mqtt5_failure_count and not self._uses_mqtt5 else ""
            )
            log.info("connected to %s%s", self.settings.url, protocol)
        self._mqtt5_failure_count = 0
        self.online = True
        self._reconnect_delay = MIN_RECONNECT_DELAY_SECONDS

    def _handle_connection_lost(self, error: str) -> None:
        if error != self.error:
            log.warning("%s: %s. Retrying.", self.settings.url, error)
        self.error = error
        if not self._uses_mqtt5:
            self._mqtt5_failure_count = 0
        self._drop_client(self._reconnect_delay)
        self._reconnect_delay = min(2 * self._reconnect_delay, MAX_RECONNECT_DELAY_SECONDS)

    def _retry_after_mqtt5_failure(self, weight: int) -> None:
        """Reconnect immediately, with MQTT 3.1.1 once the weights reach _MAX_MQTT5_FAILURES."""
        self._mqtt5_failure_count += weight
        self._drop_client(reconnect_delay=0)

    def _drop_client(self, reconnect_delay: float) -> None:
        if (sock := self._get_socket()) is not None:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._client, self.online = None, False
        self._queue = deque((*self._inflight.values(), *self._queue), MAX_QUEUED_MESSAGES)
        self._inflight.clear()
        self._unacknowledged.clear()
        self._reconnect_time = time.monotonic() + reconnect_delay

    def _on_connect(
        self, _client: paho.Client, _userdata: Any, flags: Any, reason: Any, properties: Any
    ) -> None:
        self.authentication_failed = str(reason) in _AUTHENTICATION_FAILURES
        if self.authentication_failed:
            self._handle_connection_lost(
                f"the broker rejected the login ({reason}). Check username and password"
            )
        elif self._uses_mqtt5 and reason == "Unsupported protocol version":
            self._retry_after_mqtt5_failure(_MAX_MQTT5_FAILURES)
        elif reason.is_failure:
            self._handle_connection_lost(f"the broker refused the connection ({reason})")
        elif (
            self._mqtt5_failure_count >= _MAX_MQTT5_FAILURES
            and time.monotonic() > self._connack_deadline
        ):
            # The broker is as slow with MQTT 3.1.1, so the timeouts said nothing about MQTT 5.
            self._connack_timeout *= 2
            self._mqtt5_failure_count = 0
            self._drop_client(reconnect_delay=0)
        else:
            self._is_accepted = True
            self.connection_count += 1
            self.session_present = flags.session_present
            broker_limit = getattr(properties, "ReceiveMaximum", MAX_INFLIGHT_MESSAGES)
            self._max_inflight = min(broker_limit, MAX_INFLIGHT_MESSAGES)
            self._send_subscriptions()

    def _on_subscribe(
        self, _client: paho.Client, _userdata: Any, _mid: int, reasons: Any, _properties: Any
    ) -> None:
        results = zip(self._filters, reasons, strict=False)
        self._handle_subscribed(
            [topic_filter for topic_filter, reason in results if reason.is_failure]
        )

    def _on_disconnect(
        self, client: paho.Client, _userdata: Any, _flags: Any, reason: Any, _properties: Any
    ) -> None:
        if client is not self._client:
            return
        if self._uses_mqtt5 and not self._is_accepted:
            self._retry_after_mqtt5_failure(1)
        elif reason == "Keep alive timeout":
            self._handle_connection_lost("the keepalive timed out")
        else:
            self._handle_connection_lost("the connection was closed")

    def _on_message(self, _client: paho.Client, _userdata: Any, message: paho.MQTTMessage) -> None:
        self._inbox.append(message)
        self._unacknowledged.append(message)

    def _on_publish(
        self, _client: paho.Client, _userdata: Any, mid: int, _reason: Any, _properties: Any
    ) -> None:
        self._inflight.pop(mid, None)


class NetworkTransport:
    """A `Transport` that multiplexes `BrokerConnection`s with select()."""

    def __init__(self) -> None:
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)

    def create_connection(
        self,
        name: str,
        settings: BrokerConfig,
        filters: Collection[str] = (),
        session: PersistentSession | None = None,
    ) -> BrokerConnection:
        """Create a connection. Raises FieldcastError if `settings` has invalid credentials."""
        return BrokerConnection(name, settings, filters, self.wake, session)

    def poll(self, connections: Sequence[Connection], timeout: float) -> bool:
        """Write, wait up to `timeout` seconds, and read. Return whether `wake` was called."""
        monotonic = time.monotonic()
        by_socket, write_sockets, buffered_sockets = {}, [], []
        for connection in cast("Sequence[BrokerConnection]", connections):
            timeout = min(timeout, connection._run_timers(monotonic) - monotonic)
            connection.flush()
            if (sock := connection._get_socket()) is not None and connection._client is not None:
                by_socket[sock] = connection
                if connection._client.want_write():
                    write_sockets.append(sock)
                # select() does not see data that the TLS layer has already decrypted.
                if connection._uses_tls and sock.pending():
                    buffered_sockets.append(sock)
        timeout = 0 if buffered_sockets else max(timeout, 0)
        readable = select.select([self._wakeup_reader, *by_socket], write_sockets, (), timeout)[0]
        for sock, connection in by_socket.items():
            if sock in readable or sock in buffered_sockets:
                connection._read_packets()
        return self._wakeup_reader in readable and bool(self._wakeup_reader.recv(4096))

    def wake(self) -> None:
        """End the current or next `poll` early. Safe to call from any thread or signal handler."""
        with contextlib.suppress(OSError):
            self._wakeup_writer.send(b"!")

    def close(self) -> None:
        """Close the wakeup sockets."""
        self._wakeup_reader.close()
        self._wakeup_writer.close()


def _create_properties(packet_type: int, **values: int) -> Properties:
    properties = Properties(packet_type)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties


def _describe_connect_error(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the broker's certificate is not trusted ({error.verify_message}). "
            "For a private CA, set ca_file"
        )
    return f"cannot connect ({getattr(error, 'strerror', None) or error})"
