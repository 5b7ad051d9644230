"""Find and decode JPEG and PNG files in directories and zip archives, without extracting them."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from numpy.typing import NDArray

from fieldcast_edge.answers.image import MAX_IMAGE_BYTES, ImageEncoder
from fieldcast_edge.errors import FieldcastError

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png"}


@dataclass(frozen=True)
class ImageFile:
    """An image file. `path` starts with the name of the directory or archive that was searched."""

    path: PurePosixPath
    open: Callable[[], IO[bytes]]

    def read_bytes(self) -> bytes:
        """Read at most MAX_IMAGE_BYTES + 1 bytes. Raise FieldcastError on a read error."""
        try:
            with self.open() as file:
                return file.read(MAX_IMAGE_BYTES + 1)
        except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise FieldcastError(f"the file cannot be read ({error})") from None


@contextmanager
def open_image_dataset(sources: Sequence[Path | str]) -> Iterator[list[ImageFile]]:
    """Yield the images in directories, zip archives and single files, sorted within each source.

    Raises:
        FieldcastError: A source is missing, is a corrupt archive, or contains no image.
    """
    with ExitStack() as stack:
        yield [image for source in sources for image in _list_images(Path(source), stack)]


def build_image_ids(images: Sequence[ImageFile]) -> list[str]:
    """Return the shortest unique form: file names, paths within the source, or full paths."""
    file_names = [image.path.name for image in images]
    relative_paths = ["/".join(image.path.parts[1:]) or image.path.name for image in images]
    for ids in (file_names, relative_paths):
        if len(set(ids)) == len(ids):
            return ids
    return [str(image.path) for image in images]


def read_pixels(
    images: Sequence[ImageFile], encoder: ImageEncoder
) -> tuple[NDArray[np.uint8], dict[int, str]]:
    """Decode and resize `images`.

    Returns:
        The (images, height, width, 3) pixels, and an error message by index for each image that
        could not be decoded. The pixels of those images are zero.
    """
    pixels = np.zeros((len(images), encoder.height, encoder.width, 3), np.uint8)
    errors = {}
    for index, image in enumerate(images):
        try:
            pixels[index] = encoder.decode_pixels(image.read_bytes())
        except FieldcastError as error:
            errors[index] = str(error)
    return pixels, errors


def _list_images(source: Path, stack: ExitStack) -> list[ImageFile]:
    openers: dict[PurePosixPath, Callable[[], IO[bytes]]] = {}
    if source.is_dir():
        for directory, _, names in source.walk(follow_symlinks=True):
            for name in names:
                relative_path = (directory / name).relative_to(source).as_posix()
                openers[PurePosixPath(relative_path)] = partial(_open_file, directory / name)
    elif not source.exists():
        raise FieldcastError(f"{source}: no such file or directory.")
    elif source.suffix.lower() == ".zip":
        try:
            archive = stack.enter_context(zipfile.ZipFile(source))
        except zipfile.BadZipFile:
            raise FieldcastError(f"{source}: the zip archive is corrupt. Copy it again.") from None
        for name in archive.namelist():
            relative_path = name.replace("\\", "/").lstrip("/")
            openers[PurePosixPath(relative_path)] = partial(archive.open, name)
    elif source.suffix.lower() in _IMAGE_SUFFIXES:
        path = PurePosixPath(source.parent.name, source.name)
        return [ImageFile(path, partial(_open_file, source))]
    root = source.resolve().name
    images = [ImageFile(root / path, openers[path]) for path in sorted(openers) if _is_image(path)]
    if not images:
        raise FieldcastError(
            f"{source}: contains no JPEG or PNG file. Pass a directory or zip archive of images."
        )
    return images


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def _is_image(path: PurePosixPath) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in _IMAGE_SUFFIXES and not is_hidden
