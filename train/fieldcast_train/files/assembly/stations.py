"""Assembly of loggers' series into stations: one per soil probe, with the weather near it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import cos, hypot, isnan, radians
from typing import NamedTuple

import numpy as np

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.assembly.aggregation import (
    HourlySeries,
    aggregate_series,
    get_hour_numbers,
    merge_hourly_series,
)
from fieldcast_train.files.assembly.logger_data import LoggerData
from fieldcast_train.files.assembly.utc_series import UtcSeries
from fieldcast_train.files.measurements.series_selection import PREFERRED_DEPTH_CM
from fieldcast_train.files.parsing.frames import format_names

MAX_WEATHER_DISTANCE_KM = 50

_MAX_SAME_SITE_DISTANCE_KM = 1
_KM_PER_DEGREE = 111.2
_SOIL_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_TEMPERATURE, Quantity.IRRIGATION)

type _AggregationCache = dict[tuple[UtcSeries, ...], list[HourlySeries]]


class LoggerSeries(NamedTuple):
    """A logger's data, with its series converted to UTC."""

    logger: LoggerData
    series: list[UtcSeries]


@dataclass(kw_only=True)
class _StationBuilder:
    """A station during assembly.

    Attributes:
        stated_name: The name from a station column or from --station.
        probe: The first soil moisture series.
    """

    stated_name: str | None = None
    probe: UtcSeries | None = None
    loggers: list[LoggerData] = field(default_factory=list)
    series: list[UtcSeries] = field(default_factory=list)

    @property
    def reference_logger(self) -> LoggerData:
        """The logger that supplies the coordinates: the first that has any."""
        return next((data for data in self.loggers if not isnan(data.latitude)), self.loggers[0])

    def add_series(self, logger: LoggerData, series: list[UtcSeries]) -> None:
        self.loggers.append(logger)
        self.series += series


def assemble_stations(
    sources: list[LoggerSeries], requested_name: str | None
) -> tuple[list[Hourly], list[str]]:
    """Return the hourly history of each station, and notes on how files were combined.

    Args:
        sources: In order of precedence where they overlap.
        requested_name: The --station option. It names a single station, or selects one of several.

    Raises:
        FieldcastError: There are several stations, and none has `requested_name`.
    """
    stations, weather_sources = _group_by_station(sources, requested_name)
    notes = _share_named_weather_station(stations)
    stations += _group_weather_sites(_share_weather_files(stations, weather_sources))

    names = _make_station_names(stations)
    if requested_name and len(stations) == 1:
        names = [requested_name]
    cache: _AggregationCache = {}
    histories = [
        _build_history(name, station, cache, notes)
        for name, station in zip(names, stations, strict=True)
        if not requested_name or requested_name in (name, station.stated_name)
    ]
    if not histories:
        raise FieldcastError(
            f'--station "{requested_name}" is not among the files\' stations: '
            f"{format_names(names, max_count=20)}."
        )
    return histories, notes


def compute_distance_km(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Return the distance between two (latitude, longitude) pairs in degrees.

    The equirectangular approximation is accurate up to a few hundred km.
    """
    longitude_difference = (first[1] - second[1] + 180) % 360 - 180
    mean_latitude = radians((first[0] + second[0]) / 2)
    return _KM_PER_DEGREE * hypot(first[0] - second[0], longitude_difference * cos(mean_latitude))


def _get_distance_km(station: _StationBuilder, logger: LoggerData) -> float:
    """Return 0 if either has no coordinates, as files without any are assumed to be one site."""
    reference = station.reference_logger
    distance = compute_distance_km(
        (reference.latitude, reference.longitude), (logger.latitude, logger.longitude)
    )
    return 0 if isnan(distance) else distance


def _get_moisture_series(all_series: list[UtcSeries]) -> list[UtcSeries]:
    return [series for series in all_series if series.hourly_quantity == Quantity.SOIL_MOISTURE]


def _group_by_station(
    sources: list[LoggerSeries], requested_name: str | None
) -> tuple[list[_StationBuilder], list[LoggerSeries]]:
    """Return the stations that have a probe or a name, and the sources that have neither."""
    # If a file names the requested station, the files that name none belong to it as well.
    is_stated = any(source.logger.station == requested_name for source in sources)
    default_name = requested_name if is_stated else None
    stations_by_name: dict[str | None, list[_StationBuilder]] = {}
    weather_sources = []
    for source in sorted(sources, key=lambda source: not _get_moisture_series(source.series)):
        name = source.logger.station or default_name
        if _get_moisture_series(source.series):
            _add_probes(stations_by_name.setdefault(name, []), name, source)
        elif name:
            for station in stations_by_name.setdefault(name, [_StationBuilder(stated_name=name)]):
                station.add_series(*source)
        else:
            weather_sources.append(source)
    return [station for group in stations_by_name.values() for station in group], weather_sources


def _add_probes(stations: list[_StationBuilder], name: str | None, source: LoggerSeries) -> None:
    """Add each probe of `source` to the station that it continues, or append a new station."""
    unmatched = stations.copy()
    for probe in _get_moisture_series(source.series):
        station = next((s for s in unmatched if _is_same_probe(s, source.logger, probe)), None)
        if station is None:
            stations.append(station := _StationBuilder(stated_name=name, probe=probe))
        unmatched = [other for other in unmatched if other is not station]
        related_series = [
            series
            for series in source.series
            if series.hourly_quantity != Quantity.SOIL_MOISTURE
            and series.probe_id in (None, probe.probe_id)
        ]
        station.add_series(source.logger, [probe, *related_series])


def _is_same_probe(station: _StationBuilder, logger: LoggerData, probe: UtcSeries) -> bool:
    first = station.probe
    if first is None or (first.probe_id, first.quantity) != (probe.probe_id, probe.quantity):
        return False
    if len({first.depth_cm, probe.depth_cm} - {None}) > 1:
        return False
    if station.stated_name:
        return True
    logger_names = {data.logger_name for data in (*station.loggers, logger)} - {None}
    if len(logger_names) > 1 or _get_distance_km(station, logger) > _MAX_SAME_SITE_DISTANCE_KM:
        return False
    return all(_agree_in_overlap(other, probe) for other in _get_moisture_series(station.series))


def _agree_in_overlap(first: UtcSeries, second: UtcSeries) -> bool:
    """Return whether two moisture series differ in at most a fifth of their common hours."""
    if first.times[0] > second.times[-1] or second.times[0] > first.times[-1]:
        return True
    _, first_indices, second_indices = np.intersect1d(
        get_hour_numbers(first.times), get_hour_numbers(second.times), return_indices=True
    )
    differences = np.abs(first.values[first_indices] - second.values[second_indices])
    tolerance = 0.005 if second.quantity == Quantity.SOIL_MOISTURE else 0.5
    return bool(np.count_nonzero(differences > tolerance) <= max(len(differences) / 5, 1))


def _share_named_weather_station(stations: list[_StationBuilder]) -> list[str]:
    """If exactly one named station has no probe, nearby probes take from it what they lack."""
    weather_stations = [station for station in stations if station.probe is None]
    if len(weather_stations) != 1:
        return []
    [source], notes = weather_stations, []
    for station in stations:
        # In an hourly table, each station already has the weather that its gateway assigned to it.
        if source.loggers[0].is_hourly_table and source.loggers[0].path == station.loggers[0].path:
            continue
        excluded = {*_SOIL_QUANTITIES, *(series.hourly_quantity for series in station.series)}
        missing = [series for series in source.series if series.hourly_quantity not in excluded]
        if (
            missing
            and _get_distance_km(station, source.reference_logger) <= MAX_WEATHER_DISTANCE_KM
        ):
            name = station.stated_name or station.loggers[0].path.name
            notes.append(f"{name} takes its weather from {source.stated_name}")
            station.loggers += source.loggers
            station.series += missing
    return notes


def _share_weather_files(
    stations: list[_StationBuilder], weather_sources: list[LoggerSeries]
) -> list[LoggerSeries]:
    """Add the weather to each station in range, nearest first. Return the unused sources."""
    used_loggers = set()
    for station in stations:
        distances = {logger: _get_distance_km(station, logger) for logger, _ in weather_sources}
        for logger, series in sorted(weather_sources, key=lambda source: distances[source.logger]):
            # The distance is computed again, as an added file may have supplied the coordinates.
            if _get_distance_km(station, logger) <= MAX_WEATHER_DISTANCE_KM:
                station.add_series(logger, series)
                used_loggers.add(logger)
    return [source for source in weather_sources if source.logger not in used_loggers]


def _group_weather_sites(weather_sources: list[LoggerSeries]) -> list[_StationBuilder]:
    """Make a station of each site that has weather but no probe."""
    sites: list[_StationBuilder] = []
    for logger, all_series in weather_sources:
        quantities = {series.hourly_quantity for series in all_series}
        for site in sites:
            # Two services may put one site in different grid cells, so files with different
            # quantities are combined over a longer distance.
            is_complementary = quantities.isdisjoint(s.hourly_quantity for s in site.series)
            max_km = MAX_WEATHER_DISTANCE_KM if is_complementary else _MAX_SAME_SITE_DISTANCE_KM
            if _get_distance_km(site, logger) <= max_km:
                break
        else:
            sites.append(site := _StationBuilder())
        site.add_series(logger, all_series)
    return sites


def _make_station_names(stations: list[_StationBuilder]) -> list[str]:
    """Append the probe id, the depth, the directory and a number, until the names are unique."""
    names = [
        station.stated_name
        or _make_topic_level(station.loggers[0].logger_name or station.loggers[0].path.stem)
        for station in stations
    ]
    for get_suffix in (_get_probe_suffix, _get_depth_suffix, _get_directory_suffix, None):
        counts = Counter(names)
        for index, station in enumerate(stations):
            if counts[names[index]] == 1:
                continue
            if suffix := get_suffix(station) if get_suffix else str(index + 1):
                names[index] += f"-{_make_topic_level(suffix)}"
    return names


def _get_probe_suffix(station: _StationBuilder) -> str | None:
    return station.probe.probe_id if station.probe else None


def _get_depth_suffix(station: _StationBuilder) -> str | None:
    depth_cm = station.probe.depth_cm if station.probe else None
    return None if depth_cm is None else f"{depth_cm:g}cm"


def _get_directory_suffix(station: _StationBuilder) -> str | None:
    return station.loggers[0].path.resolve().parent.name


def _make_topic_level(text: str) -> str:
    """Replace the characters that a station name in an MQTT topic must not contain."""
    return re.sub(r"[^\w.]+", "-", text).strip("-_.")[:48] or "station"


def _keep_nearest_soil_temperature(station: _StationBuilder) -> list[UtcSeries]:
    """Of thermometers at several depths in separate files, keep the one nearest to the probe."""
    probe_depth_cm = station.probe.depth_cm if station.probe else None
    target_cm = PREFERRED_DEPTH_CM if probe_depth_cm is None else probe_depth_cm
    depths = {
        series: series.depth_cm
        for series in station.series
        if series.quantity == Quantity.SOIL_TEMPERATURE and series.depth_cm is not None
    }
    nearest_cm = min(depths.values(), key=lambda depth: abs(depth - target_cm), default=None)
    return [series for series in station.series if depths.get(series, nearest_cm) == nearest_cm]


def _build_history(
    name: str, station: _StationBuilder, cache: _AggregationCache, notes: list[str]
) -> Hourly:
    reference = station.reference_logger
    station.series = _keep_nearest_soil_temperature(station)
    hourly_series = []
    # Soil and weather are cached separately, so that weather shared by probes is aggregated once.
    for is_soil in (True, False):
        key = tuple(s for s in station.series if (s.hourly_quantity in _SOIL_QUANTITIES) == is_soil)
        if key not in cache:
            cache[key] = aggregate_series(list(key), reference.latitude, reference.longitude)
        hourly_series += cache[key]
    merged = merge_hourly_series(hourly_series, reference.report.location)
    for quantity, hour_count in merged.conflict_counts.items():
        location = next(s.location for s in station.series if s.hourly_quantity == quantity)
        notes.append(
            f"{name}: the files differ on {quantity.key} in {hour_count:,} hours. {location} takes "
            "precedence, and the others fill its gaps; list the most reliable file first"
        )
    probe = station.probe
    return Hourly(
        station=name,
        start=merged.start_hour,
        values=merged.values,
        latitude=reference.latitude,
        longitude=reference.longitude,
        is_index=probe is not None and probe.quantity != Quantity.SOIL_MOISTURE,
        is_tension=probe is not None and probe.quantity == Quantity.SOIL_TENSION,
    )
