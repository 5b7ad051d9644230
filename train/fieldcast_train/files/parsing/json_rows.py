"""Conversion of JSON to table rows: PVGIS, Open-Meteo, ThingSpeak, and any list of records.

The rows have the layout of the same service's CSV export, so that both are parsed alike.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from fieldcast_edge.errors import FieldcastError

type Row = list[Any]


def is_json(first_line: str) -> bool:
    """Return whether a file that starts with `first_line` holds a JSON object or array."""
    return re.match(r'\s*(\[\s*)?(\{\s*("|$)|\[\s*$)', first_line) is not None


def parse_json_rows(text: str, location: str) -> list[Row]:
    """Return the metadata rows, the header row and the data rows of a JSON document.

    Raises:
        FieldcastError: `text` is not valid JSON, or has an unsupported structure.
    """
    try:
        return list(_convert_document(msgspec.json.decode(text)))
    except msgspec.DecodeError as error:
        raise FieldcastError(f"{location}: {error}. Download it again.") from None
    except AttributeError, KeyError, TypeError, ValueError, RecursionError:
        raise FieldcastError(
            f"{location}: this JSON is neither hourly data from PVGIS, Open-Meteo or ThingSpeak, "
            "nor a list of records. Export it as CSV."
        ) from None


def _convert_document(document: Any) -> Iterator[Row]:
    if isinstance(document, list):
        return _convert_records(document)
    if "outputs" in document:
        return _convert_pvgis(document)
    if "feeds" in document:
        return _convert_thingspeak(document)
    return _convert_open_meteo(document)


def _convert_pvgis(document: dict[str, Any]) -> Iterator[Row]:
    inputs, outputs = document["inputs"], document["outputs"]
    yield from _convert_metadata(inputs["location"])
    yield [f"Radiation database: {inputs.get('meteo_data', {}).get('radiation_db')}"]
    for plane in inputs.get("mounting_system", {}).values():
        yield from _convert_metadata({key: plane[key]["value"] for key in ("slope", "azimuth")})
    yield from _convert_records(outputs.get("hourly") or outputs["tmy_hourly"])


def _convert_thingspeak(document: dict[str, Any]) -> Iterator[Row]:
    names = {key: name for key, name in document["channel"].items() if key.startswith("field")}
    header, *rows = _convert_records(document["feeds"])
    yield [names.get(key, key) for key in header]
    yield from rows


def _convert_open_meteo(document: dict[str, Any]) -> Iterator[Row]:
    metadata_keys = ("latitude", "longitude", "utc_offset_seconds")
    yield from _convert_metadata({key: document[key] for key in metadata_keys})
    columns, units = document["hourly"], document["hourly_units"]
    yield [key if key == "time" else f"{key} ({units[key]})" for key in columns]
    yield from map(list, zip(*columns.values(), strict=True))


def _convert_metadata(metadata: dict[str, Any]) -> list[Row]:
    return [[f"{key}: {value}"] for key, value in metadata.items()]


def _convert_records(records: list[dict[str, Any]]) -> Iterator[Row]:
    keys = list(dict.fromkeys(key for record in records for key in record))
    yield keys
    for record in records:
        yield [record.get(key) for key in keys]
