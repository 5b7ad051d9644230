"""The [zones.NAME] tables of gateway.toml."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal

from msgspec import Meta, Struct

from fieldcast_edge.config.crops import CROPS, Crop
from fieldcast_edge.config.soil_textures import DEFAULT_DEPLETION_FRACTION, WATER_RETENTION, Texture
from fieldcast_edge.config.watering_windows import parse_weekday, parse_window
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fieldcast_edge.core.util.names import NAME_RULE, find_closest_match, is_valid_name

# Twice the crop evapotranspiration of a desert summer day, so that a dry zone can recover.
DEFAULT_DAILY_LIMIT_MM = 20.0

Positive = Annotated[float, Meta(gt=0, le=1e7)]
Percent = Annotated[float, Meta(gt=0, le=100)]
Kilopascals = Annotated[float, Meta(gt=0, le=1500)]
Centimetres = Annotated[float, Meta(gt=0, le=500)]
Minutes = Annotated[float, Meta(ge=0, le=1440)]
# OpenSprinkler accepts at most 18 hours, and wraps a longer duration instead of rejecting it.
RunMinutes = Annotated[float, Meta(gt=0, le=1080)]


class SoilConfig(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The soil keys of a zone. A probe may override them for its own layer.

    Attributes:
        soil: The texture class, which supplies default thresholds.
        field_capacity, refill_point: Thresholds in m3/m3. Each overrides the texture's.
        index_field_capacity, index_refill_point: An index probe's readings at those thresholds,
            from 0 to 100.
        field_capacity_kpa, refill_point_kpa: A tension probe's readings at those thresholds.
    """

    soil: Texture | None = None
    field_capacity: Percent | None = None
    refill_point: Percent | None = None
    index_field_capacity: Percent | None = None
    index_refill_point: Percent | None = None
    field_capacity_kpa: Kilopascals | None = None
    refill_point_kpa: Kilopascals | None = None

    def __post_init__(self) -> None:
        for key in ("field_capacity", "refill_point"):
            if (value := getattr(self, key)) is not None and value >= 1:
                raise ValueError(
                    f"{key} = {value:g} is too high for m3/m3. If it is volumetric percent, write "
                    f"{value / 100:g}. If it is an index probe's reading, use index_{key}"
                )
        if self.soil is None and (self.field_capacity is None) != (self.refill_point is None):
            raise ValueError("set both field_capacity and refill_point, or set soil to a texture")
        if (self.index_field_capacity is None) != (self.index_refill_point is None):
            raise ValueError("set both index_field_capacity and index_refill_point")
        if self.index_field_capacity is not None and self.index_field_capacity <= 1:
            raise ValueError(
                f"index_field_capacity = {self.index_field_capacity:g} is too low. Write the index "
                "thresholds as the probe reports them, from 0 to 100"
            )
        if (self.field_capacity_kpa is None) != (self.refill_point_kpa is None):
            raise ValueError("set both field_capacity_kpa and refill_point_kpa")
        if (tensions := self.tension_points) and tensions[1] <= tensions[0]:
            raise ValueError(
                f"refill_point_kpa ({tensions[1]:g}) must be above field_capacity_kpa "
                f"({tensions[0]:g}), as tension rises when soil dries"
            )
        for prefix, scale, points in (
            ("", 1, self.volumetric_points),
            ("index_", 100, self.index_points),
        ):
            if points and points[1] >= points[0]:
                raise ValueError(
                    f"{prefix}refill_point ({points[1] * scale:g}) must be below "
                    f"{prefix}field_capacity ({points[0] * scale:g})"
                )

    @property
    def depletion_fraction(self) -> float:
        """The fraction of the available water that is depleted at the default refill point."""
        return DEFAULT_DEPLETION_FRACTION

    @property
    def volumetric_points(self) -> tuple[float, float] | None:
        """(field capacity, refill point) in m3/m3, or None if they are not configured.

        A configured `field_capacity` scales the texture's refill point in proportion.
        """
        if self.soil is not None:
            texture_capacity, wilting_point = WATER_RETENTION[self.soil]
            available_water = texture_capacity - wilting_point
            texture_refill_point = texture_capacity - self.depletion_fraction * available_water
            capacity = self.field_capacity or texture_capacity
            return capacity, self.refill_point or capacity * texture_refill_point / texture_capacity
        if self.field_capacity and self.refill_point:
            return self.field_capacity, self.refill_point
        return None

    @property
    def index_points(self) -> tuple[float, float] | None:
        """(field capacity, refill point) from 0 to 1, the scale of an index in the history."""
        if self.index_field_capacity and self.index_refill_point:
            return self.index_field_capacity / 100, self.index_refill_point / 100
        return None

    @property
    def tension_points(self) -> tuple[float, float] | None:
        """(field capacity, refill point) in kPa."""
        if self.field_capacity_kpa and self.refill_point_kpa:
            return self.field_capacity_kpa, self.refill_point_kpa
        return None


class ProbeConfig(SoilConfig, frozen=True, kw_only=True):
    """One soil moisture probe of a zone. `depth_cm` defaults to half of the root depth."""

    station: str
    depth_cm: Centimetres | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_valid_name(self.station):
            raise ValueError(f"station {self.station!r} is not a valid name: use {NAME_RULE}")


class ZoneConfig(SoilConfig, frozen=True, kw_only=True):
    """The area that one valve irrigates. docs/advice.md describes each key.

    A zone with `missing_keys` is valid, and its advice is "unknown".
    """

    probes: Annotated[tuple[ProbeConfig, ...], Meta(max_length=64)] = ()
    root_depth_cm: Centimetres | None = None
    rate_mm_per_hour: Annotated[float, Meta(ge=0.01, le=500)] | None = None
    emitters: Annotated[int, Meta(gt=0, le=10_000_000)] | None = None
    emitter_litres_per_hour: Positive | None = None
    area_m2: Positive | None = None
    wetted_fraction: Annotated[float, Meta(gt=0, le=1)] | None = None
    shortest_run_minutes: RunMinutes = 1.0
    longest_run_minutes: RunMinutes = 60.0
    daily_limit_minutes: Minutes | None = None
    soak_minutes: Minutes = 60.0
    windows: Annotated[tuple[str, ...], Meta(max_length=24)] = ()
    weekdays: Annotated[tuple[str, ...], Meta(max_length=7)] = ()
    paused: bool = False
    pump: str | None = None
    meter: str | None = None
    weather_from: str | None = None
    covered: bool = False
    crop: str | None = None
    season_start: str | None = None
    crop_coefficient: Annotated[float, Meta(gt=0, le=2)] | None = None
    initial_depletion_mm: Annotated[float, Meta(ge=0, le=1000)] | None = None
    on_probe_failure: Literal["unknown", "water_balance"] = "unknown"

    def __post_init__(self) -> None:
        super().__post_init__()
        stations = [probe.station for probe in self.probes]
        for station in stations:
            if stations.count(station) > 1:
                raise ValueError(f"probes lists station {station!r} twice; a station has one probe")
        if self.root_depth_cm is not None and self.root_depth_cm < 3:
            raise ValueError(
                f"root_depth_cm = {self.root_depth_cm:g} looks like metres; write it in cm"
            )
        drip_values = (self.emitters, self.emitter_litres_per_hour, self.wetted_fraction)
        if any(drip_values) and self.rate_mm_per_hour:
            raise ValueError("set rate_mm_per_hour or the drip emitter keys, not both")
        if any(drip_values) and not (all(drip_values) and self.area_m2):
            raise ValueError(
                "drip requires emitters, emitter_litres_per_hour, area_m2 and wetted_fraction"
            )
        for key in ("longest_run_minutes", "daily_limit_minutes"):
            if (value := getattr(self, key)) is not None and value < self.shortest_run_minutes:
                raise ValueError(
                    f"{key} = {value:g} is below shortest_run_minutes = "
                    f"{self.shortest_run_minutes:g}"
                )
        for window in self.windows:
            parse_window(window)
        for weekday in self.weekdays:
            parse_weekday(weekday)
        for key in ("meter", "weather_from"):
            if (name := getattr(self, key)) is not None and not is_valid_name(name):
                raise ValueError(f"{key} {name!r} is not a valid name: use {NAME_RULE}")
        if self.crop is not None and self.crop not in CROPS:
            raise ValueError(
                f"crop {self.crop!r} is not in the crop table. Did you mean "
                f"{find_closest_match(self.crop, CROPS)!r}? For another crop, set crop_coefficient"
            )
        if self.crop is not None and self.crop_coefficient is not None:
            raise ValueError("set crop or crop_coefficient, not both")
        if self.season_start is not None:
            _parse_month_and_day(self.season_start)

    @property
    def crop_parameters(self) -> Crop | None:
        """The table entry of `crop`."""
        return CROPS.get(self.crop) if self.crop else None

    @property
    def depletion_fraction(self) -> float:
        """The crop's depletion fraction, or the default."""
        crop = self.crop_parameters
        return crop.depletion_fraction if crop else DEFAULT_DEPLETION_FRACTION

    @property
    def max_root_depth_cm(self) -> float | None:
        """`root_depth_cm`, or else the crop's."""
        crop = self.crop_parameters
        return self.root_depth_cm or (crop.root_depth_cm if crop else None)

    @property
    def main_station(self) -> str | None:
        """The station that locates the zone: its first probe's, or else its weather source."""
        return self.probes[0].station if self.probes else self.weather_from

    def get_season_day(self, today: date) -> int:
        """Return the days since the latest `season_start`, which defaults to January 1."""
        month, day = _parse_month_and_day(self.season_start or "01-01")
        year = today.year if (month, day) <= (today.month, today.day) else today.year - 1
        return (today - date(year, month, day)).days

    @property
    def missing_keys(self) -> list[str]:
        """The keys that advice requires and that are not set."""
        crop = self.crop_parameters
        required_values: dict[str, object] = {}
        if self.probes:
            required_values["soil (or field_capacity and refill_point)"] = any(
                soil.volumetric_points or soil.index_points or soil.tension_points
                for soil in (self, *self.probes)
            )
        else:
            required_values = {
                "probes (or weather_from and crop_coefficient)": self.weather_from,
                "crop_coefficient (or crop, or probes)": (
                    self.crop_coefficient or crop or not self.weather_from
                ),
                "soil (or field_capacity and refill_point)": self.volumetric_points,
            }
        required_values |= {
            "season_start": self.season_start or crop is None or crop.habit == "evergreen",
            "root_depth_cm": self.max_root_depth_cm,
            "rate_mm_per_hour (or drip emitters)": self.mm_per_hour,
        }
        return [key for key, value in required_values.items() if not value]

    @property
    def litres_per_hour(self) -> float | None:
        """The zone's nominal flow. None without `area_m2`."""
        return self.seconds_to_litres(SECONDS_PER_HOUR)

    @property
    def mm_per_hour(self) -> float | None:
        """The application rate on the wetted soil, where the probes are installed."""
        if self.emitters and self.emitter_litres_per_hour and self.area_m2 and self.wetted_fraction:
            litres_per_hour = self.emitters * self.emitter_litres_per_hour
            return litres_per_hour / (self.area_m2 * self.wetted_fraction)
        return self.rate_mm_per_hour

    @property
    def shortest_run_seconds(self) -> float:
        """`shortest_run_minutes` in seconds."""
        return self.shortest_run_minutes * SECONDS_PER_MINUTE

    @property
    def longest_run_seconds(self) -> float:
        """`longest_run_minutes` in seconds."""
        return self.longest_run_minutes * SECONDS_PER_MINUTE

    @property
    def soak_seconds(self) -> float:
        """`soak_minutes` in seconds."""
        return self.soak_minutes * SECONDS_PER_MINUTE

    @property
    def daily_limit_seconds(self) -> float:
        """The maximum total duration of the runs that start in any 24 hours."""
        if self.daily_limit_minutes is not None:
            return self.daily_limit_minutes * SECONDS_PER_MINUTE
        default = self.mm_to_seconds(DEFAULT_DAILY_LIMIT_MM / (self.wetted_fraction or 1.0))
        return min(max(default, self.longest_run_seconds), SECONDS_PER_DAY)

    def seconds_to_mm(self, seconds: float) -> float:
        """Convert a run's duration to its depth on the wetted soil. Return 0 without a rate."""
        return seconds * (self.mm_per_hour or 0.0) / SECONDS_PER_HOUR

    def seconds_to_litres(self, seconds: float) -> float | None:
        """Convert a run's duration to its volume. Return None without `area_m2`."""
        if self.area_m2 is None:
            return None
        return self.seconds_to_mm(seconds) * self.area_m2 * (self.wetted_fraction or 1.0)

    def mm_to_seconds(self, mm: float) -> float:
        """Convert a depth on the wetted soil to a run's duration. Return 0 without a rate."""
        return mm * SECONDS_PER_HOUR / rate if (rate := self.mm_per_hour) else 0.0


def get_exclusive_stations(zones: Mapping[str, ZoneConfig]) -> dict[str, list[str]]:
    """Return, by zone, the probe stations that no other zone uses.

    Only these receive the zone's irrigation in their history. A shared probe is in the soil of at
    most one of its zones, and the configuration does not say which.
    """
    zone_counts = Counter(probe.station for zone in zones.values() for probe in zone.probes)
    return {
        name: [probe.station for probe in zone.probes if zone_counts[probe.station] == 1]
        for name, zone in zones.items()
    }


def _parse_month_and_day(text: str) -> tuple[int, int]:
    error = ValueError(f'season_start = {text!r} is not a month and day, such as "04-15"')
    if not (match := re.fullmatch(r"(\d\d?)-(\d\d?)", text)):
        raise error
    try:
        day = date(2001, int(match[1]), int(match[2]))  # not a leap year
    except ValueError:
        raise error from None
    return day.month, day.day
