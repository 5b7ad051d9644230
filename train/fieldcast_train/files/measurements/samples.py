"""A series at each stage of its conversion: raw, converted, and back in the table's row order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import IndexArray, drop_nan

_HOURLY_QUANTITY = {
    Quantity.SOIL_MOISTURE_INDEX: Quantity.SOIL_MOISTURE,
    Quantity.SOIL_TENSION: Quantity.SOIL_MOISTURE,
    Quantity.ILLUMINANCE: Quantity.IRRADIANCE,
    Quantity.RAIN_COUNTER: Quantity.RAIN,
    Quantity.RAIN_RATE: Quantity.RAIN,
    Quantity.IRRIGATION_SECONDS: Quantity.IRRIGATION,
}


@dataclass(frozen=True, kw_only=True)
class RawSeries:
    """A series in the file's unit and in time order, with the evidence for inferring that unit.

    Attributes:
        location: The file and worksheet, for messages.
        keywords: The normalized header without its unit and depth.
        unit: None if neither the file nor the user states it.
        unit_period_seconds: The period that the unit is divided by, as in MJ/m2/day.
        has_user_unit: --unit states the unit, so no plausibility check overrides it.
        values: NaN where missing.
        latitude: NaN if unknown.
        has_imperial_columns: Another column of the station is in degrees Fahrenheit.
        is_hourly_table: The file is fieldcast's own hourly table, whose units are known.
    """

    location: str
    label: str
    keywords: str
    quantity: Quantity
    unit: str | None
    unit_period_seconds: int | None
    has_user_unit: bool
    local_times: Doubles
    values: Doubles
    step_seconds: float
    latitude: float
    has_imperial_columns: bool
    is_hourly_table: bool

    @cached_property
    def valid_values(self) -> Doubles:
        """The values that are not NaN."""
        return drop_nan(self.values)

    @cached_property
    def interval_seconds(self) -> Doubles:
        """The duration that each row represents.

        A changed step counts once three consecutive rows have it. An outage does not lengthen the
        interval of the row after it.
        """
        gaps = np.diff(self.local_times, prepend=np.nan)
        gaps[~(gaps > 0)] = self.step_seconds
        is_regular = np.isclose(gaps, self.step_seconds, 0.1)
        for direction in (1, -1):
            adjacent, beyond = np.roll(gaps, direction), np.roll(gaps, 2 * direction)
            is_regular |= np.isclose(gaps, adjacent, 0.1) & np.isclose(adjacent, beyond, 0.1)
        shortest = np.minimum(np.minimum(gaps, np.roll(gaps, -1)), self.step_seconds)
        return np.where(is_regular, gaps, shortest)

    @property
    def duration_days(self) -> float:
        """The time from the first row to the last."""
        return float(np.ptp(self.local_times)) / SECONDS_PER_DAY

    @property
    def selector(self) -> str:
        """The key for this column in --unit or --calibration that needs no shell quoting."""
        return self.label if self.label.isidentifier() else self.quantity.key

    def make_unit_error(self, cause: str, likely_unit: str) -> FieldcastError:
        """Return an error with the sentence `cause` and the --unit option for `likely_unit`."""
        return FieldcastError(
            f'{self.location}, column "{self.label}": {cause} If it is {likely_unit}, pass --unit '
            f"{self.selector}={likely_unit}. To ignore the column, pass --column "
            f"{self.quantity.key}=none."
        )


@dataclass(frozen=True, kw_only=True)
class ConvertedSeries:
    """The values of a `RawSeries` in the standard unit of `quantity`.

    Attributes:
        source_unit: The file's unit, stated or inferred.
        inference_note: The evidence for an inferred unit, for the read report.
        is_interval_total: Each value covers its whole interval, and not an instant.
    """

    quantity: Quantity
    values: Doubles
    source_unit: str
    inference_note: str | None = None
    is_interval_total: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class LocalSeries:
    """A series in its standard unit and in file order, on the logger's clock.

    Attributes:
        rows: The row of the table that each value comes from.
        values: NaN where missing or rejected.
        is_interval_total: Each value covers its whole interval, and not an instant.
        probe_id: See `series_selection.Candidate`.
    """

    label: str
    quantity: Quantity
    rows: IndexArray
    values: Doubles
    step_seconds: float
    is_interval_total: bool = False
    probe_id: str | None = None
    depth_cm: float | None = None

    @property
    def hourly_quantity(self) -> Quantity:
        """The row of the hourly table that this series is aggregated into."""
        return get_hourly_quantity(self.quantity)


def get_hourly_quantity(quantity: Quantity) -> Quantity:
    """Return the row of the hourly table that `quantity` is aggregated into."""
    return _HOURLY_QUANTITY.get(quantity, quantity)


def infer_step_seconds(local_times: Doubles) -> float:
    """Return the median time between distinct timestamps, or one hour if there is only one."""
    gaps = np.diff(np.sort(local_times, kind="stable"))  # fast for sorted input
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return SECONDS_PER_HOUR
    step = float(np.quantile(gaps, 0.5, method="lower"))
    return step if step < 120 else round(step / 60) * 60


def format_step(step_seconds: float) -> str:
    """Format a step in the largest unit that divides it, as in "15 min"."""
    for unit_seconds, unit in ((SECONDS_PER_DAY, "d"), (SECONDS_PER_HOUR, "h"), (60, "min")):
        if step_seconds % unit_seconds == 0:
            return f"{step_seconds / unit_seconds:g} {unit}"
    return f"{step_seconds:g} s"
