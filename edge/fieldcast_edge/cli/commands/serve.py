"""`fieldcast-edge serve`: serve the dashboard and the metrics, and send alerts."""

import argparse
import logging
import signal
import sys
import threading
from functools import partial
from pathlib import Path

from fieldcast_edge.cli import options, web_options
from fieldcast_edge.monitoring.alerts import AlertService
from fieldcast_edge.monitoring.display_units import UNITS_BY_SYSTEM
from fieldcast_edge.monitoring.state_reader import StateReader

PASSWORD_FILE_NAME = "dashboard-password"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    parser.add_argument(
        "--listen",
        default="127.0.0.1:8080",
        metavar="HOST:PORT",
        help="default: %(default)s; any address other than loopback needs a password",
    )
    parser.add_argument(
        "--password-file",
        type=Path,
        metavar="FILE",
        help=f"default: {PASSWORD_FILE_NAME} beside gateway.toml, if it exists",
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="also accept requests for this host name; repeatable",
    )
    web_options.add_alerts_option(parser)
    web_options.add_units_option(parser)


def run(args: argparse.Namespace) -> int:
    """Serve until SIGTERM or SIGINT."""
    web_options.require_web_extra("flask", "waitress", "prometheus_client", "apprise")
    from fieldcast_edge.monitoring.web.context import Dashboard
    from fieldcast_edge.monitoring.web.server import DashboardServer, ListenAddress, read_password

    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    config_path = options.get_config_path(args)
    reader = StateReader(partial(options.load_config_file, config_path, args), config_path)
    alerts = AlertService(reader, web_options.get_alerts_path(args))
    default_path = web_options.get_config_directory(args) / PASSWORD_FILE_NAME
    password_path = args.password_file or (default_path if default_path.exists() else None)
    dashboard = Dashboard(
        reader=reader,
        password=read_password(password_path) if password_path else None,
        allowed_hosts=tuple(args.allow_host),
        default_units=UNITS_BY_SYSTEM[args.units],
        list_alert_errors=alerts.list_errors,
    )
    server = DashboardServer(dashboard, ListenAddress(args.listen))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    threading.Thread(target=alerts.run, name="alerts", daemon=True).start()
    print(f"The dashboard is at {server.url}", flush=True)
    server.run()
    return 0
