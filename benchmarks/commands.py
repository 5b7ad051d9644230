"""CPU time and peak memory of whole commands, on a usual input and on larger ones. Linux only.

    python benchmarks/commands.py DATA/stations/tx-edinburg.csv

The station should hold five years. Larger inputs are copies of it under other names.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.core.hourly import Hourly

HOURS_PER_YEAR = 8760
# Each command's line, and the tables that it is run on: (stations, years).
DESKTOP_SIZES, GATEWAY_SIZES = ((1, 1), (2, 5)), ((20, 1), (200, 1))
COMMANDS = (
    ("fieldcast --help", ()),
    ("fieldcast train moisture --help", ()),
    ("fieldcast train moisture --no-such-option", ()),
    ("fieldcast-edge run --help", ()),
    ("fieldcast inspect {table}", DESKTOP_SIZES),
    ("fieldcast train moisture {table} -o run", ((1, 5), (10, 5), (20, 5))),
    ("fieldcast train irradiance {table} -o irradiance", ((1, 5), (10, 5))),
    ("fieldcast export run -o models", ()),
    ("fieldcast predict models/moisture.tflite {table} -o out.csv", DESKTOP_SIZES),
    ("fieldcast evaluate models/moisture.tflite {table}", DESKTOP_SIZES),
    ("fieldcast-edge import {table} --state {table}.state", GATEWAY_SIZES),
    ("fieldcast-edge history --state {table}.state -o out.csv", GATEWAY_SIZES),
    ("fieldcast-edge status --state {table}.state", GATEWAY_SIZES),
    ("fieldcast-edge backup --state {table}.state -o {table}.zip", GATEWAY_SIZES),
)


def write_table(history: Hourly, station_count: int, year_count: int, directory: Path) -> str:
    """Write `station_count` copies of `history` to a table, and return its file name."""
    path = directory / f"{station_count}x{year_count}.csv"
    if not path.exists():
        truncated = replace(history, values=history.values[:, : year_count * HOURS_PER_YEAR])
        with path.open("w", newline="", encoding="utf-8") as file:
            table_csv.write(
                (replace(truncated, station=f"s{index}") for index in range(station_count)), file
            )
    return path.name


def measure_command(command_line: str, directory: Path) -> str:
    """Run a command, and return its CPU time and peak memory as text.

    A minimal launcher process spawns it, because a child inherits its parent's peak memory.
    """
    program, *arguments = command_line.split()
    result = subprocess.run(
        [
            sys.executable,
            "-S",
            "-c",
            _LAUNCHER_SCRIPT,
            Path(sys.executable).with_name(program),
            *arguments,
        ],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    status, seconds, peak_kib = map(float, result.stdout.split())
    if status and "no-such-option" not in command_line:
        raise SystemExit(f"{command_line}\n{result.stderr}")
    return f"{seconds:.2f} s, {peak_kib / 1024:,.0f} MiB"


_LAUNCHER_SCRIPT = f"""
import os, sys
redirect = [(os.POSIX_SPAWN_OPEN, 1, {os.devnull!r}, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=redirect)
_, status, usage = os.wait4(child, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("station", type=Path)
    [history] = table_csv.read(parser.parse_args().station)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        for command_line, sizes in COMMANDS:
            cells = [
                f"{station_count} × {year_count} y: "
                + measure_command(
                    command_line.format(
                        table=write_table(history, station_count, year_count, directory)
                    ),
                    directory,
                )
                for station_count, year_count in sizes
            ]
            print(
                command_line,
                *(cells or [measure_command(command_line, directory)]),
                sep="\n    ",
                flush=True,
            )


if __name__ == "__main__":
    main()
