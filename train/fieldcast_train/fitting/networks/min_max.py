"""Min-max scaling of the hourly series that `features.sequence` appends to a feature row."""

import numpy as np
from keras import ops

from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.sequence import SEQUENCE_HOURS
from fieldcast_edge.runtime.manifest import ScalerParameters
from fieldcast_export.network import Tensor


def fit_min_max(rows: Floats, channel_count: int) -> ScalerParameters:
    """Return each channel's minimum and range in `rows`. A constant channel gets a scale of 0."""
    values, masks = _extract_series(rows, channel_count)
    minimum = np.min(values, (0, 2), where=masks > 0, initial=np.inf)
    maximum = np.max(values, (0, 2), where=masks > 0, initial=-np.inf)
    is_varying = maximum > minimum
    return ScalerParameters(
        offset=tuple(np.where(is_varying, minimum, 0).tolist()),
        scale=tuple(np.where(is_varying, maximum - minimum, 0).tolist()),
    )


def scale_series(rows: Tensor, scaler: ScalerParameters) -> Tensor:
    """Return (batch, SEQUENCE_HOURS, 2 * channels): the scaled series, then their validity masks.

    A channel with a scale of 0 is masked out, because the weights that read it are untrained.
    """
    offset, scale = np.array([scaler.offset, scaler.scale], np.float32)[:, :, None]
    inverse_scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    values, masks = _extract_series(rows, len(scale))
    masks = masks * (scale > 0).astype(np.float32)
    scaled = ops.clip((values - offset) * inverse_scale, -1.0, 2.0) * masks
    return ops.transpose(ops.concatenate([scaled, masks], axis=1), (0, 2, 1))


def _extract_series(rows: Tensor, channel_count: int) -> tuple[Tensor, Tensor]:
    """Return the values and the masks at the end of each row, as (batch, channels, hours)."""
    reshape = np.reshape if isinstance(rows, np.ndarray) else ops.reshape
    first_column = rows.shape[1] - 2 * channel_count * SEQUENCE_HOURS
    series = reshape(rows[:, first_column:], (-1, 2 * channel_count, SEQUENCE_HOURS))
    return series[:, :channel_count], series[:, channel_count:]
