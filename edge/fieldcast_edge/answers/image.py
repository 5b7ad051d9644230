"""Decoding of a JPEG or PNG file to a model's input size."""

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fieldcast_edge.errors import FieldcastError

if TYPE_CHECKING:
    from PIL import Image

MAX_IMAGE_BYTES = 16 * 2**20
MAX_PIXELS = 64_000_000  # for a baseline JPEG, which can be decoded at 1/8 scale
MAX_FULL_DECODE_PIXELS = 13_000_000  # for a PNG or progressive JPEG, which is decoded at full size


class ImageEncoder(Struct, frozen=True):
    """The input encoder of an image model. It outputs RGB from 0 to 255, which the graph scales."""

    width: int
    height: int

    def decode_pixels(self, content: bytes) -> NDArray[np.uint8]:
        """Decode an image file, apply its EXIF orientation, and resize it to (height, width, 3).

        The aspect ratio is not preserved.

        Raises:
            FieldcastError: The file is too large, corrupt, or not JPEG or PNG, or Pillow is not
                installed. The caller prefixes the message with the file name.
        """
        try:
            from PIL import Image, ImageOps, UnidentifiedImageError
        except ImportError:
            raise FieldcastError("images need Pillow: install fieldcast[image]") from None
        if len(content) > MAX_IMAGE_BYTES:
            raise FieldcastError(
                f"the image is over {MAX_IMAGE_BYTES >> 20} MiB: send a smaller one"
            )
        size = (self.width, self.height)
        try:
            with Image.open(BytesIO(content), formats=("JPEG", "PNG")) as source:
                _check_pixel_count(source)
                source.draft("RGB", (2 * max(size), 2 * max(size)))
                ImageOps.exif_transpose(source, in_place=True)
                image: Image.Image = source
                if image.mode.startswith("I"):  # 16-bit greyscale, which `convert` clips to white
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                if image.mode != "RGB":
                    image = image.convert("RGB")
                return np.asarray(image.resize(size, Image.Resampling.BILINEAR))
        except UnidentifiedImageError:
            raise FieldcastError("not a JPEG or PNG: send the file's raw bytes") from None
        except Image.DecompressionBombError:
            raise FieldcastError(f"the image has over {MAX_PIXELS:,} pixels") from None
        except (OSError, ValueError, SyntaxError) as error:
            raise FieldcastError(f"the image is corrupt or truncated ({error})") from None


def _check_pixel_count(image: "Image.Image") -> None:
    needs_full_decode = image.format == "PNG" or image.info.get("progressive")
    max_pixels = MAX_FULL_DECODE_PIXELS if needs_full_decode else MAX_PIXELS
    if image.width * image.height > max_pixels:
        raise FieldcastError(
            f"the image is {image.width} x {image.height}, and the limit for its format is "
            f"{max_pixels:,} pixels: scale it down"
        )
