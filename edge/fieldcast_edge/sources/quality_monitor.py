"""Applies the checks of core/quality.py to each station's readings as they are decoded."""

from msgspec.structs import replace

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quality import QualityFlag, ReadingChecker
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import DecodedMessage, Reading, Rejection
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.payloads import RejectionCause

# A checker takes about 500 bytes. Beyond this count, further stations get only the range check.
_MAX_CHECKED_STATIONS = 2000
# One rejected value is a glitch, and this many in a row are a failing sensor.
_MIN_FAILURE_COUNT = 3


class QualityMonitor:
    """Removes implausible values from readings, and reports the sensors that keep sending them."""

    def __init__(self) -> None:
        self._checkers: dict[str, ReadingChecker] = {}
        # By station and quantity: the consecutive rejections, and the latest one's flag and time.
        self._failures: dict[str, dict[Quantity, tuple[int, QualityFlag, float]]] = {}

    def check_message(self, decoded: DecodedMessage) -> DecodedMessage:
        """Return `decoded` with each implausible value replaced by a rejection."""
        rejections: tuple[Rejection, ...] = ()
        for reading in decoded.readings:
            station = reading.station
            if (checker := self._checkers.get(station)) is None:
                if len(self._checkers) >= _MAX_CHECKED_STATIONS:
                    continue
                checker = self._checkers[station] = ReadingChecker()
            flags = checker.check_reading(reading.time, reading.values)
            if flags or station in self._failures:
                rejections += self._reject_values(reading, flags)
        if not rejections:
            return decoded
        return replace(
            decoded,
            readings=tuple(reading for reading in decoded.readings if reading.values),
            rejections=decoded.rejections + rejections,
        )

    def get_problems(self, now: float) -> list[Problem]:
        """Return a problem for each sensor whose latest values were all rejected."""
        return [
            Problem(
                code=f"{quantity.key}_failing",
                severity="warning",
                subject_type="station",
                subject=station,
                message=f"{quantity.key} is rejected ({flag.description})",
                remedy="Check the sensor and its cable, or replace it.",
            )
            for station, failures in self._failures.items()
            for quantity, (count, flag, time) in failures.items()
            if count >= _MIN_FAILURE_COUNT and now - time < SECONDS_PER_DAY
        ]

    def _reject_values(
        self, reading: Reading, flags: dict[Quantity, QualityFlag]
    ) -> tuple[Rejection, ...]:
        """Delete the flagged values from `reading`, and update the station's failures."""
        failures = self._failures.setdefault(reading.station, {})
        for quantity in reading.values.keys() - flags.keys():
            failures.pop(quantity, None)
        rejections = []
        for quantity, flag in flags.items():
            count = failures[quantity][0] if quantity in failures else 0
            failures[quantity] = (count + 1, flag, reading.time)
            value = reading.values.pop(quantity)
            detail = f"{quantity.key} is {value:g} {quantity.unit}, {flag.description}"
            rejections.append(Rejection(RejectionCause.SENSOR_FAULT.value, detail, reading.station))
        if not failures:
            del self._failures[reading.station]
        return tuple(rejections)
