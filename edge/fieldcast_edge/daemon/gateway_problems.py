"""Finds the problems of the gateway itself: disk, clock, configuration, models and brokers."""

from collections.abc import Iterable
from functools import partial

from fieldcast_edge.core.problems import Problem, Severity
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.clock_monitor import MAX_HOLDOVER_SECONDS, ClockMonitor
from fieldcast_edge.daemon.peer_monitor import PeerMonitor
from fieldcast_edge.daemon.reading_writer import STATION_LIMIT_CAUSE
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.mqtt.transport import Connection

HOLDOVER_WARNING_SECONDS = MAX_HOLDOVER_SECONDS - 30 * SECONDS_PER_DAY
NO_STATIONS_SECONDS = 900
_CLOCK_REMEDY = (
    "Give the gateway access to NTP or a hardware clock, or set its time and trust_clock = true."
)


def find_gateway_problems(
    state: GatewayState,
    clock_monitor: ClockMonitor,
    config_error: str | None,
    uptime_seconds: float,
) -> list[Problem]:
    """Return the problems of the disk, clock, configuration, station limit and model files."""
    history, settings, problems = state.history, state.config.gateway, []

    def add_problem(code: str, severity: Severity, message: str, remedy: str) -> None:
        problems.append(
            Problem(
                code=code,
                severity=severity,
                subject_type="gateway",
                subject=settings.name,
                message=message,
                remedy=remedy,
            )
        )

    add_error = partial(add_problem, severity="error")
    if history.write_error:
        add_error(
            "disk_unwritable",
            message=f"the disk can't be written: {history.write_error}",
            remedy="Free some space, or replace the card.",
        )
    if files := history.database.list_quarantined_files():
        message = f"a damaged database is kept as {', '.join(map(str, files))}"
        remedy = "Check the card, and move the file out of the state directory."
        add_problem("database_damaged", "warning", message, remedy)
    if clock_monitor.clock_error:
        add_error("clock_wrong", message=clock_monitor.clock_error, remedy=_CLOCK_REMEDY)
    elif clock_monitor.untrusted_reason and state.config.zones:  # only advice needs trust
        add_error("clock_untrusted", message=clock_monitor.untrusted_reason, remedy=_CLOCK_REMEDY)
    elif clock_monitor.holdover_seconds > HOLDOVER_WARNING_SECONDS and state.config.zones:
        days_left = (MAX_HOLDOVER_SECONDS - clock_monitor.holdover_seconds) // SECONDS_PER_DAY
        message = f"the clock has had no NTP for months, and advice stops in {days_left:.0f} days"
        add_problem("clock_holdover", "warning", message, _CLOCK_REMEDY)
    if config_error:
        add_error("config_invalid", message=config_error, remedy="Correct gateway.toml.")
    if not history.stations and uptime_seconds > NO_STATIONS_SECONDS:
        remedy = "Run `fieldcast-edge listen` to see what the devices publish."
        add_problem("no_stations", "warning", "no station has sent a reading", remedy)
    is_at_limit = len(history.stations) >= settings.max_stations
    if is_at_limit and state.rejections.totals[STATION_LIMIT_CAUSE]:
        add_error(
            "station_limit",
            message=f"max_stations={settings.max_stations} is reached: new stations are rejected",
            remedy="Remove stations with `fieldcast-edge delete 'PATTERN'`, or raise the limit.",
        )
    problems += (
        Problem(
            code="model_invalid",
            severity="warning",
            subject_type="model",
            subject=path.relative_to(state.models.directory).as_posix(),
            message=error,
            remedy="Replace it with `fieldcast-edge install`, or delete the file.",
        )
        for path, error in state.models.load_errors.items()
    )
    return problems


def find_broker_problems(
    connections: Iterable[Connection], main: Connection, peers: PeerMonitor, monotonic: float
) -> list[Problem]:
    """Return the problems of the broker connections, and of other daemons on the main one."""
    create_error = partial(Problem, severity="error", subject_type="broker")
    problems = [
        create_error(
            code="broker_error",
            subject=connection.settings.url,
            message=connection.error,
            remedy="Check that the broker is running, and test it with `fieldcast-edge check`.",
        )
        for connection in connections
        if connection.error
    ]
    if main.online and peers.is_echo_overdue(monotonic):
        problems.append(
            create_error(
                code="publish_denied",
                subject=main.settings.url,
                message="the broker does not deliver the gateway's messages",
                remedy="Let the gateway's user read and write all of the gateway's topics in the "
                "broker's access control list.",
            )
        )
    if conflict := peers.get_conflict(monotonic):
        problems.append(
            create_error(
                code="duplicate_gateway",
                subject=main.settings.url,
                message=conflict,
                remedy="Stop one of the daemons, or give each its own name and zones.",
            )
        )
    return problems
