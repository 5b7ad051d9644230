import json
from pathlib import Path

import jsonschema

from docs.schemas.generate import build_schemas
from tests.integration.daemon.helpers import (
    HEALTH_TOPIC,
    SITE_CONFIG,
    get_current_hour_start,
    make_reading,
)

SCHEMA_DIRECTORY = Path(__file__).parents[3] / "docs" / "schemas"


def read_documented_schemas():
    return {path.stem: json.loads(path.read_text()) for path in SCHEMA_DIRECTORY.glob("*.json")}


def test_documented_schemas_match_the_structs():
    expected = json.loads(json.dumps(build_schemas()))
    assert read_documented_schemas() == expected, "run docs/schemas/generate.py"


def test_published_messages_validate_against_their_schemas(broker, client, start_daemon):
    start_daemon(broker, config=SITE_CONFIG + '[zones.bed]\nprobes = [{ station = "north" }]\n')
    reading = make_reading(get_current_hour_start(), battery="3.3 V")
    client.publish("fieldcast/north/reading", reading)
    client.publish("fieldcast/north/leaves/input", b"")
    topics = {
        "reading": "fieldcast/north/reading",
        "forecast": "fieldcast/north/moisture",
        "summary": "fieldcast/north/summary",
        "advice": "fieldcast/bed/advice",
        "output": "fieldcast/north/leaves/output",
        "gateway-health": HEALTH_TOPIC,
        "station-health": f"{HEALTH_TOPIC}/north",
    }
    schemas = read_documented_schemas()
    for name, topic in topics.items():
        jsonschema.validate(client.wait_for(topic).json, schemas[name])
