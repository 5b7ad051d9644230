"""Holds a soil probe's `jumping` or `stuck` fault until the probe shows that it works."""

from collections.abc import Sequence
from contextlib import suppress

from fieldcast_edge.core.hourly import Windows
from fieldcast_edge.forecaster.sensor_faults import SensorFault, has_probe_recovered
from fieldcast_edge.storage.codecs import msgpack_codec
from fieldcast_edge.storage.records import RecordKind, RecordStore, RecordTable

SENSOR_FAULTS = RecordTable(RecordKind.SENSOR_FAULT, msgpack_codec(SensorFault))  # by station


class FaultLatch:
    """The persistent faults of all probes.

    Detection sees only recent history, so without a latch a fault would expire as it ages.
    """

    def __init__(self, records: RecordStore) -> None:
        self._records = records
        self._faults: dict[str, SensorFault] = {}
        for name in SENSOR_FAULTS.keys(records):
            with suppress(ValueError):  # an undecodable fault is detected again if it is recent
                if fault := SENSOR_FAULTS.get(records, name):
                    self._faults[name] = fault

    def update(
        self, names: Sequence[str], windows: Windows, detected: dict[int, SensorFault]
    ) -> dict[int, SensorFault]:
        """Return the `detected` moisture faults and the latched ones, by row of `windows`."""
        if not (self._faults or detected):
            return detected
        faults = dict(detected)
        for row, name in enumerate(names):
            fault, latched = detected.get(row), self._faults.get(name)
            if fault is not None:
                # A probe that is out of the soil may also become constant: keep the first cause.
                if fault.normal_level is not None and latched is None:
                    self._faults[name] = fault
                    SENSOR_FAULTS.put(self._records, name, fault)
            elif latched is not None:
                if has_probe_recovered(latched, windows, row):
                    self.clear(name)
                else:
                    faults[row] = latched
        return faults

    def clear(self, name: str) -> None:
        """Forget the station's fault. If its evidence is still recent, it is detected again."""
        if self._faults.pop(name, None) is not None:
            SENSOR_FAULTS.delete(self._records, name)
