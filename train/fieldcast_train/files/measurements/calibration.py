"""Conversion of raw counts or voltages with the points of --calibration."""

from dataclasses import replace

import numpy as np

from fieldcast_edge.core.calibration import CalibrationPoints, apply_calibration
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.units import get_supported_units
from fieldcast_train.files.measurements.samples import RawSeries
from fieldcast_train.files.measurements.unit_inference import MAX_VOLUMETRIC_PERCENT


def calibrate_series(raw: RawSeries, points: CalibrationPoints) -> RawSeries:
    """Return the series with true values. A value far outside the calibration becomes NaN.

    The true values are in the unit that --unit states, or else in the quantity's standard unit.
    Without --unit, soil moisture points that reach 100, or 1, define an index.
    """
    quantity, unit = raw.quantity, raw.unit if raw.has_user_unit else None
    max_true_value = max(true_value for _, true_value in points)
    if quantity == Quantity.SOIL_MOISTURE and unit in (None, "index"):
        is_percent = max_true_value > 1
        if unit or max_true_value * (1 if is_percent else 100) > MAX_VOLUMETRIC_PERCENT:
            quantity, unit = Quantity.SOIL_MOISTURE_INDEX, "%" if is_percent else "fraction"
        elif is_percent:
            unit = "%"
    unit = unit or get_supported_units(quantity)[0]
    distinct_values, indices = np.unique(raw.values, return_inverse=True)
    true_values = [
        apply_calibration(points, value, quantity, unit) for value in distinct_values.tolist()
    ]
    values = np.where(np.isnan(raw.values), np.nan, np.array(true_values, float)[indices])
    return replace(raw, quantity=quantity, unit=unit, has_user_unit=True, values=values)
