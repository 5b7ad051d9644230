"""A simulated farm, irrigated by the real daemon in a replay, for `fieldcast demo --serve`."""

import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from fieldcast_edge import config_file
from fieldcast_edge.core.evapotranspiration import estimate_reference_et
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.daemon.replay import PublishedMessage, Replay

FIELD_CAPACITY, REFILL_POINT = 0.32, 0.24
RATE_MM_PER_HOUR = 8.0
LAYER_THICKNESS_MM = 200.0

_FUTURE_DAYS = 60  # the simulation continues in real time for at most this long
_SITES = {  # by whether it is summer in the northern hemisphere
    True: (38.0, -1.1, "Europe/Madrid"),
    False: (-33.9, 18.9, "Africa/Johannesburg"),
}


@dataclass(frozen=True, kw_only=True)
class FarmZone:
    """A zone of the farm. It has one probe in the middle of each soil layer."""

    name: str
    layer_count: int
    crop_coefficient: float
    area_m2: int
    initial_moisture: float

    @property
    def stations(self) -> dict[str, int]:
        """The depth in cm of each probe, by station name."""
        return {f"{self.name}-{depth}": depth for depth in range(10, 20 * self.layer_count, 20)}


ZONES = tuple(
    FarmZone(name=name, layer_count=layers, crop_coefficient=kc, area_m2=area, initial_moisture=m)
    for name, layers, kc, area, m in (
        ("apples", 3, 0.95, 4000, 0.27),
        ("pears", 2, 0.9, 2500, 0.30),
        ("vines", 2, 0.55, 6000, 0.31),
        ("tomatoes", 1, 1.1, 800, 0.26),
        ("olives", 2, 0.45, 5000, 0.29),
        ("nursery", 1, 0.8, 300, 0.28),
    )
)
LOW_BATTERY_STATION = "olives-30"


class SimulatedFarm:
    """Synthetic summer weather, layered soils, and a valve controller that follows the advice.

    It holds the lock on its state directory until `close`, as a running daemon does.

    Args:
        directory: Receives gateway.toml and the state directory, which is replaced.
        end_time: The simulation starts `days` before this Unix time.
    """

    def __init__(self, directory: Path, end_time: float, days: int) -> None:
        latitude, longitude, timezone = _SITES[
            4 <= datetime.fromtimestamp(end_time, UTC).month <= 9
        ]
        self._hour = int(end_time // SECONDS_PER_HOUR) - days * HOURS_PER_DAY
        self._weather = _simulate_weather(self._hour, days + _FUTURE_DAYS, latitude, longitude)
        self._et_mm = estimate_reference_et(self._weather).mm
        self._moisture = {z.name: np.full(z.layer_count, z.initial_moisture) for z in ZONES}
        self._run_ids: set[str] = set()
        self._open_valves: dict[str, tuple[float, int]] = {}  # the end time and duration, by zone
        self._random = np.random.default_rng(0)

        self.config_path = directory / "gateway.toml"
        shutil.rmtree(directory / "state", ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        self.config_path.write_text(_format_config(latitude, longitude, timezone), encoding="utf-8")
        self.replay = Replay(
            partial(config_file.load, self.config_path),
            self._hour * SECONDS_PER_HOUR,
            directory / "state",
        )

    def advance_to(self, time: float) -> None:
        """Simulate up to the Unix time `time`. Sensors report on every hour."""
        while True:
            reading_time = self._hour * SECONDS_PER_HOUR
            valve_ends = [(end, name) for name, (end, _) in self._open_valves.items()]
            end_time, name = min(valve_ends, default=(np.inf, ""))
            if min(end_time, reading_time) > time or self._hour >= self._weather.end:
                break
            if end_time <= reading_time:
                _, seconds = self._open_valves.pop(name)
                self._moisture[name][0] += (
                    seconds / SECONDS_PER_HOUR * RATE_MM_PER_HOUR / LAYER_THICKNESS_MM
                )
                self._report_valve(name, end_time, is_open=False, seconds=seconds)
            else:
                self._follow_advice(self.replay.deliver_batch(reading_time, self._simulate_hour()))
                self._hour += 1
        self._follow_advice(self.replay.advance_to(max(time, self.replay.time)))

    def close(self) -> None:
        """Stop the daemon. The state directory is kept."""
        self.replay.close()

    def _simulate_hour(self) -> list[tuple[str, bytes]]:
        """Advance the soils by one hour, and return the sensors' messages."""
        index = self._hour - self._weather.start
        weather = self._weather.values[:, index].tolist()
        payloads = {
            "mast": {
                q.key: round(weather[q], 1) for q in HOURLY_QUANTITIES if weather[q] == weather[q]
            }
        }
        for zone in ZONES:
            moisture = self._moisture[zone.name]
            _update_soil(
                moisture, weather[Quantity.RAIN], zone.crop_coefficient * self._et_mm[index]
            )
            for station, value in zip(zone.stations, moisture.tolist(), strict=True):
                payloads[station] = {
                    "soil_moisture": round(value + self._random.normal(0, 0.0004), 4),
                    "battery": "9 %" if station == LOW_BATTERY_STATION else "88 %",
                }
        time = self._hour * SECONDS_PER_HOUR
        return [
            (f"fieldcast/{station}/reading", json.dumps({"time": time, **payload}).encode())
            for station, payload in payloads.items()
        ]

    def _follow_advice(self, messages: list[PublishedMessage]) -> None:
        for message in messages:
            advice = json.loads(message.payload) if message.topic.endswith("/advice") else {}
            if advice.get("action") == "water" and advice["id"] not in self._run_ids:
                self._run_ids.add(advice["id"])
                name, seconds = advice["zone"], advice["seconds"]
                self._open_valves[name] = self.replay.time + seconds, seconds
                self._report_valve(name, self.replay.time, is_open=True, seconds=seconds)

    def _report_valve(self, name: str, time: float, is_open: bool, seconds: int) -> None:
        """Publish a valve's state as an OpenSprinkler controller does."""
        topic = f"opensprinkler/station/{[zone.name for zone in ZONES].index(name)}"
        payload = json.dumps({"state": int(is_open), "duration": seconds}).encode()
        self._follow_advice(self.replay.deliver(time, topic, payload))


def _update_soil(moisture: np.ndarray, rain_mm: float, et_mm: float) -> None:
    """Apply one hour of rain, root uptake and drainage to the layers, in place."""
    moisture[0] += rain_mm / LAYER_THICKNESS_MM
    uptake_weights = (moisture - 0.12) * 0.7 ** np.arange(len(moisture))
    moisture -= et_mm / LAYER_THICKNESS_MM * uptake_weights / uptake_weights.sum()
    drainage = 0.3 * np.maximum(moisture - FIELD_CAPACITY, 0)
    moisture -= drainage
    moisture[1:] += drainage[:-1]


def _simulate_weather(start_hour: int, days: int, latitude: float, longitude: float) -> Hourly:
    random, hours = np.random.default_rng(1), start_hour + np.arange(days * HOURS_PER_DAY)
    is_showery = (hours - start_hour) % 260 // 5 == 45
    daily_clearness = np.repeat(random.uniform(0.7, 1, days), HOURS_PER_DAY)
    clearness = np.where(is_showery, 0.25, daily_clearness * random.uniform(0.93, 1, len(hours)))
    sines = compute_elevation_sine((hours - 0.5) * SECONDS_PER_HOUR, latitude, longitude)
    irradiance = compute_clear_sky_irradiance(sines) * clearness
    warming = np.convolve(irradiance, 0.78 ** np.arange(12))[: len(hours)] / 280
    values = np.full((len(HOURLY_QUANTITIES), len(hours)), np.nan, np.float32)
    values[Quantity.IRRADIANCE] = irradiance
    values[Quantity.AIR_TEMPERATURE] = 16 + warming + random.normal(0, 0.3, len(hours))
    values[Quantity.RELATIVE_HUMIDITY] = np.where(is_showery, 93, 82 - 3.5 * warming)
    values[Quantity.WIND_SPEED] = random.gamma(5, 0.4, len(hours))
    values[Quantity.RAIN] = is_showery * random.uniform(0.5, 4, len(hours))
    return Hourly("mast", start_hour, values, latitude, longitude)


def _format_config(latitude: float, longitude: float, timezone: str) -> str:
    valves = ", ".join(f'{index} = "{zone.name}"' for index, zone in enumerate(ZONES))
    tables = [
        f'[site]\nlatitude = {latitude}\nlongitude = {longitude}\ntimezone = "{timezone}"',
        '[gateway]\nname = "demo"',
        "[pumps.well]\nmax_zones = 2",
        f'[devices.controller]\nsource = "opensprinkler"\nzones = {{ {valves} }}',
    ]
    for zone in ZONES:
        probes = [
            f'{{ station = "{name}", depth_cm = {cm} }}' for name, cm in zone.stations.items()
        ]
        tables += [f'[stations.{name}]\nweather_from = "mast"' for name in zone.stations]
        tables.append(
            f"[zones.{zone.name}]\nprobes = [{', '.join(probes)}]\n"
            f"field_capacity = {FIELD_CAPACITY}\nrefill_point = {REFILL_POINT}\n"
            f"root_depth_cm = {20 * zone.layer_count}\nrate_mm_per_hour = {RATE_MM_PER_HOUR}\n"
            f"area_m2 = {zone.area_m2}\nlongest_run_minutes = 180\n"
            'daily_limit_minutes = 360\nwindows = ["21:00-09:00"]\npump = "well"'
        )
    return "\n\n".join(tables) + "\n"
