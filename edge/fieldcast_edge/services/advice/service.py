"""The advice service: collect a zone's state, decide, store the result, and only then publish."""

import logging
from collections.abc import Sequence
from math import inf

from msgspec import Struct, json
from msgspec.structs import replace

from fieldcast_edge.config.zones import get_exclusive_stations
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import DecodedMessage, Reading
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.assessor import ZoneAssessor
from fieldcast_edge.services.advice.decision import Decision, decide_action
from fieldcast_edge.services.advice.ledger_store import LedgerStore
from fieldcast_edge.services.advice.metering import RunMetering, get_meter
from fieldcast_edge.services.advice.payload import ADVICE_VALIDITY_SECONDS, Advice
from fieldcast_edge.services.advice.payload_builder import build_advice
from fieldcast_edge.services.advice.problems import list_zone_problems
from fieldcast_edge.services.advice.pump_scheduler import PumpScheduler
from fieldcast_edge.services.advice.requests import (
    ZONE_REQUEST,
    PauseRequest,
    ResumeRequest,
    WateredRequest,
    ZoneRequest,
)
from fieldcast_edge.services.advice.run_ledger import (
    RETENTION_SECONDS,
    IrrigationRun,
    RunLedger,
    record_manual_irrigation,
    record_meter_reading,
    record_valve_report,
)
from fieldcast_edge.services.advice.zone_state import ZoneState
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.storage.request_spool import RequestHandler

log = logging.getLogger(__name__)

REPEAT_INTERVAL_SECONDS = 60
MAX_ZONES_PER_TICK = 25  # so that the loop receives readings between batches


# These causes rarely change without a reading, a request or a timer, so such advice is repeated
# without a new assessment for up to MAX_ASSESSMENT_AGE_SECONDS.
_STEADY_CAUSES = ("moist", "window", "paused", "daily_limit", "off_season")
MAX_ASSESSMENT_AGE_SECONDS = 600


class _ZoneTimer(Struct, kw_only=True):
    """When a zone is next advised. Times are Unix seconds, and the defaults make it due now.

    Attributes:
        changes: When the decision changes without new input.
        steady_advice: The last advice, if it may be repeated without an assessment.
        has_new_input: Something has happened that the next repeat must assess.
    """

    published: float = 0.0
    assessed: float = 0.0
    changes: float = 0.0
    steady_advice: Advice | None = None
    has_new_input: bool = False

    @property
    def due(self) -> float:
        return min(self.published + REPEAT_INTERVAL_SECONDS, self.changes)


class AdviceService(Service):
    """Advises a zone after each forecast of its probes and each valve report, and once a minute."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        self._zones = host.config.zones
        self._topics = host.config.gateway.topics
        self._ledgers = LedgerStore(host)
        self._stored_advice = {
            name: repository.read_last_advice(host.records, name) for name in self._zones
        }
        self._timers = {name: _ZoneTimer() for name in self._zones}
        self._last_forecasts: dict[str, Forecast] = {}  # by station
        self._idle_period = (0.0, 0.0)  # no zone is due between these Unix times
        self._catch_up_time: float | None = None
        self._exclusive_stations = get_exclusive_stations(self._zones)
        self._metering = RunMetering(host, self._ledgers, self._update_ledger)
        self._assessor = ZoneAssessor(host, self._ledgers, self._metering.count_zero_flows)
        self._pumps = PumpScheduler(
            config=host.config,
            ledgers=self._ledgers,
            assess=self._assessor.assess_zone,
            decide=self._decide_action,
            request_advice=self._request_advice,
            former_zones=set(repository.LEDGERS.keys(host.records)) - self._zones.keys(),
        )
        self._zones_by_station: dict[str, list[str]] = {}
        for name, zone in self._zones.items():
            for probe in zone.probes:
                self._zones_by_station.setdefault(probe.station, []).append(name)

    def get_request_handlers(self) -> list[RequestHandler]:
        """Return the handler of the `pause`, `resume` and `watered` commands."""
        return [ZONE_REQUEST.bind(self._handle_request)]

    def get_next_due_time(self, now: float) -> float:
        """Return the first time from `now` on at which a decision changes without new input."""
        times = (timer.changes for timer in self._timers.values())
        return min((time for time in times if time >= now), default=inf)

    def on_connect(self, now: float) -> None:
        """Schedule advice for every zone."""
        self._timers = {name: _ZoneTimer() for name in self._zones}
        self._idle_period = (0.0, 0.0)
        self.host.request_tick()

    def on_caught_up(self, now: float) -> None:
        """Schedule advice for every zone, now that the backlog has been read."""
        self.on_connect(now)

    def on_publish(self, forecasts: Sequence[Forecast], now: float) -> None:
        """Advise the zones whose probes have a new moisture forecast."""
        is_changed_by_zone: dict[str, bool] = {}
        for forecast in forecasts:
            if forecast.task != MOISTURE.name or forecast.station not in self._zones_by_station:
                continue
            # The engine returns the same array for as long as the model's input is unchanged.
            last = self._last_forecasts.get(forecast.station)
            is_same = last and last.bands is forecast.bands and last.status == forecast.status
            self._last_forecasts[forecast.station] = forecast
            for name in self._zones_by_station[forecast.station]:
                is_changed_by_zone[name] = is_changed_by_zone.get(name, False) or not is_same
        if not is_changed_by_zone or self._is_catching_up(now):
            return
        for name, is_changed in sorted(is_changed_by_zone.items()):
            self._timers[name].has_new_input = True
            if is_changed or not self._repeat_advice(name, now):
                self.advise_zone(name, now)

    def on_problems_changed(self, now: float) -> None:
        """Make each zone's next repeat update its flags."""
        for timer in self._timers.values():
            timer.has_new_input = True

    def on_tick(self, now: float) -> None:
        """Advise the zones that are due, longest overdue first."""
        if self._is_catching_up(now):
            return
        if not self.host.get_system_faults():
            self._metering.update_runs(now)
        if self._idle_period[0] <= now < self._idle_period[1]:
            return
        due_zones = sorted(
            (timer.due, name)
            for name, timer in self._timers.items()
            if not timer.published <= now < timer.due  # the clock may have moved backwards
        )
        for _, name in due_zones[:MAX_ZONES_PER_TICK]:
            if not self._repeat_advice(name, now):
                self.advise_zone(name, now)
        self._idle_period = now, min(timer.due for timer in self._timers.values())
        if len(due_zones) > MAX_ZONES_PER_TICK:
            self.host.request_tick()

    def on_irrigation(self, message: DecodedMessage, now: float) -> None:
        """Record valve reports and meter readings in the ledgers."""
        for report in message.valve_reports:
            if zone := self._zones.get(report.zone):
                ledger = self._ledgers.get(report.zone)
                self._update_ledger(record_valve_report(ledger, zone, report))
        # A valve report is also delivered as readings of the zone's stations.
        reported_zones = {report.zone for report in message.valve_reports}
        for reading in message.readings:
            for name in self._zones_by_station.get(reading.station, ()):
                if name not in reported_zones and reading.time > now - RETENTION_SECONDS:
                    self._record_reading(name, reading)

    def advise_zone(self, name: str, now: float) -> None:
        """Decide, store and publish one zone's advice."""
        state = self._assessor.assess_zone(name, now)
        decision = self._pumps.schedule_zone(state, self._decide_action(state))
        if decision.is_new_run:
            decision = self._commit_run(state, decision)
            state = replace(state, ledger=self._ledgers.get(name))
        flags = self._report_problems(state, decision)
        advice = build_advice(state, decision, self._get_advice_id(name, decision, now), flags)
        is_steady = decision.cause in _STEADY_CAUSES and state.basis == "probes"
        self._timers[name] = _ZoneTimer(
            assessed=now, changes=decision.until, steady_advice=advice if is_steady else None
        )
        self._publish_advice(advice, now)

    def _repeat_advice(self, name: str, now: float) -> bool:
        """Publish the last advice with a new expiry if it is still current, and return whether."""
        timer = self._timers[name]
        max_age = REPEAT_INTERVAL_SECONDS if timer.has_new_input else MAX_ASSESSMENT_AGE_SECONDS
        is_current = timer.assessed <= now < min(timer.assessed + max_age, timer.changes)
        if timer.steady_advice is None or not is_current or self.host.get_system_faults():
            return False
        valid_until = format_timestamp(now + ADVICE_VALIDITY_SECONDS)
        advice = replace(timer.steady_advice, issued=format_timestamp(now), valid_until=valid_until)
        self._publish_advice(advice, now)
        return True

    def _publish_advice(self, advice: Advice, now: float) -> None:
        self._store_advice(advice, now)
        timer = self._timers[advice.zone]
        timer.published = now
        self._idle_period = now, min(self._idle_period[1], timer.due)
        topic = self._topics.format_advice_topic(advice.zone)
        self.host.publish(topic, json.encode(advice), qos=0, retain=False)
        self.host.dispatch_advice(advice, now)

    def _handle_request(self, request: ZoneRequest, now: float) -> None:
        if (zone := self._zones.get(request.zone)) is None:
            log.warning("Ignoring a request for zone %r, which is not configured.", request.zone)
            return
        ledger = self._ledgers.get(request.zone)
        match request:
            case PauseRequest():
                self._update_ledger(replace(ledger, paused_until=request.until))
            case ResumeRequest():
                self._update_ledger(ledger.resume_zone(now))
                self._assessor.clear_faults(request.zone, now)
                self._metering.clear_faults(request.zone)
            case WateredRequest():
                self._update_ledger(record_manual_irrigation(ledger, request.time, request.seconds))
                values = {Quantity.IRRIGATION: zone.seconds_to_mm(request.seconds)}
                for station in self._exclusive_stations[request.zone]:
                    reading = Reading(station=station, time=request.time, values=values)
                    self.host.store_reading(reading)
        self.host.sync_records()

    def _is_catching_up(self, now: float) -> bool:
        """Return whether to withhold advice for a backlog. A long one is published as "unknown"."""
        if not self.host.is_catching_up:
            self._catch_up_time = None
            return False
        if self._catch_up_time is None:
            self._catch_up_time = now
        return abs(now - self._catch_up_time) < REPEAT_INTERVAL_SECONDS

    def _decide_action(self, state: ZoneState, start_early: bool = False) -> Decision:
        """Return the zone's own decision, once the reading behind a new run is confirmed."""
        decision = decide_action(state, start_early)
        if decision.is_new_run and (station := self._assessor.find_unconfirmed_station(state)):
            reason = f"Probe {station} fell abruptly. A second reading must confirm it."
            return Decision(action="wait", cause="confirming", reason=reason)
        return decision

    def _report_problems(self, state: ZoneState, decision: Decision) -> tuple[str, ...]:
        """Report the zone's problems, and return all that concern it as the advice's flags."""
        host, name, zone = self.host, state.ledger.zone, state.zone
        config = host.config
        # During a system fault the zone is not assessed fully, so its last problems stand.
        if not state.system_faults:
            host.report_problems(f"advice/{name}", list_zone_problems(host, state, decision))
        stations = [probe.station for probe in zone.probes]
        sources = [
            config.stations[each].weather_from for each in stations if each in config.stations
        ]
        meter = get_meter(config, zone)
        problems: list[Problem] = list(host.get_problems("zone", name))
        for station in dict.fromkeys(filter(None, (*stations, *sources, zone.weather_from, meter))):
            problems += host.get_problems("station", station)
        return tuple(dict.fromkeys(problem.summary for problem in problems))

    def _commit_run(self, state: ZoneState, decision: Decision) -> Decision:
        """Write a new run to disk and return `decision` with it, or "unknown" if that fails.

        A run that is lost in a restart would be advised again, and would bypass the limits.
        """
        if not self.host.online:  # the run would count against the daily limit, undelivered
            return Decision(
                action="unknown", cause="offline", reason="The broker is not connected."
            )
        run_id, ledger = state.ledger.allocate_run_id(state.now)
        run = IrrigationRun(
            id=run_id,
            time=state.now,
            advised_seconds=decision.seconds,
            uncapped_seconds=decision.uncapped_seconds,
            reason=decision.reason,
            depletion_mm=round(state.balance.depletion_mm, 1) if state.balance else None,
            pump=state.zone.pump,
            start_deadline=decision.until if state.zone.pump else None,
        )
        ledger = replace(ledger.put_run(run), advised_run_count=ledger.advised_run_count + 1)
        if not self._ledgers.commit(ledger):
            reason = "The disk is not writable, so the run could not be recorded."
            return Decision(action="unknown", cause="gateway", reason=reason)
        return replace(decision, run=run)

    def _get_advice_id(self, name: str, decision: Decision, now: float) -> str:
        """Return the run's id for "water", and otherwise an id that lasts as long as the cause."""
        if decision.run:
            return decision.run.id
        if (previous := self._stored_advice[name]) and previous.cause == decision.cause:
            return previous.id
        return f"{name}-{int(now)}-{decision.cause}"

    def _store_advice(self, advice: Advice, now: float) -> None:
        """Store and log new advice.

        To limit SD card writes, advice that has barely changed is stored only when the stored copy
        is halfway to its expiry.
        """
        previous = self._stored_advice[advice.zone]
        if previous is None or previous.id != advice.id:
            log.info("%s: %s. %s", advice.zone, advice.action, advice.reason)
            if advice.action != "water":
                repository.log_advice(self.host.records, advice, now)
        elif (
            previous.issued <= advice.issued
            and previous.valid_until > format_timestamp(now + ADVICE_VALIDITY_SECONDS / 2)
            and previous.flags == advice.flags
            and abs((previous.depletion_mm or 0) - (advice.depletion_mm or 0)) < 1
        ):
            return
        self._stored_advice[advice.zone] = advice
        repository.LAST_ADVICE.put(self.host.records, advice.zone, advice)

    def _record_reading(self, name: str, reading: Reading) -> None:
        zone = self._zones[name]
        seconds = zone.mm_to_seconds(reading.values.get(Quantity.IRRIGATION, 0.0))
        seconds = seconds or reading.values.get(Quantity.IRRIGATION_SECONDS, 0.0)
        if seconds and self._assessor.is_meter_trusted(name, reading.station):
            ledger = self._ledgers.get(name)
            self._update_ledger(
                record_meter_reading(ledger, zone, reading.station, reading.time, seconds)
            )

    def _update_ledger(self, ledger: RunLedger) -> None:
        """Store `ledger`, and schedule new advice for its zone and the others on its pump."""
        self._ledgers.put(ledger)
        for name in (ledger.zone, *self._pumps.list_pump_zones(ledger.zone)):
            self._request_advice(name)

    def _request_advice(self, name: str) -> None:
        self._timers[name], self._idle_period = _ZoneTimer(), (0.0, 0.0)
        self.host.request_tick()
