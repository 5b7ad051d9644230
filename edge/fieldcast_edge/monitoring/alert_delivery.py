"""Delivery of notifications to Apprise URLs.

Apprise runs in a child process, because its plugins would otherwise stay in the server's memory,
and so that a hung connection can be ended. The URLs contain tokens: they are passed on standard
input, and never logged.
"""

import subprocess
import sys
from pathlib import Path

from msgspec import Struct, json

from fieldcast_edge.errors import FieldcastError

DEFAULT_FILE_NAME = "alerts.txt"
_TIMEOUT_SECONDS = 90
_EXIT_INVALID_URL, _EXIT_DELIVERY_FAILED = 3, 4


class Notification(Struct, frozen=True, kw_only=True):
    """A plain text message. `kind` is an Apprise type: info, success, warning or failure."""

    title: str
    body: str
    kind: str


def read_alert_urls(path: Path) -> dict[str, int]:
    """Return the line number of each URL in the file. A missing file has none.

    Raises:
        FieldcastError: The file exists, but cannot be read.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeDecodeError) as error:
        raise FieldcastError(f"{path} cannot be read as UTF-8 text: {error}.") from None
    numbered_lines = enumerate(map(str.strip, lines), 1)
    return {line: number for number, line in numbered_lines if line and not line.startswith("#")}


def send_notification(url: str, notification: Notification) -> str | None:
    """Send a notification to one URL. Return None on success, and otherwise the cause."""
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.encode((url, notification)),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"there was no response within {_TIMEOUT_SECONDS} s"
    return {
        0: None,
        _EXIT_INVALID_URL: "it is not a valid Apprise URL",
        _EXIT_DELIVERY_FAILED: "the service is unreachable, or rejected the message",
    }.get(result.returncode, f"Apprise exited with status {result.returncode}")


def _deliver_from_stdin() -> int:
    import apprise

    url, notification = json.decode(sys.stdin.buffer.read(), type=tuple[str, Notification])
    # Without image URLs, a recipient's client loads nothing from a third party.
    asset = apprise.AppriseAsset(
        app_id="fieldcast", app_desc="fieldcast", image_url_mask="", image_url_logo=""
    )
    client = apprise.Apprise(asset=asset)
    if not client.add(url):
        return _EXIT_INVALID_URL
    is_sent = client.notify(
        title=notification.title,
        body=notification.body,
        notify_type=apprise.NotifyType(notification.kind),
        body_format=apprise.NotifyFormat.TEXT,
    )
    return 0 if is_sent else _EXIT_DELIVERY_FAILED


if __name__ == "__main__":
    sys.exit(_deliver_from_stdin())
