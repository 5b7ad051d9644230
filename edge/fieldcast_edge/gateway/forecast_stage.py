"""The interface through which the forecast engine applies a weather feed."""

from collections.abc import Callable
from typing import Protocol

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.core.util.arrays import Floats


class ForecastStage(Protocol):
    """A correction between the model and live calibration, so that scores include its effect."""

    def get_cache_key(self, station: str, now: float) -> object:
        """Return a value that changes with the stage's input, or None to skip the stage."""

    def correct_bands(
        self,
        station: str,
        task: str,
        windows: Windows,
        row: int,
        bands: Floats,
        now: float,
        *,
        sensor_ok: bool,
        predict_rain_scenarios: Callable[[Floats], Floats],
    ) -> Floats:
        """Return corrected bands, without modifying the model's `bands` of shape (3, hours).

        Args:
            row: The station's batch index in `windows`.
            predict_rain_scenarios: Maps (n, hours) rain in mm to (n, 3, hours) moisture bands.
        """

    def delete_station(self, station: str) -> None:
        """Discard what the stage has learned about a station."""
