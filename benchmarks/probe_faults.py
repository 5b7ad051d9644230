"""Measure the sensor checks' alarm rate on real stations, and their delay on injected faults.

python benchmarks/probe_faults.py STATION_DIRECTORY
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge import table_csv
from fieldcast_edge.core.hourly import WINDOW_HOURS, Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.tasks import FORECAST_TASKS, IRRADIANCE, MOISTURE, ForecastTask
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.forecaster.sensor_faults import detect_sensor_faults

FAULT_DURATION_HOURS = 14 * 24
TRIALS_PER_STATION = 20
BATCH_SIZE = 500


class InjectedFault(NamedTuple):
    """`distort` maps the true values of `quantities`, from the fault's start, to faulty ones."""

    task: ForecastTask
    quantities: list[Quantity]
    distort: Callable[[Floats], ArrayLike]


def repeat_first_value(values: Floats) -> Floats:
    return values[:, :1]


FAULTS = {
    "constant moisture": InjectedFault(MOISTURE, [MOISTURE.quantity], repeat_first_value),
    "constant moisture and soil temperature": InjectedFault(
        MOISTURE, [MOISTURE.quantity, Quantity.SOIL_TEMPERATURE], repeat_first_value
    ),
    "drop to zero": InjectedFault(MOISTURE, [MOISTURE.quantity], np.zeros_like),
    "probe out of the soil (moisture / 5)": InjectedFault(
        MOISTURE, [MOISTURE.quantity], lambda values: values / 5
    ),
    "loose contact (+0.15 every other hour)": InjectedFault(
        MOISTURE,
        [MOISTURE.quantity],
        lambda values: values + 0.15 * (np.arange(FAULT_DURATION_HOURS) % 2 == 0),
    ),
    "constant irradiance": InjectedFault(IRRADIANCE, [IRRADIANCE.quantity], repeat_first_value),
}


def find_observed_hours(history: Hourly, task: ForecastTask) -> NDArray[np.int64]:
    return history.start + np.flatnonzero(np.isfinite(history.values[task.quantity]))


def count_alarms(history: Hourly, task: ForecastTask) -> Counter[str]:
    """Count the hours with each fault status, and all observed hours under the key "hours"."""
    hours = find_observed_hours(history, task)
    counts = Counter({"hours": len(hours)})
    for origins in np.array_split(hours, len(hours) // BATCH_SIZE + 1):
        faults = detect_sensor_faults(history.windows(origins), task.name)
        counts.update(fault.status for fault in faults.values())
    return counts


def measure_delays(history: Hourly, fault: InjectedFault) -> list[float]:
    """Return the hours until detection in each trial, or infinity if the fault is not detected."""
    hours = find_observed_hours(history, fault.task)
    hours = hours[hours > history.start + WINDOW_HOURS]
    hours = hours[hours < history.end - FAULT_DURATION_HOURS]
    delays = []
    for start in np.random.default_rng(0).choice(hours, TRIALS_PER_STATION):
        values = history.get_range(start - WINDOW_HOURS, start + FAULT_DURATION_HOURS)
        affected = np.s_[fault.quantities, WINDOW_HOURS:]
        values[affected] = fault.distort(values[affected])
        faulty_history = replace(history, start=int(start) - WINDOW_HOURS, values=values)
        windows = faulty_history.windows(start + np.arange(FAULT_DURATION_HOURS))
        detections = detect_sensor_faults(windows, fault.task.name)
        rows = [row for row, detection in detections.items() if detection.status != "frozen"]
        delays.append(min(rows, default=np.inf))
    return delays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("station_directory", type=Path)
    paths = sorted(parser.parse_args().station_directory.glob("*.csv"))
    histories = [history for path in paths for history in table_csv.read(path)]
    for task in FORECAST_TASKS.values():
        print(
            task.name, dict(sum((count_alarms(history, task) for history in histories), Counter()))
        )
    for name, fault in FAULTS.items():
        delays = np.concatenate([measure_delays(history, fault) for history in histories])
        is_detected = np.isfinite(delays)
        median_delay = np.median(delays[is_detected])
        print(f"{name}: {is_detected.mean():.0%} detected, median delay {median_delay:.0f} h")


if __name__ == "__main__":
    main()
