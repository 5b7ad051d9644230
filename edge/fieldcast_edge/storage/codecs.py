"""Typed conversion between values and the bytes stored in records and request files."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

from msgspec import json, msgpack

T = TypeVar("T")


class Codec(Generic[T]):
    """An encoder and the matching decoder. `decode` raises ValueError for invalid bytes."""

    def __init__(self, encode: Callable[[T], bytes], decode: Callable[[bytes], T]) -> None:
        self.encode = encode
        self.decode = decode


TEXT_CODEC: Codec[str] = Codec(encode=str.encode, decode=bytes.decode)


@overload
def json_codec(value_type: type[T]) -> Codec[T]: ...
@overload
def json_codec(value_type: Any) -> Codec[Any]: ...
def json_codec(value_type: Any) -> Codec[Any]:
    """Create a JSON codec that validates decoded values against `value_type`."""
    return Codec(encode=json.encode, decode=json.Decoder(value_type).decode)


def msgpack_codec(value_type: type[T]) -> Codec[T]:
    """Create a MessagePack codec that validates decoded values against `value_type`."""
    return Codec(encode=msgpack.encode, decode=msgpack.Decoder(value_type).decode)
