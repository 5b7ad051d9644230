import json
import zipfile

import pytest

from fieldcast_edge.core.times import format_timestamp
from tests.integration.daemon.helpers import (
    HOUR,
    MAY_2026,
    SITE_CONFIG,
    copy_model_with_id,
    get_bands,
    get_current_hour_start,
    make_reading,
    publish_hourly_readings,
    read_history,
    read_raw_values,
    run_edge_cli,
)


def count_missing_moisture_hours(daemon, station):
    return [row["soil_moisture"] for row in read_history(daemon, "--station", station)].count("")


def test_backup_of_a_running_gateway_restores_config_models_history_and_calibration(
    broker, client, start_daemon, tmp_path
):
    source, target = start_daemon(broker, config=SITE_CONFIG), start_daemon(broker, start=False)
    model = copy_model_with_id(tmp_path / "model.tflite", "aaaaaa")
    run_edge_cli("install", model, cwd=source.directory)
    for index in range(20):  # enough for live calibration to start
        end_time = MAY_2026 + 14 * HOUR * index
        expected = publish_hourly_readings(
            client, "north", end_time, 14, soil_moisture=0.2 + index % 2 / 50
        )
    status = json.loads(run_edge_cli("status", "--json", cwd=source.directory))
    assert '"forecasts": 1' in json.dumps(status)
    backup = tmp_path / "backup.zip"
    run_edge_cli("backup", "-o", backup, cwd=source.directory)
    assert backup.stat().st_mode & 0o077 == 0
    assert "in use" in run_edge_cli("restore", backup, cwd=source.directory, expect_failure=True)
    assert source.stop() == 0

    output = run_edge_cli("restore", backup, cwd=target.directory)
    [previous_config] = target.directory.glob("gateway.toml.before-*")
    assert previous_config.name in output
    assert target.config_file.read_text() == SITE_CONFIG
    assert read_history(target, "--raw") == read_history(source, "--raw")
    target.start()
    client.clear()
    forecast = publish_hourly_readings(client, "north", end_time, 1, soil_moisture=0.22)
    assert (forecast["model"], get_bands(forecast)) == ("moisture-aaaaaa", get_bands(expected))


def test_restoring_an_unrelated_zip_changes_nothing(tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("gateway.toml", "")
    output = run_edge_cli("restore", "photos.zip", cwd=tmp_path, expect_failure=True)
    assert "not a valid fieldcast backup" in output
    assert [path.name for path in tmp_path.iterdir()] == ["photos.zip"]


@pytest.mark.parametrize("daemon_running", [False, True])
def test_import_is_idempotent_and_equivalent_to_live_history(
    broker, client, start_daemon, tmp_path, daemon_running
):
    source, table = start_daemon(broker, config=SITE_CONFIG), tmp_path / "hourly.csv"
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - HOUR, 100, rain=0.2)
    run_edge_cli("history", "-o", table, cwd=source.directory)
    expected_forecast = publish_hourly_readings(client, "north", now, 1)
    expected_rows = read_history(source)
    assert source.stop() == 0

    target = start_daemon(broker, config=SITE_CONFIG, start=daemon_running)
    for _ in range(2):
        output = run_edge_cli("import", table, cwd=target.directory)
        assert "100 hours of 1 station(s) imported" in output
    if not daemon_running:
        target.start()
    forecast = publish_hourly_readings(client, "north", now, 1)
    assert get_bands(forecast) == get_bands(expected_forecast)
    assert read_history(target) == expected_rows


def test_bad_period_is_masked_in_forecasts_and_history_until_cleared(broker, client, start_daemon):
    daemon, now = start_daemon(broker, config=SITE_CONFIG), get_current_hour_start()
    for station, moisture in {"north": 0.02, "gap": None}.items():
        publish_hourly_readings(client, station, now - 20 * HOUR, 40)
        client.publish_all(
            (f"fieldcast/{station}/reading", make_reading(now - age * HOUR, soil_moisture=moisture))
            for age in range(15, 20)
        )
        publish_hourly_readings(client, station, now - HOUR, 14)
    period = format_timestamp(now - 20 * HOUR), format_timestamp(now - 15 * HOUR)
    run_edge_cli("mark", "north", "--bad", *period, cwd=daemon.directory)
    north, gap = (publish_hourly_readings(client, station, now, 1) for station in ("north", "gap"))
    assert get_bands(north) == get_bands(gap)
    assert count_missing_moisture_hours(daemon, "north") == 5
    assert len([row for row in read_raw_values(daemon) if row["value"] == "0.02"]) == 5

    run_edge_cli("mark", "north", "--clear", cwd=daemon.directory)
    assert count_missing_moisture_hours(daemon, "north") == 0
    output = run_edge_cli("mark", "nroth", "--reseated", cwd=daemon.directory, expect_failure=True)
    assert "north" in output


def test_reinstalled_probe_warms_up_again_and_exports_as_two_stations(broker, client, start_daemon):
    daemon, now = start_daemon(broker, config=SITE_CONFIG), get_current_hour_start()
    publish_hourly_readings(client, "north", now - 5 * HOUR, 50)
    publish_hourly_readings(client, "north", now - HOUR, 4, soil_moisture=0.11)
    assert daemon.stop() == 0
    reinstalled_at = format_timestamp(now - 4.5 * HOUR)
    run_edge_cli("mark", "north", "--reseated", reinstalled_at, cwd=daemon.directory)
    daemon.start()
    forecast = publish_hourly_readings(client, "north", now, 1, soil_moisture=0.11)
    assert (forecast["status"], forecast["reason"]) == ("warming_up", "only 5 h of history so far")
    former_name = f"north-until-{format_timestamp(now - 5 * HOUR)[:13]}"
    assert [row["station"] for row in read_history(daemon)] == [former_name] * 50 + ["north"] * 5
