import pytest

from fieldcast_edge.services.advice.requests import PauseRequest, ResumeRequest
from tests.support.open_meteo import build_certain_rain_response
from tests.support.zones import HOUR, ORCHARD, START, get_decision, parse_time

UNCAPPED = ORCHARD.replace("minutes = 60", "minutes = 600")
NIGHT_WINDOW = '[site]\ntimezone = "America/New_York"\n' + ORCHARD + 'windows = ["23:00-00:30"]\n'
SLOW_DRYING = (0.001, 0.001)


def test_dry_soil_gets_the_longest_run_with_an_expiry(start_gateway):
    gateway = start_gateway()
    advice = gateway.send_reading(0.20)
    assert get_decision(advice) == ("water", "dry", 3600)
    assert (advice["mm"], advice["depletion_mm"], advice["hours_to_refill"]) == (10, 48, 0)
    assert parse_time(advice["valid_until"]) == START + 300
    messages = [message for message in gateway.messages if "advice" in message.topic]
    assert {(m.topic, m.retained) for m in messages} == {("fieldcast/orchard/advice", False)}


def test_refill_leaves_storage_for_rain(start_gateway):
    assert start_gateway(UNCAPPED).send_reading(0.22)["mm"] == pytest.approx(32, abs=0.01)


def test_moist_soil_waits_and_reports_hours_to_refill(start_gateway):
    advice = start_gateway(drying=(0.002, 0.001)).send_reading(0.28)
    assert get_decision(advice) == ("wait", "moist", 0)
    assert (advice["hours_to_refill"], advice["hours_to_refill_earliest"]) == (45, 30)


def test_hours_to_refill_count_from_now_instead_of_the_reading(start_gateway):
    gateway = start_gateway(drying=SLOW_DRYING)
    gateway.send_reading(0.28)
    assert gateway.advance(2 * HOUR)["hours_to_refill"] == 58


def test_irrigation_starts_before_the_refill_point_is_reached(start_gateway):
    assert start_gateway(drying=SLOW_DRYING).send_reading(0.225)["action"] == "water"
    assert start_gateway().send_reading(0.225)["action"] == "wait"


def test_extreme_forecast_does_not_water_wet_soil(start_gateway):
    assert start_gateway(drying=(0.05, 0.05)).send_reading(0.29)["action"] == "wait"


def test_refill_continues_above_the_refill_point_until_complete(start_gateway):
    gateway, moisture = start_gateway(ORCHARD + "daily_limit_minutes = 600"), 0.22
    durations = []
    for _ in range(8):
        advice = gateway.send_reading(moisture)
        durations.append(advice["seconds"])
        moisture += advice["mm"] / 400
        gateway.now += 2 * HOUR
    assert durations == [3600, 3600, 3600, 0, 0, 0, 0, 0]


def test_unreachable_field_capacity_gets_only_one_refill(start_gateway):
    gateway = start_gateway()
    for moisture in [0.22] + [0.25] * 48:
        gateway.send_reading(moisture)
        gateway.now += 2 * HOUR
    assert sum(run["mm"] for run in gateway.list_runs()) == 30


def test_drip_duration_is_for_the_wetted_soil(start_gateway):
    drip = "emitters = 100\nemitter_litres_per_hour = 4\narea_m2 = 200\nwetted_fraction = 0.25"
    advice = start_gateway(ORCHARD.replace("rate_mm_per_hour = 10", drip)).send_reading(0.2)
    assert (advice["seconds"], advice["mm"], advice["litres"]) == (3600, 8, 400)


def test_shortest_run_that_would_overfill_is_not_advised(start_gateway):
    advice = start_gateway(UNCAPPED + "shortest_run_minutes = 300").send_reading(0.21)
    assert get_decision(advice) == ("wait", "short_run", 0)


def test_run_waits_for_the_window_in_site_time(start_gateway):
    gateway = start_gateway(NIGHT_WINDOW, parse_time("2027-07-01T22:59:30-04:00"))
    advice = gateway.send_reading(0.2)
    assert get_decision(advice) == ("wait", "window", 0)
    assert "Thu 23:00" in advice["reason"]
    assert get_decision(gateway.advance(30)) == ("water", "dry", 3600)


def test_run_started_at_its_expiry_ends_inside_the_window(start_gateway):
    gateway = start_gateway(NIGHT_WINDOW, parse_time("2027-07-02T00:10:00-04:00"))
    advice = gateway.send_reading(0.2)
    window_end = parse_time("2027-07-02T00:30:00-04:00")
    assert parse_time(advice["valid_until"]) + advice["seconds"] == window_end
    assert gateway.advance(121)["action"] == "wait"


def test_soil_that_will_not_last_until_the_next_window_is_watered_now(start_gateway):
    night = parse_time("2027-07-01T23:00:00-04:00")
    assert start_gateway(NIGHT_WINDOW, night, SLOW_DRYING).send_reading(0.245)["action"] == "water"
    assert start_gateway(ORCHARD, night, SLOW_DRYING).send_reading(0.245)["action"] == "wait"


def test_timed_pause_survives_a_restart_and_expires(start_gateway):
    gateway = start_gateway()
    gateway.send_reading(0.3)
    gateway.submit(PauseRequest(zone="orchard", until=START + HOUR))
    gateway.kill_and_restart()
    gateway.now += 1
    assert get_decision(gateway.send_confirmed_reading(0.2)) == ("wait", "paused", 0)
    assert gateway.advance(HOUR)["action"] == "water"


def test_indefinite_pause_lasts_until_resume(start_gateway):
    gateway = start_gateway()
    gateway.submit(PauseRequest(zone="orchard"))
    assert gateway.send_reading(0.2)["reason"] == "The zone is paused."
    assert gateway.submit(ResumeRequest(zone="orchard"))["action"] == "water"
    assert start_gateway(ORCHARD + "paused = true").send_reading(0.2)["cause"] == "paused"


@pytest.mark.parametrize(
    ("moisture", "rain_mm", "rain_hour", "extra_config", "expected_cause"),
    [
        (0.23, 0, 6, "", "dry"),
        (0.23, 20, 6, "", "rain"),
        (0.23, 20, 30, "", "dry"),
        (0.21, 20, 1, "", "dry"),
        (0.23, 20, 6, "[stations.north]\ncovered = true", "dry"),
    ],
)
def test_rain_defers_irrigation_only_if_the_soil_will_last(
    start_gateway, moisture, rain_mm, rain_hour, extra_config, expected_cause
):
    gateway = start_gateway(ORCHARD + extra_config, drying=SLOW_DRYING)
    response = build_certain_rain_response(START, rain_mm, rain_hour)
    gateway.publish("fieldcast/north/weather", response)
    assert gateway.send_reading(moisture)["cause"] == expected_cause


def test_run_before_rain_only_covers_the_deficit(start_gateway):
    gateway = start_gateway(UNCAPPED, drying=SLOW_DRYING)
    gateway.publish("fieldcast/north/weather", build_certain_rain_response(START, 60, 20))
    assert gateway.send_reading(0.21)["mm"] == pytest.approx(4 + 12 * 0.4, abs=0.1)
