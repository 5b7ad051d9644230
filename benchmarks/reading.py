"""CPU time of `fieldcast inspect -o`, compared with a pandas script that knows the file's layout.

    python benchmarks/reading.py [--case TEXT]

The files are synthetic. Each side runs in its own process, and its time includes imports.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine

BASELINE_SCRIPT = """
import sys, pandas as pd
input_path, output_path, layout = sys.argv[1:]
is_european = layout == "european"
if layout == "xlsx":
    rows = pd.read_excel(input_path, engine="calamine")
elif layout == "parquet":
    rows = pd.read_parquet(input_path)
elif is_european:
    rows = pd.read_csv(input_path, sep=";", decimal=",")
else:
    rows = pd.read_csv(input_path)
rows["time"] = pd.to_datetime(rows["time"], format="%d.%m.%Y %H:%M" if is_european else None)
if layout == "long":
    rows = rows.pivot(index="time", columns="variable", values="value").reset_index()
keys = ["station"] if "station" in rows else []
keys.append(pd.Grouper(key="time", freq="1h", closed="right", label="right"))
rows.groupby(keys).mean().to_csv(output_path)
"""


class Case(NamedTuple):
    name: str
    layout: str
    days: int
    step_minutes: int
    station_count: int = 1


CASES = (
    Case("a month of hours", "wide", days=30, step_minutes=60),
    Case("a year of 5 minutes", "wide", days=365, step_minutes=5),
    Case("ten years of 5 minutes", "wide", days=3650, step_minutes=5),
    Case("the same, day first, decimal commas", "european", days=3650, step_minutes=5),
    Case("the same, Parquet", "parquet", days=3650, step_minutes=5),
    Case("a year of 5 minutes, xlsx", "xlsx", days=365, step_minutes=5),
    Case("a year of 5 minutes, long", "long", days=365, step_minutes=5),
    Case("100 station-years of hours", "wide", days=365, step_minutes=60, station_count=100),
    Case("a week of hours at 2,000 stations", "wide", days=7, step_minutes=60, station_count=2000),
)


def write_logger_file(path: Path, case: Case) -> None:
    """Write a synthetic file with eight measurement columns."""
    period_count = case.days * 1440 // case.step_minutes
    times = pd.date_range("2015-01-01", periods=period_count, freq=f"{case.step_minutes}min")
    seconds = np.tile(times.to_numpy("datetime64[s]").astype(float), case.station_count)
    rng, row_count = np.random.default_rng(0), len(seconds)
    elevation_sines = compute_elevation_sine(seconds - 30 * case.step_minutes, 48.0, 11.0)
    clear_sky = compute_clear_sky_irradiance(elevation_sines)
    rows = pd.DataFrame(
        {
            "time": np.tile(times, case.station_count),
            "VWC": (0.25 + 0.05 * np.sin(seconds / 4e5) + rng.normal(0, 0.001, row_count)).round(4),
            "Soil temp (C)": rng.normal(11, 2, row_count).round(2),
            "Air temp (C)": rng.normal(12, 6, row_count).round(2),
            "RH (%)": rng.uniform(30, 100, row_count).round(1),
            "Solar (W/m2)": (clear_sky * rng.uniform(0.3, 1, row_count)).round(1),
            "Wind (m/s)": rng.gamma(2, 1, row_count).round(2),
            "Pressure (hPa)": rng.normal(960, 6, row_count).round(1),
            "Rain (mm)": rng.choice([0, 0.2], row_count, p=[0.97, 0.03]),
        }
    )
    if case.station_count > 1:
        rows["station"] = np.repeat([f"s{i}" for i in range(case.station_count)], len(times))
    match case.layout:
        case "european":
            rows.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
        case "parquet":
            rows.to_parquet(path)
        case "xlsx":
            rows.to_excel(path, index=False)
        case "long":
            rows.melt("time").to_csv(path, index=False)
        case _:
            rows.to_csv(path, index=False)


def measure_command(*command: object) -> tuple[float, float]:
    """Run `command`, and return its CPU seconds and its peak memory in MiB."""
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_case(case: Case, directory: Path) -> str:
    """Measure both sides, and return a row of the Markdown table."""
    suffix = case.layout if case.layout in ("xlsx", "parquet") else "csv"
    input_path, output_path = directory / f"logger.{suffix}", directory / "hourly.csv"
    # A child's peak memory starts at its parent's, so another process generates the file.
    measure_command(sys.executable, __file__, "--case", case.name, "--generate", input_path)
    fieldcast = Path(sys.executable).with_name("fieldcast")
    options = ("--latitude", 48, "--longitude", 11, "--timezone", "UTC", "-o", output_path)
    measured = measure_command(fieldcast, "inspect", input_path, *options)
    baseline = measure_command(
        sys.executable, "-c", BASELINE_SCRIPT, input_path, output_path, case.layout
    )
    cells = [f"{seconds:.1f} s, {mib:.0f} MiB" for seconds, mib in (measured, baseline)]
    return f"| {case.name} | {' | '.join(cells)} | {measured[0] / baseline[0]:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="", help="run only the cases whose name contains this")
    parser.add_argument("--generate", type=Path, help="only write the first case's file here")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.case in case.name]
    if arguments.generate:
        write_logger_file(arguments.generate, cases[0])
        return
    print("| file | fieldcast | pandas script | ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as directory:
        for case in cases:
            print(run_case(case, Path(directory)), flush=True)


if __name__ == "__main__":
    main()
