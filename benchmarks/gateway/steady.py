"""Readings at a fixed rate, to several programs side by side."""

import selectors
import time
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.gateway.harness import Subject


class Latency(NamedTuple):
    """The seconds from sending a reading to the last forecast that it triggered."""

    sent_time: float  # Unix seconds
    seconds: float


def send_at_fixed_rate(
    subjects: Sequence[Subject], rate: float, seconds: float, clock_offset: float = 0
) -> list[list[Latency]]:
    """Send `rate` readings per second to each subject, and return each subject's latencies.

    Stations and subjects are served round-robin, so that no subject delays another.
    """
    send_times: list[dict[str, tuple[float, float]]] = [{} for _ in subjects]
    latencies: list[dict[float, float]] = [{} for _ in subjects]
    with selectors.SelectSelector() as selector:  # its timeout is finer than a millisecond
        for index, subject in enumerate(subjects):
            subject.load.arrivals.clear()
            selector.register(subject.load.socket, selectors.EVENT_READ, index)

        def receive_until(deadline: float) -> None:
            while (remaining := deadline - time.perf_counter()) > 0:
                for key, _ in selector.select(remaining):
                    load = subjects[key.data].load
                    load.receive()
                    for station, arrival_time in load.arrivals:
                        if station in send_times[key.data]:
                            wall_time, send_time = send_times[key.data][station]
                            latencies[key.data][wall_time] = arrival_time - send_time
                    load.arrivals.clear()

        start_time, step_seconds = time.perf_counter(), 1 / rate / len(subjects)
        for step in range(round(seconds * rate) * len(subjects)):
            reading_index, index = divmod(step, len(subjects))
            subject, wall_time = subjects[index], time.time() + clock_offset
            reading = subject.stations.make_reading(
                reading_index % len(subject.stations.names), wall_time
            )
            send_times[index][reading[0]] = wall_time, time.perf_counter()
            subject.load.send([reading])
            receive_until(start_time + (step + 1) * step_seconds)
        receive_until(time.perf_counter() + 0.1)
    return [
        [Latency(*pair) for pair in subject_latencies.items()] for subject_latencies in latencies
    ]
