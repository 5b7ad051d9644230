"""Detects changes to gateway.toml by polling."""

import contextlib
from pathlib import Path


class ConfigWatcher:
    """Watches one file's modification time and size. With `path=None` it never reports a change."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._loaded_signature = self._last_signature = self._read_signature()

    def poll(self) -> bool:
        """Return True once for each change, when the file has been stable for two polls.

        The delay avoids loading a partially written file.
        """
        previous_signature, self._last_signature = self._last_signature, self._read_signature()
        if self._last_signature != previous_signature:
            return False
        has_changed = self._last_signature != self._loaded_signature
        self._loaded_signature = self._last_signature
        return has_changed

    def _read_signature(self) -> tuple[int, int] | None:
        if self._path is not None:
            with contextlib.suppress(OSError):
                stat = self._path.stat()
                return stat.st_mtime_ns, stat.st_size
        return None
