"""Chart data for zones and stations, independent of the output format."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS, MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring import zone_data
from fieldcast_edge.monitoring.display_units import DisplayUnit, DisplayUnits, select_moisture_unit
from fieldcast_edge.monitoring.zone_data import AppliedRun
from fieldcast_edge.services.advice.probes import get_probe_unit, get_soil_layer

FIELD_CAPACITY, REFILL_POINT = "field capacity", "refill point"


class Series(Struct, frozen=True, kw_only=True):
    """One line of a chart. All values are in canonical units, with NaN for missing hours.

    Attributes:
        observed: Hourly values, starting at the chart's `start_hour`.
        thresholds: Horizontal lines by name, such as FIELD_CAPACITY.
    """

    label: str
    observed: Floats
    forecast: Forecast | None = None
    thresholds: dict[str, float] = {}


class Chart(Struct, frozen=True, kw_only=True):
    """Series that share a unit and a time axis.

    Attributes:
        start_hour: Hour number of the first observed value. The last is the current hour.
        water: Hourly mm for the same hours, under the keys "rain" and "irrigation".
        is_inverted: Larger displayed values are drawn lower, so that wetter is always higher.
        min_future_hours: Extends the time axis, to align it with that of a chart with a forecast.
    """

    title: str
    unit: DisplayUnit
    start_hour: int
    series: list[Series]
    water: dict[str, Floats] = {}
    is_inverted: bool = False
    min_future_hours: int = 0

    @property
    def current_hour(self) -> int:
        """The hour number of the last observed value."""
        return self.start_hour + len(self.series[0].observed) - 1

    @property
    def last_hour(self) -> int:
        """The hour number at which the time axis ends."""
        forecasts = [series.forecast for series in self.series if series.forecast]
        return max(
            [
                self.current_hour + self.min_future_hours,
                *(each.origin + each.bands.shape[1] for each in forecasts),
            ]
        )

    def compute_axis_range(self) -> tuple[float, float]:
        """Return the displayed values at the bottom and at the top of the value axis."""
        arrays = []
        for series in self.series:
            arrays += [series.observed, np.array(list(series.thresholds.values()), np.float32)]
            if series.forecast:
                arrays.append(series.forecast.bands.ravel())
        values = self.unit.convert_values(np.concatenate(arrays))
        values = values[np.isfinite(values)]
        minimum, maximum = (float(values.min()), float(values.max())) if len(values) else (0, 0)
        span = maximum - minimum
        margin = max(0.08 * span, (self.unit.min_span - span) / 2)
        lower = max(minimum - margin, 0) if minimum >= 0 else minimum - margin
        return (maximum + margin, lower) if self.is_inverted else (lower, maximum + margin)


def compute_hour_range(now: float, hour_count: int) -> range:
    """Return the hour numbers of the `hour_count` hours that end with the current one."""
    return range(get_hour_number(now) + 1 - hour_count, get_hour_number(now) + 1)


def build_zone_charts(
    state: GatewayState,
    name: str,
    now: float,
    hours: range,
    runs: Sequence[AppliedRun],
    units: DisplayUnits,
) -> list[Chart]:
    """Build one moisture chart per probe unit, with all depths that use that unit."""
    zone = state.config.zones[name]
    water = _sum_zone_water(state, name, hours, runs)
    series_by_unit: dict[DisplayUnit, list[Series]] = {}
    for probe in sorted(zone.probes, key=lambda probe: probe.depth_cm or 0):
        history = zone_data.read_history(state, probe.station, hours.start, hours.stop)
        forecast = state.engine.get_forecast(probe.station, MOISTURE.name, now)
        if history is None or forecast is None:
            continue
        layer = get_soil_layer(zone, probe, get_probe_unit(history))
        depth = f" ({units.length.format_value(probe.depth_cm)})" if probe.depth_cm else ""
        series = Series(
            label=probe.station + depth,
            observed=history.values[Quantity.SOIL_MOISTURE],
            forecast=forecast,
            thresholds={}
            if layer is None
            else {FIELD_CAPACITY: layer.field_capacity, REFILL_POINT: layer.refill_point},
        )
        series_by_unit.setdefault(select_moisture_unit(history), []).append(series)
    return [
        _create_moisture_chart(unit, hours.start, series, water)
        for unit, series in series_by_unit.items()
    ]


def build_depletion_chart(
    state: GatewayState, name: str, hours: range, runs: Sequence[AppliedRun], units: DisplayUnits
) -> Chart | None:
    """Build the chart of a zone's root zone depletion, or return None if it has no values."""
    depletion, refill_at = zone_data.read_zone_depletion(state, name, hours.start, hours.stop)
    refill_at = refill_at[np.isfinite(refill_at)]
    if not len(refill_at):
        return None
    thresholds = {FIELD_CAPACITY: 0.0, REFILL_POINT: float(refill_at[-1])}
    return Chart(
        title="Root zone depletion",
        unit=units.depth,
        start_hour=hours.start,
        series=[Series(label="depletion", observed=depletion, thresholds=thresholds)],
        water=_sum_zone_water(state, name, hours, runs),
        is_inverted=True,
        min_future_hours=MOISTURE.horizon if state.config.zones[name].probes else 0,
    )


def build_station_chart(
    history: Hourly, quantity: Quantity, forecasts: Sequence[Forecast], units: DisplayUnits
) -> Chart | None:
    """Build the chart of one quantity of a station, or return None if it has no values."""
    forecast = next((f for f in forecasts if FORECAST_TASKS[f.task].quantity == quantity), None)
    if forecast is None and np.isnan(history.values[quantity]).all():
        return None
    series = [Series(label=history.station, observed=history.values[quantity], forecast=forecast)]
    if quantity == Quantity.SOIL_MOISTURE:
        water = {
            source.key: history.values[source] for source in (Quantity.RAIN, Quantity.IRRIGATION)
        }
        return _create_moisture_chart(select_moisture_unit(history), history.start, series, water)
    return Chart(
        title=format_quantity(quantity),
        unit=units.get_unit(quantity),
        start_hour=history.start,
        series=series,
    )


def format_quantity(quantity: Quantity) -> str:
    """Return a quantity's name as a heading, such as "Air temperature"."""
    return quantity.key.replace("_", " ").capitalize()


def _create_moisture_chart(
    unit: DisplayUnit, start_hour: int, series: list[Series], water: dict[str, Floats]
) -> Chart:
    return Chart(
        title="Soil water tension" if unit.is_tension else "Soil moisture",
        unit=unit,
        start_hour=start_hour,
        series=series,
        water=water,
        is_inverted=unit.is_tension,
    )


def _sum_zone_water(
    state: GatewayState, name: str, hours: range, runs: Sequence[AppliedRun]
) -> dict[str, Floats]:
    """Return hourly rain and irrigation. Without runs, as after an import, use the probes'."""
    rain, irrigation = np.zeros((2, len(hours)), np.float32)
    zone = state.config.zones[name]
    if weather := zone_data.read_zone_weather(state, zone, hours.start, hours.stop):
        rain = weather.values[Quantity.RAIN]
        if zone.probes and not runs:
            irrigation = weather.values[Quantity.IRRIGATION]
    for run in runs:
        index = int(run.time // SECONDS_PER_HOUR) + 1 - hours.start
        irrigation[min(max(index, 0), len(hours) - 1)] += run.mm
    return {"rain": rain, "irrigation": irrigation}
