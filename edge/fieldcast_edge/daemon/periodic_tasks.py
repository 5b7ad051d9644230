"""Schedules the daemon's housekeeping: watchdog, disk retry, model files and requests."""

import logging

from fieldcast_edge.daemon.committer import Committer
from fieldcast_edge.daemon.health_reporter import HealthReporter
from fieldcast_edge.daemon.interval_timer import IntervalTimer
from fieldcast_edge.daemon.request_processor import RequestProcessor
from fieldcast_edge.daemon.systemd import notify_systemd
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.storage.request_spool import list_requests

log = logging.getLogger(__name__)

WATCHDOG_INTERVAL_SECONDS = 2
CHECK_INTERVAL_SECONDS = 3  # for changes to the model files


class PeriodicTasks:
    """Runs each housekeeping task at its own interval."""

    def __init__(
        self,
        state: GatewayState,
        committer: Committer,
        health_reporter: HealthReporter,
        request_processor: RequestProcessor,
    ) -> None:
        self._state, self._committer = state, committer
        self._health_reporter, self._request_processor = health_reporter, request_processor
        self._watchdog_timer = IntervalTimer(WATCHDOG_INTERVAL_SECONDS)
        self._check_timer = IntervalTimer(CHECK_INTERVAL_SECONDS)

    def run_due_tasks(self, now: float, monotonic: float) -> bool:
        """Run the tasks that are due, and return whether the spool had any requests."""
        if self._watchdog_timer.poll(monotonic):
            notify_systemd("WATCHDOG=1")
        if self._state.history.write_error:
            self._committer.commit()
        if self._check_timer.poll(monotonic):
            self._refresh_models()
        if requests := list_requests(self._state.config.gateway.state):
            self._refresh_models()  # `install` sends a sync request and waits for the new model
            if self._request_processor.apply_requests(requests, now):
                self._health_reporter.report(now, monotonic, force=True)
            is_committed = self._committer.commit_and_acknowledge()
            self._request_processor.remove_applied_requests(is_committed=is_committed)
        return bool(requests)

    def _refresh_models(self) -> None:
        models = self._state.models
        previous_ids = models.get_model_ids()
        if models.refresh() and (model_ids := models.get_model_ids()) != previous_ids:
            self._state.engine.clear_cache()
            log.info("models: %s", ", ".join(model_ids.values()))
