"""Publishes the gateway's problems and counters on its health topic, and saves them for readers."""

from msgspec import json

from fieldcast_edge import __version__
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.daemon.brokers import BrokerPool
from fieldcast_edge.daemon.gateway_problems import find_broker_problems, find_gateway_problems
from fieldcast_edge.daemon.interval_timer import IntervalTimer
from fieldcast_edge.daemon.peer_monitor import PeerMonitor, list_served_zones
from fieldcast_edge.gateway.health import GatewayHealth
from fieldcast_edge.gateway.problem_registry import ProblemRegistry
from fieldcast_edge.gateway.state import GatewayState

PUBLISH_INTERVAL_SECONDS = 60
SAVE_INTERVAL_SECONDS = 300  # causes a commit, so it also bounds the error in a backlog's date
MAX_PUBLISHED_PROBLEMS = 100


class HealthReporter:
    """Publishes `GatewayHealth` periodically and on each change."""

    def __init__(
        self,
        *,
        state: GatewayState,
        problems: ProblemRegistry,
        brokers: BrokerPool,
        peers: PeerMonitor,
        clock_monitor: ClockMonitor,
        start_time: float,
    ) -> None:
        self._state, self._problems, self._brokers, self._peers = state, problems, brokers, peers
        self._clock_monitor, self._start_time = clock_monitor, start_time
        self._message_count = 0
        self._config_error: str | None = None
        self._publish_timer = IntervalTimer(PUBLISH_INTERVAL_SECONDS)
        self._save_timer = IntervalTimer(SAVE_INTERVAL_SECONDS)
        self._last_change_key: object = None

    def count_messages(self, count: int) -> None:
        """Add `count` to the number of messages received."""
        self._message_count += count

    def set_config_error(self, error: str | None) -> None:
        """Report a failed reload as a problem until this is called with None."""
        self._config_error = error

    def report(self, now: float, monotonic: float, *, force: bool = False) -> None:
        """Publish the health if it has changed or is due. `force` always publishes and saves."""
        state, history, main = self._state, self._state.history, self._brokers.main
        connections = self._brokers.connections.values()
        own_problems = find_gateway_problems(
            state, self._clock_monitor, self._config_error, now - self._start_time
        )
        own_problems += find_broker_problems(connections, main, self._peers, monotonic)
        self._problems.report("gateway", own_problems, now)
        model_ids, rejection_count = state.models.get_model_ids(), state.rejections.totals.total()
        change_key = self._problems.revision, model_ids, rejection_count, history.dropped_count
        is_due = self._publish_timer.poll(monotonic)
        if not (is_due or force or change_key != self._last_change_key):
            return
        self._last_change_key = change_key
        problems = self._problems.list_problems()
        published_problems = problems[:MAX_PUBLISHED_PROBLEMS]
        health = GatewayHealth(
            name=state.config.gateway.name,
            issued=format_timestamp(now),
            started=format_timestamp(self._start_time),
            status="degraded" if problems else "ok",
            problems=[problem.summary for problem in published_problems],
            clock_trusted=self._clock_monitor.is_trusted,
            disk_writable=not history.write_error,
            brokers={connection.settings.url: connection.online for connection in connections},
            models=model_ids,
            stations=len(history.stations),
            messages=self._message_count,
            rejected=dict(state.rejections.totals),
            dropped_readings=history.dropped_count,
            dropped_messages=main.dropped_count,
            problem_details=published_problems,
            problem_count=len(problems),
            version=__version__,
            instance=self._peers.instance_id,
            zones=list_served_zones(state.config),
        )
        if main.online:
            self._peers.expect_echo(monotonic)
            topic = state.config.gateway.topics.gateway_health
            main.publish(topic, json.encode(health), retain=True)
        is_save_due = self._save_timer.poll(monotonic) or force
        self._problems.save(now, update_messages=is_save_due)
        if is_save_due:
            state.health.save_health(health)
