"""Buffers the messages without a timestamp that arrive while the gateway's clock is behind."""

from msgspec import Struct

from fieldcast_edge.core.readings import DecodedMessage
from fieldcast_edge.core.util.clock_monitor import get_boot_id
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

MAX_BUFFERED_MESSAGES = 20_000


class _BufferedMessage(Struct, array_like=True):
    """Field order is stored. `monotonic` is comparable within the same `boot_id` only."""

    boot_id: str
    monotonic: float
    message: DecodedMessage


_BUFFERED_MESSAGES = RecordTable(RecordKind.HELD, msgpack_codec(_BufferedMessage))


class UndatedBuffer:
    """A persistent queue whose messages are dated by the monotonic clock when they are removed."""

    def __init__(self, records: RecordStore) -> None:
        self._records = records
        self.count = len(_BUFFERED_MESSAGES.keys(records))

    def add(self, message: DecodedMessage, monotonic: float) -> bool:
        """Buffer a message received at `monotonic`. Return False if the buffer is full."""
        if self.count >= MAX_BUFFERED_MESSAGES:
            return False
        buffered = _BufferedMessage(boot_id=get_boot_id(), monotonic=monotonic, message=message)
        _BUFFERED_MESSAGES.put(self._records, f"{self.count:08}", buffered)
        self.count += 1
        return True

    def pop_all(self, now: float, monotonic: float) -> list[tuple[DecodedMessage, float | None]]:
        """Remove and return each message with its receive time, which is None after a reboot."""
        messages = []
        for key, buffered in _BUFFERED_MESSAGES.items(self._records):
            is_same_boot = buffered.boot_id == get_boot_id()
            receive_time = now - (monotonic - buffered.monotonic) if is_same_boot else None
            messages.append((buffered.message, receive_time))
            _BUFFERED_MESSAGES.delete(self._records, key)
        self.count = 0
        return messages
