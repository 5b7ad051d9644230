"""Benchmark the daemon against its peers. Linux only; docs/gateway-speed.md has the method."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.gateway import table
from benchmarks.gateway.experiments import Experiments
from benchmarks.gateway.harness import Harness
from fieldcast_edge import table_csv
from tests.support.broker import find_mosquitto

ROWS = ("farm", "steady", "backlog", "every", "many", "hour", "start", "split")
PEERS = ("plain", "keras", "node-red", "floor")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="hourly tables of real stations")
    parser.add_argument(
        "--trained", type=Path, default=Path("demo-output"), help="what `fieldcast demo` wrote"
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="exclude throttled forecasts, which understates the daemon's default cost",
    )
    parser.add_argument(
        "--python-options", default="", help='for the daemon, such as "-m cProfile -o /tmp/profile"'
    )
    args = parser.parse_args()
    if not (args.trained / "models").is_dir():
        parser.error(f"{args.trained} holds no models. Run `make demo`, or give --trained.")
    if get_mosquitto_version() <= (2, 0, 11):
        parser.error(
            "set MOSQUITTO to a Mosquitto newer than 2.0.11. That version exceeds its limit on "
            "messages in flight, which overstates batching."
        )
    return args


def get_mosquitto_version() -> tuple[int, ...]:
    if (program := find_mosquitto()) is None:
        return ()
    text = subprocess.run([program, "-h"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"version (\d+)\.(\d+)\.(\d+)", text)[0]))


def main() -> None:
    args, start_time = parse_arguments(), time.monotonic()
    tables = [station for file in args.tables for station in table_csv.read(file)]
    # Not in /tmp, which may be memory: the daemon's syncs must reach a disk.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as scratch_directory,
        Harness(
            tables, args.trained.resolve(), Path(scratch_directory), args.python_options
        ) as harness,
    ):
        experiments = Experiments(harness, args.peers, args.quick)
        for rows, run in (
            (["farm"], experiments.measure_farm),
            (["steady"], experiments.measure_steady_rate),
            (["backlog", "every", "many"], lambda: experiments.measure_backlogs(args.rows)),
            (["hour"], experiments.measure_hour_boundary),
            (["start"], experiments.measure_startup),
            (["split"], experiments.measure_two_daemons),
        ):
            if selected_rows := [row for row in rows if row in args.rows]:
                print(
                    f"{time.monotonic() - start_time:3.0f} s: {', '.join(selected_rows)}",
                    file=sys.stderr,
                )
                run()
        experiments.finish_throttled_trials()
    print(f"{time.monotonic() - start_time:3.0f} s: done", file=sys.stderr)
    print(table.format_markdown(experiments.figures))


main()
