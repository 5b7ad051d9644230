"""Configuration, readings and message filters for tests that run the daemon through `Replay`."""

import json
from datetime import datetime

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.daemon.replay import Replay

HOUR = 3600
START_TIME = datetime.fromisoformat("2027-05-01T10:00:00Z").timestamp()
HEALTH_TOPIC = "fieldcast/_gateway/main/health"
AVAILABILITY_TOPIC = "fieldcast/_gateway/main/availability"
MOISTURE_TOPIC = "fieldcast/north/moisture"
ADVICE_TOPIC = "fieldcast/orchard/advice"

SITE_CONFIG = """
[site]
latitude = 50.5
longitude = 8.6
"""
ZONE_CONFIG = f"""{SITE_CONFIG}
[zones.orchard]
probes = [{{ station = "north", depth_cm = 20 }}]
field_capacity = 0.32
refill_point = 0.22
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""


def start_replay(config_text=SITE_CONFIG, **options):
    """Return a `Replay` at START_TIME whose startup messages have been consumed."""
    replay = Replay(parse_config(config_text), START_TIME, **options)
    replay.advance_to(START_TIME)
    return replay


def send_reading(replay, time, station="north", *, has_timestamp=True, qos=1, **values):
    """Deliver a native reading at `time`, and return the published messages."""
    fields = {"time": format_timestamp(time), **values} if has_timestamp else values
    return replay.deliver(
        time, f"fieldcast/{station}/reading", json.dumps(fields).encode(), qos=qos
    )


def get_payloads(messages, topic):
    """Return the decoded JSON payloads of the messages on `topic`."""
    return [json.loads(message.payload) for message in messages if message.topic == topic]


def get_times(messages, topic):
    """Return the publication times of the messages on `topic`, in seconds after START_TIME."""
    return [message.time - START_TIME for message in messages if message.topic == topic]


def get_stored_readings(replay, station="north"):
    """Return the station's raw readings as (seconds after START_TIME, {key: value})."""
    history = replay.daemon.state.history.stations.get(station)
    return [
        (reading.time - START_TIME, {key.key: value for key, value in reading.values.items()})
        for reading in (history.iter_readings() if history else ())
    ]


def get_problem_keys(replay):
    """Advance 5 s, and return the "<subject>/<code>" of each problem that readers see."""
    replay.advance_to(replay.time + 5)
    problems = replay.daemon.state.health.get_problems(replay.time, daemon_running=True)
    return {f"{problem.subject}/{problem.code}" for problem in problems}
