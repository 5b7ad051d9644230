"""The inputs that all series of one station in one table share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fieldcast_edge.core.calibration import CalibrationPoints
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements.samples import infer_step_seconds
from fieldcast_train.files.parsing.arrays import IndexArray
from fieldcast_train.files.parsing.column_roles import SeriesColumn, match_columns
from fieldcast_train.options import ReadOptions


@dataclass(frozen=True, kw_only=True)
class ReadContext:
    """The table-level facts that classification and unit conversion use.

    Attributes:
        local_times: One per row of the table.
        line_numbers: One per row of the table.
        is_daily: The timestamps are dates without a time of day.
        latitude: NaN if unknown.
        legend: Column header -> its description in the file.
        is_hourly_table: The file is fieldcast's own hourly table.
        moisture_unit: "index" or "kPa", if the `moisture_unit` column has that for the station.
        applied_options: Collects each option that matched a column, such as "--unit rain".
    """

    location: str
    local_times: Doubles
    line_numbers: IndexArray
    is_daily: bool
    latitude: float
    legend: dict[str, str]
    is_hourly_table: bool
    moisture_unit: str | None
    options: ReadOptions
    applied_options: set[str]
    _step_cache: dict[int, float] = field(default_factory=dict, init=False)
    _order_cache: dict[int, tuple[IndexArray, Doubles]] = field(default_factory=dict, init=False)

    def sort_by_time(self, column: SeriesColumn) -> tuple[IndexArray, Doubles]:
        """Return the indices that sort the rows of `column` by time, and the sorted times."""
        if (key := id(column.rows)) not in self._order_cache:
            times = self.local_times[column.rows]
            order = np.argsort(times, kind="stable")
            self._order_cache[key] = order, times[order]
        return self._order_cache[key]

    def get_step_seconds(self, column: SeriesColumn) -> float:
        """Return the median time between the rows of `column`."""
        key = id(column.rows)  # the columns of a wide table share one array of rows
        if key not in self._step_cache:
            self._step_cache[key] = infer_step_seconds(self.local_times[column.rows])
        return self._step_cache[key]

    def get_interval_seconds(self, column: SeriesColumn) -> float:
        """Return the duration that a row represents. A date covers one day, however sparse."""
        return SECONDS_PER_DAY if self.is_daily else self.get_step_seconds(column)

    def find_user_unit(self, column: SeriesColumn, quantity: Quantity) -> str | None:
        """Return the --unit for the header of `column`, or else for `quantity`."""
        return self._find_option("--unit", self.options.units, column, quantity)

    def find_calibration(
        self, column: SeriesColumn, quantity: Quantity
    ) -> CalibrationPoints | None:
        """Return the --calibration for the header of `column`, or else for `quantity`."""
        return self._find_option("--calibration", self.options.calibration, column, quantity)

    def _find_option[T](
        self, option: str, values: Mapping[str, T], column: SeriesColumn, quantity: Quantity
    ) -> T | None:
        selectors = [selector for selector in values if match_columns([column], selector)]
        if not selectors and quantity.key in values:
            selectors = [quantity.key]
        self.applied_options.update(f"{option} {selector}" for selector in selectors)
        return values[selectors[0]] if selectors else None
