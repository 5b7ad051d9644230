"""The payload of the `<prefix>/<zone>/advice` topic."""

from typing import Literal

from msgspec import Struct

from fieldcast_edge.core.times import format_timestamp

Action = Literal["water", "wait", "unknown"]
Basis = Literal["probes", "water_balance"]

ADVICE_VALIDITY_SECONDS = 300
MAX_REGISTER_VALUE = 32_767  # counters wrap here, to fit a PLC's signed 16-bit register


class ProbeView(Struct, frozen=True, kw_only=True):
    """One probe of the zone. Values are in `unit`. A probe with a `fault` is not used."""

    station: str
    unit: str | None = None
    moisture: float | None = None
    field_capacity: float | None = None
    refill_point: float | None = None
    suggested_field_capacity: float | None = None
    fault: str | None = None


class Advice(Struct, frozen=True, kw_only=True):
    """If `action` is "water", open the valve for `seconds`, once per `id` and before `valid_until`.

    For the other actions, `seconds`, `mm` and `run` are 0. `cause` is a machine-readable code for
    `reason`. `run` numbers the zone's runs from 1 to 32767, and then wraps. `depletion_mm` is the
    root zone depletion, and `refill_at_mm` the depletion at the refill point. `hours_to_refill`
    and `hours_to_refill_earliest` are null if the depletion is null, or if the refill point is
    not reached within the forecast horizon.

    `basis` is the source of the depletion. With "water_balance", `irrigation_counted` says whether
    the last run was counted as "metered", "reported" or only "advised". `next_run` is the expected
    start of the next run, if it is within the forecast horizon. With the cause "pump",
    `queue_position` is 1 for the zone that is served next.
    """

    zone: str
    id: str
    action: Action
    seconds: int
    mm: float
    reason: str
    cause: str
    issued: str
    valid_until: str
    run: int = 0
    litres: float | None = None
    depletion_mm: float | None = None
    refill_at_mm: float | None = None
    hours_to_refill: float | None = None
    hours_to_refill_earliest: float | None = None
    flags: tuple[str, ...] = ()
    probes: tuple[ProbeView, ...] = ()
    basis: Basis = "probes"
    irrigation_counted: Literal["metered", "reported", "advised"] | None = None
    next_run: str | None = None
    queue_position: int | None = None

    def is_expired(self, now: float) -> bool:
        """Return whether the Unix time `now` has reached `valid_until`."""
        return format_timestamp(now) >= self.valid_until
