"""Replays docs/examples/orchard.toml in closed loop, with valves that send no reports."""

from itertools import pairwise
from pathlib import Path

from fieldcast_edge.services.advice.settings_check import describe_pump, get_zone_warnings
from tests.support.zones import HOUR, get_weather, parse_config, parse_time

EXAMPLE = (Path(__file__).parents[4] / "docs/examples/orchard.toml").read_text(encoding="utf-8")
# By station: the reading key, and its values at field capacity and at the refill point.
PROBES = {
    "block1-20": ("soil_moisture", 0.28, 0.21),
    "block1-45": ("soil_moisture", 0.28, 0.21),
    "block2": ("soil_moisture", 0.36, 0.29),
    "block3": ("soil_tension", 15, 60),
    "block4": ("soil_moisture_index", 62, 38),
    "block5": ("soil_moisture", 0.28, 0.21),
}
REFILL_MM = 42


def test_example_is_short_and_has_no_warnings():
    config = parse_config(EXAMPLE)
    assert len(EXAMPLE.splitlines()) <= 40
    assert not any(get_zone_warnings(config, zone) for zone in config.zones.values())
    assert describe_pump(config, "well")[0]


def test_dry_zones_are_all_watered_one_at_a_time_within_the_window(start_gateway):
    gateway = start_gateway(EXAMPLE, parse_time("2027-07-01T12:00Z"), drying=None)
    for hour in range(60):
        gateway.now += HOUR
        gateway.send_reading(station="mast", **get_weather(gateway.now))
        for station, (key, wet, dry) in PROBES.items():
            applied_mm = sum(run["mm"] for run in gateway.list_runs(station[:6]))
            fraction = 1 + (0.1 * hour - applied_mm) / REFILL_MM
            gateway.send_reading(station=station, **{key: wet + fraction * (dry - wet)})
    runs = [(parse_time(run["valid_until"]) + run["seconds"], run) for run in gateway.list_runs()]
    assert {run["zone"] for _, run in runs} == {f"block{number}" for number in range(1, 7)}
    assert all(end <= parse_time(later["issued"]) for (end, _), (_, later) in pairwise(runs))
    # In Faenza the sun sets at 18:58 UTC and rises at 03:34, so the window is 15:58 to 07:34.
    assert not any(7.65 < end / HOUR % 24 < 16 for end, _ in runs)
    assert gateway.get_advice("block6")["basis"] == "water_balance"
    assert gateway.get_advice("block3")["probes"][0]["unit"] == "kPa"
    assert "pump" in {advice["cause"] for advice in gateway.list_advice()}
