"""The shipped Prometheus and Grafana files, against a real Prometheus."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from fieldcast_edge.monitoring.prometheus import METRIC_DESCRIPTIONS
from tests.support.broker import find_free_port
from tests.support.process import Process

DEPLOY = Path(__file__).parents[3] / "deploy"
GRAFANA_DASHBOARD = DEPLOY / "grafana" / "fieldcast.json"


def test_alert_rules_pass_their_unit_tests(find_program):
    command = [find_program("promtool"), "test", "rules", "fieldcast-rules-test.yml"]
    subprocess.run(command, cwd=DEPLOY / "prometheus", check=True)


def test_rules_and_panels_use_only_existing_metrics():
    text = GRAFANA_DASHBOARD.read_text() + (DEPLOY / "prometheus/fieldcast-rules.yml").read_text()
    assert set(re.findall(r"fieldcast_(\w+)", text)) <= METRIC_DESCRIPTIONS.keys()


def test_metrics_pass_the_promtool_linter(dashboard, find_program):
    headers = {"Authorization": f"Bearer {dashboard.password}"}
    with urlopen(Request(f"{dashboard.url}/metrics", headers=headers)) as response:
        subprocess.run(
            [find_program("promtool"), "check", "metrics"], input=response.read(), check=True
        )


def test_prometheus_scrapes_and_evaluates_every_panel(
    dashboard, find_program, manage_process, tmp_path
):
    shutil.copytree(DEPLOY / "prometheus", tmp_path, dirs_exist_ok=True)
    (tmp_path / "dashboard-password").write_text(f"{dashboard.password}\n")
    config_path, address = tmp_path / "prometheus.yml", f"127.0.0.1:{find_free_port()}"
    text = config_path.read_text().replace("raspberrypi.local:8080", dashboard.address)
    assert dashboard.address in text
    config_path.write_text(text.replace("scrape_interval: 1m", "scrape_interval: 2s"))
    command = [find_program("prometheus"), f"--config.file={config_path}"]
    command += [f"--storage.tsdb.path={tmp_path / 'data'}", f"--web.listen-address={address}"]
    prometheus = manage_process(Process(command, tmp_path / "prometheus.log"))
    prometheus.launch()
    prometheus.wait_for_log("Server is ready")

    def query(expression):
        with urlopen(
            f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        ) as response:
            return json.load(response)["data"]["result"]

    prometheus.wait_for(lambda: query("fieldcast_daemon_up == 1"), "the first scrape")
    assert len(query("fieldcast_zone_depletion_mm")) == 6
    (problem,) = query('fieldcast_problem{code="battery_low"}')
    assert problem["metric"]["station"] == "olives-30"
    empty_panels = {
        panel["title"]
        for panel in json.loads(GRAFANA_DASHBOARD.read_text())["panels"]
        if not [s for t in panel["targets"] for s in query(t["expr"].replace("$instance", ".*"))]
    }
    # The farm has no tension probe and no invalid input, and its forecasts may be unscored.
    assert empty_panels <= {
        "Soil water tension",
        "Rejected input per hour",
        "Forecast loss relative to persistence",
    }
