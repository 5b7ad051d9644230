"""The HTTP server of `fieldcast-edge serve`."""

import ipaddress
import logging
import socket
from pathlib import Path
from urllib.parse import urlsplit

from waitress.server import create_server

from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.web.app import create_app
from fieldcast_edge.monitoring.web.context import Dashboard

MIN_PASSWORD_LENGTH = 8
_DEFAULT_PORT = 8080


def read_password(path: Path) -> str:
    """Read the dashboard's password from a file with one line.

    Raises:
        FieldcastError: The file is unreadable, or the password is too short.
    """
    try:
        password = path.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise FieldcastError(f"The password file cannot be read: {error}.") from None
    if len(password) < MIN_PASSWORD_LENGTH:
        raise FieldcastError(
            f"{path}: the password needs at least {MIN_PASSWORD_LENGTH} characters."
        )
    return password


class ListenAddress:
    """A resolved --listen value, such as "0.0.0.0:8080" or "[::1]:8080". Port 0 is any free one."""

    def __init__(self, text: str) -> None:
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname is None or parts.path or text.isdigit():
                raise ValueError("it has no host")
            port = _DEFAULT_PORT if parts.port is None else parts.port
            candidates = socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM)
        except (ValueError, OSError) as error:
            raise FieldcastError(
                f"--listen {text!r} is not an address such as 127.0.0.1:8080 ({error})."
            ) from None
        self.text = text
        candidates.sort(key=lambda candidate: candidate[0])  # prefer IPv4
        self.family, self.socket_address = candidates[0][0], candidates[0][4]

    @property
    def is_loopback(self) -> bool:
        """Whether only this machine can connect."""
        return ipaddress.ip_address(self.socket_address[0]).is_loopback


class DashboardServer:
    """A listening server. `url` is its address."""

    def __init__(self, dashboard: Dashboard, address: ListenAddress) -> None:
        """Bind the socket.

        Raises:
            FieldcastError: The address is in use, or is not loopback and there is no password.
        """
        if dashboard.password is None and not address.is_loopback:
            raise FieldcastError(
                f"--listen {address.text} is reachable from the network, so it needs a password. "
                "Write one to the file dashboard-password beside gateway.toml, or pass "
                "--password-file."
            )
        try:
            listener = socket.create_server(address.socket_address, family=address.family)
        except OSError as error:
            raise FieldcastError(
                f"Cannot listen on {address.text}: {error.strerror}. Pass another --listen address."
            ) from None
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every burst
        self._server = create_server(
            create_app(dashboard),
            sockets=[listener],
            threads=1,  # requests share one state lock, and each thread would keep its own heap
            ident="fieldcast",
            max_request_body_size=2**16,
            outbuf_overflow=2**26,  # a larger response would be buffered in a temporary file
        )

    def run(self) -> None:
        """Serve requests until SystemExit or KeyboardInterrupt is raised in this thread."""
        self._server.run()
