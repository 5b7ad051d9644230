"""Applies the requests that commands leave in the spool, through one table of handlers."""

import logging
from collections.abc import Iterable, Sequence

from fieldcast_edge.core.util.clock import Clock
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.storage.database import DatabaseError
from fieldcast_edge.storage.request_spool import RequestHandler, RequestKind, SpooledRequest

log = logging.getLogger(__name__)

MAX_BATCH_SECONDS = 0.5  # so that a long import does not stall the loop


class RequestProcessor:
    """Applies each request once per process, and removes its file once the effect is on disk."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._handlers: dict[str, RequestHandler] = {}
        self._applied: set[SpooledRequest] = set()

    def set_handlers(self, handlers: Iterable[RequestHandler]) -> None:
        """Replace the handler table."""
        self._handlers = {handler.kind: handler for handler in handlers}

    def handle(self, kind: str, payload: bytes, now: float) -> None:
        """Call the handler of `kind`, or raise FieldcastError if there is none."""
        if kind not in self._handlers:
            raise FieldcastError(f"the running configuration has no handler for {str(kind)!r}")
        self._handlers[kind].handle(payload, now)

    def apply_requests(self, requests: Sequence[SpooledRequest], now: float) -> bool:
        """Apply the requests that are new, and return whether there were any.

        A request that has no handler or raises is logged, and its file is renamed to `failed-*`.

        Args:
            requests: The whole spool, oldest first.
        """
        self._applied.intersection_update(requests)
        new_requests = [request for request in requests if request not in self._applied]
        deadline = self._clock.get_monotonic() + MAX_BATCH_SECONDS
        for request in new_requests:
            if self._clock.get_monotonic() > deadline:
                break
            try:
                self.handle(request.kind, request.read_payload(), now)
            except DatabaseError:
                continue  # retried until the disk can be written
            except FieldcastError as error:
                log.error("could not apply the request %s: %s", request.path, error)
                request.mark_failed()
            except Exception:
                log.exception("could not apply the request %s", request.path)
                request.mark_failed()
            self._applied.add(request)
        return bool(new_requests)

    def remove_applied_requests(self, *, is_committed: bool) -> None:
        """Delete the applied requests' files. After a failed commit, delete only sync requests."""
        for request in self._applied:
            if is_committed or request.kind == RequestKind.SYNC:
                request.remove()
