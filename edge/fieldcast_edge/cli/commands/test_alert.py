"""`fieldcast-edge test-alert`: send a test notification to each configured URL."""

import argparse

from fieldcast_edge.cli import options, web_options
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.alert_delivery import (
    Notification,
    read_alert_urls,
    send_notification,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    options.add_config_options(parser)
    web_options.add_alerts_option(parser)


def run(args: argparse.Namespace) -> int:
    """Print the result for each URL, and return 1 if any delivery failed."""
    web_options.require_web_extra("apprise")
    config, path = options.load_config(args), web_options.get_alerts_path(args)
    if not (line_numbers := read_alert_urls(path)):
        raise FieldcastError(
            f"{path} has no alert URLs. Add one Apprise URL per line, such as ntfys://HOST/TOPIC."
        )
    notification = Notification(
        title=f"fieldcast {config.gateway.name}: test alert",
        body="Alerts from this gateway reach you.",
        kind="info",
    )
    exit_status = 0
    for url, line_number in line_numbers.items():
        if cause := send_notification(url, notification):
            exit_status = 1
        print(f"{path}, line {line_number}: {f'not sent, because {cause}' if cause else 'sent'}.")
    return exit_status
