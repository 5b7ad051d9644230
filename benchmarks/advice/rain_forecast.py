"""Simulate a season at Falling Creek, with and without the forecasts that were really issued.

    python benchmarks/advice/rain_forecast.py DATA

The weather and the forecasts are real, and the soil is simulated. The shipped calibration of the
forecasts was fitted on earlier years. Each zone has its own valve and may be watered at any time.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from farm import ZONE_SPECS, Farm, MessageSource, follow_advice, load_weather

from fieldcast_edge.core.times import SECONDS_PER_HOUR

START_DATE, DAY_COUNT = "2020-05-15", 120
ZONE_COUNT = 3


def load_feed(path: Path) -> MessageSource:
    """Return a source that publishes each archived run in the hour in which it was issued."""
    table = pd.read_csv(path, parse_dates=["issued", "time"]).query(
        f"issued >= '{START_DATE}T00:00Z'"
    )
    payloads = {}
    for issued, rows in table.groupby("issued"):
        rows = rows.set_index("time")[["rain", "rain_probability"]].asfreq("h")
        columns = json.loads(rows.to_json(orient="values", date_format="iso"))
        hourly = {
            "time": [time.timestamp() for time in rows.index],
            "precipitation": [row[0] for row in columns],
            "precipitation_probability": [row[1] for row in columns],
        }
        hour = -(-issued.timestamp() // SECONDS_PER_HOUR)
        payloads[hour * SECONDS_PER_HOUR] = json.dumps({"hourly": hourly}).encode()
    return lambda time: [("fieldcast/mast/weather", payloads[time])] if time in payloads else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data / "weather_forecasts"
    weather = load_weather(directory / "falling-creek-observed.csv", START_DATE, DAY_COUNT)
    feed = load_feed(directory / "falling-creek-forecast.csv")
    print("SIMULATION\n\n| advice | mm applied | stress days | runs |\n|---|--:|--:|--:|")
    for name, get_messages in (("without forecasts", None), ("with forecasts", feed)):
        farm = Farm(weather, ZONE_SPECS[:ZONE_COUNT])
        follow_advice(farm, "[weather]\nmax_age_hours = 13", get_messages)
        mm, stress_days, run_count = farm.get_scores()
        print(f"| {name} | {mm:.0f} | {stress_days} | {run_count} |", flush=True)


if __name__ == "__main__":
    main()
