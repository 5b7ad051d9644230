"""The moisture network's input transform, output head and differentiable water model.

The trainable core never sees future water. It outputs the trajectory without rain, a correction
for unknown rain, and the parameters of six linear reservoirs. Future rain and irrigation pass
through those reservoirs by sums, positive factors and increasing functions only. The forecast is
therefore non-decreasing in future water, however the core is trained or quantized.

Moisture changes are relative to the probe's observed range, so that one network serves sand, clay
and index probes.
"""

import keras
import numpy as np
from keras import layers, ops

from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.features.moisture import FEATURES, HORIZON
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_export.network import Tensor

# Curves over the lead time are piecewise linear between these knots, in hours.
_KNOTS = np.array([1, 2, 4, 8, 14, 22, 32, 44, 58, 72])
_LEAD_HOURS = np.arange(1, HORIZON + 1, dtype=np.float32)
_INTERPOLATION_MATRIX = np.array(
    [np.interp(_LEAD_HOURS, _KNOTS, row) for row in np.eye(len(_KNOTS))], np.float32
)
_CUMULATIVE_SUM_MATRIX = np.triu(np.ones((HORIZON, HORIZON), np.float32))

# The core's output starts with nine curves. These are their indices.
_DRY_CHANGE = 0  # the median change without water
_UNKNOWN_RAIN_CHANGE = 1  # added to that while future rain is unknown
_CYCLE_GAINS = 2  # two curves: the weights of the recent and the usual daily cycle
_KNOWN_RAIN_WIDTHS = 4  # two curves: the lower and upper band width
_UNKNOWN_RAIN_WIDTHS = 6  # likewise
_WATER_GAIN = 8
_CURVE_COUNT = 9
_CURVE_PARAMETER_COUNT = _CURVE_COUNT * len(_KNOTS)

# The reservoir parameters follow. The core adjusts these defaults.
_DRAINAGE_RATES = np.array([0.3, 0.15, 0.06, 0.04, 0.02, 0.01], np.float32)[:, None]  # per hour
_LAG_RATES = np.array([0.05, 0.03, 0.3, 0.1, 0.3, 0.1], np.float32)[:, None]  # per hour
_HALF_SATURATION_MM = np.array([2, 8, 4, 20, 10, 30], np.float32)[:, None]
_RESERVOIR_COUNT = len(_DRAINAGE_RATES)
# Above this rate per hour, `_compute_decaying_sum` or its gradient could overflow float32.
_MAX_RATE = 0.8
# One irrigation gain; then per reservoir four shape parameters, and two gains for each quantile.
_PARAMETER_COUNT = _CURVE_PARAMETER_COUNT + 1 + (4 + 2 * 3) * _RESERVOIR_COUNT

# The outputs that are log band widths: with future rain unknown, and with it known.
WIDTH_SLICES = tuple(
    slice(curve * len(_KNOTS), (curve + 2) * len(_KNOTS))
    for curve in (_UNKNOWN_RAIN_WIDTHS, _KNOWN_RAIN_WIDTHS)
)


def transform_summary(features: Tensor) -> Tensor:
    """Return the core's inputs before standardization. Heavy-tailed ones are log-transformed."""
    differences = ops.concatenate(
        [
            _get_blocks(features, "earlier_less_latest", "rise_per_10_mm"),
            _get_blocks(features, "recent_daily_cycle")[:, 2:23:4],
            _get_blocks(features, "usual_daily_cycle")[:, 0:23:2],
        ],
        axis=1,
    )
    relative = differences * 50.0 / _compute_probe_scale(features)
    return ops.concatenate(
        [
            ops.log(1.0 + ops.relu(relative)) - ops.log(1.0 + ops.relu(-relative)),
            ops.log(_compute_probe_scale(features)),
            _get_blocks(features, "latest") * (1.0 - _get_blocks(features, "is_index")),
            _get_blocks(features, "latest") * _get_blocks(features, "is_index"),
            _get_blocks(features, "is_index", "coordinates_known"),
            ops.log(1.0 + ops.relu(_get_blocks(features, "history", "wettest_day"))),
            _get_blocks(features, "soil_temperature", "wind_speed"),
        ],
        axis=1,
    )


def make_lead_inputs(features: Tensor) -> list[Tensor]:
    """Return no tensors: the moisture core has no input per lead hour."""
    return []


def build_head(context: Tensor, lead_inputs: list[Tensor]) -> Tensor:
    """Map the trunk's output to the (batch, parameters) that `decode_bands` takes."""
    initializer = keras.initializers.RandomNormal(stddev=0.01)
    head = layers.Dense(_PARAMETER_COUNT, kernel_initializer=initializer, name="parameters")
    return head(context)


def decode_bands(features: Tensor, parameters: Tensor) -> dict[str, Tensor]:
    """Return (batch, 3, horizon) ordered quantiles from 0 to 1, in the probe's unit."""
    curves = _decode_curves(parameters[:, :_CURVE_PARAMETER_COUNT])

    def get_curves(first: int, count: int = 1) -> Tensor:
        return curves[:, first : first + count]

    # For each lead hour, the fraction of the hours up to it whose rain is unknown.
    is_rain_unknown = 1.0 - _get_blocks(features, "coming_rain_known")
    unknown_fraction = ops.matmul(is_rain_unknown, _CUMULATIVE_SUM_MATRIX) * (1 / _LEAD_HOURS)
    unknown_fraction = ops.expand_dims(unknown_fraction, 1)
    widths = (
        get_curves(_KNOWN_RAIN_WIDTHS, 2) * (1.0 - unknown_fraction)
        + get_curves(_UNKNOWN_RAIN_WIDTHS, 2) * unknown_fraction
    )
    median = get_curves(_DRY_CHANGE) + get_curves(_UNKNOWN_RAIN_CHANGE) * unknown_fraction
    changes = ops.concatenate([median - widths[:, :1], median, median + widths[:, 1:]], axis=1)
    water_response = _compute_water_response(features, parameters[:, _CURVE_PARAMETER_COUNT:])
    changes = changes + water_response * get_curves(_WATER_GAIN)

    cycles = _get_blocks(features, "recent_daily_cycle", "usual_daily_cycle")
    cycles = ops.reshape(cycles, (-1, 2, HOURS_PER_DAY))
    cycles = ops.concatenate([cycles] * (HORIZON // HOURS_PER_DAY), axis=2)
    cycles = cycles * get_curves(_CYCLE_GAINS, 2)
    level = cycles[:, :1] + cycles[:, 1:] + ops.expand_dims(_get_blocks(features, "latest"), 1)
    bands = ops.clip(level + changes * ops.expand_dims(_compute_probe_scale(features), 1), 0.0, 1.0)
    # Water raises the quantiles by different amounts, so they can cross. Clamping the outer two to
    # the median orders them and keeps each one non-decreasing in water.
    p10, p50, p90 = bands[:, :1], bands[:, 1:2], bands[:, 2:]
    ordered = [ops.minimum(p10, p50), p50, ops.maximum(p90, p50)]
    return {BANDS_OUTPUT: ops.concatenate(ordered, axis=1)}


def _decode_curves(parameters: Tensor) -> Tensor:
    """Return (batch, curves, horizon). Changes and widths grow with the root of the lead time."""
    knots = ops.reshape(parameters, (-1, _CURVE_COUNT, len(_KNOTS)))
    growth = (0.02 * np.sqrt(_KNOTS)).astype(np.float32)
    changes = knots[:, :_CYCLE_GAINS]
    knots = ops.concatenate(
        [
            changes * (1.0 + ops.abs(changes)) * (growth * 0.5),
            knots[:, _CYCLE_GAINS:_KNOWN_RAIN_WIDTHS] * 0.5 + 0.4,
            _to_positive(knots[:, _KNOWN_RAIN_WIDTHS:_WATER_GAIN]) * growth,
            _to_positive(knots[:, _WATER_GAIN:] * 0.3),
        ],
        axis=1,
    )
    return _multiply_last_axis(knots, _INTERPOLATION_MATRIX)


def _compute_water_response(features: Tensor, parameters: Tensor) -> Tensor:
    """Return (batch, 3, horizon): the rise of each quantile, relative to the probe's scale."""
    count = _RESERVOIR_COUNT
    irrigation = _get_blocks(features, "coming_irrigation") * _to_positive(parameters[:, :1])
    water = ops.expand_dims(_get_blocks(features, "coming_rain") + irrigation, 1)
    shapes = ops.reshape(parameters[:, 1 : 1 + 4 * count], (-1, 4 * count, 1))
    drainage, lag, half_saturation, slope = (
        shapes[:, index * count : (index + 1) * count] for index in range(4)
    )

    storage = _compute_decaying_sum(water, _to_rate(drainage, _DRAINAGE_RATES))
    # The response saturates along a log-logistic curve, shifted to be 0 for an empty reservoir.
    steepness = 1.0 + 5.0 * ops.sigmoid(slope - 1.0)
    empty_logit = -(half_saturation * 0.5 + np.log1p(_HALF_SATURATION_MM / 2)) * steepness
    logit = ops.log(1.0 + storage * 0.5) * steepness + empty_logit
    fast_response = ops.sigmoid(logit) - ops.sigmoid(empty_logit)
    lag_rate = _to_rate(lag, _LAG_RATES)
    slow_response = _compute_decaying_sum(fast_response * lag_rate, lag_rate)

    gains = ops.reshape(parameters[:, 1 + 4 * count :], (-1, 3, 2 * count))
    gains = _to_positive(gains * 0.5 + gains[:, 1:2] * np.array([[0.5], [0], [0.5]], np.float32))
    gains = gains * np.array([[0.05], [0.1], [0.2]], np.float32)
    return ops.matmul(gains, ops.concatenate([fast_response, slow_response], axis=1))


def _compute_decaying_sum(inflow: Tensor, rate: Tensor) -> Tensor:
    """Return the running sum of `inflow` with exponential decay, without a loop in the graph."""
    growth = ops.exp(rate * (_LEAD_HOURS - HORIZON / 2))
    return _multiply_last_axis(inflow * growth, _CUMULATIVE_SUM_MATRIX) / growth


def _to_rate(parameter: Tensor, default: np.ndarray) -> Tensor:
    """Map `parameter` to a rate between 0 and _MAX_RATE. A parameter of 0 gives `default`."""
    return ops.sigmoid(parameter * 0.5 + np.log(default / (_MAX_RATE - default))) * _MAX_RATE


def _to_positive(parameter: Tensor) -> Tensor:
    return ops.exp(ops.clip(parameter, -12.0, 5.0))


def _multiply_last_axis(tensor: Tensor, matrix: np.ndarray) -> Tensor:
    """Return `tensor @ matrix` for a rank-3 tensor, as one rank-2 multiplication."""
    product = ops.matmul(ops.reshape(tensor, (-1, matrix.shape[0])), matrix)
    return ops.reshape(product, (-1, tensor.shape[1], matrix.shape[1]))


def _compute_probe_scale(features: Tensor) -> Tensor:
    """Return half of the probe's observed range, plus a floor for a probe that has not varied."""
    floor = 0.02 + _get_blocks(features, "is_index") * 0.05
    return ops.relu(_get_blocks(features, "range")) * 0.5 + floor


def _get_blocks(features: Tensor, first: str, last: str | None = None) -> Tensor:
    return features[:, FEATURES.get_columns(first, last)]
