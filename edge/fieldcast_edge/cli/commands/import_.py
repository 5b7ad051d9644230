"""`fieldcast-edge import`: fill gaps in the history from an hourly table."""

import argparse
import contextlib
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.cli import options
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp, get_hour_number
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.gateway.requests import apply_requests
from fieldcast_edge.gateway.state import open_read_only
from fieldcast_edge.storage.database import DatabaseError
from fieldcast_edge.storage.requests import IMPORT_REQUEST, ImportRequest
from fieldcast_edge.storage.unit_periods import has_unit_conflict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Define the command's arguments."""
    parser.add_argument(
        "table", type=Path, metavar="FILE.csv", help="from `fieldcast inspect -o` or `history`"
    )
    options.add_config_options(parser)
    parser.add_argument(
        "--station",
        type=options.parse_name,
        metavar="NAME",
        help="store a one-station table under NAME",
    )


def run(args: argparse.Namespace) -> int:
    """Validate every station's table, then import them all."""
    config, tables = options.load_config(args), table_csv.read(args.table)
    if not tables:
        raise FieldcastError(f"{args.table}: the table has no rows.")
    if args.station and len(tables) > 1:
        raise FieldcastError(
            f"{args.table}: --station requires one station, but the table has {len(tables)}."
        )
    tables = [
        replace(table, station=args.station or options.parse_name(table.station))
        for table in tables
    ]
    for table in tables:
        _validate_table(table, args.table)
    _check_moisture_units(tables, config, args.table)
    hour_count = sum(int((~np.isnan(table.values)).any(axis=0).sum()) for table in tables)
    # Each table is released as it is packed, so that the values are not in memory twice.
    requests = [ImportRequest.from_hourly(tables.pop(0)) for _ in range(len(tables))]
    if apply_requests(config, IMPORT_REQUEST, requests):
        outcome = "imported"
    else:
        outcome = "queued for the daemon, which is busy or cannot write to its disk"
    print(f"{hour_count:,} hours of {len(requests)} station(s) {outcome}. Stored values were kept.")
    return 0


def _check_moisture_units(tables: list[Hourly], config: Config, path: Path) -> None:
    # A missing or unreadable database has nothing to conflict with.
    with contextlib.suppress(DatabaseError), open_read_only(config) as state:
        for table in tables:
            station = state.history.stations.get(table.station)
            if station is not None and has_unit_conflict(station, table):
                raise FieldcastError(
                    f"{path}: the stored soil moisture of {table.station} has a different "
                    "unit in the same period. Import it under another name with --station."
                )


def _validate_table(table: Hourly, path: Path) -> None:
    if not is_valid_name(table.station):
        raise FieldcastError(
            f"{path}: {table.station!r} is not a valid station name. "
            f"Pass --station with {NAME_RULE}."
        )
    last_hour = table.end - 1
    if last_hour > get_hour_number(time.time()) + 1:
        raise FieldcastError(
            f"{path}: {table.station} ends at {format_timestamp(last_hour * SECONDS_PER_HOUR)}, "
            "which is ahead of this machine's clock. Check the clock and the table's time zone."
        )
