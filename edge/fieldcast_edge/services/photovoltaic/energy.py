"""Energy over a period, with a band that is calibrated for the sum.

Cloud errors partly cancel over a day, so the sum of the hourly bands is too wide. The hourly
deviations are combined as equally correlated errors instead, and scaled by the array's own record.
"""

from math import exp, sqrt

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.runtime.manifest import QUANTILES
from fieldcast_edge.services.photovoltaic.power import PowerSeries

# Between the errors of two hours, below and above the median. From benchmarks/pv_energy.py.
ERROR_CORRELATIONS = (0.62, 0.53)

_CALIBRATION_GAIN = 0.08  # change of the log scale for each day outside the band
_MAX_LOG_SCALE = 0.7


class EnergyBand(Struct, frozen=True):
    """Quantiles of the energy in a period, in kWh."""

    p10: float
    p50: float
    p90: float


class PendingDay(Struct, frozen=True):
    """A day-ahead forecast that waits for its day, from `start_time` to `end_time`, to end."""

    start_time: float
    end_time: float
    energy: EnergyBand


class EnergyCalibration(Struct, frozen=True):
    """The stored state of one array.

    Attributes:
        log_scales: The factors of the band's lower and upper half, as natural logarithms.
        pending_days: At most today and tomorrow.
    """

    log_scales: tuple[float, float] = (0.0, 0.0)
    pending_days: tuple[PendingDay, ...] = ()

    def score_completed_days(self, series: PowerSeries) -> "EnergyCalibration":
        """Widen a side that an observed day fell outside of, and narrow it slightly otherwise.

        Each side then converges to 10% of the days. A day with a gap in daylight is not scored.
        """
        lower, upper = self.log_scales
        last_observed_time = series.start_times[-series.forecast_bands.shape[1] - 1]
        pending_days = []
        for day in self.pending_days:
            if day.end_time > last_observed_time:
                pending_days.append(day)
                continue
            overlaps = series.get_overlaps(day.start_time, day.end_time)
            is_complete = series.start_times[0] <= day.start_time
            if is_complete and not overlaps[series.is_estimated].any() and day.energy.p50 > 0:
                observed = float(series.bands[1] @ overlaps)
                lower += _CALIBRATION_GAIN * ((observed < day.energy.p10) - QUANTILES[0])
                upper += _CALIBRATION_GAIN * ((observed > day.energy.p90) - QUANTILES[0])
        lower, upper = np.clip([lower, upper], -_MAX_LOG_SCALE, _MAX_LOG_SCALE).tolist()
        return EnergyCalibration((lower, upper), tuple(pending_days))

    def add_forecast(self, day: PendingDay) -> "EnergyCalibration":
        """Keep `day` for scoring, unless it already has a forecast."""
        if any(pending.start_time == day.start_time for pending in self.pending_days):
            return self
        return replace(self, pending_days=(*self.pending_days[-1:], day))


def compute_energy(
    series: PowerSeries,
    start_time: float,
    end_time: float,
    log_scales: tuple[float, float] = (0.0, 0.0),
) -> EnergyBand:
    """Return the energy between two Unix times. Its p50 is the sum of the hourly medians."""
    low, median, high = series.bands * series.get_overlaps(start_time, end_time)
    lower = _combine_deviations(median - low, ERROR_CORRELATIONS[0]) * exp(log_scales[0])
    upper = _combine_deviations(high - median, ERROR_CORRELATIONS[1]) * exp(log_scales[1])
    total = float(median.sum())
    return EnergyBand(
        *(round(value, 3) for value in (max(total - lower, 0.0), total, total + upper))
    )


def _combine_deviations(deviations: Doubles, correlation: float) -> float:
    """Return the deviation of a sum of errors that all have the same pairwise `correlation`."""
    return sqrt(correlation * deviations.sum() ** 2 + (1 - correlation) * (deviations**2).sum())
