"""`fieldcast-edge delete`: permanently delete stations and their history."""

import argparse
from fnmatch import fnmatchcase

from fieldcast_edge.cli import options
from fieldcast_edge.config.schema import Config
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.requests import apply_requests
from fieldcast_edge.gateway.state import GatewayState, open_read_only
from fieldcast_edge.storage.requests import DELETE_STATIONS_REQUEST, DeleteStationsRequest

_MAX_LISTED_NAMES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument(
        "stations",
        nargs="+",
        type=options.parse_name,
        metavar="STATION",
        help="a name, or a quoted pattern such as 'test-*'",
    )
    parser.add_argument(
        "--yes", action="store_true", help="delete what a pattern matches, instead of listing it"
    )
    options.add_config_options(parser, positional=False)
    parser.epilog = (
        "A pattern never matches a station that gateway.toml names. Deletion cannot be undone: "
        "`history --station NAME -o FILE.csv` or `backup` saves the data first."
    )


def run(args: argparse.Namespace) -> int:
    """Delete the named stations. Patterns only list their matches unless --yes is given."""
    config = options.load_config(args)
    with open_read_only(config) as state:
        names = sorted({name for text in args.stations for name in _match_stations(state, text)})
    description = ", ".join(names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        description += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    if any(map(_is_pattern, args.stations)) and not args.yes:
        raise FieldcastError(f"This would delete {description}. Add --yes to confirm.")
    if apply_requests(config, DELETE_STATIONS_REQUEST, [DeleteStationsRequest(tuple(names))]):
        print(f"Deleted {description}. A station reappears if it sends another reading.")
    else:
        print(f"The deletion of {description} is queued until the daemon can write to its disk.")
    return 0


def _is_pattern(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _match_stations(state: GatewayState, text: str) -> list[str]:
    if not _is_pattern(text):
        return [state.get_station(text).name]
    candidates = state.history.stations.keys() - _get_configured_stations(state.config)
    if matches := [name for name in candidates if fnmatchcase(name, text)]:
        return matches
    raise FieldcastError(f"{text!r} matches no station, other than those named in gateway.toml.")


def _get_configured_stations(config: Config) -> set[str]:
    names = {*config.stations, *config.gateway.only}
    names |= {table.weather_from for table in config.stations.values() if table.weather_from}
    names |= {probe.station for zone in config.zones.values() for probe in zone.probes}
    for name, device in config.devices.items():
        names |= {device.station or name, *device.channels.values()}
    return names
