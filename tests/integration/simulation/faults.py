"""The faults of a zone's hardware, and the deadlines within which they must be reported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import sin, tau

from tests.integration.simulation.zone import DAY, SimulatedZone

DRIFT_REFILLS_PER_DAY = 0.15
MISSED_RAIN_MM = 20


@dataclass(frozen=True)
class FaultKind:
    """A kind of fault.

    Attributes:
        deadline_hours: Time allowed for a report, from when the fault is observable. None if no
            report is required.
        is_observable: Whether an episode has left enough evidence for the deadline to start.
        applies_to: Whether a zone with these settings can have the fault.
        needs_reinstallation: The repair disturbs the probe, so the technician marks it.
    """

    name: str
    deadline_hours: int | None
    is_observable: Callable = lambda episode: True
    applies_to: Callable = lambda settings: True
    needs_reinstallation: bool = False

    @property
    def involves_meter(self):
        """Whether a problem of the flow meter counts as a report of this fault."""
        return self.applies_to is _is_metered


def _is_metered(settings):
    return settings.pump is not None


def _has_reporting_valve(settings):
    return settings.valve_number is not None


def _has_missed_rain(episode):
    """Without valve reports, or soon after a run, unrecorded rain looks like irrigation."""
    return _has_reporting_valve(episode.zone.settings) and episode.has_isolated_rain


def _has_missed_drying(episode):
    """Eight days without water, in which 30% of the reference ET removes 0.02 m3/m3."""
    min_drying = 0.3 * episode.dry_spell_et_mm / (10 * episode.zone.settings.root_depth_cm)
    return episode.hours_without_water >= 8 * 24 and min_drying >= 0.02


def _has_wasted_one_refill(episode):
    return episode.excess_mm >= episode.zone.settings.refill_mm


FAULT_KINDS = (
    FaultKind("probe_silent", 4),
    FaultKind("probe_out_of_soil", 1, needs_reinstallation=True),
    FaultKind(
        "probe_reads_saturated",
        1,
        applies_to=lambda settings: settings.probe_unit == "volumetric",
        needs_reinstallation=True,
    ),
    FaultKind("probe_stuck", 8 * 24, needs_reinstallation=True),
    FaultKind("probe_drifts_dry", 24, _has_wasted_one_refill, needs_reinstallation=True),
    FaultKind(
        "probe_drifts_wet",
        24,
        _has_missed_drying,
        needs_reinstallation=True,
    ),
    FaultKind("probe_outlier", None),
    FaultKind("gauge_stuck", 13),
    FaultKind("gauge_blocked", 6, _has_missed_rain),
    FaultKind("valve_dead", 13, _has_wasted_one_refill),
    FaultKind(
        "valve_reports_lost", 6, lambda episode: episode.run_count >= 1, _has_reporting_valve
    ),
    FaultKind("valve_leaks", 6, applies_to=_is_metered),
    FaultKind("emitters_clogged", 24, lambda episode: episode.run_count >= 2, _is_metered),
    FaultKind("meter_silent", 24, lambda episode: episode.run_count >= 1, _is_metered),
)


@dataclass
class FaultEpisode:
    """One occurrence of a fault, from its start until a technician repairs it.

    Attributes:
        excess_mm: Water that was advised during the episode, and that the soil did not need.
        unreported_hours: Hours for which it was observable, with the gateway up, but unreported.
    """

    kind: FaultKind
    zone: SimulatedZone
    start_time: float
    dry_spell_et_mm: float = 0.0
    excess_mm: float = 0.0
    run_count: int = 0
    hours_without_water: int = 0
    has_isolated_rain: bool = False
    unreported_hours: int = 0
    is_reported: bool = False
    _moisture_values: list = field(default_factory=list)
    _rain_values: list = field(default_factory=list)

    def distort_reading(self, moisture, weather, now):
        """Return the (moisture, rain) that the faulty sensors send for these true values."""
        settings, rain = self.zone.settings, weather.rain
        self._moisture_values.append(moisture)
        self._rain_values.append(rain)
        self.hours_without_water = 0 if rain >= 0.5 else self.hours_without_water + 1
        if self.hours_without_water <= 1:
            self.dry_spell_et_mm = 0.0
        self.dry_spell_et_mm += weather.reference_et
        last_run_end = self.zone.valve_periods[-1][1] if self.zone.valve_periods else 0
        if now > last_run_end + 2 * DAY and sum(self._rain_values[-6:]) >= MISSED_RAIN_MM:
            self.has_isolated_rain = True
        refill_range = settings.field_capacity - settings.refill_point
        drift = (now - self.start_time) / DAY * DRIFT_REFILLS_PER_DAY * refill_range
        daily_swing = 0.003 * sin(tau * now / DAY)
        match self.kind.name:
            case "probe_silent":
                moisture = None
            case "probe_out_of_soil":
                moisture = 0.03 + daily_swing
            case "probe_reads_saturated":
                moisture = 0.65 + daily_swing
            case "probe_stuck":
                moisture = self._moisture_values[0]
            case "probe_drifts_dry":
                moisture -= drift
            case "probe_drifts_wet":
                moisture += drift
            case "probe_outlier" if len(self._moisture_values) % 60 == 1:
                moisture = settings.refill_point - 0.002
            case "gauge_stuck":
                rain = 8.0
            case "gauge_blocked":
                rain = 0.0
        return moisture, rain

    @property
    def recent_rain_mm(self):
        """The true rain of the last 24 hours of the episode."""
        return sum(self._rain_values[-24:])

    def record_run(self, depth_mm):
        """Account for a run that was advised now."""
        needed_mm = 0 if self.kind.name == "valve_dead" else max(self.zone.depletion_mm, 0)
        self.run_count += 1
        self.hours_without_water = 0
        self.excess_mm += max(depth_mm - needed_mm, 0)
