"""Access control: Host header validation, password login with rate limiting, and CSRF tokens."""

import hmac
import ipaddress
import re
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from flask import abort, request, session

MAX_FAILURES_PER_ADDRESS = 5
MAX_FAILURES_IN_TOTAL = 50
FAILURE_WINDOW_SECONDS = 60

# Nobody can register a name under these suffixes on the public internet.
_PRIVATE_SUFFIXES = ("", ".local", ".lan", ".home", ".home.arpa", ".internal", ".localdomain")
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::\d+)?")


class HostValidator:
    """Prevents DNS rebinding, in which a foreign site points its own name at this server."""

    def __init__(self, extra_names: Iterable[str]) -> None:
        hostname = socket.gethostname()
        own_names = [hostname.partition(".")[0] + suffix for suffix in _PRIVATE_SUFFIXES]
        self._names = {name.lower() for name in ("localhost", hostname, *own_names, *extra_names)}

    def is_allowed(self, host_header: str) -> bool:
        """Return True for an IP address, this machine's own names, and the extra names."""
        if (match := _HOST_PATTERN.fullmatch(host_header)) is None:
            return False
        host = (match["ipv6"] or match["name"]).lower().removesuffix(".")
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host in self._names
        return True


class PasswordChecker:
    """Checks passwords, and limits the failures per client address and in total. Thread-safe."""

    def __init__(self, password: str, get_monotonic: Callable[[], float] = time.monotonic) -> None:
        self._password, self._get_monotonic = password.encode(), get_monotonic
        self._failures: deque[tuple[float, str | None]] = deque()
        self._lock = threading.Lock()

    def check_password(self, password: str) -> bool:
        """Return whether `password` is correct. Abort with 429 if the request is over a limit."""
        address = request.remote_addr
        with self._lock:
            now, failures = self._get_monotonic(), self._failures
            while failures and failures[0][0] <= now - FAILURE_WINDOW_SECONDS:
                failures.popleft()
            own_count = sum(other == address for _, other in failures)
            if own_count >= MAX_FAILURES_PER_ADDRESS or len(failures) >= MAX_FAILURES_IN_TOTAL:
                abort(
                    429,
                    "Too many incorrect passwords. Try again in a minute.",
                    retry_after=FAILURE_WINDOW_SECONDS,
                )
            is_correct = hmac.compare_digest(password.encode(errors="replace"), self._password)
            if not is_correct:
                failures.append((now, address))
            return is_correct


def get_csrf_token() -> str:
    """Return the session's CSRF token, creating it if necessary."""
    return str(session.setdefault("csrf_token", secrets.token_urlsafe()))


def check_csrf_token() -> None:
    """Abort with 403 unless the posted form has the session's token and comes from this site."""
    token = request.form.get("csrf_token", "").encode(errors="replace")
    is_cross_site = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_cross_site or not hmac.compare_digest(token, get_csrf_token().encode()):
        abort(403, "The form has expired, and nothing was changed. Reload the page and try again.")
