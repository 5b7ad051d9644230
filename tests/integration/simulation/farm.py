"""A closed-loop simulation: zones, their sensors and a controller around the replayed daemon."""

import heapq
import itertools
import json
import random
from functools import partial

import numpy as np

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.daemon.replay import Replay
from tests.integration.simulation.invariants import (
    ZoneChecker,
)
from tests.integration.simulation.weather import LATITUDE, generate_weather
from tests.integration.simulation.zone import (
    AREA_M2,
    DAY,
    HOUR,
    METER,
    PUMP,
    SimulatedZone,
    draw_zone_settings,
)

START_TIME = 1_811_808_000  # 2027-06-01T00:00Z
PUMP_REST_SECONDS = 300
_HEALTH_TOPIC = "fieldcast/_gateway/main/health"


class Farm:
    """A discrete-event simulation. Sensors report hourly, and the controller obeys all advice.

    Args:
        has_pump: The zones share a pump, which serves one zone at a time and has a flow meter.
        probe_units: The kinds of probe to draw from: "volumetric", "index" or "tension".
        traced_zone: Print the gateway events, and each change of this zone's advice or fault.
    """

    def __init__(
        self,
        seed,
        days,
        zone_count,
        result,
        *,
        has_pump=False,
        probe_units=("volumetric", "volumetric", "index", "tension"),
        traced_zone=None,
    ):
        self.rng = rng = random.Random(seed)
        self.has_pump, self.traced_zone = has_pump, traced_zone
        self.end_time = START_TIME + days * DAY
        self.result = result
        self.checkers = {}
        for index in range(zone_count):
            settings = draw_zone_settings(rng, index, PUMP if has_pump else None, probe_units)
            zone = SimulatedZone(settings, random.Random(rng.random()))
            self.checkers[settings.name] = ZoneChecker(zone, result, settings.name == traced_zone)
        self._has_mast = rng.random() < 0.3
        self.config = parse_config(self._format_config())
        self.replay = Replay(self.config, START_TIME, max_tick_interval=HOUR)
        self._events, self._sequence = [], itertools.count()
        self.stopped_until = self.offline_until = self._pump_free_time = 0.0
        self.clock_offset = self._meter_litres = 0.0
        self._meter_time = START_TIME
        self.gateway_problem_codes = set()
        for checker in self.checkers.values():
            checker.ignore_alarms_until(START_TIME + HOUR)  # no readings yet

        weather = generate_weather(np.random.default_rng(seed), START_TIME, days)
        for index, hour_weather in enumerate(weather, start=1):
            self.schedule(START_TIME + index * HOUR, self._send_readings, hour_weather)

    def run(self):
        """Process the events in time order, waking up for the daemon's timers in between."""
        replay = self.replay
        while self._events and self._events[0][0] <= self.end_time:
            wake_time = self._get_wake_time()
            if replay.time < wake_time < self._events[0][0]:
                self._handle_messages(replay.advance_to(wake_time))
            else:
                time, _, action = heapq.heappop(self._events)
                action(time)

    def _format_config(self):
        zones = [checker.zone.settings for checker in self.checkers.values()]
        tables = [f"[site]\nlatitude = {LATITUDE}\nlongitude = 0\n[gateway]\nmin_interval = 0\n"]
        tables += [zone.to_toml() for zone in zones]
        if self._has_mast:
            tables += [f'[stations.{zone.station}]\nweather_from = "mast"\n' for zone in zones]
        valves = [
            f'{zone.valve_number} = "{zone.name}"'
            for zone in zones
            if zone.valve_number is not None
        ]
        if valves:
            mapping = ", ".join(valves)
            tables.append(f'[devices.valves]\nsource = "opensprinkler"\nzones = {{ {mapping} }}\n')
        if self.has_pump:
            rest_minutes = PUMP_REST_SECONDS // 60
            tables.append(
                f'[pumps.{PUMP}]\nmax_zones = 1\nrest_minutes = {rest_minutes}\nmeter = "{METER}"\n'
            )
        return "".join(tables)

    def schedule(self, time, action, *arguments):
        """Call `action(*arguments, time)` at `time`."""
        heapq.heappush(self._events, (time, next(self._sequence), partial(action, *arguments)))

    def _get_wake_time(self):
        """Return when the daemon may next publish on its own, so the controller reacts in time."""
        now = self.replay.time
        if now < self.stopped_until:
            return self.stopped_until
        timer_time = self.replay.daemon.get_next_tick_time() - self.clock_offset
        return min(timer_time, self.offline_until) if now < self.offline_until else timer_time

    def advance_to(self, now):
        if now > self.replay.time:
            self._handle_messages(self.replay.advance_to(now))

    def call(self, now, method, *arguments, **options):
        """Advance to `now`, and call a method of `Replay`."""
        self.advance_to(now)
        self._handle_messages(method(*arguments, **options))

    def _publish(self, messages, now):
        encoded = [(topic, json.dumps(payload).encode()) for topic, payload in messages]
        self._handle_messages(self.replay.deliver_batch(now, encoded))

    def is_gateway_up(self, now):
        return now >= max(self.stopped_until, self.offline_until)

    def _send_readings(self, weather, now):
        messages = self._read_meter(now)
        if self._has_mast:
            keys = "air_temperature", "relative_humidity", "wind_speed", "irradiance"
            reading = {"time": now} | {key: getattr(weather, key) for key in keys}
            messages.append(("fieldcast/mast/reading", reading))
        for checker in self.checkers.values():
            topic = f"fieldcast/{checker.zone.settings.station}/reading"
            messages.append((topic, checker.zone.advance_hour(weather, now)))
        self._publish(messages, now)
        if self.is_gateway_up(now):
            for checker in self.checkers.values():
                checker.check_hour(now, is_pump_busy=now < self._pump_free_time + HOUR)

    def _read_meter(self, now):
        if not self.has_pump:
            return []
        for checker in self.checkers.values():
            self._meter_litres += checker.zone.get_applied_mm(self._meter_time, now) * AREA_M2
        self._meter_time = now
        if any(checker.zone.has_fault("meter_silent") for checker in self.checkers.values()):
            return []
        reading = {"time": now, "flow_counter": round(self._meter_litres)}
        return [(f"fieldcast/{METER}/reading", reading)]

    def _handle_messages(self, messages):
        for message in messages:
            if message.topic.endswith("/advice"):
                advice = json.loads(message.payload)
                checker = self.checkers[advice["zone"]]
                if checker.check_advice(advice, message.time):
                    self._start_run(checker.zone, advice["seconds"], self.replay.time)
            elif message.topic == _HEALTH_TOPIC:
                problems = json.loads(message.payload)["problem_details"]
                self.gateway_problem_codes = {
                    problem["code"] for problem in problems if problem["subject_type"] == "gateway"
                }
                for checker in self.checkers.values():
                    checker.update_problems(problems, message.time)

    def _start_run(self, zone, seconds, now):
        if self.has_pump:
            if now < self._pump_free_time - 1:
                detail = f"{zone.settings.name} starts {self._pump_free_time - now:.0f} s early"
                self.result.add_violation("pump", PUMP, now, detail)
            self._pump_free_time = now + seconds + PUMP_REST_SECONDS
        if not zone.has_fault("valve_dead"):
            zone.valve_periods.append((now, now + seconds))
        if zone.settings.valve_number is not None or self.has_pump:
            self.schedule(now, self._report_valve, zone, 1, seconds)
            self.schedule(now + seconds, self._report_valve, zone, 0, seconds)

    def _report_valve(self, zone, state, seconds, now):
        messages = self._read_meter(now)
        number = zone.settings.valve_number
        if number is not None and not zone.has_fault("valve_reports_lost"):
            messages.append(
                (f"opensprinkler/station/{number}", {"state": state, "duration": seconds})
            )
        self._publish(messages, now)
