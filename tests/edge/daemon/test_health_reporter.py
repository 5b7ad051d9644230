from tests.edge.daemon.helpers import (
    HEALTH_TOPIC,
    HOUR,
    SITE_CONFIG,
    START_TIME,
    get_payloads,
    get_times,
    send_reading,
    start_replay,
)


def test_unchanged_health_is_published_once_a_minute():
    with start_replay(max_tick_interval=1) as replay:
        messages = replay.advance_to(START_TIME + 130)
    assert get_times(messages, HEALTH_TOPIC) == [60, 120]


def test_missing_weather_source_is_a_problem_until_it_reports():
    with start_replay(f'{SITE_CONFIG}[stations.north]\nweather_from = "mast"') as replay:
        messages = send_reading(replay, START_TIME + 5, soil_moisture=0.3)
        (health,) = get_payloads(messages, HEALTH_TOPIC)
        assert health["status"] == "degraded"
        assert "'mast'" in health["problems"][0]
        (health,) = get_payloads(
            send_reading(replay, START_TIME + 10, "mast", rain=0), HEALTH_TOPIC
        )
        assert (health["status"], health["problems"]) == ("ok", [])


def test_clock_jump_is_a_problem_for_one_hour():
    with start_replay() as replay:
        messages = replay.jump_clock(5 * HOUR) + replay.advance_to(START_TIME + 10)
        assert not get_payloads(messages, HEALTH_TOPIC)[-1]["clock_trusted"]
        messages = replay.advance_to(START_TIME + HOUR + 10)
        assert get_payloads(messages, HEALTH_TOPIC)[-1]["clock_trusted"]


def test_invalid_model_file_is_a_problem_and_the_starter_stays_active(tmp_path):
    with start_replay(f"[gateway]\nmodels = {str(tmp_path)!r}") as replay:
        (tmp_path / "moisture.tflite").write_bytes(b"truncated")
        (health,) = get_payloads(replay.advance_to(START_TIME + 5), HEALTH_TOPIC)
    assert "moisture.tflite" in health["problems"][0]
    assert health["models"]["moisture"].endswith("(starter)")
