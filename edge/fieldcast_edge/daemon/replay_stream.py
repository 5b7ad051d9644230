"""Replays a recording line by line, and writes what the gateway publishes in the same format."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from fieldcast_edge.config.schema import MAIN_BROKER, Config
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.daemon.replay import PublishedMessage, Replay
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.sources.recording import RecordingLine, format_line, parse_line

# Each event's action, given the line's `seconds`.
_EVENTS: dict[str, Callable[[Replay, float], list[PublishedMessage]]] = {
    "reload": lambda replay, _: replay.reload(),
    "restart": Replay.restart,
    "kill": lambda replay, seconds: replay.restart(seconds, kill=True),
    "broker_outage": Replay.disconnect_broker,
    "clock_jump": Replay.jump_clock,
}
_EVENTS_REQUIRING_SECONDS = ("broker_outage", "clock_jump")
MAX_GAP_DAYS = 366  # between two lines; a mistyped year would otherwise take hours to simulate


def replay_stream(
    read_config: Callable[[], Config],
    lines: Iterable[bytes],
    output: TextIO,
    state_directory: Path | None = None,
) -> None:
    """Replay JSON `lines`, writing the published messages and then a time line after each.

    `output` is flushed after each input line, so that a simulator can close the loop over pipes.

    Raises:
        FieldcastError: A line is invalid or out of order. The message has the line number.
    """
    replay = None
    with contextlib.ExitStack() as stack:
        for line_number, text in enumerate(lines, 1):
            if not text.strip():
                continue
            error_location = f"input line {line_number}"
            line = parse_line(text, error_location)
            if replay is None:
                replay = stack.enter_context(Replay(read_config, line.time, state_directory))
            try:
                messages = _apply_line(replay, line)
            except FieldcastError as error:
                raise FieldcastError(f"{error_location}: {error}") from None
            for message in messages:
                published = RecordingLine(
                    time=message.time,
                    topic=message.topic,
                    payload=message.payload,
                    retained=message.retained,
                )
                print(format_line(published), file=output)
            print(format_line(RecordingLine(time=line.time)), file=output, flush=True)


def _apply_line(replay: Replay, line: RecordingLine) -> list[PublishedMessage]:
    if (gap_days := (line.time - replay.time) / SECONDS_PER_DAY) > MAX_GAP_DAYS:
        raise FieldcastError(
            f"time is {gap_days:,.0f} days after the previous line, and the limit is "
            f"{MAX_GAP_DAYS}. Correct the time, or add lines that have only a time."
        )
    if line.topic is not None:
        if line.broker not in (None, *replay.daemon.state.config.brokers):
            raise FieldcastError(f"broker={line.broker!r} is not in [brokers] of gateway.toml.")
        broker = line.broker or MAIN_BROKER
        return replay.deliver(
            line.time, line.topic, line.payload, retained=line.retained, broker=broker
        )
    if line.event is None:
        return replay.advance_to(line.time)
    if line.event not in _EVENTS:
        raise FieldcastError(f"event={line.event!r} is not one of: {', '.join(_EVENTS)}.")
    if line.seconds is None and line.event in _EVENTS_REQUIRING_SECONDS:
        raise FieldcastError(f'event={line.event!r} requires "seconds".')
    seconds = line.seconds or 0.0
    if seconds < 0 and line.event != "clock_jump":
        raise FieldcastError(f"seconds={seconds:g} must not be negative for event={line.event!r}.")
    return replay.advance_to(line.time) + _EVENTS[line.event](replay, seconds)
