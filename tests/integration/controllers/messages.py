"""Advice for the example controllers."""

import time

import msgspec

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.services.advice.payload import Advice

TOPIC = "fieldcast/orchard/advice"


def encode_advice(advice_id, seconds, action="water", validity_seconds=300):
    now = time.time()
    message = Advice(
        zone="orchard",
        id=advice_id,
        action=action,
        seconds=seconds,
        mm=1.0,
        reason="",
        cause="",
        issued=format_timestamp(now),
        valid_until=format_timestamp(now + validity_seconds),
    )
    return msgspec.json.encode(message)


def make_advice_sequence():
    """Return valid, repeated and invalid advice. Only the 600 s and 601 s runs may start."""
    return [
        encode_advice("expired", 501, validity_seconds=-1),
        encode_advice("waiting", 502, "wait"),
        encode_advice("doubtful", 503, "unknown"),
        encode_advice("empty", 0),
        b'{"action": "water", "id": "cut sho',
        b'{"action": "water", "id": "no-expiry", "seconds": 504}',
        b"null",
        encode_advice("first", 600),
        encode_advice("first", 600),
        encode_advice("between", 0, "unknown"),
        encode_advice("first", 600),
        encode_advice("second", 601),
    ]
