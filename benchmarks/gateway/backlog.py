"""CPU time per reading under a backlog."""

import signal
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from benchmarks.gateway.harness import Subject, make_marker_reading
from benchmarks.gateway.stations import EncodedReading

ROUNDS = 3
HOURS = 7  # of readings, at most, that the rounds use
_MAX_PENDING_READINGS = 200  # in lockstep mode

type Feed = Callable[[Subject, Sequence[EncodedReading]], None]


def send_in_lockstep(subject: Subject, readings: Sequence[EncodedReading]) -> None:
    """Send a station's next reading only after its last forecast, so none is coalesced."""
    load = subject.load
    initial_count = load.forecast_counts["moisture"]
    sent_count = 0
    while sent_count < len(readings):
        available = (
            _MAX_PENDING_READINGS - sent_count + load.forecast_counts["moisture"] - initial_count
        )
        if available >= _MAX_PENDING_READINGS // 4:
            load.send(readings[sent_count : sent_count + available])
            sent_count += available
        else:
            arrival_count = len(load.arrivals)
            load.wait_until(lambda arrival_count=arrival_count: len(load.arrivals) > arrival_count)
    load.wait_until(lambda: load.forecast_counts["moisture"] - initial_count >= len(readings))


def send_as_backlog(subject: Subject, readings: Sequence[EncodedReading]) -> None:
    """Queue all readings in the broker while the process is stopped, as after an outage."""
    load, marker = subject.load, make_marker_reading()
    subject.process.send_signal(signal.SIGSTOP)
    try:
        load.send([*readings, marker])
        load.wait_until(lambda: load.acknowledged_count == load.sent_count)
    finally:
        subject.process.send_signal(signal.SIGCONT)
    load.wait_until(lambda: marker[0] in load.last_forecast_times)


class Trial:
    """Sends a subject `size` readings per round, after `warmup_count` unmeasured ones."""

    def __init__(
        self,
        subject: Subject,
        feed: Feed,
        readings: Iterable[EncodedReading],
        warmup_count: int,
        size: int,
    ) -> None:
        self.subject, self._feed, self._size = subject, feed, size
        self._readings = iter(readings)
        subject.start()
        feed(subject, list(islice(self._readings, warmup_count)))
        self.count = 0
        self._cpu_seconds = 0.0
        self._initial_forecast_count = subject.load.forecast_counts.total()

    def run_round(self) -> None:
        """Send one round of readings, and accumulate its CPU time."""
        readings = list(islice(self._readings, self._size))
        initial_cpu = self.subject.get_cpu_seconds()
        self._feed(self.subject, readings)
        self._end_time, self._cpu_at_end = time.perf_counter(), self.subject.get_cpu_seconds()
        self._cpu_seconds += self._cpu_at_end - initial_cpu
        self.count += len(readings)

    def include_deferred_forecasts(self, min_interval: float) -> None:
        """Wait for the throttled forecasts, and add their CPU time."""
        load = self.subject.load
        try:
            load.wait_until(lambda: False, self._end_time + min_interval + 3 - time.perf_counter())
        except TimeoutError:
            self._cpu_seconds += self.subject.get_cpu_seconds() - self._cpu_at_end

    @property
    def microseconds(self) -> float:
        return self._cpu_seconds / self.count * 1e6

    @property
    def forecasts_per_reading(self) -> float:
        return (
            self.subject.load.forecast_counts.total() - self._initial_forecast_count
        ) / self.count
