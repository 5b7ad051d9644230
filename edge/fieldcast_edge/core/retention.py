"""The retention curve that converts soil water tension to a moisture index, and back.

The index is van Genuchten's effective saturation for one fixed, medium-textured soil. It need not
match the soil at the probe: thresholds pass through the same curve, and results are converted back
to kPa. Its purpose is to make drying and wetting about as linear as the models expect.
"""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.util.arrays import Doubles, Floats

if TYPE_CHECKING:
    from fieldcast_edge.core.forecast import Forecast

_Values = TypeVar("_Values", float, Floats, Doubles)

_ALPHA_PER_KPA = 0.1
_N = 1.25
_M = 1 - 1 / _N


def tension_to_index(kpa: _Values) -> _Values:
    """Convert non-negative tension in kPa to an index: 1 at 0 kPa, 0.82 at 15, and 0.63 at 60."""
    index: _Values = (1 + (_ALPHA_PER_KPA * kpa) ** _N) ** -_M
    return index


_MIN_INDEX = tension_to_index(QUANTITY_SPECS[Quantity.SOIL_TENSION].maximum)


def index_to_tension(index: _Values) -> _Values:
    """Invert `tension_to_index`, clipping to the valid range of tension. NaN stays NaN."""
    kpa = (np.clip(index, _MIN_INDEX, 1.0) ** (-1 / _M) - 1) ** (1 / _N) / _ALPHA_PER_KPA
    result: _Values = float(kpa) if np.ndim(kpa) == 0 else kpa  # type: ignore[assignment]
    return result


def convert_bands_to_tension(bands: Floats) -> Floats:
    """Convert index bands of shape (..., 3, hours) to kPa, keeping p10 <= p50 <= p90."""
    return index_to_tension(bands[..., ::-1, :])


def convert_forecast_to_tension(forecast: "Forecast") -> "Forecast":
    """Return a tension probe's forecast in kPa, and any other forecast unchanged."""
    if not forecast.is_tension:
        return forecast
    return replace(
        forecast,
        bands=convert_bands_to_tension(forecast.bands),
        latest_value=index_to_tension(forecast.latest_value),
        unit=Quantity.SOIL_TENSION.unit,
        is_tension=False,
    )
