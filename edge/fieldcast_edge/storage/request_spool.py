"""Control requests from commands to the daemon, passed as files in the state directory.

The spool keeps the daemon the database's only writer without giving it a listening port. A request
file is removed only after its effect is on disk, so every handler must be idempotent.
"""

import contextlib
import os
import time
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.storage.codecs import Codec
from fieldcast_edge.storage.lock import create_state_directory, is_locked

T = TypeVar("T")

REQUEST_TIMEOUT_SECONDS = 30.0
_SYNC_TIMEOUT_SECONDS = 10.0
_POLL_INTERVAL_SECONDS = 0.02

# A request can stay on disk across an upgrade, so file names are a stored format.
_PENDING_PREFIX = "chore-"
_FAILED_PREFIX = "failed-"


class RequestKind(StrEnum):
    """File name suffixes of requests."""

    IMPORT = "import"
    MARK = "mark"
    ZONE = "zone"
    DELETE = "delete"
    SYNC = "nudge"


class RequestHandler(Struct, frozen=True):
    """An entry of the daemon's handler table. `handle` takes the payload and the Unix time."""

    kind: RequestKind
    handle: Callable[[bytes, float], None]


class RequestType(Generic[T]):
    """A request kind and the codec of its payload."""

    def __init__(self, kind: RequestKind, codec: Codec[T]) -> None:
        self.kind = kind
        self.codec = codec

    def bind(self, handler: Callable[[T, float], None]) -> RequestHandler:
        """Create a table entry that decodes a payload and calls `handler(request, now)`."""
        return RequestHandler(
            kind=self.kind, handle=lambda payload, now: handler(self.codec.decode(payload), now)
        )


SYNC_REQUEST: RequestType[None] = RequestType(
    RequestKind.SYNC, Codec(encode=lambda _: b"", decode=lambda _: None)
)


class SpooledRequest(Struct, frozen=True):
    """A pending request file."""

    path: Path

    @property
    def kind(self) -> str:
        """The file name suffix. It is not a `RequestKind` if a newer release wrote the file."""
        return self.path.suffix.removeprefix(".")

    def read_payload(self) -> bytes:
        """Return the encoded request."""
        return self.path.read_bytes()

    def remove(self) -> None:
        """Delete the file, which reports success to the waiting command. Ignores OSError."""
        with contextlib.suppress(OSError):
            self.path.unlink()

    def mark_failed(self) -> None:
        """Rename the file so that it is kept but not retried. Ignores OSError."""
        with contextlib.suppress(OSError):
            self.path.rename(self.path.with_name(_FAILED_PREFIX + self.path.name))


def enqueue_request(state_directory: Path, request_type: RequestType[T], request: T) -> Path:
    """Write a request file and return its path, without waiting for the daemon."""
    name = f"{_PENDING_PREFIX}{time.time_ns():020}-{os.getpid()}.{request_type.kind}"
    path = state_directory / name
    create_state_directory(state_directory)
    write_atomically(path, request_type.codec.encode(request))
    return path


def submit_request(
    state_directory: Path,
    request_type: RequestType[T],
    request: T,
    timeout_seconds: float = REQUEST_TIMEOUT_SECONDS,
) -> bool:
    """Enqueue a request, and wait for a running daemon to process it.

    Returns:
        False if no daemon is running or the timeout expired. The request then stays pending.
    """
    path = enqueue_request(state_directory, request_type, request)
    deadline = time.monotonic() + timeout_seconds
    while path.exists() and time.monotonic() < deadline and is_locked(state_directory):
        time.sleep(_POLL_INTERVAL_SECONDS)
    return not path.exists()


def request_sync(state_directory: Path) -> bool:
    """Ask a running daemon to reload its models and commit. Return whether one did."""
    try:
        return is_locked(state_directory) and submit_request(
            state_directory, SYNC_REQUEST, None, _SYNC_TIMEOUT_SECONDS
        )
    except OSError:  # the user has read-only access to the state directory
        return False


def list_requests(state_directory: str | Path) -> list[SpooledRequest]:
    """Return the pending requests, oldest first. An unreadable directory has none."""
    try:
        names = os.listdir(state_directory)  # noqa: PTH208 - runs every second; iterdir is 3x slower
    except OSError:
        return []
    return [
        SpooledRequest(Path(state_directory, name))
        for name in sorted(names)
        if name.startswith(_PENDING_PREFIX)
    ]
