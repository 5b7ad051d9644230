"""Share a pump between zones: earliest refill point first, starting early if a queue is coming."""

from collections.abc import Callable, Iterable, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.pumps import PumpConfig
from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.watering_windows import WateringSchedule
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.services.advice.decision import LEAD_HOURS, RAIN_RESERVE_FRACTION, Decision
from fieldcast_edge.services.advice.ledger_store import LedgerStore
from fieldcast_edge.services.advice.payload import ADVICE_VALIDITY_SECONDS
from fieldcast_edge.services.advice.run_ledger import IrrigationRun
from fieldcast_edge.services.advice.zone_state import ZoneState

# A queue is coming if the runs that are due within any of these horizons would fill more than
# MAX_PLANNED_LOAD of the pump's permitted time. The remainder allows for forecast error.
PLANNING_HORIZONS_HOURS = (24, 36, 48, 72, 96, 120)
MAX_PLANNED_LOAD = 0.7
_PLAN_VALIDITY_SECONDS = 600

Decide = Callable[[ZoneState, bool], Decision]  # the flag is `start_early`


class Reservation(Struct, frozen=True, kw_only=True):
    """A zone's use of the pump until the Unix time `end`, at `flow` litres per hour."""

    zone: str
    flow: float
    end: float


class ZoneDemand(Struct, frozen=True, kw_only=True):
    """What a zone needs from its pump, as assessed at the Unix time `time`.

    Attributes:
        deadline: When it reaches, or reached, its refill point.
        use_per_second: The seconds of valve time that replace one second of drying.
        refill_seconds: The valve time of its first run at the refill point.
        run: The run that it could start now, if there is one.
        is_due: It needs that run even without a queue.
    """

    zone: str
    time: float
    flow: float
    schedule: WateringSchedule
    deadline: float
    use_per_second: float
    refill_seconds: float
    run: Decision | None
    is_due: bool


class PumpScheduler:
    """Turns each zone's own decision into one that respects its pump.

    Reservations are derived from the run ledgers, so they persist across restarts.

    Args:
        assess: Returns a zone's current state, by name and time.
        decide: Returns a zone's own decision.
        request_advice: Schedules new advice for a zone, by name.
        former_zones: Zones that have a ledger, but are no longer configured.
    """

    def __init__(
        self,
        *,
        config: Config,
        ledgers: LedgerStore,
        assess: Callable[[str, float], ZoneState],
        decide: Decide,
        request_advice: Callable[[str], None],
        former_zones: Iterable[str],
    ) -> None:
        self._config, self._ledgers = config, ledgers
        self._assess, self._decide, self._request_advice = assess, decide, request_advice
        self._demands: dict[str, ZoneDemand | None] = {}
        self._plans: dict[str, tuple[float, bool]] = {}  # by pump: the time and the congestion
        self._members: dict[str, list[str]] = {name: [] for name in config.pumps}
        # A reload may move or remove a zone while its run continues.
        self._former_members: dict[str, set[str]] = {name: set() for name in config.pumps}
        for name in (*config.zones, *former_zones) if config.pumps else ():
            if (zone := config.zones.get(name)) and zone.pump:
                self._members[zone.pump].append(name)
            for run in ledgers.get(name).runs:
                if (
                    run.pump
                    and run.pump in config.pumps
                    and run.pump != (zone.pump if zone else None)
                ):
                    self._former_members[run.pump].add(name)

    def list_pump_zones(self, name: str) -> Sequence[str]:
        """Return the zones that share this zone's pump, including itself; empty without a pump."""
        pump_name = self._config.zones[name].pump
        return self._members[pump_name] if pump_name else ()

    def schedule_zone(self, state: ZoneState, decision: Decision) -> Decision:
        """Return `decision`, an early run in its place, or a "wait" for the pump."""
        name, now, pump_name = state.ledger.zone, state.now, state.zone.pump
        if pump_name is None:
            return decision
        pump = self._config.pumps[pump_name]
        demand = self._demands[name] = self._estimate_demand(state, decision)
        if decision.action != "water" and (demand is None or demand.run is None):
            return decision
        flow = state.zone.litres_per_hour or 0.0
        reservations = self._list_reservations(pump_name, now)
        others = [each for each in reservations if each.zone != name]
        has_capacity = pump.has_capacity([flow, *(each.flow for each in others)])
        release_time = min((each.end for each in reservations), default=inf)
        if demand is None or demand.run is None:  # a renewal, which a manual run may displace
            if has_capacity:
                return decision
            reason = f"Pump {pump_name} is serving {_join_names(others)}."
            return Decision(action="wait", cause="pump", reason=reason, until=release_time)

        if not (demand.is_due or self._is_congested(pump_name, now)):
            return decision
        if has_capacity:
            self._refresh_demands(pump_name, now)
        is_congested = self._is_congested(pump_name, now)
        queue = sorted(
            (
                each
                for each in self._list_demands(pump_name)
                if each.run and (each.is_due or is_congested)
            ),
            key=lambda each: (each.deadline, each.zone),
        )
        if demand not in queue:
            return decision
        ahead = queue[: queue.index(demand)]
        start_times = _simulate_queue(pump, reservations, [*ahead, demand], now)
        if start_times[-1] <= now:
            self._demands[name] = replace(demand, run=None)
            return replace(demand.run, until=min(demand.run.until, now + ADVICE_VALIDITY_SECONDS))
        for other, start_time in zip(ahead, start_times, strict=False):
            if start_time <= now:
                self._request_advice(other.zone)
        if not demand.is_due:
            return replace(decision, until=min(decision.until, release_time))
        return _describe_wait(state, reservations, ahead, start_times)

    def _estimate_demand(self, state: ZoneState, decision: Decision) -> ZoneDemand | None:
        zone, balance = state.zone, state.balance
        if (
            balance is None
            or decision.action == "unknown"
            or decision.cause in ("paused", "off_season")
        ):
            return None
        run = self._decide(state, True) if decision.cause == "moist" else decision
        hours = balance.estimate_hours_to_refill()
        # Water that is advised but not yet measured will postpone the refill point.
        if (last_run := state.ledger.last_advised_run) and state.now < last_run.latest_end_time:
            hours += zone.seconds_to_mm(last_run.advised_seconds) / balance.drying_mm_per_hour
        refill_seconds = zone.mm_to_seconds((1 - RAIN_RESERVE_FRACTION) * balance.refill_at_mm)
        return ZoneDemand(
            zone=state.ledger.zone,
            time=state.now,
            flow=zone.litres_per_hour or 0.0,
            schedule=state.schedule,
            deadline=state.now + hours * SECONDS_PER_HOUR,
            use_per_second=zone.mm_to_seconds(balance.drying_mm_per_hour) / SECONDS_PER_HOUR,
            refill_seconds=min(refill_seconds, zone.longest_run_seconds),
            run=run if run.is_new_run else None,
            is_due=decision.is_new_run,
        )

    def _list_demands(self, pump_name: str) -> list[ZoneDemand]:
        return [demand for name in self._members[pump_name] if (demand := self._demands.get(name))]

    def _refresh_demands(self, pump_name: str, now: float) -> None:
        for name in self._members[pump_name]:
            if (demand := self._demands.get(name)) is None or demand.time != now:
                state = self._assess(name, now)
                self._demands[name] = self._estimate_demand(state, self._decide(state, False))

    def _is_congested(self, pump_name: str, now: float) -> bool:
        plan_time, is_congested = self._plans.get(pump_name, (-inf, False))
        if not 0 <= now - plan_time < _PLAN_VALIDITY_SECONDS:
            if any(name not in self._demands for name in self._members[pump_name]):
                self._refresh_demands(pump_name, now)
            pump, demands = self._config.pumps[pump_name], self._list_demands(pump_name)
            is_congested = predict_peak_load(pump, demands, now) > MAX_PLANNED_LOAD
            self._plans[pump_name] = now, is_congested
        return is_congested

    def _list_reservations(self, pump_name: str, now: float) -> list[Reservation]:
        pump, reservations = self._config.pumps[pump_name], []
        for name in (*self._members[pump_name], *self._former_members[pump_name]):
            zone, ledger = self._config.zones.get(name), self._ledgers.get_cached(name)
            runs: Iterable[IrrigationRun] = ledger.runs
            end = -inf
            if zone is None or zone.pump != pump_name:
                runs = (run for run in runs if run.pump == pump_name)
            elif ledger.is_corrupt or ledger.corrupt_until:
                # A run may have been advised just before its record was lost.
                loss_time = now if ledger.is_corrupt else ledger.corrupt_until - SECONDS_PER_DAY
                end = loss_time + ADVICE_VALIDITY_SECONDS + zone.longest_run_seconds
            end = max([end, *(_get_release_time(run, zone, now) for run in runs)])
            if now < end + pump.rest_seconds:
                flow = (zone.litres_per_hour if zone else None) or pump.max_litres_per_hour or 0.0
                reservations.append(Reservation(zone=name, flow=flow, end=end + pump.rest_seconds))
        return reservations


def predict_peak_load(pump: PumpConfig, demands: Sequence[ZoneDemand], now: float) -> float:
    """Return the highest fraction of its permitted time that the pump needs, if nothing starts now.

    For each horizon, the valve time that keeps a zone above its refill point is divided by the
    zone's permitted time after the present opportunity.
    """
    loads = dict.fromkeys(PLANNING_HORIZONS_HOURS, 0.0)
    for demand in demands:
        window = demand.schedule.find_next_window(now)
        start = min(window.end if window else now, now + LEAD_HOURS * SECONDS_PER_HOUR)
        for hours in PLANNING_HORIZONS_HOURS:
            if (end := now + hours * SECONDS_PER_HOUR) <= demand.deadline:
                continue
            seconds = max((end - demand.deadline) * demand.use_per_second, demand.refill_seconds)
            permitted_seconds = sum(demand.schedule.list_durations(start, end))
            load = (seconds + pump.rest_seconds) / max(permitted_seconds, 1)
            loads[hours] += pump.get_load(demand.flow) * min(load, 1.0)
    return max(loads.values())


def _get_release_time(run: IrrigationRun, zone: ZoneConfig | None, now: float) -> float:
    """Return when a run stops using the pump."""
    if run.has_end_report or run.is_manual:
        return run.assumed_end_time
    if not run.advised_seconds:
        # Nothing ends a run that was opened by hand, so it lasts until its end report.
        is_overdue = run.is_open and not run.dismissed and now >= run.latest_end_time
        return now + SECONDS_PER_HOUR if is_overdue else run.latest_end_time
    if run.start_deadline is None and run.start_time is None and zone is not None:
        return run.latest_end_time + zone.soak_seconds + run.advised_seconds  # renewed until then
    return max(run.latest_end_time, (run.start_deadline or run.time) + run.advised_seconds)


def _simulate_queue(
    pump: PumpConfig, reservations: Sequence[Reservation], queue: Sequence[ZoneDemand], now: float
) -> list[float]:
    """Return the start time of each zone, in strict order so that a large zone is not starved."""
    active, time, start_times = sorted(reservations, key=lambda each: each.end), now, []
    for demand in queue:
        while active and (
            not pump.has_capacity([demand.flow, *(each.flow for each in active)])
            or any(each.zone == demand.zone for each in active)  # its own rest
        ):
            time = max(time, active.pop(0).end)
        start_times.append(time)
        end = time + (demand.run.seconds if demand.run else 0) + pump.rest_seconds
        active.append(Reservation(zone=demand.zone, flow=demand.flow, end=end))
        active.sort(key=lambda each: each.end)
    return start_times


def _describe_wait(
    state: ZoneState,
    reservations: Sequence[Reservation],
    ahead: Sequence[ZoneDemand],
    start_times: Sequence[float],
) -> Decision:
    starting = [each for each, time in zip(ahead, start_times, strict=False) if time <= state.now]
    waiting = ahead[len(starting) :]
    start_time = start_times[-1]
    if window := state.schedule.find_next_window(start_time, state.zone.shortest_run_seconds):
        start_time = max(start_time, window.start)
    reason = f"Pump {state.zone.pump} is serving {_join_names([*reservations, *starting])}"
    if waiting:
        reason += f", and then {_join_names(waiting)}"
    start = state.format_local_time(start_time)
    return Decision(
        action="wait",
        cause="pump",
        reason=f"{reason}. This zone is expected to start at about {start}.",
        until=min((each.end for each in reservations), default=start_times[-1]),
        next_run_time=start_time,
        queue_position=len(waiting) + 1,
    )


def _join_names(users: Sequence[Reservation | ZoneDemand]) -> str:
    names = [user.zone for user in users]
    if len(names) > 4:
        names[3:] = [f"{len(names) - 3} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
