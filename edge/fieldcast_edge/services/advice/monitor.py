"""A zone's persistent evidence about its probes, gauges and valve.

A discrepancy is latched: it holds until the probe shows that it works, or until `resume`.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import (
    HOURS_PER_DAY,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    get_hour_number,
)
from fieldcast_edge.services.advice import drying, gauges
from fieldcast_edge.services.advice.probes import MM_PER_CM, ValidProbe, compute_layer_thicknesses
from fieldcast_edge.services.advice.response import (
    MAX_UNANSWERED_REFILLS,
    ProbeResponse,
    compute_response_threshold,
    get_budget_seconds,
    get_smoothed_depletion,
    update_response,
)
from fieldcast_edge.services.advice.run_ledger import RunLedger
from fieldcast_edge.services.advice.water_balance import INFILTRATION_LAG_HOURS
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

DiscrepancyCode = Literal[
    "rain_gauge_stuck",
    "rain_not_detected",
    "irrigation_meter_stuck",
    "irrigation_not_detected",
    "water_not_recorded",
    "probe_drying_too_fast",
    "probe_not_drying",
]

DRYING_CHECK_INTERVAL_HOURS = 6
_EXCESS_REFILLS = 0.5
_MAX_SURPLUS_REFILLS = 2.0
# The surplus limits runs only in a zone that has been past its refill point for this long. A zone
# that recovers between runs may just have an overstated rate, and must not be starved.
_MIN_LIMITED_DRY_HOURS = 24
# By quantity: the codes of a stuck gauge, and of water that no probe detects.
_GAUGE_CODES: dict[Quantity, tuple[DiscrepancyCode, DiscrepancyCode]] = {
    Quantity.RAIN: ("rain_gauge_stuck", "rain_not_detected"),
    Quantity.IRRIGATION: ("irrigation_meter_stuck", "irrigation_not_detected"),
}
_STUCK_CODES = tuple(codes[0] for codes in _GAUGE_CODES.values())
_QUANTITY_BY_UNDETECTED_CODE = {codes[1]: quantity for quantity, codes in _GAUGE_CODES.items()}


class Discrepancy(Struct, frozen=True, kw_only=True):
    """A disagreement at a probe's station.

    Attributes:
        amount: The size of the disagreement when it was first found, for the message.
        extreme: The highest depletion since then or, for "probe_not_drying", the lowest.
    """

    code: DiscrepancyCode
    station: str
    amount: float = 0.0
    extreme: float = 0.0


class ZoneMonitor(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It is stored, so new fields need a default.

    Attributes:
        hour: The hour number of the last update.
        drying_check_hour: The hour number of the last comparison with evapotranspiration.
        cleared_hour: The hour number of the last `resume`. Earlier evidence is ignored.
        advised_seconds: The ledger's `total_advised_seconds` at the last update.
        responses: By station.
        max_daily_mm: The most water that the crop can use in a day.
        surplus_mm: The accumulated advised water beyond that use.
        surplus_start_mm: The depletion when that surplus started.
        has_excess: The probes cannot account for the surplus.
        dry_since_hour: Since when the depletion has been past the refill point.
    """

    hour: int = 0
    drying_check_hour: int = 0
    cleared_hour: int = 0
    advised_seconds: float = 0.0
    responses: dict[str, ProbeResponse] = {}
    discrepancies: tuple[Discrepancy, ...] = ()
    max_daily_mm: float = 0.0
    surplus_mm: float = 0.0
    surplus_start_mm: float = 0.0
    has_excess: bool = False
    dry_since_hour: int | None = None

    def get_untrusted_stations(self, quantity: Quantity) -> set[str]:
        """Return the stations whose rain or irrigation readings must not be credited."""
        return {each.station for each in self.discrepancies if each.code in _GAUGE_CODES[quantity]}

    def get_unanswered_seconds(self, station: str, ledger: RunLedger) -> float:
        """Return the valve time that has been advised since the station's probe last responded."""
        response = self.responses.get(station)
        return max(ledger.total_advised_seconds - response.advised_seconds, 0) if response else 0.0

    def clear_faults(self, now: float, exhausted_stations: Sequence[str]) -> "ZoneMonitor":
        """Return a copy without discrepancies, and with a new budget for these stations."""
        responses = {
            station: response
            for station, response in self.responses.items()
            if station not in exhausted_stations
        }
        return ZoneMonitor(
            cleared_hour=get_hour_number(now),
            advised_seconds=self.advised_seconds,
            responses=responses,
        )


ZONE_MONITORS = RecordTable(RecordKind.ZONE_MONITOR, msgpack_codec(ZoneMonitor))


def compute_refill_mm(zone: ZoneConfig, probes: Sequence[ValidProbe]) -> float:
    """Return the root zone depletion at the refill point."""
    return _integrate_root_zone(
        zone, probes, [probe.layer.readily_available_water for probe in probes]
    )


def has_infiltrated(ledger: RunLedger, now: float) -> bool:
    """Return whether the last advised run has had time to reach the probes."""
    run = ledger.last_advised_run
    return run is None or now >= run.latest_end_time + INFILTRATION_LAG_HOURS * SECONDS_PER_HOUR


def get_infiltrating_seconds(ledger: RunLedger, now: float) -> float:
    """Return the valve time of the advised runs that may not have reached the probes yet."""
    cutoff = now - INFILTRATION_LAG_HOURS * SECONDS_PER_HOUR
    runs = (run for run in ledger.runs if run.advised_seconds and run.latest_end_time >= cutoff)
    return sum(run.counted_seconds for run in runs)


def list_exhausted_stations(
    monitor: ZoneMonitor, zone: ZoneConfig, probes: Sequence[ValidProbe], ledger: RunLedger
) -> list[str]:
    """Return the stations whose budget of unanswered water has no room for another run."""
    budget_seconds = get_budget_seconds(zone, compute_refill_mm(zone, probes))
    max_seconds = budget_seconds - max(zone.shortest_run_seconds, 1)
    return [
        probe.station
        for probe in probes
        if monitor.get_unanswered_seconds(probe.station, ledger) > max_seconds
    ]


def list_unresponsive_stations(
    monitor: ZoneMonitor, zone: ZoneConfig, probes: Sequence[ValidProbe], ledger: RunLedger
) -> list[str]:
    """Return the probes that did not respond to water that another probe shows has passed them.

    The water has passed a probe if one that is no shallower responded, or a shallower one is full.
    """
    if len(probes) < 2 or not (exhausted := list_exhausted_stations(monitor, zone, probes, ledger)):
        return []
    witnesses = [
        (probe.depth_cm, get_smoothed_depletion(probe) / probe.layer.readily_available_water)
        for probe in probes
        if probe.station not in exhausted
    ]
    return [
        probe.station
        for probe in probes
        if probe.station in exhausted
        and any(depth >= probe.depth_cm or fraction <= 0.1 for depth, fraction in witnesses)
    ]


def get_surplus_allowance_mm(
    monitor: ZoneMonitor, measured_mm: float, refill_at_mm: float
) -> float:
    """Return how much more water the crop's use and the measured wetting can account for."""
    if monitor.hour - (monitor.dry_since_hour or monitor.hour) < _MIN_LIMITED_DRY_HOURS:
        return inf
    stored_mm = max(monitor.surplus_start_mm - measured_mm, 0) if monitor.surplus_mm else 0.0
    return MAX_UNANSWERED_REFILLS * refill_at_mm + stored_mm - monitor.surplus_mm


def update_monitor(
    monitor: ZoneMonitor,
    zone: ZoneConfig,
    probes: Sequence[ValidProbe],
    ledger: RunLedger,
    now: float,
    has_valve: bool,
) -> ZoneMonitor:
    """Return `monitor` after the latest readings of at least one valid probe.

    It changes at most once for each hour of readings, and whenever the advised water changes.

    Args:
        has_valve: The zone's runs are reported, so a wetting without one needs an explanation.
    """
    hour = max(probe.forecast.origin for probe in probes)
    advised_seconds = ledger.total_advised_seconds
    is_tracked = all(probe.station in monitor.responses for probe in probes)
    if is_tracked and (hour, advised_seconds) == (monitor.hour, monitor.advised_seconds):
        return monitor
    found = list(_check_gauges(zone, probes, monitor.cleared_hour))
    recent_time = now - 2 * SECONDS_PER_DAY
    has_recent_run = any(run.latest_end_time > recent_time for run in ledger.runs)
    is_explained = has_recent_run or zone.covered or hour - monitor.cleared_hour <= HOURS_PER_DAY
    for probe in probes if has_valve and not is_explained else ():
        if rise_mm := gauges.find_unrecorded_mm(zone, probe):
            found.append(
                Discrepancy(code="water_not_recorded", station=probe.station, amount=rise_mm)
            )
    if abs(hour - monitor.drying_check_hour) >= DRYING_CHECK_INTERVAL_HOURS:
        monitor, drying_discrepancies = _check_drying(monitor, zone, probes, ledger, hour)
        found += drying_discrepancies
    monitor = _update_surplus(monitor, zone, probes, ledger, hour)

    exhausted = []
    if has_infiltrated(ledger, now):
        exhausted = list_exhausted_stations(monitor, zone, probes, ledger)
    is_plausible_use = monitor.surplus_mm <= compute_refill_mm(zone, probes) / 2
    stations = {probe.station for probe in zone.probes}
    responses = {name: each for name, each in monitor.responses.items() if name in stations}
    for probe in probes:
        responses[probe.station] = update_response(
            responses.get(probe.station),
            probe,
            advised_seconds,
            is_exhausted=probe.station in exhausted,
            is_plausible_use=is_plausible_use,
        )
    latched = [each for each in monitor.discrepancies if each.station in stations]
    return replace(
        monitor,
        hour=hour,
        advised_seconds=advised_seconds,
        responses=responses,
        discrepancies=_update_latches(latched, found, probes),
    )


def _integrate_root_zone(
    zone: ZoneConfig, probes: Sequence[ValidProbe], values: Sequence[float]
) -> float:
    """Convert a value in m3/m3 at each probe to mm over the root zone."""
    configs = [probe.config for probe in probes]
    thicknesses = compute_layer_thicknesses(configs, zone.root_depth_cm or 0.0)
    return sum(value * thickness for value, thickness in zip(values, thicknesses, strict=True))


def _check_gauges(
    zone: ZoneConfig, probes: Sequence[ValidProbe], cleared_hour: int
) -> Iterator[Discrepancy]:
    for probe in probes:
        for quantity, (stuck_code, undetected_code) in _GAUGE_CODES.items():
            is_dry = not (probe.history.values[quantity, -3 * HOURS_PER_DAY :] > 0).any()
            if is_dry or (quantity == Quantity.RAIN and zone.covered):
                continue
            is_stuck = gauges.is_gauge_stuck(probe, quantity)
            # A long run at a constant flow is normal, so its meter must also contradict the probes.
            if is_stuck and quantity == Quantity.RAIN:
                yield Discrepancy(code=stuck_code, station=probe.station)
            elif water_mm := gauges.find_undetected_mm(probe, quantity, probes, cleared_hour):
                code = stuck_code if is_stuck else undetected_code
                yield Discrepancy(code=code, station=probe.station, amount=water_mm)


def _check_drying(
    monitor: ZoneMonitor,
    zone: ZoneConfig,
    probes: Sequence[ValidProbe],
    ledger: RunLedger,
    hour: int,
) -> tuple[ZoneMonitor, list[Discrepancy]]:
    # One station's weather represents the zone.
    et = drying.estimate_recent_et(max(probes, key=lambda probe: probe.forecast.origin))
    max_daily_mm = drying.compute_max_daily_use(zone, et)
    hours_since_cleared, found = hour - monitor.cleared_hour, []
    for probe in probes:
        if hours_since_cleared > drying.FAST_DRYING_HOURS + drying.DRAINAGE_HOURS and (
            loss := drying.find_fast_drying(zone, probe, max_daily_mm)
        ):
            amount = loss * MM_PER_CM * (zone.root_depth_cm or 0.0)
            found.append(
                Discrepancy(code="probe_drying_too_fast", station=probe.station, amount=amount)
            )
        if (
            hours_since_cleared > drying.NO_DRYING_HOURS
            and not ledger.runs
            and (
                drying.is_drying_missing(zone, probe, et)
                or drying.has_gradual_rise(zone, probe)
                or drying.has_lost_tension(probe, et)
            )
        ):
            found.append(Discrepancy(code="probe_not_drying", station=probe.station))
    return replace(monitor, drying_check_hour=hour, max_daily_mm=round(max_daily_mm, 2)), found


def _update_surplus(
    monitor: ZoneMonitor,
    zone: ZoneConfig,
    probes: Sequence[ValidProbe],
    ledger: RunLedger,
    hour: int,
) -> ZoneMonitor:
    """Accumulate the advised water minus the crop's highest possible use, never below zero."""
    measured_mm = _integrate_root_zone(
        zone, probes, [get_smoothed_depletion(probe) for probe in probes]
    )
    refill_mm, surplus_mm = compute_refill_mm(zone, probes), 0.0
    if monitor.hour:
        used_mm = max(hour - monitor.hour, 0) / HOURS_PER_DAY * monitor.max_daily_mm
        advised_mm = zone.seconds_to_mm(ledger.total_advised_seconds - monitor.advised_seconds)
        surplus_mm = max(max(monitor.surplus_mm - used_mm, 0) + advised_mm, 0)
    start_mm = monitor.surplus_start_mm if monitor.surplus_mm else round(measured_mm, 1)
    stored_mm = max(start_mm - measured_mm, 0)
    # The cap lets the surplus of a long fault clear within days of its repair.
    surplus_mm = min(surplus_mm, stored_mm + _MAX_SURPLUS_REFILLS * refill_mm)
    infiltrating_mm = zone.seconds_to_mm(get_infiltrating_seconds(ledger, hour * SECONDS_PER_HOUR))
    is_excessive = surplus_mm - stored_mm - infiltrating_mm > _EXCESS_REFILLS * refill_mm
    return replace(
        monitor,
        surplus_mm=round(surplus_mm, 2),
        surplus_start_mm=start_mm if surplus_mm else 0.0,
        has_excess=is_excessive or (monitor.has_excess and surplus_mm > stored_mm),
        dry_since_hour=(monitor.dry_since_hour or hour) if measured_mm >= refill_mm else None,
    )


def _update_latches(
    latched: Sequence[Discrepancy], found: Sequence[Discrepancy], probes: Sequence[ValidProbe]
) -> tuple[Discrepancy, ...]:
    """Add the new discrepancies, and remove those whose sensor has since shown that it works."""
    probes_by_station = {probe.station: probe for probe in probes}
    new = {(each.code, each.station): each for each in found}
    remaining = []
    for discrepancy in latched:
        probe = probes_by_station.get(discrepancy.station)
        is_found = new.pop((discrepancy.code, discrepancy.station), None) is not None
        if probe is None:
            remaining.append(discrepancy)
            continue
        depletion = get_smoothed_depletion(probe)
        choose_extreme = min if discrepancy.code == "probe_not_drying" else max
        discrepancy = replace(discrepancy, extreme=choose_extreme(discrepancy.extreme, depletion))
        if is_found or not _has_recovered(discrepancy, probe, depletion):
            remaining.append(discrepancy)
    for each in new.values():
        extreme = get_smoothed_depletion(probes_by_station[each.station])
        remaining.append(replace(each, extreme=extreme))
    return tuple(remaining)


def _has_recovered(discrepancy: Discrepancy, probe: ValidProbe, depletion: float) -> bool:
    if discrepancy.code == "water_not_recorded":
        return _is_reporting_water(probe, Quantity.RAIN, INFILTRATION_LAG_HOURS)
    if discrepancy.code in _STUCK_CODES:
        quantity = Quantity.RAIN if discrepancy.code == "rain_gauge_stuck" else Quantity.IRRIGATION
        return not _is_reporting_water(probe, quantity, INFILTRATION_LAG_HOURS)
    # The probe may have risen from other water, while the gauge still reports false water.
    gauge_quantity = _QUANTITY_BY_UNDETECTED_CODE.get(discrepancy.code)
    if gauge_quantity is not None and _is_reporting_water(probe, gauge_quantity, 3):
        return False
    return abs(depletion - discrepancy.extreme) >= compute_response_threshold(probe)


def _is_reporting_water(probe: ValidProbe, quantity: Quantity, hour_count: int) -> bool:
    return bool(np.any(probe.history.values[quantity, -hour_count:] > 0))
