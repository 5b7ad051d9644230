"""Removal of credentials from recorded messages."""

import json

import pytest

from fieldcast_edge.core.util.payloads import MAX_PAYLOAD_BYTES
from fieldcast_edge.sources.redaction import redact_message
from tests.edge.sources.examples import (
    EXAMPLES,
    get_example_message,
    run_decode,
)

PASSKEY = "0123456789ABCDEF0123456789ABCDEF"


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("PASSKEY=abc&tempf=50", "tempf=50"),
        ("ID=x&PASSWORD=a%26b c&tempf=50", "ID=x&tempf=50"),
        ("cm?pw=a6d82bced638de3def1e9bbb4983225c&sid=2", "cm?sid=2"),
        ('{"PASSKEY": "abc", "password": "a\\"b", "temp": 5}', '{"temp": 5}'),
        (
            '{"temp": 5, "mqtt": {"user": "u", "wifi_pass": 12}}',
            '{"temp": 5, "mqtt": {"user": "u"}}',
        ),
        ('{"network_key": [1, 2, 3]}', "{}"),
        ('{"temp": 5, "password": "trunc', '{"temp": 5'),
        ('{"server": "mqtt://user:p@ss@host:1883"}', '{"server": "mqtt://host:1883"}'),
        ('{"compass": 180, "bypass": 1}', '{"compass": 180, "bypass": 1}'),
    ],
)
def test_credentials_are_removed_and_other_fields_kept(payload, expected):
    assert redact_message("t", payload.encode()) == ("t", expected.encode())


def test_passkey_is_replaced_in_topic_and_entity_id():
    topic = f"homeassistant/sensor/{PASSKEY}/temp/config"
    assert redact_message(topic, f'{{"unique_id": "{PASSKEY}_temp"}}'.encode()) == (
        f"homeassistant/sensor/{'0' * 32}/temp/config",
        f'{{"unique_id": "{"0" * 32}_temp"}}'.encode(),
    )


@pytest.mark.parametrize(
    ("topic", "payload"),
    [
        ("cmnd/drip/MqttPassword", b"hunter2"),
        ("cmnd/drip/Backlog", b"SSID1 farm; Password1 hunter2"),
        ("log", json.dumps({"message": json.dumps({"password": "hunter2"})}).encode()),
    ],
)
def test_message_with_unremovable_password_is_omitted(topic, payload):
    assert redact_message(topic, payload) is None


def test_oversized_payload_is_truncated_but_remains_oversized():
    _, payload = redact_message("t", b"PASSKEY=abc&" + b"x" * 2**20)
    assert len(payload) == MAX_PAYLOAD_BYTES + 1


@pytest.mark.parametrize("name", EXAMPLES)
def test_redaction_changes_only_examples_with_passkey(name):
    message = get_example_message(name)
    topic, payload = redact_message(message.topic, message.payload)
    assert PASSKEY not in topic + payload.decode()
    if PASSKEY not in message.topic + message.payload.decode():
        assert (topic, payload) == (message.topic, message.payload)
    source = EXAMPLES[name]["source"]
    assert run_decode(source, topic, payload.decode()) == run_decode(
        source, message.topic, message.payload.decode()
    )
