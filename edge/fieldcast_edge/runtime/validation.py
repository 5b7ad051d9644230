"""Validation of a model file before a runtime opens it: corrupt data can crash a native parser."""

import re
import struct
import zlib

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime.flatbuffer import FlatbufferReader
from fieldcast_edge.runtime.manifest import METADATA_KEY, Manifest, decode_manifest

_REMEDY = "Copy it again, or create it with `fieldcast export`."
_CHECKSUM_PATTERN = re.compile(rb'"crc32":"([0-9a-f]{8})"\}')

# An ONNX metadata entry in protobuf: the key as field 1, then the varint length of field 2.
_ONNX_MANIFEST_PATTERN = re.compile(
    b"\n%c%s\x12([\x80-\xff]{0,4}[\x00-\x7f])" % (len(METADATA_KEY), METADATA_KEY.encode())
)
_ONNX_EXTERNAL_DATA_MARKER = b"\n\x08location\x12"


def validate_model_file(content: bytes, suffix: str) -> Manifest:
    """Validate the content of a ".tflite" or ".onnx" file, and return its manifest.

    Raises:
        FieldcastError: The file is truncated or corrupt, has no manifest, or depends on custom
            operators or external data. The caller prefixes the message with the file name.
    """
    extract_manifest = _extract_onnx_manifest if suffix == ".onnx" else _extract_tflite_manifest
    manifest_json = extract_manifest(content)
    if not manifest_json:
        raise FieldcastError(
            f"the file is incomplete, or not a fieldcast {suffix} model. Copy it again, or "
            "create it with `fieldcast export`. A model that was converted elsewhere lacks the "
            "scalers and metadata, so export its Keras file: `fieldcast export model.keras "
            "--scaler scaler.joblib --data rows.csv --target NAME -o models`."
        )
    manifest = decode_manifest(manifest_json)
    checksum, _ = _compute_checksum(content)
    if manifest.crc32 != checksum:
        raise FieldcastError(
            f"the file is incomplete or corrupt: its checksum does not match. {_REMEDY}"
        )
    return manifest


def write_checksum(content: bytes) -> bytes:
    """Return a model file's content with its checksum written into the manifest."""
    checksum, offset = _compute_checksum(content)
    return content[:offset] + checksum.encode() + content[offset + len(checksum) :]


def _compute_checksum(content: bytes) -> tuple[str, int]:
    """Return the expected checksum as hex digits, and the offset of the stored one."""
    matches = list(_CHECKSUM_PATTERN.finditer(content))
    if not matches:
        raise FieldcastError(f"the manifest has no checksum. {_REMEDY}")
    start, end = matches[-1].span(1)
    view, crc = memoryview(content), 0
    for chunk in (view[:start], b"0" * 8, view[end:]):
        crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}", start


def _extract_tflite_manifest(content: bytes) -> bytes | None:
    if content[4:8] != b"TFL3":
        return None
    try:
        reader = FlatbufferReader(content)
        custom_operators = reader.list_custom_operators()
        manifest_json = reader.get_metadata(METADATA_KEY)
    except (struct.error, IndexError):
        return None
    if custom_operators and manifest_json is not None:
        raise FieldcastError(
            f"the model needs the custom operator {custom_operators[0][:60]!r}, which the "
            f"gateway's runtime lacks. {_REMEDY}"
        )
    return manifest_json


def _extract_onnx_manifest(content: bytes) -> bytes | None:
    if _ONNX_EXTERNAL_DATA_MARKER in content:
        raise FieldcastError(
            f"the model references weights in other files, which is not supported. {_REMEDY}"
        )
    if not (match := _ONNX_MANIFEST_PATTERN.search(content)):
        return None
    length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
    manifest_json = content[match.end() : match.end() + length]
    return manifest_json if len(manifest_json) == length else None
