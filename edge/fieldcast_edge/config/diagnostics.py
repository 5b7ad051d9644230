"""Converts parser errors for gateway.toml into messages with the key path and a remedy."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.util.names import find_closest_match

# msgspec's type names, as a user who edits TOML would read them.
_TYPE_DESCRIPTIONS = {
    "float": "a number",
    "int": "a whole number",
    "str": "text",
    "bool": "true or false",
    "array": "a [list]",
    "object": "a table",
}


def describe_syntax_error(text: str, error: Exception) -> str:
    """Describe a TOML syntax error in `text`, without quoting the line: it may hold a secret."""
    position = re.search(r"line (\d+), column (\d+)", str(error))
    line = text.split("\n")[int(position[1]) - 1] if position else ""
    character = line[int(position[2]) - 1 :][:1] if position else ""
    if not character.isascii():
        character_name = unicodedata.name(character, "non-ASCII character").lower()
        hint = f"That is a {character_name}: retype it"
    elif line.startswith("```"):
        hint = "Remove the ``` lines that were copied with the text"
    elif "\\" in line:
        hint = "Put a path with backslashes in 'single quotes'"
    else:
        hint = 'Text needs "quotes", and the decimal separator is a point'
    return f"not valid TOML: {error}. {hint}."


def describe_validation_error(document: dict[str, Any], error: msgspec.ValidationError) -> str:
    """Describe why `document` is not a valid `Config`, with the full path of the offending key.

    msgspec omits dictionary keys, such as NAME in [stations.NAME], from its error paths, so the
    document is validated again here to locate the error.
    """
    return next(_find_errors(document, inspect.type_info(Config), ""), _format_cause(error))


def _find_errors(value: object, schema: inspect.Type, path: str) -> Iterator[str]:
    """Yield messages for the errors in `value`, innermost first. Only the first is reliable."""
    if isinstance(schema, inspect.UnionType):
        for member in schema.types:
            yield from _find_errors(value, member, path)
    elif isinstance(schema, inspect.LiteralType) and isinstance(value, str):
        choices = [str(choice) for choice in schema.values]
        if value not in choices:
            suggestion = find_closest_match(value, choices)
            yield f'{path}: {value!r} is not known. The nearest is "{suggestion}".'
    elif isinstance(schema, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            yield from _find_errors(key, schema.key_type, path)
            if isinstance(schema.value_type, inspect.StructType) and not isinstance(item, dict):
                yield f"{path}.{key}: expected a table, such as [{path}.NAME]."
            yield from _find_errors(item, schema.value_type, f"{path}.{key}")
    elif isinstance(schema, inspect.CollectionType) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _find_errors(item, schema.item_type, f"{path}[{index}]")
    elif isinstance(schema, inspect.StructType) and isinstance(value, dict):
        yield from _find_table_errors(value, schema, path)


def _find_table_errors(
    table: dict[str, Any], schema: inspect.StructType, path: str
) -> Iterator[str]:
    field_types = {field.encode_name: field.type for field in schema.fields}
    for key, value in table.items():
        key_path = f"{path}.{key}" if path else key
        if key in field_types:
            yield from _find_errors(value, field_types[key], key_path)
        else:
            yield f"{key_path}: unknown key. {_suggest_key(key, list(field_types))}"
    try:
        msgspec.convert(table, schema.cls)
    except msgspec.ValidationError as error:
        relative_path = str(error).partition(" - at `$")[2].rstrip("`")
        yield f"{(path + relative_path).lstrip('.')}: {_format_cause(error)}"


def _suggest_key(key: str, valid_keys: list[str]) -> str:
    if key == "password":
        return "Keep passwords out of this file: use password_file or password_env."
    suggestion = f'The nearest valid one is "{find_closest_match(key, valid_keys)}".'
    for table in msgspec.structs.fields(Config):
        if key in getattr(table.type, "__struct_fields__", ()):
            return f"{suggestion} Or does it belong under [{table.name}]?"
    return suggestion


def _format_cause(error: msgspec.ValidationError) -> str:
    """Return msgspec's message without its path, and with the type names replaced."""
    cause = str(error).partition(" - at `")[0].replace(" | null", "").rstrip(".")
    cause = re.sub(r"`(\w+)`", lambda match: _TYPE_DESCRIPTIONS.get(match[1], match[1]), cause)
    return cause.replace("Expected", "expected", 1) + "."
