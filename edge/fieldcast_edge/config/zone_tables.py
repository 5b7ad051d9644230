"""Shorthand in the zone tables of gateway.toml, and their references to other tables."""

from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from fieldcast_edge.config.watering_windows import WateringSchedule, parse_window
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.util.names import find_closest_match
from fieldcast_edge.errors import FieldcastError

if TYPE_CHECKING:
    from fieldcast_edge.config.schema import Config

Table = dict[str, Any]

_DRIP_KEYS = ("emitters", "emitter_litres_per_hour", "wetted_fraction")
# A zone that sets the key does not inherit these defaults, which would contradict it.
_OVERRIDDEN_DEFAULTS = {
    "rate_mm_per_hour": _DRIP_KEYS,
    **dict.fromkeys(_DRIP_KEYS, ("rate_mm_per_hour",)),
    "soil": ("field_capacity", "refill_point"),
    "crop": ("crop_coefficient",),
    "crop_coefficient": ("crop",),
}


def expand_zone_tables(document: Table) -> Table:
    """Return a parsed gateway.toml with `[zone_defaults]` applied and probe shorthand expanded.

    A zone's `weather_from` also becomes that of its probes' stations. Values of the wrong type are
    left unchanged, for validation to report.

    Raises:
        FieldcastError: `[zone_defaults]` has an unknown key, or a probe's `depths_cm` is invalid.
    """
    document = dict(document)
    defaults = document.pop("zone_defaults", {})
    if not isinstance(defaults, dict):
        raise FieldcastError("zone_defaults must be a table. Write [zone_defaults].")
    for key in defaults.keys() - set(ZoneConfig.__struct_fields__):
        closest = find_closest_match(key, ZoneConfig.__struct_fields__)
        raise FieldcastError(f"zone_defaults: unknown key {key!r}. Did you mean {closest!r}?")
    if not isinstance(zones := document.get("zones"), dict):
        return document
    document["zones"] = {
        name: _expand_zone(name, zone, defaults) if isinstance(zone, dict) else zone
        for name, zone in zones.items()
    }
    if isinstance(stations := document.get("stations", {}), dict):
        document["stations"] = _add_weather_sources(stations, document["zones"])
    return document


def check_zone_references(config: "Config") -> None:
    """Raise FieldcastError if a zone needs a pump, an area or coordinates that are missing."""
    for name, zone in config.zones.items():
        if zone.pump is not None:
            _check_pump(config, name, zone, zone.pump)
        is_solar = any(time.event for window in zone.windows for time in parse_window(window))
        if is_solar and config.get_coordinates(zone.main_station) is None:
            raise FieldcastError(
                f"zones.{name}.windows: sunrise and sunset need latitude and longitude in [site]."
            )


def create_schedule(config: "Config", zone: ZoneConfig) -> WateringSchedule:
    """Return the zone's permitted times, in the site's time zone and at the zone's location."""
    return WateringSchedule(
        timezone=ZoneInfo(config.site.timezone),
        windows=zone.windows,
        weekdays=zone.weekdays,
        coordinates=config.get_coordinates(zone.main_station),
    )


def _check_pump(config: "Config", name: str, zone: ZoneConfig, pump_name: str) -> None:
    if (pump := config.pumps.get(pump_name)) is None:
        closest = find_closest_match(pump_name, config.pumps)
        hint = f"Did you mean {closest!r}?" if closest else f"Add a [pumps.{pump_name}] table."
        raise FieldcastError(f"zones.{name}.pump: there is no pump {pump_name!r}. {hint}")
    if pump.max_litres_per_hour is None:
        return
    if not zone.litres_per_hour:
        raise FieldcastError(
            f"zones.{name}: pump {pump_name!r} has max_litres_per_hour, so the zone's flow must be "
            "known. Set its area_m2 and its rate."
        )
    if not pump.has_capacity([zone.litres_per_hour]):
        raise FieldcastError(
            f"zones.{name}: its flow of {zone.litres_per_hour:,.0f} litres per hour exceeds "
            f"pumps.{pump_name}.max_litres_per_hour = {pump.max_litres_per_hour:,.0f}. "
            "Correct either value, or divide the zone."
        )


def _expand_zone(name: str, zone: Table, defaults: Table) -> Table:
    overridden = {other for key in zone for other in _OVERRIDDEN_DEFAULTS.get(key, ())}
    inherited = {key: value for key, value in defaults.items() if key not in overridden}
    # TOML has no null, so an empty string removes a default.
    zone = {
        key: value
        for key, value in (inherited | zone).items()
        if value != "" or key not in defaults
    }
    if isinstance(probes := zone.get("probes"), list):
        zone["probes"] = [single for probe in probes for single in _expand_probe(name, probe)]
    return zone


def _expand_probe(zone_name: str, probe: Any) -> list[Any]:
    """Expand a station name, or a probe with `depths_cm`, into one table for each depth."""
    if isinstance(probe, str):
        return [{"station": probe}]
    if not (isinstance(probe, dict) and "depths_cm" in probe and "station" in probe):
        return [probe]
    shared_keys = {key: value for key, value in probe.items() if key != "depths_cm"}
    depths = probe["depths_cm"]
    is_valid = isinstance(depths, list) and all(type(depth) in (int, float) for depth in depths)
    if not (is_valid and depths) or "depth_cm" in probe:
        raise FieldcastError(
            f"zones.{zone_name}.probes: depths_cm must be a list of numbers, such as [15, 30, 60], "
            "and replaces depth_cm."
        )
    return [
        shared_keys | {"station": f"{probe['station']}-{depth:g}", "depth_cm": depth}
        for depth in depths
    ]


def _add_weather_sources(stations: Table, zones: Table) -> Table:
    stations = dict(stations)
    for zone in zones.values():
        if not (isinstance(zone, dict) and isinstance(source := zone.get("weather_from"), str)):
            continue
        stations.setdefault(source, {})
        for probe in zone["probes"] if isinstance(zone.get("probes"), list) else ():
            name = probe.get("station") if isinstance(probe, dict) else None
            if isinstance(name, str) and name != source:
                settings = stations.get(name, {})
                if isinstance(settings, dict):
                    stations[name] = {"weather_from": source} | settings
    return stations
