"""A blocking MQTT client for tests."""

import json
import socket
import threading
from dataclasses import dataclass

import paho.mqtt.client as mqtt

from tests.support.process import TIMEOUT_SECONDS


@dataclass(frozen=True)
class ReceivedMessage:
    topic: str
    payload: bytes
    qos: int
    retain: bool

    @property
    def text(self):
        return self.payload.decode()

    @property
    def json(self):
        return json.loads(self.payload)


class Client:
    """A client that is connected and subscribed on construction, and reconnects automatically.

    Args:
        tls: An `ssl.SSLContext`, or None for plain TCP.
        client_id: If given, the session is persistent.

    Raises:
        ConnectionRefusedError: The broker rejected the login.
    """

    def __init__(self, port, *filters, username=None, password=None, tls=None, client_id=""):
        self._filters = list(filters)
        self._messages = []
        self._consumed_indices = set()
        self._subscribe_results = {}
        self._connect_result = None
        self._is_ready = False
        self._state_changed = threading.Condition()
        self.paho = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, client_id, clean_session=not client_id
        )
        self.paho.on_socket_open = _disable_nagle
        self.paho.on_connect = self._on_connect
        self.paho.on_disconnect = self._on_disconnect
        self.paho.on_subscribe = self._on_subscribe
        self.paho.on_message = self._on_message
        self.paho.reconnect_delay_set(0.05, 0.2)
        if username is not None:
            self.paho.username_pw_set(username, password)
        if tls is not None:
            self.paho.tls_set_context(tls)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self._wait_until(lambda: self._connect_result is not None, "CONNACK")
        if self._connect_result.is_failure:
            self.close()
            raise ConnectionRefusedError(str(self._connect_result))
        self.wait_connected()

    def wait_connected(self):
        """Wait until the client is connected and subscribed."""
        self._wait_until(lambda: self._is_ready, "a connection")

    def subscribe(self, topic_filter):
        """Add a subscription, and wait for the broker to acknowledge it."""
        self._filters.append(topic_filter)
        _, mid = self.paho.subscribe(topic_filter, qos=1)
        self._wait_until(lambda: mid in self._subscribe_results, f"SUBACK for {topic_filter}")

    def publish(self, topic, payload, *, qos=1, retain=False):
        """Publish and wait for the broker. A payload that is not bytes or str is sent as JSON."""
        self.publish_all([(topic, payload)], qos=qos, retain=retain)

    def publish_all(self, messages, *, qos=1, retain=False):
        """Publish (topic, payload) pairs in one burst, and wait until the broker has them all."""
        self.wait_connected()
        results = [
            self.paho.publish(topic, _encode_payload(payload), qos, retain)
            for topic, payload in messages
        ]
        for result in results:
            result.wait_for_publish(TIMEOUT_SECONDS)
            assert result.is_published()

    def get_messages(self, topic_filter="#"):
        """Return every message received so far that matches `topic_filter`."""
        with self._state_changed:
            return [
                message
                for message in self._messages
                if mqtt.topic_matches_sub(topic_filter, message.topic)
            ]

    def wait_for(self, topic_filter, predicate=lambda message: True, timeout=TIMEOUT_SECONDS):
        """Wait for and return the oldest matching message that no earlier call has returned."""
        start_index = 0

        def consume_match():
            nonlocal start_index
            for index in range(start_index, len(self._messages)):
                message = self._messages[index]
                if (
                    index not in self._consumed_indices
                    and mqtt.topic_matches_sub(topic_filter, message.topic)
                    and predicate(message)
                ):
                    self._consumed_indices.add(index)
                    return message
            start_index = len(self._messages)
            return None

        return self._wait_until(consume_match, f"a message on {topic_filter}", timeout)

    def clear(self):
        """Discard the messages received so far."""
        with self._state_changed:
            self._messages.clear()
            self._consumed_indices.clear()

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()

    def _wait_until(self, condition, description, timeout=TIMEOUT_SECONDS):
        with self._state_changed:
            if result := self._state_changed.wait_for(condition, timeout):
                return result
            recent = "".join(
                f"\n  {message.topic} {message.payload[:300]!r}" for message in self._messages[-5:]
            )
        raise TimeoutError(
            f"timed out after {timeout} s waiting for {description}. "
            f"Latest messages:{recent or ' none'}"
        )

    def _on_connect(self, paho, userdata, flags, reason, properties):
        with self._state_changed:
            self._connect_result = reason
            if self._filters:
                paho.subscribe([(topic_filter, 1) for topic_filter in self._filters])
            else:
                self._is_ready = not reason.is_failure
            self._state_changed.notify_all()

    def _on_disconnect(self, paho, userdata, flags, reason, properties):
        self._is_ready = False

    def _on_subscribe(self, paho, userdata, mid, reasons, properties):
        with self._state_changed:
            self._subscribe_results[mid] = reasons
            self._is_ready = True
            self._state_changed.notify_all()

    def _on_message(self, paho, userdata, message):
        with self._state_changed:
            self._messages.append(
                ReceivedMessage(
                    topic=message.topic,
                    payload=message.payload,
                    qos=message.qos,
                    retain=bool(message.retain),
                )
            )
            self._state_changed.notify_all()


def _encode_payload(payload):
    return payload if isinstance(payload, bytes | str) else json.dumps(payload)


def _disable_nagle(paho, userdata, sock):
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
