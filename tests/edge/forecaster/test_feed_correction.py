from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import fieldcast_edge
from fieldcast_edge import runtime
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.forecaster import Forecaster
from fieldcast_edge.forecaster.feed_correction import (
    RAIN_TASK,
    SAMPLE_INTERVAL_HOURS,
    FeedCorrector,
    predict_rain_scenarios,
)
from fieldcast_edge.forecaster.feed_features import FeedSeries
from fieldcast_edge.forecaster.metrics import compute_pinball_loss, get_observed_values

START_HOUR = 500_000
DAY_COUNT = 150
FIRST_ORIGIN = START_HOUR + 28 * 24


@cache
def load_starter(task):
    path = Path(fieldcast_edge.__file__).with_name("starters") / f"{task}.tflite"
    return Forecaster(runtime.load(path))


@cache
def make_history():
    """Return independent daily cloud cover and showers, which only a feed can predict."""
    rng, hours = np.random.default_rng(0), START_HOUR + np.arange(DAY_COUNT * 24)
    values = np.full((len(HOURLY_QUANTITIES), len(hours)), np.nan, np.float32)
    clear_sky = compute_clear_sky_irradiance(compute_elevation_sine((hours - 0.5) * 3600, 45, 10))
    cloud_factors = rng.uniform(0.2, 1, DAY_COUNT + 1)[hours // 24 - START_HOUR // 24]
    values[Quantity.IRRADIANCE] = clear_sky * cloud_factors * rng.uniform(0.9, 1.1, len(hours))
    values[Quantity.RAIN] = rng.exponential(6, len(hours)) * (rng.random(len(hours)) < 0.02)
    moisture = 0.2
    for index, rain in enumerate(values[Quantity.RAIN].tolist()):
        moisture += 0.003 * rain - 0.005 * (moisture - 0.15)
        values[Quantity.SOIL_MOISTURE, index] = moisture
    return Hourly(station="north", start=START_HOUR, values=values, latitude=45, longitude=10)


def make_feed(origin, horizon, factor=1.0):
    values = factor * make_history().get_range(origin + 1, origin + 1 + horizon).astype(float)
    return FeedSeries(
        rain=values[Quantity.RAIN],
        rain_probability=np.full(horizon, np.nan),
        irradiance=values[Quantity.IRRADIANCE],
    )


@cache
def predict_irradiance():
    origins = np.arange(FIRST_ORIGIN, make_history().end - 24, SAMPLE_INTERVAL_HOURS)
    windows = make_history().windows(origins)
    return windows, load_starter("irradiance").predict(windows)


def replay_irradiance(get_feed, restart=False):
    """Return the corrector, its bands, and each origin's loss with and without the feed."""
    (windows, raw_bands), corrector, results = (
        predict_irradiance(),
        FeedCorrector.create("irradiance"),
        [],
    )
    for row, origin in enumerate(windows.origin.tolist()):
        results.append(
            corrector.correct_bands(windows, row, raw_bands[row], get_feed(origin), None)
        )
        if restart:
            corrector = FeedCorrector.deserialize("irradiance", corrector.serialize())
    observed = get_observed_values(make_history(), "irradiance", windows.origin, 24)
    bands = np.array(results)
    losses = [np.nansum(compute_pinball_loss(b, observed), axis=1) for b in (bands, raw_bands)]
    return corrector, bands, *losses


def test_biased_feed_is_learned_and_bands_stay_physical():
    corrector, bands, losses, baseline = replay_irradiance(
        partial(make_feed, horizon=24, factor=0.6)
    )
    assert losses[-150:].sum() < 0.4 * baseline[-150:].sum()
    assert (np.diff(bands, axis=1) >= 0).all()
    assert bands.min() == 0
    assert not bands[:, 2][predict_irradiance()[1][:, 2] == 0].any()
    assert len(corrector.serialize()) < 8000


@pytest.mark.parametrize(
    "get_feed",
    [lambda origin: make_feed(origin - 11 * 24, 24), partial(make_feed, horizon=24, factor=0)],
    ids=["useless", "zeros"],
)
def test_bad_feed_costs_at_most_two_percent(get_feed):
    _, _, losses, baseline = replay_irradiance(get_feed)
    assert losses.sum() <= 1.02 * baseline.sum()


def test_restart_changes_nothing_and_corrupt_state_starts_afresh():
    get_feed = partial(make_feed, horizon=24)
    np.testing.assert_array_equal(
        replay_irradiance(get_feed)[1], replay_irradiance(get_feed, True)[1]
    )
    assert FeedCorrector.deserialize("moisture", b"\x93junk") == FeedCorrector.create("moisture")


def correct_moisture(corrector, origin, feed, **options):
    forecaster, windows = load_starter("moisture"), make_history().windows(np.array([origin]))
    predict = partial(predict_rain_scenarios, forecaster, windows, 0)
    return corrector.correct_bands(
        windows, 0, forecaster.predict(windows)[0], feed, predict, **options
    )


@cache
def train_moisture_corrector(delay_hours):
    corrector = FeedCorrector.create("moisture")
    for origin in range(FIRST_ORIGIN, FIRST_ORIGIN + 40 * 24, SAMPLE_INTERVAL_HOURS):
        correct_moisture(corrector, origin, make_feed(origin - delay_hours, 72))
    return corrector


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from([0, 264]), st.integers(0, 2000), st.integers(0, 71), st.floats(0.1, 80))
def test_more_forecast_rain_never_gives_drier_soil(delay_hours, offset, lead, extra_mm):
    corrector, origin = train_moisture_corrector(delay_hours), FIRST_ORIGIN + offset
    feed = make_feed(origin, 72)
    wetter_feed = replace(feed, rain=feed.rain + extra_mm * (np.arange(72) == lead))
    bands, wetter = (
        correct_moisture(corrector, origin, f, record=False) for f in (feed, wetter_feed)
    )
    assert (wetter >= bands - 1e-5).all()
    assert (np.diff(wetter, axis=0) >= 0).all()
    assert 0 <= wetter.min() <= wetter.max() <= 1


def test_nothing_is_learned_from_a_faulty_sensor():
    corrector = FeedCorrector.create("moisture")
    for origin in range(FIRST_ORIGIN, FIRST_ORIGIN + 100, SAMPLE_INTERVAL_HOURS):
        feed = make_feed(origin, 72)
        correct_moisture(corrector, origin, feed, sensor_ok=origin == FIRST_ORIGIN)
    assert (corrector.update_count, corrector.pending_rows) == (0, b"")


def test_rain_quantiles_converge_to_the_gauge():
    corrector, history = FeedCorrector.create(RAIN_TASK), make_history()
    for origin in range(FIRST_ORIGIN, history.end - 72, SAMPLE_INTERVAL_HOURS):
        window = history.windows(np.array([origin])).get_history(0)
        corrector.record_rain(window, make_feed(origin, 72, factor=4))
    feed = replace(make_feed(FIRST_ORIGIN, 72), rain=40.0 * (np.arange(72) == 10))
    quantiles = corrector.predict_rain(feed)
    assert quantiles[1, 47] == pytest.approx(10, rel=0.2)
    assert (np.diff(quantiles, axis=0) >= 0).all()
    assert (np.diff(quantiles, axis=1) >= -1e-9).all()


def test_gauge_that_is_stuck_on_does_not_teach_rain_without_a_forecast():
    corrector, history = FeedCorrector.create(RAIN_TASK), make_history()
    history = replace(history, values=np.full_like(history.values, 8))
    dry_feed = make_feed(FIRST_ORIGIN, 72, factor=0)
    for origin in range(FIRST_ORIGIN, FIRST_ORIGIN + 1000, SAMPLE_INTERVAL_HOURS):
        corrector.record_rain(history.windows(np.array([origin])).get_history(0), dry_feed)
    assert corrector.update_count > 100
    assert not corrector.predict_rain(dry_feed)[:2].any()
