"""Synthetic weather with known values, and helpers that write it to files and read it back."""

import numpy as np
import pandas as pd

from fieldcast_edge.core.quantities import QUANTITY_BY_KEY
from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_train.files import ReadOptions, read

COORDINATES = {"latitude": 48.0, "longitude": 11.0}


def make_weather(start="2023-05-01", days=30, minutes=60, latitude=48.0, longitude=11.0):
    """Return rows in standard units, each labelled in UTC by the end of its interval."""
    row_count = days * 1440 // minutes
    times = pd.date_range(start, periods=row_count + 1, freq=f"{minutes}min", tz="UTC")[1:]
    seconds = times.as_unit("s").asi8.astype(float)
    rng = np.random.default_rng(1)
    sample_times = seconds[:, None] - 60 * minutes * (np.arange(6) + 0.5) / 6
    elevation_sines = compute_elevation_sine(sample_times, latitude, longitude)
    clear_sky = compute_clear_sky_irradiance(elevation_sines).mean(axis=1)
    clear_sky_index = np.repeat(rng.uniform(0.3, 1, days * 4), row_count // (days * 4))
    return pd.DataFrame(
        {
            "time": times,
            "soil_moisture": (0.25 + 0.05 * np.sin(seconds / 4e5)).round(3),
            "air_temperature": (12 + clear_sky / 80 + rng.normal(0, 1, row_count)).round(1),
            "relative_humidity": (85 - clear_sky / 25).round(),
            "irradiance": (clear_sky * clear_sky_index).round(1),
            "rain": rng.choice([0, 0.2, 1.4], row_count, p=[0.95, 0.03, 0.02]),
        }
    )


def format_local_times(frame, timezone, pattern="%Y-%m-%d %H:%M"):
    """Return `frame` with its times as text in `timezone`."""
    return frame.assign(time=frame.time.dt.tz_convert(timezone).dt.strftime(pattern))


class FileReader:
    """Writes text, bytes or frames to files and reads them. `summary` describes the last read."""

    def __init__(self, directory):
        self.directory, self.summary = directory, ""

    def write_file(self, content, name="field.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path = self.directory / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read_stations(self, *contents, **options):
        paths = [
            self.write_file(content, f"{name}.csv")
            for name, content in zip("abcdef", contents, strict=False)
        ]
        lines = []
        histories = read(paths, ReadOptions(**options), lines.append)
        self.summary = "\n".join(lines)
        return histories

    def read_station(self, *contents, **options):
        (history,) = self.read_stations(*contents, **options)
        return history


def get_values_by_hour(history, key):
    """Return a quantity's valid values by the hour's end in UTC, as in {"2023-05-01 10": 0.25}."""
    row = history.values[QUANTITY_BY_KEY[key]]
    return {
        str(np.datetime64(history.start + int(i), "h")).replace("T", " "): float(f"{row[i]:.5g}")
        for i in np.flatnonzero(~np.isnan(row))
    }


def get_values(history, key):
    """Return a quantity's valid values in time order."""
    return list(get_values_by_hour(history, key).values())


def assert_history_equals(history, frame, keys=None, tolerance=1e-3):
    """Assert that `history` has exactly the hours of the hourly `frame`, with the same values."""
    start = int(frame.time.iloc[0].timestamp()) // 3600
    assert (history.start, history.end) == (start, start + len(frame))
    for key in keys or frame.columns.drop("time"):
        actual = history.values[QUANTITY_BY_KEY[key]]
        np.testing.assert_allclose(actual, frame[key], atol=tolerance, err_msg=key)


def make_uscrn_row(year, hour, moisture=0.22, flag=0):
    """Return a line of a USCRN hourly file for 1 June. `flag` is that of the irradiance."""
    return (
        f"12345 {year}0601 {hour:02}00 {year}0601 {hour - 6:02}00 2.600 -90.00 40.00 "
        f"21.0 20.5 22.0 19.0 0.4 600 {flag} 700 0 500 0 C 30.0 0 31.0 0 29.0 0 55 0 "
        f"0.200 {moisture:.3f} 0.240 0.260 0.280 18.0 17.0 16.0 15.0 14.0\n"
    )
