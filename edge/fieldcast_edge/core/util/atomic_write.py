"""Atomic file replacement: after a power loss, a file has either its old or its new content."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` if the block raises no exception.

    The parent directory must exist. The temporary file is deleted on failure.
    """
    with _stage_files([path]) as (temporary_path,):
        yield temporary_path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`, creating its parent directories."""
    write_files_atomically({path: content})


def write_files_atomically(contents: Mapping[Path, bytes]) -> None:
    """Replace several files, creating their parent directories.

    All contents are flushed to disk before the first rename, so a write error such as a full disk
    leaves every file unchanged. The renames themselves happen one at a time.
    """
    for path in contents:
        path.parent.mkdir(parents=True, exist_ok=True)
    with _stage_files(list(contents)) as temporary_paths:
        for temporary_path, content in zip(temporary_paths, contents.values(), strict=True):
            temporary_path.write_bytes(content)


@contextmanager
def _stage_files(paths: Sequence[Path]) -> Iterator[list[Path]]:
    # The name is hidden and has its own suffix, so directory scans for models or requests skip it.
    # It omits the target's name, which may already have the maximum length.
    temporary_paths = [path.with_name(f".{os.urandom(8).hex()}.partial") for path in paths]
    try:
        yield temporary_paths
        for temporary_path in temporary_paths:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        for temporary_path, path in zip(temporary_paths, paths, strict=True):
            temporary_path.replace(path)
    finally:
        for temporary_path in temporary_paths:
            temporary_path.unlink(missing_ok=True)
