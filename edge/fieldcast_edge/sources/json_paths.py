"""Access to untrusted JSON documents, in which any value may be absent or of another type."""

from typing import Any

MISSING: Any = object()


def get_value_at(document: object, path: str) -> Any:
    """Return the value at a path such as `probes.0.vwc`, or MISSING. Keys may contain dots."""
    if type(document) is dict and path in document:
        return document[path]
    key, separator, remaining_path = path.partition(".")
    if type(document) is dict and separator and key in document:
        return get_value_at(document[key], remaining_path)
    if type(document) is list and key.isdecimal() and int(key) < len(document):
        item = document[int(key)]
        return get_value_at(item, remaining_path) if separator else item
    return MISSING


def get_object_at(document: object, path: str) -> dict[str, Any]:
    """Return the object at `path`, or an empty dict if the value is missing or not an object."""
    value = get_value_at(document, path)
    return value if type(value) is dict else {}


def get_strings_at(document: object, *paths: str) -> tuple[str, ...]:
    """Return the values at `paths` that are strings."""
    return tuple(value for path in paths if type(value := get_value_at(document, path)) is str)


def filter_objects(items: object) -> list[dict[str, Any]]:
    """Return the objects in a list, or an empty list if `items` is not a list."""
    return [item for item in items if type(item) is dict] if type(items) is list else []
