"""Detection of the numeric codes, such as -9999, that loggers write for a missing value."""

from collections.abc import Sequence

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.parsing.arrays import BoolArray, drop_nan

_LARGE_CODES = (6999, 7999, 9999, 99_999, 32_767, 65_535)
_NEGATIVE_CODES = (-99, -999, *(-code for code in _LARGE_CODES))
# Codes that a measurement could equal.
_AMBIGUOUS_CODES = (
    *(-999.9, -99.9, -99.99, -9.99, -9.9, -9),
    *(99, 99.9, 99.99, 999, 999.9, 999.99, 9999.9),
    *_LARGE_CODES,
)
# In some unit, a measurement of these can equal one of _LARGE_CODES.
_LARGE_VALUED_QUANTITIES = (
    Quantity.ILLUMINANCE,
    Quantity.RAIN_COUNTER,
    Quantity.IRRIGATION_SECONDS,
    Quantity.IRRADIANCE,
    Quantity.PRESSURE,
)
_SATURATING_QUANTITIES = (Quantity.RELATIVE_HUMIDITY, Quantity.SOIL_MOISTURE)
_SLOWLY_VARYING_QUANTITIES = (
    Quantity.PRESSURE,
    Quantity.AIR_TEMPERATURE,
    Quantity.SOIL_TEMPERATURE,
)


def find_missing_codes(values: Doubles, quantity: Quantity | None) -> BoolArray:
    """Return which of `values`, in the file's unit and in time order, are missing-value codes.

    A code that a measurement could equal counts only if it is isolated from the other values.

    Args:
        quantity: None for raw counts, in which only a negative code is recognised.
    """
    if quantity is None:
        return _match_codes(values, _NEGATIVE_CODES)
    valid_values = drop_nan(values)
    codes: list[float] = list(_NEGATIVE_CODES)
    candidates: tuple[float, ...] = _AMBIGUOUS_CODES
    if quantity == Quantity.SOIL_TENSION:  # a matric potential passes through -99 kPa
        codes, candidates = codes[2:], (*codes[:2], *candidates)
    if quantity not in _LARGE_VALUED_QUANTITIES:
        codes += _LARGE_CODES
    for candidate in np.unique(valid_values[_match_codes(valid_values, candidates)]).tolist():
        if _is_isolated(candidate, valid_values[~_match_codes(valid_values, codes)], quantity):
            codes.append(candidate)
    is_code = _match_codes(values, codes)
    if quantity == Quantity.SOIL_MOISTURE:
        indices = np.flatnonzero(~is_code & ~np.isnan(values))
        is_code[indices] = _find_zero_dropouts(values[indices])
    return is_code


def _match_codes(values: Doubles, codes: Sequence[float]) -> BoolArray:
    """Compare only with the codes in the range of `values`, of which there are usually none."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return np.isin(values, [code for code in codes if low <= code <= high])


def _find_zero_dropouts(values: Doubles) -> BoolArray:
    """Flag each run of zeros that starts and ends abruptly. An index can decline to a real 0."""
    is_zero = values == 0
    if is_zero.all() or not is_zero.any():
        return np.zeros(len(values), bool)
    is_low = np.r_[False, np.abs(values) <= np.median(values[~is_zero]) / 3, False]
    starts, ends = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2).T
    is_abrupt = ~is_low[starts] & ~is_low[ends + 1]
    is_zero[is_zero] = np.repeat(is_abrupt, ends - starts)
    return np.asarray(is_zero)


def _is_isolated(code: float, values: Doubles, quantity: Quantity) -> bool:
    other_values = values[values != code]
    if not len(other_values) or (code in (99, 99.9, 99.99) and quantity in _SATURATING_QUANTITIES):
        return False
    code_count = len(values) - len(other_values)
    radius = max(0.03 * abs(code), 2)
    neighbour_count = np.count_nonzero(np.abs(other_values - code) <= radius)
    if not neighbour_count:
        is_positive_integer = code > 0 and float(code).is_integer()
        return code_count > 1 or not is_positive_integer
    if quantity in _SLOWLY_VARYING_QUANTITIES and code_count < 24:
        return False  # a short file may consist mostly of a real 999 hPa or -9 degrees
    return bool(code_count > 2 * neighbour_count + 1)
