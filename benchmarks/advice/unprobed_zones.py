"""Compare the water advised for zones without a probe with pyfao56's automatic irrigation.

    python benchmarks/advice/unprobed_zones.py DATA

Both get the same recorded weather with FAO-56's default wind, a loam at field capacity, and the
same rows of FAO-56's tables. The gateway works in hourly steps. pyfao56 works in daily steps, and
refills to field capacity when the depletion fraction is reached.
"""

import argparse
import json
from datetime import date, timedelta
from pathlib import Path

import pyfao56 as fao
from farm import encode_weather, load_weather
from seasons import load_station_weather

from fieldcast_edge import config_file
from fieldcast_edge.config.crops import CROPS, INITIAL_ROOT_DEPTH_CM
from fieldcast_edge.config.soil_textures import WATER_RETENTION
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.daemon.replay import Replay

# The dual crop coefficient was adopted after seeing the first two.
SEASONS = (
    ("az-tucson", date(2024, 4, 1)),
    ("tx-edinburg", date(2019, 3, 15)),
    ("tx-edinburg", date(2016, 3, 15)),
    ("az-tucson", date(2022, 4, 1)),
)
# The basal coefficients of FAO-56's table 17, and the crop height in m of its table 12.
BASAL_PARAMETERS = {
    "maize": ((0.15, 1.15, 0.15), 2.0),
    "potato": ((0.15, 1.10, 0.65), 0.6),
    "tomato": ((0.15, 1.10, 0.70), 0.6),
}
QUANTITIES = (
    Quantity.AIR_TEMPERATURE,
    Quantity.RELATIVE_HUMIDITY,
    Quantity.IRRADIANCE,
    Quantity.RAIN,
)


def run_pyfao56(weather: fao.Weather, crop_name: str, start: date) -> float:
    """Return the mm that pyfao56 applies in the crop's season."""
    crop, parameters = CROPS[crop_name], fao.Parameters()
    basal_coefficients, parameters.hmax = BASAL_PARAMETERS[crop_name]
    parameters.Kcbini, parameters.Kcbmid, parameters.Kcbend = basal_coefficients
    parameters.Kcmini, parameters.Kcmmid, parameters.Kcmend = crop.coefficients
    parameters.Lini, parameters.Ldev, parameters.Lmid, parameters.Lend = crop.stage_days
    parameters.thetaFC, parameters.thetaWP = WATER_RETENTION["loam"]
    parameters.theta0, parameters.pbase = parameters.thetaFC, crop.depletion_fraction
    parameters.Zrini, parameters.Zrmax = INITIAL_ROOT_DEPTH_CM / 100, crop.root_depth_cm / 100
    period = f"{start:%Y-%j}", f"{start + timedelta(sum(crop.stage_days) - 1):%Y-%j}"
    rule = fao.AutoIrrigate()
    rule.addset(*period, mad=crop.depletion_fraction)
    model = fao.Model(*period, parameters, weather, autoirr=rule, cons_p=True)
    model.run()
    return float(model.odata["Irrig"].astype(float).sum())


def run_gateway(path: Path, start: date) -> dict[str, float]:
    """Return the mm advised for each crop."""
    day_count = max(sum(CROPS[name].stage_days) for name in BASAL_PARAMETERS)
    weather = load_weather(path, start.isoformat(), day_count)
    text = f"""
        [site]
        latitude = {weather.latitude}
        longitude = {weather.longitude}
        [zone_defaults]
        weather_from = "mast"
        soil = "loam"
        season_start = "{start:%m-%d}"
        initial_depletion_mm = 0
        rate_mm_per_hour = 10
        longest_run_minutes = 480
    """
    text += "".join(f'[zones.{name}]\ncrop = "{name}"\n' for name in BASAL_PARAMETERS)
    runs = {}
    start_time = weather.start * SECONDS_PER_HOUR
    with Replay(
        config_file.parse_config(text), start_time, max_tick_interval=SECONDS_PER_HOUR
    ) as replay:
        for hour in range(weather.start, weather.end):
            payload = encode_weather(weather, hour, QUANTITIES)
            for message in replay.deliver(
                hour * SECONDS_PER_HOUR, "fieldcast/mast/reading", payload
            ):
                if message.topic.endswith("/advice"):
                    advice = json.loads(message.payload)
                    runs[advice["id"]] = advice["zone"], advice["mm"]
    return {
        name: sum(mm for zone, mm in runs.values() if zone == name) for name in BASAL_PARAMETERS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--design", action="store_true", help="use the seasons used for design")
    args = parser.parse_args()
    print("| season | crop | advice, mm | pyfao56, mm | difference |\n|---|---|--:|--:|--:|")
    for station, start in SEASONS[:2] if args.design else SEASONS[2:]:
        path = args.data / f"stations/{station}.csv"
        daily_weather = load_station_weather(path, start.year, reference_crop="S")
        for crop_name, advised_mm in run_gateway(path, start).items():
            expected_mm = run_pyfao56(daily_weather, crop_name, start)
            print(
                f"| {station} {start.year} | {crop_name} | {advised_mm:.0f} | {expected_mm:.0f} "
                f"| {advised_mm / expected_mm - 1:+.0%} |"
            )


if __name__ == "__main__":
    main()
