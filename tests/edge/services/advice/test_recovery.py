import contextlib
import shutil
import sqlite3

import pytest
from msgspec.structs import replace

from fieldcast_edge.gateway.backup import create_backup, restore_backup
from fieldcast_edge.services.advice.recovery import reconcile_restored_ledgers
from fieldcast_edge.services.advice.requests import PauseRequest, ResumeRequest
from tests.support.zones import DAY, ORCHARD, ZoneReplay, parse_config

CONFIG = ORCHARD + "daily_limit_minutes = 60\n"
DRY = 0.21


@pytest.fixture
def gateway():
    with contextlib.closing(ZoneReplay(CONFIG)) as gateway:
        yield gateway


@contextlib.contextmanager
def stop_daemon(gateway):
    """Stop the daemon for the duration of the block, and yield its configuration."""
    gateway.call("restart", 60)
    config = parse_config(CONFIG)
    state = str(gateway.replay.state_directory)
    yield replace(config, gateway=replace(config.gateway, state=state, models=f"{state}/models"))
    gateway.advance(120)


def water_then_pause(gateway):
    gateway.send_readings(DRY, hours=2)
    assert [run["seconds"] for run in gateway.list_runs()] == [3600]
    assert gateway.submit(PauseRequest(zone="orchard"))["cause"] == "paused"


def corrupt_records(gateway, *kinds):
    """Flip one bit in each record of these kinds."""
    with stop_daemon(gateway):
        path = gateway.replay.state_directory / "fieldcast.db"
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            for kind, key, value in database.execute("SELECT * FROM records").fetchall():
                if kind in kinds:
                    statement = "UPDATE records SET value = ? WHERE kind = ? AND key = ?"
                    database.execute(statement, (bytes([value[0] ^ 1]) + value[1:], kind, key))


def back_up(gateway, directory):
    gateway.send_reading(0.23)
    with stop_daemon(gateway) as config:
        create_backup(config, None, directory / "backup.zip")


def restore(gateway, directory, is_new_card=False):
    with stop_daemon(gateway) as config:
        if is_new_card:
            shutil.rmtree(config.gateway.state)
        paths = directory / "backup.zip", directory / "gateway.toml"
        return restore_backup(*paths, lambda _: config, reconcile_restored_ledgers)


def test_corrupt_ledger_keeps_the_pause(gateway):
    water_then_pause(gateway)
    corrupt_records(gateway, "ledger")
    gateway.send_readings(DRY, hours=2)
    assert (gateway.advice["action"], gateway.advice["seconds"]) == ("unknown", 0)
    gateway.now += 2 * DAY
    gateway.send_readings(DRY, hours=2)
    assert gateway.advice["cause"] == "paused"
    assert len(gateway.list_runs()) == 1


def test_corrupt_ledger_and_advice_withhold_water_for_a_day(gateway):
    gateway.send_readings(DRY, hours=2)
    corrupt_records(gateway, "ledger", "advice")
    gateway.send_readings(DRY, hours=23)
    assert (gateway.advice["action"], len(gateway.list_runs())) == ("unknown", 1)
    gateway.send_readings(DRY, hours=2)
    first_run, second_run = gateway.list_runs()
    assert second_run["run"] != first_run["run"]


def test_salvage_that_keeps_the_ledger_does_not_withhold_advice(gateway):
    water_then_pause(gateway)
    corrupt_records(gateway, "advice")
    assert gateway.send_reading(DRY)["cause"] == "paused"
    assert gateway.submit(ResumeRequest(zone="orchard"))["action"] == "wait"


def test_restore_over_a_later_state_keeps_its_pause_limit_and_run_number(gateway, tmp_path):
    back_up(gateway, tmp_path)
    water_then_pause(gateway)
    for _ in range(2):
        assert "zone orchard: kept its current pause" in restore(gateway, tmp_path)[-1]
    assert gateway.send_reading(DRY)["cause"] == "paused"
    gateway.submit(ResumeRequest(zone="orchard"))
    gateway.send_readings(DRY, hours=2)
    assert (gateway.advice["action"], len(gateway.list_runs())) == ("wait", 1)
    gateway.now += DAY
    gateway.send_readings(DRY, hours=1)
    assert [run["run"] for run in gateway.list_runs()] == [1, 2]


def test_restore_on_a_new_card_withholds_water_until_resumed(gateway, tmp_path):
    back_up(gateway, tmp_path)
    water_then_pause(gateway)
    assert "fieldcast-edge resume" in restore(gateway, tmp_path, is_new_card=True)[-1]
    gateway.send_readings(DRY, hours=2)
    assert (gateway.advice["action"], len(gateway.list_runs())) == ("unknown", 1)
    assert gateway.submit(ResumeRequest(zone="orchard"))["action"] == "water"
    first_run, second_run = gateway.list_runs()
    assert second_run["run"] != first_run["run"]
