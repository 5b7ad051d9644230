"""Parsing of untrusted payloads into JSON values and numbers, with size and depth limits."""

import json
import re
from enum import StrEnum
from math import isfinite
from typing import Any

import msgspec

MAX_PAYLOAD_BYTES = 65_536
MAX_JSON_DEPTH = 32
HIDDEN_TEXT = "<hidden>"
_MAX_FORMATTED_LENGTH = 72


class RejectionCause(StrEnum):
    """Why a message or field was rejected.

    The values are the keys of stored per-station counters: keep the set small, and never change
    a value.
    """

    TOO_LARGE = "too large"
    TOO_DEEP = "nested too deep"
    UNREADABLE = "unreadable"
    NOT_A_NUMBER = "not a number"
    OUT_OF_RANGE = "out of range"
    UNKNOWN_KEY = "unknown key"
    BAD_NAME = "bad station name"
    BAD_TIME = "bad time"
    FUTURE_TIME = "time in the future"
    RETAINED = "retained without a time"
    NO_VALUES = "no values"
    WRONG_UNITS = "wrong units"
    SENSOR_FAULT = "sensor fault"
    UNKNOWN_DEVICE = "unknown device"
    NEEDS_CONFIGURATION = "needs configuration"
    INTERNAL_ERROR = "internal error"


class PayloadError(Exception):
    """A message or one of its fields is invalid. `detail` is printable text for the user."""

    def __init__(self, cause: RejectionCause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail


_decode_strict_json = msgspec.json.Decoder().decode
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_PRINTF_NON_FINITE = re.compile(rb"(?<=:)\s*+-?(?:nan|inf|ovf)\b")
_NUMBER_AND_UNIT = re.compile(
    r"\s*+([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)\s*+(.*)", re.ASCII
)
_SECRET = re.compile(r"(?i)[0-9a-f]{32,}|(?<=passkey=)[^&\s]+")


def check_payload_size(payload: bytes) -> None:
    """Raise PayloadError if `payload` is longer than MAX_PAYLOAD_BYTES."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise PayloadError(
            RejectionCause.TOO_LARGE, f"payload exceeds the limit of {MAX_PAYLOAD_BYTES:,} bytes"
        )


def parse_json(payload: bytes) -> Any:
    """Parse any JSON value.

    NaN and infinities are accepted, so that one failed sensor does not invalidate the other fields.

    Raises:
        PayloadError: The payload is too large, nested too deeply, empty or not JSON.
    """
    check_payload_size(payload)
    if payload.count(b"{") + payload.count(b"[") > MAX_JSON_DEPTH:
        _check_depth(payload)
    try:
        return _decode_strict_json(payload)
    except ValueError:
        pass
    if not payload.strip():
        raise PayloadError(RejectionCause.UNREADABLE, "payload is empty")
    try:
        # Microcontrollers print nan in lower case, and some send their string's terminating NUL.
        return json.loads(_PRINTF_NON_FINITE.sub(b"NaN", payload).rstrip(b"\0").decode("utf-8-sig"))
    except ValueError as error:
        raise PayloadError(RejectionCause.UNREADABLE, f"not JSON: {error}") from None


def parse_json_object(payload: bytes) -> dict[str, Any]:
    """Parse a JSON object as `parse_json` does, and raise PayloadError for any other value."""
    document = parse_json(payload)
    if type(document) is not dict:
        raise PayloadError(RejectionCause.UNREADABLE, "expected a JSON object, in curly brackets")
    return document


def decode_scalar(payload: bytes) -> str:
    """Return the payload as text, without surrounding whitespace, NULs and double quotes.

    Raises:
        PayloadError: The payload is too large.
    """
    check_payload_size(payload)
    return payload.decode("utf-8-sig", "replace").strip('\0 \t\r\n"')


def is_json_container(payload: bytes) -> bool:
    """Return whether the payload starts as a JSON object or array. It is not validated."""
    return payload.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")


def _check_depth(payload: bytes) -> None:
    depth = 0
    for token in _STRING_OR_BRACKET.findall(payload):
        if token in (b"{", b"["):
            depth += 1
            if depth > MAX_JSON_DEPTH:
                raise PayloadError(
                    RejectionCause.TOO_DEEP, f"nested more than {MAX_JSON_DEPTH} levels deep"
                )
        elif token in (b"}", b"]"):
            depth -= 1


def parse_number_and_unit(raw_value: object) -> tuple[float, str] | None:
    """Split 27.35, "27.35" or "27.35 %" into a number and the text after it.

    Returns:
        None for booleans, non-finite numbers, and text that does not start with a number.
    """
    unit = ""
    if type(raw_value) is str and (match := _NUMBER_AND_UNIT.fullmatch(raw_value.strip())):
        value, unit = float(match[1]), match[2]
    elif type(raw_value) is float or (type(raw_value) is int and abs(raw_value) < 1e300):
        value = float(raw_value)
    else:
        return None
    return (value, unit) if isfinite(value) else None


def parse_number(raw_value: object) -> float | None:
    """Return a finite number or numeric string as a float, and None for anything else."""
    parsed = parse_number_and_unit(raw_value)
    return parsed[0] if parsed and not parsed[1] else None


def sanitize_text(text: str) -> str:
    """Escape control characters, and replace a PASSKEY or a long hexadecimal key by HIDDEN_TEXT."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in _SECRET.sub(HIDDEN_TEXT, text)
    )


def format_value(value: object) -> str:
    """Format an untrusted JSON value for a log line: sanitized, and at most 72 characters."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "an object"
    text = sanitize_text(
        json.dumps(value[:200] if isinstance(value, str) else value, ensure_ascii=False)
    )
    if len(text) <= _MAX_FORMATTED_LENGTH:
        return text
    return text[: _MAX_FORMATTED_LENGTH - 3] + "..."
