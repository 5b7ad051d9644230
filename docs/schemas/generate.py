"""Generates the JSON Schemas in this directory from the structs that the gateway publishes.

Usage: uv run docs/schemas/generate.py
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from fieldcast_edge.answers.predictor import Answer
from fieldcast_edge.core.quantities import QUANTITY_SPECS
from fieldcast_edge.gateway.forecast_payload import ForecastMessage
from fieldcast_edge.gateway.health import GatewayHealth, StationHealth
from fieldcast_edge.services.advice.payload import Advice
from fieldcast_edge.services.photovoltaic.payload import PvMessage
from fieldcast_edge.services.summary.payload import StationSummary

DIALECT = "https://json-schema.org/draft/2020-12/schema"
PAYLOAD_TYPES = {
    "forecast": ForecastMessage,
    "advice": Advice,
    "summary": StationSummary,
    "pv": PvMessage,
    "output": Answer,
    "gateway-health": GatewayHealth,
    "station-health": StationHealth,
}


def build_reading_schema() -> dict[str, Any]:
    """Build the schema of a native reading, which has no struct, from the quantities' ranges."""
    properties: dict[str, Any] = {
        "time": {"type": ["string", "number"], "description": "ISO 8601, or Unix time in s or ms"},
        "battery": {"type": ["string", "number"], "description": "shown in the station's health"},
    }
    for quantity, spec in QUANTITY_SPECS.items():
        properties[quantity.key] = {
            "type": "number",
            "minimum": spec.minimum,
            "maximum": spec.maximum,
            "description": spec.unit,
        }
    return {"type": "object", "properties": properties, "additionalProperties": False}


def build_schemas() -> dict[str, dict[str, Any]]:
    """Return every schema, keyed by its file name without the extension."""
    schemas = {"reading": build_reading_schema()}
    schemas |= {name: msgspec.json.schema(struct) for name, struct in PAYLOAD_TYPES.items()}
    return {name: {"$schema": DIALECT} | schema for name, schema in schemas.items()}


if __name__ == "__main__":
    for name, schema in build_schemas().items():
        Path(__file__).with_name(f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n")
