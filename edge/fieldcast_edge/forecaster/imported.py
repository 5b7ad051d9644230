"""Forecasts from an imported Keras model, which reads a plain window of hourly values.

Such a model has no masks for missing values, and may have a short horizon. Its bands are therefore
written over those of a default model, which remain wherever the imported model has no result.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.hourly import WINDOW_HOURS, Windows
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.runtime import Model
from fieldcast_edge.runtime.manifest import QUANTILES

IMPORTED_KIND = "imported"  # `Manifest.feature_kind`
IMPORTED_VERSION = 1  # `Manifest.feature_set`
SOLAR_ELEVATION = "solar_elevation"
INDEX_UNIT = "index"
# The inputs that a gateway can supply, with their units.
INPUT_UNITS = {quantity.key: quantity.unit for quantity in HOURLY_QUANTITIES} | {
    SOLAR_ELEVATION: "deg"
}

MAX_GAP_HOURS = 2  # longer gaps are not interpolated
# An hour has no mean until it ends, so a window may end this many hours before the origin.
MAX_LAG_HOURS = 2
MAX_WINDOW_HOURS = WINDOW_HOURS - MAX_LAG_HOURS


class InputWindow(Struct, frozen=True, kw_only=True):
    """The input for one forecast origin.

    Attributes:
        values: Shape (hours, inputs), oldest first. None if the history is unusable.
        lag_hours: How many hours before the origin `values` ends.
        problem: Why `values` is None.
    """

    values: Floats | None = None
    lag_hours: int = 0
    problem: str | None = None


class ImportedCoverage(Struct, frozen=True, kw_only=True):
    """The part of one forecast that came from the imported model.

    Attributes:
        hours: The number of leading hours. It is 0 if the default model stood in.
        note: Text for the forecast's `reason`, or None if the imported model covers every hour.
    """

    hours: int
    note: str | None


class ImportedModel:
    """A forecast model whose manifest has the `feature_kind` "imported"."""

    def __init__(self, model: Model) -> None:
        """Raise FieldcastError if this release cannot supply the model's inputs."""
        manifest = model.manifest
        self._model = model
        self._input_names = [spec.name for spec in manifest.inputs]
        units = {spec.unit for spec in manifest.inputs} | {manifest.outputs[0].unit}
        self._moisture_units = units & {INDEX_UNIT, Quantity.SOIL_MOISTURE.unit}
        if (
            manifest.feature_set != IMPORTED_VERSION
            or not set(self._input_names) <= INPUT_UNITS.keys()
            or manifest.shape != (manifest.window, len(self._input_names))
            or manifest.window > MAX_WINDOW_HOURS
            or [spec.shape for spec in manifest.outputs] != [(len(QUANTILES), manifest.horizon)]
        ):
            raise FieldcastError(
                f'"{manifest.name}" has inputs that this fieldcast cannot supply '
                f"({', '.join(self._input_names)}). Install the release that exported it."
            )

    def overwrite_bands(self, windows: Windows, bands: Floats) -> list[ImportedCoverage]:
        """Write the model's forecasts over the default model's (batch, 3, horizon) `bands`."""
        manifest, horizon = self._model.manifest, bands.shape[2]
        inputs = build_input_windows(windows, self._input_names, manifest.window)
        coverages = []
        for row, window in enumerate(inputs):
            problem = self._check_moisture_unit(bool(windows.is_index[row])) or window.problem
            hours = 0
            if problem is None and window.values is not None:
                [[predicted]] = self._model.run(window.values[None]).values()
                predicted = predicted[:, window.lag_hours : window.lag_hours + horizon]
                if not np.isfinite(predicted).all():
                    problem = "its output is not finite"
                elif hours := predicted.shape[1]:
                    bands[row, :, :hours] = predicted
                else:
                    problem = "its horizon ends before the current hour does"
            note = None
            if problem:
                note = f"the default model stands in for {manifest.id}, because {problem}"
            elif hours < horizon:
                note = f"hours {hours + 1} to {horizon} are from the default model"
            coverages.append(ImportedCoverage(hours=hours, note=note))
        return coverages

    def _check_moisture_unit(self, is_index: bool) -> str | None:
        station_unit = INDEX_UNIT if is_index else Quantity.SOIL_MOISTURE.unit
        if other_units := self._moisture_units - {station_unit}:
            return f"it uses soil moisture as {other_units.pop()} and the probe has {station_unit}"
        return None


def build_input_windows(
    windows: Windows, input_names: Sequence[str], window_hours: int
) -> list[InputWindow]:
    """Select the last `window_hours` complete hours of the named inputs, for each origin.

    Gaps of up to MAX_GAP_HOURS are interpolated. An hour without an irrigation record has none.
    """
    hour_count = min(window_hours + MAX_LAG_HOURS + MAX_GAP_HOURS, WINDOW_HOURS)
    series = np.stack([_get_series(windows, name, hour_count) for name in input_names], axis=2)
    return [_select_window(values, input_names, window_hours) for values in series]


def _get_series(windows: Windows, name: str, hour_count: int) -> Floats:
    """Return the (batch, hour_count) values of an input, up to each origin."""
    if name == SOLAR_ELEVATION:
        midpoints = (windows.origin[:, None] + np.arange(-hour_count, 0) + 0.5) * SECONDS_PER_HOUR
        sines = compute_elevation_sine(
            midpoints, windows.latitude[:, None], windows.longitude[:, None]
        )
        return np.degrees(np.arcsin(np.clip(sines, 0, 1))).astype(np.float32)
    quantity = QUANTITY_BY_KEY[name]
    values = windows.values[:, quantity, -hour_count:]
    return np.nan_to_num(values) if quantity == Quantity.IRRIGATION else values


def _select_window(values: Floats, input_names: Sequence[str], window_hours: int) -> InputWindow:
    """Select one window from (hours, inputs) `values`, which are interpolated in place."""
    is_missing = np.isnan(values)
    is_complete = ~is_missing[::-1][: MAX_LAG_HOURS + 1].any(axis=1)
    if not is_complete.any():
        name = input_names[int(is_missing[-MAX_LAG_HOURS - 1 :].sum(axis=0).argmax())]
        return InputWindow(problem=f"there is no recent {name}")
    lag_hours = int(is_complete.argmax())
    end = len(values) - lag_hours
    start = end - window_hours
    for column in np.flatnonzero(is_missing[start:end].any(axis=0)).tolist():
        present_hours = np.flatnonzero(~is_missing[:end, column])
        gap_hours = np.diff(present_hours)[present_hours[1:] > start] - 1
        if present_hours[0] > start or gap_hours.max() > MAX_GAP_HOURS:
            missing_count = int(is_missing[start:end, column].sum())
            return InputWindow(
                problem=f"{input_names[column]} is missing in {missing_count} of the last "
                f"{window_hours} hours"
            )
        values[start:end, column] = np.interp(
            np.arange(start, end), present_hours, values[present_hours, column]
        )
    return InputWindow(values=values[start:end], lag_hours=lag_hours)
