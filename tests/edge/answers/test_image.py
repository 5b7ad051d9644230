import sys
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from fieldcast_edge.answers.image import MAX_IMAGE_BYTES, ImageEncoder
from fieldcast_edge.errors import FieldcastError

ENCODER = ImageEncoder(width=8, height=8)


def encode_image(image, image_format="PNG", **options):
    buffer = BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("mode", "image_format"), [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("LA", "PNG")]
)
def test_all_colour_modes_decode_to_same_pixels(mode, image_format):
    image = Image.new("RGB", (300, 200), (90, 90, 90)).convert(mode)
    pixels = ENCODER.decode_pixels(encode_image(image, image_format))
    assert np.array_equal(pixels, np.full((8, 8, 3), 90))


def test_16_bit_greyscale_is_scaled_not_clipped():
    image = Image.fromarray(np.full((9, 9), 90 * 257, np.uint16))
    assert ENCODER.decode_pixels(encode_image(image)).max() == 90


def test_exif_orientation_is_applied():
    pixels = np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise
    decoded = ENCODER.decode_pixels(encode_image(Image.fromarray(pixels), exif=exif))
    assert np.array_equal(decoded, np.rot90(pixels, -1))


def test_pixel_size_and_format_limits_are_enforced():
    for content, message in [
        (encode_image(Image.new("1", (4000, 4000))), "4000 x 4000"),
        (bytes(MAX_IMAGE_BYTES + 1), "over 16 MiB"),
        (encode_image(Image.new("RGB", (8, 8)), "TIFF"), "not a JPEG or PNG"),
    ]:
        with pytest.raises(FieldcastError, match=message):
            ENCODER.decode_pixels(content)


def test_missing_pillow_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(FieldcastError, match=r"fieldcast\[image\]"):
        ENCODER.decode_pixels(b"")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(["PNG", "JPEG"]), st.integers(0, 700), st.binary(max_size=4), st.booleans())
def test_corrupt_file_decodes_or_raises_fieldcast_error(image_format, offset, patch, truncate):
    content = encode_image(Image.linear_gradient("L").resize((32, 32)), image_format)
    corrupt = content[:offset] + patch + (b"" if truncate else content[offset + len(patch) :])
    try:
        pixels = ENCODER.decode_pixels(corrupt)
    except FieldcastError:
        return
    assert pixels.shape == (8, 8, 3)
