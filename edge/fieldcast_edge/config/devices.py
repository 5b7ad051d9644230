"""The `[devices.NAME]` tables of gateway.toml. docs/sensors.md describes each key."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.core.calibration import is_valid_calibration
from fieldcast_edge.core.quantities import QUANTITY_BY_KEY
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.core.util.names import find_closest_match
from fieldcast_edge.core.util.topic_filters import has_wildcard, is_valid_filter
from fieldcast_edge.errors import FieldcastError

QUANTITY_GROUPS = {
    "soil": ("soil_moisture", "soil_temperature"),
    "flow": ("flow_counter",),
    "weather": (
        "air_temperature",
        "relative_humidity",
        "irradiance",
        "wind_speed",
        "pressure",
        "rain",
    ),
}

# These sources use several unit systems, so a mapped field has no safe default unit.
_MULTI_UNIT_SOURCES = ("ecowitt", "ecowitt2mqtt", "rtl_433", "weewx")
_SOURCES_BY_SPECIFIC_KEY = {
    "units": ("ecowitt2mqtt", "weewx"),
    "gauge": ("ecowitt", "ecowitt2mqtt"),
    "time": ("json",),
    "match": ("json", "valve"),
    "zones": ("opensprinkler",),
    "zone": ("valve",),
    "state": ("valve",),
    "seconds": ("valve",),
}


def check_choice(key: str, value: str, valid_values: Iterable[str]) -> None:
    """Raise ValueError, with the closest match as a hint, if `value` is not in `valid_values`."""
    choices = list(valid_values)
    if value in choices:
        return
    if closest_match := find_closest_match(value, choices, 0.3):
        hint = f'The nearest is "{closest_match}"'
    elif choices:
        hint = f"Use one of {', '.join(choices[:20])}"
    else:
        hint = "None is configured"
    raise ValueError(f"{key} {value!r} is unknown. {hint}")


class FieldMapping(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of `fields`, which assigns one value of a message to a quantity.

    Attributes:
        path: Keys and list indices joined by dots. None if the payload is a scalar.
        unit: The unit of the value, or of the calibrated value. None uses the unit that the
            source reports, or else the quantity's standard unit.
        station: None uses the device's station.
        calibration: (raw, true) points of a piecewise linear function.
    """

    quantity: str
    path: str | None = None
    unit: str | None = None
    station: str | None = None
    calibration: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        check_choice("quantity", self.quantity, QUANTITY_BY_KEY)
        quantity = QUANTITY_BY_KEY[self.quantity]
        try:
            get_conversion(quantity, self.unit or quantity.unit)
        except FieldcastError as error:
            raise ValueError(f"unit {error}".rstrip(".")) from None
        if self.calibration and not is_valid_calibration(self.calibration):
            raise ValueError(
                "calibration needs two or more [raw, true] points that only rise or only "
                "fall, such as [[820, 0], [390, 100]]"
            )


class DeviceConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """One device. The field names are the keys of gateway.toml."""

    source: str
    id: str | None = None
    topic: str | None = None
    broker: str = ""  # schema.MAIN_BROKER; that module imports this one
    station: str | None = None
    quantities: tuple[str, ...] = ()
    channels: dict[str, str] = {}
    fields: tuple[FieldMapping, ...] = ()
    timezone: str | None = None
    units: Literal["imperial", "metric", "metricwx"] | None = None
    gauge: Literal["bucket", "piezo"] | None = None
    time: str | None = None
    match: dict[str, str | int] = {}
    zones: dict[str, str] = {}
    zone: str | None = None
    state: str | None = None
    seconds: str | None = None

    def __post_init__(self) -> None:
        check_choice("source", self.source, SOURCE_TYPES)
        for key, sources in _SOURCES_BY_SPECIFIC_KEY.items():
            if getattr(self, key) and self.source not in sources:
                raise ValueError(f"{key} is only for the source {' or '.join(sources)}")
        for name in self.quantities:
            check_choice("quantities:", name, [*QUANTITY_GROUPS, *QUANTITY_BY_KEY])
        for key in (*self.channels, *self.zones):
            if not (key.isascii() and key.isdecimal()) or str(int(key)) != key:
                raise ValueError(f'key {key!r} must be an integer, as in {{ 2 = "north" }}')
        self._check_id_and_topic()
        self._check_source_keys()
        self._check_fields()

    @property
    def topic_filter(self) -> str:
        """The topic filter that matches the device's messages."""
        topic_filter = self.topic or SOURCE_TYPES[self.source].format_topic_filter(self.id)
        if topic_filter is None:
            raise ValueError("topic is missing")
        return topic_filter

    @property
    def zones_by_valve(self) -> dict[str | None, str]:
        """The zone of each valve number. The key is None for a device that is a single valve."""
        return {None: self.zone} if self.zone else dict(self.zones.items())

    def _check_id_and_topic(self) -> None:
        source_type = SOURCE_TYPES[self.source]
        uses_id = source_type.shares_topic or (source_type.has_id_in_topic and not self.topic)
        if uses_id and not self.id:
            raise ValueError("id is missing. `fieldcast-edge listen` shows each device's id")
        if self.id and not uses_id:
            raise ValueError("id is unused, because the topic identifies the device. Remove id")
        topic_filter = self.topic_filter
        if not is_valid_filter(topic_filter) or has_wildcard(self.id or ""):
            raise ValueError(f"{topic_filter!r} is not an MQTT topic, or a filter such as 'a/+/b'")
        # A device may publish each scalar under its own last level, which is then the field's path.
        device_filter = topic_filter.removesuffix("/+") if self.source == "json" else topic_filter
        if has_wildcard(device_filter) and not (source_type.allows_wildcards or self.match):
            raise ValueError(
                f"topic {topic_filter!r} has a wildcard, which would mix devices. "
                "Use the topic of one device"
            )

    def _check_source_keys(self) -> None:
        if SOURCE_TYPES[self.source].output == "valve_events" and (
            self.station or self.quantities or self.channels or self.fields
        ):
            raise ValueError("a valve takes zones, not station, quantities, channels or fields")
        if self.source == "opensprinkler" and not self.zones:
            raise ValueError('zones is missing, such as { 2 = "orchard" } for the third valve')
        if self.source == "valve" and not self.zone:
            raise ValueError("zone is missing")
        if self.source == "ecowitt2mqtt" and self.units not in ("imperial", "metric"):
            raise ValueError(
                'units must be "imperial" or "metric", to match ecowitt2mqtt\'s output unit '
                "system, which its messages do not include"
            )

    def _check_fields(self) -> None:
        requires_paths = has_wildcard(self.topic_filter) and not self.match
        for field in self.fields:
            if requires_paths and not field.path:
                raise ValueError("each field needs a path, because the topic filter has a wildcard")
            has_default_unit = self.source not in _MULTI_UNIT_SOURCES or QUANTITY_BY_KEY[
                field.quantity
            ].unit in ("%", "lx")
            if not (field.unit or field.calibration or has_default_unit):
                raise ValueError(f"the field {field.path or field.quantity!r} needs a unit")
        requires_fields = (
            SOURCE_TYPES[self.source].output == "mapped_fields" or self.time or self.match
        )
        if requires_fields and not (self.fields or self.zone):
            raise ValueError("fields is missing. `fieldcast-edge listen` prints them")
