"""Decides whether the gateway's state is complete and reliable enough to act on."""

from fieldcast_edge.core.util.clock import Clock
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.daemon.brokers import BrokerPool
from fieldcast_edge.daemon.peer_monitor import PeerMonitor
from fieldcast_edge.daemon.undated_buffer import UndatedBuffer
from fieldcast_edge.storage.history import History


class SafetyMonitor:
    """The source of `ServiceHost.is_catching_up` and `ServiceHost.get_system_faults`."""

    def __init__(
        self,
        *,
        history: History,
        brokers: BrokerPool,
        peers: PeerMonitor,
        undated_buffer: UndatedBuffer,
        clock: Clock,
        clock_monitor: ClockMonitor,
    ) -> None:
        self._history, self._brokers, self._peers = history, brokers, peers
        self._undated_buffer = undated_buffer
        self._clock, self._clock_monitor = clock, clock_monitor

    def is_catching_up(self) -> bool:
        """Return whether messages that could change the advice may still be waiting to be read."""
        return (
            self._brokers.is_synchronizing()
            or (self._undated_buffer.count > 0 and not self._clock_monitor.is_behind)
            or self._peers.is_conflict_suspected(self._clock.get_monotonic())
        )

    def get_system_faults(self) -> list[str]:
        """Return each reason why nothing should be acted on now, as text for users."""
        faults = []
        if self._clock_monitor.untrusted_reason:
            faults.append(self._clock_monitor.untrusted_reason)
        if self._history.write_error:
            faults.append("the disk can't be written")
        if conflict := self._peers.get_conflict(self._clock.get_monotonic()):
            faults.append(conflict)
        elif self.is_catching_up():
            faults.append("the gateway is still reading the broker's queued messages")
        return faults
