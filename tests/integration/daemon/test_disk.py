import os
import random
import subprocess
import sys

import pytest

from tests.integration.daemon.helpers import (
    HOUR,
    SITE_CONFIG,
    get_bands,
    get_current_hour_start,
    publish_hourly_readings,
    read_history,
    read_raw_values,
    wait_for_health,
    wait_for_problem,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and setpriv")

PAGE_BYTES = 1024
UNLIMITED = -1
QUARANTINE_PROBLEM = "damaged-"


def set_file_size_limit(daemon, size_bytes):
    import resource  # not available on Windows

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


def wait_for_disk_state(client, writable):
    return wait_for_health(client, lambda health: health["disk_writable"] == writable)


def test_full_disk_is_reported_and_loses_no_forecasts_or_readings(mosquitto, connect, start_daemon):
    daemon, client = start_daemon(mosquitto, config=SITE_CONFIG), connect(mosquitto, "#")
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - 200 * HOUR, 40)
    set_file_size_limit(daemon, 1)
    # 200 messages exceed the broker's in-flight limit, so the daemon must keep acknowledging.
    expected = publish_hourly_readings(client, "north", now, 200)
    health = wait_for_disk_state(client, writable=False)
    assert health["status"] == "degraded"
    assert "the disk can't be written" in health["problems"][0]

    client.clear()
    set_file_size_limit(daemon, UNLIMITED)
    assert wait_for_disk_state(client, writable=True)["dropped_readings"] == 0
    daemon.kill()
    assert len(read_raw_values(daemon)) == 240
    daemon.start()
    assert get_bands(publish_hourly_readings(client, "north", now, 1)) == get_bands(expected)


def test_daemon_starts_with_its_history_on_a_read_only_disk_and_recovers(
    mosquitto, connect, start_daemon
):
    # Root ignores file permissions unless it drops CAP_DAC_OVERRIDE.
    wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    daemon = start_daemon(mosquitto, config=SITE_CONFIG, python=[*wrapper, sys.executable])
    client, now = connect(mosquitto, "#"), get_current_hour_start()
    publish_hourly_readings(client, "north", now - 30 * HOUR, 40)
    assert daemon.stop() == 0
    subprocess.run(["chmod", "-R", "a-w", daemon.state], check=True)
    daemon.start()
    assert "history" not in publish_hourly_readings(client, "north", now - 29 * HOUR, 1)["reason"]
    assert publish_hourly_readings(client, "north", now, 22)["status"] == "ok"
    wait_for_disk_state(client, writable=False)

    client.clear()
    subprocess.run(["chmod", "-R", "u+w", daemon.state], check=True)
    wait_for_disk_state(client, writable=True)
    daemon.kill()
    assert len(read_history(daemon)) == 63


def test_database_with_a_corrupt_header_is_quarantined_unchanged(mosquitto, connect, start_daemon):
    daemon, client = start_daemon(mosquitto, config=SITE_CONFIG), connect(mosquitto, "#")
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now, 40)
    assert daemon.stop() == 0
    database = daemon.state / "fieldcast.db"
    corrupt_content = b"not a database" * 10 + database.read_bytes()[140:]
    database.write_bytes(corrupt_content)
    daemon.start()
    assert publish_hourly_readings(client, "north", now, 1)["status"] == "warming_up"
    wait_for_problem(client, QUARANTINE_PROBLEM)
    assert [path.read_bytes() for path in daemon.state.glob("damaged-*.db")] == [corrupt_content]
    assert len(read_raw_values(daemon)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_corrupt_pages_do_not_stop_forecasts_or_change_values(
    mosquitto, connect, start_daemon, seed
):
    daemon, client = start_daemon(mosquitto, config=SITE_CONFIG), connect(mosquitto, "#")
    now = get_current_hour_start()
    publish_hourly_readings(client, "north", now - HOUR, 300)
    assert daemon.stop() == 0
    original_rows, database = read_history(daemon), daemon.state / "fieldcast.db"
    content, rng = bytearray(database.read_bytes()), random.Random(seed)
    page_offsets = range(PAGE_BYTES, len(content), PAGE_BYTES)
    for offset in rng.sample(page_offsets, len(content) // PAGE_BYTES // 4):
        content[offset : offset + PAGE_BYTES] = rng.randbytes(PAGE_BYTES)
    database.write_bytes(content)
    daemon.start()
    assert publish_hourly_readings(client, "north", now, 1)["p50"]
    wait_for_problem(client, QUARANTINE_PROBLEM)
    assert all(row in original_rows for row in read_history(daemon)[:-1])
