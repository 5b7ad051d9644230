import pytest

from fieldcast_edge.services.advice.requests import PauseRequest, ResumeRequest
from tests.support.zones import HOUR, START, get_decision, parse_config, parse_time

DEFAULTS = """
[zone_defaults]
field_capacity = 0.32
refill_point = 0.22
root_depth_cm = 40
rate_mm_per_hour = 10
area_m2 = 100
pump = "well"
"""
VALVES = '[devices.controller]\nsource = "opensprinkler"\nzones = { 0 = "a", 1 = "b", 2 = "c" }\n'


def create_config(pump_keys="", zone_names="abc", default_keys=""):
    zones = "".join(f'[zones.{name}]\nprobes = ["{name}-probe"]\n' for name in zone_names)
    return f"[pumps.well]\n{pump_keys}\n{DEFAULTS}{default_keys}\n{zones}"


def send_moistures(gateway, **moistures):
    messages = [
        (
            f"fieldcast/{zone}-probe/reading",
            f'{{"time": {gateway.now}, "soil_moisture": {value}}}'.encode(),
        )
        for zone, value in moistures.items()
    ]
    gateway.call("deliver_batch", gateway.now, messages)


def list_starts(gateway):
    return [(run["zone"], parse_time(run["issued"]) - START) for run in gateway.list_runs()]


def test_driest_zone_is_served_first_and_the_others_say_why_they_wait(start_gateway):
    gateway = start_gateway(create_config())
    send_moistures(gateway, a=0.21, b=0.19, c=0.20)
    gateway.advance(60)
    assert list_starts(gateway) == [("b", 0)]
    last, second = gateway.get_advice("a"), gateway.get_advice("c")
    assert get_decision(last) == ("wait", "pump", 0)
    assert last["reason"] == (
        "Pump well is serving b, and then c. This zone is expected to start at about Thu 12:05."
    )
    assert (second["queue_position"], second["next_run"]) == (1, "2027-07-01T11:05:00Z")


def test_silent_run_is_not_renewed_and_reserves_the_pump_across_a_kill(start_gateway):
    gateway = start_gateway(create_config("rest_minutes = 10", "ab"))
    send_moistures(gateway, a=0.19, b=0.20)
    first_expiry = gateway.get_advice("a")["valid_until"]
    gateway.advance(120)
    assert gateway.get_advice("a")["valid_until"] == first_expiry
    gateway.advance(181)
    assert gateway.get_advice("a")["action"] == "wait"
    gateway.kill_and_restart()
    gateway.advance(1.5 * HOUR)
    assert list_starts(gateway) == [("a", 0), ("b", 300 + HOUR + 600)]


def test_end_report_releases_the_pump(start_gateway):
    gateway = start_gateway(VALVES + create_config())
    send_moistures(gateway, a=0.19, b=0.20, c=0.30)
    gateway.publish("opensprinkler/station/0", {"state": 1, "duration": 3600})
    gateway.now += 600
    gateway.publish("opensprinkler/station/0", {"state": 0, "duration": 600})
    gateway.advance(2)
    assert list_starts(gateway) == [("a", 0), ("b", 600)]


def test_manual_run_occupies_the_pump_until_it_ends(start_gateway):
    gateway = start_gateway(VALVES + create_config())
    gateway.publish("opensprinkler/station/2", {"state": 1, "duration": 0})
    for _ in range(3):
        send_moistures(gateway, a=0.20, c=0.30)
        gateway.now += HOUR
    assert gateway.list_runs() == []
    gateway.publish("opensprinkler/station/2", {"state": 0, "duration": 3 * HOUR})
    gateway.advance(2)
    assert list_starts(gateway) == [("a", 3 * HOUR)]


@pytest.mark.parametrize(
    ("pump_keys", "expected_count"),
    [
        ("max_zones = 2", 2),
        ("max_litres_per_hour = 1999", 1),
        ("max_litres_per_hour = 3000", 3),
        ("max_litres_per_hour = 3000\nmax_zones = 2", 2),
    ],
)
def test_simultaneous_runs_respect_the_limits(start_gateway, pump_keys, expected_count):
    gateway = start_gateway(create_config(pump_keys))
    send_moistures(gateway, a=0.21, b=0.19, c=0.20)
    gateway.advance(60)
    assert {run["zone"] for run in gateway.list_runs()} == set("bca"[:expected_count])


def test_run_of_a_removed_zone_keeps_its_reservation(start_gateway):
    gateway = start_gateway(create_config(zone_names="ab"))
    send_moistures(gateway, a=0.19, b=0.20)
    gateway.call("reload", parse_config(create_config(zone_names="b")))
    gateway.advance(1.5 * HOUR)
    assert list_starts(gateway) == [("a", 0), ("b", 300 + HOUR)]


def test_paused_zone_does_not_hold_up_the_queue(start_gateway):
    gateway = start_gateway(create_config(zone_names="ab"))
    gateway.submit(PauseRequest(zone="a"))
    send_moistures(gateway, a=0.17, b=0.21)
    assert list_starts(gateway) == [("b", 0)]


@pytest.mark.parametrize(("zone_names", "expected_count"), [("a", 0), ("abcdef", 1)])
def test_zone_starts_early_only_if_a_queue_is_coming(start_gateway, zone_names, expected_count):
    default_keys = 'longest_run_minutes = 240\nwindows = ["10:00-16:00"]'
    config = create_config(zone_names=zone_names, default_keys=default_keys)
    gateway = start_gateway(config, drying=(0.001, 0.001))
    send_moistures(gateway, **dict.fromkeys(zone_names, 0.27))
    gateway.advance(660)
    assert len(gateway.list_runs()) == expected_count


def test_resume_does_not_release_the_pump_from_a_current_manual_run(start_gateway):
    gateway = start_gateway(VALVES + create_config())
    gateway.publish("opensprinkler/station/2", {"state": 1, "duration": 0})
    gateway.submit(ResumeRequest(zone="c"))
    send_moistures(gateway, a=0.20, c=0.30)
    gateway.advance(2 * HOUR)
    assert gateway.list_runs() == []
