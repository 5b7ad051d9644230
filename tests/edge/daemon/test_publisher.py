from fieldcast_edge.daemon.publisher import BATCH_SIZE
from fieldcast_edge.gateway.history_view import HistoryView
from tests.edge.daemon.helpers import (
    HEALTH_TOPIC,
    HOUR,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    get_payloads,
    get_times,
    send_reading,
    start_replay,
)


def test_readings_within_min_interval_are_merged_into_one_trailing_forecast():
    with start_replay() as replay:
        messages = []
        for offset in (0, 10, 20):
            messages += send_reading(replay, START_TIME + offset, soil_moisture=0.3)
        messages += replay.advance_to(START_TIME + 600)
    assert get_times(messages, MOISTURE_TOPIC) == [0, 60]


def test_silent_station_gets_exactly_one_stale_forecast():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        messages = replay.advance_to(START_TIME + 24 * HOUR)
    assert [payload["status"] for payload in get_payloads(messages, MOISTURE_TOPIC)] == ["stale"]
    assert get_times(messages, MOISTURE_TOPIC) == [3 * HOUR + 1]
    assert get_payloads(messages, f"{HEALTH_TOPIC}/north")[-1]["moisture"]["status"] == "stale"


def test_station_that_was_fresh_at_a_restart_becomes_stale():
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        replay.restart()
        messages = replay.advance_to(START_TIME + 4 * HOUR)
    assert [payload["status"] for payload in get_payloads(messages, MOISTURE_TOPIC)] == ["stale"]


def test_weather_source_reading_refreshes_its_dependent_station():
    with start_replay(f'{SITE_CONFIG}[stations.north]\nweather_from = "mast"') as replay:
        (before,) = get_payloads(
            send_reading(replay, START_TIME, soil_moisture=0.2), MOISTURE_TOPIC
        )
        messages = replay.deliver(
            START_TIME + 100, "fieldcast/mast/reading", b'{"time": "2027-05-01T10:00Z", "rain": 20}'
        )
    (after,) = get_payloads(messages, MOISTURE_TOPIC)
    assert after["p50"][12] > before["p50"][12]


def test_failing_station_does_not_suppress_its_batch(monkeypatch, caplog):
    fill_hours = HistoryView.fill_hours

    def fail_for_one_station(self, station, *arguments, **options):
        if station.name == "s1":
            raise RuntimeError("injected")
        fill_hours(self, station, *arguments, **options)

    monkeypatch.setattr(HistoryView, "fill_hours", fail_for_one_station)
    names = [f"s{index}" for index in range(BATCH_SIZE + 2)]
    with start_replay() as replay:
        readings = [(f"fieldcast/{name}/reading", b'{"soil_moisture": 0.3}') for name in names]
        messages = replay.deliver_batch(START_TIME, readings)
    published = {name for name in names if get_payloads(messages, f"fieldcast/{name}/moisture")}
    assert published == set(names) - {"s1"}
    assert "could not forecast for s1" in caplog.text
