"""Tests of `Forecaster` with the shipped starter models."""

from copy import copy

import numpy as np
import pytest
from msgspec.structs import replace

from fieldcast_edge import runtime
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.features import FEATURE_SETS, SUMMARY_KIND, get_feature_set
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values
from fieldcast_edge.forecaster.persistence import predict_persistence
from fieldcast_edge.gateway.model_registry import STARTER_DIRECTORY
from tests.edge.histories import START_HOUR, make_incomplete_windows, make_station_history

ORIGINS = START_HOUR + np.arange(700, 1300, 7)


@pytest.fixture(scope="module", params=runtime.get_available_suffixes())
def starters(request):
    return {
        task: Forecaster(runtime.load(STARTER_DIRECTORY / f"{task}{request.param}"))
        for task in FORECAST_TASKS
    }


def replace_manifest(model, **changes):
    model = copy(model)
    model.manifest = replace(model.manifest, **changes)
    return model


def test_starter_files_are_under_250_kb():
    sizes = [path.stat().st_size for path in STARTER_DIRECTORY.iterdir()]
    assert len(sizes) == 4
    assert max(sizes) < 250_000


@pytest.mark.parametrize(("task", "max_value"), [("moisture", 1), ("irradiance", 1800)])
def test_bands_are_ordered_and_in_range_for_incomplete_windows(starters, task, max_value):
    bands = starters[task].predict(make_incomplete_windows())
    assert bands.shape == (48, 3, starters[task].horizon)
    assert (np.diff(bands, axis=1) >= 0).all()
    assert 0 <= bands.min() <= bands.max() <= max_value


@pytest.mark.parametrize("task", FORECAST_TASKS)
@pytest.mark.parametrize("latitude", [45, -35])
def test_starters_beat_persistence_on_a_synthetic_station(starters, task, latitude):
    history, forecaster = make_station_history(latitude=latitude), starters[task]
    windows = history.windows(ORIGINS)
    observed = get_observed_values(history, task, ORIGINS, forecaster.horizon)
    baseline = predict_persistence(windows, task, forecaster.horizon)
    loss = np.nanmean(compute_pinball_loss(forecaster.predict(windows), observed))
    assert loss < np.nanmean(compute_pinball_loss(baseline, observed))


@pytest.mark.parametrize("field_name", ["rain", "irrigation"])
def test_moisture_forecast_is_monotonic_in_future_water(starters, field_name):
    rng, windows = np.random.default_rng(0), make_incomplete_windows()
    bands = initial_bands = starters["moisture"].predict(windows)
    for max_mm in (0.1, 1, 5, 30, 300):
        added_mm = rng.uniform(0, max_mm, (48, 72)) * (rng.random((48, 72)) < 0.05)
        water = getattr(windows, field_name) + added_mm.astype(np.float32)
        windows = replace(windows, **{field_name: water})
        previous_bands, bands = bands, starters["moisture"].predict(windows)
        assert (bands >= previous_bands - 1e-6).all()
    assert np.median(bands[:, 1, -1] - initial_bands[:, 1, -1]) > 0.03


def test_future_rain_does_not_affect_earlier_hours(starters):
    no_rain = np.zeros((len(ORIGINS), 72), np.float32)
    dry_windows = replace(make_station_history().windows(ORIGINS), rain=no_rain)
    wet_windows = replace(dry_windows, rain=no_rain + np.float32(40) * (np.arange(72) == 30))
    dry_bands, wet_bands = map(starters["moisture"].predict, (dry_windows, wet_windows))
    np.testing.assert_allclose(wet_bands[:, :, :30], dry_bands[:, :, :30], atol=1e-6)


def test_daily_timer_irrigation_is_not_extrapolated(starters):
    history = make_station_history()
    history.values[Quantity.RAIN] = 0
    history.values[Quantity.SOIL_MOISTURE] = 0.32 - 0.002 * (np.arange(1440) % 24)
    windows = history.windows(START_HOUR + np.arange(960, 984, 3))
    p50 = starters["moisture"].predict(windows)[:, 1]
    latest = windows.values[:, Quantity.SOIL_MOISTURE, -1]
    assert (p50[:, -1] < latest - 0.03).all()
    assert (p50.max(1) < latest + 0.01).all()


def test_forecast_from_a_single_reading_stays_near_its_value(starters):
    windows = make_station_history().windows(ORIGINS)
    latest = windows.values[:, Quantity.SOIL_MOISTURE, -1].copy()
    windows.values[:] = np.nan
    windows.values[:, Quantity.SOIL_MOISTURE, -1] = latest
    assert starters["moisture"].predict(windows)[:, 1, 23] == pytest.approx(latest, abs=0.03)


@pytest.mark.parametrize("latitude", [45, -35, -80])
def test_night_irradiance_is_zero_despite_a_sensor_offset(starters, latitude):
    history, forecaster = make_station_history(latitude=latitude), starters["irradiance"]
    history.values[Quantity.IRRADIANCE] += 40
    bands = forecaster.predict(history.windows(ORIGINS))
    hour_boundaries = (ORIGINS[:, None] + np.arange(forecaster.horizon + 1)) * 3600
    is_dark = compute_elevation_sine(hour_boundaries, latitude, 5) <= -0.005
    is_night = is_dark[:, 1:] & is_dark[:, :-1]
    assert is_night.any()
    assert (bands[:, 2][is_night] == 0).all()


def test_tilted_sensor_forecast_exceeds_horizontal_clear_sky(starters):
    history, forecaster = make_station_history(latitude=-45), starters["irradiance"]  # winter
    history.values[Quantity.IRRADIANCE] *= 2.2
    bands = forecaster.predict(history.windows(ORIGINS))
    midpoints = (ORIGINS[:, None] + np.arange(forecaster.horizon) + 0.5) * 3600
    clear_sky = compute_clear_sky_irradiance(compute_elevation_sine(midpoints, -45, 5))
    assert bands[:, 1].sum() > 1.2 * clear_sky.sum()


def test_feature_set_versions_coexist(starters, monkeypatch):
    old_model, windows = starters["moisture"].model, make_incomplete_windows()
    old_features, expected = starters["moisture"].features, starters["moisture"].predict(windows)
    new_features = replace(old_features, version=99, compute=lambda w: old_features.compute(w) / 2)
    monkeypatch.setitem(FEATURE_SETS, ("moisture", SUMMARY_KIND, 99), new_features)

    assert get_feature_set("moisture") is new_features
    np.testing.assert_array_equal(Forecaster(old_model).predict(windows), expected)
    new_model = replace_manifest(old_model, feature_set=99)
    assert not np.allclose(Forecaster(new_model).predict(windows), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feature_set": 99}, "Install the release"),
        ({"shape": (3,)}, "Install the release"),
        ({"task": "table"}, "makes no forecasts"),
    ],
)
def test_model_with_unsupported_features_is_rejected(starters, changes, message):
    with pytest.raises(FieldcastError, match=message):
        Forecaster(replace_manifest(starters["moisture"].model, **changes))
