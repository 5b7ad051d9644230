"""The daemon's event loop: receive, store, acknowledge, then forecast in batches."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.util.clock import Clock, SystemClock
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.daemon.brokers import BrokerPool
from fieldcast_edge.daemon.committer import Checkpoint, Committer, read_checkpoints
from fieldcast_edge.daemon.config_watcher import ConfigWatcher
from fieldcast_edge.daemon.deleted_stations import clear_deleted_stations
from fieldcast_edge.daemon.health_reporter import HealthReporter
from fieldcast_edge.daemon.interval_timer import IntervalTimer
from fieldcast_edge.daemon.message_handler import MessageHandler
from fieldcast_edge.daemon.message_log import MessageLog
from fieldcast_edge.daemon.peer_monitor import PeerMonitor
from fieldcast_edge.daemon.periodic_tasks import PeriodicTasks
from fieldcast_edge.daemon.publisher import Publisher
from fieldcast_edge.daemon.reading_writer import ReadingWriter
from fieldcast_edge.daemon.request_processor import RequestProcessor
from fieldcast_edge.daemon.safety_monitor import SafetyMonitor
from fieldcast_edge.daemon.service_host import SERVICE_REPORTER_PREFIX, DaemonHost
from fieldcast_edge.daemon.station_monitor import StationMonitor
from fieldcast_edge.daemon.systemd import notify_systemd
from fieldcast_edge.daemon.undated_buffer import UndatedBuffer
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.model_registry import ModelRegistry
from fieldcast_edge.gateway.problem_registry import ProblemRegistry
from fieldcast_edge.gateway.requests import create_request_handlers, list_deleted_stations
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.mqtt.connection import NetworkTransport
from fieldcast_edge.mqtt.transport import Connection, Transport
from fieldcast_edge.sources.router import MessageRouter
from fieldcast_edge.storage.database import DatabaseCorruptError
from fieldcast_edge.storage.lock import StateLock

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
SHUTDOWN_TIMEOUT_SECONDS = 5.0  # for publishing the pending forecasts
HEALTH_CHECK_SECONDS = 3.0
_CLOCK_CHECK_SECONDS = 2.0
_DEVICE_CHECK_SECONDS = 60.0
_PROBLEM_CONFIRMATION_SECONDS = 10.0  # for services to report again after a start or reload


class Daemon:
    """The gateway daemon. `run` drives it in real time, and `Replay` in simulated time.

    Args:
        read_config: Called now, on `reload`, and when the file `watched` changes.
        clock: Defaults to the system clock.
        transport: Defaults to MQTT over the network. The daemon closes it.
        open_loop: The readings are recorded, and so cannot respond to advice.
        durable: If False, commits are not synced to disk.
        instance_id: Identifies this process in its health messages. Defaults to a random string.

    Raises:
        FieldcastError: The configuration is invalid, or another daemon holds the state directory.
    """

    def __init__(
        self,
        read_config: Callable[[], Config],
        watched: Path | None = None,
        *,
        clock: Clock | None = None,
        transport: Transport | None = None,
        open_loop: bool = False,
        durable: bool = True,
        instance_id: str | None = None,
    ) -> None:
        self._read_config, self._open_loop = read_config, open_loop
        self._clock = clock or SystemClock()
        self._clock_timer, self._clock_offset = IntervalTimer(_CLOCK_CHECK_SECONDS), inf
        self._health_timer, self._reported_problem_revision = IntervalTimer(HEALTH_CHECK_SECONDS), 0
        self._stop_requested = self._reload_requested = self._had_conflict = False
        self._may_have_deleted_stations = self._was_catching_up = True
        self._config_watcher = ConfigWatcher(watched)
        config = read_config()
        with contextlib.ExitStack() as stack:
            self._transport = transport or NetworkTransport()
            stack.callback(self._transport.close)
            stack.callback(StateLock(Path(config.gateway.state)).release)
            instance_id = instance_id or os.urandom(6).hex()
            try:
                stack.push(self._open_state(config, durable, instance_id))
            except DatabaseCorruptError:  # the file has been quarantined, and a new one created
                stack.push(self._open_state(config, durable, instance_id))
            self._resources = stack.pop_all()

    def run(self) -> None:
        """Run until `stop` is called. Then publish the pending forecasts, commit and close."""
        with self._resources:
            self.start()
            next_tick_time = -inf
            while not self._stop_requested:
                deadline = min(next_tick_time, self.get_next_deadline())
                is_woken = self.process_events(deadline - self._clock.get_monotonic())
                if is_woken or self._clock.get_monotonic() >= next_tick_time:
                    next_tick_time = self._clock.get_monotonic() + TICK_SECONDS
                    self.tick()
            self.shut_down()

    def stop(self) -> None:
        """Make `run` return. Safe to call from a signal handler or another thread."""
        self._stop_requested = True
        self._transport.wake()

    def reload(self) -> None:
        """Reload the configuration soon. Safe to call from a signal handler or another thread."""
        self._reload_requested = True
        self._transport.wake()

    # The steps of `run`. Replay calls them directly.

    def start(self) -> None:
        """Resume from the stored state, and report readiness."""
        now, stations = self._clock.get_time(), self.state.history.stations
        self._update_clock_monitor(now, self._clock.get_monotonic())
        with _log_exceptions("resume from the stored state"):
            deleted_stations = {name for _, name in list_deleted_stations(self.state.records)}
            self._message_handler.recover_logged_messages(deleted_stations)
        model_ids = ", ".join(self.state.models.get_model_ids().values())
        log.info("%d stations known; models: %s", len(stations), model_ids)
        notify_systemd("READY=1")

    def get_next_deadline(self) -> float:
        """Return the monotonic time at which `process_events` next has a commit or forecast due."""
        return min(self._committer.deadline, self._publisher.get_next_due_time())

    def get_next_tick_time(self) -> float:
        """Return the next Unix time at which `tick` may publish something other than a repeat."""
        now = self._clock.get_time()
        has_unreported_problems = self._problems.revision != self._reported_problem_revision
        if self._safety.is_catching_up() or has_unreported_problems:
            return now + TICK_SECONDS
        due_times = [service.get_next_due_time(now) for service in self._host.services]
        due_time = min(*due_times, self._publisher.get_next_expiry_time() + TICK_SECONDS)
        return due_time if due_time > now else now + TICK_SECONDS

    def process_events(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for messages, handle them, then commit and publish if due.

        Returns:
            True if a tick was requested, by a service or by `stop` or `reload`.
        """
        brokers, committer = self._brokers, self._committer
        connections = list(brokers.connections.values())
        is_woken = self._transport.poll(connections, timeout)
        now, monotonic = self._clock.get_time(), self._clock.get_monotonic()
        message_count = internal_only_count = 0
        self._update_clock_monitor(now, monotonic)
        for connection in connections:
            messages, backlog = connection.pop_messages(), brokers.backlogs[connection.name]
            if backlog.update(connection, bool(messages), now, monotonic):
                committer.commit()
            if not messages:
                continue
            is_urgent, internal_count = self._message_handler.handle_messages(
                connection.name, messages, backlog, now, monotonic
            )
            message_count += len(messages) - internal_count
            if internal_count == len(messages):
                internal_only_count += internal_count
            else:
                is_urgent = is_urgent or backlog.is_active
                committer.add_unacknowledged(len(messages), monotonic, is_urgent)
        if internal_only_count:
            committer.acknowledge_if_idle(internal_only_count, monotonic)
        self._health_reporter.count_messages(message_count)
        main = brokers.main
        if main.online and main.connection_count != self._announced_connection_count:
            self._on_broker_connected(now, monotonic)
        is_catching_up = self._safety.is_catching_up()
        if self._was_catching_up and not is_catching_up:
            with _log_exceptions("check the stations"):
                self._station_monitor.check_all_stations(now)
            self._host.dispatch(lambda service: service.on_caught_up(now))
        self._was_catching_up = is_catching_up
        # In a burst, acknowledge first, so that the broker sends more while the models run.
        if message_count > 1 and committer.deadline <= monotonic:
            committer.commit_and_acknowledge()
        if self._publisher.get_next_due_time() <= monotonic:
            self._publish_forecasts(now, monotonic)
        if committer.deadline <= monotonic:
            committer.commit_and_acknowledge()
        return is_woken

    def tick(self) -> None:
        """Reload the configuration if needed, and run the periodic tasks and the services."""
        now, monotonic = self._clock.get_time(), self._clock.get_monotonic()
        if self._reload_requested or self._config_watcher.poll():
            self._reload_config()
        has_irrigation = False
        with _log_exceptions("run the periodic tasks"):
            had_requests = self._periodic_tasks.run_due_tasks(now, monotonic)
            if had_requests or self._may_have_deleted_stations:
                self._clear_deleted_stations(now)
            has_irrigation = self._message_handler.flush_undated_buffer(now, monotonic)
            self._publisher.refresh_expired_forecasts(now)
            self._station_monitor.on_tick(now, monotonic)
        if self._had_conflict != bool(self._peers.get_conflict(monotonic)):
            self._had_conflict = not self._had_conflict
            self._host.dispatch(lambda service: service.on_caught_up(now))
        self._host.dispatch(lambda service: service.on_tick(now))
        if self._health_timer.poll(monotonic):
            with _log_exceptions("report the health"):
                self._report_health(now, monotonic)
        if self.state.history.has_uncommitted_changes:
            self._committer.add_unacknowledged(0, monotonic, has_irrigation)

    def wait_until_idle(self) -> None:
        """Block until the services' background threads have finished their queued work."""
        for service in self._host.services:
            service.wait_until_idle()

    def shut_down(self) -> None:
        """Publish the pending forecasts, compact the journal, disconnect and close."""
        notify_systemd("STOPPING=1")
        clock, main = self._clock, self._brokers.main
        self._committer.commit_and_acknowledge()
        self._publisher.disable_throttle()
        deadline = clock.get_monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while main.online and (timeout := deadline - clock.get_monotonic()) > 0:
            if self._publisher.get_next_due_time() <= deadline:
                self._publish_forecasts(clock.get_time(), clock.get_monotonic())
            elif main.all_acknowledged:
                break
            else:
                self._transport.poll([main], timeout)
        self._close_services()
        self._health_reporter.report(clock.get_time(), clock.get_monotonic(), force=True)
        if not self._committer.commit(compact_all=True):
            log.error("the last commit failed: the readings that were only in memory are lost")
        self._brokers.close()
        self._resources.close()
        log.info("stopped")

    def abort(self) -> None:
        """Release all resources without committing, as a killed process does."""
        self._close_services()
        self._resources.close()

    def _open_state(self, config: Config, durable: bool, instance_id: str) -> contextlib.ExitStack:
        """Open the state and create all components. Return the stack that closes them."""
        with contextlib.ExitStack() as stack:
            self.state = GatewayState(
                config, writer=True, durable=durable, get_monotonic=self._clock.get_monotonic
            )
            stack.callback(self.state.close)
            self.state.models.refresh()
            checkpoints = read_checkpoints(self.state.history) or [Checkpoint()]
            sequence_number = checkpoints[-1].message_log_sequence_number
            self._message_log = MessageLog(Path(config.gateway.state), sequence_number)
            stack.callback(self._message_log.close)
            connections = self._create_components(checkpoints, instance_id)
            self._create_pipeline(MessageRouter(config), connections)
            return stack.pop_all()

    def _create_components(
        self, checkpoints: list[Checkpoint], instance_id: str
    ) -> dict[str, Connection]:
        """Create the parts that outlive a reload, and return the connections to activate."""
        state, settings, now = self.state, self.state.config.gateway, self._clock.get_time()
        monitor = ClockMonitor(checkpoints[-1].latest_trusted_time, checkpoints[-1].last_clock_sync)
        sessions = [checkpoint.sessions for checkpoint in checkpoints]
        brokers = BrokerPool(self._transport, state.records, sessions)
        connections = brokers.create_connections(state.config)
        self._clock_monitor, self._brokers = monitor, brokers
        self._committer = Committer(state.history, brokers, monitor, self._message_log, settings)
        self._undated_buffer = UndatedBuffer(state.records)
        self._peers = PeerMonitor(state.config, instance_id, now)
        self._problems = ProblemRegistry(state.records)
        self._safety = SafetyMonitor(
            history=state.history,
            brokers=brokers,
            peers=self._peers,
            undated_buffer=self._undated_buffer,
            clock=self._clock,
            clock_monitor=monitor,
        )
        self._station_monitor = StationMonitor(
            state.view, state.health, self._problems, self._safety.is_catching_up
        )
        self._publisher = Publisher(
            engine=state.engine,
            view=state.view,
            health=state.health,
            station_monitor=self._station_monitor,
            is_catching_up=self._safety.is_catching_up,
            clock_monitor=monitor,
            settings=settings,
            connection=connections[MAIN_BROKER],
        )
        self._health_reporter = HealthReporter(
            state=state,
            problems=self._problems,
            brokers=brokers,
            peers=self._peers,
            clock_monitor=monitor,
            start_time=now,
        )
        self._request_processor = RequestProcessor(self._clock)
        self._periodic_tasks = PeriodicTasks(
            state, self._committer, self._health_reporter, self._request_processor
        )
        return connections

    def _create_pipeline(self, router: MessageRouter, connections: dict[str, Connection]) -> None:
        """Create the parts that depend on `state.config`, and subscribe to their topics."""
        state, monitor, self._router = self.state, self._clock_monitor, router
        for warning in router.get_warnings():
            log.warning("%s", warning)
        writer = ReadingWriter(
            state.config,
            state.history,
            state.rejections,
            monitor,
            self._publisher.on_reading,
            self._station_monitor.on_battery_level,
        )
        self._host = DaemonHost(
            state=state,
            connection=connections[MAIN_BROKER],
            writer=writer,
            clock=self._clock,
            clock_monitor=monitor,
            safety=self._safety,
            problems=self._problems,
            request_processor=self._request_processor,
            commit=self._committer.commit,
            wake=self._transport.wake,
            open_loop=self._open_loop,
        )
        services, handlers = self._host.services, create_request_handlers(state)
        for service in services:
            handlers += service.get_request_handlers()
        self._request_processor.set_handlers(handlers)
        topics = state.config.gateway.topics
        self._message_handler = MessageHandler(
            router=router,
            writer=writer,
            records=state.records,
            models=state.models,
            services=services,
            peers=self._peers,
            message_log=self._message_log,
            undated_buffer=self._undated_buffer,
            clock_monitor=monitor,
            internal_prefix=f"{topics.all_gateways}/",
        )
        self._brokers.activate(connections, self._message_handler.get_topic_filters, topics.sync)
        self._router_timer = IntervalTimer(_DEVICE_CHECK_SECONDS)
        self._announced_connection_count, self._was_catching_up = 0, True
        self._publisher.republish_stations(state.history.stations)
        self._confirmation_deadline = self._clock.get_monotonic() + _PROBLEM_CONFIRMATION_SECONDS

    def _reload_config(self) -> None:
        self._reload_requested = False
        active, models = self.state.config.gateway, self.state.models
        try:
            config = self._read_config()
            settings = config.gateway
            if settings.state != active.state:
                raise FieldcastError("gateway.state: changing the state directory needs a restart.")
            router, connections = MessageRouter(config), self._brokers.create_connections(config)
            if (settings.models, settings.runtime) != (active.models, active.runtime):
                models = ModelRegistry(Path(settings.models), settings.runtime)
                models.refresh()
        except FieldcastError as error:
            config_error = f"the last good configuration is still in use: {error}"
            self._health_reporter.set_config_error(config_error)
            log.error("%s", config_error)
            return
        self._health_reporter.set_config_error(None)
        self._committer.commit_and_acknowledge()
        self._close_services()
        self.state.reconfigure(config, models)
        self._committer.reconfigure(settings)
        self._publisher.reconfigure(settings, connections[MAIN_BROKER])
        self._peers.reconfigure(config)
        router.inherit_state(self._router)
        self._problems.mark_provisional(SERVICE_REPORTER_PREFIX)
        self._create_pipeline(router, connections)
        now, monotonic = self._clock.get_time(), self._clock.get_monotonic()
        self._brokers.backlogs[MAIN_BROKER].synchronize(now, monotonic)
        log.info("configuration reloaded")

    def _update_clock_monitor(self, now: float, monotonic: float) -> None:
        """Check the clock periodically, and immediately after a jump, before a message is dated."""
        if not (self._clock_timer.poll(monotonic) or abs(now - monotonic - self._clock_offset) > 1):
            return
        self._clock_offset, monitor = now - monotonic, self._clock_monitor
        previous_reason, time_source = monitor.untrusted_reason, self._clock.get_time_source()
        if time_source is None and self.state.config.site.trust_clock:
            time_source = "trust_clock"
        monitor.update(now, monotonic, time_source)
        if monitor.untrusted_reason != previous_reason:
            log.warning("%s", monitor.untrusted_reason or "the clock is trusted again")

    def _on_broker_connected(self, now: float, monotonic: float) -> None:
        main = self._brokers.main
        if self._announced_connection_count and not main.session_present:
            # A broker that has lost the session has lost the retained messages too.
            self._publisher.republish_stations(self.state.history.stations)
        self._announced_connection_count = main.connection_count
        self._peers.on_connect()
        self._health_reporter.report(now, monotonic, force=True)
        self._publish_availability()
        self._host.dispatch(lambda service: service.on_connect(now))

    def _clear_deleted_stations(self, now: float) -> None:
        def on_deleted(name: str) -> None:
            self._publisher.on_station_deleted(name)
            self._station_monitor.on_station_deleted(name, now)
            self._host.dispatch(lambda service: service.on_station_deleted(name, now))
            self._publisher.request_refresh(name)  # it may have sent a reading since

        records, topics = self.state.records, self.state.config.gateway.topics
        is_done = clear_deleted_stations(records, self._brokers.main, topics, on_deleted)
        self._may_have_deleted_stations = not is_done

    def _publish_availability(self) -> None:
        topic = self.state.config.gateway.topics.availability
        self._brokers.main.publish(topic, b"online", retain=True)

    def _report_health(self, now: float, monotonic: float) -> None:
        if self._safety.is_catching_up():
            self._confirmation_deadline = monotonic + _PROBLEM_CONFIRMATION_SECONDS
        elif (
            monotonic >= self._confirmation_deadline and not self._publisher.has_refresh_requests()
        ):
            self._problems.drop_provisional(now)
        if self._peers.pop_announcement_request():
            self._publish_availability()
        if self._router_timer.poll(monotonic):
            self._problems.report("router", self._router.get_problems(now), now)
        self._health_reporter.report(now, monotonic)
        if self._problems.revision != self._reported_problem_revision:
            self._reported_problem_revision = self._problems.revision
            self._host.dispatch(lambda service: service.on_problems_changed(now))

    def _publish_forecasts(self, now: float, monotonic: float) -> None:
        try:
            forecasts = self._publisher.publish_due_forecasts(now, monotonic)
        except Exception:  # an unattended gateway must keep running
            log.exception("could not publish forecasts")
        else:
            self._host.dispatch(lambda service: service.on_publish(forecasts, now))

    def _close_services(self) -> None:
        self._host.dispatch(lambda service: service.close())


@contextlib.contextmanager
def _log_exceptions(task_description: str) -> Iterator[None]:
    """Log and suppress any exception, because an unattended gateway must keep running."""
    try:
        yield
    except Exception:
        log.exception("could not %s", task_description)
