import re

import pytest

from fieldcast_edge import config_file
from fieldcast_edge.monitoring.overview import collect_problems
from fieldcast_edge.monitoring.state_reader import StateReader
from fieldcast_edge.monitoring.web.app import create_app
from fieldcast_edge.monitoring.web.context import Dashboard
from fieldcast_edge.services.advice.repository import read_ledger
from tests.edge.daemon.helpers import HOUR, START_TIME, send_reading

PATHS = [
    "/",
    "/zones/orchard",
    "/zones/orchard?period=season",
    "/stations",
    "/stations/north?period=month",
    "/report",
    "/report.csv",
    "/metrics",
    "/api/status",
]


def get_ledger(gateway):
    return read_ledger(gateway.replay.daemon.state.records, "orchard")


def list_file_states(directory):
    """SQLite's -shm file is shared memory, which the running daemon modifies at each commit."""
    paths = [directory, *(path for path in directory.iterdir() if "-shm" not in path.name)]
    return {path.name: path.stat().st_mtime_ns for path in paths}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("hours", [0, 3])
def test_every_page_renders_with_and_without_readings(start_gateway, hours):
    gateway = start_gateway()
    gateway.send_hours(0.3, hours)
    client = gateway.create_client()
    for path in PATHS:
        response = client.get(path)
        assert response.status_code == 200, path
        assert not re.search(r"\b(nan|inf)\b|>None</(b|td|span)", response.text), path


def test_gateway_without_zones_or_stations_explains_the_next_step(start_gateway):
    client = start_gateway(config_text="").create_client()
    assert "[zones.NAME]" in client.get("/").text
    assert "fieldcast-edge listen" in client.get("/stations").text


def test_missing_database_is_explained_and_not_created(tmp_path):
    (tmp_path / "gateway.toml").touch()
    reader = StateReader(lambda: config_file.load(tmp_path / "gateway.toml"))
    client = create_app(Dashboard(reader=reader)).test_client()
    assert "No data from the daemon" in client.get("/").text
    assert "fieldcast_daemon_up 0.0" in client.get("/metrics").text
    assert client.get("/api/status").json["ok"] is False
    assert not (tmp_path / "state").exists()


def test_overview_shows_depletion_and_never_shows_a_dry_zone_as_ok(gateway):
    client = gateway.create_client()
    page = client.get("/").text
    assert 'class="card zone ok"' in page
    assert "8.2 of 40.0 mm used" in page
    gateway.post_form(client, "/zones/orchard/pause")
    for moisture in (0.29, 0.275, 0.26, 0.245, 0.23, 0.215):
        gateway.send_hours(moisture, hours=8)
    assert 'class="card zone dry"' in client.get("/").text


def test_stopped_daemon_is_the_first_problem_and_its_advice_expires(gateway):
    gateway.replay.restart(downtime_seconds=HOUR)
    gateway.advance(600)
    page = gateway.create_client().get("/").text
    assert re.search("<summary>(.*?)</summary>", page)[1] == "The daemon is not running."
    assert 'class="card zone unknown"' in page


def test_daemon_that_stops_saving_is_reported(gateway):
    with gateway.reader.open_state() as state:
        assert collect_problems(state, gateway.replay.time) == []
        (problem,) = collect_problems(state, gateway.replay.time + HOUR)
    assert problem.code == "state_outdated"


@pytest.mark.parametrize("is_running", [True, False])
def test_page_views_write_nothing(gateway, is_running):
    if not is_running:
        gateway.replay.restart(downtime_seconds=HOUR)
    expected = list_file_states(gateway.replay.state_directory)
    client = gateway.create_client()
    for path in PATHS:
        client.get(path)
    assert list_file_states(gateway.replay.state_directory) == expected


def test_pause_and_resume_reach_the_daemon(gateway):
    client, start_time = gateway.create_client(), gateway.replay.time
    page = gateway.post_form(client, "/zones/orchard/pause", hours="24").text
    assert get_ledger(gateway).paused_until == pytest.approx(start_time + 24 * HOUR, abs=10)
    assert "paused until Sun 2 May 15:01" in page  # 13:01 UTC
    gateway.post_form(client, "/zones/orchard/resume")
    assert get_ledger(gateway).paused_until == 0


@pytest.mark.parametrize(
    ("amount", "unit", "expected_seconds"),
    [(5, "mm", 1800), (30, "minutes", 1800), (500, "L", 1800), (1, "in", 9144), (100, "gal", 1363)],
)
def test_manual_irrigation_is_converted_to_valve_seconds(gateway, amount, unit, expected_seconds):
    client = gateway.create_client()
    page = gateway.post_form(client, "/zones/orchard/watered", amount=amount, unit=unit).text
    (run,) = get_ledger(gateway).runs
    assert run.reported_seconds == pytest.approx(expected_seconds, abs=1)
    assert 'class="irrigation"' in page


@pytest.mark.parametrize("amount", ["", "0", "-1", "nan", "inf", "401", "ten"])
def test_invalid_irrigation_amount_is_rejected(gateway, amount):
    client = gateway.create_client()
    page = gateway.post_form(client, "/zones/orchard/watered", amount=amount, unit="mm").text
    assert "Nothing was recorded" in page
    assert not (get_ledger(gateway) and get_ledger(gateway).runs)


def test_us_units_apply_to_later_pages(gateway):
    client = gateway.create_client()
    page = gateway.post_form(client, "/units", system="us", next="/stations/north").text
    assert "68.0 °F" in page
    assert "0.32 of 1.57 in used" in client.get("/").text


def test_configuration_edit_is_applied_and_an_invalid_one_is_ignored(gateway):
    client, text = gateway.create_client(), gateway.config_path.read_text()
    gateway.config_path.write_text(text.replace("zones.orchard", 'zones."Südhang 2"'), "utf-8")
    assert 'href="/zones/S%C3%BCdhang%202"' in client.get("/").text
    gateway.config_path.write_text("[zones")
    assert client.get("/zones/Südhang 2").status_code == 200


def test_text_from_the_url_is_escaped(gateway):
    client = gateway.create_client()
    for path, status in [("/zones/<b>x", 404), ("/stations/<b>x", 404), ("/report?from=<b>x", 400)]:
        response = client.get(path)
        assert response.status_code == status
        assert "&lt;b&gt;x" in response.text
        assert "<b>x" not in response.text


FARM_CONFIG = """
[pumps.well]
max_zones = 1
meter = "meter"

[zones.kiwi]
probes = [{ station = "kiwi" }]
field_capacity_kpa = 15
refill_point_kpa = 60
soil = "loam"
root_depth_cm = 40
rate_mm_per_hour = 10

[zones.lawn]
weather_from = "mast"
crop_coefficient = 0.9
soil = "loam"
root_depth_cm = 30
rate_mm_per_hour = 10
pump = "well"

[zones.meadow]
weather_from = "mast"
crop_coefficient = 0.9
soil = "loam"
root_depth_cm = 30
rate_mm_per_hour = 10
pump = "well"

[zones.incomplete]
"""


def test_tension_probes_pump_queues_and_zones_without_probes_are_shown(start_gateway):
    gateway = start_gateway(FARM_CONFIG)
    client, overviews = gateway.create_client(), ""
    for hour in range(1, 5):
        time = START_TIME + hour * HOUR
        send_reading(gateway.replay, time, "kiwi", soil_tension=30 + hour / 10)
        send_reading(gateway.replay, time, "meter", flow_counter=1000 * hour)
        send_reading(
            gateway.replay, time, "mast", air_temperature=20 + hour, irradiance=400, rain=0
        )
        gateway.advance(60)
        overviews += client.get("/").text
    assert "#1 in well queue" in overviews
    kiwi_page = client.get("/zones/kiwi").text
    assert "Soil water tension (kPa)" in kiwi_page
    assert "refill point 60" in kiwi_page
    assert "Root zone depletion" in client.get("/zones/lawn").text
    assert 'fieldcast_station_soil_tension_kpa{station="kiwi"} 30.4' in client.get("/metrics").text
    for path in (
        "/zones/incomplete",
        "/stations/meter",
        "/stations/kiwi",
        "/report",
        "/api/status",
    ):
        assert client.get(path).status_code == 200
