"""Linear quantile regression that is updated online, in constant memory.

Each update is one Newton step on the pinball loss of the new observations. The Hessian is the
exponentially weighted sum of past observations' Hessians plus a ridge penalty, so the step size
shrinks as evidence accumulates, and the coefficients relax towards a prior when there is none.
"""

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.runtime.manifest import QUANTILES

_LEVELS = np.array(QUANTILES)
# The normal density at p10, p50 and p90, multiplied by the distance from p10 to p90.
_DENSITY_FACTORS = np.array([0.45, 1.02, 0.45])
_MIN_BAND_WIDTH = 0.1  # bounds the density estimate; targets are scaled to about 1


class QuantileRegression(Struct, kw_only=True):
    """The coefficients of p10, p50 and p90, and the evidence for them.

    Attributes:
        coefficients: Shape (3, features).
        hessian: Shape (features, features), without the ridge penalty and the density factors.
    """

    coefficients: Doubles
    hessian: Doubles

    def predict(self, features: Doubles) -> Doubles:
        """Return ordered quantiles of shape (3, rows) for `features` of shape (rows, features)."""
        return np.sort(self.coefficients @ features.T, axis=0)

    def update(
        self,
        features: Doubles,
        targets: Doubles,
        weights: Doubles,
        *,
        prior: Doubles,
        ridge: float,
        decay: float,
        nonnegative_count: int = 0,
    ) -> None:
        """Learn from new observations.

        Args:
            weights: Each row's weight in the loss, with a mean of about 1.
            prior: Shape (3, features): the coefficients that the ridge penalty is centred on.
            decay: The factor by which the weight of all earlier observations is multiplied.
            nonnegative_count: The last this many features get no negative coefficient.
        """
        predictions = self.coefficients @ features.T
        widths = np.maximum(predictions[2] - predictions[0], _MIN_BAND_WIDTH)
        self.hessian = decay * self.hessian + (features.T * (weights / widths)) @ features
        gradients = ((_LEVELS[:, None] - (targets < predictions)) * weights) @ features
        gradients += (1 - decay) * ridge * (prior - self.coefficients)
        penalty = ridge * np.eye(features.shape[1])
        self.coefficients = np.array(
            [
                _solve_step(factor * self.hessian + penalty, gradient, start, nonnegative_count)
                for factor, gradient, start in zip(
                    _DENSITY_FACTORS, gradients, self.coefficients, strict=True
                )
            ]
        )


def fit_quantiles(
    features: Doubles, targets: Doubles, weights: Doubles, ridge: float, nonnegative_count: int = 0
) -> Doubles:
    """Fit coefficients of shape (3, features) in batch, by iteratively reweighted least squares.

    `ridge` shrinks them towards 0. The other arguments are as in `QuantileRegression.update`.
    """
    coefficients = np.zeros((len(_LEVELS), features.shape[1]))
    for row, level in zip(coefficients, _LEVELS, strict=True):
        for _ in range(40):
            row_weights = weights / np.maximum(np.abs(targets - features @ row), 0.01)
            hessian = (features.T * row_weights) @ features + ridge * np.eye(len(row))
            gradient = (row_weights * targets + (2 * level - 1) * weights) @ features
            row[:] = _solve_step(hessian, gradient, 0 * row, nonnegative_count)
    return coefficients


def _solve_step(
    hessian: Doubles, gradient: Doubles, start: Doubles, nonnegative_count: int
) -> Doubles:
    """Take a Newton step from `start`. A constrained coefficient that turns negative is 0."""
    is_constrained = np.arange(len(start)) >= len(start) - nonnegative_count
    is_free = np.ones(len(start), bool)
    while True:
        step = -start * ~is_free
        residual = (gradient - hessian @ step)[is_free]
        step[is_free] = np.linalg.solve(hessian[is_free][:, is_free], residual)
        is_violated = is_constrained & (start + step < 0)
        if not is_violated.any():
            return np.asarray(start + step)
        is_free &= ~is_violated
