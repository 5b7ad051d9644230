import json
import threading
from datetime import UTC
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

from fieldcast_edge.cli.main import main
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.monitoring.alert_policy import AlertLedger, AlertPolicy, format_notification
from fieldcast_edge.monitoring.alerts import AlertService
from tests.edge.daemon.helpers import HOUR

BATTERY = Problem(
    code="battery_low",
    severity="warning",
    subject_type="station",
    subject="north",
    message="the battery is low",
    remedy="Replace it.",
)
DAEMON_DOWN = replace(BATTERY, code="daemon_not_running", subject_type="gateway", severity="error")


def run_policy(*phases):
    """Poll every minute through (minutes, problems) phases. Return (minute, kind, code) events."""
    policy = AlertPolicy(AlertLedger())
    timeline = [problems for minutes, problems in phases for _ in range(minutes)]
    return [
        (minute, event.kind, event.problem.code)
        for minute, problems in enumerate(timeline)
        for event in policy.update(problems, 1.8e9 + 60 * minute)
    ]


def test_problem_is_reported_once_then_daily_then_when_it_clears():
    events = run_policy((3000, [BATTERY]), (3000, []))
    assert [event[:2] for event in events] == [
        (3, "raised"),
        (1443, "reminder"),
        (2883, "reminder"),
        (3002, "cleared"),
    ]


def test_brief_problem_sends_nothing_and_brief_recovery_does_not_clear():
    assert run_policy((2, [BATTERY]), (10, [])) == []
    assert len(run_policy(*[(10, [BATTERY]), (1, [])] * 10)) == 1


def test_changed_message_is_not_reported_but_escalation_is():
    changed, escalated = replace(BATTERY, message="2.9 V"), replace(BATTERY, severity="error")
    events = run_policy((5, [BATTERY]), (5, [changed]), (5, [escalated]), (5, [BATTERY]))
    assert [event[:2] for event in events] == [(3, "raised"), (10, "raised")]


def test_problem_does_not_clear_because_the_daemon_has_stopped():
    events = run_policy((5, [BATTERY]), (10, [DAEMON_DOWN]), (10, [BATTERY]))
    assert [event[1:] for event in events] == [
        ("raised", "battery_low"),
        ("raised", "daemon_not_running"),
        ("cleared", "daemon_not_running"),
    ]


def test_many_problems_make_one_bounded_notification():
    policy = AlertPolicy(AlertLedger())
    problems = [replace(BATTERY, subject=f"s{index}") for index in range(500)]
    policy.update(problems, 1.8e9)
    notification = format_notification("main", policy.update(problems, 1.8e9 + 180), UTC)
    assert notification.title == "fieldcast main problems: 500 new"
    assert "And 480 more" in notification.body
    assert len(notification.body) < 2000


class AlertRecorder:
    """Runs an `AlertService` beside a gateway, and records its deliveries by URL."""

    def __init__(self, gateway, urls):
        self.gateway, self.offline_urls, self.bodies = gateway, set(), {url: [] for url in urls}
        self.path = gateway.config_path.with_name("alerts.txt")
        self.path.write_text("# comment\n\n" + "\n".join(urls))
        self.restart()

    def restart(self):
        self.service = AlertService(self.gateway.reader, self.path, self.send)

    def send(self, url, notification):
        if url in self.offline_urls:
            return "it is offline"
        self.bodies[url].append(notification.body)
        return None

    def run_minutes(self, minutes):
        for _ in range(minutes):
            self.gateway.advance(60)
            self.service.poll(self.gateway.replay.time)


def test_alerts_outlast_an_outage_and_a_restart_without_repeats(gateway):
    recorder = AlertRecorder(gateway, ["json://online", "json://secret-token"])
    recorder.offline_urls.add("json://secret-token")
    gateway.replay.restart(downtime_seconds=6 * 60)
    recorder.run_minutes(12)
    raised, cleared = recorder.bodies["json://online"]
    assert raised.startswith("New (Sat 1 May 15:02): The daemon is not running.")
    assert cleared.startswith("Cleared")
    assert recorder.service.list_errors() == [
        "Alerts to line 4 of alerts.txt are waiting, because it is offline."
    ]
    assert "secret" not in (gateway.replay.state_directory / "alerts.json").read_text()

    recorder.restart()
    recorder.offline_urls.clear()
    recorder.run_minutes(5)
    assert recorder.bodies == {
        "json://online": [raised, cleared],
        "json://secret-token": [f"{raised}\n\n{cleared}"],
    }


def test_without_urls_nothing_is_sent_or_written(gateway):
    recorder = AlertRecorder(gateway, [])
    gateway.replay.restart(downtime_seconds=HOUR)
    recorder.run_minutes(5)
    assert not (gateway.replay.state_directory / "alerts.json").exists()


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.payloads.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.payloads = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_test_alert_command_delivers_through_apprise_and_hides_urls(webhook, tmp_path, capsys):
    (tmp_path / "gateway.toml").touch()
    urls = f"json://127.0.0.1:{webhook.server_port}/hook\nsecret-token\n"
    (tmp_path / "alerts.txt").write_text(urls, encoding="utf-8-sig")
    assert main(["test-alert", str(tmp_path / "gateway.toml")]) == 1
    assert [payload["title"] for payload in webhook.payloads] == ["fieldcast main: test alert"]
    output = capsys.readouterr().out
    assert "line 1: sent" in output
    assert "line 2: not sent, because it is not a valid Apprise URL" in output
    assert "secret" not in output
