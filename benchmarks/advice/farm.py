"""An hourly simulation of several unlike zones under a station's recorded weather.

Each zone is one soil layer with FAO-56's stress coefficient, whose water above field capacity
drains with a time constant of 12 hours. Its probe reads the layer's mean with a lag and noise.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import exp, inf, isnan
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import config_file, table_csv
from fieldcast_edge.config.soil_textures import WATER_RETENTION, Texture
from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.daemon.replay import PublishedMessage, Replay

PROBE_NOISE = 0.001  # standard deviation, m3/m3
SHORTEST_RUN_SECONDS = 15 * 60
SOAK_SECONDS = SECONDS_PER_HOUR
_WEATHER_QUANTITIES = (Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY, Quantity.RAIN)

# Takes a Unix time, and returns the (topic, payload) pairs that arrive then.
type MessageSource = Callable[[float], list[tuple[str, bytes]]]


@dataclass(frozen=True, kw_only=True)
class ZoneSpec:
    name: str
    soil: Texture
    root_depth_cm: float
    crop_coefficient: float
    rate_mm_per_hour: float
    longest_run_hours: float = 4.0

    @property
    def refill_mm(self) -> float:
        field_capacity, wilting_point = WATER_RETENTION[self.soil]
        return (field_capacity - wilting_point) / 2 * 10 * self.root_depth_cm


ZONE_SPECS = tuple(
    ZoneSpec(name=name, soil=soil, root_depth_cm=depth, crop_coefficient=kc, rate_mm_per_hour=rate)
    for name, soil, depth, kc, rate in (
        ("lettuce", "loam", 30, 1.0, 14),
        ("apples", "silt loam", 80, 0.95, 8),
        ("melons", "sandy loam", 50, 1.05, 10),
        ("vines", "clay loam", 90, 0.7, 6),
        ("turf", "loamy sand", 50, 0.85, 16),
        ("maize", "loam", 70, 1.2, 12),
    )
)


@dataclass(kw_only=True)
class SimulatedZone:
    """A zone's soil and valve. `depletion_mm` is negative above field capacity."""

    spec: ZoneSpec
    depletion_mm: float
    probe_depletion_mm: float
    runs: list[tuple[float, float]] = field(default_factory=list)  # (start, end) Unix times
    applied_mm: float = 0.0
    stress_days: set[int] = field(default_factory=set)

    def advance_hour(self, end_time: float, reference_et: float, rain_mm: float) -> None:
        spec, start_time = self.spec, end_time - SECONDS_PER_HOUR
        seconds = sum(
            max(min(end, end_time) - max(start, start_time), 0) for start, end in self.runs[-4:]
        )
        irrigation_mm = spec.rate_mm_per_hour * seconds / SECONDS_PER_HOUR
        stress_coefficient = min(max(2 - self.depletion_mm / spec.refill_mm, 0), 1)
        self.applied_mm += irrigation_mm
        self.depletion_mm += stress_coefficient * spec.crop_coefficient * reference_et
        self.depletion_mm = max(self.depletion_mm - rain_mm - irrigation_mm, -spec.root_depth_cm)
        if self.depletion_mm < 0:
            self.depletion_mm *= exp(-1 / 12)
        self.probe_depletion_mm += 0.6 * (self.depletion_mm - self.probe_depletion_mm)
        if self.depletion_mm > spec.refill_mm:
            self.stress_days.add(int(end_time // (HOURS_PER_DAY * SECONDS_PER_HOUR)))

    def read_probe(self, random: np.random.Generator) -> float:
        """Return a reading in m3/m3."""
        field_capacity = WATER_RETENTION[self.spec.soil][0]
        moisture = field_capacity - self.probe_depletion_mm / (10 * self.spec.root_depth_cm)
        return round(moisture + random.normal(0, PROBE_NOISE), 3)


class Farm:
    """Zones that start a quarter of the way to their refill points, and their weather."""

    def __init__(self, weather: Hourly, specs: Sequence[ZoneSpec]) -> None:
        self.weather = weather
        self.zones = [
            SimulatedZone(
                spec=spec, depletion_mm=spec.refill_mm / 4, probe_depletion_mm=spec.refill_mm / 4
            )
            for spec in specs
        ]
        self._reference_et = compute_reference_et(weather)
        self._rain = np.nan_to_num(weather.values[Quantity.RAIN])
        self._random = np.random.default_rng(0)

    def advance_hour(self, hour: int) -> list[float]:
        """Simulate hour number `hour`, and return each zone's probe reading."""
        column = hour - self.weather.start
        for zone in self.zones:
            et, rain = float(self._reference_et[column]), float(self._rain[column])
            zone.advance_hour(hour * SECONDS_PER_HOUR, et, rain)
        return [zone.read_probe(self._random) for zone in self.zones]

    def get_scores(self) -> tuple[float, int, int]:
        """Return the mean mm applied, the total stress days of all zones, and the run count."""
        return (
            float(np.mean([zone.applied_mm for zone in self.zones])),
            sum(len(zone.stress_days) for zone in self.zones),
            sum(len(zone.runs) for zone in self.zones),
        )


def load_weather(path: Path, start_date: str, day_count: int) -> Hourly:
    (history,) = table_csv.read(path)
    start = int(np.datetime64(start_date, "h").astype(int))
    return replace(
        history, start=start, values=history.get_range(start, start + day_count * HOURS_PER_DAY)
    )


def compute_reference_et(weather: Hourly) -> np.ndarray:
    """Return hourly ET0 in mm, with the period's mean in the gaps."""
    et = estimate_reference_et(weather).estimated_mm
    return np.where(np.isnan(et), np.nanmean(et), et)


def encode_weather(weather: Hourly, hour: int, quantities: Sequence[Quantity]) -> bytes:
    """Return a native reading of the quantities that were recorded in hour number `hour`."""
    values = {each.key: float(weather.values[each, hour - weather.start]) for each in quantities}
    reading = {key: value for key, value in values.items() if not isnan(value)}
    return json.dumps({"time": hour * SECONDS_PER_HOUR, **reading}).encode()


def follow_advice(
    farm: Farm, shared_config: str, get_messages: MessageSource | None = None
) -> None:
    """Irrigate `farm` as the replayed daemon advises. Its valves report each start and end.

    Args:
        shared_config: TOML that continues `[zone_defaults]`, and may add further tables.
    """
    weather, numbers = (
        farm.weather,
        {zone.spec.name: index for index, zone in enumerate(farm.zones)},
    )
    config = config_file.parse_config(_format_config(farm, shared_config))
    executed_ids: set[str] = set()
    end_reports: list[tuple[float, int, int]] = []  # (time, valve number, seconds)

    def start_runs(published: list[PublishedMessage]) -> None:
        for advice in (
            json.loads(each.payload) for each in published if each.topic.endswith("/advice")
        ):
            if advice["action"] == "water" and advice["id"] not in executed_ids:
                executed_ids.add(advice["id"])
                number, seconds = numbers[advice["zone"]], advice["seconds"]
                farm.zones[number].runs.append((replay.time, replay.time + seconds))
                end_reports.append((replay.time + seconds, number, seconds))
                report_valve(replay.time, number, 1, seconds)

    def report_valve(time: float, number: int, state: int, seconds: int) -> None:
        payload = json.dumps({"state": state, "duration": seconds}).encode()
        start_runs(replay.deliver(time, f"opensprinkler/station/{number}", payload))

    start_time = (weather.start - 1) * SECONDS_PER_HOUR
    with Replay(config, start_time, max_tick_interval=SECONDS_PER_HOUR) as replay:
        for hour in range(weather.start, weather.end):
            time = hour * SECONDS_PER_HOUR
            while True:
                end_report = min(end_reports, default=(inf, 0, 0))
                if min(tick_time := replay.daemon.get_next_tick_time(), end_report[0]) >= time:
                    break
                if tick_time < end_report[0]:
                    start_runs(replay.advance_to(tick_time))
                else:
                    end_reports.remove(end_report)
                    report_valve(end_report[0], end_report[1], 0, end_report[2])
            messages = get_messages(time) if get_messages else []
            messages.append(
                ("fieldcast/mast/reading", encode_weather(weather, hour, _WEATHER_QUANTITIES))
            )
            for name, moisture in zip(numbers, farm.advance_hour(hour), strict=True):
                payload = json.dumps({"time": time, "soil_moisture": moisture}).encode()
                messages.append((f"fieldcast/{name}-probe/reading", payload))
            start_runs(replay.deliver_batch(time, messages))


def _format_config(farm: Farm, shared_config: str) -> str:
    valves = ", ".join(f'{index} = "{zone.spec.name}"' for index, zone in enumerate(farm.zones))
    text = f"""
        [site]
        latitude = {farm.weather.latitude}
        longitude = {farm.weather.longitude}
        [devices.controller]
        source = "opensprinkler"
        zones = {{ {valves} }}
        [zone_defaults]
        weather_from = "mast"
        shortest_run_minutes = {SHORTEST_RUN_SECONDS / 60}
        soak_minutes = {SOAK_SECONDS / 60}
        daily_limit_minutes = 1440
        {shared_config}
    """
    for spec in (zone.spec for zone in farm.zones):
        text += f"""
            [zones.{spec.name}]
            probes = ["{spec.name}-probe"]
            soil = "{spec.soil}"
            root_depth_cm = {spec.root_depth_cm}
            rate_mm_per_hour = {spec.rate_mm_per_hour}
            longest_run_minutes = {60 * spec.longest_run_hours}
        """
    return text
