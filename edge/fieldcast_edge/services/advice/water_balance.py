"""Root zone depletion, now and over the forecast horizon, computed from a zone's probes."""

from collections.abc import Container, Sequence
from math import ceil

import numpy as np
from msgspec import Struct

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.services.advice.probes import ValidProbe, compute_layer_thicknesses
from fieldcast_edge.services.advice.run_ledger import RunLedger

HORIZON_HOURS = MOISTURE.horizon
LOOKBACK_HOURS = 72
# Reported water overrides the probes for this long, while it infiltrates down to them.
INFILTRATION_LAG_HOURS = 12
# In observed dry spells the median forecast dries too slowly, so the likely trajectory is a
# weighted mean of p10 and p50.
P10_WEIGHT = 1 / 3
_CROSSING_TOLERANCE = 1e-4  # readings are float32, and thresholds are float64


class WaterBalance(Struct, frozen=True, kw_only=True):
    """A zone's root zone depletion.

    Attributes:
        depletion_mm: The current depletion, at least 0.
        refill_at_mm: The depletion at the refill point.
        likely_mm, driest_mm: The forecast depletion without irrigation, hourly from now to
            HORIZON_HOURS ahead.
        measured_mm: The depletion before recent water is credited.
        last_reading_time: The Unix time of the probes' newest reading.
    """

    depletion_mm: float
    refill_at_mm: float
    likely_mm: Doubles
    driest_mm: Doubles
    measured_mm: float
    last_reading_time: float

    @property
    def drying_mm_per_hour(self) -> float:
        """The mean rate of the driest forecast, with a small positive minimum."""
        return max(float(self.driest_mm[-1] - self.driest_mm[0]) / HORIZON_HOURS, 1e-3)

    def estimate_hours_to_refill(self) -> float:
        """Return the earliest hours to the refill point, extrapolated beyond the horizon.

        The result is negative if the refill point has been passed.
        """
        hours = find_crossing_hours(self.driest_mm, self.refill_at_mm)
        if hours is None:
            remaining_mm = self.refill_at_mm - float(self.driest_mm[-1])
            return HORIZON_HOURS + remaining_mm / self.drying_mm_per_hour
        return hours or min(self.refill_at_mm - self.depletion_mm, 0) / self.drying_mm_per_hour


def compute_water_balance(
    zone: ZoneConfig,
    probes: Sequence[ValidProbe],
    ledger: RunLedger,
    now: float,
    untrusted_gauges: Container[str] = (),
) -> WaterBalance:
    """Integrate the probes over the root zone, and credit water that has not yet reached them.

    Measured rain and reported irrigation are credited. Water that was only advised is not.

    Args:
        probes: At least one. Together they represent the whole root zone.
        untrusted_gauges: The probe stations whose rain is not credited.
    """
    end_hour = max(get_hour_number(now), *(probe.forecast.origin for probe in probes)) + 1
    past_depletion = np.zeros(LOOKBACK_HOURS)
    future_depletion = np.zeros((2, HORIZON_HOURS + 1))
    rain = np.zeros(LOOKBACK_HOURS)
    irrigation = _get_reported_irrigation(zone, ledger, end_hour)
    refill_at_mm = 0.0
    thicknesses = compute_layer_thicknesses(
        [probe.config for probe in probes], zone.root_depth_cm or 0.0
    )
    for probe, thickness in zip(probes, thicknesses, strict=True):
        rows = probe.history.get_range(end_hour - LOOKBACK_HOURS, end_hour)
        past_moisture = _fill_gaps(rows[Quantity.SOIL_MOISTURE], probe.forecast.latest_value)
        future_moisture = interpolate_forecast(probe.forecast, now)
        past_depletion += thickness * probe.layer.compute_depletion(past_moisture)
        future_depletion += thickness * probe.layer.compute_depletion(future_moisture)
        refill_at_mm += thickness * probe.layer.readily_available_water
        if not zone.covered and probe.station not in untrusted_gauges:
            rain = np.fmax(rain, rows[Quantity.RAIN])  # the stations report the same rain

    run_hours = ceil(zone.longest_run_seconds / SECONDS_PER_HOUR) + 1
    depletion = _credit_recent_water(past_depletion, rain + irrigation, run_hours)
    if depletion < past_depletion[-1]:
        # The forecast may also anticipate the credited water, so keep only its drying.
        wettest = np.minimum.accumulate(future_depletion, axis=1)
        future_depletion = depletion + future_depletion - wettest
    return WaterBalance(
        depletion_mm=max(depletion, 0.0),
        refill_at_mm=refill_at_mm,
        likely_mm=future_depletion[1],
        driest_mm=future_depletion[0],
        measured_mm=float(past_depletion[-1]),
        last_reading_time=max(probe.forecast.last_reading_time for probe in probes),
    )


def interpolate_forecast(forecast: Forecast, now: float) -> Doubles:
    """Resample a moisture forecast to whole hours after the Unix time `now`.

    Returns:
        Shape (2, HORIZON_HOURS + 1): the driest (p10) and the likely moisture. Column 0 is the
        latest reading.
    """
    lead_hours = forecast.origin + 1 + np.arange(forecast.bands.shape[1]) - now / SECONDS_PER_HOUR
    is_future = lead_hours > 0
    hours = np.append(0.0, lead_hours[is_future])
    p10, p50 = forecast.bands[:2, is_future]
    return np.array(
        [
            np.interp(np.arange(HORIZON_HOURS + 1), hours, np.append(forecast.latest_value, values))
            for values in (p10, p50 + P10_WEIGHT * (p10 - p50))
        ]
    )


def find_crossing_hours(depletion: Doubles, threshold: float) -> float | None:
    """Return the fractional hours until hourly `depletion` reaches `threshold`; None if never."""
    is_reached = depletion >= threshold - _CROSSING_TOLERANCE
    hour = int(is_reached.argmax())
    if hour == 0:
        return 0.0 if is_reached[0] else None
    return float(np.interp(threshold, depletion[hour - 1 : hour + 1], (hour - 1, hour)))


def _get_reported_irrigation(zone: ZoneConfig, ledger: RunLedger, end_hour: int) -> Doubles:
    """Return the reported or metered mm in each of the LOOKBACK_HOURS before `end_hour`."""
    irrigation = np.zeros(LOOKBACK_HOURS)
    for run in ledger.runs:
        column = get_hour_number(run.assumed_end_time) - end_hour + LOOKBACK_HOURS
        if run.measured_seconds and column >= 0:
            irrigation[min(column, LOOKBACK_HOURS - 1)] += zone.seconds_to_mm(run.measured_seconds)
    return irrigation


def _fill_gaps(values: Floats, latest_value: float) -> Doubles:
    """Replace the last value with `latest_value`, forward-fill NaN, and back-fill leading NaN."""
    series = np.append(values[:-1].astype(np.float64), latest_value)
    valid_indices = np.flatnonzero(np.isfinite(series))
    previous = np.searchsorted(valid_indices, np.arange(len(series)), "right") - 1
    return np.asarray(series[valid_indices[np.maximum(previous, 0)]])


def _credit_recent_water(measured_depletion: Doubles, water_mm: Doubles, run_hours: int) -> float:
    """Return the latest depletion minus the recent water that the probes do not yet show.

    Args:
        measured_depletion, water_mm: Hourly series that end with the current hour.
        run_hours: A run is reported at its end, so the probes may start to rise this much earlier.
    """
    first_hour = len(water_mm) - INFILTRATION_LAG_HOURS
    wet_hours = first_hour + np.flatnonzero(water_mm[first_hour:] > 0)
    estimates = (
        measured_depletion[hour - run_hours :].max() - water_mm[hour:].sum() for hour in wet_hours
    )
    return float(min([measured_depletion[-1], *estimates]))
