"""Generation of the gateway.toml table for a discovered device."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.quantities import MOISTURE_QUANTITIES, Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.sources.discovery.source_detection import DetectedSource
from fieldcast_edge.sources.parse_result import FieldSpec
from fieldcast_edge.sources.rain_monitor import RAIN_QUANTITIES
from fieldcast_edge.sources.router import MessageRouter


class DiscoveredDevice(Struct, kw_only=True):
    """A device that is not in gateway.toml, with what its messages have contained so far.

    Attributes:
        name: The proposed name of its table and its station.
        id: The value of the `id` key, or None if the table needs none.
        valves: The valve numbers of a controller.
    """

    name: str
    broker: str
    source: DetectedSource
    id: str | None
    specs: dict[str, FieldSpec] = {}
    inferred_settings: dict[str, str] = {}
    valves: set[int] = set()

    @property
    def channels(self) -> list[int]:
        """The channels that need their own stations: none if there is only channel 1."""
        specs = (spec for spec in self.specs.values() if spec.quantity is not None)
        channels = sorted({int(spec.channel) for spec in specs if spec.channel})
        return [] if channels == [1] else channels

    def has_quantity(self, *quantities: Quantity) -> bool:
        """Return whether the device has sent any of `quantities`."""
        return any(spec.quantity in quantities for spec in self.specs.values())


def format_device_table(device: DiscoveredDevice, weather_station: str | None = None) -> str:
    """Return the device's TOML, commented out if it would not load or would store nothing.

    Args:
        weather_station: The `weather_from` of the device's probes, unless it has its own weather.
    """
    lines = [*_iter_lines(device), *_iter_station_lines(device, weather_station)]
    is_usable = device.valves or any(spec.quantity is not None for spec in device.specs.values())
    try:
        MessageRouter(parse_config("\n".join(lines)))
    except FieldcastError:
        is_usable = False
    return "\n".join(line if is_usable else f"# {line}" for line in lines)


def extract_device_id(source: DetectedSource) -> str | None:
    """Return the id for which the source's default topic equals the detected filter, if any."""
    source_type = SOURCE_TYPES[source.name]
    if not source_type.has_id_in_topic:
        return None
    prefix, _, suffix = str(source_type.topic_template).partition("{id}")
    match = re.fullmatch(f"{re.escape(prefix)}([^+]+){re.escape(suffix)}", source.topic_filter)
    return match[1] if match else None


def _iter_lines(device: DiscoveredDevice) -> Iterator[str]:
    name, source = device.name, device.source
    yield f"[devices.{name}]"
    yield f'source = "{source.name}"'
    if device.id:
        yield f"id = {_quote_string(device.id)}"
    if source.topic_filter != SOURCE_TYPES[source.name].format_topic_filter(device.id):
        yield f"topic = {_quote_string(source.topic_filter)}"
    if device.broker != MAIN_BROKER:
        yield f"broker = {_quote_string(device.broker)}"
    for key, value in device.inferred_settings.items():
        yield f"{key} = {_quote_string(value)}  # a guess"
    if device.valves:
        valves = sorted(device.valves)
        yield "# Replace these zone names by your own, and omit a master valve."
        yield f"zones = {_format_numbered_names(name, valves)}"
        yield from (f"[zones.{name}_{valve}]" for valve in valves)
        return
    yield f'station = "{name}"'
    if device.channels:
        yield f"channels = {_format_numbered_names(name, device.channels)}"
    if entries := list(_iter_field_entries(device.specs)):
        yield from ("fields = [", *entries, "]")


def _iter_station_lines(device: DiscoveredDevice, weather_station: str | None) -> Iterator[str]:
    """Yield a `[stations]` table with `weather_from` for each probe that has no weather."""
    stations = [f"{device.name}_{channel}" for channel in device.channels]
    if stations and device.has_quantity(Quantity.AIR_TEMPERATURE, *RAIN_QUANTITIES):
        line = f'weather_from = "{device.name}"'
    elif weather_station not in (None, device.name) and device.has_quantity(*MOISTURE_QUANTITIES):
        line = f"weather_from = {_quote_string(str(weather_station))}  # a guess"
    else:
        return
    for station in stations or [device.name]:
        yield from (f"[stations.{station}]", line)


def _format_numbered_names(name: str, numbers: list[int]) -> str:
    return "{ " + ", ".join(f'{number} = "{name}_{number}"' for number in numbers) + " }"


def _iter_field_entries(specs: dict[str, FieldSpec]) -> Iterator[str]:
    """Yield an entry for each guess, and a commented-out one for each unmapped or surplus field."""
    known_quantities = {spec.quantity for spec in specs.values() if not spec.is_guess}
    used_quantities = set(known_quantities)
    if not used_quantities.isdisjoint(MOISTURE_QUANTITIES):
        used_quantities.update(MOISTURE_QUANTITIES)
    for path, spec in specs.items():
        prefix = f"{{ path = {_quote_string(path)}, quantity ="
        if spec.quantity is None:
            if Quantity.SOIL_MOISTURE_INDEX not in known_quantities:
                yield f'  # {prefix} "?", unit = "?" }},  # or calibration = [[raw, true], ...]'
        elif spec.is_guess:
            comment = "# " if spec.quantity in used_quantities else ""
            yield f'  {comment}{prefix} "{spec.quantity.key}", unit = "{spec.unit}" }},  # a guess'
            # A station has one probe, whatever its unit.
            is_moisture = spec.quantity in MOISTURE_QUANTITIES
            used_quantities.update(MOISTURE_QUANTITIES if is_moisture else [spec.quantity])


def _quote_string(text: str) -> str:
    """Return a TOML string literal with only printable characters."""
    without_surrogates = text.encode(errors="replace").decode()
    return "".join(
        character if character.isprintable() else f"\\U{ord(character):08x}"
        for character in json.dumps(without_surrogates, ensure_ascii=False)
    )
