"""The [pumps.NAME] tables of gateway.toml."""

from typing import Annotated

from msgspec import Meta, Struct

from fieldcast_edge.core.times import SECONDS_PER_MINUTE
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name


class PumpConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A water supply that several zones share. With neither limit, it serves one zone at a time.

    Attributes:
        rest_minutes: The time after a run before its capacity is used again.
        meter: The station whose flow readings measure the pump's output.
    """

    max_zones: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    max_litres_per_hour: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    rest_minutes: Annotated[float, Meta(ge=0, le=1440)] = 0.0
    meter: str | None = None

    def __post_init__(self) -> None:
        if self.meter is not None and not is_valid_name(self.meter):
            raise ValueError(f"meter {self.meter!r} is not a valid name: use {NAME_RULE}")

    @property
    def rest_seconds(self) -> float:
        """`rest_minutes` in seconds."""
        return self.rest_minutes * SECONDS_PER_MINUTE

    def has_capacity(self, flows: list[float]) -> bool:
        """Return whether zones with these flows, in litres per hour, may run at the same time."""
        if self.max_litres_per_hour is None:
            return len(flows) <= (self.max_zones or 1)
        is_within_flow = sum(flows) <= self.max_litres_per_hour * (1 + 1e-9)
        return is_within_flow and len(flows) <= (self.max_zones or len(flows))

    def get_load(self, flow: float) -> float:
        """Return the fraction of the capacity that a zone with this flow occupies."""
        if self.max_litres_per_hour is None:
            return 1 / (self.max_zones or 1)
        # Spare flow that is too small for another such zone is assumed to be unusable.
        zone_count = max(self.max_litres_per_hour * (1 + 1e-9) // flow, 1)
        return 1 / min(zone_count, self.max_zones or zone_count)
