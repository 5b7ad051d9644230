"""Detect a wrong column order or unit, by comparing a scaler's statistics with the user's data.

A scaler of the same kind is fitted to the data. The distance between two fitted columns is the
difference of their offsets, in multiples of the scale, plus the absolute log ratio of their scales.
A large distance is an error only if another order or unit explains it, as it may be seasonal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from fieldcast_edge.answers.cells import normalize_name
from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.importing.columns import ModelColumn
from fieldcast_train.importing.scalers import Scaler

_MATCH_DISTANCE = 0.2  # below this, two columns are practically the same data
_IDENTITY_DISTANCE = 0.002
_WARNING_DISTANCE = 0.5
_CLEAR_IMPROVEMENT = 2.0  # more than a change of season produces
_MIN_DECISIVE_FACTOR = 50  # no season changes a quantity's magnitude this much
_MAX_TYPICAL_CELSIUS = {Quantity.AIR_TEMPERATURE: 45.0, Quantity.SOIL_TEMPERATURE: 50.0}
_VOLATILE_QUANTITIES = (Quantity.WIND_SPEED, Quantity.RAIN, Quantity.IRRIGATION)
_MAX_ZERO_FRACTION = 0.8  # sparser data, such as rain in a dry season, has no stable scale
# The units that are tried for a column whose quantity is unknown.
_COMMON_UNITS = (
    (Quantity.SOIL_MOISTURE, "%"),
    (Quantity.RELATIVE_HUMIDITY, "fraction"),
    (Quantity.AIR_TEMPERATURE, "degF"),
    (Quantity.AIR_TEMPERATURE, "K"),
    (Quantity.IRRADIANCE, "kW/m2"),
)


@dataclass(frozen=True, kw_only=True)
class _UnitHypothesis:
    """Values as the model would get them after `remedy`, which multiplies them by `factor`."""

    values: Doubles
    factor: float
    remedy: str


def check_scaler(
    scaler: Scaler, columns: Sequence[ModelColumn], values: Doubles, order_option: str
) -> list[str]:
    """Compare `scaler` with the data, and return a warning for each column that differs.

    Args:
        values: Shape (rows, columns), in standard units.
        order_option: The option that sets the order of the columns, for error messages.

    Raises:
        FieldcastError: Another order or another unit explains the difference.
    """
    names = [column.name for column in columns]
    model_values = np.column_stack(
        [column.to_model_unit(values[:, index]) for index, column in enumerate(columns)]
    )
    distances = compute_distances(scaler, model_values)
    order = _find_named_order(scaler, names) or _find_statistical_order(distances, columns)
    if order != list(range(len(names))):
        misplaced = ", ".join(
            f'"{names[index]}"' for slot, index in enumerate(order) if slot != index
        )
        raise FieldcastError(
            f"{scaler.source}: was fitted with the columns in another order ({misplaced} are "
            f"misplaced). Pass {order_option} {','.join(names[index] for index in order)}."
        )
    warnings = []
    for index, column in enumerate(columns):
        if distances[index, index] > _WARNING_DISTANCE:
            column_scaler = scaler.select_columns([index])
            warnings.append(_check_unit(column_scaler, column, values[:, index]))
    return warnings


def compute_distances(scaler: Scaler, values: Doubles) -> Doubles:
    """Return the distance from each of the scaler's columns (rows) to each column of `values`.

    It is 0 for a constant column, which gives no evidence.
    """
    fitted, deviation = scaler.fit_like(values), np.nanstd(values, axis=0)
    scale = np.maximum(scaler.scale[:, None], np.maximum(fitted.scale, deviation))
    offset_distance = np.abs(scaler.offset[:, None] - fitted.offset) / scale
    scale_distance = np.abs(np.log(scaler.scale[:, None] / fitted.scale))
    is_constant = np.nanmin(values, axis=0) == np.nanmax(values, axis=0)
    # scikit-learn gives these parameters to a column whose quartiles are all 0, such as rain.
    is_unfitted, is_sparse = ((each.offset == 0) & (each.scale == 1) for each in (scaler, fitted))
    return np.where(
        is_constant | is_sparse | is_unfitted[:, None], 0.0, offset_distance + scale_distance
    )


def _find_named_order(scaler: Scaler, names: Sequence[str]) -> list[int] | None:
    """Return the order that the scaler's feature names give, if they are the same names."""
    keys = [normalize_name(name) for name in names]
    scaler_keys = [normalize_name(name) for name in scaler.feature_names or ()]
    if sorted(keys) != sorted(scaler_keys) or len(set(keys)) < len(keys):
        return None
    return [keys.index(key) for key in scaler_keys]


def _find_statistical_order(distances: Doubles, columns: Sequence[ModelColumn]) -> list[int]:
    """Return the data column for each scaler column. Only clearly better cycles are applied."""
    assignment = linear_sum_assignment(distances)[1]
    order = list(range(len(distances)))
    for start in range(len(distances)):
        cycle = [start]
        while (slot := int(assignment[cycle[-1]])) != start:
            cycle.append(slot)
        current, permuted = distances[cycle, cycle], distances[cycle, assignment[cycle]]
        gain = (current - permuted).mean()
        is_volatile = any(columns[index].quantity in _VOLATILE_QUANTITIES for index in cycle)
        is_close = permuted.mean() < (_IDENTITY_DISTANCE if is_volatile else _WARNING_DISTANCE)
        is_match = is_close and gain > max(_WARNING_DISTANCE, 1.5 * permuted.mean())
        if (permuted < current).all() and (is_match or gain > _CLEAR_IMPROVEMENT):
            order[start] = int(assignment[start])
    return order


def _check_unit(scaler: Scaler, column: ModelColumn, values: Doubles) -> str:
    """Return a warning for a column that differs from the one-column `scaler`, or raise."""

    def compute_distance(model_values: Doubles) -> float:
        return float(compute_distances(scaler, model_values[:, None])[0, 0])

    model_values = column.to_model_unit(values)
    fitted = scaler.fit_like(model_values[:, None])
    difference = (
        f'"{column.name}" has offset {scaler.offset[0]:.4g} and scale {scaler.scale[0]:.4g} in '
        f"{scaler.source}, but {fitted.offset[0]:.4g} and {fitted.scale[0]:.4g} in --data"
    )
    best = min(
        _list_unit_hypotheses(column, values),
        key=lambda hypothesis: compute_distance(hypothesis.values),
        default=None,
    )
    warning = f"{difference}. That is expected for another season or site"
    if best is None:
        return f"{warning}."
    best_distance = compute_distance(best.values)
    improvement = compute_distance(model_values) - best_distance
    if improvement < _WARNING_DISTANCE:
        return f"{warning}."
    # A season can double the wind just as knots do, and one statistic matches by chance.
    is_weak_evidence = not scaler.offset[0] or column.quantity in _VOLATILE_QUANTITIES
    match_distance = _IDENTITY_DISTANCE if is_weak_evidence else _MATCH_DISTANCE
    is_large_factor = not 1 / _MIN_DECISIVE_FACTOR < best.factor < _MIN_DECISIVE_FACTOR
    if (
        not _is_plausible(scaler, column)
        or (best_distance < match_distance and column.model_unit is None)
        or (
            is_large_factor
            and improvement > _CLEAR_IMPROVEMENT
            and np.mean(values == 0) < _MAX_ZERO_FRACTION
        )
    ):
        raise FieldcastError(f"{difference}, which indicates another unit. Pass {best.remedy}.")
    return f"{warning}. If the units differ, pass {best.remedy}."


def _list_unit_hypotheses(column: ModelColumn, values: Doubles) -> Iterator[_UnitHypothesis]:
    """Yield the other units that the model, or else the data, could be in."""
    quantity = column.quantity
    units = (
        _COMMON_UNITS
        if quantity is None
        else [(quantity, u) for u in get_supported_units(quantity)]
    )
    for unit_quantity, unit in units:
        factor, offset = get_conversion(unit_quantity, unit)
        if (factor, offset) != (column.factor, column.offset):
            yield _UnitHypothesis(
                values=(values - offset) / factor,
                factor=column.factor / factor,
                remedy=f'--model-unit "{column.name}={unit}"',
            )
    for unit_quantity, unit in units:
        factor, offset = get_conversion(unit_quantity, unit)
        if offset:  # a pure factor is already covered by a model unit, or by the file reader
            yield _UnitHypothesis(
                values=column.to_model_unit(values * factor + offset),
                factor=factor,
                remedy=f'--unit "{column.name}={unit}" to state the unit of --data',
            )


def _is_plausible(scaler: Scaler, column: ModelColumn) -> bool:
    """Return whether the scaler's statistics are physically possible in the model's stated unit."""
    if column.quantity is None:
        return True
    spec = QUANTITY_SPECS[column.quantity]
    middle, upper = column.to_standard_unit(scaler.offset[0] + scaler.scale[0] * np.array([0.5, 1]))
    is_too_hot = middle > _MAX_TYPICAL_CELSIUS.get(column.quantity, np.inf)
    return bool(spec.minimum <= upper <= spec.maximum and not is_too_hot)
