from fieldcast_edge.config_file import parse_config
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.gateway.requests import apply_requests
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.storage.requests import DELETE_STATIONS_REQUEST, DeleteStationsRequest
from tests.edge.daemon.helpers import (
    HEALTH_TOPIC,
    HOUR,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    get_payloads,
    get_problem_keys,
    send_reading,
    start_replay,
)

NORTH_CONFIG = f"{SITE_CONFIG}[stations.north]\n"
ZONE_PROBLEM = Problem(
    code="test", severity="warning", subject_type="zone", subject="a", message="m", remedy="r"
)


def test_station_is_a_problem_before_its_first_reading_and_while_it_is_silent():
    with start_replay(NORTH_CONFIG) as replay:
        assert get_problem_keys(replay) == {"north/station_never_received"}
        send_reading(replay, START_TIME + HOUR, soil_moisture=0.3)
        assert get_problem_keys(replay) == set()
        health = get_payloads(replay.advance_to(START_TIME + 5 * HOUR), HEALTH_TOPIC)[-1]
        send_reading(replay, START_TIME + 6 * HOUR, soil_moisture=0.3)
        assert get_problem_keys(replay) == set()
        (entry,) = replay.daemon.state.health.read_problem_log(START_TIME + 2 * HOUR, replay.time)
    assert health["status"] == "degraded"
    assert health["problems"] == [
        "Station north: no soil moisture reading since 2027-05-01T11:00:00Z"
    ]
    (details,) = health["problem_details"]
    assert (details["code"], details["severity"]) == ("station_silent", "error")
    assert details["since"] == "2027-05-01T14:00:01Z"
    assert (entry.problem.code, entry.end_time) == ("station_silent", START_TIME + 6 * HOUR)


def test_problem_and_its_start_time_survive_a_restart_with_no_healthy_interval():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        replay.advance_to(START_TIME + 5 * HOUR)
        messages = replay.restart(kill=True) + replay.advance_to(START_TIME + 7 * HOUR)
    start_times = [
        [problem["since"] for problem in health["problem_details"]]
        for health in get_payloads(messages, HEALTH_TOPIC)
    ]
    assert start_times == [["2027-05-01T13:00:01Z"]] * max(len(start_times), 2)


def test_service_problem_that_is_not_reported_after_a_reload_is_cleared():
    with start_replay() as replay:
        replay.daemon._host.report_problems("test", [ZONE_PROBLEM])
        replay.reload()
        assert get_problem_keys(replay) == {"a/test"}
        replay.advance_to(START_TIME + 30)
        assert get_problem_keys(replay) == set()


def test_problem_with_two_reporters_is_listed_once_until_both_clear_it():
    with start_replay() as replay:
        host = replay.daemon._host
        counts = []
        for key, problems in (("x", [ZONE_PROBLEM]), ("y", [ZONE_PROBLEM]), ("x", []), ("y", [])):
            host.report_problems(key, problems)
            counts.append(len(host.list_problems()))
    assert counts == [1, 1, 1, 0]


def test_health_lists_the_first_hundred_problems_and_readers_get_all():
    config_text = SITE_CONFIG + "".join(f"[stations.s{index}]\n" for index in range(120))
    with start_replay(config_text) as replay:
        health = get_payloads(replay.advance_to(START_TIME + 60), HEALTH_TOPIC)[-1]
        assert len(get_problem_keys(replay)) == health["problem_count"] == 120
    assert len(health["problems"]) == len(health["problem_details"]) == 100


def test_reader_without_a_daemon_finds_the_stations_problems(tmp_path):
    with start_replay(state_directory=tmp_path) as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
    with open_read_only(parse_config(f"[gateway]\nstate = {str(tmp_path)!r}")) as state:
        codes = [
            [problem.code for problem in state.health.get_problems(now, daemon_running=False)]
            for now in (START_TIME, START_TIME + 4 * HOUR)
        ]
    assert codes == [
        ["daemon_not_running", "no_coordinates"],
        ["daemon_not_running", "station_silent"],
    ]


def test_station_limit_is_a_problem_until_a_station_is_deleted():
    with start_replay(f"{SITE_CONFIG}[gateway]\nmax_stations = 1") as replay:
        for name in ("north", "south"):
            send_reading(replay, START_TIME, name, soil_moisture=0.3)
        assert get_problem_keys(replay) == {"main/station_limit"}
        request = DeleteStationsRequest(stations=("north",))
        messages = replay.submit_request(DELETE_STATIONS_REQUEST, request)
        messages += replay.advance_to(START_TIME + 5 * HOUR)
        assert get_problem_keys(replay) == {"main/no_stations"}
    north_messages = [(m.topic, m.payload, m.retained) for m in messages if "north" in m.topic]
    assert sorted(north_messages) == [
        (f"{HEALTH_TOPIC}/north", b"", True),
        ("fieldcast/north/irradiance", b"", True),
        (MOISTURE_TOPIC, b"", True),
        ("fieldcast/north/summary", b"", True),
    ]


def test_station_deleted_while_the_daemon_is_down_is_cleared_and_not_recovered():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        send_reading(replay, START_TIME + 100, qos=0, soil_moisture=0.3)
        config = replay.daemon.state.config
        replay.restart(60, kill=True)
        apply_requests(
            config, DELETE_STATIONS_REQUEST, [DeleteStationsRequest(stations=("north",))]
        )
        messages = replay.advance_to(START_TIME + 200)
        assert replay.daemon.state.list_stations() == []
    assert [message.payload for message in messages if message.topic == MOISTURE_TOPIC] == [b""]


def test_forecasts_are_retained_and_republished_after_a_restart():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        (message,) = [message for message in replay.restart() if message.topic == MOISTURE_TOPIC]
    assert message.retained


def test_low_battery_is_a_problem_across_a_restart_until_it_is_replaced():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3, battery="3 %")
        replay.restart()
        replay.advance_to(START_TIME + 60)
        assert get_problem_keys(replay) == {"north/battery_low"}
        send_reading(replay, START_TIME + 100, soil_moisture=0.3, battery="100 %")
        assert get_problem_keys(replay) == set()


def test_station_whose_readings_are_queued_is_not_reported_as_silent():
    with start_replay(NORTH_CONFIG) as replay:
        send_reading(replay, START_TIME + 5, soil_moisture=0.3)
        replay.advance_to(START_TIME + 10)
        replay.restart(5.5 * HOUR)
        for hour in range(1, 6):
            send_reading(replay, START_TIME + hour * HOUR, soil_moisture=0.3 - hour / 1000)
        reports = get_payloads(replay.advance_to(START_TIME + 6 * HOUR), HEALTH_TOPIC)
    assert {health["status"] for health in reports} == {"ok"}
