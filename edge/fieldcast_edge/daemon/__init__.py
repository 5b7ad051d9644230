"""The gateway daemon: the event loop and its periodic tasks."""

from fieldcast_edge.daemon.loop import Daemon

__all__ = ["Daemon"]
