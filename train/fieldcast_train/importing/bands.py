"""Turn a point forecast into p10, p50 and p90, using the quantiles of its residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.runtime.manifest import QUANTILES

_MIN_RESIDUALS_PER_LEVEL = 200


@dataclass(frozen=True, kw_only=True)
class ResidualBands:
    """A band's offset from the forecast: a scale per lead hour, times a function of the forecast.

    The function is piecewise linear, because irradiance errors are large at noon and 0 at night.

    Attributes:
        lead_scales: (horizon,), the mean absolute residual of each hour ahead.
        levels: Increasing forecast values, at which the quantiles were estimated.
        quantiles: (2, levels), the p10 and p90 of the residuals divided by `lead_scales`. They
            enclose 0, so the forecast is always inside its band.
    """

    lead_scales: Floats
    levels: Doubles
    quantiles: Doubles

    @classmethod
    def fit(cls, predicted: Doubles, observed: Floats, max_levels: int) -> ResidualBands:
        """Fit to (forecasts, horizon) arrays. NaN observations are ignored."""
        residuals = observed - predicted
        lead_scales = np.maximum(np.nanmean(np.abs(residuals), axis=0), 1e-9)
        is_observed = np.isfinite(residuals)
        standardized, values = (residuals / lead_scales)[is_observed], predicted[is_observed]
        level_count = min(max_levels, max(len(values) // _MIN_RESIDUALS_PER_LEVEL, 1))
        edges = np.quantile(values, np.arange(1, level_count) / level_count)
        bins = np.digitize(values, edges, right=True)
        masks = [bins == index for index in np.unique(bins)]
        low, high = np.transpose(
            [np.quantile(standardized[mask], [QUANTILES[0], QUANTILES[-1]]) for mask in masks]
        )
        return cls(
            lead_scales=lead_scales.astype(np.float32),
            levels=np.array([np.median(values[mask]) for mask in masks]),
            quantiles=np.array([np.minimum(low, 0), np.maximum(high, 0)]),
        )

    def __call__(self, predicted: Any, backend: Any = np) -> Any:
        """Return (forecasts, 3, horizon) bands, computed with numpy or keras.ops."""
        low, high = (
            predicted
            + self._interpolate_quantiles(predicted, quantiles, backend) * self.lead_scales
            for quantiles in self.quantiles
        )
        ordered = [backend.minimum(low, predicted), predicted, backend.maximum(high, predicted)]
        return backend.stack(ordered, axis=1)

    def _interpolate_quantiles(self, predicted: Any, quantiles: Doubles, backend: Any) -> Any:
        """Compute `np.interp(predicted, levels, quantiles)` with operators that export."""
        result = float(quantiles[0])
        segments = zip(self.levels[:-1], np.diff(self.levels), np.diff(quantiles), strict=True)
        for start, width, change in segments:
            fraction = backend.clip((predicted - float(start)) * float(1 / width), 0, 1)
            result = fraction * float(change) + result
        return result
