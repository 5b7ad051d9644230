"""Simulate six zones on one pump: the replayed daemon, and a threshold with a first-come queue.

    python benchmarks/advice/shared_pump.py DATA [--design]

The pump runs for 12 hours a night, and has 15% to spare in the 14 days of highest demand. The
baseline's trigger and target depletions are tuned on each season in hindsight. A stress day is a
day on which a zone is past its refill point in any hour.
"""

import argparse
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from farm import (
    SHORTEST_RUN_SECONDS,
    SOAK_SECONDS,
    ZONE_SPECS,
    Farm,
    ZoneSpec,
    compute_reference_et,
    follow_advice,
    load_weather,
)

from fieldcast_edge.config.soil_textures import WATER_RETENTION
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR

WINDOW_START_HOUR, WINDOW_HOURS = 1, 12  # UTC, which is the night at these stations
SPARE_FRACTION = 0.15
PEAK_DAYS = 14
# (station, first day, day count)
DESIGN_SEASONS = [("az-tucson", "2021-05-10", 45)]
TEST_SEASONS = [("az-tucson", "2024-04-15", 120), ("tx-edinburg", "2019-05-01", 120)]
# Fractions of the depletion at the refill point.
TRIGGER_FRACTIONS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
TARGET_FRACTIONS = (0.0, 0.2)


def size_pump(weather: Hourly) -> list[ZoneSpec]:
    """Return the zones with their rates scaled, so that the pump has SPARE_FRACTION at peak."""
    daily_et = compute_reference_et(weather).reshape(-1, HOURS_PER_DAY).sum(axis=1)
    peak_et = np.convolve(daily_et, np.ones(PEAK_DAYS) / PEAK_DAYS, "valid").max()
    hours = sum(spec.crop_coefficient * peak_et / spec.rate_mm_per_hour for spec in ZONE_SPECS)
    scale = hours * (1 + SPARE_FRACTION) / WINDOW_HOURS
    return [
        replace(spec, rate_mm_per_hour=float(spec.rate_mm_per_hour * scale)) for spec in ZONE_SPECS
    ]


def follow_threshold(farm: Farm, trigger_fraction: float, target_fraction: float) -> None:
    """Queue each zone when it passes the trigger, and water the queue in order."""
    queue, free_time = [], 0.0
    for hour in range(farm.weather.start, farm.weather.end):
        depletions = {}
        for zone, moisture in zip(farm.zones, farm.advance_hour(hour), strict=True):
            spec = zone.spec
            depletions[spec] = (WATER_RETENTION[spec.soil][0] - moisture) * 10 * spec.root_depth_cm
            is_soaking = zone.runs and hour * SECONDS_PER_HOUR < zone.runs[-1][1] + SOAK_SECONDS
            is_due = depletions[spec] >= trigger_fraction * spec.refill_mm
            if is_due and not is_soaking and zone not in queue:
                queue.append(zone)
        window_end_hour = hour - (hour - WINDOW_START_HOUR) % HOURS_PER_DAY + WINDOW_HOURS
        while queue and free_time < (hour + 1) * SECONDS_PER_HOUR:
            start = max(free_time, hour * SECONDS_PER_HOUR)
            if (
                remaining_seconds := window_end_hour * SECONDS_PER_HOUR - start
            ) < SHORTEST_RUN_SECONDS:
                break
            zone = queue.pop(0)
            required_mm = depletions[zone.spec] - target_fraction * zone.spec.refill_mm
            hours = min(required_mm / zone.spec.rate_mm_per_hour, zone.spec.longest_run_hours)
            if (
                seconds := min(hours * SECONDS_PER_HOUR, remaining_seconds)
            ) >= SHORTEST_RUN_SECONDS:
                free_time = start + seconds
                zone.runs.append((start, free_time))


def compare_rules(weather: Hourly) -> dict[str, tuple[float, int, int]]:
    """Return `Farm.get_scores` for the advice and the baselines, by name."""
    specs, baselines = size_pump(weather), {}
    for trigger, target in product(TRIGGER_FRACTIONS, TARGET_FRACTIONS):
        follow_threshold(farm := Farm(weather, specs), trigger, target)
        baselines[f"trigger {trigger:.0%}, target {target:.0%}"] = farm.get_scores()
    window = f"{WINDOW_START_HOUR:02}:00-{WINDOW_START_HOUR + WINDOW_HOURS:02}:00"
    follow_advice(
        farm := Farm(weather, specs), f'pump = "well"\nwindows = ["{window}"]\n[pumps.well]'
    )
    runs = sorted(run for zone in farm.zones for run in zone.runs)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(runs))
    advice_scores = farm.get_scores()
    ranking = sorted(baselines, key=lambda name: (baselines[name][1], baselines[name][0]))
    frugal = [name for name in ranking if baselines[name][0] <= advice_scores[0]]
    return {
        "advice": advice_scores,
        f"threshold, fewest stress days ({ranking[0]})": baselines[ranking[0]],
        **{f"threshold, best on no more water ({name})": baselines[name] for name in frugal[:1]},
        "threshold at the refill point": baselines["trigger 100%, target 0%"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--design", action="store_true", help="use the season used for tuning")
    args = parser.parse_args()
    print(
        "SIMULATION\n\n| season | rule | mm applied | stress days | runs |\n|---|---|--:|--:|--:|"
    )
    for station, start_date, day_count in DESIGN_SEASONS if args.design else TEST_SEASONS:
        weather = load_weather(args.data / f"stations/{station}.csv", start_date, day_count)
        for name, (mm, stress_days, run_count) in compare_rules(weather).items():
            print(
                f"| {station} {start_date[:4]} | {name} | {mm:.0f} | {stress_days} | {run_count} |"
            )


if __name__ == "__main__":
    main()
