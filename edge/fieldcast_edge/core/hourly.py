"""A station's hourly history, and the input windows that a forecaster takes from it."""

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.util.arrays import Floats

WINDOW_HOURS = 672  # four weeks


class Windows(Struct, frozen=True):
    """A batch of forecast origins, each with the history that precedes it.

    Attributes:
        values: Shape (batch, len(HOURLY_QUANTITIES), WINDOW_HOURS). The last column is the origin
            hour. Missing values are NaN, and so are the means of an hour that has not ended.
        origin: Hour numbers, as returned by `get_hour_number`.
        latitude: Degrees north, or NaN if the station has no coordinates.
        longitude: Degrees east, or NaN.
        is_index: True where soil moisture is an index from 0 to 1 instead of m3/m3.
        rain: Shape (batch, horizon): mm in each hour after the origin, NaN where unknown.
            None if all future rain is unknown.
        irrigation: Same layout as `rain`. None means no irrigation.
    """

    values: Floats
    origin: NDArray[np.int64]
    latitude: NDArray[np.float64]
    longitude: NDArray[np.float64]
    is_index: NDArray[np.bool_]
    rain: Floats | None = None
    irrigation: Floats | None = None

    def get_history(self, row: int) -> "Hourly":
        """Return the window at batch index `row` as an unnamed history. Values are not copied."""
        return Hourly(
            station="",
            start=int(self.origin[row]) + 1 - WINDOW_HOURS,
            values=self.values[row],
            latitude=float(self.latitude[row]),
            longitude=float(self.longitude[row]),
            is_index=bool(self.is_index[row]),
        )


class Hourly(Struct, frozen=True):
    """One station's hourly history.

    Attributes:
        start: Hour number of the first column.
        values: `values[quantity, k]` is the value in hour `start + k`, or NaN if it is missing.
        latitude: Degrees north, or NaN if unknown.
        longitude: Degrees east, or NaN if unknown.
        is_index: True if soil moisture is an index from 0 to 1 instead of m3/m3.
        is_tension: True if the probe measures soil water tension, and the moisture values were
            converted with the curve in `core.retention`.
    """

    station: str
    start: int
    values: Floats
    latitude: float = np.nan
    longitude: float = np.nan
    is_index: bool = False
    is_tension: bool = False

    @property
    def end(self) -> int:
        """The hour number after the last column."""
        return self.start + int(self.values.shape[1])

    def get_range(self, start: int, end: int) -> Floats:
        """Return a copy of hours `start` to `end - 1`, with NaN for hours outside the history."""
        values = np.full((len(HOURLY_QUANTITIES), end - start), np.nan, np.float32)
        overlap_start, overlap_end = max(start, self.start), min(end, self.end)
        if overlap_start < overlap_end:
            overlap = self.values[:, overlap_start - self.start : overlap_end - self.start]
            values[:, overlap_start - start : overlap_end - start] = overlap
        return values

    def get_future_values(
        self, quantity: Quantity, origins: NDArray[np.int64], horizon: int
    ) -> Floats:
        """Return the observations after each origin, with shape (len(origins), horizon)."""
        first_origin = int(origins.min())
        series = self.get_range(first_origin + 1, int(origins.max()) + 1 + horizon)[quantity]
        return sliding_window_view(series, horizon)[origins - first_origin]

    def windows(self, origins: NDArray[np.int64], known_hours: int = 0) -> Windows:
        """Build the input window that ends at each origin. Each window takes about 24 kB.

        Args:
            origins: Hour numbers. Each origin hour is treated as complete.
            known_hours: Number of hours of observed rain and irrigation after each origin to
                include as known future inputs.
        """
        first_origin, batch_size = int(origins.min()), len(origins)
        values = self.get_range(first_origin + 1 - WINDOW_HOURS, int(origins.max()) + 1)
        all_windows = sliding_window_view(values, WINDOW_HOURS, axis=1).transpose(1, 0, 2)
        rain = irrigation = None
        if known_hours:
            rain = self.get_future_values(Quantity.RAIN, origins, known_hours)
            irrigation = np.nan_to_num(
                self.get_future_values(Quantity.IRRIGATION, origins, known_hours)
            )
        return Windows(
            values=np.ascontiguousarray(all_windows[origins - first_origin]),
            origin=origins,
            latitude=np.full(batch_size, self.latitude),
            longitude=np.full(batch_size, self.longitude),
            is_index=np.full(batch_size, self.is_index),
            rain=rain,
            irrigation=irrigation,
        )
