"""Runs the daemon on a simulated clock and an in-memory broker."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable
from math import inf
from pathlib import Path
from typing import Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.daemon.loop import Daemon
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.mqtt.memory import MemoryTransport
from fieldcast_edge.storage.request_spool import RequestType, enqueue_request

T = TypeVar("T")

MAX_TICK_INTERVAL_SECONDS = 3600.0


class PublishedMessage(Struct, frozen=True, kw_only=True):
    """A message that the gateway published at the simulation's `time`, in Unix seconds."""

    time: float
    topic: str
    payload: bytes
    retained: bool


class SimulatedClock:
    """A trusted `Clock` that shows the simulation's `time` plus `offset`, both in seconds."""

    def __init__(self, time: float) -> None:
        self.time, self.offset = time, 0.0

    def get_time(self) -> float:
        return self.time + self.offset

    def get_monotonic(self) -> float:
        return self.time

    def get_time_source(self) -> str:
        return "replay"


class Replay:
    """A simulated gateway, for replays, closed-loop simulations and tests.

    Times are Unix seconds, and must not decrease. Every method that acts on the gateway returns the
    messages that were published since the previous call returned, in order.

    Idle time is skipped: the daemon ticks on each call, when a timer is due, and otherwise every
    `max_tick_interval` seconds. Periodic repeats are therefore less frequent than in real time.

    Args:
        config: The configuration, or a function that loads it at each start and reload. Its state
            directory is ignored, no broker is contacted, and weather polling is disabled.
        state_directory: Defaults to a temporary directory that `close` deletes.
        open_loop: The readings are recorded, so the checks of the soil's response are disabled.

    Attributes:
        daemon: The running daemon. `restart` replaces it.
    """

    def __init__(
        self,
        config: Config | Callable[[], Config],
        start_time: float,
        state_directory: Path | None = None,
        *,
        open_loop: bool = False,
        max_tick_interval: float = MAX_TICK_INTERVAL_SECONDS,
    ) -> None:
        self._config, self._open_loop = config, open_loop
        self._max_tick_interval = max_tick_interval
        self._clock = SimulatedClock(start_time)
        self._transport = MemoryTransport(self._clock.get_time, self._record_message)
        self._published: list[PublishedMessage] = []
        self._is_running, self._is_durable = False, state_directory is not None
        self._restart_time = self._reconnect_time = inf
        self._last_tick_time, self._instance_numbers = start_time, itertools.count(1)
        with contextlib.ExitStack() as stack:
            if state_directory is None:
                temporary_directory = tempfile.TemporaryDirectory(prefix="fieldcast-replay-")
                state_directory = Path(stack.enter_context(temporary_directory))
            self.state_directory = state_directory.absolute()
            self._start_daemon()
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def time(self) -> float:
        """The simulation's current time. The gateway's clock differs after `jump_clock`."""
        return self._clock.time

    def advance_to(self, time: float) -> list[PublishedMessage]:
        """Advance to `time`, firing the timers that are due in order.

        Raises:
            FieldcastError: `time` is earlier than the current time.
        """
        self._run_timers_before(time)
        return self._run_step()

    def deliver(
        self,
        time: float,
        topic: str,
        payload: bytes,
        *,
        retained: bool = False,
        qos: int = 1,
        broker: str | None = None,
    ) -> list[PublishedMessage]:
        """Advance to `time`, and publish a message to the gateway.

        While the gateway is stopped or disconnected, QoS 1 is queued and QoS 0 is dropped.

        Args:
            broker: A name from `[brokers]`. None delivers on each broker that has a subscription.
        """
        self._run_timers_before(time)
        self._transport.deliver(topic, payload, retain=retained, qos=qos, broker=broker)
        return self._run_step()

    def deliver_batch(
        self, time: float, messages: Iterable[tuple[str, bytes]]
    ) -> list[PublishedMessage]:
        """Advance to `time`, and publish (topic, payload) pairs to the gateway as one burst."""
        self._run_timers_before(time)
        for topic, payload in messages:
            self._transport.deliver(topic, payload)
        return self._run_step()

    def submit_request(self, request_type: RequestType[T], request: T) -> list[PublishedMessage]:
        """Spool a request, as commands such as `pause`, `mark` and `import` do."""
        enqueue_request(self.state_directory, request_type, request)
        return self._run_step()

    def reload(self, config: Config | None = None) -> list[PublishedMessage]:
        """Reload the configuration, after replacing it with `config` if that is given."""
        if config is not None:
            self._config = config
        if self._is_running:
            self.daemon.reload()
        return self._run_step()

    def restart(self, downtime_seconds: float = 0, *, kill: bool = False) -> list[PublishedMessage]:
        """Stop the daemon, and start a new one after `downtime_seconds`.

        Args:
            kill: Stop without committing or disconnecting, as SIGKILL does.
        """
        self._stop_daemon(kill)
        self._restart_time = self.time + downtime_seconds
        return self._run_step()

    def disconnect_broker(self, seconds: float) -> list[PublishedMessage]:
        """Make the brokers unreachable for the next `seconds`. They keep the gateway's sessions."""
        self._transport.set_available(False)
        self._reconnect_time = self.time + seconds
        return self._run_step()

    def jump_clock(self, seconds: float) -> list[PublishedMessage]:
        """Step the gateway's clock by `seconds`, which may be negative. The offset persists."""
        self._clock.offset += seconds
        return self._run_step()

    def close(self) -> None:
        """Stop the daemon cleanly, and delete the state directory if it is temporary."""
        with self._resources:
            self._stop_daemon(kill=False)

    def _read_config(self) -> Config:
        config = self._config if isinstance(self._config, Config) else self._config()
        return replace(
            config,
            gateway=replace(config.gateway, state=str(self.state_directory)),
            weather=replace(config.weather, poll=False),
        )

    def _record_message(self, topic: str, payload: bytes, retained: bool) -> None:
        message = PublishedMessage(time=self.time, topic=topic, payload=payload, retained=retained)
        self._published.append(message)

    def _start_daemon(self) -> None:
        self.daemon = Daemon(
            self._read_config,
            clock=self._clock,
            transport=self._transport,
            open_loop=self._open_loop,
            durable=self._is_durable,
            instance_id=f"replay-{next(self._instance_numbers)}",
        )
        self._is_running, self._restart_time = True, inf
        self.daemon.start()
        self._process_events(tick=True)  # connects and subscribes before the first message

    def _stop_daemon(self, kill: bool) -> None:
        if not self._is_running:
            return
        self._is_running = False
        if kill:
            self._transport.abort_connections()
            self.daemon.abort()
        else:
            self.daemon.shut_down()

    def _run_timers_before(self, time: float) -> None:
        """Fire the timers that are due strictly before `time`, then set the clock to it."""
        clock = self._clock
        if time < clock.time:
            raise FieldcastError(
                f"time={format_timestamp(time)} is earlier than the previous time, "
                f"{format_timestamp(clock.time)}. Sort the input, or use a clock_jump event."
            )
        while clock.time < time:
            tick_time, deadline = min(self._restart_time, self._reconnect_time), inf
            if self._is_running:
                # Rounding in the subtraction must not schedule a tick for the current time.
                due_time = max(self.daemon.get_next_tick_time() - clock.offset, clock.time + 1e-3)
                idle_tick_time = self._last_tick_time + self._max_tick_interval
                tick_time = min(tick_time, due_time, idle_tick_time)
                deadline = self.daemon.get_next_deadline()
            clock.time = min(time, tick_time, deadline)
            if clock.time < time:
                self._run_current_time(tick=clock.time == tick_time)

    def _run_step(self) -> list[PublishedMessage]:
        self._run_current_time(tick=True)
        published, self._published = self._published, []
        return published

    def _run_current_time(self, tick: bool) -> None:
        if self._reconnect_time <= self.time:
            self._reconnect_time = inf
            self._transport.set_available(True)
        if self._restart_time <= self.time:
            self._start_daemon()
        elif self._is_running:
            self._process_events(tick)

    def _process_events(self, tick: bool) -> None:
        """Run the daemon's loop without advancing the clock, until it has no more work."""
        daemon, transport = self.daemon, self._transport
        while True:
            tick |= daemon.process_events(timeout=0)
            daemon.wait_until_idle()
            if transport.has_pending_events:
                continue
            if tick:
                self._last_tick_time, tick = self.time, False
                daemon.tick()
            elif daemon.get_next_deadline() > self.time:
                return
