"""Collect a zone's state from the daemon, and maintain its monitor and its balance checkpoint."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from fieldcast_edge.config.zone_tables import create_schedule
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR, get_hour_number
from fieldcast_edge.services.advice.confirmation import is_reading_confirmed
from fieldcast_edge.services.advice.drying import compute_max_daily_drying
from fieldcast_edge.services.advice.field_capacity import suggest_field_capacity
from fieldcast_edge.services.advice.ledger_store import LedgerStore
from fieldcast_edge.services.advice.monitor import (
    ZONE_MONITORS,
    ZoneMonitor,
    has_infiltrated,
    list_exhausted_stations,
    list_unresponsive_stations,
    update_monitor,
)
from fieldcast_edge.services.advice.payload import ProbeView
from fieldcast_edge.services.advice.probes import (
    ValidProbe,
    assess_probe,
    compute_available_water,
    compute_layer_thicknesses,
    convert_for_display,
)
from fieldcast_edge.services.advice.soil_water_model import (
    BALANCE_CHECKPOINTS,
    BalanceCheckpoint,
    run_soil_water_model,
)
from fieldcast_edge.services.advice.water_balance import (
    HORIZON_HOURS,
    WaterBalance,
    compute_water_balance,
)
from fieldcast_edge.services.advice.zone_state import RainOutlook, WeatherStatus, ZoneState
from fieldcast_edge.services.base import ServiceHost
from fieldcast_edge.services.weather.forecast import find_weather_forecast
from fieldcast_edge.services.weather.rain import get_rain_quantiles
from fieldcast_edge.storage.records import RecordTable

T = TypeVar("T")

UNRESPONSIVE_FAULT = "it did not respond to the advised water"

_DEFAULT_CROP_COEFFICIENT = 1.0  # for a zone whose probes have failed
_CAPACITY_INTERVAL_HOURS = 6
_NO_RAIN = RainOutlook(reliable_mm=np.zeros(HORIZON_HOURS), expected_mm=np.zeros(HORIZON_HOURS))


class ZoneAssessor:
    """Builds `ZoneState`s. Stored state changes only while the gateway has no system fault."""

    def __init__(
        self, host: ServiceHost, ledgers: LedgerStore, count_zero_flows: Callable[[str], int]
    ) -> None:
        config = host.config
        self._host, self._ledgers, self._count_zero_flows = host, ledgers, count_zero_flows
        self._schedules = {
            name: create_schedule(config, zone) for name, zone in config.zones.items()
        }
        self._zones_with_valve = {
            zone for device in config.devices.values() for zone in device.zones_by_valve.values()
        }
        # The database may be salvaged while the daemon runs, so monitors are kept in memory too.
        self._monitors: dict[str, ZoneMonitor] = {}
        self._rain_outlooks: dict[str, tuple[tuple[int, int], RainOutlook | None]] = {}
        # By station: the hour number of the estimate, and the estimate.
        self._suggested_capacities: dict[str, tuple[int, float | None]] = {}

    def assess_zone(self, name: str, now: float) -> ZoneState:
        """Return the zone's state at the Unix time `now`."""
        host, schedule = self._host, self._schedules[name]
        system_faults = tuple(host.get_system_faults())
        zone = host.config.zones[name]
        season_day = zone.get_season_day(datetime.fromtimestamp(now, schedule.timezone).date())
        if (crop := zone.crop_parameters) and zone.max_root_depth_cm:
            depth_cm = crop.get_root_depth_cm(season_day, zone.max_root_depth_cm)
            zone = replace(zone, root_depth_cm=depth_cm)
        rain = self._get_rain_outlook(zone, now)
        views, probes, is_frozen = self._assess_probes(zone, now, has_rain_forecast=bool(rain))
        state = ZoneState(
            zone=zone,
            ledger=self._ledgers.get(name),
            monitor=self._get_monitor(name),
            now=now,
            schedule=schedule,
            system_faults=system_faults,
            probe_views=views,
            probes=probes,
            balance=None,
            weather=None,
            rain=rain or _NO_RAIN,
            is_frozen=is_frozen,
            is_growing=crop is None or crop.is_growing(season_day),
            is_open_loop=host.open_loop,
            has_valve=name in self._zones_with_valve,
            zero_flow_count=self._count_zero_flows(name),
        )
        if not zone.missing_keys:
            # Frozen ground absorbs no water, so a deeper probe is no substitute for a frozen one.
            if probes and not is_frozen:
                state = self._add_measured_balance(state)
            if not zone.probes or zone.on_probe_failure == "water_balance":
                coefficient = crop.get_coefficient(season_day) if crop else zone.crop_coefficient
                state = self._add_modelled_balance(state, coefficient or _DEFAULT_CROP_COEFFICIENT)
        # The modelled balance must count a run before it is pruned.
        if not system_faults and (pruned := state.ledger.prune_runs(now)) != state.ledger:
            self._ledgers.put(pruned)
            state = replace(state, ledger=pruned)
        return state

    def find_unconfirmed_station(self, state: ZoneState) -> str | None:
        """Return a probe whose latest reading is too dry to be trusted without another."""
        for probe in state.probes:
            max_drying = compute_max_daily_drying(state.zone, probe, state.monitor.max_daily_mm)
            if not is_reading_confirmed(self._host, probe, max_drying):
                return probe.station
        return None

    def is_meter_trusted(self, name: str, station: str) -> bool:
        """Return whether the station's irrigation readings count for the zone."""
        return station not in self._get_monitor(name).get_untrusted_stations(Quantity.IRRIGATION)

    def clear_faults(self, name: str, now: float) -> None:
        """Clear the zone's latched faults, as a technician has inspected it."""
        zone, monitor = self._host.config.zones[name], self._get_monitor(name)
        zone = replace(zone, root_depth_cm=zone.max_root_depth_cm)
        _, probes, _ = self._assess_probes(zone, now, has_rain_forecast=True)
        # A budget that is only partly used is no fault, and ending a pause must not renew it.
        exhausted = list(monitor.responses)
        if probes and not zone.crop:
            exhausted = list_exhausted_stations(monitor, zone, probes, self._ledgers.get(name))
        self._put_monitor(name, monitor.clear_faults(now, exhausted))

    def _assess_probes(
        self, zone: ZoneConfig, now: float, has_rain_forecast: bool
    ) -> tuple[tuple[ProbeView, ...], tuple[ValidProbe, ...], bool]:
        """Return each probe's view, the valid probes among the roots, and whether any is frozen."""
        host, views, probes, is_frozen = self._host, [], [], False
        thicknesses = compute_layer_thicknesses(zone.probes, zone.root_depth_cm or 0.0)
        for config, thickness in zip(zone.probes, thicknesses, strict=True):
            history = self._get_history(config.station)
            forecast = host.get_forecast(config.station, MOISTURE.name, "unwatered")
            if forecast and not has_rain_forecast:
                forecast = self._exclude_rain(forecast)
            view, probe = assess_probe(zone, config, history, forecast)
            if history and (capacity := self._get_suggested_capacity(history, now)) is not None:
                suggestion = round(convert_for_display(capacity, view.unit), 3)
                view = replace(view, suggested_field_capacity=suggestion)
            views.append(view)
            if probe and thickness:
                probes.append(probe)
            is_frozen |= forecast is not None and forecast.status == "frozen"
        return tuple(views), tuple(probes), is_frozen

    def _add_measured_balance(self, state: ZoneState) -> ZoneState:
        zone, ledger, monitor, probes = state.zone, state.ledger, state.monitor, state.probes
        if not state.system_faults:
            self._put_monitor(
                ledger.zone,
                monitor := update_monitor(
                    monitor, zone, probes, ledger, state.now, state.has_valve
                ),
            )
            for station in monitor.get_untrusted_stations(Quantity.IRRIGATION):
                ledger = ledger.remove_source(station)
            if ledger != state.ledger:
                self._ledgers.put(ledger)
        views = state.probe_views
        stations = list_unresponsive_stations(monitor, zone, probes, ledger)
        if zone.on_probe_failure == "water_balance":
            # Implausible drying shows that the fault is the probe's, and not the valve's.
            exhausted = list_exhausted_stations(monitor, zone, probes, ledger)
            stations += [
                each.station
                for each in monitor.discrepancies
                if each.code == "probe_drying_too_fast" and each.station in exhausted
            ]
        if stations and not state.is_open_loop:
            probes = tuple(probe for probe in probes if probe.station not in stations)
            views = tuple(
                replace(view, fault=UNRESPONSIVE_FAULT) if view.station in stations else view
                for view in views
            )
        untrusted_gauges = monitor.get_untrusted_stations(Quantity.RAIN)
        balance = None
        if probes:
            balance = compute_water_balance(zone, probes, ledger, state.now, untrusted_gauges)
        return replace(
            state, ledger=ledger, monitor=monitor, probes=probes, probe_views=views, balance=balance
        )

    def _add_modelled_balance(self, state: ZoneState, crop_coefficient: float) -> ZoneState:
        """Advance the modelled balance, and use it unless the probes give a measured one."""
        zone, name, now = state.zone, state.ledger.zone, state.now
        checkpoint = stored = self._read_record(BALANCE_CHECKPOINTS, name)
        refill_at_mm = compute_available_water(zone)
        if state.balance is not None:
            checkpoint = self._anchor_checkpoint(state, state.balance, checkpoint)
        elif checkpoint is None and not zone.probes and refill_at_mm:
            initial_mm = zone.initial_depletion_mm
            checkpoint = BalanceCheckpoint(
                hour=get_hour_number(now) - 1,
                depletion_mm=refill_at_mm if initial_mm is None else initial_mm,
            )
        if checkpoint is None or not refill_at_mm:
            return state
        checkpoint = replace(checkpoint, hour=min(checkpoint.hour, get_hour_number(now)))

        station = self._get_weather_station(zone)
        if (weather := self._get_history(station)) is None:
            if state.balance or state.is_frozen:
                return state
            return replace(state, weather=WeatherStatus(station=station, is_fresh=False))
        result = run_soil_water_model(
            zone=zone,
            crop_coefficient=crop_coefficient,
            refill_at_mm=refill_at_mm,
            checkpoint=checkpoint,
            weather=weather,
            ledger=state.ledger,
            expects_reports=state.expects_reports,
            expected_rain=np.diff(state.rain.expected_mm, prepend=0.0),
            now=now,
        )
        if not state.system_faults and result.checkpoint != stored:
            BALANCE_CHECKPOINTS.put(self._host.records, name, result.checkpoint)
        if state.balance or state.is_frozen:
            return state
        hour, stale_hours = get_hour_number(now), self._host.config.gateway.stale_after_hours
        temperatures = weather.get_range(hour - 3 * HOURS_PER_DAY, hour + 1)[
            Quantity.AIR_TEMPERATURE
        ]
        columns = np.flatnonzero(np.isfinite(temperatures))
        is_fresh = result.has_et and len(columns) > 0
        if is_fresh:
            latest_hour = hour + 1 - len(temperatures) + int(columns[-1])
            is_fresh = now <= (latest_hour + stale_hours) * SECONDS_PER_HOUR
        status = WeatherStatus(
            station=station,
            is_fresh=is_fresh,
            is_frozen=is_fresh and bool(temperatures[columns[-HOURS_PER_DAY:]].mean() < 0),
            has_rain=result.has_rain or zone.covered,
            is_gauge_stuck=result.is_gauge_stuck,
            dry_hours=result.dry_hours,
        )
        is_usable = status.is_fresh and not status.is_frozen
        return replace(state, weather=status, balance=result.balance if is_usable else None)

    def _anchor_checkpoint(
        self, state: ZoneState, measured: WaterBalance, checkpoint: BalanceCheckpoint | None
    ) -> BalanceCheckpoint | None:
        """Reset the modelled balance to the probes, when their reading is known to be good.

        A reading that has not changed may be stuck, and one soon after a run is incomplete.
        """
        hour, measured_mm = get_hour_number(state.now), round(measured.measured_mm, 2)
        if checkpoint is not None and (
            checkpoint.hour == hour
            or checkpoint.measured_mm == measured_mm
            or state.monitor.discrepancies
            or not has_infiltrated(state.ledger, state.now)
        ):
            return checkpoint
        if self.find_unconfirmed_station(state):
            return checkpoint
        return BalanceCheckpoint(
            hour=hour, depletion_mm=measured.depletion_mm, measured_mm=measured_mm
        )

    def _get_history(self, station: str) -> Hourly | None:
        """Return the history without a tilted sensor's irradiance, which would distort ET0."""
        history, stations = self._host.get_history(station), self._host.config.stations
        if history is None or (settings := stations.get(station)) is None:
            return history
        source = stations.get(settings.weather_from or "")
        if not (settings.sensor_tilt or (source and source.sensor_tilt)):
            return history
        values = history.values.copy()
        values[Quantity.IRRADIANCE] = np.nan
        return replace(history, values=values)

    def _get_weather_station(self, zone: ZoneConfig) -> str:
        stations = self._host.config.stations
        sources = [zone.weather_from]
        sources += [stations[p.station].weather_from for p in zone.probes if p.station in stations]
        return next(filter(None, sources), None) or zone.probes[0].station

    def _get_rain_outlook(self, zone: ZoneConfig, now: float) -> RainOutlook | None:
        """Return None without a weather forecast, or if rain cannot reach the whole zone."""
        config = self._host.config
        names: Sequence[str] = [probe.station for probe in zone.probes] or [zone.weather_from or ""]
        if zone.covered or any(n in config.stations and config.stations[n].covered for n in names):
            return None
        return next(filter(None, (self._get_station_rain(name, now) for name in names)), None)

    def _get_station_rain(self, station: str, now: float) -> RainOutlook | None:
        """Return the station's calibrated rain, which is cached for each hour and forecast."""
        config, records = self._host.config, self._host.records
        if (weather := find_weather_forecast(config, records, station, now)) is None:
            return None
        key = get_hour_number(now), weather.digest
        if (cached := self._rain_outlooks.get(station)) is None or cached[0] != key:
            outlook = None
            quantiles = get_rain_quantiles(config, records, station, now, HORIZON_HOURS)
            if quantiles is not None:
                outlook = RainOutlook(
                    reliable_mm=quantiles[:2].mean(axis=0), expected_mm=quantiles[1].copy()
                )
            cached = self._rain_outlooks[station] = key, outlook
        return cached[1]

    def _exclude_rain(self, forecast: Forecast) -> Forecast:
        """Lower the bands to the scenario without rain.

        Without a weather forecast, the published bands include the probability of rain. Advice
        must not rely on rain that has not been forecast.
        """
        no_rain = np.zeros(forecast.bands.shape[1], np.float32)
        dry_bands = self._host.predict_rain_scenario(forecast.station, no_rain)
        if dry_bands is None:
            return forecast
        return replace(forecast, bands=np.fmin(forecast.bands, dry_bands))

    def _get_suggested_capacity(self, history: Hourly, now: float) -> float | None:
        hour, capacity = self._suggested_capacities.get(history.station, (0, None))
        if abs(get_hour_number(now) - hour) >= _CAPACITY_INTERVAL_HOURS:
            capacity = suggest_field_capacity(history)
            self._suggested_capacities[history.station] = get_hour_number(now), capacity
        return capacity

    def _get_monitor(self, name: str) -> ZoneMonitor:
        if name not in self._monitors and (stored := self._read_record(ZONE_MONITORS, name)):
            self._monitors[name] = stored
        return self._monitors.get(name) or ZoneMonitor()

    def _put_monitor(self, name: str, monitor: ZoneMonitor) -> None:
        if monitor != self._monitors.get(name):
            self._monitors[name] = monitor
            ZONE_MONITORS.put(self._host.records, name, monitor)

    def _read_record(self, table: RecordTable[T], name: str) -> T | None:
        """Return the zone's record, or None if it is absent or undecodable."""
        with suppress(ValueError):
            return table.get(self._host.records, name)
        return None
