"""Decide whether a model is better than a reference, from a paired bootstrap of their losses."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

CONFIDENCE_LEVEL = 0.9
MIN_BLOCKS = 3
# "Better" needs a gain of 2%, because quantization alone may change a loss by 1%.
MAX_BETTER_RATIO = 0.98
# "No better" needs an interval that excludes a gain of 10%.
MIN_NO_BETTER_BOUND = 0.9

_RESAMPLE_COUNT = 2000
_MAX_BLOCKS = 1000  # More are merged, which bounds time and memory.


class Conclusion(StrEnum):
    """The three possible results of a comparison."""

    BETTER = "better"
    NO_BETTER = "no better"
    TOO_LITTLE_DATA = "too little data to tell"

    @property
    def tone(self) -> Literal["good", "doubtful", "bad"]:
        """The color of the verdict in a report."""
        if self is Conclusion.TOO_LITTLE_DATA:
            return "doubtful"
        return "good" if self is Conclusion.BETTER else "bad"

    def format_headline(self, reference: str) -> str:
        """Return the opening words of a verdict, such as "No better than the starter"."""
        headline = self.value.capitalize()
        return headline if self is Conclusion.TOO_LITTLE_DATA else f"{headline} than {reference}"


@dataclass(frozen=True, kw_only=True)
class LossComparison:
    """A model's loss divided by a reference's on the same examples. Below 1 is better.

    Attributes:
        interval: The bootstrap interval of `ratio`, or None with fewer than MIN_BLOCKS blocks.
    """

    ratio: float
    interval: tuple[float, float] | None

    @property
    def conclusion(self) -> Conclusion:
        """What `interval` supports."""
        if self.interval is None:
            return Conclusion.TOO_LITTLE_DATA
        low, high = self.interval
        if high < 1 and self.ratio <= MAX_BETTER_RATIO:
            return Conclusion.BETTER
        return Conclusion.NO_BETTER if low > MIN_NO_BETTER_BOUND else Conclusion.TOO_LITTLE_DATA

    def __str__(self) -> str:
        if self.interval is None:
            return f"ratio {_format_ratio(self.ratio)}"
        low, high = map(_format_ratio, self.interval)
        return (
            f"ratio {_format_ratio(self.ratio)}, {CONFIDENCE_LEVEL:.0%} bootstrap interval "
            f"{low} to {high}"
        )


def compare_losses(
    losses: NDArray[Any],
    reference_losses: NDArray[Any],
    blocks: NDArray[Any],
    *,
    are_squared: bool = False,
) -> LossComparison:
    """Compare two models' non-negative losses on the same examples.

    Args:
        blocks: A label per example. Examples with the same label, such as the forecasts of one
            week, have correlated errors and are resampled together.
        are_squared: The losses are squared errors, and the result is a ratio of RMSEs.
    """
    labels, block_indices = np.unique(blocks, return_inverse=True)
    block_count = min(len(labels), _MAX_BLOCKS)
    block_indices = block_indices * block_count // len(labels)
    block_losses = np.array(
        [np.bincount(block_indices, values) for values in (losses, reference_losses)]
    )
    # The offset makes the ratio 1 where both losses are 0, and finite where only one is.
    offset = 1e-9 * block_losses.sum() + 1e-300

    def compute_ratio(summed_losses: NDArray[np.float64]) -> Any:
        ratio = (summed_losses[0] + offset) / (summed_losses[1] + offset)
        return np.sqrt(ratio) if are_squared else ratio

    ratio = float(compute_ratio(block_losses.sum(axis=1)))
    if block_count < MIN_BLOCKS:
        return LossComparison(ratio=ratio, interval=None)
    resamples = np.random.default_rng(0).integers(block_count, size=(_RESAMPLE_COUNT, block_count))
    upper_level = (1 + CONFIDENCE_LEVEL) / 2
    bounds = np.quantile(
        compute_ratio(block_losses[:, resamples].sum(axis=-1)), [1 - upper_level, upper_level]
    )
    # A percentile interval from few blocks is too narrow. Widen it by the factor that separates a
    # t interval with the sample deviation from a normal interval with the plug-in deviation.
    widening = special.stdtrit(block_count - 1, upper_level) / special.ndtri(upper_level)
    widening *= np.sqrt(block_count / (block_count - 1))
    low, high = np.maximum(ratio + (bounds - ratio) * widening, 0)
    return LossComparison(ratio=ratio, interval=(float(low), float(high)))


def _format_ratio(ratio: float) -> str:
    return "over 100" if ratio > 100 else f"{ratio:.2f}"
