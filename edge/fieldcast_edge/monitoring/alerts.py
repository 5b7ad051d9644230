"""The alert loop of `fieldcast-edge serve`: it polls the problems, and retries each delivery."""

import hashlib
import logging
import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct, field

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.alert_delivery import (
    Notification,
    read_alert_urls,
    send_notification,
)
from fieldcast_edge.monitoring.alert_policy import (
    AlertEvent,
    AlertLedger,
    AlertPolicy,
    format_notification,
)
from fieldcast_edge.monitoring.overview import collect_problems
from fieldcast_edge.monitoring.state_reader import StateReader

log = logging.getLogger(__name__)

STATE_FILE_NAME = "alerts.json"
POLL_INTERVAL_SECONDS = 30.0
MAX_RETRY_INTERVAL_SECONDS = 600.0
MAX_QUEUED_EVENTS = 200  # per URL; the oldest are dropped, and the reminder lists what is open


class _StoredAlerts(Struct, kw_only=True):
    """The content of STATE_FILE_NAME. `queues` holds undelivered events by the URL's hash."""

    ledger: AlertLedger = field(default_factory=AlertLedger)
    queues: dict[str, list[AlertEvent]] = {}


class _Failure(Struct, frozen=True, kw_only=True):
    message: str
    time: float
    retry_seconds: float


class AlertService:
    """Sends each URL of the alerts file every event once, however long delivery fails.

    The file is reread at each poll. The state is written only when it changes.
    """

    def __init__(
        self,
        reader: StateReader,
        urls_path: Path,
        send: Callable[[str, Notification], str | None] = send_notification,
    ) -> None:
        self._reader, self._urls_path, self._send = reader, urls_path, send
        self._state_path = Path(reader.get_config().gateway.state) / STATE_FILE_NAME
        try:
            self._stored = msgspec.json.decode(self._state_path.read_bytes(), type=_StoredAlerts)
        except (OSError, msgspec.DecodeError):
            self._stored = _StoredAlerts()
        self._saved_content = msgspec.json.encode(self._stored)
        self._policy = AlertPolicy(self._stored.ledger)
        self._failures: dict[str, _Failure] = {}
        self._poll_error: str | None = None

    def list_errors(self) -> list[str]:
        """Return the reasons why alerts are not being delivered. Thread-safe."""
        errors = [self._poll_error, *(failure.message for failure in list(self._failures.values()))]
        return [error for error in errors if error]

    def run(self) -> None:
        """Poll every POLL_INTERVAL_SECONDS, forever. Run it in a daemon thread."""
        while True:
            try:
                self.poll(time.time())
                self._poll_error = None
            except Exception as error:  # the thread must survive, or alerts would end silently
                if self._poll_error is None:
                    log.exception("Alerts are not being sent.")
                self._poll_error = f"Alerts are not being sent: {error}"
            time.sleep(POLL_INTERVAL_SECONDS)

    def poll(self, now: float) -> None:
        """Queue the events that are due, and try to deliver them. `now` is a Unix time."""
        line_numbers = read_alert_urls(self._urls_path)
        urls = {hashlib.sha256(url.encode()).hexdigest()[:16]: url for url in line_numbers}
        self._failures = {key: each for key, each in self._failures.items() if key in urls}
        if not urls:
            return
        config, stored = self._reader.get_config(), self._stored
        # A URL that has just been added learns of the problems that are already open.
        open_events = list(stored.ledger.raised.values())
        events = self._policy.update(self._read_problems(config, now), now)
        stored.queues = {
            key: _merge_events(stored.queues.get(key, open_events), events) for key in urls
        }
        if events:
            self._save_state()
        timezone = load_timezone(config.site.timezone, "site.timezone")
        for key, url in urls.items():
            failure = self._failures.get(key)
            if not stored.queues[key] or (
                failure and 0 <= now - failure.time < failure.retry_seconds
            ):
                continue
            notification = format_notification(config.gateway.name, stored.queues[key], timezone)
            if cause := self._send(url, notification):
                self._record_failure(key, line_numbers[url], cause, now)
            else:
                self._failures.pop(key, None)
                stored.queues[key] = []
                self._save_state()

    def _read_problems(self, config: Config, now: float) -> list[Problem]:
        try:
            with self._reader.open_state() as state:
                return collect_problems(state, now)
        except FieldcastError as error:
            return [
                Problem(
                    code="state_unreadable",
                    severity="error",
                    subject_type="gateway",
                    subject=config.gateway.name,
                    message=f"The gateway's state cannot be read: {error}",
                    remedy="Run `fieldcast-edge check` on the gateway.",
                )
            ]

    def _record_failure(self, key: str, line_number: int, cause: str, now: float) -> None:
        message = (
            f"Alerts to line {line_number} of {self._urls_path.name} are waiting, because {cause}."
        )
        if (previous := self._failures.get(key)) is None:
            log.warning("%s", message)
        retry_seconds = 2 * previous.retry_seconds if previous else POLL_INTERVAL_SECONDS
        self._failures[key] = _Failure(
            message=message, time=now, retry_seconds=min(retry_seconds, MAX_RETRY_INTERVAL_SECONDS)
        )

    def _save_state(self) -> None:
        content = msgspec.json.encode(self._stored)
        if content == self._saved_content:
            return
        try:
            write_atomically(self._state_path, content)
        except OSError as error:  # a failed disk is one of the problems that must be reported
            log.warning("%s: %s. Alerts may repeat after a restart.", self._state_path, error)
        self._saved_content = content


def _merge_events(queued: list[AlertEvent], new: list[AlertEvent]) -> list[AlertEvent]:
    """Append `new`, omitting the reminders of problems that already have an event in the queue."""
    queued_keys = {event.problem.key for event in queued}
    new = [e for e in new if e.kind != "reminder" or e.problem.key not in queued_keys]
    return (queued + new)[-MAX_QUEUED_EVENTS:]
