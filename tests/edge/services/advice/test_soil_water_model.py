import numpy as np
import pytest

from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.services.advice.requests import WateredRequest
from tests.support.zones import HOUR, ORCHARD, SITE, VALVE, get_decision, get_weather, parse_time

UNPROBED = ORCHARD.replace(
    'probes = [{ station = "north", depth_cm = 20 }]', 'weather_from = "mast"'
)
LAWN = SITE + UNPROBED + "crop_coefficient = 0.8\n"
FULL = LAWN + "initial_depletion_mm = 0\n"
DRIP = "emitters = 100\nemitter_litres_per_hour = 4\narea_m2 = 200\nwetted_fraction = 0.5"


def send_weather(gateway, hours, station="mast", **values):
    for _ in range(hours):
        gateway.now += HOUR
        gateway.send_reading(station=station, **(get_weather(gateway.now) | values))
    return gateway.advice


def get_total_et(gateway):
    state = gateway.replay.daemon.state
    history = state.view.get_window(state.get_station("mast"))
    return float(np.nansum(estimate_reference_et(history).estimated_mm))


def test_new_balance_starts_at_the_refill_point(start_gateway):
    gateway = start_gateway(LAWN)
    assert get_decision(gateway.advance(0)) == ("unknown", "weather", 0)
    advice = send_weather(gateway, 1)
    assert (advice["action"], advice["basis"]) == ("water", "water_balance")
    assert advice["depletion_mm"] == pytest.approx(40, abs=1)


@pytest.mark.parametrize(("rate", "factor"), [("rate_mm_per_hour = 10", 0.8), (DRIP, 1.6)])
def test_depletion_is_crop_evapotranspiration_minus_rain(start_gateway, rate, factor):
    gateway = start_gateway(FULL.replace("rate_mm_per_hour = 10", rate))
    send_weather(gateway, 48)
    send_weather(gateway, 1, rain=5)
    gateway.kill_and_restart()
    advice = send_weather(gateway, 30)
    assert advice["depletion_mm"] == pytest.approx(factor * get_total_et(gateway) - 5, abs=1)
    assert advice["flags"] == []


def test_excess_rain_drains_unless_the_zone_is_covered(start_gateway):
    assert send_weather(start_gateway(FULL), 3, rain=30)["depletion_mm"] == 0
    assert send_weather(start_gateway(FULL + "covered = true"), 3, rain=30)["depletion_mm"] > 1


def test_advised_water_counts_where_no_valve_reports(start_gateway):
    gateway = start_gateway(LAWN)
    advice = send_weather(gateway, 10 * 24)
    applied_mm = sum(run["mm"] for run in gateway.list_runs())
    expected_mm = 40 + 0.8 * get_total_et(gateway) - applied_mm
    assert advice["depletion_mm"] == pytest.approx(expected_mm, abs=1.5)
    assert 0 < advice["depletion_mm"] < 40
    assert advice["irrigation_counted"] == "advised"


def test_reported_water_replaces_advised_water(start_gateway):
    gateway = start_gateway(VALVE + LAWN)
    before = send_weather(gateway, 1)["depletion_mm"]
    gateway.now += 720
    advice = gateway.send_valve_report(False, 720)
    assert advice["depletion_mm"] == pytest.approx(before - 2, abs=0.3)
    assert advice["irrigation_counted"] == "reported"
    advice = gateway.submit(WateredRequest(zone="orchard", time=gateway.now - 1, seconds=HOUR))
    assert advice["depletion_mm"] == pytest.approx(before - 12, abs=0.3)


def test_stale_weather_gives_unknown_and_the_gap_is_estimated(start_gateway):
    gateway = start_gateway(FULL)
    daily_mm = send_weather(gateway, 48)["depletion_mm"] / 2
    assert get_decision(gateway.advance(4 * HOUR)) == ("unknown", "weather", 0)
    assert "weather_missing" in gateway.get_problem_codes()
    gateway.now += 43 * HOUR - 5
    assert send_weather(gateway, 1)["depletion_mm"] == pytest.approx(4 * daily_mm, rel=0.1)


def test_stuck_gauge_is_ignored(start_gateway):
    gateway = start_gateway(FULL)
    assert send_weather(gateway, 4 * 24, rain=8)["depletion_mm"] > 10
    assert "rain_gauge_stuck" in gateway.get_problem_codes()


def test_frost_gives_unknown(start_gateway):
    assert send_weather(start_gateway(LAWN), 2, air_temperature=-4)["cause"] == "frozen"


@pytest.mark.parametrize(
    ("today", "expected_cause", "expected_refill_mm"),
    [
        # Loam holds 140 mm per metre, of which maize may deplete 55%.
        ("2027-04-20", "dry", 0.2 * 77),
        ("2027-06-04", "dry", 0.6 * 77),
        ("2027-07-20", "dry", 77),
        ("2027-10-01", "off_season", 77),
    ],
)
def test_crop_sets_the_root_depth_and_the_season(
    start_gateway, today, expected_cause, expected_refill_mm
):
    zone = '[zones.field]\nweather_from = "mast"\nsoil = "loam"\nrate_mm_per_hour = 5\n'
    zone += 'crop = "maize"\nseason_start = "04-15"'
    advice = send_weather(start_gateway(SITE + zone, parse_time(f"{today}T10:00Z")), 1)
    assert advice["cause"] == expected_cause
    assert advice["refill_at_mm"] == pytest.approx(expected_refill_mm, abs=0.1)


def test_zone_continues_from_its_last_good_depletion_when_its_probe_fails(start_gateway):
    config = SITE + ORCHARD + 'weather_from = "mast"\non_probe_failure = "water_balance"'
    gateway = start_gateway(config, drying=None)
    for hour in range(30):
        send_weather(gateway, 1)
        assert gateway.send_reading(0.28 - hour / 2900)["basis"] == "probes"
    for _ in range(4):
        send_weather(gateway, 1)
        advice = gateway.send_reading(0.04)
    assert (advice["basis"], advice["action"]) == ("water_balance", "wait")
    assert advice["depletion_mm"] == pytest.approx(20.5, abs=1)
    send_weather(gateway, 5 * 24)
    assert gateway.list_runs()
    assert "probe_fault" in gateway.get_problem_codes()


def test_wet_bare_soil_of_an_annual_crop_evaporates(start_gateway):
    config = SITE + UNPROBED + 'crop = "maize"\nseason_start = "06-30"\ninitial_depletion_mm = 0'
    dry, wetted = start_gateway(config), start_gateway(config)
    send_weather(dry, 1)
    send_weather(wetted, 1, rain=25)
    assert send_weather(dry, 24)["depletion_mm"] == pytest.approx(0.15 * get_total_et(dry), abs=0.2)
    assert send_weather(wetted, 24)["depletion_mm"] == pytest.approx(
        1.2 * get_total_et(wetted), rel=0.15
    )


def test_zone_that_its_limit_keeps_dry_is_reported(start_gateway):
    gateway = start_gateway(LAWN + "daily_limit_minutes = 5")
    send_weather(gateway, 60)
    assert "zone_too_dry" in gateway.get_problem_codes()


def test_dead_pyranometer_does_not_stop_evapotranspiration(start_gateway):
    working = send_weather(start_gateway(FULL), 72)["depletion_mm"]
    dead = send_weather(start_gateway(FULL), 72, irradiance=0)["depletion_mm"]
    assert dead == pytest.approx(working, rel=0.3)


def test_runs_that_a_reporting_valve_skips_are_not_credited_and_are_bounded(start_gateway):
    gateway = start_gateway(VALVE + LAWN)
    gateway.send_valve_report(False, 1)
    advice = send_weather(gateway, 4 * 24)
    assert get_decision(advice) == ("unknown", "no_response", 0)
    assert advice["depletion_mm"] > 50
    assert sum(run["mm"] for run in gateway.list_runs()) == pytest.approx(60)
    gateway.send_valve_report(False, 60)
    assert send_weather(gateway, 2)["action"] == "water"


def test_water_balance_replaces_a_probe_that_loses_contact_gradually(start_gateway):
    config = SITE + ORCHARD + 'weather_from = "mast"\non_probe_failure = "water_balance"'
    gateway = start_gateway(config)
    for hour in range(7 * 24):
        send_weather(gateway, 1)
        advice = gateway.send_reading(np.interp(hour, (60, 72), (0.28, 0.15)))
    assert (advice["basis"], advice["action"]) == ("water_balance", "wait")
