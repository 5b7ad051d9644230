"""The irradiance network's input transform, output head and decoder.

For each lead hour, the forecast is a fraction of a reference sky. The reference is a learned blend
of the clear sky and the clearness that the site has observed at that time of day.

The second day has its own head, which sends no gradient to the trunk. With one head for both days,
the loss on the first day was about 1% higher.
"""

import keras
import numpy as np
from keras import layers, ops

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY
from fieldcast_edge.features.irradiance import FEATURES_V2
from fieldcast_edge.forecaster.model import BANDS_OUTPUT
from fieldcast_export.network import Tensor

_HEAD_UNITS = 32
_REFERENCE_COUNT = 5  # the clear sky, and four observed clearness profiles
_LEAD_INDICES = np.arange(HOURS_PER_DAY)
_LEAD_ENCODING = 2 * np.array(
    [np.exp(-_LEAD_INDICES / 1.5), np.exp(-_LEAD_INDICES / 5), _LEAD_INDICES / 24], np.float32
)

# The core's outputs for each lead hour: a gain of the upper limit, the median's logit, two log band
# widths, then the blend weights of the typical reference and of the upper limit.
_TYPICAL_WEIGHTS = 4
_UPPER_LIMIT_WEIGHTS = _TYPICAL_WEIGHTS + _REFERENCE_COUNT
_PARAMETER_COUNT = _UPPER_LIMIT_WEIGHTS + _REFERENCE_COUNT
WIDTH_SLICES = (slice(2, 4),)


def transform_summary(features: Tensor) -> Tensor:
    """Return the core's inputs before standardization, with rain log-transformed."""
    rain = ops.log(1.0 + ops.relu(_get_blocks(features, "rain")))
    return ops.concatenate([_get_blocks(features, "clearness", "gauge_seen"), rain], axis=1)


def make_lead_inputs(features: Tensor) -> list[Tensor]:
    """Return each day's (batch, 24, channels) inputs per lead hour, all of order 1."""
    first_day = _get_hourly_blocks(features, "sun_height", "hour_seen")
    geometry = _get_hourly_blocks(features, "second_day_elevation", "second_day_elevation_change")
    second_day = ops.concatenate([geometry, first_day[:, 2:]], axis=1)
    return [_scale_lead_channels(first_day), _scale_lead_channels(second_day)]


def build_head(context: Tensor, lead_inputs: list[Tensor]) -> Tensor:
    """Return the (batch, horizon, parameters) that `decode_bands` takes."""
    first_day, second_day = lead_inputs
    parameters = [
        _build_day_head(context, first_day, "parameters"),
        _build_day_head(ops.stop_gradient(context), second_day, "second_day_parameters"),
    ]
    return ops.concatenate(parameters, axis=1)


def decode_bands(features: Tensor, parameters: Tensor) -> dict[str, Tensor]:
    """Return (batch, 3, horizon) ordered quantiles in W/m2."""
    parameters = ops.transpose(parameters, (0, 2, 1))
    profiles = _get_hourly_blocks(features, "clearness_brightest", "clearness_yesterday")
    profiles = ops.concatenate([profiles, profiles], axis=2)  # the same on both days
    clear_sky_profile = profiles[:, :1] * 0.0 + 1.0
    references = ops.concatenate([clear_sky_profile, profiles[:, :3], profiles[:, 4:5]], axis=1)

    def blend_references(first: int) -> Tensor:
        weights = ops.exp(ops.clip(parameters[:, first : first + _REFERENCE_COUNT], -10.0, 10.0))
        return ops.sum(weights * references, 1, keepdims=True) / ops.sum(weights, 1, keepdims=True)

    # No hour is much brighter than a clear one, so p90 approaches an upper limit from below.
    typical = blend_references(_TYPICAL_WEIGHTS)
    upper_limit = blend_references(_UPPER_LIMIT_WEIGHTS) * (1.0 + parameters[:, :1] * 0.05)
    p50 = typical * ops.sigmoid(parameters[:, 1:2] + 1.0) * 1.05
    widths = ops.exp(ops.minimum(parameters[:, WIDTH_SLICES[0]], 4.0))
    width_fractions = 1.0 - ops.exp(widths * -0.7)
    p90 = p50 + width_fractions[:, 1:] * (ops.relu(upper_limit - p50) + typical * 0.05)
    clearness = ops.concatenate([p50 * (1.0 - width_fractions[:, :1]), p50, p90], axis=1)
    # Clear-sky irradiance is 0 at night. Clearness is not capped at 1, because a tilted plane can
    # receive more than a horizontal one.
    clear_sky = [_get_blocks(features, name) for name in ("clear_sky", "second_day_clear_sky")]
    bands = clearness * ops.expand_dims(ops.concatenate(clear_sky, axis=1), 1)
    return {BANDS_OUTPUT: ops.clip(bands, 0.0, QUANTITY_SPECS[Quantity.IRRADIANCE].maximum)}


def _scale_lead_channels(channels: Tensor) -> Tensor:
    max_clearness = channels[:, 2:3]
    channels = ops.concatenate(
        [
            channels[:, :2] * np.array([[3], [5]], np.float32),
            ops.minimum(channels[:, :1] * 12.0, 2.0),
            ops.log(max_clearness + 0.1) * 2.0,
            channels[:, 3:9] * 3.0 / (max_clearness + 0.1) - 2.0,
            ops.minimum(channels[:, 9:] * 4.0, 2.0) - 2.0,
            channels[:, :1] * 0.0 + _LEAD_ENCODING,  # broadcast over the batch
        ],
        axis=1,
    )
    return ops.transpose(channels, (0, 2, 1))


def _build_day_head(context: Tensor, lead_channels: Tensor, name: str) -> Tensor:
    """Return (batch, 24, parameters). `context` scales and shifts each lead hour's inputs."""

    def project_context(role: str) -> Tensor:
        projection = layers.Dense(_HEAD_UNITS, name=f"{name}_{role}")(context)
        return layers.Reshape((1, _HEAD_UNITS))(projection)

    x = layers.Dense(_HEAD_UNITS, name=f"{name}_input")(lead_channels)
    x = x * (1.0 + project_context("scale") * 0.3) + project_context("shift")
    x = layers.Dense(_HEAD_UNITS, activation="silu", name=f"{name}_hidden")(ops.silu(x))
    initializer = keras.initializers.RandomNormal(stddev=0.02)
    return layers.Dense(_PARAMETER_COUNT, kernel_initializer=initializer, name=name)(x)


def _get_hourly_blocks(features: Tensor, first: str, last: str) -> Tensor:
    """Return blocks that have one value per hour of a day, as (batch, blocks, 24)."""
    columns = _get_blocks(features, first, last)
    return ops.reshape(columns, (-1, columns.shape[1] // HOURS_PER_DAY, HOURS_PER_DAY))


def _get_blocks(features: Tensor, first: str, last: str | None = None) -> Tensor:
    return features[:, FEATURES_V2.get_columns(first, last)]
