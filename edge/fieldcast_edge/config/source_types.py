"""The values of a device's `source` key.

To add a source, write a module with a `parse_message` function in `sources.parsers`, and add a
row to SOURCE_TYPES.
"""

from typing import Literal

from msgspec import Struct


class SourceType(Struct, frozen=True, kw_only=True):
    """The properties of one message format.

    Attributes:
        parser_module: The module's name in `fieldcast_edge.sources.parsers`.
        topic_template: The default topic filter, with `{id}` for the device's id. None if the
            source has no default.
        shares_topic: Many devices use the same filter, and the parser identifies the sender.
        allows_wildcards: A filter with wildcards can still select a single device.
        output: "values" if the parser knows the meaning of its fields, "mapped_fields" if every
            field must be listed in `fields`, and "valve_events" for a valve or controller.
    """

    parser_module: str
    topic_template: str | None = None
    shares_topic: bool = False
    allows_wildcards: bool = True
    output: Literal["values", "mapped_fields", "valve_events"] = "values"

    @property
    def has_id_in_topic(self) -> bool:
        """Whether the default topic filter contains the device's id."""
        return "{id}" in (self.topic_template or "")

    def format_topic_filter(self, device_id: str | None) -> str | None:
        """Return the default topic filter of a device, or None if the source has none."""
        return self.topic_template and self.topic_template.replace("{id}", device_id or "")


SOURCE_TYPES = {
    "chirpstack": SourceType(
        parser_module="chirpstack",
        topic_template="application/+/device/+/event/up",
        shares_topic=True,
    ),
    "tts": SourceType(
        parser_module="things_stack", topic_template="v3/+/devices/+/up", shares_topic=True
    ),
    "rtl_433": SourceType(
        parser_module="rtl_433", topic_template="rtl_433/+/events", shares_topic=True
    ),
    "ecowitt": SourceType(
        parser_module="ecowitt", topic_template="ecowitt/{id}", allows_wildcards=False
    ),
    "ecowitt2mqtt": SourceType(parser_module="ecowitt2mqtt", topic_template="ecowitt2mqtt/{id}"),
    "tasmota": SourceType(
        parser_module="tasmota", topic_template="tele/{id}/SENSOR", allows_wildcards=False
    ),
    "esphome": SourceType(
        parser_module="esphome", topic_template="{id}/sensor/+/state", output="mapped_fields"
    ),
    "zigbee2mqtt": SourceType(
        parser_module="zigbee2mqtt", topic_template="zigbee2mqtt/{id}", allows_wildcards=False
    ),
    "weewx": SourceType(parser_module="weewx", topic_template="weather/loop"),
    "opensprinkler": SourceType(
        parser_module="opensprinkler",
        topic_template="opensprinkler/station/+",
        output="valve_events",
    ),
    "valve": SourceType(parser_module="valve", allows_wildcards=False, output="valve_events"),
    "json": SourceType(parser_module="generic", allows_wildcards=False),
}
