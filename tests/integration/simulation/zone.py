"""One simulated zone: its settings, soil, probe, rain gauge and valve."""

from dataclasses import dataclass
from math import exp, log, sin, tau

HOUR, DAY = 3600, 86_400
PROBE_NOISE = 0.0007  # standard deviation, m3/m3
SHORTEST_RUN_SECONDS = 300
SOAK_SECONDS = HOUR
AREA_M2 = 500
PUMP, METER = "well", "pump-house"
# An index probe reads these values at the two thresholds, and a tensiometer these kPa.
INDEX_POINTS, TENSION_POINTS = (65, 40), (15, 60)


@dataclass(frozen=True)
class ZoneSettings:
    """What gateway.toml says about a zone. `window` is (first hour, end hour) in UTC."""

    name: str
    field_capacity: float
    refill_point: float
    root_depth_cm: int
    rate_mm_per_hour: int
    longest_run_seconds: int
    daily_limit_seconds: int
    window: tuple[int, int] | None
    probe_unit: str
    valve_number: int | None  # None if the valve sends no reports
    pump: str | None

    @property
    def station(self):
        return f"{self.name}-probe"

    @property
    def refill_mm(self):
        return (self.field_capacity - self.refill_point) * self.root_depth_cm * 10

    def to_mm(self, seconds):
        return seconds * self.rate_mm_per_hour / HOUR

    def to_toml(self):
        lines = [
            f"[zones.{self.name}]",
            f'probes = [{{ station = "{self.station}" }}]',
            f"field_capacity = {self.field_capacity}",
            f"refill_point = {self.refill_point}",
            f"root_depth_cm = {self.root_depth_cm}",
            f"rate_mm_per_hour = {self.rate_mm_per_hour}",
            f"area_m2 = {AREA_M2}",
            f"shortest_run_minutes = {SHORTEST_RUN_SECONDS // 60}",
            f"longest_run_minutes = {self.longest_run_seconds // 60}",
            f"daily_limit_minutes = {self.daily_limit_seconds // 60}",
        ]
        if self.window:
            lines.append('windows = ["{:02}:00-{:02}:00"]'.format(*self.window))
        if self.probe_unit == "index":
            lines.append("index_field_capacity = {}\nindex_refill_point = {}".format(*INDEX_POINTS))
        elif self.probe_unit == "tension":
            lines.append("field_capacity_kpa = {}\nrefill_point_kpa = {}".format(*TENSION_POINTS))
        if self.pump:
            lines.append(f'pump = "{self.pump}"')
        return "\n".join(lines) + "\n"


def draw_zone_settings(rng, index, pump, probe_units):
    """Return random settings whose limits allow at least twice the peak daily demand."""
    field_capacity, refill_point = rng.choice([(0.2, 0.13), (0.32, 0.22), (0.38, 0.29)])
    rate = rng.choice([10, 15] if pump else [5, 10, 15])
    daily_limit_seconds = rng.choice([20, 30]) * HOUR // rate
    return ZoneSettings(
        name=f"zone{index}",
        field_capacity=field_capacity,
        refill_point=refill_point,
        root_depth_cm=rng.choice([30, 40, 80]),
        rate_mm_per_hour=rate,
        longest_run_seconds=rng.choice([HOUR, daily_limit_seconds]),
        daily_limit_seconds=daily_limit_seconds,
        window=rng.choice([None, (2, 11)]),
        probe_unit=rng.choice(probe_units),
        valve_number=rng.choice([None, index]),
        pump=pump,
    )


class SimulatedZone:
    """A single-layer soil water balance, and the sensors and valve that `fault` can break.

    Attributes:
        moisture: The true mean of the root zone, in m3/m3.
        measured_moisture: The last value that the probe sent, in m3/m3. None if it sent none.
        fault: The active `FaultEpisode`, if any.
        valve_periods: The (start, end) times of all water that flowed.
        last_water_time: When rain or irrigation last reached the soil.
    """

    def __init__(self, settings, rng):
        self.settings, self._rng = settings, rng
        self.moisture = self._probe_moisture = settings.field_capacity - rng.uniform(0, 0.03)
        self.measured_moisture = self.fault = None
        self.valve_periods = []
        self.last_water_time = 0.0
        self.stress_hours = 0
        self._crop_coefficient = rng.uniform(0.7, 1.15)
        self._depth_mm = settings.root_depth_cm * 10

    @property
    def depletion_mm(self):
        return (self.settings.field_capacity - self.moisture) * self._depth_mm

    def has_fault(self, name):
        return self.fault is not None and self.fault.kind.name == name

    def get_applied_mm(self, start_time, end_time):
        """Return the water that passed the valve between two times."""
        total = 0.0
        for start, end in reversed(self.valve_periods):
            if end <= start_time:
                break
            total += max(min(end, end_time) - max(start, start_time), 0)
        if self.has_fault("emitters_clogged"):
            total *= 0.4
        elif self.has_fault("valve_leaks"):
            total += 0.05 * (end_time - start_time)
        return self.settings.to_mm(total)

    def add_water(self, depth_mm, now):
        """Add water to the soil. What would exceed saturation runs off."""
        saturation = self.settings.field_capacity + 0.1
        self.moisture = min(self.moisture + depth_mm / self._depth_mm, saturation)
        if depth_mm >= 1:
            self.last_water_time = now

    def advance_hour(self, weather, now):
        """Simulate the hour that ends at `now`, and return its reading."""
        settings = self.settings
        self.add_water(weather.rain + self.get_applied_mm(now - HOUR, now), now)
        stress_factor = min(max(2 - self.depletion_mm / settings.refill_mm, 0), 1)
        evapotranspiration = self._crop_coefficient * stress_factor * weather.reference_et
        self.moisture -= evapotranspiration / self._depth_mm
        self.moisture -= max(self.moisture - settings.field_capacity, 0) * (1 - exp(-1 / 12))
        self.stress_hours += self.depletion_mm > settings.refill_mm
        self._probe_moisture += 0.6 * (self.moisture - self._probe_moisture)  # infiltration lag

        temperature_error = 0.001 * sin(tau * now / DAY)
        moisture = self._probe_moisture + temperature_error + self._rng.gauss(0, PROBE_NOISE)
        rain = weather.rain
        if self.fault is not None:
            moisture, rain = self.fault.distort_reading(moisture, weather, now)
        self.measured_moisture = moisture
        reading = {"time": now, "rain": rain, "air_temperature": weather.air_temperature}
        return reading if moisture is None else reading | self._convert_to_probe_unit(moisture)

    def _convert_to_probe_unit(self, moisture):
        settings = self.settings
        dryness = (settings.field_capacity - moisture) / (
            settings.field_capacity - settings.refill_point
        )
        if settings.probe_unit == "index":
            wet, dry = INDEX_POINTS
            return {"soil_moisture_index": round(min(max(wet + dryness * (dry - wet), 0), 100), 1)}
        if settings.probe_unit == "tension":
            wet, dry = TENSION_POINTS
            return {"soil_tension": round(min(wet * exp(dryness * log(dry / wet)), 239), 1)}
        return {"soil_moisture": round(max(moisture, 0), 3)}
