"""FAO-56's root zone water balance, for zones without a probe.

The balance is recomputed from a stored checkpoint that trails the present, so that late weather
readings and valve reports are included. Millimetres are on the wetted soil.
"""

from itertools import takewhile
from math import inf

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.services.advice.drying import estimate_checked_et
from fieldcast_edge.services.advice.gauges import find_stuck_hours
from fieldcast_edge.services.advice.run_ledger import RunLedger
from fieldcast_edge.services.advice.water_balance import (
    HORIZON_HOURS,
    INFILTRATION_LAG_HOURS,
    WaterBalance,
)
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordTable

# The checkpoint trails by less than the ledger's retention, so no run is pruned before it counts.
CHECKPOINT_LAG_HOURS = 48
_CHECKPOINT_STEP_HOURS = 6
_RECENT_HOURS = 72  # their mean ET0 fills gaps and is the forecast
_HOT_SPELL_FACTOR = 1.2  # the driest forecast, relative to the recent mean
# Soil evaporation, with the values that FAO-56's chapter 7 gives for a loam.
_DRY_SURFACE_MM = 21.0  # total evaporable water
_READILY_EVAPORABLE_MM = 9.0
_WET_SOIL_COEFFICIENT = 1.25  # Kc max, between a humid and an arid climate's
_BARE_SOIL_COEFFICIENT = 0.15
_TYPICAL_BOUND_FRACTION = 0.5  # ET0 relative to its upper bound, until there is an estimate


class BalanceCheckpoint(Struct, frozen=True, kw_only=True):
    """The depletion at the end of hour number `hour`. It is stored, so new fields need a default.

    Attributes:
        measured_mm: The probes' depletion when they last set the checkpoint.
        surface_mm: The depletion of the evaporating surface layer. The default is dry.
    """

    hour: int
    depletion_mm: float
    measured_mm: float | None = None
    surface_mm: float = _DRY_SURFACE_MM


BALANCE_CHECKPOINTS = RecordTable(RecordKind.ZONE_BALANCE, msgpack_codec(BalanceCheckpoint))


class ModelResult(Struct, frozen=True, kw_only=True):
    """The modelled balance, the checkpoint to store, and the state of the weather data.

    Attributes:
        has_et: The weather data is sufficient for evapotranspiration, now or within a day.
        has_rain: The rain gauge has reported recently.
        dry_hours: For how long the depletion has been past the refill point.
    """

    balance: WaterBalance
    checkpoint: BalanceCheckpoint
    has_et: bool
    has_rain: bool
    is_gauge_stuck: bool
    dry_hours: int


def run_soil_water_model(
    *,
    zone: ZoneConfig,
    crop_coefficient: float,
    refill_at_mm: float,
    checkpoint: BalanceCheckpoint,
    weather: Hourly,
    ledger: RunLedger,
    expects_reports: bool,
    expected_rain: Doubles,
    now: float,
) -> ModelResult:
    """Advance the balance from `checkpoint` to `now`, and forecast it.

    Args:
        crop_coefficient: Today's. It is the basal one if the zone's crop has those.
        expects_reports: The valve reports its runs, so one without a report is not credited.
        expected_rain: Millimetres in each of the next HORIZON_HOURS.
    """
    end_hour = get_hour_number(now) + 1
    step_count = min(max(end_hour - 1 - checkpoint.hour, 0), WINDOW_HOURS)
    start_hour = end_hour - max(step_count, _RECENT_HOURS) - HOURS_PER_DAY
    rows = weather.get_range(start_hour, end_hour)
    reference_et, daily_cycle = _estimate_et(replace(weather, start=start_hour, values=rows))
    reference_et[-1] *= now / SECONDS_PER_HOUR - (
        end_hour - 2
    )  # the elapsed part of the current hour

    is_stuck = find_stuck_hours(rows[Quantity.RAIN])
    water = np.nan_to_num(np.where(is_stuck | zone.covered, 0.0, rows[Quantity.RAIN]))
    for run in ledger.runs:
        if run.measured_seconds is not None:
            seconds, end_time = run.measured_seconds, min(run.assumed_end_time, now)
        elif expects_reports and run.start_time is None:
            continue
        else:
            seconds, end_time = run.counted_seconds, run.latest_end_time
        if end_time <= now and (column := get_hour_number(end_time) - start_hour) >= 0:
            water[column] += zone.seconds_to_mm(seconds)

    model = _RootZone(zone, crop_coefficient, refill_at_mm)
    first = len(water) - step_count
    initial_state = checkpoint.depletion_mm, checkpoint.surface_mm
    past = model.integrate(initial_state, reference_et[first:], water[first:])
    if step_count >= CHECKPOINT_LAG_HOURS + _CHECKPOINT_STEP_HOURS:
        depletion_mm, surface_mm = past[-1 - CHECKPOINT_LAG_HOURS]
        hour = end_hour - 1 - CHECKPOINT_LAG_HOURS
        checkpoint = replace(
            checkpoint, hour=hour, depletion_mm=depletion_mm, surface_mm=surface_mm
        )
    depletion_mm = past[-1][0]
    future_et = np.tile(daily_cycle, HORIZON_HOURS // HOURS_PER_DAY)
    likely = model.integrate(past[-1], future_et, expected_rain)
    driest = model.integrate(past[-1], _HOT_SPELL_FACTOR * future_et, np.zeros(HORIZON_HOURS))
    air_temperature = rows[Quantity.AIR_TEMPERATURE]
    return ModelResult(
        balance=WaterBalance(
            depletion_mm=depletion_mm,
            refill_at_mm=refill_at_mm,
            likely_mm=np.array([state[0] for state in likely]),
            driest_mm=np.array([state[0] for state in driest]),
            measured_mm=depletion_mm,
            last_reading_time=inf,
        ),
        checkpoint=checkpoint,
        dry_hours=sum(1 for _ in takewhile(lambda state: state[0] >= refill_at_mm, past[::-1])),
        has_et=bool(
            np.isfinite(air_temperature).any()
            and (np.isfinite(weather.latitude) or np.isfinite(rows[Quantity.IRRADIANCE]).any())
        ),
        has_rain=bool(np.isfinite(rows[Quantity.RAIN, -_RECENT_HOURS:]).any()),
        is_gauge_stuck=bool(is_stuck[-INFILTRATION_LAG_HOURS:].any()) and not zone.covered,
    )


def _estimate_et(weather: Hourly) -> tuple[Doubles, Doubles]:
    """Return hourly ET0 with gaps filled, and its recent mean for each of the next 24 hours."""
    et = estimate_checked_et(weather)
    estimated_mm = et.estimated_mm
    days = estimated_mm[-_RECENT_HOURS:].reshape(-1, HOURS_PER_DAY)
    counts = np.isfinite(days).sum(axis=0)
    default_cycle = _TYPICAL_BOUND_FRACTION * et.mm[-HOURS_PER_DAY:]
    cycle = np.where(counts > 0, np.nansum(days, axis=0) / np.maximum(counts, 1), default_cycle)
    typical_mm = cycle[np.arange(-len(estimated_mm), 0) % HOURS_PER_DAY]
    return np.where(np.isnan(estimated_mm), typical_mm, estimated_mm), cycle


class _RootZone:
    """The hourly step of the balance. Its state is the root zone's and the surface's depletion."""

    def __init__(self, zone: ZoneConfig, crop_coefficient: float, refill_at_mm: float) -> None:
        self._coefficient, self._refill_at_mm = crop_coefficient, refill_at_mm
        self._wilting_mm = refill_at_mm / zone.depletion_fraction
        self._wetted_fraction = zone.wetted_fraction or 1.0
        # The fraction of the area that is both exposed and wetted (equations 75 and 76).
        self._exposed_fraction = 0.0
        if (crop := zone.crop_parameters) and crop.basal_coefficients:
            growth = max(crop_coefficient - _BARE_SOIL_COEFFICIENT, 0)
            cover = (growth / (_WET_SOIL_COEFFICIENT - _BARE_SOIL_COEFFICIENT)) ** 1.5
            self._exposed_fraction = min(max(1 - cover, 0.01), self._wetted_fraction)

    def integrate(
        self, state: tuple[float, float], reference_et: Doubles, water: Doubles
    ) -> list[tuple[float, float]]:
        """Return the state at the start and after each hour (equations 71, 74, 77, 84 and 85)."""
        coefficient, wilting_mm, exposed = (
            self._coefficient,
            self._wilting_mm,
            self._exposed_fraction,
        )
        depletion_mm, surface_mm = min(state[0], wilting_mm), state[1]
        states = [(depletion_mm, surface_mm)]
        for et_mm, water_mm in zip(reference_et.tolist(), water.tolist(), strict=True):
            stress = min((wilting_mm - depletion_mm) / (wilting_mm - self._refill_at_mm), 1.0)
            loss_mm = stress * coefficient * et_mm
            if exposed:
                wetness = (_DRY_SURFACE_MM - surface_mm) / (
                    _DRY_SURFACE_MM - _READILY_EVAPORABLE_MM
                )
                evaporation_mm = et_mm * min(
                    min(wetness, 1.0) * (_WET_SOIL_COEFFICIENT - coefficient),
                    exposed * _WET_SOIL_COEFFICIENT,
                )
                surface_mm = max(surface_mm - water_mm, 0) + evaporation_mm / exposed
                surface_mm = min(surface_mm, _DRY_SURFACE_MM)
                loss_mm += evaporation_mm
            depletion_mm += loss_mm / self._wetted_fraction - water_mm
            depletion_mm = min(max(depletion_mm, 0.0), wilting_mm)
            states.append((depletion_mm, surface_mm))
        return states
