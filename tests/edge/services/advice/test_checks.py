import pytest

from fieldcast_edge.services.advice.repository import read_ledger
from fieldcast_edge.services.advice.requests import ResumeRequest
from tests.support.zones import HOUR, ORCHARD, VALVE

SHORT_RUNS = VALVE + ORCHARD.replace("minutes = 60", "minutes = 15")


def test_run_that_ends_early_is_credited_and_flagged(start_gateway):
    gateway = start_gateway(SHORT_RUNS)
    assert gateway.send_reading(0.2)["seconds"] == 900
    assert gateway.send_valve_report(True, 900)["cause"] == "running"
    gateway.now += 312
    advice = gateway.send_valve_report(False, 312)
    assert (advice["cause"], advice["depletion_mm"]) == ("soaking", 47.1)
    assert advice["flags"] == ["Zone orchard: shortfall: 312 s ran of the 900 s advised"]
    assert gateway.advance(HOUR + 1)["seconds"] == 900


def test_missing_end_report_gives_unknown_across_a_restart(start_gateway):
    gateway = start_gateway(SHORT_RUNS)
    gateway.send_reading(0.2)
    gateway.send_valve_report(True, 900)
    gateway.now += 900 + 121
    advice = gateway.kill_and_restart()
    assert (advice["action"], advice["seconds"], advice["depletion_mm"]) == ("unknown", 0, 48)
    assert advice["reason"].startswith("Run not confirmed")
    gateway.send_readings(0.2, hours=23)
    assert len(gateway.list_runs()) == 1


@pytest.mark.parametrize("remedy", ["late report", "resume", "timeout"])
def test_unconfirmed_run_does_not_block_the_zone_permanently(start_gateway, remedy):
    gateway = start_gateway(SHORT_RUNS)
    gateway.send_valve_report(True, 900)
    gateway.send_readings(0.2, hours=2)
    assert gateway.advice["cause"] == "unconfirmed"
    if remedy == "late report":
        gateway.send_valve_report(False, 900)
    elif remedy == "resume":
        gateway.submit(ResumeRequest(zone="orchard"))
    gateway.send_readings(0.2, hours=23 if remedy == "timeout" else 2)
    assert gateway.list_runs()


def test_reported_water_without_probe_response_gives_unknown(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD)
    for _ in range(60):
        if gateway.send_reading(0.2)["action"] == "water":
            gateway.now += HOUR
            gateway.send_valve_report(False, HOUR)
        gateway.now += HOUR
    assert "no_response" in {advice["cause"] for advice in gateway.list_advice()}


@pytest.mark.parametrize("open_loop", [False, True])
def test_advised_water_without_probe_response_is_flagged_in_closed_loop(start_gateway, open_loop):
    gateway = start_gateway(open_loop=open_loop)
    gateway.send_readings(0.2, hours=48)
    assert ("have not responded" in " ".join(gateway.advice["flags"])) != open_loop


def test_late_end_report_of_a_dismissed_run_is_not_a_second_run(start_gateway):
    gateway = start_gateway(SHORT_RUNS + "paused = true")
    gateway.send_valve_report(True, 900)
    gateway.now += 1200
    gateway.submit(ResumeRequest(zone="orchard"))
    gateway.now += 60
    gateway.send_valve_report(False, 1260)
    assert [run.counted_seconds for run in read_ledger(gateway.records, "orchard").runs] == [1260]
