"""Simulate a pyfao56 field irrigated by the replayed daemon, and by common baseline rules.

    python benchmarks/advice/closed_loop.py DATA [--design] [--no-rain-forecast]

Every rule decides at midnight, may apply up to 48 mm a night, and has the same refill point and
recorded root depth. A stress day is one on which pyfao56's Ks is below 1.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
from advice_rule import PROBE_NOISE, RATE_MM_PER_HOUR, WINDOW_HOURS, AdviceRule
from seasons import Rule, Season, load_design_seasons, load_test_seasons, simulate_season

MAX_NIGHTLY_MM = RATE_MM_PER_HOUR * WINDOW_HOURS
TIMER_INTERVAL_DAYS = 3


def make_timer_rule(daily_demand: np.ndarray) -> Rule:
    """Return a timer that applies three days of `daily_demand`, in mm, on every third day."""

    def get_depth(day, _):
        if day % TIMER_INTERVAL_DAYS:
            return 0.0
        return min(TIMER_INTERVAL_DAYS * daily_demand[day], MAX_NIGHTLY_MM)

    return get_depth


def compute_monthly_demand(season: Season) -> np.ndarray:
    """Return each day's mean crop evapotranspiration over its 30-day block, known in advance."""
    demand = season.unstressed_results["ETc"].to_numpy()
    return np.array([demand[day - day % 30 :][:30].mean() for day in range(len(demand))])


def make_threshold_rule(season: Season, trigger_fraction: float) -> Rule:
    """Return a rule that refills once depletion reaches this fraction of the refill point's."""
    random, field_capacity = np.random.default_rng(0), season.crop.thetaFC

    def get_depth(day, field):
        reading = round(season.get_moisture(field) + random.normal(0, PROBE_NOISE), 3)
        depletion = field_capacity - reading
        if depletion < trigger_fraction * (field_capacity - season.refill_point):
            return 0.0
        return min(depletion * season.get_root_depth_mm(day), MAX_NIGHTLY_MM)

    return get_depth


def make_checkbook_rule(season: Season) -> Rule:
    """Return a rule with no probe: FAO-56's single crop coefficient method, minus gauged rain.

    It refills when one more day like the last would pass the refill point.
    """
    crop, weather = season.crop, season.daily_weather
    stage_ends = np.cumsum([crop.Lini, crop.Ldev, crop.Lmid, crop.Lend])
    coefficients = crop.Kcmini, crop.Kcmmid, crop.Kcmmid, crop.Kcmend
    crop_coefficients = np.interp(np.arange(season.day_count), stage_ends, coefficients)
    demand = crop_coefficients * weather["ETref"].to_numpy()
    depletion = (crop.thetaFC - max(crop.theta0, crop.thetaWP)) * season.get_root_depth_mm(0)

    def get_depth(day, _):
        nonlocal depletion
        allowed_depletion = (crop.thetaFC - season.refill_point) * season.get_root_depth_mm(day)
        is_due = depletion + demand[max(day - 1, 0)] >= allowed_depletion
        depth = min(depletion, MAX_NIGHTLY_MM) if is_due else 0.0
        depletion = max(depletion - depth + demand[day] - weather["Rain"].iloc[day], 0.0)
        return depth

    return get_depth


def score_rule(season: Season, rule: Rule) -> tuple[float, int, int, float]:
    """Return the mm applied, the stress days, the run count and the mm drained."""
    daily = simulate_season(season, rule)
    applied = daily["Irrig"]
    return applied.sum(), (daily["Ks"] < 1).sum(), (applied > 0).sum(), daily["DP"].sum()


def compare_rules(season: Season, with_rain_forecast: bool) -> dict[str, tuple]:
    """Return `score_rule` for each rule, by name."""
    baselines = {
        "fixed timer": make_timer_rule(np.full(season.day_count, season.peak_demand)),
        "timer reset monthly": make_timer_rule(compute_monthly_demand(season)),
        "probe threshold": make_threshold_rule(season, 1.0),
        "probe threshold at 75%": make_threshold_rule(season, 0.75),
        "ET checkbook": make_checkbook_rule(season),
    }
    scores = {name: score_rule(season, rule) for name, rule in baselines.items()}
    variants = {"advice": False}
    if with_rain_forecast:
        variants["advice, simulated rain forecast"] = True
    for name, has_rain_forecast in variants.items():
        with closing(AdviceRule(season, has_rain_forecast)) as rule:
            scores[name] = score_rule(season, rule)
        if rule.unknown_causes or rule.flagged_night_count:
            print(
                f"({season.name}, {name}: unknown nights {dict(rule.unknown_causes)}, "
                f"flagged nights {rule.flagged_night_count})"
            )
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--design", action="store_true", help="use the seasons used for tuning")
    parser.add_argument("--no-rain-forecast", action="store_true", help="skip that variant")
    args = parser.parse_args()
    seasons = (load_design_seasons if args.design else load_test_seasons)(args.data)
    scores = {season.name: compare_rules(season, not args.no_rain_forecast) for season in seasons}
    print("SIMULATION. mm applied / stress days / runs / mm drained\n")
    print(f"| rule | {' | '.join(scores)} | all |\n|---|{'--:|' * (len(scores) + 1)}")
    for rule_name in next(iter(scores.values())):
        rows = [season_scores[rule_name] for season_scores in scores.values()]
        rows.append(np.sum(rows, axis=0))
        cells = (" / ".join(f"{value:.0f}" for value in row) for row in rows)
        print(f"| {rule_name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
