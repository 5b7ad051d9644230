"""Selection of the charts that `fieldcast-edge status` shows."""

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring import charts, zone_data
from fieldcast_edge.monitoring.charts import Chart
from fieldcast_edge.monitoring.display_units import METRIC
from fieldcast_edge.monitoring.overview import Overview

CHART_HISTORY_HOURS = 120
MAX_UNZONED_CHARTS = 8

ChartsByZone = dict[str | None, list[Chart]]  # the key None holds the probes that are in no zone


def build_status_charts(
    state: GatewayState, overview: Overview, now: float, max_unzoned: int | None
) -> ChartsByZone:
    """Build the moisture charts of the zones, and of up to `max_unzoned` other probes."""
    hours = charts.compute_hour_range(now, CHART_HISTORY_HOURS)
    charts_by_zone: ChartsByZone = {None: []}
    for name in overview.zones:
        runs = list(zone_data.iter_runs(state, (hours.start - 1) * SECONDS_PER_HOUR, now, name))
        charts_by_zone[name] = charts.build_zone_charts(state, name, now, hours, runs, METRIC)
    zones = state.config.zones
    zoned_names = {probe.station for name in overview.zones for probe in zones[name].probes}
    probe_names = [name for name, health in overview.stations.items() if health.moisture]
    for name in [name for name in probe_names if name not in zoned_names][:max_unzoned]:
        history = state.view.get_hourly(state.get_station(name), hours.start, hours.stop)
        forecasts = state.engine.get_forecasts([name], now)
        if chart := charts.build_station_chart(history, Quantity.SOIL_MOISTURE, forecasts, METRIC):
            charts_by_zone[None].append(chart)
    return charts_by_zone
