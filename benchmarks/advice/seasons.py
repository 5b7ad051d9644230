"""Growing seasons for pyfao56, and a daily simulation that a rule irrigates each midnight."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyfao56 as fao

from fieldcast_edge.config.soil_textures import WATER_RETENTION, Texture

# Takes the day index and the field's state at the end of the previous day. Returns mm to apply.
type Rule = Callable[[int, fao.Model.ModelState], float]

ROOT_UPDATE_DAYS = 14  # how often the grower updates the recorded root depth
_WATTS_TO_DAILY_MEGAJOULES = 0.0864


@dataclass(kw_only=True)
class Season:
    """A crop and soil under daily weather, planted at `start`."""

    name: str
    crop: fao.Parameters
    weather: fao.Weather
    start: datetime

    @property
    def day_count(self) -> int:
        return self.crop.Lini + self.crop.Ldev + self.crop.Lmid + self.crop.Lend

    @property
    def daily_weather(self) -> pd.DataFrame:
        return self.weather.wdata.loc[f"{self.start:%Y-%j}" :].iloc[: self.day_count]

    @cached_property
    def unstressed_results(self) -> pd.DataFrame:
        """The daily results with a refill whenever a third of the available water is depleted."""
        return simulate_season(self, lambda _, field: field.Dr if field.fDr > 1 / 3 else 0.0)

    @cached_property
    def peak_demand(self) -> float:
        """The highest 30-day mean of crop evapotranspiration, in mm per day."""
        return float(self.unstressed_results["ETc"].rolling(30).mean().max())

    @cached_property
    def refill_point(self) -> float:
        """In m3/m3, with the depletion fraction adjusted for peak demand as in FAO-56."""
        fraction = self.crop.pbase + 0.04 * (5 - self.peak_demand)
        return self.crop.thetaFC - fraction * (self.crop.thetaFC - self.crop.thetaWP)

    def get_root_depth_mm(self, day: int) -> float:
        """Return the root depth that the grower has on record."""
        return 1000 * float(self.unstressed_results["Zr"].iloc[day - day % ROOT_UPDATE_DAYS])

    def get_moisture(self, field: fao.Model.ModelState) -> float:
        """Return the mean water content of the root zone, in m3/m3."""
        return self.crop.thetaFC - field.Dr / (1000 * field.Zr)


class _IrrigatedModel(fao.Model):
    rule: Rule

    def _advance(self, io: fao.Model.ModelState) -> None:
        io.idep = self.rule(io.i, io)
        super()._advance(io)


def simulate_season(season: Season, rule: Rule) -> pd.DataFrame:
    """Run pyfao56 under `rule`, and return its daily ETc, Zr, Irrig, Ks and DP."""
    end = season.start + timedelta(season.day_count - 1)
    model = _IrrigatedModel(f"{season.start:%Y-%j}", f"{end:%Y-%j}", season.crop, season.weather)
    model.rule = rule
    model.run()
    return model.odata[["ETc", "Zr", "Irrig", "Ks", "DP"]].astype(float)


def load_test_seasons(data_directory: Path) -> list[Season]:
    """Return pyfao56's two example seasons, and its maize in Ithaca's test year."""
    maize, cotton = _load_example_seasons(data_directory)
    return [maize, cotton, _relocate(maize, data_directory, "ny-ithaca", 2023, 135, "silt loam")]


def load_design_seasons(data_directory: Path) -> list[Season]:
    """Return the other years, stations and soils, on which the advice's constants were chosen."""
    maize, cotton = _load_example_seasons(data_directory)
    return [
        _relocate(maize, data_directory, "ny-ithaca", 2016, 135, "sandy loam"),
        _relocate(maize, data_directory, "ny-ithaca", 2020, 135, "loam"),
        _relocate(maize, data_directory, "ny-ithaca", 2022, 135, "loamy sand"),
        _relocate(maize, data_directory, "tx-edinburg", 2016, 50, "clay loam"),
        _relocate(cotton, data_directory, "tx-edinburg", 2018, 75, "sandy loam"),
        _relocate(cotton, data_directory, "az-tucson", 2021, 105, "loam"),
        _relocate(maize, data_directory, "az-tucson", 2022, 75, "loamy sand"),
    ]


def _load_example_seasons(data_directory: Path) -> list[Season]:
    seasons = []
    for name, directory_name, start in (
        ("maize, Colorado 2023", "lirf_maize_2023", "2023-122"),
        ("cotton, Arizona 2022", "maricopa_cotton_2022", "2022-111"),
    ):
        directory = data_directory / "irrigated/pyfao56" / directory_name
        crop, weather = fao.Parameters(), fao.Weather()
        crop.loadfile(next(directory.glob("*.par")))
        weather.loadfile(next(directory.glob("*.wth")))
        seasons.append(Season(name=name, crop=crop, weather=weather, start=_parse_day(start)))
    return seasons


def _relocate(
    season: Season, data_directory: Path, station: str, year: int, start_day: int, soil: Texture
) -> Season:
    """Return `season`'s crop in `soil` under a station's weather."""
    crop = copy.copy(season.crop)
    crop.thetaFC, crop.thetaWP = WATER_RETENTION[soil]
    crop.theta0 = crop.thetaFC
    path = data_directory / f"stations/{station}.csv"
    return Season(
        name=f"{season.name.split(',')[0]}, {station} {year}, {soil}",
        crop=crop,
        weather=load_station_weather(path, year, season.weather.rfcrp),
        start=_parse_day(f"{year}-{start_day}"),
    )


def load_station_weather(path: Path, year: int, reference_crop: str) -> fao.Weather:
    """Aggregate a year of an hourly table to days, with FAO-56's default wind of 2 m/s.

    Args:
        reference_crop: "S" for short grass, or "T" for tall alfalfa.
    """
    weather = fao.Weather()
    hourly = pd.read_csv(path, index_col="time", parse_dates=True)
    weather.rfcrp, weather.wndht, weather.z = reference_crop, 2.0, 300.0
    weather.lat = hourly["latitude"].iloc[0]
    solar_offset_hours = round(hourly["longitude"].iloc[0] / 15)
    days = hourly.shift(solar_offset_hours, "h").loc[str(year)].resample("D")
    daily = pd.DataFrame(
        {
            "Srad": days["irradiance"].mean() * _WATTS_TO_DAILY_MEGAJOULES,
            "Tmax": days["air_temperature"].max(),
            "Tmin": days["air_temperature"].min(),
            "RHmax": days["relative_humidity"].max(),
            "RHmin": days["relative_humidity"].min(),
            "Rain": days["rain"].sum(),
        }
    ).interpolate(limit_direction="both")
    daily = daily.assign(Wndsp=2.0, Vapr=np.nan, Tdew=np.nan, ETref=np.nan)
    weather.wdata = daily.set_axis(daily.index.strftime("%Y-%j"))
    weather.wdata["ETref"] = [weather.compute_etref(key) for key in weather.wdata.index]
    return weather


def _parse_day(text: str) -> datetime:
    return datetime.strptime(text, "%Y-%j").replace(tzinfo=UTC)
