"""Dates and deduplicates the messages without a timestamp that a broker queued or redelivers.

The receive time is correct for a live message only. It is too late for a message that the broker
queued while the daemon was disconnected.
"""

from collections.abc import Sequence
from math import inf
from zlib import crc32

from msgspec import Struct

from fieldcast_edge.mqtt.transport import Connection, IncomingMessage

MAX_DEDUPLICATION_KEYS = 1000  # more than a broker leaves unacknowledged
MARKER_RETRY_SECONDS = 2.0
IDLE_TIMEOUT_SECONDS = 2.0
MAX_BACKLOG_SECONDS = 600.0
MAX_SYNC_SECONDS = 5.0  # without a backlog, only retained messages precede the marker


class SessionCheckpoint(Struct, array_like=True):
    """The state of one broker session, stored with each commit. Field order is stored.

    Attributes:
        last_live_time: When the daemon was last connected with no backlog, in Unix seconds.
        deduplication_keys: Identify the recent messages without a timestamp.
    """

    last_live_time: float | None = None
    deduplication_keys: list[int] = []


class BacklogTracker:
    """Detects whether one connection is delivering a backlog or live messages.

    After each connection, the tracker publishes a marker to `marker_topic`. The broker sends its
    queued and retained messages before it forwards the marker. If there is no `marker_topic`, or
    the broker does not forward it, the wait ends after IDLE_TIMEOUT_SECONDS without a message.

    Attributes:
        is_synchronizing: The marker is outstanding, so older messages may still arrive.
        is_active: `is_synchronizing` on a resumed session, so messages may have been queued.
    """

    def __init__(self, checkpoints: Sequence[SessionCheckpoint]) -> None:
        self.marker_topic: str | None = None
        self.is_active = self.is_synchronizing = False
        self._last_live_time = checkpoints[-1].last_live_time if checkpoints else None
        stored_keys = [key for checkpoint in checkpoints for key in checkpoint.deduplication_keys]
        self._keys = dict.fromkeys(stored_keys[-MAX_DEDUPLICATION_KEYS:])  # an ordered set
        self._uncommitted_keys: list[int] = []
        self._connection_id: tuple[Connection, int] | None = None
        self._marker, self._marker_count = b"", 0
        self._deadline = self._marker_time = self._last_message_time = 0.0  # monotonic

    def synchronize(self, now: float, monotonic: float) -> None:
        """Start waiting for a new marker, for example after the subscriptions have changed."""
        self.is_synchronizing = self.is_active or self.marker_topic is not None
        self._marker_count += 1
        self._marker = f"{now:.6f} {self._marker_count}".encode()
        self._marker_time, self._last_message_time = -inf, monotonic
        self._deadline = monotonic + (MAX_BACKLOG_SECONDS if self.is_active else MAX_SYNC_SECONDS)

    def update(
        self, connection: Connection, has_messages: bool, now: float, monotonic: float
    ) -> bool:
        """Advance the state. Call it after each poll, before the messages are handled.

        Returns:
            True if the checkpoint must be committed now. Otherwise, a kill would leave the next
            backlog without a date.
        """
        was_undated = self._last_live_time is None
        connection_id = connection, connection.connection_count
        if connection.connection_count and connection_id != self._connection_id:
            self._connection_id, self.is_active = connection_id, connection.session_present
            self.synchronize(now, monotonic)
            if not connection.session_present:
                self._keys.clear()  # a new session reuses the packet identifiers
                self._last_live_time = now
        if self.is_synchronizing:
            if has_messages:
                self._last_message_time = monotonic
            # The marker is repeated because the broker drops it when its queue is full.
            is_marker_due = monotonic - self._marker_time >= MARKER_RETRY_SECONDS
            if self.marker_topic and connection.online and is_marker_due:
                self._marker_time = monotonic
                expires = now + MARKER_RETRY_SECONDS
                connection.publish(self.marker_topic, self._marker, expires=expires)
            is_idle = monotonic - self._last_message_time > IDLE_TIMEOUT_SECONDS
            if is_idle or monotonic > self._deadline:
                self.is_active = self.is_synchronizing = False
        if not self.is_active and connection.online:
            self._last_live_time = now
        return was_undated and self._last_live_time is not None

    def on_marker(self, payload: bytes, now: float) -> None:
        """End the backlog if `payload` is the marker of the current connection."""
        if payload == self._marker:
            self.is_active = self.is_synchronizing = False
            self._last_live_time = now

    def check_duplicate(self, message: IncomingMessage) -> bool:
        """Return whether `message` is a redelivery of one already handled, and remember it if not.

        A broker redelivers an unacknowledged message with the same packet identifier and DUP set.
        """
        if not message.qos:
            return False
        key = message.mid << 32 | crc32(message.payload, crc32(message.topic.encode()))
        if message.dup and key in self._keys:
            return True
        self._keys[key] = None
        self._uncommitted_keys.append(key)
        if len(self._keys) > 2 * MAX_DEDUPLICATION_KEYS:
            self._keys = dict.fromkeys(list(self._keys)[-MAX_DEDUPLICATION_KEYS:])
            del self._uncommitted_keys[:-MAX_DEDUPLICATION_KEYS]
        return False

    def allocate_timestamp(self) -> float | None:
        """Return the earliest possible time of the next backlog message, or None if unknown.

        Each result is 1 ms after the previous one, so that the readings are not merged.
        """
        if self._last_live_time is not None:
            self._last_live_time += 0.001
        return self._last_live_time

    def create_checkpoint(self, *, all_keys: bool) -> SessionCheckpoint:
        """Return the state to store: all deduplication keys, or only the uncommitted ones."""
        keys = list(self._keys) if all_keys else self._uncommitted_keys
        return SessionCheckpoint(last_live_time=self._last_live_time, deduplication_keys=keys)

    def mark_committed(self) -> None:
        """Record that the last checkpoint is on disk."""
        self._uncommitted_keys = []
