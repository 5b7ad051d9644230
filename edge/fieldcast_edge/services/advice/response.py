"""Track whether each probe responds to advised water, which bounds the cost of any fault.

A probe out of the soil, a stuck probe, a closed supply and a missing controller all look the same:
water is advised and the reading does not rise. Depletions here are in m3/m3 at one probe.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.util.median import compute_median
from fieldcast_edge.services.advice.probes import ValidProbe

MAX_UNANSWERED_REFILLS = 1.5

_MIN_RESPONSE = 0.01
_NOISE_SIGMAS = 6
_NOISE_HOURS = 48
# The remaining constants are fractions of the depletion at the refill point.
_MAX_RESPONSE_FRACTION = 0.3  # keeps _MIN_RESPONSE attainable in sand
_WET_FRACTION = 0.25  # a wetter probe cannot be expected to rise
_STEADY_FRACTION = 0.15
_DRYING_FRACTION = 0.25


class ProbeResponse(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A probe's state since it last responded. It is stored, so new fields need a default.

    Attributes:
        advised_seconds: The ledger's `total_advised_seconds` at that time.
        driest: The highest depletion since then.
        initial: The depletion when water was first advised since then.
        held: The depletion when the budget ran out, if the water had kept it steady.
    """

    advised_seconds: float
    driest: float
    initial: float | None = None
    held: float | None = None


def get_budget_seconds(zone: ZoneConfig, refill_at_mm: float) -> float:
    """Return the valve time that may be advised without a response."""
    seconds = zone.mm_to_seconds(MAX_UNANSWERED_REFILLS * refill_at_mm)
    return max(seconds, 2 * zone.shortest_run_seconds)


def get_smoothed_depletion(probe: ValidProbe) -> float:
    """Return the median of the last three hourly values, which ignores a single outlier."""
    depletion = probe.get_past_depletion(12)
    return round(compute_median(depletion[np.isfinite(depletion)][-3:].tolist()), 4)


def compute_response_threshold(probe: ValidProbe) -> float:
    """Return the smallest change that is more than the probe's noise or daily temperature cycle."""
    threshold = min(_MIN_RESPONSE, _MAX_RESPONSE_FRACTION * probe.layer.readily_available_water)
    depletion = probe.get_past_depletion(_NOISE_HOURS)
    curvature = np.sort(np.abs(np.diff(depletion[np.isfinite(depletion)], 2)))
    if len(curvature) < 6:
        return threshold
    # For white noise, the median absolute second difference is 1.65 standard deviations.
    return max(threshold, _NOISE_SIGMAS * float(curvature[len(curvature) // 2]) / 1.65)


def update_response(
    response: ProbeResponse | None,
    probe: ValidProbe,
    advised_seconds: float,
    is_exhausted: bool,
    is_plausible_use: bool,
) -> ProbeResponse:
    """Return the state after the probe's latest reading.

    A valve that only just meets the crop's demand holds a working probe steady. Such a probe shows
    that it works by drying once the water stops.

    Args:
        advised_seconds: The ledger's `total_advised_seconds`.
        is_exhausted: The budget is used up, and the last run has infiltrated.
        is_plausible_use: Evapotranspiration could account for the advised water.
    """
    depletion, refill = get_smoothed_depletion(probe), probe.layer.readily_available_water
    if (
        response is None
        or advised_seconds <= response.advised_seconds
        or depletion < _WET_FRACTION * refill
        or response.driest - depletion >= compute_response_threshold(probe)
        or (response.held is not None and depletion - response.held >= _DRYING_FRACTION * refill)
    ):
        return ProbeResponse(advised_seconds=advised_seconds, driest=depletion)
    initial = response.driest if response.initial is None else response.initial
    held = response.held
    is_steady = abs(depletion - initial) <= _STEADY_FRACTION * refill
    if held is None and is_exhausted and is_steady and is_plausible_use:
        held = depletion
    return replace(response, driest=max(response.driest, depletion), initial=initial, held=held)
