"""Piecewise linear calibration of raw sensor values, for devices and for files."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise
from math import isfinite

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.units import get_conversion

CalibrationPoints = Sequence[tuple[float, float]]  # (raw, true) pairs in any order

# A moisture probe's raw value may lie outside its calibration by this fraction of the range.
_MAX_MOISTURE_EXTRAPOLATION = 0.25
_MOISTURE_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_MOISTURE_INDEX)


def is_valid_calibration(points: CalibrationPoints) -> bool:
    """Return whether there are two or more finite points that only rise or only fall."""
    steps = [(x1 - x0, y1 - y0) for (x0, y0), (x1, y1) in pairwise(sorted(points))]
    return (
        bool(steps)
        and all(isfinite(x + y) for x, y in points)
        and all(dx > 0 for dx, _ in steps)
        and (all(dy > 0 for _, dy in steps) or all(dy < 0 for _, dy in steps))
    )


def apply_calibration(
    points: CalibrationPoints, raw_value: float, quantity: Quantity, unit: str
) -> float | None:
    """Interpolate linearly, extrapolating the outer segments.

    Soil moisture and tension are limited to 0 or more, and an index to its maximum.

    Args:
        unit: The unit of the points' true values, and of the result.

    Returns:
        None for soil moisture far outside the calibration, as from a disconnected probe.
    """
    points = sorted(points)
    raw_min, raw_max = points[0][0], points[-1][0]
    margin = _MAX_MOISTURE_EXTRAPOLATION * (raw_max - raw_min)
    is_moisture = quantity in _MOISTURE_QUANTITIES
    if is_moisture and not raw_min - margin <= raw_value <= raw_max + margin:
        return None
    index = min(max(bisect(points, (raw_value,)), 1), len(points) - 1)
    (x0, y0), (x1, y1) = points[index - 1 : index + 1]
    value = y0 + (raw_value - x0) * (y1 - y0) / (x1 - x0)
    if quantity is Quantity.SOIL_MOISTURE_INDEX:
        value = min(value, QUANTITY_SPECS[quantity].maximum / get_conversion(quantity, unit)[0])
    return max(value, 0.0) if is_moisture or quantity is Quantity.SOIL_TENSION else value
