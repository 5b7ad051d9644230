"""The example zone, and a driver that runs zones in the real daemon through `Replay`."""

import json
from contextlib import ExitStack, contextmanager
from datetime import datetime
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import config_file
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.gateway.forecast_engine import ForecastEngine
from fieldcast_edge.gateway.model_runner import ModelRunner
from fieldcast_edge.services.advice.requests import ZONE_REQUEST
from fieldcast_edge.storage.database import Database, DatabaseError

# There are 40 mm between its thresholds: 0.01 m3/m3 is 4 mm, and 1 mm takes 360 s.
ORCHARD = """
[zones.orchard]
probes = [{ station = "north", depth_cm = 20 }]
field_capacity = 0.32
refill_point = 0.22
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""
VALVE = '[devices.controller]\nsource = "opensprinkler"\nzones = { 2 = "orchard" }\n'
VALVE_TOPIC = "opensprinkler/station/2"
SITE = "[site]\nlatitude = 45\nlongitude = 0\n"
HOUR, DAY = 3600, 86_400


def parse_time(text):
    return datetime.fromisoformat(text).timestamp()


START = parse_time("2027-07-01T10:00:00Z")


class ZoneReplay:
    """Sends messages to a replayed gateway at the time `now`, and collects its output.

    Args:
        drying: The hourly decline of (p10, p50). It replaces the moisture model's output and the
            forecast's sensor status, so that expected values can be calculated by hand. None keeps
            the real model and sensor checks.

    Attributes:
        now: The time of the next action. Timers that are due before it fire first.
        statuses: A forecast status for each station, in place of "ok".
        is_disk_writable: If False, every database write fails.
        messages: Everything published so far.
    """

    def __init__(self, config=ORCHARD, now=START, drying=(0.0, 0.0), **replay_options):
        self.now, self.drying = now, drying
        self.statuses, self.is_disk_writable, self.messages = {}, True, []
        self._advice = []
        with self._apply_patches():
            self.replay = Replay(parse_config(config), now, **replay_options)

    def close(self):
        with self._apply_patches():
            self.replay.close()

    @property
    def records(self):
        return self.replay.daemon.state.records

    @property
    def advice(self):
        """The latest advice of any zone."""
        return self.get_advice()

    def get_advice(self, zone=None):
        return next(advice for advice in reversed(self._advice) if zone in (None, advice["zone"]))

    def list_advice(self, zone=None):
        return [advice for advice in self._advice if zone in (None, advice["zone"])]

    def list_runs(self, zone=None):
        """Return the first message of each "water" id, oldest first."""
        runs = {}
        for advice in self.list_advice(zone):
            if advice["action"] == "water":
                runs.setdefault(advice["id"], advice)
        return list(runs.values())

    def get_problem_codes(self):
        """Return the codes in the latest health message."""
        self.advance(5)  # health follows a change within a few seconds
        health = next(m for m in self.messages[::-1] if m.topic.endswith("/_gateway/main/health"))
        return {problem["code"] for problem in json.loads(health.payload)["problem_details"]}

    def call(self, method, *arguments, **options):
        """Call a method of `Replay` at `now`, and return the messages that result."""
        with self._apply_patches():
            published = []
            if method not in ("deliver", "advance_to"):
                published += self.replay.advance_to(self.now)
            published += getattr(self.replay, method)(*arguments, **options)
        self.messages += published
        self._advice += [json.loads(m.payload) for m in published if m.topic.endswith("/advice")]
        return published

    def publish(self, topic, payload, **options):
        """Deliver bytes, or a value as JSON."""
        encoded = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        return self.call("deliver", self.now, topic, encoded, **options)

    def send_reading(self, moisture=None, station="north", **values):
        if moisture is not None:
            values["soil_moisture"] = float(moisture)
        self.publish(f"fieldcast/{station}/reading", {"time": self.now, **values})
        return self.advice

    def send_confirmed_reading(self, moisture, station="north"):
        """Send a reading twice, a second apart, as an abrupt fall needs confirmation."""
        self.send_reading(moisture, station)
        self.now += 1
        return self.send_reading(moisture, station)

    def send_readings(self, moisture, hours):
        """Send the same reading every 30 minutes, and advance `now` by `hours`."""
        for _ in range(2 * hours):
            self.send_reading(moisture)
            self.now += HOUR / 2

    def send_valve_report(self, is_open, seconds):
        """Report for the orchard. The configuration must include VALVE."""
        self.publish(VALVE_TOPIC, {"state": int(is_open), "duration": seconds})
        return self.advice

    def submit(self, request):
        self.call("submit_request", ZONE_REQUEST, request)
        return self.advice

    def advance(self, seconds):
        self.now += seconds
        self.call("advance_to", self.now)
        return self.advice

    def kill_and_restart(self):
        self.call("restart", kill=True)
        return self.advice

    @contextmanager
    def _apply_patches(self):
        predict = ModelRunner.predict

        def apply_linear_drying(forecast):
            decline = np.outer([*self.drying, 0], np.arange(1, MOISTURE.horizon + 1))
            return replace(
                forecast,
                bands=np.float32(forecast.latest_value - decline),
                status=self.statuses.get(forecast.station, "ok"),
                reason="injected" if forecast.station in self.statuses else "",
            )

        def predict_linear_drying(runner, requests, task, *arguments):
            results = predict(runner, requests, task, *arguments)
            for station, result in results.items() if task == MOISTURE.name else ():
                forecast = apply_linear_drying(result.native)
                results[station] = replace(result, native=forecast, published=forecast)
            return results

        with ExitStack() as stack:
            if self.drying is not None:
                stack.enter_context(patch.object(ModelRunner, "predict", predict_linear_drying))
                stack.enter_context(
                    patch.object(ForecastEngine, "predict_rain_scenario", lambda *_: None)
                )
            if not self.is_disk_writable:
                error = DatabaseError("the disk is full")
                stack.enter_context(patch.object(Database, "write_batch", side_effect=error))
            yield


def parse_config(text):
    """Parse gateway.toml, and disable the throttle so that each reading is forecast at once."""
    config = config_file.parse_config(text)
    return replace(config, gateway=replace(config.gateway, min_interval=0))


def get_decision(advice):
    return advice["action"], advice["cause"], advice["seconds"]


def get_weather(time, rain=0.0):
    """Return a reading of a clear summer day at longitude 0, with about 5 mm of ET0."""
    cycle = float(np.cos(2 * np.pi * (time % DAY - 12.5 * HOUR) / DAY))
    return {"air_temperature": 21 + 7 * cycle, "irradiance": max(900 * cycle, 0), "rain": rain}
