"""The unit of each hour of a station's soil moisture, which changes if the probe is replaced."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import Literal

from msgspec import Struct


class MoistureUnit(IntEnum):
    """What an hourly soil moisture value measures. The numbers are stored."""

    VOLUMETRIC = 0
    INDEX = 1
    TENSION = 2  # converted to an index by `core.retention`

    @property
    def label(self) -> Literal["m3/m3", "index", "kPa"]:
        """The unit as messages name it."""
        return "kPa" if self.is_tension else "index" if self.is_index else "m3/m3"

    @property
    def is_index(self) -> bool:
        """The value of `Hourly.is_index` for this unit."""
        return self is not MoistureUnit.VOLUMETRIC

    @property
    def is_tension(self) -> bool:
        """The value of `Hourly.is_tension` for this unit."""
        return self is MoistureUnit.TENSION


_UNITS = tuple(MoistureUnit)


def get_moisture_unit(is_index: bool, is_tension: bool) -> MoistureUnit:
    """Return the unit for the flags of an `Hourly` or an `AggregationState`."""
    return _UNITS[is_index + is_tension]


class UnitTimeline(Struct, frozen=True, array_like=True, gc=False):
    """A moisture unit for every hour number. Stored by field order.

    Attributes:
        initial_unit: The unit before the first change.
        changes: The first hour and the unit of each later period, in ascending order.
    """

    initial_unit: MoistureUnit
    changes: tuple[tuple[int, MoistureUnit], ...] = ()

    def get_unit(self, hour: int) -> MoistureUnit:
        """Return the unit of `hour`."""
        for start_hour, unit in reversed(self.changes):
            if start_hour <= hour:
                return unit
        return self.initial_unit

    def iter_periods(
        self, start_hour: int, end_hour: int
    ) -> Iterator[tuple[int, int, MoistureUnit]]:
        """Split [start_hour, end_hour) into (start, end, unit) periods."""
        change_hours = [hour for hour, _ in self.changes if start_hour < hour < end_hour]
        for start, end in pairwise([start_hour, *change_hours, end_hour]):
            yield start, end, self.get_unit(start)

    def assign_unit(
        self, start_hour: int, end_hour: int | None, unit: MoistureUnit
    ) -> "UnitTimeline":
        """Return a timeline with `unit` in [start_hour, end_hour). None means no end."""
        changes = [change for change in self.changes if change[0] < start_hour]
        if self.get_unit(start_hour - 1) != unit:
            changes.append((start_hour, unit))
        if end_hour is not None:
            if (following_unit := self.get_unit(end_hour)) != unit:
                changes.append((end_hour, following_unit))
            changes += [change for change in self.changes if change[0] > end_hour]
        if not changes:
            return CONSTANT_TIMELINES[self.initial_unit]
        return UnitTimeline(self.initial_unit, tuple(changes))


# By unit. Stations share these, so that an unchanged unit takes no memory.
CONSTANT_TIMELINES = tuple(UnitTimeline(unit) for unit in MoistureUnit)
