"""Count the alarms that the probe and gauge checks raise on real stations.

    python benchmarks/advice/false_alarms.py DATA [--group stations|more_stations|irrigated]

Each probe is a zone of its own, with 40 cm of roots. Its field capacity is its 90th percentile, and
its refill point is halfway from there to its 2nd percentile. The checks run every third hour. Every
alarm is counted as false, although the records contain some real faults. The recorded soil cannot
respond to advice, so the checks of that response are measured by the fault simulation instead.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from fieldcast_edge import table_csv
from fieldcast_edge.config.zones import ProbeConfig, ZoneConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly, Windows
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.retention import index_to_tension, tension_to_index
from fieldcast_edge.core.tasks import MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_hour
from fieldcast_edge.forecaster.sensor_faults import detect_sensor_faults, has_probe_recovered
from fieldcast_edge.services.advice.monitor import ZoneMonitor, update_monitor
from fieldcast_edge.services.advice.probes import assess_probe
from fieldcast_edge.services.advice.run_ledger import RunLedger

GROUPS = ("stations", "more_stations", "irrigated")
STEP_HOURS = 3
HOURS_PER_YEAR = 8766
BATCH_SIZE = 256
DEFAULT_DEPTH_CM = 10
DRIP_WETTED_FRACTION = 0.4  # assumed, for the kiwi orchard
DEPTHS_CM = {"it-matsch": 5, "it-domef": 5, "il-bondville": 5, "wa-hanford": 15, "ne-": 15}


def load_probes(data_directory: Path, group: str) -> Iterator[tuple[Hourly, float]]:
    """Yield each probe's history and its depth in cm."""
    pattern = "irrigated/plots/ne-*.csv" if group == "irrigated" else f"{group}/*.csv"
    for path in sorted(data_directory.glob(pattern)):
        depths = (depth for prefix, depth in DEPTHS_CM.items() if path.stem.startswith(prefix))
        depth_cm = next(depths, DEFAULT_DEPTH_CM)
        yield from ((history, depth_cm) for history in table_csv.read(path))
    if group != "irrigated":
        return
    for name in ("it-faenza-kiwi", "israel-mevo-beitar-moisture"):
        path = data_directory / f"irrigated/plots/{name}.csv"
        table = pd.read_csv(path, index_col="time", parse_dates=True).resample("h").first()
        for column in table.filter(regex="^soil_(tension|moisture)_"):
            is_tension = "tension" in column
            values = np.full((len(HOURLY_QUANTITIES), len(table)), np.nan, np.float32)
            for quantity in HOURLY_QUANTITIES:
                values[quantity] = table.get(quantity.key, np.nan)
            if is_tension:  # 3 drippers for each 5 m2
                litres = table["irrigation_litres_per_dripper"]
                values[Quantity.IRRIGATION] = litres * 3 / 5 / DRIP_WETTED_FRACTION
            readings = table[column].to_numpy()
            values[Quantity.SOIL_MOISTURE] = tension_to_index(readings) if is_tension else readings
            history = Hourly(
                station=f"{name[:9]}-{column.split('_', 2)[2]}",
                start=int(table.index[0].timestamp()) // SECONDS_PER_HOUR,
                values=values,
                latitude=44.28 if is_tension else 31.72,
                longitude=11.93 if is_tension else 35.11,
                is_index=is_tension,
                is_tension=is_tension,
            )
            yield history, int(column.split("_")[2].removesuffix("cm")) if is_tension else 30


def create_zone(history: Hourly, depth_cm: float) -> ZoneConfig:
    driest, capacity = np.nanpercentile(history.values[Quantity.SOIL_MOISTURE], (2, 90)).tolist()
    refill_point = min((capacity + driest) / 2, capacity - 0.02)
    settings = {
        "field_capacity": capacity,
        "refill_point": max(refill_point, capacity / 2),
        "rate_mm_per_hour": 10,
    }
    if history.is_tension:
        settings = {
            "emitters": 3,
            "emitter_litres_per_hour": 4,
            "area_m2": 5,
            "wetted_fraction": DRIP_WETTED_FRACTION,
            "soil": "loam",
            "field_capacity_kpa": max(index_to_tension(capacity), 1.0),
            "refill_point_kpa": max(index_to_tension(refill_point), 60.0),
        }
    return ZoneConfig(
        probes=(ProbeConfig(station="probe", depth_cm=depth_cm),),
        root_depth_cm=max(40, depth_cm + 20),
        **settings,
    )


def iter_statuses(history: Hourly) -> Iterator[tuple[Windows, int, str]]:
    """Yield each checked hour's window, its row, and its latched forecast status."""
    hours = history.start + np.flatnonzero(np.isfinite(history.values[Quantity.SOIL_MOISTURE]))
    hours, latched = hours[::STEP_HOURS], None
    for origins in np.array_split(hours, len(hours) // BATCH_SIZE + 1):
        windows = history.windows(origins)
        faults = detect_sensor_faults(windows, MOISTURE.name)
        for row in range(len(origins)):
            if fault := faults.get(row):
                latched = latched or (None if fault.normal_level is None else fault)
            elif latched and has_probe_recovered(latched, windows, row):
                latched = None
            yield windows, row, (fault or latched).status if fault or latched else "ok"


def list_alarms(history: Hourly, depth_cm: float) -> tuple[list[tuple[int, str]], int]:
    """Return the (hour number, code) at which each alarm starts, and the hours with any alarm."""
    zone, monitor, ledger = create_zone(history, depth_cm), ZoneMonitor(), RunLedger(zone="zone")
    alarms, active_codes, alarm_hours = [], set(), 0
    for windows, row, status in iter_statuses(history):
        if status == "frozen":
            continue
        origin, values = int(windows.origin[row]), windows.values[row]
        forecast = Forecast(
            station="probe",
            task=MOISTURE.name,
            origin=origin,
            last_reading_time=origin * SECONDS_PER_HOUR,
            latest_value=float(values[Quantity.SOIL_MOISTURE, -1]),
            bands=np.zeros((3, 0), np.float32),
            unit="",
            model_id="",
            status=status,
        )
        window = replace(history, start=origin + 1 - WINDOW_HOURS, values=values)
        view, probe = assess_probe(zone, zone.probes[0], window, forecast)
        if probe:
            monitor = update_monitor(
                monitor, zone, [probe], ledger, forecast.last_reading_time, False
            )
        codes = {discrepancy.code for discrepancy in monitor.discrepancies}
        if view.fault:
            codes.add("implausible_level" if status == "ok" else status)
        alarms += [(origin, code) for code in codes - active_codes]
        active_codes, alarm_hours = codes, alarm_hours + STEP_HOURS * bool(codes)
    return alarms, alarm_hours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--group", choices=GROUPS, action="append")
    parser.add_argument("--verbose", action="store_true", help="list each alarm")
    args = parser.parse_args()
    print("| group | probes | probe-years | alarms per probe-year | time in alarm | alarms |")
    print("|---|--:|--:|--:|--:|---|")
    for group in args.group or GROUPS:
        counts, probe_count, total_hours, total_alarm_hours = Counter(), 0, 0, 0
        for history, depth_cm in load_probes(args.data, group):
            alarms, alarm_hours = list_alarms(history, depth_cm)
            hour_count = int(np.isfinite(history.values[Quantity.SOIL_MOISTURE]).sum())
            counts.update(code for _, code in alarms)
            probe_count, total_hours = probe_count + 1, total_hours + hour_count
            total_alarm_hours += alarm_hours
            if args.verbose and alarms:
                listed = ", ".join(f"{code} {format_hour(hour)[:13]}" for hour, code in alarms)
                print(f"{history.station} ({hour_count / HOURS_PER_YEAR:.1f} years): {listed}")
        years = total_hours / HOURS_PER_YEAR
        print(
            f"| {group} | {probe_count} | {years:.1f} | {counts.total() / years:.2f} "
            f"| {total_alarm_hours / total_hours:.1%} | {dict(counts)} |"
        )


if __name__ == "__main__":
    main()
