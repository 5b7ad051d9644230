"""The input and output types of the parsers, before fields are assigned to stations."""

from datetime import tzinfo
from typing import Any, NamedTuple

from msgspec import Struct

from fieldcast_edge.config.devices import DeviceConfig
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_number_and_unit,
)
from fieldcast_edge.sources.timestamps import get_receive_time, parse_plausible_timestamp


class FieldSpec(NamedTuple):
    """The quantity and unit of one key of a message.

    Attributes:
        quantity: None if the value is usable only with a configured unit or calibration.
        channel: The probe number, on a device with several probes.
        is_guess: `decode` and `listen` show the value, but the gateway stores it only once the
            device's `fields` confirm it.
        gauge: The rain gauge that the value comes from, on a device with two.
        is_primary: The value goes to the device's own station unless `channels` has its channel.
    """

    quantity: Quantity | None
    unit: str = ""
    channel: str | None = None
    is_guess: bool = False
    gauge: str | None = None
    is_primary: bool = False


UNMAPPED = FieldSpec(None)
# The key of `ParseResult.battery_levels` for a battery that powers no numbered probe.
BASE_UNIT_CHANNEL = "0"


class Sample(Struct, frozen=True, kw_only=True):
    """The fields that a device measured at one time.

    Attributes:
        time: Unix seconds, or None if the message has no plausible timestamp.
        fields: The raw values.
        specs: The fields that the parser knows, by path. If several have the same quantity and
            channel, the first is used.
        is_scalar: The payload is a single value, whose key comes from the topic.
        redundant_rain_specs: Further rain fields, which only check the stored ones.
    """

    time: float | None
    fields: dict[str, Any]
    specs: dict[str, FieldSpec]
    is_scalar: bool = False
    redundant_rain_specs: dict[str, FieldSpec] = {}

    def get_time(self, message: Message) -> float:
        """Return the timestamp, or else the receive time. Raises PayloadError if retained."""
        return get_receive_time(message) if self.time is None else self.time


class ValveEvent(Struct, frozen=True, kw_only=True):
    """A valve opened or closed.

    Attributes:
        valve: The controller's valve number, or None if the device is a single valve.
        seconds: The planned run time if `running`, and otherwise the actual run time.
    """

    valve: str | None = None
    running: bool
    seconds: float


class ParseResult(Struct, kw_only=True):
    """Everything that a parser extracts from one message.

    Attributes:
        device_ids: The identifiers of the sender, for a source that shares a topic.
        battery_levels: Text such as "3.3 V" by channel. The key None applies to all channels.
        errors: Reported for every message.
        warnings: Reported once per device and cause.
        skip_reason: Why a valid message has no reading.
        inferred_settings: Keys for the device's table that the message implies, such as `units`.
    """

    samples: list[Sample] = []
    device_ids: tuple[str, ...] = ()
    battery_levels: dict[str | None, str] = {}
    valve_event: ValveEvent | None = None
    errors: list[PayloadError] = []
    warnings: list[PayloadError] = []
    skip_reason: str | None = None
    inferred_settings: dict[str, str] = {}

    def add_sample(
        self, time: float | None, fields: dict[str, Any], table: dict[str, FieldSpec]
    ) -> None:
        """Add a sample whose specs are the rows of `table` that occur in `fields`."""
        self.samples.append(Sample(time=time, fields=fields, specs=select_specs(fields, table)))

    def add_error(self, cause: RejectionCause, detail: str) -> None:
        """Add an error, which is reported for every message."""
        self.errors.append(PayloadError(cause, detail))

    def add_warning(self, cause: RejectionCause, detail: str) -> None:
        """Add a warning, which is reported once per device and cause."""
        self.warnings.append(PayloadError(cause, detail))

    def set_battery_level(self, raw_value: object, unit: str, channel: str | None = None) -> None:
        """Set the battery level if `raw_value` is a number."""
        if parsed := parse_number_and_unit(raw_value):
            self.battery_levels[channel] = f"{parsed[0]:g} {unit}"

    def parse_sample_time(
        self, value: object, timezone: tzinfo, message: Message, max_age_seconds: float
    ) -> float | None:
        """Return `parse_plausible_timestamp`'s result, and warn if it discards a timestamp."""
        time = parse_plausible_timestamp(value, timezone, message, max_age_seconds)
        if time is None and value is not None:
            self.add_warning(
                RejectionCause.BAD_TIME,
                f"time={format_value(value)} is implausible, so the receive time is used",
            )
        return time


class ParserContext(Struct, frozen=True):
    """A parser's configuration and state.

    Attributes:
        timezone: Applied to timestamps without a UTC offset.
        device: None if there is no configuration, or if the sender is not yet identified.
        state: Private to the parser, and kept between the messages of a device.
    """

    timezone: tzinfo
    device: DeviceConfig | None = None
    state: dict[str, Any] = {}


def select_specs(fields: dict[str, Any], table: dict[str, FieldSpec]) -> dict[str, FieldSpec]:
    """Return the rows of `table` whose key is in `fields`, in the table's order."""
    return {key: spec for key, spec in table.items() if key in fields}
