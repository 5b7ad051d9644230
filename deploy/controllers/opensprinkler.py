#!/usr/bin/env python3
"""Run OpenSprinkler stations on fieldcast's advice: one timed run for each new "water".

    OPENSPRINKLER_PASSWORD=... python opensprinkler.py http://sprinkler.local orchard=0 lawn=1

Stations count from 0. MQTT_USERNAME and MQTT_PASSWORD log in to the broker. Needs paho-mqtt.
"""

import argparse
import hashlib
import json
import logging
import os
import sqlite3
import time
from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

MAX_RUN_SECONDS = 64_800  # the firmware truncates a longer duration to 16 bits
PARALLEL_GROUP = 255
SENSOR_NUMBERS = (1, 2, 3, 4)

Json = dict[str, Any]


def get_run_seconds(advice: Json) -> int:
    """Return the duration of the advised run, or 0 if there is none or the advice has expired."""
    is_valid = datetime.fromisoformat(advice["valid_until"]).timestamp() > time.time()
    seconds = int(advice["seconds"])
    return seconds if advice["action"] == "water" and is_valid and seconds <= MAX_RUN_SECONDS else 0


def find_blocking_condition(state: Json, station: int) -> str | None:
    """Return the condition in the /ja reply `state` that forbids watering, or None.

    The firmware exempts manual runs from these conditions, so they are checked here.
    """
    settings, (board, bit) = state["settings"], divmod(station, 8)

    def has_attribute(name: str) -> bool:
        return name in state["stations"] and bool(state["stations"][name][board] >> bit & 1)

    conditions = {
        "the controller is disabled": not settings["en"],
        "the station is disabled": has_attribute("stn_dis"),
        "the controller is paused": settings.get("pq"),
        "a rain delay is active": settings["rd"] and not has_attribute("ignore_rain"),
        "a sensor is active": any(
            settings.get(f"sn{number}") and not has_attribute(f"ignore_sn{number}")
            for number in SENSOR_NUMBERS
        ),
    }
    return next((reason for reason, is_active in conditions.items() if is_active), None)


def is_busy(state: Json, station: int) -> bool:
    """Return whether a run would be queued, and so start after its advice has expired."""
    # Each entry is [program, remaining seconds, start time] and, from firmware 2.2.0, the group.
    entries = state["settings"]["ps"]
    group = entries[station][3:]
    return any(
        entry[0] and (index == station or entry[3:] == group != [PARALLEL_GROUP])
        for index, entry in enumerate(entries)
    )


class Controller:
    """An OpenSprinkler, and the ids of the advice that has started a run on it."""

    def __init__(self, url: str, password: str, ids_path: Path) -> None:
        self._url = url.rstrip("/")
        self._password_hash = hashlib.md5(password.encode()).hexdigest()
        self._run_end_times: dict[int, float] = {}
        self._database = sqlite3.connect(ids_path)
        self._database.execute("CREATE TABLE IF NOT EXISTS done (id TEXT PRIMARY KEY NOT NULL)")

    def apply_advice(self, advice: Json, station: int) -> str | None:
        """Start the advised run, or stop a run that is now blocked. Return a line for the log.

        The id of a blocked run is not stored, so a repeat of its advice can still start it.
        """
        is_new = get_run_seconds(advice) > 0 and not self._has_started(advice["id"])
        is_running = time.monotonic() < self._run_end_times.get(station, 0)
        if not (is_new or is_running):
            return None
        state = self._request("ja")
        reason = find_blocking_condition(state, station)
        if reason and is_running:
            del self._run_end_times[station]
            self._request("cm", sid=station, en=0)
            return f"stopped: {reason}"
        if not is_new:
            return None
        if reason or is_busy(state, station):
            return f"not started: {reason or 'the controller is busy'}"
        if not (seconds := get_run_seconds(advice)):
            return "not started: the advice expired"
        # The id is on disk before the valve opens, so a crash can skip a run but never repeat one.
        # A failed request is not retried either, as the valve may have opened.
        with self._database:
            self._database.execute("INSERT INTO done VALUES (?)", (advice["id"],))
        self._run_end_times[station] = time.monotonic() + seconds
        self._request("cm", sid=station, en=1, t=seconds)
        return f"running for {seconds} s"

    def _has_started(self, advice_id: str) -> bool:
        query = "SELECT 1 FROM done WHERE id = ?"
        return self._database.execute(query, (advice_id,)).fetchone() is not None

    def _request(self, command: str, **parameters: int) -> Json:
        query = urlencode({"pw": self._password_hash, **parameters})
        with urlopen(f"{self._url}/{command}?{query}", timeout=10) as response:
            reply: Json = json.load(response)
        # For a wrong password, /ja returns only the firmware version.
        if reply.get("result") != 1 and "settings" not in reply:
            raise OSError(f"/{command} returned {reply} (result 2, or only fwv: a wrong password)")
        return reply


def parse_zone_mapping(text: str) -> tuple[str, int]:
    """Parse ZONE=STATION."""
    zone, station = text.rsplit("=", 1)
    return zone, int(station)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url")
    parser.add_argument("zones", nargs="+", metavar="ZONE=STATION", type=parse_zone_mapping)
    parser.add_argument("--host", default="localhost", help="the MQTT broker")
    parser.add_argument("--port", type=int, default=1883)
    parser.add_argument("--prefix", default="fieldcast")
    parser.add_argument("--ids", type=Path, default=Path.home() / "fieldcast-runs.db")
    args = parser.parse_args()
    if not args.url.startswith(("http://", "https://")):
        parser.error("the url must start with http:// or https://")
    if not (password := os.environ.get("OPENSPRINKLER_PASSWORD", "")):
        parser.error("set OPENSPRINKLER_PASSWORD")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    stations = {f"{args.prefix}/{zone}/advice": station for zone, station in args.zones}
    controller = Controller(args.url, password, args.ids)

    def on_connect(client: Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        logging.info("Broker: %s", reason)
        client.subscribe([(topic, 0) for topic in stations])

    def on_message(_client: Client, _data: Any, message: MQTTMessage) -> None:
        if message.retain:
            return
        try:
            advice = json.loads(message.payload)
            if outcome := controller.apply_advice(advice, stations[message.topic]):
                logging.info("%s: %s", message.topic, outcome)
        except (ValueError, TypeError, LookupError, OSError, HTTPException, sqlite3.Error) as error:
            logging.error("%s: no run: %s: %s", message.topic, type(error).__name__, error)

    client = Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(os.environ.get("MQTT_USERNAME"), os.environ.get("MQTT_PASSWORD"))
    client.on_connect, client.on_message = on_connect, on_message
    client.on_subscribe = lambda *_: logging.info("Waiting for advice")
    client.connect_async(args.host, args.port)
    client.loop_forever(retry_first_connection=True)


if __name__ == "__main__":
    main()
