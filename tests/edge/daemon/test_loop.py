import pytest

from fieldcast_edge.config_file import parse_config
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.inference import InferenceService
from tests.edge.daemon.helpers import (
    ADVICE_TOPIC,
    AVAILABILITY_TOPIC,
    HEALTH_TOPIC,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    ZONE_CONFIG,
    get_payloads,
    get_stored_readings,
    get_times,
    send_reading,
    start_replay,
)


def get_availability(messages):
    return [message.payload for message in messages if message.topic == AVAILABILITY_TOPIC]


def test_reload_applies_a_new_prefix_and_keeps_the_history():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        replay.reload(parse_config(f'{SITE_CONFIG}[gateway]\nprefix = "farm"\nmin_interval = 0'))
        messages = replay.deliver(START_TIME + 5, "farm/north/reading", b'{"soil_moisture": 0.29}')
        assert len(get_stored_readings(replay)) == 2
    assert get_times(messages, "farm/north/moisture") == [5]


def test_failed_reload_keeps_the_last_good_configuration_and_reports_it():
    config_texts = [SITE_CONFIG]
    with Replay(lambda: parse_config(config_texts[-1]), START_TIME) as replay:
        config_texts.append("[gateway]\nmin_interval = -1")
        messages = replay.reload() + send_reading(replay, START_TIME + 5, soil_moisture=0.3)
        (problem,) = get_payloads(messages, HEALTH_TOPIC)[-1]["problems"]
        assert "last good configuration" in problem
        assert "min_interval" in problem
        assert get_times(messages, MOISTURE_TOPIC) == [5]
        config_texts.append(SITE_CONFIG)
        assert get_payloads(replay.reload(), HEALTH_TOPIC)[-1]["status"] == "ok"


def test_shutdown_publishes_the_throttled_forecast_before_going_offline():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        send_reading(replay, START_TIME + 5, soil_moisture=0.29)
        messages = replay.restart(60)
    assert get_times(messages, MOISTURE_TOPIC) == [5]
    assert (messages[-1].topic, messages[-1].payload) == (AVAILABILITY_TOPIC, b"offline")


def test_broker_outage_defers_the_forecast_until_reconnection():
    with start_replay() as replay:
        messages = replay.disconnect_broker(600)
        messages += send_reading(replay, START_TIME + 100, soil_moisture=0.3)
        messages += replay.advance_to(START_TIME + 900)
    assert get_availability(messages) == [b"offline", b"online"]
    assert get_times(messages, MOISTURE_TOPIC) == [600]


def test_failing_service_affects_neither_forecasts_nor_later_services(monkeypatch, caplog):
    def raise_error(*arguments):
        raise RuntimeError("injected")

    monkeypatch.setattr(InferenceService, "on_publish", raise_error)
    with start_replay(ZONE_CONFIG) as replay:
        messages = send_reading(replay, START_TIME + 5, soil_moisture=0.3)
    assert get_times(messages, MOISTURE_TOPIC) == [5]
    assert get_times(messages, ADVICE_TOPIC) == [5]
    assert "could not run InferenceService" in caplog.text


def test_second_daemon_on_one_state_directory_is_rejected(tmp_path):
    with start_replay(state_directory=tmp_path), pytest.raises(FieldcastError, match="in use"):
        start_replay(state_directory=tmp_path)
