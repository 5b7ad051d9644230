"""The inter-process lock that gives a state directory a single writer."""

import contextlib
import os
import sys
import time
from pathlib import Path

from fieldcast_edge.errors import FieldcastError

_RETRY_INTERVAL_SECONDS = 0.05


def create_state_directory(path: Path) -> None:
    """Create the directory if it is missing, with no access for other users, as systemd does."""
    path.mkdir(mode=0o750, parents=True, exist_ok=True)


class LockHeldError(FieldcastError):
    """Another process holds the lock on the state directory."""


class StateLock:
    """Exclusive inter-process lock on the state directory. The OS releases it on process exit."""

    def __init__(self, state_directory: Path, timeout_seconds: float = 1.0) -> None:
        """Acquire the lock. No lock is taken if `state_directory` cannot be created.

        The default timeout is not zero because `is_locked` holds the lock briefly, which must not
        prevent a daemon from starting.

        Raises:
            LockHeldError: Another process still holds the lock after `timeout_seconds`.
        """
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):
            create_state_directory(state_directory)
            self._descriptor = _open_lock_target(state_directory)
        deadline = time.monotonic() + timeout_seconds
        while self._descriptor is not None and not _try_lock(self._descriptor):
            if time.monotonic() >= deadline:
                self.release()
                raise LockHeldError(
                    f"State directory {state_directory} is in use by another fieldcast-edge "
                    "process. Stop it, or pass a different --state."
                )
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def release(self) -> None:
        """Release the lock. Further calls have no effect."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def is_locked(state_directory: Path) -> bool:
    """Return whether a `StateLock` is held on `state_directory`, without creating it."""
    try:
        if state_directory.is_dir():
            StateLock(state_directory, timeout_seconds=0).release()
    except LockHeldError:
        return True
    return False


if sys.platform == "win32":
    import msvcrt

    def _open_lock_target(state_directory: Path) -> int:
        return os.open(state_directory / "lock", os.O_RDWR | os.O_CREAT)

    def _lock_descriptor(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _open_lock_target(state_directory: Path) -> int:
        # Locking the directory itself works on a read-only file system.
        return os.open(state_directory, os.O_RDONLY)

    def _lock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _try_lock(descriptor: int) -> bool:
    try:
        _lock_descriptor(descriptor)
    except (BlockingIOError, PermissionError):
        return False
    return True
