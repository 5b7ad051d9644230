"""`fieldcast-edge listen`, as a subprocess with a real broker."""

import re
import subprocess
import sys

import pytest

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.sources.recording import RecordingLine, parse_line
from tests.edge.sources.examples import EXAMPLES, NOW
from tests.support.process import Process

PASSKEY = "0123456789ABCDEF0123456789ABCDEF"


@pytest.fixture
def start_listen(broker, manage_process, tmp_path):
    def start_process(*options):
        command = [sys.executable, "-m", "fieldcast_edge", "listen", "--broker", broker.url]
        process = manage_process(Process([*command, *options], tmp_path / "listen.log"))
        process.launch()
        process.wait_for_log("Listening")
        return process

    return start_process


def test_listen_shows_messages_and_prints_device_tables(start_listen, client):
    listen = start_listen()
    for name in ("ecowitt-ws90-soil", "zigbee2mqtt-frost-overflow"):
        client.publish(EXAMPLES[name]["topic"], EXAMPLES[name]["payload"])
    listen.wait_for_log("temperature is 6552.4")
    assert listen.stop() == 0
    live_output, _, tables = listen.log.partition("# For gateway.toml")
    assert "986.32 hPa" in live_output
    assert PASSKEY[:16] not in listen.log
    devices = parse_config("#" + tables).devices.values()
    assert [device.source for device in devices] == ["ecowitt", "zigbee2mqtt"]


def test_record_appends_messages_without_credentials(start_listen, client, tmp_path):
    path = tmp_path / "input.jsonl"
    path.write_text('{"time": "2026-07-14T10:20:00Z"}')
    listen = start_listen("--record", str(path))
    example = EXAMPLES["ecowitt-ws90-soil"]
    client.publish("cmnd/drip/Password1", "hunter2")
    client.publish("camera/frame", b"\xff\xd8\x00")
    client.publish(example["topic"], example["payload"])
    listen.wait_for_log("986.32 hPa")
    text = path.read_text()  # before the process exits: each line is flushed
    assert listen.stop() == 0
    assert "Not recorded, because it may contain a password: cmnd/drip/Password1" in listen.log
    assert not re.search(f"PASSKEY|{PASSKEY}|hunter2", text)
    existing, binary, form = (parse_line(line, "input.jsonl") for line in text.splitlines())
    assert existing == RecordingLine(time=NOW)
    assert (binary.topic, binary.payload) == ("camera/frame", b"\xff\xd8\x00")
    assert f"PASSKEY={PASSKEY}&{form.payload.decode()}" == example["payload"]


def test_recording_can_be_replayed(start_listen, client, tmp_path):
    path = tmp_path / "input.jsonl"
    listen = start_listen("--record", str(path))
    client.publish("fieldcast/north/reading", {"soil_moisture": 0.23})
    listen.wait_for_log("soil_moisture")
    assert listen.stop() == 0
    command = [sys.executable, "-m", "fieldcast_edge", "replay"]
    output = subprocess.check_output(command, input=path.read_text(), cwd=tmp_path, text=True)
    lines = [parse_line(line, "stdout") for line in output.splitlines()]
    assert "fieldcast/north/moisture" in [line.topic for line in lines]


def test_record_does_not_modify_other_file(broker, tmp_path):
    path = tmp_path / "gateway.toml"
    path.write_text("[site]\n")
    command = [sys.executable, "-m", "fieldcast_edge", "listen", "--broker", broker.url]
    command += ["--seconds", "1", "--record", str(path)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (process.returncode, path.read_text()) == (1, "[site]\n")
    assert "is not a recording" in process.stderr
