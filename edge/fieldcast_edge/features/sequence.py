"""Hourly input sequences for the recurrent and transformer networks."""

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import get_hourly_elevation_sines
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.layout import FeatureBlock, FeatureSet

SEQUENCE_KIND = "sequence"
SEQUENCE_HOURS = 240

_GROUP_BY_QUANTITY = {
    Quantity.SOIL_MOISTURE: "soil moisture",
    Quantity.SOIL_TEMPERATURE: "soil temperature",
    Quantity.AIR_TEMPERATURE: "air temperature",
    Quantity.RELATIVE_HUMIDITY: "humidity",
    Quantity.IRRADIANCE: "irradiance",
    Quantity.WIND_SPEED: "wind",
    Quantity.RAIN: "past water",
    Quantity.IRRIGATION: "past water",
}
_INPUTS_BY_TARGET = {
    Quantity.SOIL_MOISTURE: tuple(_GROUP_BY_QUANTITY),
    Quantity.IRRADIANCE: (
        Quantity.IRRADIANCE,
        Quantity.AIR_TEMPERATURE,
        Quantity.RELATIVE_HUMIDITY,
        Quantity.WIND_SPEED,
    ),
}


def count_channels(target: Quantity) -> int:
    """Return the number of sequences. The first is `target`, and the last is solar elevation."""
    return len(_INPUTS_BY_TARGET[target]) + 1


def extend_with_sequences(base: FeatureSet) -> FeatureSet:
    """Append the last SEQUENCE_HOURS hours of each input to the features of `base`.

    The new columns are a flattened (2, channels, SEQUENCE_HOURS) array: the values, oldest first,
    and then their validity masks. A missing hour is 0 in both.
    """
    inputs = _INPUTS_BY_TARGET[base.quantity]
    value_blocks = [
        FeatureBlock(
            f"hourly_{quantity.key}", quantity.unit, _GROUP_BY_QUANTITY[quantity], SEQUENCE_HOURS
        )
        for quantity in inputs
    ]
    value_blocks.append(FeatureBlock("hourly_sun_height", "sine", "sun position", SEQUENCE_HOURS))
    mask_blocks = [replace(block, name=f"{block.name}_seen", unit="mask") for block in value_blocks]

    def compute_features(windows: Windows) -> Floats:
        first_hours = windows.origin - SEQUENCE_HOURS + 1
        sines = get_hourly_elevation_sines(
            first_hours, slice(SEQUENCE_HOURS), windows.latitude, windows.longitude
        )
        sequences = np.concatenate((windows.values[:, inputs, -SEQUENCE_HOURS:], sines[:, None]), 1)
        values = sequences.reshape(len(sequences), -1)
        is_valid = np.isfinite(values)
        columns = (base.compute(windows), np.where(is_valid, values, 0), is_valid)
        return np.concatenate(columns, 1, dtype=np.float32)

    blocks = (*base.blocks, *value_blocks, *mask_blocks)
    return replace(base, blocks=blocks, compute=compute_features)
