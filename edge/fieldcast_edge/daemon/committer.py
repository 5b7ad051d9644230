"""Group commit: messages are acknowledged together, after their readings are synced to disk."""

from math import inf

from msgspec import Struct, msgpack

from fieldcast_edge.config.schema import GatewayConfig
from fieldcast_edge.core.util.clock_monitor import ClockMonitor, ClockSync
from fieldcast_edge.daemon.backlog import SessionCheckpoint
from fieldcast_edge.daemon.brokers import BrokerPool
from fieldcast_edge.daemon.message_log import MessageLog
from fieldcast_edge.storage.history import History


class Checkpoint(Struct, array_like=True):
    """The state that must survive a kill, written with each commit. Field order is stored."""

    latest_trusted_time: float = 0.0
    sessions: dict[str, SessionCheckpoint] = {}
    last_clock_sync: ClockSync | None = None
    message_log_sequence_number: int = 0


def read_checkpoints(history: History) -> list[Checkpoint]:
    """Return the checkpoints that the journal held at startup, oldest first."""
    return [msgpack.decode(encoded, type=Checkpoint) for encoded in history.checkpoints]


class Committer:
    """Schedules and performs commits. `deadline` is the monotonic time of the next one."""

    def __init__(
        self,
        history: History,
        brokers: BrokerPool,
        clock_monitor: ClockMonitor,
        message_log: MessageLog,
        settings: GatewayConfig,
    ) -> None:
        self._history, self._brokers, self._clock_monitor = history, brokers, clock_monitor
        self._message_log, self._settings = message_log, settings
        self._unacknowledged_count, self.deadline = 0, inf

    def reconfigure(self, settings: GatewayConfig) -> None:
        """Use the `commit_messages` and `commit_seconds` of `settings`."""
        self._settings = settings

    def add_unacknowledged(self, count: int, monotonic: float, urgent: bool = False) -> None:
        """Schedule a commit for `count` more messages; immediately if `urgent`."""
        self._unacknowledged_count += count
        # A broker stops sending at its in-flight limit (20 in Mosquitto) until it is acknowledged.
        if urgent or self._unacknowledged_count >= self._settings.commit_messages:
            self.deadline = -inf
        else:
            self.deadline = min(self.deadline, monotonic + self._settings.commit_seconds)

    def acknowledge_if_idle(self, count: int, monotonic: float) -> None:
        """Acknowledge `count` messages that changed no state, without a commit if possible."""
        if self._unacknowledged_count:
            self.add_unacknowledged(count, monotonic)
        else:
            self._acknowledge_messages()

    def commit(self, compact_all: bool = False) -> bool:
        """Write to disk without acknowledging, and return whether the write succeeded.

        This is safe in the middle of a batch of messages, where a service may call it.
        """
        backlogs = self._brokers.backlogs
        # Truncating the journal deletes the earlier checkpoints, so this one must be complete.
        all_keys = compact_all or self._history.may_truncate_journal
        checkpoint = Checkpoint(
            latest_trusted_time=self._clock_monitor.latest_trusted_time,
            sessions={
                name: backlog.create_checkpoint(all_keys=all_keys)
                for name, backlog in backlogs.items()
            },
            last_clock_sync=self._clock_monitor.last_sync,
            message_log_sequence_number=self._message_log.sequence_number,
        )
        is_committed = self._history.commit(msgpack.encode(checkpoint), compact_all)
        if is_committed:
            self._message_log.clear()
            for backlog in backlogs.values():
                backlog.mark_committed()
        return is_committed

    def commit_and_acknowledge(self) -> bool:
        """Commit, acknowledge all received messages, and return whether the write succeeded.

        Messages are acknowledged even if it failed, or a failing disk would stop the forecasts.
        """
        is_committed = self.commit()
        self._unacknowledged_count, self.deadline = 0, inf
        self._acknowledge_messages()
        return is_committed

    def _acknowledge_messages(self) -> None:
        for connection in self._brokers.connections.values():
            connection.acknowledge_messages()
            connection.flush()
