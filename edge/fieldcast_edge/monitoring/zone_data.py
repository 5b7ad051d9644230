"""Queries for a zone's stored runs, weather and depletion."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
from msgspec import Struct

from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.services.advice.probes import (
    compute_layer_thicknesses,
    get_probe_unit,
    get_soil_layer,
)
from fieldcast_edge.services.advice.repository import ADVICE_LOG
from fieldcast_edge.services.zone_history import read_depletion_history

_LOG_CHUNK_SECONDS = 3 * SECONDS_PER_DAY  # limits the number of log entries in memory
_RECORD_LOOKBACK_HOURS = 90 * 24  # the longest fault that is told apart from imported history


class AppliedRun(Struct, frozen=True, kw_only=True):
    """The water of one irrigation run.

    Attributes:
        time: Unix time at which it was advised or, if it was not advised, started.
        mm: Depth on the wetted soil.
        litres: None if the zone has neither a meter nor `area_m2`.
        is_confirmed: False if no valve, meter or person reported it. It then has the advised size.
    """

    zone: str
    time: float
    seconds: float
    mm: float
    litres: float | None
    is_confirmed: bool
    outcome: str


def iter_runs(
    state: GatewayState, start_time: float, end_time: float, zone_name: str | None = None
) -> Iterator[AppliedRun]:
    """Yield the runs of one or all configured zones in [start_time, end_time), oldest first."""
    while start_time < end_time:
        chunk_end_time = min(start_time + _LOG_CHUNK_SECONDS, end_time)
        for _, entry in ADVICE_LOG.items(
            state.records,
            f"{start_time:015.3f}",
            f"{chunk_end_time:015.3f}",
            key_contains="" if zone_name is None else f" {zone_name}-",
        ):
            zone = state.config.zones.get(entry.zone)
            if zone is None or not entry.outcome or zone_name not in (None, entry.zone):
                continue
            seconds = entry.seconds if entry.ran_seconds is None else entry.ran_seconds
            yield AppliedRun(
                zone=entry.zone,
                time=datetime.fromisoformat(entry.time).timestamp(),
                seconds=seconds,
                mm=entry.mm if entry.ran_mm is None else entry.ran_mm,
                litres=zone.seconds_to_litres(seconds)
                if entry.ran_litres is None
                else entry.ran_litres,
                is_confirmed=(entry.ran_seconds, entry.ran_litres) != (None, None),
                outcome=entry.outcome,
            )
        start_time = chunk_end_time


def list_zone_stations(zone: ZoneConfig) -> list[str]:
    """Return the stations of a zone's probes, followed by its `weather_from`."""
    stations = [probe.station for probe in zone.probes]
    return [*stations, zone.weather_from] if zone.weather_from else stations


def read_history(state: GatewayState, station: str, start: int, end: int) -> Hourly | None:
    """Return a station's hours [start, end), or None if it has never sent a reading."""
    history = state.view.find_station(station)
    return None if history is None else state.view.get_hourly(history, start, end)


def read_zone_weather(state: GatewayState, zone: ZoneConfig, start: int, end: int) -> Hourly | None:
    """Return the history of the zone's first station, with its gaps filled from the others."""
    weather = None
    for station in list_zone_stations(zone):
        if (history := read_history(state, station, start, end)) is None:
            continue
        if weather is None:
            weather = history
        else:
            np.copyto(weather.values, history.values, where=np.isnan(weather.values))
        if np.isfinite(weather.values[[Quantity.RAIN, Quantity.AIR_TEMPERATURE], :-1]).all():
            break
    return weather


def read_zone_depletion(state: GatewayState, name: str, start: int, end: int) -> Floats:
    """Return the hourly depletion and refill depletion in mm, with shape (2, end - start).

    Hours before the gateway's first record, such as imported ones, are computed from the probes
    with the current thresholds. Later hours without a record stay NaN, because the gateway did not
    trust the probes or was not running.
    """
    values = read_depletion_history(state.records, name, start, end)
    is_recorded = np.isfinite(values[0])
    hour_count = int(is_recorded.argmax()) if is_recorded.any() else end - start
    if hour_count and not _has_earlier_record(state, name, start):
        zone = state.config.zones[name]
        values[:, :hour_count] = _compute_probe_depletion(state, zone, start, start + hour_count)
    return values


def _has_earlier_record(state: GatewayState, name: str, hour: int) -> bool:
    earlier = read_depletion_history(state.records, name, hour - _RECORD_LOOKBACK_HOURS, hour)
    return bool(np.isfinite(earlier).any())


def _compute_probe_depletion(state: GatewayState, zone: ZoneConfig, start: int, end: int) -> Floats:
    """Integrate the probes that have a value in each hour, scaled to the whole root zone."""
    totals, covered_mm = np.zeros((2, end - start)), np.zeros(end - start)
    thicknesses = compute_layer_thicknesses(zone.probes, zone.max_root_depth_cm or 0.0)
    for probe, thickness_mm in zip(zone.probes, thicknesses, strict=True):
        history = read_history(state, probe.station, start, end)
        if (
            history is None
            or (layer := get_soil_layer(zone, probe, get_probe_unit(history))) is None
        ):
            continue
        depletion = layer.compute_depletion(history.values[Quantity.SOIL_MOISTURE].astype(float))
        weights = thickness_mm * np.isfinite(depletion)
        totals[0] += weights * np.nan_to_num(depletion)
        totals[1] += weights * layer.readily_available_water
        covered_mm += weights
    scale = sum(thicknesses) / np.where(covered_mm > 0, covered_mm, np.nan)
    return np.asarray(np.maximum(totals * scale, 0), np.float32)
