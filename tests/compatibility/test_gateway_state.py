"""Database 1 and backup 1, as release 0.1.0 wrote them, with request files still pending."""

import csv
import json
import subprocess
import sys

import pytest

from fieldcast_edge import config_file
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.services.advice.repository import read_ledger

HISTORY_OPTIONS = {"hourly": [], "raw": ["--raw"], "advice": ["--advice"]}


def run_edge_cli(*arguments):
    command = [sys.executable, "-m", "fieldcast_edge", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_history(config_path, *options):
    return list(csv.DictReader(run_edge_cli("history", config_path, *options).splitlines()))


def read_expected_rows(release_directory, name):
    with (release_directory / "expected" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def select_columns(rows, columns):
    return [{column: row[column] for column in columns} for row in rows]


def read_ledgers(config_path):
    config = config_file.load(config_path)
    with open_read_only(config) as state:
        return {zone: read_ledger(state.records, zone) for zone in config.zones}


@pytest.mark.parametrize("name", HISTORY_OPTIONS)
def test_history_equals_the_released_export(release_directory, config_path, name):
    expected = read_expected_rows(release_directory, name)
    rows = read_history(config_path, *HISTORY_OPTIONS[name])
    assert select_columns(rows, expected[0]) == expected


def test_ledgers_keep_pauses_and_runs(config_path):
    ledgers = read_ledgers(config_path)
    assert ledgers["lawn"].paused_until == 1e11
    assert (ledgers["orchard"].paused_until, ledgers["orchard"].advised_run_count) == (0, 1)
    [run] = ledgers["orchard"].runs
    assert (run.id, run.advised_seconds, run.depletion_mm) == ("orchard-1799312553-1", 3600, 43.6)
    assert run.uncapped_seconds == pytest.approx(12816)
    assert run.reported_seconds_by_source == {"_valve": pytest.approx(3, abs=0.5)}
    assert run.end_time - run.start_time == pytest.approx(3, abs=0.5)
    [manual_run] = ledgers["herbs"].runs
    assert manual_run.reported_seconds_by_source == {"_hand": 1800}


def test_status_decodes_health_and_station_records(config_path):
    status = json.loads(run_edge_cli("status", config_path, "--json"))
    assert status["health"]["started"] == "2027-01-07T09:02:46Z"
    assert status["health"]["models"]["table"] == "table-403711"
    assert status["zones"]["lawn"]["id"] == "lawn-1799312558-paused"
    assert status["zones"]["orchard"]["probes"][0]["moisture"] == 0.21
    north, south = status["stations"]["north"], status["stations"]["south"]
    assert (north["last_heard"], north["battery"]) == ("2027-01-07T09:02:36Z", "3.3")
    assert south["rejected"] == {"out of range": 1}


def test_daemon_applies_pending_requests(config_path, broker, start_daemon):
    directory = config_path.parent
    daemon = start_daemon(broker, directory=directory, config=config_path.read_text())
    daemon.wait_for(lambda: not list(daemon.state.glob("chore-*")), "it applied the requests")
    daemon.stop()

    assert not list(daemon.state.glob("failed-*"))
    ledgers = read_ledgers(config_path)
    assert ledgers["herbs"].paused_until == pytest.approx(1799312569 + 48 * 3600, abs=1)
    assert ledgers["lawn"].paused_until == 1e11
    manual_runs = [row for row in read_history(config_path, "--advice") if row["ran_mm"] == "4.0"]
    assert [row["zone"] for row in manual_runs] == ["lawn"]
    rows = {(row["station"], row["time"]): row for row in read_history(config_path)}
    assert sum(station == "east" for station, _ in rows) == 24
    assert rows["north", "2027-01-07T00:00:00Z"]["air_temperature"] == ""  # the pending mark
    assert float(rows["north", "2027-01-07T01:00:00Z"]["air_temperature"]) == 10.25


def test_backup_restores_configuration_model_password_and_history(release_directory, tmp_path):
    config_path = tmp_path / "gateway.toml"
    run_edge_cli("restore", release_directory / "backup.zip", config_path)

    for restored, original in (
        ("gateway.toml", "gateway/gateway.toml"),
        ("password", "gateway/password"),
        ("models/table.tflite", "models/table.tflite"),
    ):
        assert (tmp_path / restored).read_bytes() == (release_directory / original).read_bytes()
    assert read_ledgers(config_path)["lawn"].paused_until == 1e11
    # The database received one more reading after the backup.
    expected = read_expected_rows(release_directory, "raw")
    expected = [row for row in expected if not row["time"].startswith("2027-01-07T09:01")]
    assert select_columns(read_history(config_path, "--raw"), expected[0]) == expected
