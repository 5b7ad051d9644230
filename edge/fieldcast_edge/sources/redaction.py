"""Removal of credentials from messages, so that a recording can be shared."""

import re

from fieldcast_edge.core.util.payloads import MAX_PAYLOAD_BYTES

_KEY = (
    rb"(?:[\w.-]{0,32}(?:pass_?(?:key|word|wd|phrase)|secret|token|api_?key|network_key)\d{0,2}"
    rb"|(?:[\w.-]{0,32}[_.-])?(?:pass|pwd?|psk))"
)
_JSON_MEMBER = rb'"%s"\s*+:\s*+(?:"(?:[^"\\]++|\\.)*+"?|\[[^][{}]*+\]|[^][{},"\s]++)' % _KEY
_FORM_FIELD = rb"%s=[^&\r\n]*+" % _KEY
# Each member or field is removed with one separator, so that the rest remains valid.
_CREDENTIAL = re.compile(
    rb"(?is),\s*+%s|%s(?:\s*+,\s*+)?|&%s|(?<![^?\s])%s&?|(?<=://)[^/@:\s\"]*+:[^/\s\"]*@"
    % (_JSON_MEMBER, _JSON_MEMBER, _FORM_FIELD, _FORM_FIELD)
)
_CREDENTIAL_WORD = re.compile(rb"(?i)pass_?(?:key|word|wd|phrase)")
_PASSKEY_IN_PAYLOAD = re.compile(rb'(?i)passkey"?\s*+[=:]\s*+"?(\w{8,})')
# ecowitt2mqtt's discovery mode uses the PASSKEY as a topic level, and in its entities' ids.
_PASSKEY_IN_TOPIC = re.compile(rb"sensor/([0-9A-Fa-f]{32})/")
_PLACEHOLDER = b"0" * 32


def redact_message(topic: str, payload: bytes) -> tuple[str, bytes] | None:
    """Remove PASSKEYs, passwords and tokens from a message.

    JSON members and form fields with such a name are deleted, and so is the login in a URL. Any
    other occurrence of the PASSKEY, as in the topic, is replaced by zeros.

    Returns:
        The topic and the payload, or None if they mention a password or PASSKEY in a form that
        cannot be removed, such as Tasmota's `cmnd/<id>/Password1`.
    """
    topic_bytes, redacted = topic.encode(), payload[:MAX_PAYLOAD_BYTES]
    passkeys = _PASSKEY_IN_TOPIC.findall(topic_bytes) + _PASSKEY_IN_PAYLOAD.findall(redacted)
    redacted = _CREDENTIAL.sub(b"", redacted)
    for passkey in set(passkeys):
        topic_bytes = topic_bytes.replace(passkey, _PLACEHOLDER)
        redacted = redacted.replace(passkey, _PLACEHOLDER)
    if _CREDENTIAL_WORD.search(topic_bytes) or _CREDENTIAL_WORD.search(redacted):
        return None
    if len(payload) > MAX_PAYLOAD_BYTES:
        # A replay must reject it as too large, as the gateway did.
        redacted = redacted.ljust(MAX_PAYLOAD_BYTES + 1)
    return topic_bytes.decode(), redacted
