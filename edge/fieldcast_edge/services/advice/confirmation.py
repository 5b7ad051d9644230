"""Confirm the reading that starts a run, so that a single outlier never waters a zone."""

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.retention import tension_to_index
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.services.advice.probes import ValidProbe
from fieldcast_edge.services.base import ServiceHost

# Fractions of the depletion at the refill point.
_AGREEMENT_FRACTION = 0.15
_FIRST_READING_FRACTION = 1.55  # a new water balance starts at the refill point, give or take half
_MAX_PREDICTION_HOURS = 24


def is_reading_confirmed(host: ServiceHost, probe: ValidProbe, max_daily_drying: float) -> bool:
    """Return whether the latest reading is no drier than the previous one predicts.

    Args:
        max_daily_drying: The most m3/m3 that evapotranspiration can remove at the probe in a day.
    """
    latest_time, layer = probe.forecast.last_reading_time, probe.layer
    depletion = layer.compute_depletion(probe.forecast.latest_value)
    if (previous := _find_previous_reading(host, probe)) is None:
        return depletion <= _FIRST_READING_FRACTION * layer.readily_available_water
    previous_time, previous_value = previous
    seconds = min(latest_time - previous_time, _MAX_PREDICTION_HOURS * SECONDS_PER_HOUR)
    allowed_drying = max_daily_drying * seconds / SECONDS_PER_DAY
    tolerance = _AGREEMENT_FRACTION * layer.readily_available_water
    return depletion <= layer.compute_depletion(previous_value) + allowed_drying + tolerance


def _find_previous_reading(host: ServiceHost, probe: ValidProbe) -> tuple[float, float] | None:
    """Return the time and value of the reading before the latest, on the history's scale."""
    latest_time, origin = probe.forecast.last_reading_time, probe.forecast.origin
    hour_start = (origin - 1) * SECONDS_PER_HOUR
    for reading in reversed(host.get_readings(probe.station, hour_start + 1e-6, latest_time)):
        if reading.time < latest_time and (value := _get_moisture(reading)) is not None:
            return reading.time, value
    # Earlier hours come from the hourly history, in which marked periods are masked.
    earlier = probe.history.values[Quantity.SOIL_MOISTURE, : origin - probe.history.start]
    if not len(columns := np.flatnonzero(np.isfinite(earlier))):
        return None
    return (probe.history.start + int(columns[-1])) * SECONDS_PER_HOUR, float(earlier[columns[-1]])


def _get_moisture(reading: Reading) -> float | None:
    values = reading.values
    if Quantity.SOIL_TENSION in values:
        return tension_to_index(values[Quantity.SOIL_TENSION])
    if Quantity.SOIL_MOISTURE_INDEX in values:
        return values[Quantity.SOIL_MOISTURE_INDEX] / 100
    return values.get(Quantity.SOIL_MOISTURE)
