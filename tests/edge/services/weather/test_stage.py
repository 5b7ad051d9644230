import json

import numpy as np
import pytest

from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.services.weather.correctors import load_corrector
from fieldcast_edge.services.weather.rain import get_rain_quantiles
from fieldcast_edge.services.weather.stage import WeatherStage
from tests.support.open_meteo import (
    build_certain_rain_response,
    build_open_meteo_response,
    make_rain_series,
)
from tests.support.zones import HOUR, START

ORIGIN = get_hour_number(START)


def create_stage(gateway):
    return WeatherStage(gateway.replay.daemon.state.config, gateway.records)


def get_rain(gateway, station="north"):
    config = gateway.replay.daemon.state.config
    return get_rain_quantiles(config, gateway.records, station, gateway.now, 72)


def test_stage_is_skipped_without_a_feed(start_gateway):
    gateway = start_gateway()
    assert create_stage(gateway).get_cache_key("north", START) is None
    assert get_rain(gateway) is None


def test_feed_serves_dependent_stations_across_a_restart(start_gateway):
    gateway = start_gateway('[stations.north]\nweather_from = "mast"')
    gateway.publish("fieldcast/mast/weather", build_certain_rain_response(START, 10, 2))
    gateway.call("restart")
    p10, p50, p90 = get_rain(gateway)[:, 1]
    assert 0 <= p10 < p50 < 10 < p90
    assert get_rain(gateway)[1, 0] == 0
    assert get_rain(gateway, "south") is None


def test_repeated_forecast_still_expires(start_gateway):
    gateway, response = start_gateway(), build_certain_rain_response(START, 10, 30)
    gateway.publish("fieldcast/north/weather", response)
    gateway.now += 11 * HOUR
    gateway.publish("fieldcast/north/weather", response)
    assert get_rain(gateway) is not None
    gateway.now += 2 * HOUR
    assert get_rain(gateway) is None
    assert create_stage(gateway).get_cache_key("north", gateway.now) is None


def test_old_retained_response_is_not_used(start_gateway):
    gateway = start_gateway(now=START + 48 * HOUR)
    response = build_certain_rain_response(START, 10, 60)
    gateway.publish("fieldcast/north/weather", response, retained=True)
    assert get_rain(gateway) is None


def test_invalid_response_is_rejected_and_keeps_the_stored_forecast(start_gateway):
    gateway = start_gateway()
    gateway.publish("fieldcast/north/weather", build_certain_rain_response(START, 10, 2))
    gateway.publish("fieldcast/north/weather", b"<html>")
    assert gateway.replay.daemon.state.rejections.totals.total() == 1
    assert get_rain(gateway) is not None


SITE = "[site]\nlatitude = 42.4\nlongitude = -76.3\n"


def test_forecast_rain_raises_moisture_except_under_cover(start_gateway):
    gateway = start_gateway(f"{SITE}[stations.tunnel]\ncovered = true", drying=None)
    for station, mm in (("wet", 30), ("dry", 0), ("tunnel", 30)):
        response = build_open_meteo_response(
            START, precipitation=make_rain_series(mm, 10), precipitation_probability=[90] * 96
        )
        gateway.publish(f"fieldcast/{station}/weather", response)
        gateway.publish(f"fieldcast/{station}/reading", {"soil_moisture": 0.2})
    messages = (message for message in gateway.messages if message.topic.endswith("/moisture"))
    wet, dry, tunnel = (json.loads(message.payload) for message in messages)
    assert wet["p50"][20] > dry["p50"][20] + 0.01
    assert wet["p90"][20] - wet["p10"][20] > dry["p90"][20] - dry["p10"][20]
    assert tunnel["p50"][20] == pytest.approx(dry["p50"][20], abs=0.005)


def test_learned_correction_survives_a_restart_and_is_deleted_with_the_skill(start_gateway, caplog):
    gateway = start_gateway(SITE, drying=None)
    for _ in range(36):
        gateway.now += HOUR
        sines = compute_elevation_sine(gateway.now + HOUR * np.arange(-0.5, 72), 42.4, -76.3)
        irradiance = compute_clear_sky_irradiance(sines).round()
        response = build_open_meteo_response(
            gateway.now, shortwave_radiation=irradiance.tolist(), precipitation=[0.1] * 73
        )
        gateway.publish("fieldcast/north/weather", response)
        gateway.publish("fieldcast/north/reading", {"irradiance": irradiance[0] / 2, "rain": 0})
    gateway.call("restart")
    assert "could not apply" not in caplog.text
    assert load_corrector(gateway.records, "north", "irradiance").update_count >= 3
    assert load_corrector(gateway.records, "north", "rain").update_count >= 3
    gateway.replay.daemon.state.engine.reset_skill("north")
    assert load_corrector(gateway.records, "north", "irradiance").update_count == 0
