"""Replays an hourly table, and collects the advice that each zone would have received."""

from collections.abc import Iterator, Sequence
from math import isnan
from pathlib import Path

import numpy as np
from msgspec import Struct, json
from msgspec.structs import replace

from fieldcast_edge.config.schema import Config, StationConfig
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.retention import index_to_tension
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.core.topics import Topics
from fieldcast_edge.daemon.replay import Replay
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.configured_stations import (
    get_zone_station_names,
)
from fieldcast_edge.services.advice.payload import Advice


class ZoneSummary(Struct, kw_only=True):
    """The advice for one zone over a replay.

    Attributes:
        runs: The first message of each distinct "water" advice, by id, in order.
        seconds_by_outcome: How long each (action, cause) was the current advice.
        first_reasons: The reason given the first time that each (action, cause) occurred.
    """

    runs: dict[str, Advice] = {}
    seconds_by_outcome: dict[tuple[str, str], float] = {}
    first_reasons: dict[tuple[str, str], str] = {}


class TableSummary(Struct, frozen=True, kw_only=True):
    """The result of `replay_table`. Times are Unix seconds."""

    start_time: float
    end_time: float
    zones: dict[str, ZoneSummary]


def replay_table(
    config: Config, tables: Sequence[Hourly], state_directory: Path | None = None
) -> TableSummary:
    """Deliver each row of `tables` as a reading at the end of its hour, in open loop.

    Only the zones' stations and their weather sources are replayed. A station without coordinates
    in `config` takes the table's.

    Raises:
        FieldcastError: There are no zones, or `tables` has no rows for any of their stations.
    """
    tables = _select_tables(config, tables)
    start_time = min(table.start for table in tables) * SECONDS_PER_HOUR
    end_time = (max(table.end for table in tables) - 1) * SECONDS_PER_HOUR
    topics = config.gateway.topics
    zones = {name: ZoneSummary() for name in config.zones}
    advice_topics = {topics.format_advice_topic(name) for name in zones}
    current_outcomes: dict[str, tuple[tuple[str, str], float]] = {}

    def end_outcome(zone_name: str, time: float) -> None:
        if zone_name in current_outcomes:
            outcome, outcome_start_time = current_outcomes[zone_name]
            durations = zones[zone_name].seconds_by_outcome
            durations[outcome] = durations.get(outcome, 0) + time - outcome_start_time

    config = _add_table_coordinates(config, tables)
    with Replay(config, start_time, state_directory, open_loop=True) as replay:
        for time, readings in _iter_readings(tables, topics):
            for message in replay.deliver_batch(time, readings):
                if message.topic not in advice_topics:
                    continue
                advice = json.decode(message.payload, type=Advice)
                outcome = advice.action, advice.cause
                end_outcome(advice.zone, message.time)
                current_outcomes[advice.zone] = outcome, message.time
                if message.time > start_time:  # the first advice precedes the first reading
                    zones[advice.zone].first_reasons.setdefault(outcome, advice.reason)
                if advice.action == "water":
                    zones[advice.zone].runs.setdefault(advice.id, advice)
    for name in zones:
        end_outcome(name, end_time)
    return TableSummary(start_time=start_time, end_time=end_time, zones=zones)


def _select_tables(config: Config, tables: Sequence[Hourly]) -> list[Hourly]:
    if not config.zones:
        raise FieldcastError(
            "--table summarizes advice, but no zones are configured. "
            "Pass a gateway.toml that has a [zones.NAME] table."
        )
    station_names = set[str]().union(*map(get_zone_station_names, config.zones.values()))
    if not any(table.station in station_names for table in tables):
        table_names = ", ".join(repr(table.station) for table in tables[:20]) or "none"
        raise FieldcastError(
            f"The table has no rows for the zones' stations ({', '.join(sorted(station_names))}). "
            f"Its stations are: {table_names}. Use the same names in gateway.toml."
        )
    source_names = {
        config.stations[name].weather_from for name in station_names & config.stations.keys()
    }
    return [table for table in tables if table.station in station_names | source_names]


def _add_table_coordinates(config: Config, tables: Sequence[Hourly]) -> Config:
    stations = dict(config.stations)
    for table in tables:
        if config.get_coordinates(table.station) is None and not isnan(table.latitude):
            settings = stations.get(table.station, StationConfig())
            stations[table.station] = replace(
                settings, latitude=table.latitude, longitude=table.longitude
            )
    return replace(config, stations=stations)


def _iter_readings(
    tables: Sequence[Hourly], topics: Topics
) -> Iterator[tuple[float, list[tuple[str, bytes]]]]:
    """Yield the end time and the (topic, payload) pairs of each hour that has any values."""
    hours_with_values = [
        table.start + np.flatnonzero(~np.isnan(table.values).all(axis=0)) for table in tables
    ]
    for hour in np.unique(np.concatenate(hours_with_values)).tolist():
        time, readings = hour * SECONDS_PER_HOUR, []
        for table in tables:
            if table.start <= hour < table.end and (values := _get_row_values(table, hour)):
                payload = json.encode({"time": format_timestamp(time), **values})
                readings.append((topics.format_reading_topic(table.station), payload))
        yield time, readings


def _get_row_values(table: Hourly, hour: int) -> dict[str, float]:
    row = table.values[:, hour - table.start].tolist()
    values = {
        quantity.key: float(f"{value:.7g}")  # float32 rounding could exceed a quantity's range
        for quantity, value in zip(HOURLY_QUANTITIES, row, strict=True)
        if not isnan(value)
    }
    if table.is_index and Quantity.SOIL_MOISTURE.key in values:
        index = values.pop(Quantity.SOIL_MOISTURE.key)
        if table.is_tension:
            values[Quantity.SOIL_TENSION.key] = float(index_to_tension(index))
        else:
            values[Quantity.SOIL_MOISTURE_INDEX.key] = index
    return values
