"""A write-ahead log for QoS 0 messages, which a broker never redelivers.

Entries are written but not synced, so they survive a killed process and cost no flash writes in
the usual case: the next commit truncates the file before the kernel writes it back.
"""

import contextlib
import os
import struct
from pathlib import Path
from zlib import crc32

from msgspec import msgpack

from fieldcast_edge.core.readings import DecodedMessage

FILE_NAME = "uncommitted.log"
MAX_FILE_BYTES = 8 * 2**20  # reached only while commits fail

_HEADER = struct.Struct("<II")  # the length and CRC-32 of the entry
_encode_entry = msgpack.Encoder().encode
_decode_entry = msgpack.Decoder(tuple[int, float, DecodedMessage]).decode


class MessageLog:
    """The decoded messages since the last commit. I/O errors are ignored: the commit reports them.

    Attributes:
        sequence_number: The number of the last message handled. Stored with each commit, it keeps
            a committed message from being recovered twice.
    """

    def __init__(self, state_directory: Path, committed_sequence_number: int) -> None:
        self._path = state_directory / FILE_NAME
        self.sequence_number = committed_sequence_number
        self._descriptor: int | None = None
        self._size = 0
        with contextlib.suppress(OSError):
            self._size = self._path.stat().st_size

    def read_uncommitted(self) -> list[tuple[int, float, DecodedMessage]]:
        """Return each uncommitted (sequence number, receive time, message). Call it at startup.

        A partial or corrupt entry, as a power cut leaves, is cut off with all that follows it.
        """
        entries, offset = [], 0
        with contextlib.suppress(OSError):
            content = self._path.read_bytes()
            while offset + _HEADER.size <= len(content):
                length, checksum = _HEADER.unpack_from(content, offset)
                encoded = content[offset + _HEADER.size : offset + _HEADER.size + length]
                if not length or len(encoded) != length or crc32(encoded) != checksum:
                    break
                entries.append(_decode_entry(encoded))
                offset += _HEADER.size + length
            os.truncate(self._path, offset)
        return [entry for entry in entries if entry[0] > self.sequence_number]

    def append(self, message: DecodedMessage, receive_time: float) -> None:
        """Write a message before it is handled."""
        self.sequence_number += 1
        if self._size > MAX_FILE_BYTES:
            return
        encoded = _encode_entry((self.sequence_number, receive_time, message))
        try:
            if self._descriptor is None:
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
                self._descriptor = os.open(self._path, flags, 0o640)
            entry = _HEADER.pack(len(encoded), crc32(encoded)) + encoded
            self._size += os.write(self._descriptor, entry)
        except OSError:
            return

    def clear(self) -> None:
        """Discard all entries, after a successful commit."""
        if self._size:
            with contextlib.suppress(OSError):
                os.truncate(self._path, 0)
                self._size = 0

    def close(self) -> None:
        """Close the file, and delete it if it is empty."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        if not self._size:
            with contextlib.suppress(OSError):
                self._path.unlink()
