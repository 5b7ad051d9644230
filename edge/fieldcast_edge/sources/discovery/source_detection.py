"""Detection of a message's source from its topic and the start of its payload."""

import re
from typing import NamedTuple

from fieldcast_edge.core.readings import Message

_PASSKEY = "[0-9A-Fa-f]{32}"  # ecowitt2mqtt's discovery mode puts Ecowitt's PASSKEY in topics
_MAX_INSPECTED_BYTES = 4096

# (source, pattern of the whole topic, template of the device's topic filter). The first match
# applies, and the source None marks topics without readings.
_TOPIC_RULES = [
    ("chirpstack", r"(.*application)/[^/]+/device/[^/]+/event/up", r"\1/+/device/+/event/up"),
    ("tts", r"(.*v3)/[^/]+/devices/[^/]+/up", r"\1/+/devices/+/up"),
    ("rtl_433", r"rtl_433/[^/]+/events", "rtl_433/+/events"),
    ("tasmota", r".*/SENSOR", r"\g<0>"),
    ("ecowitt2mqtt", rf"([^/]+)/sensor/{_PASSKEY}/[^/]+/state", r"\1/sensor/+/+/state"),
    (None, r"(.*/)?(application|v3|gateway|rtl_433|homeassistant|tele|stat|cmnd|tasmota)/.*", ""),
    ("esphome", r"(.+)/sensor/[^/]+/state", r"\1/sensor/+/state"),
    ("zigbee2mqtt", r"zigbee2mqtt/.+", r"\g<0>"),
    ("opensprinkler", r"(.+)/station/\d+", r"\1/station/+"),
    (None, r"opensprinkler/.*|esphome/.*|.*/(config|debug|status|availability)", ""),
]
_PAYLOAD_RULES = [
    ("ecowitt", rb"\A[^{]*\b(PASSKEY|dateutc)="),
    ("ecowitt2mqtt", rb'"(PASSKEY|baromabs|baromrel|soilmoisture\d+)"'),
    ("weewx", rb'"usUnits"'),
    ("rtl_433", rb'"mic" ?:'),
]


class DetectedSource(NamedTuple):
    """A key of SOURCE_TYPES, and the topic filter that matches the device's messages."""

    name: str
    topic_filter: str


WEEWX_RECORDS = DetectedSource("weewx", "weather/loop")
WEEWX_SCALARS = DetectedSource("weewx", "weather/+")


def detect_source(message: Message) -> DetectedSource | None:
    """Return the source, which is "json" if no rule matches; None for a topic without readings."""
    topic = message.topic
    for source, pattern, template in _TOPIC_RULES:
        if match := re.fullmatch(pattern, topic):
            return (
                DetectedSource(source, _mask_passkeys(match.expand(template))) if source else None
            )
    for source, payload_pattern in _PAYLOAD_RULES:
        if re.search(payload_pattern, message.payload[:_MAX_INSPECTED_BYTES]):
            return DetectedSource(source, _mask_passkeys(topic))
    if re.fullmatch("weather/[^/]+", topic) and not message.payload.startswith(b"{"):
        return WEEWX_SCALARS
    return DetectedSource("json", _mask_passkeys(topic))


def _mask_passkeys(topic: str) -> str:
    """Replace each level that contains a PASSKEY by a wildcard, because the filter is printed."""
    return "/".join("+" if re.search(_PASSKEY, level) else level for level in topic.split("/"))
