"""Time `fieldcast-edge replay` on 180 days of a real station's hourly readings, with one zone."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fieldcast_edge import table_csv
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, format_hour

HOURS = 180 * HOURS_PER_DAY
CONFIG = """[site]
latitude = {latitude}
longitude = {longitude}
[zones.field]
probes = [{{ station = "probe", depth_cm = 20 }}]
field_capacity = {field_capacity:.3f}
refill_point = {refill_point:.3f}
root_depth_cm = 40
rate_mm_per_hour = 10
longest_run_minutes = 60
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="an hourly table with at least 180 days")
    station = table_csv.read(parser.parse_args().table)[0]
    has_moisture = np.isfinite(station.values[Quantity.SOIL_MOISTURE])
    start = int(np.convolve(has_moisture, np.ones(HOURS), "valid").argmax())  # the fullest period
    values = station.values[:, start : start + HOURS]
    refill_point, field_capacity = np.nanquantile(values[Quantity.SOIL_MOISTURE], [0.1, 0.9])
    lines = []
    for hour, row in enumerate(values.T.tolist(), station.start + start):
        reading = {
            q.key: round(x, 4) for q, x in zip(HOURLY_QUANTITIES, row, strict=True) if x == x
        }
        message = {"topic": "fieldcast/probe/reading", "payload": json.dumps(reading)}
        lines.append(json.dumps({"time": format_hour(hour), **(message if reading else {})}))
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "gateway.toml").write_text(
            CONFIG.format(
                latitude=station.latitude,
                longitude=station.longitude,
                field_capacity=field_capacity,
                refill_point=refill_point,
            )
        )
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "fieldcast_edge", "replay", "gateway.toml"],
            input="\n".join(lines).encode(),
            stdout=subprocess.DEVNULL,
            cwd=directory,
            check=True,
        )
        elapsed_seconds = time.perf_counter() - start_time
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{elapsed_seconds:.1f} s elapsed, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")


main()
