"""The payloads of the health topics, which `status` also shows."""

from msgspec import Struct

from fieldcast_edge.core.forecast import ForecastStatus
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.forecaster.skill_tracker import Skill


class TaskHealth(Struct, frozen=True):
    """The state of one forecast task at one station.

    `measured` is the time of the newest reading. `skill` is null until a forecast has been scored.
    """

    model: str
    measured: str
    status: ForecastStatus
    reason: str
    skill: Skill | None


class StationHealth(Struct, frozen=True):
    """The state of one station.

    `last_heard` is when its last reading was received, by the gateway's clock. `rejected` counts
    rejected input by cause, and persists across restarts. `battery` is the level as the device sent
    it, and `battery_volts` or `battery_percent` the same as a number.
    """

    station: str
    issued: str
    last_heard: str | None
    battery: str | None
    rejected: dict[str, int]
    moisture: TaskHealth | None = None
    irradiance: TaskHealth | None = None
    battery_volts: float | None = None
    battery_percent: float | None = None


class GatewayHealth(Struct, frozen=True):
    """The state of the daemon. `status` is "degraded" if there are `problems`, else "ok".

    All counts start at `started`. `rejected` is keyed by cause. `dropped_readings` were never
    written to disk. `dropped_messages` expired in the outgoing queue or were evicted from it.

    `problem_details` has the first 100 of `problem_count` problems, errors first, and `problems`
    has the same ones as strings. `instance` differs for each process, and `zones` are those that it
    advises: daemons use both to detect each other.
    """

    name: str
    issued: str
    started: str
    status: str
    problems: list[str]
    clock_trusted: bool
    disk_writable: bool
    brokers: dict[str, bool]
    models: dict[str, str]
    stations: int
    messages: int
    rejected: dict[str, int]
    dropped_readings: int
    dropped_messages: int
    problem_details: list[Problem] = []
    problem_count: int = 0
    version: str = "0.1.0"
    instance: str | None = None
    zones: list[str] = []
