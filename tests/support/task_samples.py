"""Synthetic tables and images with known relationships, to check what a model has learned."""

from io import BytesIO

import numpy as np
import pandas as pd
from PIL import Image

YIELD_PER_DEGREE = -0.5
SOIL_EFFECTS = {"Clay": 6.0, "Loam": 0.0, "Sand": -6.0}
PLOT_RECORD = {"pressure": 101_325, "depth": 0.8, "soil": "Clay"}
LITRES = "litres (a day)"
YIELD = "Yield (t/ha)"
TEMPERATURE = "Temp (°F)"


def make_plot_table(row_count=600, seed=0):
    """Return a table whose LITRES is quadratic in depth, and whose grade is "wet" on clay."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": [f"plot-{index}" for index in range(row_count)],
            "pressure": rng.normal(101_325, 800, row_count).round(),
            "depth": rng.uniform(-1, 1, row_count).round(3),
            "soil": rng.choice(list(SOIL_EFFECTS), row_count),
        }
    )
    litres = compute_litres(frame["pressure"], frame["depth"], frame["soil"].map(SOIL_EFFECTS))
    frame[LITRES] = litres + rng.normal(0, 300, row_count)
    frame["grade"] = np.where((frame["soil"] == "Clay") | (frame["depth"] > 0.5), "wet", "dry")
    return frame


def compute_litres(pressure, depth, soil_effect):
    """Return the noise-free value of LITRES."""
    return 50_000 + 2 * (pressure - 101_325) + 12_000 * depth**2 + 1000 * soil_effect


def write_csv(frame, directory, **options):
    """Write `frame` to rows.csv in `directory`, and return the path."""
    frame.to_csv(directory / "rows.csv", index=False, **options)
    return directory / "rows.csv"


def write_yield_files(directory, county_count=12, years=range(2005, 2021)):
    """Write yield, weather (in °F) and soil files, each with its own spelling of the region."""
    rng = np.random.default_rng(0)
    harvests, weather, soils = [], [], []
    for index in range(county_count):
        county, area = f"County {index}", 90 + index
        normal_temperature, level = 14 + index % 12 / 2, rng.uniform(7, 11)
        soils.append((county.upper(), list(SOIL_EFFECTS)[index % 3], rng.uniform(10, 20)))
        for year in years:
            anomaly = rng.normal(0, 1.2)
            observed = level + 0.1 * (year - 2005) + YIELD_PER_DEGREE * anomaly + rng.normal(0, 0.1)
            harvests.append((county, year, round(observed, 3), round(observed * area), area))
            dates = pd.date_range(f"{year}-04-01", f"{year}-09-30", freq="4D")
            celsius = normal_temperature + anomaly + rng.normal(0, 0.5, len(dates))
            columns = {
                TEMPERATURE: (celsius * 1.8 + 32).round(2),
                "rain_mm": rng.gamma(2, 2, len(dates)).round(1),
            }
            weather.append(pd.DataFrame({"place": county, "Date": dates, **columns}))
    directory.mkdir(exist_ok=True)
    harvest_headers = ["County", "Year", YIELD, "Production", "Harvested area"]
    tables = {
        "harvests.csv": pd.DataFrame(harvests, columns=harvest_headers),
        "weather.csv": pd.concat(weather),
        "soil.csv": pd.DataFrame(soils, columns=["region", "texture", "awc"]),
    }
    for name, frame in tables.items():
        frame.to_csv(directory / name, index=False)
    return directory


def make_yearly_table(region_count=6, seed=0):
    """Return 15 years of yields, with an input "heat" whose within-region effect is negative."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"r{index}", year, 5.0 + index)
        for index in range(region_count)
        for year in range(2000, 2015)
    ]
    frame = pd.DataFrame(rows, columns=["region", "year", "yield"])
    frame["heat"] = rng.uniform(-1, 1, len(frame)) + frame["yield"]
    frame["yield"] += rng.uniform(-0.5, 0.5, len(frame)) - 0.3 * frame["heat"]
    return frame


def make_image(label, seed, size=(24, 20), image_format="PNG"):
    """Return an encoded image of brown noise, with a green square if `label` is "weed"."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal((140, 110, 90), 20, (20, 24, 3))
    if label == "weed":
        top, left = rng.integers(0, 10, 2)
        pixels[top : top + 9, left : left + 9] = (40, 190, 50)
    buffer = BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize(size).save(buffer, image_format)
    return buffer.getvalue()


def write_images(directory, counts_by_label, seed=0):
    """Write one subdirectory of PNG files per label, and return `directory`."""
    for label, count in counts_by_label.items():
        (directory / label).mkdir(parents=True)
        for index in range(count):
            seed += 1
            (directory / label / f"{label}-{index}.png").write_bytes(make_image(label, seed))
    return directory
