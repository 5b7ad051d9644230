"""Run ids and limits, as runs are advised and reported and the gateway fails and restarts."""

from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.services.advice import repository
from fieldcast_edge.storage.records import RecordKind
from tests.support.zones import (
    DAY,
    HOUR,
    ORCHARD,
    START,
    VALVE,
    ZoneReplay,
    parse_config,
    parse_time,
)


def test_run_keeps_its_id_until_its_duration_and_soak_have_passed(start_gateway):
    gateway = start_gateway()
    first = gateway.send_reading(0.2)
    gateway.now += 600
    assert gateway.send_reading(0.199)["id"] == first["id"]
    assert gateway.kill_and_restart()["id"] == first["id"]
    last = gateway.advance(2 * HOUR - 610)
    assert (last["id"], parse_time(last["valid_until"])) == (first["id"], START + 2 * HOUR)
    assert gateway.advance(10)["reason"] == "The probes have sent no reading since the last run."
    second = gateway.send_reading(0.199)
    assert (second["action"], second["run"]) == ("water", first["run"] + 1)
    assert second["id"] != first["id"]


def test_run_keeps_its_id_across_a_gateway_fault(start_gateway):
    gateway = start_gateway()
    first = gateway.send_reading(0.2)
    gateway.is_disk_writable = False
    gateway.now += 60
    gateway.send_reading(0.2)
    fault = gateway.advance(120)
    assert (fault["action"], fault["cause"], fault["seconds"]) == ("unknown", "gateway", 0)
    assert fault["reason"].startswith("The disk")
    gateway.is_disk_writable = True
    assert gateway.advance(120)["id"] == first["id"] != fault["id"]


def test_run_is_withdrawn_when_the_soil_is_wet(start_gateway):
    gateway = start_gateway()
    assert gateway.send_reading(0.2)["action"] == "water"
    gateway.now += 60
    assert gateway.send_reading(0.32)["action"] == "wait"


def test_unreported_runs_count_against_the_daily_limit_across_restarts(start_gateway):
    gateway = start_gateway()
    for _ in range(12):
        gateway.send_readings(0.2, hours=2)
        if gateway.now < START + DAY:
            gateway.kill_and_restart()
    assert [run["seconds"] for run in gateway.list_runs()] == [3600, 3600]
    assert gateway.advice["cause"] == "daily_limit"
    assert gateway.send_reading(0.2)["action"] == "water"


def test_valve_report_corrects_the_counted_duration(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD + "daily_limit_minutes = 60")
    gateway.send_reading(0.2)
    gateway.now += 600
    gateway.send_valve_report(False, 600)
    assert gateway.advance(HOUR + 1)["seconds"] == 3000


def test_soak_time_follows_the_duration_of_a_backdated_end_report(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD)
    gateway.send_reading(0.2)
    gateway.send_valve_report(True, 3600)
    gateway.now += 600  # the start of an outage, to which a queued report is dated
    gateway.send_valve_report(False, 3600)
    gateway.now = START + 2 * HOUR - 60
    assert gateway.send_reading(0.2)["cause"] == "soaking"
    gateway.now += 120
    assert gateway.send_reading(0.2)["action"] == "water"


def test_run_that_started_before_the_advice_does_not_correct_it(start_gateway):
    gateway = start_gateway(VALVE + ORCHARD + "daily_limit_minutes = 70")
    gateway.send_reading(0.2)
    gateway.now += 60
    gateway.send_valve_report(False, 600)
    gateway.now += 2 * HOUR
    assert gateway.send_reading(0.2)["cause"] == "daily_limit"


def test_meter_readings_accumulate_into_one_run(start_gateway):
    gateway = start_gateway(ORCHARD + "soak_minutes = 0")
    gateway.send_reading(0.2)
    for _ in range(5):
        gateway.now += 600
        assert gateway.send_reading(0.2, irrigation=1.5)["action"] == "wait"
    assert gateway.advice["depletion_mm"] == 48 - 7.5
    entries = repository.read_log(gateway.records)
    assert [entry.ran_mm for entry in entries if entry.seconds] == [7.5]


def test_leaking_meter_does_not_keep_the_zone_soaking(start_gateway):
    gateway = start_gateway()
    for moisture in [0.3] * 12 + [0.2] * 2:
        gateway.now += 600
        advice = gateway.send_reading(moisture, irrigation=0.005)
    assert advice["action"] == "water"


def test_run_that_cannot_be_stored_is_not_published(start_gateway):
    gateway = start_gateway()
    gateway.is_disk_writable = False
    advice = gateway.send_reading(0.2)
    assert (advice["action"], advice["seconds"]) == ("unknown", 0)
    assert "disk" in advice["reason"]
    gateway.is_disk_writable = True
    assert gateway.advance(120)["run"] == 1
    actions = [entry.action for entry in repository.read_log(gateway.records)]
    assert (actions[-2:], actions.count("water")) == (["unknown", "water"], 1)


def test_broker_outage_does_not_consume_the_daily_limit(start_gateway):
    gateway = start_gateway(drying=(0.001, 0.001))
    assert gateway.send_reading(0.2335)["action"] == "wait"
    gateway.call("disconnect_broker", 2.5 * HOUR)
    gateway.advance(2.5 * HOUR - 1)
    reasons = [entry.reason for entry in repository.read_log(gateway.records)]
    assert reasons[-1] == "The broker is not connected."
    gateway.now += 60
    assert gateway.send_reading(0.2)["run"] == 1


def test_clock_jump_does_not_prune_runs(start_gateway):
    gateway = start_gateway()
    gateway.send_readings(0.2, hours=5)
    gateway.call("jump_clock", 30 * DAY)
    assert gateway.advance(60)["cause"] == "gateway"
    gateway.call("jump_clock", -30 * DAY)
    gateway.now += 2 * HOUR
    assert gateway.send_reading(0.2)["cause"] == "daily_limit"


def test_corrupt_ledger_gives_unknown_until_its_runs_no_longer_count(start_gateway):
    gateway = start_gateway()
    gateway.send_reading(0.2)
    gateway.records.put(RecordKind.LEDGER, "orchard", b'{"zone": "orch')
    gateway.call("restart")
    assert gateway.advice["action"] == "unknown"
    gateway.send_readings(0.2, hours=24)
    assert len(gateway.list_runs()) == 1
    assert gateway.send_reading(0.2)["action"] == "water"


def test_limits_survive_the_loss_of_the_stored_ledger(start_gateway):
    gateway = start_gateway()
    gateway.send_readings(0.2, hours=5)
    repository.LEDGERS.delete(gateway.records, "orchard")
    assert gateway.send_reading(0.2)["cause"] == "daily_limit"


EVENTS = st.tuples(
    st.sampled_from([1, 61, 1700, HOUR, 2 * HOUR + 1, 7 * HOUR]),
    st.sampled_from(["dry", "dry", "dry", "wet", "kill", "disk", "broker", "clock"]),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(EVENTS, min_size=20, max_size=60))
def test_no_fault_sequence_exceeds_a_limit_or_overlaps_runs(events):
    with closing(ZoneReplay(ORCHARD + "daily_limit_minutes = 150")) as gateway:
        for seconds, event in events:
            gateway.now += seconds
            gateway.is_disk_writable = event != "disk"
            if event == "kill":
                gateway.kill_and_restart()
                continue
            if event == "broker":
                gateway.call("disconnect_broker", HOUR)
            elif event == "clock":
                gateway.call("jump_clock", DAY)
                gateway.call("jump_clock", -DAY)
            gateway.send_reading(0.3 if event == "wet" else 0.15)
    for advice in gateway.list_advice():
        assert (advice["action"] == "water") == (60 <= advice["seconds"] <= 3600)
    runs = [(parse_time(run["issued"]), run["seconds"]) for run in gateway.list_runs()]
    for start, seconds in runs:
        assert sum(duration for time, duration in runs if start <= time < start + DAY) <= 150 * 60
        assert not [time for time, _ in runs if start < time < start + seconds + HOUR]


def test_steady_advice_is_repeated_each_minute_and_yields_to_a_fault(start_gateway):
    gateway = start_gateway()
    first = gateway.send_reading(0.3)
    for minute in range(1, 4):
        advice = gateway.advance(60)
        assert (advice["id"], parse_time(advice["valid_until"])) == (
            first["id"],
            START + 60 * minute + 300,
        )
    gateway.call("jump_clock", DAY)
    assert gateway.advance(60)["cause"] == "gateway"


def test_run_is_withdrawn_when_a_reload_lowers_the_daily_limit(start_gateway):
    gateway = start_gateway()
    assert gateway.send_reading(0.2)["seconds"] == 3600
    gateway.call("reload", parse_config(ORCHARD + "daily_limit_minutes = 20"))
    assert gateway.advance(1)["action"] == "wait"
