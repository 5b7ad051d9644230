"""A station's history, prepared for training a forecaster of one quantity."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from fieldcast_edge.core.hourly import Hourly, Windows
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.features.layout import FeatureSet
from fieldcast_train.forecasting.data.inferred_irrigation import infer_irrigation
from fieldcast_train.forecasting.hours import get_midpoint_times

type Origins = NDArray[np.int64]

# The naive forecast that sets a series' weight repeats the value from this many hours earlier.
_NAIVE_LAG_HOURS = {Quantity.SOIL_MOISTURE: 36, Quantity.IRRADIANCE: 24}
_MIN_NAIVE_ERROR = {Quantity.SOIL_MOISTURE: 0.003, Quantity.IRRADIANCE: 30.0}
_NIGHT_ELEVATION_SINE = -0.1


class TrainingSeries(Struct, frozen=True, kw_only=True):
    """A history with its training targets and water inputs, each with one value per hour.

    Attributes:
        irrigation: Logged or inferred, in mm.
        target: The forecast quantity, NaN where it does not count towards the loss.
        weight: The inverse of a naive forecast's mean absolute error, so that sites with low and
            high variability contribute equally to the loss.
    """

    history: Hourly
    irrigation: Floats
    target: Floats
    weight: float

    @classmethod
    def from_history(
        cls, history: Hourly, quantity: Quantity, irrigation: Floats | None = None
    ) -> TrainingSeries:
        """Prepare `history` for forecasting `quantity`.

        Args:
            irrigation: In mm per hour. If None, it is inferred for soil moisture, and otherwise 0.
        """
        target = history.values[quantity].copy()
        if irrigation is None:
            is_moisture = quantity == Quantity.SOIL_MOISTURE
            irrigation = infer_irrigation(history) if is_moisture else np.zeros_like(target)
        if quantity == Quantity.IRRADIANCE:
            times = get_midpoint_times(history)
            elevation_sines = compute_elevation_sine(times, history.latitude, history.longitude)
            target[elevation_sines < _NIGHT_ELEVATION_SINE] = np.nan
        lag = _NAIVE_LAG_HOURS[quantity]
        errors = np.abs(target[lag:] - target[:-lag])
        naive_error = float(np.nansum(errors) / max(np.isfinite(errors).sum(), 1))
        weight = 1 / max(naive_error, _MIN_NAIVE_ERROR[quantity])
        return cls(history=history, irrigation=irrigation, target=target, weight=weight)

    def find_origins(self, features: FeatureSet) -> Origins:
        """Return the hours that have a reading, and at least one target within the horizon."""
        target_counts = np.cumsum(np.isfinite(self.target))
        hour_count = len(target_counts)
        horizon_ends = np.minimum(np.arange(hour_count) + features.horizon, hour_count - 1)
        has_reading = np.isfinite(self.history.values[features.quantity])
        has_target = target_counts[horizon_ends] > target_counts
        return np.flatnonzero(has_reading & has_target) + self.history.start

    def truncate(self, end_hour: int) -> TrainingSeries:
        """Return a view of the hours before `end_hour`, with the same weight."""
        hour_count = max(end_hour - self.history.start, 0)
        return replace(
            self,
            history=replace(self.history, values=self.history.values[:, :hour_count]),
            irrigation=self.irrigation[:hour_count],
            target=self.target[:hour_count],
        )

    def make_windows(self, origins: Origins, horizon: int, *, is_rain_known: bool) -> Windows:
        """Return the input windows at `origins`.

        Future irrigation is always included. Without it, the model would learn to expect
        irrigation whenever the soil is dry.
        """
        rain = self.get_future_values(self.history.values[Quantity.RAIN], origins, horizon)
        return replace(
            self.history.windows(origins),
            rain=rain if is_rain_known else None,
            irrigation=self.get_future_values(self.irrigation, origins, horizon),
        )

    def get_future_values(self, values: Floats, origins: Origins, horizon: int) -> Floats:
        """Return (origins, horizon) of the hourly `values`, with NaN outside the history."""
        indices = origins[:, None] - self.history.start + np.arange(1, horizon + 1)
        is_in_range = (indices >= 0) & (indices < len(values))
        return np.where(is_in_range, values.take(indices, mode="clip"), np.float32(np.nan))
