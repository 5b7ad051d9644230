"""Scale the p10 to p90 band so that it covers 80% of held-out observations.

The log of the scale factor is added to the biases of the core's output layers, so the model file
needs no additional step. A "case" is one entry of `ModelBuilder.width_slices`: future rain unknown,
and for moisture also known. Each case has its own factor.
"""

from collections.abc import Sequence

import numpy as np

from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_edge.runtime.manifest import QUANTILES
from fieldcast_export.network import Network
from fieldcast_train.fitting.loop import Examples
from fieldcast_train.forecasting.evaluation.scores import compute_coverage
from fieldcast_train.forecasting.models.builder import ModelBuilder

_CANDIDATE_LOG_SCALES = np.array([-0.6, -0.25, 0.0, 0.3, 0.9])
# A few weeks of weather are a poor sample of a year. With this many days, half of the estimated
# log scale is applied.
_SHRINKAGE_DAYS = 60


def measure_coverage_curves(
    builder: ModelBuilder, network: Network, cases: Sequence[Examples]
) -> np.ndarray:
    """Return the (cases, candidate scales) coverage of the band. `network` is left unchanged."""
    horizon = FORECAST_TASKS[builder.task].horizon  # the published hours; a network may have more
    coverages = np.empty((len(cases), len(_CANDIDATE_LOG_SCALES)))
    for case_index, case in enumerate(cases):
        # A change of the bias only shifts the core's output, so the core runs once.
        parameters = np.asarray(network.core(network.before(case.inputs)))
        for scale_index, log_scale in enumerate(_CANDIDATE_LOG_SCALES):
            shifted = parameters.copy()
            for width_slice in builder.width_slices:
                shifted[..., width_slice] += log_scale
            bands = np.asarray(network.after([case.inputs, shifted])[BANDS_OUTPUT])
            coverage = compute_coverage(bands[:, :, :horizon], case.targets[:, :horizon])
            coverages[case_index, scale_index] = coverage
    return coverages


def estimate_log_scales(coverage_curves: np.ndarray, day_count: int) -> np.ndarray:
    """Return each case's log scale for nominal coverage, shrunk towards 0 for a small sample.

    Args:
        coverage_curves: The result of `measure_coverage_curves`.
        day_count: The number of station-days that the curves were measured on.
    """
    nominal_coverage = QUANTILES[2] - QUANTILES[0]
    log_scales = np.array(
        [np.interp(nominal_coverage, curve, _CANDIDATE_LOG_SCALES) for curve in coverage_curves]
    )
    return np.asarray(log_scales * day_count / (day_count + _SHRINKAGE_DAYS))


def scale_bands(builder: ModelBuilder, network: Network, log_scales: np.ndarray) -> None:
    """Multiply each case's band width parameters by `exp(log_scale)`, in place."""
    for layer in network.core.layers:
        if layer.name.endswith("parameters"):  # an output layer; irradiance has one for each day
            values = layer.bias.numpy()
            for width_slice, log_scale in zip(builder.width_slices, log_scales, strict=True):
                values[width_slice] += log_scale
            layer.bias.assign(values)
