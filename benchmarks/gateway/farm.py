"""A fully configured farm: a zone for each station, pumps, a weather feed and Home Assistant."""

import json

import numpy as np

from benchmarks.gateway.stations import StationSet
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR

ZONES_PER_PUMP = 10
_FEED_HOURS = 120


def make_farm_config(stations: StationSet) -> str:
    """Return the tables to append to gateway.toml.

    Each zone's thresholds come from its probe's range, so that some of the zones need water.
    """
    tables = ["[outputs]\nhome_assistant = true"]
    for index, history in enumerate(stations.histories):
        driest, wettest = np.nanquantile(history.values[Quantity.SOIL_MOISTURE], [0.1, 1])
        pump = f"pump{index // ZONES_PER_PUMP}"
        if index % ZONES_PER_PUMP == 0:
            tables.append(f"[pumps.{pump}]\nmax_zones = 2")
        tables.append(
            f"[zones.z{index:04}]\n"
            f'probes = [{{ station = "{history.station}", depth_cm = 20 }}]\n'
            f"field_capacity = {max(wettest, driest + 0.06):.3f}\n"
            f"refill_point = {max(driest, 0.01):.3f}\n"
            "root_depth_cm = 40\nrate_mm_per_hour = 10\nlongest_run_minutes = 60\n"
            f'pump = "{pump}"'
        )
    return "\n".join(tables) + "\n"


def make_weather_message(origin: int) -> bytes:
    """Return an Open-Meteo response with sunshine, and a shower on the day after `origin`."""
    hours = origin + np.arange(-1, _FEED_HOURS)
    hourly = {
        "time": (hours * SECONDS_PER_HOUR).tolist(),
        "precipitation": [1.5 if 24 < hour - origin <= 28 else 0 for hour in hours],
        "precipitation_probability": [60] * len(hours),
        "shortwave_radiation": np.maximum(-400 * np.cos((hours - 6) * np.pi / 12), 0)
        .round()
        .tolist(),
    }
    return json.dumps({"hourly": hourly}).encode()
