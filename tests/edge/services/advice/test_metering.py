import pytest

from fieldcast_edge.services.advice import repository
from fieldcast_edge.services.advice.requests import ResumeRequest
from tests.support.zones import HOUR, ORCHARD, VALVE, get_decision

METERED = VALVE + ORCHARD + 'area_m2 = 100\nmeter = "meter"\n'


def run_valve(gateway, start_litres, litres):
    """Follow one hour of advice, while the meter counts `litres`."""
    gateway.publish("fieldcast/meter/reading", {"flow_counter": start_litres})
    assert gateway.send_reading(0.2)["seconds"] == HOUR
    gateway.send_valve_report(True, HOUR)
    for step in range(1, 9):
        gateway.now += 600
        total = start_litres + litres * min(step / 6, 1)
        gateway.publish("fieldcast/meter/reading", {"flow_counter": total})
        if step == 6:
            gateway.send_valve_report(False, HOUR)
    advice = gateway.advance(60)
    gateway.now += HOUR
    return advice


def test_metered_volume_replaces_the_timed_estimate(start_gateway):
    gateway = start_gateway(METERED)
    assert run_valve(gateway, 5000, 700)["depletion_mm"] == pytest.approx(48 - 7, abs=0.1)
    [entry] = [entry for entry in repository.read_log(gateway.records) if entry.seconds]
    assert (entry.ran_litres, entry.ran_mm, entry.outcome) == (700, 7, "metered")


@pytest.mark.parametrize("litres", [0, 500])
def test_run_with_little_flow_counts_in_full_against_the_limit(start_gateway, litres):
    gateway = start_gateway(METERED + "daily_limit_minutes = 60")
    assert run_valve(gateway, 5000, litres)["depletion_mm"] == pytest.approx(
        48 - litres / 100, abs=0.1
    )
    assert gateway.send_reading(0.2)["cause"] == "daily_limit"


def test_two_runs_without_flow_give_unknown_until_resume(start_gateway):
    gateway = start_gateway(METERED + "daily_limit_minutes = 600")
    run_valve(gateway, 5000, 0)
    run_valve(gateway, 5000, 0)
    assert get_decision(gateway.kill_and_restart()) == ("unknown", "no_flow", 0)
    assert gateway.submit(ResumeRequest(zone="orchard"))["action"] == "water"


def test_runs_that_the_controller_skips_are_not_metered(start_gateway):
    gateway = start_gateway(METERED)
    gateway.send_valve_report(False, 1)
    for _ in range(36):
        gateway.now += 600
        gateway.publish("fieldcast/meter/reading", {"flow_counter": 5000})
        advice = gateway.send_reading(0.2)
    assert (len(gateway.list_runs()), advice["cause"]) == (2, "daily_limit")
