"""The stations that gateway.toml refers to."""

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.zones import ZoneConfig


def get_zone_station_names(zone: ZoneConfig) -> set[str]:
    """Return the stations of a zone's probes and of its `weather_from`."""
    names = {probe.station for probe in zone.probes}
    return names | {zone.weather_from} if zone.weather_from else names


def get_configured_station_names(config: Config) -> set[str]:
    """Return the stations that have their own table or that a zone uses."""
    return set(config.stations).union(*map(get_zone_station_names, config.zones.values()))
