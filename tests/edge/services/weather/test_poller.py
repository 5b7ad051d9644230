from types import SimpleNamespace

import pytest

from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.services.weather import poller
from fieldcast_edge.services.weather.forecast import find_weather_forecast
from fieldcast_edge.services.weather.service import WeatherService
from fieldcast_edge.services.weather.stage import WeatherStage
from tests.support.http_server import serve_http
from tests.support.open_meteo import build_certain_rain_response
from tests.support.process import wait_until
from tests.support.zones import START, parse_config

POLLING_CONFIG = """
[site]
latitude = 42.4412
longitude = -76.25
[weather]
url = "{url}/v1/forecast"
poll = true
api_key_env = "METEO_KEY"
[stations.near]
[stations.far]
latitude = 10
longitude = 20
"""


def create_service(config_text, records):
    """Replay disables polling, so the service gets a minimal host of its own."""
    config, problems = parse_config(config_text), {}
    host = SimpleNamespace(
        config=config, request_tick=lambda: None, report_problems=problems.__setitem__
    )
    return WeatherService(host, WeatherStage(config, records)), problems


@pytest.fixture(autouse=True)
def use_short_retries(monkeypatch):
    monkeypatch.setattr(poller, "INITIAL_RETRY_SECONDS", 0.01)
    monkeypatch.setenv("METEO_KEY", "secret-key")


@pytest.mark.parametrize(
    ("failure", "expected_text"),
    [
        ((503, b""), "HTTP status 503"),
        ((400, b'{"error": true, "reason": "Key secret-key expired"}'), "Key ... expired"),
        ((200, b'{"hourly":Unexpected error while streaming data: timeout'), "data: timeout"),
    ],
)
def test_each_location_is_polled_once_after_an_outage(
    start_gateway, caplog, failure, expected_text
):
    failures, records = [failure] * 2, start_gateway().records

    def respond(query):
        mm = 10 if query["latitude"] == "42.44" else 0
        return failures.pop() if failures else (200, build_certain_rain_response(START, mm, 2))

    with serve_http(respond) as server:
        service, problems = create_service(POLLING_CONFIG.format(url=server.url), records)
        wait_until(lambda: service.poller.responses.qsize() == 2)
        service.on_tick(START)
        service.close()
    assert sorted((query["latitude"], query["apikey"]) for _, query in server.requests[2:]) == [
        ("10.0", "secret-key"),
        ("42.44", "secret-key"),
    ]
    for station, expected_mm in (("unconfigured", 10), ("far", 0)):
        forecast = find_weather_forecast(service.host.config, records, station, START)
        assert forecast.get_rain(get_hour_number(START), 72).sum() == expected_mm
    assert caplog.text.count(expected_text) == 1
    assert "secret-key" not in caplog.text
    assert not problems["weather"]


def test_failing_location_is_reported_and_does_not_block_the_others(start_gateway):
    def respond(query):
        if query["latitude"] == "42.44":
            return 400, b'{"error": true, "reason": "No data is available"}'
        return 200, build_certain_rain_response(START, 1, 2)

    with serve_http(respond) as server:
        config = POLLING_CONFIG.format(url=server.url)
        service, problems = create_service(config, start_gateway().records)
        wait_until(lambda: len(server.requests) > 3)
        service.on_tick(START)
        service.close()
    assert [query["latitude"] for _, query in server.requests].count("10.0") == 1
    assert int(server.requests[0][1]["forecast_days"]) * 24 >= 24 + 72 + 72
    [problem] = problems["weather"]
    assert "No data is available" in problem.message


def test_polling_is_off_by_default(start_gateway):
    service, _ = create_service("", start_gateway().records)
    assert service.poller is None


def test_polling_without_coordinates_gives_a_warning():
    assert "latitude" in poller.get_polling_warnings(parse_config("[weather]\npoll = true"))[0]
