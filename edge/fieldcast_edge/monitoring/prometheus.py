"""The gateway's state as Prometheus metrics. A scrape runs no model while the daemon is running."""

from collections import Counter
from datetime import datetime
from math import isfinite

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from fieldcast_edge import __version__
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.monitoring import display_units, zone_data
from fieldcast_edge.monitoring.charts import compute_hour_range
from fieldcast_edge.monitoring.overview import collect_problems
from fieldcast_edge.monitoring.state_reader import StateReader
from fieldcast_edge.services.advice import repository

# Names omit the prefix "fieldcast_". Those that end in "_total" are counters.
METRIC_DESCRIPTIONS = {
    "build_info": "Always 1. The labels give the gateway's name and the server's version.",
    "state_readable": "1 if the state directory can be read.",
    "daemon_up": "1 if the daemon is running.",
    "messages_total": "Messages received since the daemon started.",
    "dropped_readings_total": "Readings that could not be written since the daemon started.",
    "problems": "Number of current problems, by severity.",
    "problem": "1 for each current problem.",
    "zone_action": "1 for the zone's current action, and 0 for the other two.",
    "zone_depletion_mm": "Root zone depletion.",
    "zone_refill_depletion_mm": "Root zone depletion at the refill point.",
    "zone_time_to_refill_seconds": "Expected time until the zone reaches its refill point.",
    "zone_advised_run_seconds": "Duration of the run that is being advised, or 0.",
    "zone_paused": "1 if the zone is paused.",
    "zone_advised_runs_total": "Runs advised.",
    "zone_irrigation_last_day_mm": "Irrigation in the last 24 hours.",
    "station_last_reading_timestamp_seconds": "Unix time of the station's newest reading.",
    "station_soil_moisture_ratio": "Volumetric water content.",
    "station_soil_moisture_index_ratio": "Reading of an index probe, from 0 to 1.",
    "station_soil_tension_kpa": "Soil water tension.",
    "station_soil_temperature_celsius": "Soil temperature.",
    "station_air_temperature_celsius": "Air temperature.",
    "station_relative_humidity_percent": "Relative humidity.",
    "station_irradiance_watts_per_m2": "Irradiance.",
    "station_rain_last_day_mm": "Rain in the last 24 hours.",
    "station_battery_volts": "Battery voltage.",
    "station_battery_percent": "Battery charge.",
    "station_rejected_total": "Rejected messages and values, by cause.",
    "station_forecast_loss_ratio": "Live pinball loss divided by that of persistence.",
    "station_forecast_coverage_ratio": "Fraction of observations within the p10 to p90 band.",
}
_READING_METRICS = {
    Quantity.SOIL_TEMPERATURE: "station_soil_temperature_celsius",
    Quantity.AIR_TEMPERATURE: "station_air_temperature_celsius",
    Quantity.RELATIVE_HUMIDITY: "station_relative_humidity_percent",
    Quantity.IRRADIANCE: "station_irradiance_watts_per_m2",
}


class MetricSnapshot:
    """The metrics at one time. It implements the collector interface of prometheus_client."""

    def __init__(self, reader: StateReader, now: float) -> None:
        self._families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {}
        self._now = now
        self._add_sample(
            "build_info", 1, gateway=reader.get_config().gateway.name, version=__version__
        )
        try:
            with reader.open_state() as state:
                self._add_gateway(state)
                self._add_zones(state)
                for name in state.list_stations():
                    self._add_station(state, name)
        except FieldcastError:
            self._families.pop("daemon_up", None)
            self._add_sample("daemon_up", 0)
            self._add_sample("state_readable", 0)
        else:
            self._add_sample("state_readable", 1)

    def collect(self) -> list[Metric]:
        """Return the metric families that have samples."""
        return list(self._families.values())

    def _add_sample(self, name: str, value: float | None, **labels: str) -> None:
        """Add a sample, unless `value` is unknown."""
        if value is None or not isfinite(value):
            return
        if name not in self._families:
            family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            description = METRIC_DESCRIPTIONS[name]
            self._families[name] = family_type(
                f"fieldcast_{name}", description, labels=list(labels)
            )
        self._families[name].add_metric(list(labels.values()), value)

    def _add_gateway(self, state: GatewayState) -> None:
        self._add_sample("daemon_up", state.daemon_running)
        if health := state.health.get_last_health():
            self._add_sample("messages_total", health.messages)
            self._add_sample("dropped_readings_total", health.dropped_readings)
        problems = collect_problems(state, self._now)
        counts = Counter(problem.severity for problem in problems)
        self._add_sample("problems", counts["error"], severity="error")
        self._add_sample("problems", counts["warning"], severity="warning")
        for problem in problems:
            self._add_sample(
                "problem",
                1,
                code=problem.code,
                severity=problem.severity,
                subject_type=problem.subject_type,
                subject=problem.subject,
                zone=problem.subject if problem.subject_type == "zone" else "",
                station=problem.subject if problem.subject_type == "station" else "",
            )

    def _add_zones(self, state: GatewayState) -> None:
        irrigation_mm = dict.fromkeys(state.config.zones, 0.0)
        for run in zone_data.iter_runs(state, self._now - SECONDS_PER_DAY, self._now + 1):
            irrigation_mm[run.zone] += run.mm
        for name, zone in state.config.zones.items():
            advice = repository.read_current_advice(state.records, name, self._now)
            for action in ("water", "wait", "unknown"):
                is_current = action == (advice.action if advice else "unknown")
                self._add_sample("zone_action", is_current, zone=name, action=action)
            ledger = repository.read_ledger(state.records, name)
            is_paused = zone.paused or (ledger is not None and ledger.paused_until > self._now)
            self._add_sample("zone_paused", is_paused, zone=name)
            self._add_sample(
                "zone_advised_runs_total", ledger.advised_run_count if ledger else 0, zone=name
            )
            self._add_sample("zone_irrigation_last_day_mm", irrigation_mm[name], zone=name)
            if advice is None:
                continue
            self._add_sample("zone_depletion_mm", advice.depletion_mm, zone=name)
            self._add_sample("zone_refill_depletion_mm", advice.refill_at_mm, zone=name)
            self._add_sample("zone_advised_run_seconds", advice.seconds, zone=name)
            if advice.hours_to_refill is not None:
                age_seconds = self._now - datetime.fromisoformat(advice.issued).timestamp()
                seconds = max(advice.hours_to_refill * SECONDS_PER_HOUR - age_seconds, 0)
                self._add_sample("zone_time_to_refill_seconds", seconds, zone=name)

    def _add_station(self, state: GatewayState, name: str) -> None:
        station, hours = state.get_station(name), compute_hour_range(self._now, HOURS_PER_DAY)
        reading_time = station.metadata.last_reading_time
        self._add_sample("station_last_reading_timestamp_seconds", reading_time, station=name)
        history = state.view.get_hourly(station, hours.start, hours.stop)
        # A stale value is omitted, so that a graph shows a gap instead of a flat line.
        recent = history.values[:, -int(state.config.gateway.stale_after_hours) - 1 :]
        latest = [next((v for v in reversed(row) if v == v), np.nan) for row in recent.tolist()]
        for quantity, metric in _READING_METRICS.items():
            self._add_sample(metric, round(latest[quantity], 2), station=name)
        moisture = latest[Quantity.SOIL_MOISTURE]
        if history.is_tension:
            tension = float(display_units.TENSION.convert_values(moisture))
            self._add_sample("station_soil_tension_kpa", round(tension, 1), station=name)
        else:
            kind = "moisture_index" if history.is_index else "moisture"
            self._add_sample(f"station_soil_{kind}_ratio", round(moisture, 4), station=name)
        if np.isfinite(rain := history.values[Quantity.RAIN]).any():
            self._add_sample(
                "station_rain_last_day_mm", round(float(np.nansum(rain)), 2), station=name
            )

        health = state.health.get_station_health(name, self._now, forecasts=())
        self._add_sample("station_battery_volts", health.battery_volts, station=name)
        self._add_sample("station_battery_percent", health.battery_percent, station=name)
        for cause, count in health.rejected.items():
            self._add_sample("station_rejected_total", count, station=name, cause=cause)
        for task in FORECAST_TASKS:
            if skill := state.engine.get_skill(name, task):
                self._add_sample(
                    "station_forecast_loss_ratio", skill.ratio, station=name, task=task
                )
                self._add_sample(
                    "station_forecast_coverage_ratio", skill.coverage, station=name, task=task
                )
