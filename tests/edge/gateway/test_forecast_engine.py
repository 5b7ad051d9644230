import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fieldcast_edge.core.times import format_timestamp
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.gateway import forecast_engine
from fieldcast_edge.gateway.forecast_payload import encode_forecast
from fieldcast_edge.gateway.model_registry import install_model
from tests.edge.daemon.helpers import (
    HOUR,
    MOISTURE_TOPIC,
    SITE_CONFIG,
    START_TIME,
    ZONE_CONFIG,
    get_payloads,
    send_reading,
    start_replay,
)

ALL_SERVICES_CONFIG = f"{ZONE_CONFIG}[outputs]\nhome_assistant = true\nplc = true\n"


@pytest.fixture
def inference_tasks(monkeypatch):
    """The task of each window that passes through a forecast model."""
    tasks, predict = [], Forecaster.predict_from_features

    def record_tasks(self, features):
        tasks.extend([self.task.name] * len(features))
        return predict(self, features)

    monkeypatch.setattr(Forecaster, "predict_from_features", record_tasks)
    return tasks


def send_rain_forecast(replay, mm_per_hour):
    hourly = {
        "time": [START_TIME + hour * HOUR for hour in range(1, 73)],
        "precipitation": [mm_per_hour] * 72,
    }
    replay.deliver(replay.time, "fieldcast/north/weather", json.dumps({"hourly": hourly}).encode())


def test_services_share_one_forecast_and_one_dry_scenario_per_reading(inference_tasks):
    with start_replay(ALL_SERVICES_CONFIG, max_tick_interval=30) as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3, irradiance=500)
        replay.advance_to(START_TIME + 1200)
    assert sorted(inference_tasks) == ["irradiance", "moisture", "moisture"]


def test_weather_scenarios_are_computed_once_per_reading(inference_tasks):
    with start_replay(ALL_SERVICES_CONFIG, max_tick_interval=30) as replay:
        send_rain_forecast(replay, 0.5)
        send_reading(replay, START_TIME, soil_moisture=0.3)
        replay.advance_to(START_TIME + 1200)
    assert 1 <= len(inference_tasks) <= 6  # the forecast, the feed's scenarios and a dry one


def test_cached_forecast_follows_the_arrival_and_expiry_of_a_weather_forecast():
    with start_replay() as replay:
        engine = replay.daemon.state.engine
        send_reading(replay, START_TIME, soil_moisture=0.2)
        without_rain = engine.get_forecast("north", "moisture", START_TIME).bands
        send_rain_forecast(replay, 1.0)
        with_rain = engine.get_forecast("north", "moisture", START_TIME).bands
        expired = engine.get_forecast("north", "moisture", START_TIME + 200 * HOUR)
    assert with_rain[1, -1] > without_rain[1, -1] + 0.01
    assert np.array_equal(expired.bands, without_rain)
    assert expired.status == "stale"


def test_each_reading_changes_the_forecast_even_at_the_same_receive_time():
    with start_replay("[gateway]\nmin_interval = 0") as replay:
        messages = send_reading(replay, START_TIME, soil_moisture=0.2)
        messages += send_reading(replay, START_TIME, soil_moisture=0.3)
    first_values = [payload["p50"][0] for payload in get_payloads(messages, MOISTURE_TOPIC)]
    assert first_values == pytest.approx([0.2, 0.3], abs=0.02)


def test_evicted_stations_are_recomputed(monkeypatch, inference_tasks):
    monkeypatch.setattr(forecast_engine, "MAX_CACHED_STATIONS", 2)
    names = ["a", "b", "c"]
    with start_replay() as replay:
        for name in names:
            send_reading(replay, START_TIME, name, soil_moisture=0.3)
        inference_tasks.clear()
        engine = replay.daemon.state.engine
        assert engine.get_forecast("c", "moisture", START_TIME)
        assert inference_tasks == []
        forecasts = engine.get_forecasts([*names, "unknown"], START_TIME)
    assert [forecast.station for forecast in forecasts] == names
    assert inference_tasks


def test_non_finite_model_output_is_logged_and_not_published(monkeypatch, caplog):
    monkeypatch.setattr(
        Forecaster, "predict_from_features", lambda *_: np.full((1, 3, 72), np.nan, np.float32)
    )
    with start_replay() as replay:
        messages = send_reading(replay, START_TIME, soil_moisture=0.3)
    assert get_payloads(messages, MOISTURE_TOPIC) == []
    assert "non-finite values for north" in caplog.text


def test_model_runs_only_for_readings_that_change_its_input(inference_tasks):
    with start_replay("[gateway]\nmin_interval = 0") as replay:
        counts = []
        for minute, values in enumerate(
            [
                {"soil_moisture": 0.3, "air_temperature": 10},
                {"soil_moisture": 0.3, "air_temperature": 11},
                {"soil_moisture": 0.3001},
                {"soil_moisture": 0.3001, "rain": 0.2},
            ]
        ):
            messages = send_reading(replay, START_TIME + 60 * (minute + 1), **values)
            assert len(get_payloads(messages, MOISTURE_TOPIC)) == 1
            counts.append(len(inference_tasks))
    assert counts == [1, 1, 2, 3]


@settings(derandomize=True, max_examples=10, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["north", "mast"]),
            st.integers(-150, 40),
            st.sampled_from(["soil_moisture", "irradiance", "rain", "air_temperature"]),
            st.sampled_from([0.2, 0.25]),
        ),
        min_size=5,
        max_size=25,
    )
)
def test_cached_forecasts_equal_recomputed_ones_for_readings_in_any_order(readings):
    config_text = (
        f'{SITE_CONFIG}[gateway]\nmin_interval = 0\n[stations.north]\nweather_from = "mast"'
    )
    with start_replay(config_text) as cached, start_replay(config_text) as uncached:
        for name, minute, key, value in readings:
            scale = 1 if key == "soil_moisture" else 100
            fields = {"time": format_timestamp(START_TIME + 60 * minute), key: value * scale}
            results = []
            for replay in (cached, uncached):
                payload = json.dumps(fields).encode()
                replay.deliver(START_TIME + HOUR, f"fieldcast/{name}/reading", payload)
                uncached.daemon.state.engine.clear_cache()
                forecasts = replay.daemon.state.engine.get_forecasts(["north", "mast"], replay.time)
                results.append([encode_forecast(forecast, 0, 0) for forecast in forecasts])
            assert results[0] == results[1]


def test_rain_scenario_equals_a_forecast_from_a_window_with_that_rain():
    rain = np.r_[np.full(10, 2.0), np.full(30, np.nan), np.zeros(32)].astype(np.float32)
    with start_replay() as replay:
        for hour in range(30):
            send_reading(replay, START_TIME + hour * HOUR, soil_moisture=0.3 - hour / 1000)
        state = replay.daemon.state
        bands = state.engine.predict_rain_scenario("north", rain, replay.time)
        history = state.view.get_window(state.get_station("north"))
        windows = replace(history.windows(np.array([history.end - 1])), rain=rain[None])
        expected = state.models.get_forecaster("moisture", "north").predict(windows)[0]
    assert np.array_equal(bands, expected)


def test_released_24_hour_model_is_published_and_the_starter_extends_it(tmp_path):
    released_models = Path(__file__).parents[2] / "compatibility" / "0.1.0"
    model = install_model(next(released_models.rglob("irradiance.tflite")), tmp_path)
    extended_bands = []
    for config_text in (SITE_CONFIG, f"{SITE_CONFIG}[gateway]\nmodels = {str(tmp_path)!r}"):
        with start_replay(config_text) as replay:
            messages = send_reading(replay, START_TIME, irradiance=500)
            engine = replay.daemon.state.engine
            forecast = engine.get_forecast("north", "irradiance", START_TIME, variant="extended")
            extended_bands.append(forecast.bands)
    (payload,) = get_payloads(messages, "fieldcast/north/irradiance")
    starter_bands, installed_bands = extended_bands
    assert payload["model"] == model.manifest.id
    assert payload["p50"] == pytest.approx(installed_bands[1, :24], abs=0.051)
    assert installed_bands.shape == (3, 48)
    assert np.array_equal(installed_bands[:, 24:], starter_bands[:, 24:])
