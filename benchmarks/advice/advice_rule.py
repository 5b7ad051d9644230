"""An irrigation rule that sends a pyfao56 field's readings to the replayed daemon.

The site is on the Greenwich meridian, so UTC is its solar time.
"""

import json
from collections import Counter

import numpy as np
import pyfao56 as fao
from seasons import ROOT_UPDATE_DAYS, Season

from fieldcast_edge import config_file
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.services.advice.requests import ZONE_REQUEST, PauseRequest

RATE_MM_PER_HOUR = 6.0
WINDOW_HOURS = 8  # from midnight
PROBE_NOISE = 0.001  # standard deviation, m3/m3

_HOURS = np.arange(1, HOURS_PER_DAY + 1)
_RAIN_FRACTIONS = ((_HOURS > 14) & (_HOURS <= 18)) / 4  # a day's rain falls from 14:00 to 18:00
_READING_TOPIC, _WEATHER_TOPIC = "fieldcast/probe/reading", "fieldcast/probe/weather"
_CONFIG_TEMPLATE = """
[site]
latitude = {latitude}
longitude = 0
[zones.field]
probes = [{{ station = "probe" }}]
field_capacity = {field_capacity}
refill_point = {refill_point}
root_depth_cm = {root_depth_cm}
rate_mm_per_hour = {rate}
shortest_run_minutes = 30
longest_run_minutes = 480
daily_limit_minutes = 480
windows = ["00:00-08:02"]
"""


class AdviceRule:
    """A `seasons.Rule` that follows the advice at midnight. Its valve sends no reports.

    pyfao56 takes one irrigation depth at the start of each day, so the zone is paused from each
    midnight's advice until the next midnight.

    Attributes:
        unknown_causes: The number of nights with "unknown" advice, by cause.
        flagged_night_count: The number of nights on which the advice had a flag.
    """

    def __init__(self, season: Season, has_rain_forecast: bool) -> None:
        self.unknown_causes: Counter[str] = Counter()
        self.flagged_night_count = 0
        self._season, self._has_rain_forecast = season, has_rain_forecast
        self._random = np.random.default_rng(0)
        self._daily_weather = season.daily_weather.to_dict("records")
        self._executed_ids: set[str] = set()
        self._midnight_moisture = self._applied_mm = 0.0
        self._replay = Replay(
            self._build_config(0), season.start.timestamp(), max_tick_interval=SECONDS_PER_HOUR
        )

    def close(self) -> None:
        self._replay.close()

    def __call__(self, day: int, field: fao.Model.ModelState) -> float:
        replay, midnight = self._replay, self._season.start.timestamp() + day * SECONDS_PER_DAY
        readings = [{"soil_moisture": self._season.get_moisture(field)}]
        if day:
            readings = self._synthesize_readings(self._daily_weather[day - 1], field, midnight)
        for hour, reading in enumerate(readings, start=1 - len(readings)):
            reading["time"] = midnight + hour * SECONDS_PER_HOUR
        for reading in readings[:-1]:
            replay.deliver(reading["time"], _READING_TOPIC, json.dumps(reading).encode())
        if day and day % ROOT_UPDATE_DAYS == 0:
            replay.reload(self._build_config(day))
        messages = [(_READING_TOPIC, json.dumps(readings[-1]).encode())]
        if self._has_rain_forecast:
            messages.insert(0, (_WEATHER_TOPIC, self._synthesize_rain_forecast(day, midnight)))
        published = replay.deliver_batch(midnight, messages)
        advice = next(json.loads(m.payload) for m in published[::-1] if m.topic.endswith("/advice"))
        replay.submit_request(
            ZONE_REQUEST, PauseRequest(zone="field", until=midnight + SECONDS_PER_DAY)
        )

        if advice["action"] == "unknown":
            self.unknown_causes[advice["cause"]] += 1
        self.flagged_night_count += bool(advice["flags"])
        seconds = 0 if advice["id"] in self._executed_ids else advice["seconds"]
        self._executed_ids.add(advice["id"])
        self._midnight_moisture = self._season.get_moisture(field)
        self._applied_mm = seconds * RATE_MM_PER_HOUR / SECONDS_PER_HOUR
        return self._applied_mm

    def _build_config(self, day: int) -> Config:
        season = self._season
        text = _CONFIG_TEMPLATE.format(
            latitude=season.weather.lat,
            field_capacity=season.crop.thetaFC,
            refill_point=season.refill_point,
            root_depth_cm=season.get_root_depth_mm(day) / 10,
            rate=RATE_MM_PER_HOUR,
        )
        return config_file.parse_config(text)

    def _synthesize_readings(
        self, weather: dict[str, float], field: fao.Model.ModelState, end_time: float
    ) -> list[dict[str, float]]:
        """Disaggregate the day that ends at `end_time` into hourly readings.

        Evapotranspiration follows clear-sky irradiance, and drainage follows the day's water.
        """
        season = self._season
        midpoints = end_time + (_HOURS - HOURS_PER_DAY - 0.5) * SECONDS_PER_HOUR
        clear_sky = compute_clear_sky_irradiance(
            compute_elevation_sine(midpoints, season.weather.lat, 0)
        )
        solar_fractions = clear_sky / clear_sky.sum()
        rain = _RAIN_FRACTIONS * weather["Rain"]
        inflow = np.minimum(RATE_MM_PER_HOUR * _HOURS, self._applied_mm) + np.cumsum(rain)
        drainage = field.DP * np.clip((_HOURS - 14) / 10, 0, 1)
        net_mm = inflow - drainage - np.cumsum(solar_fractions) * field.ETa
        moisture = self._midnight_moisture + net_mm / (1000 * field.Zr)
        # Root growth changes the mean moisture too.
        moisture += (season.get_moisture(field) - moisture[-1]) * _HOURS / HOURS_PER_DAY
        moisture = np.minimum(moisture, season.crop.thetaFC + 0.05)
        diurnal_cycle = (1 + np.cos((_HOURS - 15.5) * np.pi / 12)) / 2
        columns = {
            "soil_moisture": (moisture + self._random.normal(0, PROBE_NOISE, len(_HOURS))).round(3),
            "rain": rain,
            "irradiance": solar_fractions * weather["Srad"] * 1e6 / SECONDS_PER_HOUR,
            "air_temperature": weather["Tmin"]
            + diurnal_cycle * (weather["Tmax"] - weather["Tmin"]),
        }
        return [
            {key: float(values[hour]) for key, values in columns.items()}
            for hour in range(HOURS_PER_DAY)
        ]

    def _synthesize_rain_forecast(self, day: int, now: float) -> bytes:
        """Return the actual rain with a lognormal error, shifted by a day one time in three."""
        daily_rain = np.zeros(6)
        for lead_days, weather in enumerate(self._daily_weather[day : day + 5]):
            forecast_day = max(lead_days + self._random.choice([-1, 0, 0, 0, 0, 1]), 0)
            daily_rain[forecast_day] += weather["Rain"] * self._random.lognormal(0, 0.7)
        rain = np.outer(daily_rain, _RAIN_FRACTIONS).ravel().round(1)
        times = now + SECONDS_PER_HOUR * np.arange(1, len(rain) + 1)
        return json.dumps(
            {"hourly": {"time": times.tolist(), "precipitation": rain.tolist()}}
        ).encode()
