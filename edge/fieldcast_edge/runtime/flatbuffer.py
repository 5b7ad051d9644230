"""A minimal TFLite flatbuffer reader for metadata and operator codes.

tflite-runtime includes no schema parser, and importing LiteRT's costs several MiB of memory.
"""

import struct
from collections.abc import Iterator

# Field IDs from TFLite's schema.fbs, named <table>_<field>.
_MODEL_OPERATOR_CODES, _MODEL_BUFFERS, _MODEL_METADATA = 1, 4, 6
_OPERATOR_CUSTOM_CODE = 1
_METADATA_NAME, _METADATA_BUFFER = 0, 1
_BUFFER_DATA = 0


class FlatbufferReader:
    """Reads a .tflite file's content. Corrupt content raises struct.error or IndexError.

    Tables and vectors are identified by their byte position in the content.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._root_table = self._resolve_offset(0)

    def get_metadata(self, name: str) -> bytes | None:
        """Return the buffer of the metadata entry `name`, or None if there is no such entry."""
        for entry in self._iter_root_tables(_MODEL_METADATA):
            if self._read_bytes(entry, _METADATA_NAME) == name.encode():
                buffer_index = self._read_integer("<I", self._find_field(entry, _METADATA_BUFFER))
                buffer = list(self._iter_root_tables(_MODEL_BUFFERS))[buffer_index]
                return self._read_bytes(buffer, _BUFFER_DATA)
        return None

    def list_custom_operators(self) -> list[str]:
        """Return the names of the operators that are not built in, such as Flex operators."""
        operator_codes = self._iter_root_tables(_MODEL_OPERATOR_CODES)
        names = (self._read_bytes(code, _OPERATOR_CUSTOM_CODE) for code in operator_codes)
        return [name.decode(errors="replace") for name in names if name]

    def _read_integer(self, struct_format: str, position: int) -> int:
        return int(struct.unpack_from(struct_format, self._content, position)[0])

    def _resolve_offset(self, position: int) -> int:
        return position + self._read_integer("<I", position)

    def _find_field(self, table: int, field_id: int) -> int:
        """Return the position of a table's field, or 0 if it is absent."""
        vtable, entry_offset = table - self._read_integer("<i", table), 4 + 2 * field_id
        if entry_offset >= self._read_integer("<H", vtable):
            return 0
        field_offset = self._read_integer("<H", vtable + entry_offset)
        return table + field_offset if field_offset else 0

    def _find_vector(self, table: int, field_id: int) -> tuple[int, int]:
        """Return the position of a vector's first element, and its length."""
        if not (field_position := self._find_field(table, field_id)):
            return 0, 0
        position = self._resolve_offset(field_position)
        return position + 4, self._read_integer("<I", position)

    def _read_bytes(self, table: int, field_id: int) -> bytes:
        start, length = self._find_vector(table, field_id)
        return self._content[start : start + length]

    def _iter_root_tables(self, field_id: int) -> Iterator[int]:
        start, length = self._find_vector(self._root_table, field_id)
        return (self._resolve_offset(start + 4 * index) for index in range(length))
