"""Injects random faults, outages and technicians' actions into a simulated farm."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from msgspec.structs import replace

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.gateway.backup import create_backup, restore_backup
from fieldcast_edge.services.advice.recovery import reconcile_restored_ledgers
from fieldcast_edge.services.advice.requests import (
    ZONE_REQUEST,
    PauseRequest,
    ResumeRequest,
    WateredRequest,
)
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.requests import MARK_REQUEST, MarkRequest
from tests.integration.simulation.farm import START_TIME, Farm
from tests.integration.simulation.faults import FAULT_KINDS, FaultEpisode
from tests.integration.simulation.invariants import (
    RECOVERY_SECONDS,
    SimulationResult,
    report_logged_exceptions,
)
from tests.integration.simulation.zone import (
    DAY,
    HOUR,
)

FAULT_DAYS = 12  # from the start of a fault to its repair
MEAN_EVENT_INTERVAL_DAYS = 2.5


def simulate_farm(seed, days, zone_count, *, has_faults=True, **farm_options):
    """Simulate one season, and return its `SimulationResult`.

    Args:
        has_faults: If False, all hardware works, and the gateway runs undisturbed.
    """
    result = SimulationResult(zone_season_count=zone_count)
    with tempfile.TemporaryDirectory() as directory, report_logged_exceptions(result):
        farm = Farm(seed, days, zone_count, result, **farm_options)
        with farm.replay:
            if has_faults:
                scenario = FaultScenario(farm, Path(directory))
                scenario.schedule_hardware_faults()
                scenario.schedule_gateway_events()
            farm.run()
    return result


class FaultScenario:
    """Schedules events on `farm`. `directory` is scratch space for backups."""

    def __init__(self, farm, directory):
        self._farm, self._rng, self._directory = farm, farm.rng, directory

    def schedule_hardware_faults(self):
        """Give each zone a series of faults, each of which is repaired after FAULT_DAYS."""
        rng = self._rng
        for checker in self._farm.checkers.values():
            kinds = [kind for kind in FAULT_KINDS if kind.applies_to(checker.zone.settings)]
            time = START_TIME + rng.uniform(3, 12) * DAY
            while time + FAULT_DAYS * DAY < self._farm.end_time:
                self._farm.schedule(time, self._start_fault, checker.zone, rng.choice(kinds))
                self._farm.schedule(time + FAULT_DAYS * DAY, self._repair_fault, checker)
                time += (FAULT_DAYS + rng.uniform(6, 14)) * DAY

    def _start_fault(self, zone, kind, now):
        # The zones share the meter, so a second fault that it must reveal would mask the first.
        is_meter_in_use = any(
            checker.zone.fault is not None and checker.zone.fault.kind.involves_meter
            for checker in self._farm.checkers.values()
        )
        if kind.involves_meter and self._farm.has_pump:
            if is_meter_in_use:
                kind = FAULT_KINDS[0]
            else:
                self._ignore_alarms_until(now + FAULT_DAYS * DAY + RECOVERY_SECONDS)
        zone.fault = FaultEpisode(kind, zone, now)

    def _repair_fault(self, checker, now):
        checker.check_episode(now)
        self._farm.result.event_counts[checker.zone.fault.kind.name] += 1
        zone, settings = checker.zone, checker.zone.settings
        if zone.fault.kind.needs_reinstallation:
            request = MarkRequest(settings.station, Mark(station=settings.station, start=now))
            self._farm.call(now, self._farm.replay.submit_request, MARK_REQUEST, request)
        zone.fault = None
        self._farm.schedule(now + 2 * HOUR, self._resume_zone, checker)

    def _resume_zone(self, checker, now):
        # `resume` also ends the hold after lost runs, and a technician who does that takes
        # responsibility for the limit. This one waits until those runs are a day old.
        if now < checker.hold_until or not self._farm.is_gateway_up(now):
            self._farm.schedule(now + HOUR, self._resume_zone, checker)
            return
        self._farm.advance_to(now)
        checker.paused_until = 0.0
        request = ResumeRequest(zone=checker.zone.settings.name)
        self._farm.call(now, self._farm.replay.submit_request, ZONE_REQUEST, request)

    def schedule_gateway_events(self):
        """Schedule outages, commands and losses of data as a Poisson process."""
        rng = self._rng
        actions = [
            self._restart,
            self._kill,
            self._reload,
            self._disconnect_broker,
            self._jump_clock,
            self._pause_zone,
            self._water_manually,
            self._back_up,
            self._corrupt_database,
        ]
        weights = [3, 3, 3, 3, 2, 3, 2, 2, 1]
        time = START_TIME + DAY
        while (
            time := time + rng.expovariate(1 / MEAN_EVENT_INTERVAL_DAYS) * DAY
        ) < self._farm.end_time:
            self._farm.schedule(time, self._run_when_up, rng.choices(actions, weights)[0])

    def _run_when_up(self, action, now):
        if self._farm.is_gateway_up(now) and not self._farm.clock_offset:
            self._farm.result.event_counts[action.__name__.lstrip("_")] += 1
            self._farm.advance_to(now)
            if self._farm.traced_zone:
                print(format_timestamp(now), "gateway event:", action.__name__.lstrip("_"))
            action(now)
        else:
            self._farm.schedule(now + HOUR, self._run_when_up, action)

    def _stop_daemon(self, now, seconds, kill=False):
        self._farm.stopped_until = now + seconds
        self._ignore_alarms_until(now + seconds + HOUR)
        self._farm.call(now, self._farm.replay.restart, seconds, kill=kill)

    def _restart(self, now):
        self._stop_daemon(now, self._rng.choice([5, 600, 5 * HOUR]))

    def _kill(self, now):
        self._stop_daemon(now, self._rng.choice([5, 600, 5 * HOUR]), kill=True)

    def _reload(self, now):
        self._farm.call(now, self._farm.replay.reload)

    def _disconnect_broker(self, now):
        seconds = self._rng.choice([30, 1800, 8 * HOUR])
        self._farm.offline_until = now + seconds
        self._ignore_alarms_until(now + seconds + HOUR)  # the stations are silent to the gateway
        self._farm.call(now, self._farm.replay.disconnect_broker, seconds)

    def _jump_clock(self, now):
        """Step the clock, as a bad NTP server would, and correct it within 45 minutes."""
        self._farm.clock_offset = self._rng.choice([-3 * DAY, -2 * HOUR, 2 * HOUR, 400 * DAY])
        self._ignore_alarms_until(now + RECOVERY_SECONDS)
        self._farm.call(now, self._farm.replay.jump_clock, self._farm.clock_offset)
        self._farm.schedule(now + 300, self._check_gateway_problem, "clock jump")
        self._farm.schedule(now + self._rng.uniform(600, 2700), self._correct_clock)

    def _correct_clock(self, now):
        self._farm.call(now, self._farm.replay.jump_clock, -self._farm.clock_offset)
        self._farm.clock_offset = 0.0

    def _pause_zone(self, now):
        checker = self._rng.choice(list(self._farm.checkers.values()))
        self._submit_pause(checker, now + self._rng.uniform(6, 72) * HOUR, now)

    def _submit_pause(self, checker, until, now):
        checker.paused_until = until
        checker.ignore_alarms_until(until + RECOVERY_SECONDS)
        request = PauseRequest(zone=checker.zone.settings.name, until=until)
        self._farm.call(now, self._farm.replay.submit_request, ZONE_REQUEST, request)

    def _water_manually(self, now):
        checker = self._rng.choice(list(self._farm.checkers.values()))
        zone = checker.zone
        seconds = self._rng.uniform(5, 15) / zone.settings.to_mm(1)
        checker.manual_runs.append((now, seconds))
        if zone.has_fault("valve_dead"):  # the probe responds, which renews the allowance
            checker.check_episode(now)
        zone.add_water(zone.settings.to_mm(seconds), now)
        request = WateredRequest(zone=zone.settings.name, time=now, seconds=seconds)
        self._farm.call(now, self._farm.replay.submit_request, ZONE_REQUEST, request)

    def _get_stored_config(self):
        state, models = str(self._farm.replay.state_directory), str(self._directory / "models")
        return replace(
            self._farm.config,
            gateway=replace(self._farm.config.gateway, state=state, models=models),
        )

    def _back_up(self, now):
        self._stop_daemon(now, 5)
        create_backup(self._get_stored_config(), None, self._directory / "backup.zip")
        restore = self._rng.choice([self._restore_in_place, self._restore_on_new_card])
        self._farm.schedule(now + self._rng.uniform(0.1, 3) * DAY, self._run_when_up, restore)

    def _restore_in_place(self, now):
        self._stop_daemon(now, 300)
        self._restore_backup(now)

    def _restore_on_new_card(self, now):
        self._stop_daemon(now, 300)
        shutil.rmtree(self._farm.replay.state_directory)
        self._restore_backup(now)
        for checker in self._farm.checkers.values():
            checker.hold_until = now + 300 + DAY
            if checker.zone.fault is not None:  # the record of its cost was on the old card
                checker.check_episode(now)
            if checker.paused_until > now:  # `restore` tells the technician to repeat it
                self._submit_pause(checker, checker.paused_until, now)

    def _restore_backup(self, now):
        self._ignore_alarms_until(now + RECOVERY_SECONDS)
        paths = self._directory / "backup.zip", self._directory / "gateway.toml"
        restore_backup(*paths, lambda _: self._get_stored_config(), reconcile_restored_ledgers)

    def _corrupt_database(self, now):
        """Flip a bit in one zone's ledger while the daemon is stopped."""
        self._stop_daemon(now, 5)
        checker = self._rng.choice(list(self._farm.checkers.values()))
        path = self._farm.replay.state_directory / "fieldcast.db"
        condition, name = "WHERE kind = 'ledger' AND key = ?", checker.zone.settings.name
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            rows = database.execute(f"SELECT value FROM records {condition}", (name,)).fetchall()
            for (value,) in rows:
                corrupt_value = bytes([value[0] ^ 1]) + value[1:]
                database.execute(f"UPDATE records SET value = ? {condition}", (corrupt_value, name))
        if rows:
            if checker.zone.fault is not None:  # the record of its cost was in the ledger
                checker.check_episode(now)
            self._ignore_alarms_until(now + RECOVERY_SECONDS)
            for other in self._farm.checkers.values():
                other.hold_until = now + HOUR + DAY
            self._farm.schedule(now + 300, self._check_gateway_problem, "corrupt database")
            self._farm.schedule(now + 2 * DAY, self._clean_up_after_corruption, checker)

    def _clean_up_after_corruption(self, checker, now):
        for path in self._farm.replay.state_directory.glob("damaged-*"):
            path.unlink()
        self._resume_zone(checker, now)  # a lost pause lasts until it is resumed

    def _check_gateway_problem(self, event, now):
        self._farm.advance_to(now)
        if self._farm.is_gateway_up(now) and not self._farm.gateway_problem_codes:
            self._farm.result.add_violation("deadline", "gateway", now, f"{event} is not reported")

    def _ignore_alarms_until(self, time):
        for checker in self._farm.checkers.values():
            checker.ignore_alarms_until(time)
