"""The line format of recordings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.sources.recording import RecordingLine, format_line, parse_line
from tests.edge.sources.examples import NOW


def test_line_has_documented_form():
    line = RecordingLine(time=NOW, topic="fieldcast/north/reading", payload=b'{"rain": 1}')
    assert format_line(line) == (
        '{"time": "2026-07-14T10:20:00Z", "topic": "fieldcast/north/reading", '
        '"payload": "{\\"rain\\": 1}"}'
    )
    assert format_line(RecordingLine(time=NOW)) == '{"time": "2026-07-14T10:20:00Z"}'


def test_utc_offset_is_applied():
    assert parse_line('{"time": "2026-07-14T12:20:00+02:00"}', "").time == NOW


@settings(derandomize=True, max_examples=200, deadline=None)
@given(payload=st.binary() | st.text().map(str.encode), retained=st.booleans())
def test_any_payload_round_trips(payload, retained):
    line = RecordingLine(
        time=NOW + 0.25, topic="Süd/a", payload=payload, retained=retained, broker="ttn"
    )
    text = format_line(line)
    assert text.isascii()
    assert parse_line(text, "") == line


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"time": "2026-07-14T10:20:00"}', "no UTC offset"),
        ('{"time": "noon"}', "noon"),
        ('{"topic": "a", "payload": ""}', "`time`"),
        ('{"time": "2026-07-14T10:20:00Z", "topic": "a"}', "both `topic` and `payload`"),
        ('{"time": "2026-07-14T10:20:00Z", "topic": "a/#", "payload": ""}', "topic"),
        ('{"time": "2026-07-14T10:20:00Z", "topic": "a", "payload": {}}', "payload"),
        ('{"time": "2026-07-14T10:20:00Z", "retain": true}', "retain"),
        ('{"time": "2026-07-14T10:2', "Unterminated"),
    ],
)
def test_invalid_line_reports_location_and_cause(text, expected):
    with pytest.raises(FieldcastError, match=f"^input.jsonl, line 7: .*{expected}.*Expected a"):
        parse_line(text, "input.jsonl, line 7")
