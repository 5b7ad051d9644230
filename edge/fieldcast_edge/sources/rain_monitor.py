"""The rain reconcilers of all stations, and the probe readings that they use as evidence."""

from collections.abc import Iterable, Iterator, Sequence

from fieldcast_edge.config.devices import DeviceConfig
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.quantities import INDEX_PER_VOLUME, QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.retention import tension_to_index
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.core.util.payloads import parse_number
from fieldcast_edge.sources.parse_result import UNMAPPED, Sample
from fieldcast_edge.sources.rain_reconciler import RainReconciler, RainValue
from fieldcast_edge.sources.values import SelectedField

RAIN_QUANTITIES = (Quantity.RAIN_COUNTER, Quantity.RAIN, Quantity.RAIN_RATE)
_MAX_STATIONS = 10_000


class RainMonitor:
    """Adds rain corrections to readings, and collects the disagreements.

    Attributes:
        gauge_stations: For each probe's station, the other station that measures its rain.
    """

    def __init__(self, config: Config) -> None:
        self.gauge_stations = {
            station: device.station or name
            for name, device in config.devices.items()
            for station in device.channels.values()
        }
        self._covered_stations: set[str] = set()
        for name, settings in config.stations.items():
            if settings.weather_from:
                self.gauge_stations[name] = settings.weather_from
            if settings.covered:
                self._covered_stations.add(name)
        self._reconcilers: dict[tuple[str, str | None], RainReconciler] = {}
        self._probe_levels: dict[str, dict[str, float]] = {}

    def inherit_state(self, previous: "RainMonitor") -> None:
        """Continue the rain events of the previous configuration."""
        self._reconcilers = previous._reconcilers

    def _observe_probe(self, reading: Reading) -> None:
        """Record the soil moisture in `reading`, if it has any."""
        station, values = reading.station, reading.values
        if station in self._covered_stations:
            return
        if Quantity.SOIL_MOISTURE in values:
            level = values[Quantity.SOIL_MOISTURE] * INDEX_PER_VOLUME
        elif Quantity.SOIL_MOISTURE_INDEX in values:
            level = values[Quantity.SOIL_MOISTURE_INDEX] / 100
        elif Quantity.SOIL_TENSION in values:
            level = tension_to_index(values[Quantity.SOIL_TENSION])
        else:
            return
        gauge_station = self.gauge_stations.get(station, station)
        self._probe_levels.setdefault(gauge_station, {})[station] = level

    def _reconcile_rain(
        self,
        station: str,
        time: float,
        rain_values: Iterable[RainValue],
        preferred_path: str | None,
        explicit_gauge: str | None = None,
    ) -> float:
        """Return the result of the station's `RainReconciler.update`."""
        reconciler = self._reconcilers.get((station, explicit_gauge))
        if reconciler is None:
            if len(self._reconcilers) >= _MAX_STATIONS:
                return 0.0
            reconciler = RainReconciler(station, explicit_gauge)
            # A changed `gauge` key discards the disagreement that it resolves.
            for gauge in (None, "bucket", "piezo"):
                self._reconcilers.pop((station, gauge), None)
            self._reconcilers[station, explicit_gauge] = reconciler
        probe_levels = self._probe_levels.get(station, {})
        return reconciler.update(time, rain_values, preferred_path, probe_levels)

    def check_sample(
        self,
        station: str,
        device: DeviceConfig,
        sample: Sample,
        time: float,
        stored_values: Sequence[tuple[SelectedField, float]],
        readings: Sequence[Reading],
    ) -> None:
        """Observe a device's sample, and add a correction to its reading if one is due.

        Args:
            station: The device's own station.
            stored_values: The sample's valid fields, from which `readings` were built.
        """
        for reading in readings:
            self._observe_probe(reading)
        rain_values = [
            RainValue(
                field.path, field.quantity, value, sample.specs.get(field.path, UNMAPPED).gauge
            )
            for field, value in stored_values
            if field.quantity in RAIN_QUANTITIES and field.station == station
        ]
        if len(rain_values) < 2 and not sample.redundant_rain_specs and not sample.is_scalar:
            return
        preferred_path = next(
            (value.path for value in rain_values if value.quantity is Quantity.RAIN_COUNTER), None
        )
        # A mapped rain field is the user's choice, and may have its own unit or calibration.
        if not any(QUANTITY_BY_KEY[field.quantity] in RAIN_QUANTITIES for field in device.fields):
            rain_values += _iter_redundant_values(sample)
        if not rain_values:
            return
        if correction_mm := self._reconcile_rain(
            station, time, rain_values, preferred_path, device.gauge
        ):
            for reading in readings:
                if reading.station == station:
                    reading.values[Quantity.RAIN_CORRECTION] = correction_mm

    def check_native_reading(self, reading: Reading) -> None:
        """Observe a native reading, and add a correction to its values if one is due."""
        values = reading.values
        rain_values = [
            RainValue(quantity.key, quantity, values[quantity])
            for quantity in RAIN_QUANTITIES
            if quantity in values
        ]
        is_redundant = len(rain_values) > 1 and Quantity.RAIN_COUNTER in values
        if is_redundant or reading.station in self.gauge_stations:
            self._observe_probe(reading)
        if is_redundant and (
            correction_mm := self._reconcile_rain(
                reading.station, reading.time, rain_values, Quantity.RAIN_COUNTER.key
            )
        ):
            values[Quantity.RAIN_CORRECTION] = correction_mm

    def get_problems(self, now: float) -> list[Problem]:
        """Return the current disagreements."""
        problems = (reconciler.get_problem(now) for reconciler in self._reconcilers.values())
        return [problem for problem in problems if problem]


def _iter_redundant_values(sample: Sample) -> Iterator[RainValue]:
    for path, spec in sample.redundant_rain_specs.items():
        value = parse_number(sample.fields[path])
        if spec.quantity is not None and value is not None and 0 <= value < 1e7:
            factor, _ = get_conversion(spec.quantity, spec.unit)
            yield RainValue(path, spec.quantity, value * factor, spec.gauge)
