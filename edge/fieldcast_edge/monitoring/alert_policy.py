"""The rules that turn the changing list of problems into alert events and their text."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal

from msgspec import Struct

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.payloads import sanitize_text
from fieldcast_edge.monitoring.alert_delivery import Notification
from fieldcast_edge.monitoring.formatting import format_local_time

RAISE_DELAY_SECONDS = 180.0  # so that a restart or a brief outage sends nothing
CLEAR_DELAY_SECONDS = 120.0  # so that an intermittent problem sends one alert, not many
REMINDER_INTERVAL_SECONDS = float(SECONDS_PER_DAY)
MAX_LISTED_EVENTS = 20

# With these problems, the list is incomplete, so the absence of another problem proves nothing.
_INCOMPLETE_LIST_CODES = {"daemon_not_running", "state_unreadable", "state_outdated"}
_EVENT_LABELS = {"raised": "New", "cleared": "Cleared", "reminder": "Still open"}


class AlertEvent(Struct, frozen=True, kw_only=True):
    """A change to report. `time` is when the problem started or, for "cleared", ended."""

    kind: Literal["raised", "cleared", "reminder"]
    problem: Problem
    time: float


class AlertLedger(Struct, kw_only=True):
    """The part of the policy's state that persists across restarts.

    Attributes:
        raised: The event that announced each open problem, by `Problem.key`.
        reminder_time: Unix time of the last reminder, or of the first alert since none was open.
    """

    raised: dict[str, AlertEvent] = {}
    reminder_time: float = 0.0


class AlertPolicy:
    """Debounces problems, and schedules the daily reminder. It modifies `ledger` in place."""

    def __init__(self, ledger: AlertLedger) -> None:
        self._ledger = ledger
        self._present_since: dict[str, float] = {}
        self._absent_since: dict[str, float] = {}

    def update(self, problems: Sequence[Problem], now: float) -> list[AlertEvent]:
        """Return the events that are due, given the current problems at the Unix time `now`."""
        ledger, current = self._ledger, {problem.key: problem for problem in problems}
        is_complete = not any(problem.code in _INCOMPLETE_LIST_CODES for problem in problems)
        # `min` restarts a delay if the clock has moved backwards.
        self._present_since = {key: min(self._present_since.get(key, now), now) for key in current}
        absent_keys = [key for key in ledger.raised if key not in current and is_complete]
        self._absent_since = {
            key: min(self._absent_since.get(key, now), now) for key in absent_keys
        }

        events = [
            AlertEvent(kind="cleared", problem=ledger.raised.pop(key).problem, time=end_time)
            for key, end_time in self._absent_since.items()
            if now - end_time >= CLEAR_DELAY_SECONDS
        ]
        if ledger.raised and abs(now - ledger.reminder_time) >= REMINDER_INTERVAL_SECONDS:
            ledger.reminder_time = now
            events += [
                AlertEvent(
                    kind="reminder", problem=current.get(key, event.problem), time=event.time
                )
                for key, event in ledger.raised.items()
            ]
        for key, start_time in self._present_since.items():
            problem, previous = current[key], ledger.raised.get(key)
            has_escalated = previous is not None and (
                (previous.problem.severity, problem.severity) == ("warning", "error")
            )
            if has_escalated or (previous is None and now - start_time >= RAISE_DELAY_SECONDS):
                if not ledger.raised:
                    ledger.reminder_time = now
                ledger.raised[key] = AlertEvent(kind="raised", problem=problem, time=start_time)
                events.append(ledger.raised[key])
        return events


def format_notification(
    gateway_name: str, events: Sequence[AlertEvent], timezone: tzinfo
) -> Notification:
    """Combine one or more events into a single message."""
    counts = {kind: sum(event.kind == kind for event in events) for kind in _EVENT_LABELS}
    parts = [f"{count} {_EVENT_LABELS[kind].lower()}" for kind, count in counts.items() if count]
    paragraphs = []
    for event in events[:MAX_LISTED_EVENTS]:
        time = format_local_time(event.time, timezone)
        text = f"{_EVENT_LABELS[event.kind]} ({time}): {sanitize_text(event.problem.summary)}"
        remedy = "" if event.kind == "cleared" else f"\n{sanitize_text(event.problem.remedy)}"
        paragraphs.append(text + remedy)
    if len(events) > MAX_LISTED_EVENTS:
        paragraphs.append(f"And {len(events) - MAX_LISTED_EVENTS} more. See the dashboard.")
    severities = {event.problem.severity for event in events if event.kind != "cleared"}
    return Notification(
        title=f"fieldcast {gateway_name} problems: {', '.join(parts)}",
        body="\n\n".join(paragraphs),
        kind="failure" if "error" in severities else "warning" if severities else "success",
    )
