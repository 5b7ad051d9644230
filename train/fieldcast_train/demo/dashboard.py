"""The last step of `fieldcast demo --serve`: the dashboard of a simulated farm."""

import contextlib
import logging
import threading
import time
import webbrowser
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fieldcast_edge import config_file
from fieldcast_edge.cli.web_options import require_web_extra
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.state_reader import StateReader
from fieldcast_edge.storage.request_spool import SYNC_REQUEST
from fieldcast_train.demo.farm import SimulatedFarm

HISTORY_DAYS = 12
_STEP_SECONDS = 0.5


def check_dependencies() -> None:
    """Raise FieldcastError unless the `web` extra is installed."""
    require_web_extra("flask", "waitress", "prometheus_client")


def serve_farm(directory: Path, log_line: Callable[[str], object] = print) -> None:
    """Replay the farm up to the present, open its dashboard, and keep it running until Ctrl+C."""
    from fieldcast_edge.monitoring.web.context import Dashboard
    from fieldcast_edge.monitoring.web.server import DashboardServer, ListenAddress

    logging.getLogger("fieldcast_edge").setLevel(logging.ERROR)
    log_line(f"Replaying {HISTORY_DAYS} days of a simulated farm with six zones.")
    with contextlib.closing(SimulatedFarm(directory, time.time(), HISTORY_DAYS)) as farm:
        farm.advance_to(time.time())
        farm.replay.submit_request(SYNC_REQUEST, None)
        dashboard = Dashboard(reader=StateReader(partial(config_file.load, farm.config_path)))
        try:
            server = DashboardServer(dashboard, ListenAddress("127.0.0.1:8080"))
        except FieldcastError:  # the port is in use
            server = DashboardServer(dashboard, ListenAddress("127.0.0.1:0"))
        threading.Thread(target=server.run, daemon=True).start()
        log_line(f"The dashboard is at {server.url} Press Ctrl+C to stop it.")
        # A console browser would block this thread.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                farm.advance_to(time.time())
                time.sleep(_STEP_SECONDS)
