"""Conversion of power, energy per interval or illuminance, checked against a clear-sky model."""

from math import isnan

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements.samples import ConvertedSeries, RawSeries

# J/m2 per unit of radiant exposure.
JOULES_PER_UNIT = {
    "MJ/m2": 1e6,
    "kJ/m2": 1e3,
    "J/m2": 1.0,
    "J/cm2": 1e4,
    "Wh/m2": 3600.0,
    "kWh/m2": 3.6e6,
    "Ly": 41_840.0,
}
_CANDIDATE_UNITS = ("W/m2", "MJ/m2", "kW/m2", "kJ/m2", "J/m2", "J/cm2", "Wh/m2", "kWh/m2")
_MIN_CLEAR_SKY_INDEX = 0.02
_MAX_CLEAR_SKY_INDEX = 1.8


def convert_irradiance(raw: RawSeries) -> ConvertedSeries:
    """Convert to W/m2, or to lx if the unit is one of illuminance.

    An unstated unit is W/m2, unless 14 days or more fit exactly one other scale.

    Raises:
        FieldcastError: The bright days are far from a clear sky, and no unit can be inferred.
    """
    unit = raw.unit or "W/m2"
    converted = _convert_from(raw, unit)
    if raw.has_user_unit or converted.quantity == Quantity.ILLUMINANCE:
        return converted
    index, day_count = _compute_clear_sky_index(raw, converted.values)
    is_unit_stated = raw.unit is not None or raw.is_hourly_table
    # Weeks of cloud, or a roof, lower the index a lot. A season without a bright day is suspect.
    min_index = _MIN_CLEAR_SKY_INDEX
    if not is_unit_stated and (day_count >= 7 or raw.step_seconds >= SECONDS_PER_DAY):
        min_index = 0.55 if day_count >= 90 else 0.1
    if isnan(index) or min_index <= index <= _MAX_CLEAR_SKY_INDEX or not raw.valid_values.any():
        return converted
    if index < min_index and not day_count and (is_unit_stated or raw.valid_values.max() > 5):
        return converted  # less than a day, which may be dusk

    indices = {
        candidate: _compute_clear_sky_index(raw, _convert_from(raw, candidate).values)[0]
        for candidate in _CANDIDATE_UNITS
    }
    matches = [candidate for candidate in indices if 0.75 <= indices[candidate] <= 1.35]
    is_unique = bool(matches) and np.allclose([indices[m] for m in matches], indices[matches[0]])
    # PAR in µmol is about twice the value in W/m2, and a shaded sensor reads any fraction of it.
    is_par_or_shade = 0.1 < index < 2.8
    if is_unique and not is_par_or_shade and day_count >= 14 and raw.unit is None:
        return _convert_from(raw, matches[0], "no other unit brings bright days near a clear sky")

    other_units = (candidate for candidate in indices if candidate != unit)
    closest_unit = min(other_units, key=lambda other: abs(np.log(max(indices[other], 1e-9))))
    cause = (
        f"peaks at {np.quantile(raw.valid_values, 0.999):.4g}, "
        f"too {'low' if index < 1 else 'high'} for {unit}"
    )
    if _MIN_CLEAR_SKY_INDEX < index < 1:
        cause += f" (if that unit is correct, pass --unit irradiance={unit})"
    raise raw.make_unit_error(f"{cause}.", "lx" if 60 < index < 200 else closest_unit)


def _convert_from(raw: RawSeries, unit: str, inference_note: str | None = None) -> ConvertedSeries:
    quantity = Quantity.IRRADIANCE
    if unit in JOULES_PER_UNIT:
        seconds = raw.unit_period_seconds or raw.interval_seconds
        values = raw.values * JOULES_PER_UNIT[unit] / seconds
    else:
        if unit in get_supported_units(Quantity.ILLUMINANCE):
            quantity = Quantity.ILLUMINANCE
        values = raw.values * get_conversion(quantity, unit)[0]
    return ConvertedSeries(
        quantity=quantity,
        values=values,
        source_unit=unit,
        inference_note=inference_note,
        is_interval_total=unit in JOULES_PER_UNIT,
    )


def _compute_clear_sky_index(raw: RawSeries, irradiance: Doubles) -> tuple[float, int]:
    """Return the ratio of bright days' peaks to a clear noon, and the number of complete days.

    The ratio does not depend on the time zone. It is NaN if the sun stays too low to judge.
    """
    is_valid = ~np.isnan(irradiance)
    days, first_rows, row_counts = np.unique(
        raw.local_times[is_valid] // SECONDS_PER_DAY, return_index=True, return_counts=True
    )
    peaks = np.maximum.reduceat(irradiance[is_valid], first_rows)
    is_complete = row_counts * raw.step_seconds >= 0.8 * SECONDS_PER_DAY
    is_daily = raw.step_seconds >= SECONDS_PER_DAY
    clear_sky = np.full(len(days), 300.0 if is_daily else 900.0)
    if not isnan(raw.latitude):
        solar_hours = np.arange(0.5, 24) if is_daily else np.array([12.0])
        times = days[:, None] * SECONDS_PER_DAY + solar_hours * SECONDS_PER_HOUR
        elevation_sines = compute_elevation_sine(times, raw.latitude, 0.0)
        clear_sky = compute_clear_sky_irradiance(elevation_sines).mean(axis=1)
    is_usable = clear_sky > (30 if is_daily else 100)
    if is_complete.any():
        is_usable &= is_complete
    if not is_usable.any():
        return np.nan, 0
    index = np.quantile(peaks[is_usable] / clear_sky[is_usable], 0.85, method="nearest")
    return float(index), int(np.count_nonzero(is_usable & is_complete))
