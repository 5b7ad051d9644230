"""Replace the timed estimates in the run ledgers with what flow meters measured."""

from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.services.advice.ledger_store import LedgerStore
from fieldcast_edge.services.advice.payload import ADVICE_VALIDITY_SECONDS
from fieldcast_edge.services.advice.run_ledger import IrrigationRun, RunLedger
from fieldcast_edge.services.base import ServiceHost
from fieldcast_edge.services.flow.monitor import FlowMonitor, RunPeriod

UPDATE_INTERVAL_SECONDS = 30


def get_meter(config: Config, zone: ZoneConfig) -> str | None:
    """Return the station that meters the zone: its own meter, or else its pump's."""
    return zone.meter or (config.pumps[zone.pump].meter if zone.pump else None)


class RunMetering:
    """Connects the run ledgers to the flow monitor.

    Args:
        update_ledger: Stores a ledger in which a run has been metered.
    """

    def __init__(
        self, host: ServiceHost, ledgers: LedgerStore, update_ledger: Callable[[RunLedger], None]
    ) -> None:
        self._config, self._ledgers, self._update_ledger = host.config, ledgers, update_ledger
        self._monitor = FlowMonitor(host)
        self._update_time = -inf
        self._zones_by_meter: dict[str, list[str]] = {}
        for name in self._config.zones:
            for meter in self._list_meters(name):
                self._zones_by_meter.setdefault(meter, []).append(name)

    def update_runs(self, now: float) -> None:
        """Meter the runs that have ended, at most every UPDATE_INTERVAL_SECONDS."""
        if abs(now - self._update_time) < UPDATE_INTERVAL_SECONDS:
            return
        self._update_time = now
        for meter, names in self._zones_by_meter.items():
            periods, run_ids = [], {}
            for name in names:
                ledger = self._ledgers.get_cached(name)
                for run in ledger.runs:
                    is_unreported = run.start_time is None and run.reported_seconds is None
                    if is_unreported and ledger.has_valve_reported:
                        continue  # the controller skipped it, so no flow is expected
                    period = _get_run_period(name, self._config.zones[name], run, now)
                    if period and period.end > now - SECONDS_PER_DAY:
                        periods.append(period)
                        run_ids[name, period.start] = run.id
            for metered in self._monitor.update(meter, periods, now):
                if meter == get_meter(self._config, self._config.zones[metered.zone]):
                    run_id = run_ids[metered.zone, metered.start]
                    self._record_volume(meter, metered.zone, run_id, metered.litres)

    def count_zero_flows(self, name: str) -> int:
        """Return how many of the zone's latest runs in a row were metered at zero."""
        meter = get_meter(self._config, self._config.zones[name])
        return self._monitor.get_zero_run_count(meter, name) if meter else 0

    def clear_faults(self, name: str) -> None:
        """Clear the zone's flow faults."""
        for meter in self._list_meters(name):
            self._monitor.clear_faults(meter, name)

    def _list_meters(self, name: str) -> set[str]:
        """Return every meter that the zone's water passes."""
        zone = self._config.zones[name]
        pump_meter = self._config.pumps[zone.pump].meter if zone.pump else None
        return {meter for meter in (zone.meter, pump_meter) if meter}

    def _record_volume(self, meter: str, name: str, run_id: str, litres: float) -> None:
        ledger = self._ledgers.get(name)
        flow = self._config.zones[name].litres_per_hour or self._monitor.get_usual_flow(meter, name)
        seconds = litres / flow * SECONDS_PER_HOUR if flow else None
        for run in ledger.runs:
            if run.id == run_id:
                run = replace(
                    run, metered_litres=litres, metered_seconds=seconds if litres else 0.0
                )
                self._update_ledger(ledger.put_run(run))


def _get_run_period(
    name: str, zone: ZoneConfig, run: IrrigationRun, now: float
) -> RunPeriod | None:
    """Return when the valve was, or may have been, open. None for water from another supply."""
    if run.is_manual:
        return None
    if run.is_open and run.start_time is not None:
        start, seconds = run.start_time, run.planned_seconds
        end = run.latest_end_time if run.dismissed else max(run.latest_end_time, now + 1)
    elif run.end_time is not None and (reported_seconds := run.reported_seconds) is not None:
        end, seconds = run.end_time, reported_seconds
        start = run.start_time or end - seconds
    else:
        start, seconds = run.time, run.advised_seconds
        end = (run.start_deadline or run.time + ADVICE_VALIDITY_SECONDS) + seconds
    return RunPeriod(
        zone=name,
        start=start,
        end=end,
        seconds=seconds,
        nominal_litres=zone.seconds_to_litres(seconds),
    )
