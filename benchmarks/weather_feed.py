"""Forecast skill with real archived weather forecasts, relative to the starters without them.

    python benchmarks/weather_feed.py [irradiance] [moisture] [rain]
    python benchmarks/weather_feed.py --fit      # rewrites the shipped coefficients

The shipped coefficients are fitted on falling-creek before November 2019 alone. Every score is from
later hours or from other sites, and the moisture scores are from other simulated soils.
"""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import runtime, table_csv
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly, Windows
from fieldcast_edge.forecaster import Forecaster, feed_correction, feed_features
from fieldcast_edge.forecaster.feed_correction import RAIN_TASK, FeedCorrector
from fieldcast_edge.forecaster.feed_features import FeedSeries, RegressionInputs
from fieldcast_edge.forecaster.live_adjustment import adjust_forecast
from fieldcast_edge.forecaster.metrics import compute_pinball_loss
from fieldcast_edge.forecaster.quantile_regression import fit_quantiles
from fieldcast_edge.forecaster.skill_tracker import SkillTracker
from fieldcast_train.files.weather_archive import read_weather_archive
from fieldcast_train.forecasting.pretraining.soil_simulator import simulate_soils
from fieldcast_train.options import parse_hour_option

ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = ROOT.parent / "shared/data/weather_forecasts"
FITTING_SITE = "falling-creek"
FIRST_TEST_HOUR = parse_hour_option("2019-11-01", "split")
SCORING_INTERVAL_HOURS = 13
SCORED_HOURS = {"irradiance": 24, "moisture": 72, RAIN_TASK: 72}
SOIL_COUNT = 10
HOURS_PER_WEEK = 168

type FeedGetter = Callable[[int, int], FeedSeries | None]  # (origin, horizon)


def load_site(site: str) -> tuple[Hourly, FeedGetter]:
    [history] = table_csv.read(DATA_DIRECTORY / f"{site}-observed.csv")
    return history, read_weather_archive(DATA_DIRECTORY / f"{site}-forecast.csv").get_feed


def load_starter(task: str) -> Forecaster:
    return Forecaster(runtime.load(ROOT / f"edge/fieldcast_edge/starters/{task}.tflite"))


def simulate_rainfed_soils(weather: Hourly, seed: int) -> list[Hourly]:
    hour_count = (weather.end - weather.start) // 96 * 96  # the simulator's period
    weather = replace(weather, values=weather.values[:, :hour_count])
    soils = simulate_soils([weather] * 4 * SOIL_COUNT, np.random.default_rng(seed))
    return [soil.history for soil in soils if not soil.irrigation.any()][:SOIL_COUNT]


def list_origins(history: Hourly, *intervals: int) -> np.ndarray:
    """Return the hours after the first four weeks that are multiples of one of `intervals`."""
    hours = np.arange(history.start + WINDOW_HOURS, history.end - max(SCORED_HOURS.values()))
    return hours[np.any([hours % interval == 0 for interval in intervals], axis=0)]


def iterate_forecasts(
    forecaster: Forecaster, history: Hourly, origins: np.ndarray
) -> Iterator[tuple[int, Windows, int, np.ndarray]]:
    """Yield (origin, windows, row, bands) for each origin, without a feed."""
    for start in range(0, len(origins), 256):
        windows = history.windows(origins[start : start + 256])
        for row, bands in enumerate(forecaster.predict(windows, forecaster.max_horizon)):
            yield int(windows.origin[row]), windows, row, bands


def fit_coefficients() -> None:
    history, get_feed = load_site(FITTING_SITE)
    origins = list_origins(history, SCORING_INTERVAL_HOURS)
    origins = origins[origins < FIRST_TEST_HOUR - max(SCORED_HOURS.values())]
    samples: dict[str, list[tuple[Hourly, int, RegressionInputs | None]]] = {}

    for origin, _, _, bands in iterate_forecasts(load_starter("irradiance"), history, origins):
        if feed := get_feed(origin, bands.shape[1]):
            for variant in (feed, replace(feed, rain=feed.rain * np.nan)):  # some feeds lack rain
                inputs = feed_features.compute_irradiance_inputs(
                    bands, variant, origin, history.latitude, history.longitude
                )
                samples.setdefault("irradiance", []).append((history, origin, inputs))
    forecaster = load_starter("moisture")
    for soil in simulate_rainfed_soils(history, seed=1):
        for origin, windows, row, bands in iterate_forecasts(forecaster, soil, origins):
            if feed := get_feed(origin, bands.shape[1]):
                predict = partial(feed_correction.predict_rain_scenarios, forecaster, windows, row)
                inputs = feed_features.compute_moisture_inputs(bands, feed, predict)
                samples.setdefault("moisture", []).append((soil, origin, inputs))
    for origin in origins.tolist():
        if feed := get_feed(origin, SCORED_HOURS[RAIN_TASK]):
            inputs = feed_features.compute_rain_inputs(feed)
            samples.setdefault(RAIN_TASK, []).append((history, origin, inputs))

    lines = []
    for task, task_samples in samples.items():
        rows = (f"    {json.dumps(row)}" for row in fit_task(task, task_samples).round(4).tolist())
        lines.append(f'  "{task}": [\n' + ",\n".join(rows) + "\n  ]")
    feed_correction.COEFFICIENTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def fit_task(
    task: str, samples: Iterable[tuple[Hourly, int, RegressionInputs | None]]
) -> np.ndarray:
    config, columns = feed_correction.CORRECTION_CONFIGS[task], []
    for history, origin, inputs in samples:
        if inputs is None:
            continue
        [outcomes] = feed_correction.get_outcomes(
            history, task, np.array([origin]), len(inputs.scale)
        )
        leads = np.arange(len(outcomes))[config.sampled_leads]
        leads = leads[(inputs.is_learnable & np.isfinite(outcomes))[leads]]
        targets = (outcomes - inputs.offset) / inputs.scale
        columns.append((inputs.features[leads], targets[leads], inputs.scale[leads]))
    features, targets, scales = map(np.concatenate, zip(*columns, strict=True))
    return fit_quantiles(features, targets, scales / scales.mean(), 10, config.nonnegative_count)


def apply_fixed_blend(bands: np.ndarray, feed: FeedSeries) -> np.ndarray:
    """Return the baseline: the bands shifted 30% of the way to the feed at first, then 60%."""
    weights = np.interp(np.arange(bands.shape[1]), (0, 3), (0.3, 0.6))
    target = np.where(np.isnan(feed.irradiance), bands[1], np.fmin(feed.irradiance, 2 * bands[2]))
    return np.clip(bands + weights * (target - bands[1]), 0, np.maximum(bands[2], target))


def replay_feed(
    task: str, history: Hourly, get_feed: FeedGetter, first_hour: int, restart_weekly: bool = False
) -> dict[str, np.ndarray]:
    """Replay the gateway's correction and live calibration from `first_hour` on.

    Only the origins that are learned from or scored are run.

    Returns:
        Each variant's bands, and "observed", which is NaN where the feed has no value.
    """
    forecaster, scored_hours = load_starter(task), SCORED_HOURS[task]
    origins = list_origins(history, SCORING_INTERVAL_HOURS, feed_correction.SAMPLE_INTERVAL_HOURS)
    results: dict[str, list[np.ndarray]] = {}
    current_period = None
    for origin, windows, row, bands in iterate_forecasts(
        forecaster, history, origins[origins >= first_hour]
    ):
        period = origin // HOURS_PER_WEEK if restart_weekly else 0
        if period != current_period:
            current_period = period
            corrector = FeedCorrector.create(task)
            trackers = [SkillTracker.create(history.station, task) for _ in range(2)]
        if (feed := get_feed(origin, bands.shape[1])) is None:
            continue
        predict = partial(feed_correction.predict_rain_scenarios, forecaster, windows, row)
        corrected = corrector.correct_bands(windows, row, bands, feed, predict)
        without_feed, with_feed = (
            adjust_forecast(tracker, windows, row, values, model_id="id", sensor_ok=True).bands
            for tracker, values in zip(trackers, (bands, corrected), strict=True)
        )
        if origin % SCORING_INTERVAL_HOURS:
            continue
        [observed] = feed_correction.get_outcomes(history, task, np.array([origin]), bands.shape[1])
        is_covered = np.isfinite(feed.irradiance if task == "irradiance" else feed.rain)
        variants = {
            "observed": np.where(is_covered, observed, np.nan),
            "no feed": bands,
            "fixed blend": apply_fixed_blend(bands, feed),
            "published without feed": without_feed,
            "published": with_feed,
        }
        for name, values in variants.items():
            results.setdefault(name, []).append(values[..., :scored_hours])
    return {name: np.array(values) for name, values in results.items()}


def compute_scores(results: dict[str, np.ndarray], variant: str) -> tuple[float, float]:
    """Return the pinball loss divided by the model's without a feed, and the band's coverage."""
    observed, bands = results["observed"], results[variant]
    loss, baseline = (
        np.nanmean(compute_pinball_loss(values, observed)) for values in (bands, results["no feed"])
    )
    is_covered = (observed >= bands[:, 0]) & (observed <= bands[:, 2])
    return float(loss / baseline), float(is_covered[np.isfinite(observed)].mean())


def format_scores(scores: Iterable[tuple[float, float]]) -> str:
    ratios, coverages = np.array(list(scores)).T
    return f"{np.exp(np.log(ratios).mean()):.3f} ({coverages.mean():.0%})"


def make_bad_feeds(get_feed: FeedGetter) -> dict[str, FeedGetter]:
    def transform(function: Callable[[np.ndarray], np.ndarray]) -> FeedGetter:
        def get_transformed_feed(origin: int, horizon: int) -> FeedSeries | None:
            if (feed := get_feed(origin, horizon)) is None:
                return None
            return replace(feed, rain=function(feed.rain), irradiance=function(feed.irradiance))

        return get_transformed_feed

    return {
        "a useless feed, 11 days old": lambda origin, horizon: get_feed(origin - 264, horizon),
        "a feed of zeros": transform(lambda values: 0 * values),
        "a feed 3 times too high": transform(lambda values: 3 * values),
    }


def score_irradiance() -> None:
    variants = ("published without feed", "fixed blend", "published")
    print(f"| irradiance | {' | '.join(variants)} |\n|---|---|---|---|")
    for site, first_hour in ((FITTING_SITE, FIRST_TEST_HOUR), ("hebei-00", 0)):
        history, get_feed = load_site(site)
        replay = partial(replay_feed, "irradiance", history, first_hour=first_hour)
        cases = {site: replay(get_feed), "first weeks": replay(get_feed, restart_weekly=True)}
        cases |= {name: replay(feed) for name, feed in make_bad_feeds(get_feed).items()}
        for name, results in cases.items():
            cells = (format_scores([compute_scores(results, v)]) for v in variants)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def score_moisture() -> None:
    variants = ("published without feed", "published")
    print(f"| moisture | {' | '.join(variants)} |\n|---|---|---|")
    history, get_feed = load_site(FITTING_SITE)
    soils = simulate_rainfed_soils(history, seed=2)
    cases = [(f"{len(soils)} soils", get_feed, soils)]
    cases += [(name, feed, soils[:3]) for name, feed in make_bad_feeds(get_feed).items()]
    for name, feed, case_soils in cases:
        replays = [replay_feed("moisture", soil, feed, FIRST_TEST_HOUR) for soil in case_soils]
        cells = (format_scores(compute_scores(r, variant) for r in replays) for variant in variants)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def score_rain() -> None:
    print("| rain in 48 h | loss over the feed's own | below p10 | above p90 |\n|---|---|---|---|")
    for site, first_hour in ((FITTING_SITE, FIRST_TEST_HOUR), ("statham", 0)):
        history, get_feed = load_site(site)
        corrector, rows = FeedCorrector.create(RAIN_TASK), []
        interval = feed_correction.SAMPLE_INTERVAL_HOURS
        for origin in range(max(first_hour, history.start), history.end - 48, interval):
            if (feed := get_feed(origin, SCORED_HOURS[RAIN_TASK])) is None:
                continue
            corrector.record_rain(history.windows(np.array([origin])).get_history(0), feed)
            [observed] = feed_correction.get_outcomes(history, RAIN_TASK, np.array([origin]), 48)
            if (quantiles := corrector.predict_rain(feed)) is not None:
                rows.append((observed[-1], feed.rain[:48].sum(), *quantiles[:, 47]))
        observed, stated, *bands = np.array([row for row in rows if np.isfinite(row).all()]).T
        loss, baseline = (
            compute_pinball_loss(np.array(values), observed).mean()
            for values in (bands, [stated] * 3)
        )
        below, above = (observed < bands[0]).mean(), (observed > bands[2]).mean()
        print(f"| {site} | {loss / baseline:.2f} | {below:.0%} | {above:.0%} |", flush=True)


def main() -> None:
    scorers = {"irradiance": score_irradiance, "moisture": score_moisture, "rain": score_rain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", choices=scorers)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    if arguments.fit:
        fit_coefficients()
        return
    for task in arguments.tasks or scorers:
        scorers[task]()
        print()


if __name__ == "__main__":
    main()
