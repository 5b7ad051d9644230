"""A technician's requests about a zone. They are spooled to disk, so their format is stored."""

from msgspec import Struct

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import SECONDS_PER_MINUTE
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.storage.codecs import json_codec
from fieldcast_edge.storage.request_spool import RequestKind, RequestType

INDEFINITE = 1e11  # a Unix time about 3,000 years ahead


class PauseRequest(Struct, frozen=True, tag="pause"):
    """Stop advising runs until the Unix time `until`."""

    zone: str
    until: float = INDEFINITE


class ResumeRequest(Struct, frozen=True, tag="resume"):
    """End a pause, and stop waiting for overdue end reports."""

    zone: str


class WateredRequest(Struct, frozen=True, tag="watered"):
    """Record manual irrigation.

    Attributes:
        time: The Unix time at which it ended.
        seconds: How long the zone's valve would take to apply the same amount.
    """

    zone: str
    time: float
    seconds: float


ZoneRequest = PauseRequest | ResumeRequest | WateredRequest
ZONE_REQUEST: RequestType[ZoneRequest] = RequestType(RequestKind.ZONE, json_codec(ZoneRequest))


def compute_valve_seconds(
    zone: ZoneConfig, *, mm: float | None, minutes: float | None, litres: float | None
) -> float:
    """Convert the one amount that is not None to the equivalent run time of the zone's valve.

    Raises:
        FieldcastError: The zone lacks a setting for the conversion, or the amount is out of range.
    """
    if zone.mm_per_hour is None:
        raise FieldcastError("watered needs the zone's rate_mm_per_hour in gateway.toml")
    if minutes is not None:
        seconds = minutes * SECONDS_PER_MINUTE
    elif litres is None:
        seconds = zone.mm_to_seconds(mm or 0.0)
    elif litres_per_second := zone.seconds_to_litres(1):
        seconds = litres / litres_per_second
    else:
        raise FieldcastError("litres needs the zone's area_m2 in gateway.toml. Use mm or minutes")
    depth_mm, max_mm = zone.seconds_to_mm(seconds), QUANTITY_SPECS[Quantity.IRRIGATION].maximum
    if not 0 < depth_mm <= max_mm:
        raise FieldcastError(
            f"the amount is {depth_mm:g} mm. It must be above 0 and at most {max_mm:g} mm"
        )
    return seconds
