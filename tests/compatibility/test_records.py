"""Every record of release 0.1.0 decodes into today's types without losing a field."""

import contextlib
import pkgutil
import sqlite3
from importlib import import_module

import msgspec

import fieldcast_edge
from fieldcast_edge.storage.records import RecordTable

CHECKSUM_BYTES = 4


def find_record_tables():
    names = (
        module.name
        for module in pkgutil.walk_packages(fieldcast_edge.__path__, "fieldcast_edge.")
        if module.name.split(".")[1] in ("daemon", "gateway", "services", "storage")
    )
    values = (value for name in names for value in vars(import_module(name)).values())
    return {value.kind: value for value in values if isinstance(value, RecordTable)}


def decode_untyped(encoded):
    is_json = encoded[:1] in b"{["
    return (msgspec.json if is_json else msgspec.msgpack).decode(encoded)


def assert_preserved(actual, stored):
    """Assert that `actual` has all of `stored`. Structs may gain keys and trailing elements."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_preserved(actual[key], value)
    elif isinstance(stored, list):
        assert len(actual) >= len(stored)
        for actual_item, stored_item in zip(actual, stored, strict=False):
            assert_preserved(actual_item, stored_item)
    else:
        assert actual == stored or (actual != actual and stored != stored)


def test_records_survive_decoding_and_encoding(config_path):
    with contextlib.closing(sqlite3.connect(config_path.parent / "state/fieldcast.db")) as database:
        rows = database.execute("SELECT kind, value FROM records").fetchall()
    assert len({kind for kind, _ in rows}) == 15

    tables = find_record_tables()
    for kind, value in rows:
        stored, codec = value[:-CHECKSUM_BYTES], tables[kind].codec
        encoded = codec.encode(codec.decode(stored))
        if kind == "filters":  # a set, in no fixed order
            assert set(decode_untyped(encoded)) == set(decode_untyped(stored))
        elif encoded != stored:
            assert_preserved(decode_untyped(encoded), decode_untyped(stored))
