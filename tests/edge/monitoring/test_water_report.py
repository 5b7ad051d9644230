import csv
from datetime import date
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge.cli.main import main
from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.monitoring.water_report import build_report, parse_period
from fieldcast_edge.services.advice.requests import ZONE_REQUEST, PauseRequest, WateredRequest
from fieldcast_edge.storage.requests import IMPORT_REQUEST, ImportRequest
from tests.edge.daemon.helpers import HOUR, START_TIME
from tests.edge.histories import make_history, make_station_history

BERLIN = ZoneInfo("Europe/Berlin")


def run_report(gateway, *arguments, suffix="csv"):
    """Stop the daemon and run the command. Return the first CSV row, or the HTML."""
    gateway.replay.close()
    path = gateway.config_path.with_name(f"report.{suffix}")
    assert main(["report", str(gateway.config_path), "-o", str(path), *arguments]) == 0
    text = path.read_text(encoding="utf-8")
    return next(csv.DictReader(text.splitlines())) if suffix == "csv" else text


def record_irrigation(gateway, seconds):
    request = WateredRequest(zone="orchard", time=gateway.replay.time, seconds=seconds)
    gateway.replay.submit_request(ZONE_REQUEST, request)


def test_totals_cover_only_the_local_dates_of_the_period(start_gateway):
    gateway = start_gateway()  # at 12:00 on 1 May, local time
    gateway.send_hours(0.31, hours=11, rain=0.1)
    record_irrigation(gateway, 360)  # at 23:01 on 1 May
    gateway.send_hours(0.31, hours=2, rain=0.2)
    record_irrigation(gateway, 720)  # at 01:01 on 2 May
    gateway.send_hours(0.31, hours=30, rain=0.1)
    row = run_report(gateway, "--from", "2027-05-02", "--to", "2027-05-02")
    assert (row["runs"], row["irrigation_mm"], row["irrigation_litres"]) == ("1", "2.0", "200")
    assert (row["rain_mm"], row["rain_hours"], row["hours"]) == ("2.5", "24", "24")
    assert (row["reference_et_mm"], row["hours_below_refill"]) == ("", "0")
    us_row = run_report(gateway, "--from", "2027-05-01", "--units", "us")
    assert (us_row["irrigation_in"], us_row["irrigation_gallons"]) == ("0.12", "79")


def test_drip_depth_is_over_the_whole_area(start_gateway):
    gateway = start_gateway(
        config_text='[zones.orchard]\nprobes = [{ station = "north" }]\nsoil = "loam"\n'
        "root_depth_cm = 40\nemitters = 50\nemitter_litres_per_hour = 4\narea_m2 = 100\n"
        "wetted_fraction = 0.25\n"
    )
    gateway.send_hours(0.3)
    record_irrigation(gateway, HOUR)
    row = run_report(gateway, "--from", "2027-05-01")
    assert (row["irrigation_litres"], row["irrigation_mm"]) == ("200", "2.0")


def test_hours_below_refill_combine_imported_and_recorded_hours(start_gateway):
    gateway = start_gateway()
    gateway.replay.submit_request(ZONE_REQUEST, PauseRequest(zone="orchard"))
    moisture = np.linspace(0.2295, 0.2105, 20)  # the last 10 are below the refill point
    history = make_history(int(START_TIME // HOUR) - 19, soil_moisture=moisture)
    gateway.replay.submit_request(IMPORT_REQUEST, ImportRequest.from_hourly(history))
    gateway.send_hours(0.21, hours=5)
    assert run_report(gateway, "--from", "2027-04-01")["hours_below_refill"] == "15"


def test_readings_of_a_failed_probe_do_not_count_as_dry_hours(gateway):
    gateway.send_hours(0.03, hours=40)
    row = run_report(gateway, "--from", "2027-05-02", "--to", "2027-05-02")
    assert (row["hours_below_refill"], row["depletion_hours"]) == ("", "0")
    assert "north" in row["problems"]


def test_unreported_run_is_counted_as_advised_and_marked(start_gateway):
    gateway = start_gateway()
    gateway.send_hours(0.21, hours=3)
    row = run_report(gateway, "--from", "2027-05-01")
    assert int(row["runs"]) == int(row["unconfirmed_runs"]) > 0
    assert float(row["irrigation_mm"]) == 10 * int(row["runs"])


def test_page_is_self_contained_and_lists_past_problems(gateway):
    gateway.advance(8 * HOUR)
    gateway.send_hours(0.299, hours=2)
    page = run_report(gateway, "--from", "2027-05-01", suffix="html")
    assert "Station north: " in page
    assert "still open" not in page
    assert not any(text in page for text in ("<script", "href=", "src="))


def test_period_follows_daylight_saving_time_and_ends_by_now():
    assert len(parse_period("2027-03-28", "2027-03-28", START_TIME, BERLIN).hours) == 23
    period = parse_period(None, "2030-01-01", START_TIME, BERLIN)
    assert (period.first_day, period.last_day) == (date(2027, 4, 2), date(2027, 5, 1))
    assert period.end_time == START_TIME


@pytest.mark.parametrize(
    ("first", "last", "message"),
    [
        ("1.5.2027", None, "not a date"),
        (None, "0001-01-01", "not a date"),
        ("2027-04-02", "2027-04-01", "after its end"),
        ("1999-01-01", None, "over 20 years"),
    ],
)
def test_invalid_period_error_gives_the_cause(first, last, message):
    with pytest.raises(FieldcastError, match=message):
        parse_period(first, last, START_TIME, BERLIN)


def test_each_zone_gets_the_evapotranspiration_of_its_own_weather(start_gateway):
    gateway = start_gateway('[zones.lawn]\nweather_from = "south"\ncrop_coefficient = 1\n')
    expected_mm = []
    for station, seed in (("north", 0), ("south", 1)):
        history = make_station_history(days=5, latitude=50.5, longitude=8.6, seed=seed)
        request = ImportRequest.from_hourly(replace(history, station=station))
        gateway.replay.submit_request(IMPORT_REQUEST, request)
        expected_mm.append(estimate_reference_et(history).mm[23:71].sum())
    with gateway.reader.open_state() as state:
        report = build_report(state, parse_period("2025-04-12", "2025-04-13", START_TIME, BERLIN))
    assert [zone.reference_et_mm for zone in report.zones] == pytest.approx(expected_mm)
