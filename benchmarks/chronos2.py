"""Score a forecaster on a station's test year, as a ratio to Chronos-2's pinball loss.

Chronos-2 (amazon/chronos-2, 120 million parameters) ran without fine-tuning on the target's last
672 hours, from the same origins. In the known-water case it also had past and future rain.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.metrics import compute_pinball_loss
from fieldcast_train.forecasting.pretraining.held_out_years import TEST_YEARS
from fieldcast_train.options import parse_hour_option

PINBALL_LOSSES = {
    "ny-ithaca": {"moisture": 0.0071803, "known-water": 0.0063695, "irradiance": 35.381},
    "tx-edinburg": {"moisture": 0.0020972, "known-water": 0.0021237, "irradiance": 31.622},
    "az-tucson": {"moisture": 0.0025141, "known-water": 0.0025035, "irradiance": 19.738},
    "de-schwingbach": {"moisture": 0.0019628, "known-water": 0.0018885, "irradiance": 21.125},
}


class RelativeScore(Struct, frozen=True):
    """The pinball loss divided by Chronos-2's, and the fraction of values within p10 to p90."""

    ratio: float
    coverage: float


def score_forecaster(
    predict: Callable[[Windows], Floats], history: Hourly, case: str
) -> RelativeScore:
    """Score `predict` on the test year of `history`.

    Args:
        case: "moisture", "known-water" (future rain is an input) or "irradiance".
    """
    is_irradiance, origins = case == "irradiance", select_origins(history)
    bands = predict(history.windows(origins, 72 if case == "known-water" else 0))
    horizon = bands.shape[2]
    quantity = Quantity.IRRADIANCE if is_irradiance else Quantity.SOIL_MOISTURE
    observed = history.get_future_values(quantity, origins, horizon)
    is_scored = np.isfinite(observed)
    if is_irradiance:
        is_scored &= _compute_daylight_mask(origins[:, None] + np.arange(1, horizon + 1), history)
    loss = compute_pinball_loss(bands, observed)[is_scored].mean()
    is_covered = (bands[:, 0] <= observed) & (observed <= bands[:, 2])
    return RelativeScore(
        float(loss / PINBALL_LOSSES[history.station][case]), float(is_covered[is_scored].mean())
    )


def select_origins(history: Hourly) -> NDArray[np.int64]:
    """Return every 13th hour of the test year that has a moisture value.

    The stride is coprime with 24, so every hour of the day occurs.
    """
    year = TEST_YEARS[history.station]
    start_hour = max(parse_hour_option(f"{year}-01-01", "year"), history.start)
    end_hour = parse_hour_option(f"{year}-12-28", "year")
    has_moisture = np.isfinite(
        history.get_range(start_hour, end_hour)[Quantity.SOIL_MOISTURE, ::13]
    )
    return np.arange(start_hour, end_hour, 13)[has_moisture]


def _compute_daylight_mask(hours: NDArray[np.int64], history: Hourly) -> NDArray[np.bool_]:
    """Return where the solar elevation at mid-hour exceeds 5 degrees.

    This is the approximate formula with which PINBALL_LOSSES was computed.
    """
    days = (hours // 24).astype("datetime64[D]")
    day_of_year = (days - days.astype("datetime64[Y]")).astype(int) + 1
    declination = np.radians(23.44) * np.sin(2 * np.pi * (day_of_year + 284) / 365)
    hour_angle = np.radians(15 * (hours % 24 - 12.5) + history.longitude)
    latitude = np.radians(history.latitude)
    elevation_sine = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(
        declination
    ) * np.cos(hour_angle)
    return np.asarray(elevation_sine > np.sin(np.radians(5)))
