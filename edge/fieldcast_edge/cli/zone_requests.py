"""Zone lookup and request submission for the pause, resume and watered commands."""

from pathlib import Path

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.names import find_closest_match
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.advice.requests import ZONE_REQUEST, ZoneRequest
from fieldcast_edge.storage.request_spool import submit_request

MAX_TIME_OFFSET_SECONDS = 366 * SECONDS_PER_DAY  # a time further from now is taken to be a typo


def get_zone(config: Config, name: str) -> ZoneConfig:
    """Return a zone's configuration. Raises FieldcastError if there is no such zone."""
    if name in config.zones:
        return config.zones[name]
    if not config.zones:
        raise FieldcastError("No zones are configured. Name the gateway.toml with --config.")
    suggestion = find_closest_match(name, config.zones)
    raise FieldcastError(f"There is no zone {name!r}. Did you mean {suggestion!r}?")


def submit_zone_request(config: Config, request: ZoneRequest, confirmation: str) -> None:
    """Submit `request` and print `confirmation`, with a note if the request is still pending."""
    if submit_request(Path(config.gateway.state), ZONE_REQUEST, request):
        print(confirmation)
    else:
        print(f"{confirmation} No daemon responded, so this takes effect when it next starts.")
