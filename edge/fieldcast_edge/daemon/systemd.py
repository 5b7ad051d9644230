"""The sd_notify protocol, for systemd's readiness and watchdog notifications."""

import contextlib
import os
import socket


def notify_systemd(state: str) -> None:
    """Send `state`, such as "READY=1", to systemd. Do nothing if NOTIFY_SOCKET is not set."""
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            # A leading "@" denotes the abstract socket namespace.
            sock.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
