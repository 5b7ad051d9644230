import io
import json
import socket
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest

from fieldcast_edge import table_csv
from fieldcast_edge.cli.main import main
from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.daemon.replay_stream import replay_stream
from fieldcast_edge.daemon.replay_table import replay_table
from fieldcast_edge.errors import FieldcastError
from tests.edge.daemon.helpers import (
    ADVICE_TOPIC,
    AVAILABILITY_TOPIC,
    HOUR,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    ZONE_CONFIG,
    get_payloads,
    send_reading,
    start_replay,
)

WINDOW_CONFIG = f'{ZONE_CONFIG}windows = ["12:20-15:00"]\n'


def make_line(offset, **fields):
    return json.dumps({"time": format_timestamp(START_TIME + offset), **fields})


def make_reading_line(offset, soil_moisture):
    payload = json.dumps({"soil_moisture": soil_moisture})
    return make_line(offset, topic="fieldcast/north/reading", payload=payload)


def run_stream(lines, config_text=SITE_CONFIG, state_directory=None):
    output = io.StringIO()
    encoded_lines = [line.encode() for line in lines]
    replay_stream(lambda: parse_config(config_text), encoded_lines, output, state_directory)
    return [json.loads(line) for line in output.getvalue().splitlines()]


def make_drying_table(station="north", days=8):
    """Return a table whose moisture falls from field capacity to below the refill point."""
    values = np.full((len(HOURLY_QUANTITIES), 24 * days), np.nan, np.float32)
    values[Quantity.SOIL_MOISTURE] = np.linspace(0.32, 0.21, 24 * days)
    return Hourly(station=station, start=int(START_TIME // HOUR), values=values)


def test_each_input_line_is_followed_by_its_messages_and_a_time_line():
    output = run_stream([make_reading_line(0, 0.3), "", make_line(600)])
    time_lines = [index for index, line in enumerate(output) if "topic" not in line]
    assert [output[index] for index in time_lines] == [
        {"time": "2027-05-01T10:00:00Z"},
        {"time": "2027-05-01T10:10:00Z"},
    ]
    assert time_lines[-1] == len(output) - 1
    (forecast_line,) = [line for line in output[: time_lines[0]] if line["topic"] == MOISTURE_TOPIC]
    assert json.loads(forecast_line["payload"])["issued"] == "2027-05-01T10:00:00Z"


def test_output_is_deterministic_and_ordered_by_time():
    lines = [make_reading_line(hour * HOUR, 0.24 - hour / 500) for hour in range(12)]
    lines.insert(6, make_line(5 * HOUR + 10, event="kill", seconds=2 * HOUR))
    output = run_stream(lines, ZONE_CONFIG)
    assert output == run_stream(lines, ZONE_CONFIG)
    times = [datetime.fromisoformat(line["time"]) for line in output]
    assert times == sorted(times)


def test_watering_window_opens_between_two_lines():
    output = run_stream([make_reading_line(0, 0.2), make_line(2.9 * HOUR)], WINDOW_CONFIG)
    water_times = [
        line["time"]
        for line in output
        if line.get("topic") == ADVICE_TOPIC and json.loads(line["payload"])["action"] == "water"
    ]
    assert water_times[0] == "2027-05-01T12:20:00Z"


def test_skipping_idle_time_gives_the_same_runs_as_ticking_every_few_seconds():
    def collect_runs(**options):
        with start_replay(WINDOW_CONFIG, **options) as replay:
            messages = []
            for hour in range(7):
                messages += send_reading(
                    replay, START_TIME + hour * HOUR, soil_moisture=0.2 - hour / 1000
                )
        advice = get_payloads(messages, ADVICE_TOPIC)
        return {(each["id"], each["seconds"]) for each in advice if each["action"] == "water"}

    runs = collect_runs()
    assert runs
    assert runs == collect_runs(max_tick_interval=20)


@pytest.mark.parametrize("event", ["restart", "kill", "broker_outage"])
def test_downtime_events_queue_messages_until_they_end(event):
    lines = [make_line(0, event=event, seconds=600), make_reading_line(60, 0.3), make_line(900)]
    output = run_stream(lines)
    availability = [
        (line["time"][11:16], line["payload"])
        for line in output
        if line.get("topic") == AVAILABILITY_TOPIC
    ]
    assert availability == [("10:00", "online"), ("10:00", "offline"), ("10:10", "online")]
    assert [line["time"][11:16] for line in output if line.get("topic") == MOISTURE_TOPIC] == [
        "10:10"
    ]


def test_clock_jump_event_makes_advice_unknown():
    lines = [make_reading_line(0, 0.3), make_line(60, event="clock_jump", seconds=-2 * HOUR)]
    output = run_stream([*lines, make_line(180)], ZONE_CONFIG)
    advice = [json.loads(line["payload"]) for line in output if line.get("topic") == ADVICE_TOPIC]
    assert (advice[-1]["action"], advice[-1]["cause"]) == ("unknown", "gateway")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("{", "input line 2"),
        ('{"time": "2027-05-01T11:00:00"}', "no UTC offset"),
        (make_line(-1), "input line 2: .* earlier than the previous time"),
        (make_line(400 * 24 * HOUR), "400 days after the previous line"),
        (make_line(1, event="reboot"), "not one of: reload, restart"),
        (make_line(1, event="clock_jump"), 'requires "seconds"'),
        (make_line(1, event="restart", seconds=-1), "must not be negative"),
        (make_line(1, topic="a", payload="", broker="ttn"), "broker='ttn'"),
    ],
)
def test_invalid_line_reports_its_number_and_cause(line, expected):
    with pytest.raises(FieldcastError, match=expected):
        run_stream([make_line(0), line])


def test_replay_uses_neither_the_configured_state_nor_the_network(tmp_path, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    config_text = (
        f"{SITE_CONFIG}[gateway]\nstate = {str(tmp_path / 'state')!r}\n"
        '[weather]\npoll = true\nurl = "http://127.0.0.1:9/"'
    )
    with start_replay(config_text) as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        assert not replay.daemon.state.config.weather.poll
    assert (attempts, list(tmp_path.iterdir())) == ([], [])
    assert not replay.state_directory.exists()


def test_state_directory_carries_history_into_the_next_replay(tmp_path):
    run_stream([make_reading_line(0, 0.3)], state_directory=tmp_path)
    output = run_stream([make_reading_line(1.5 * HOUR, 0.3)], state_directory=tmp_path)
    *_, line = [line for line in output if line.get("topic") == MOISTURE_TOPIC]
    assert "only 2 h of history" in json.loads(line["payload"])["reason"]


def test_inference_output_is_published_before_the_call_returns():
    with start_replay() as replay:
        messages = replay.deliver(START_TIME, "fieldcast/north/moisture/input", b"{}")
    (output,) = get_payloads(messages, "fieldcast/north/moisture/output")
    assert output["status"] == "error"


def test_simulator_can_close_the_loop_over_pipes(tmp_path):
    (tmp_path / "gateway.toml").write_text(ZONE_CONFIG)
    command = [sys.executable, "-m", "fieldcast_edge", "replay", "gateway.toml"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        for offset in (0, HOUR):
            print(make_reading_line(offset, 0.3), file=process.stdin, flush=True)
            topics = []
            while "topic" in (line := json.loads(process.stdout.readline())):
                topics.append(line["topic"])
            assert {MOISTURE_TOPIC, ADVICE_TOPIC} <= set(topics)
        process.stdin.close()
        assert process.wait() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["gateway.toml"]


def test_table_summary_has_runs_only_after_the_soil_has_dried():
    summary = replay_table(parse_config(ZONE_CONFIG), [make_drying_table()])
    zone = summary.zones["orchard"]
    assert zone.runs
    # The refill point is (0.32 - 0.22) * 400 mm, and no run starts before half of that is used.
    assert all(run.depletion_mm >= 20 for run in zone.runs.values())
    assert sum(zone.seconds_by_outcome.values()) == pytest.approx((8 * 24 - 1) * HOUR)
    assert ("unknown", "no_response") not in zone.seconds_by_outcome


@pytest.mark.parametrize(
    ("config_text", "expected"),
    [(SITE_CONFIG, "no zones are configured"), (ZONE_CONFIG, r"stations \(north\).* 'south'")],
)
def test_table_without_a_matching_zone_is_rejected(config_text, expected):
    with pytest.raises(FieldcastError, match=expected):
        replay_table(parse_config(config_text), [make_drying_table("south")])


def test_table_command_prints_totals_and_runs(tmp_path, capsys):
    (tmp_path / "gateway.toml").write_text(WINDOW_CONFIG)
    with (tmp_path / "hourly.csv").open("w", newline="") as file:
        table_csv.write([make_drying_table()], file)
    arguments = ["replay", str(tmp_path / "gateway.toml"), "--table", str(tmp_path / "hourly.csv")]
    assert main(arguments) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Replayed 8.0 days, 2027-05-01 10:00 to 2027-05-09 09:00 (UTC)."
    run_lines = [line.split() for line in lines if line.startswith("  2027-")]
    total_mm = sum(float(fields[3]) for fields in run_lines)
    assert lines[2].startswith(f"orchard: {len(run_lines)} runs, ")
    assert float(lines[2].split()[3]) == pytest.approx(total_mm, abs=0.05 * (len(run_lines) + 1))
    assert all("12:20" <= fields[1] < "15:00" for fields in run_lines)
