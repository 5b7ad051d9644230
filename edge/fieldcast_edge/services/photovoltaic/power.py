"""An array's hourly power, from a station's irradiance history and forecast."""

import numpy as np
from msgspec import Struct

from fieldcast_edge.config.arrays import ArrayConfig
from fieldcast_edge.core import photovoltaic
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.photovoltaic import Orientation
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles, Floats

PAST_HOURS = 2 * HOURS_PER_DAY + 2  # reaches the start of yesterday, with daylight saving time

_TYPICAL_WEATHER_DAYS = 3
_DEFAULT_WEATHER = {Quantity.AIR_TEMPERATURE: 15.0, Quantity.WIND_SPEED: 2.0}


class PowerSeries(Struct, frozen=True, kw_only=True):
    """Mean AC power in kW for PAST_HOURS up to the forecast's origin, and for the hours after it.

    Attributes:
        origin: The hour number of the last past hour.
        bands: Shape (3, hours): p10, p50 and p90. They are equal for an observed hour.
        is_estimated: Marks the past daylight hours that have no observation.
    """

    origin: int
    bands: Doubles
    is_estimated: np.ndarray

    @property
    def forecast_bands(self) -> Doubles:
        """The bands of the hours after `origin`."""
        return self.bands[:, PAST_HOURS:]

    @property
    def start_times(self) -> Doubles:
        """The Unix time at which each hour starts."""
        hours = self.origin - PAST_HOURS + np.arange(self.bands.shape[1], dtype=float)
        return hours * SECONDS_PER_HOUR

    def get_overlaps(self, start_time: float, end_time: float) -> Doubles:
        """Return the fraction of each hour that lies between two Unix times."""
        starts = self.start_times
        seconds = np.minimum(starts + SECONDS_PER_HOUR, end_time) - np.maximum(starts, start_time)
        return np.asarray(np.maximum(seconds, 0) / SECONDS_PER_HOUR)


def resolve_orientation(tilt: float, azimuth: float | None, latitude: float) -> Orientation:
    """Return the orientation. Without an `azimuth`, the plane faces the equator."""
    if azimuth is None:
        azimuth = 180.0 if latitude >= 0 else 0.0
    return Orientation(tilt, azimuth)


def compute_power_series(
    array: ArrayConfig, sensor: Orientation, history: Hourly, origin: int, irradiance: Floats
) -> PowerSeries:
    """Convert observed and forecast irradiance, both in the plane of `sensor`, to power.

    Args:
        history: Supplies the coordinates, the past irradiance, and the temperature and wind.
        irradiance: Shape (3, hours): the forecast for at least 24 hours after `origin`.
    """
    offsets = np.arange(-PAST_HOURS, irradiance.shape[1])
    hours = origin + 1 + offsets
    observed = history.get_range(int(hours[0]), origin + 1)[Quantity.IRRADIANCE]
    # A missing past hour gets the forecast for its time of day.
    past = np.where(
        np.isnan(observed), irradiance[:, offsets[:PAST_HOURS] % HOURS_PER_DAY], observed
    )
    site = history.latitude, history.longitude
    orientation = resolve_orientation(array.tilt, array.azimuth, history.latitude)
    plane = photovoltaic.compute_geometry(hours, *site, orientation)
    directional, diffuse = photovoltaic.convert_to_array_plane(
        np.hstack([past, irradiance]), photovoltaic.compute_geometry(hours, *site, sensor), plane
    )
    temperature, wind_speed = (
        _estimate_weather(history, quantity, origin, offsets) for quantity in _DEFAULT_WEATHER
    )
    fractions = photovoltaic.compute_relative_power(
        directional, diffuse, plane, temperature, wind_speed
    )
    is_daylight = plane.zenith_cosine > 0
    power = fractions * is_daylight * array.peak_kw * (1 - array.losses_percent / 100)
    is_estimated = np.concatenate([np.isnan(observed), np.zeros(irradiance.shape[1], bool)])
    # With the sun behind the array, a clearer sky gives less power, which reverses the quantiles.
    bands = np.sort(power.clip(0, array.peak_kw), axis=0)
    return PowerSeries(origin=origin, bands=bands, is_estimated=is_estimated & is_daylight)


def _estimate_weather(
    history: Hourly, quantity: Quantity, origin: int, offsets: np.ndarray
) -> Doubles:
    """Return the observed values, and elsewhere the recent mean for the time of day."""
    start = origin + 1 - _TYPICAL_WEATHER_DAYS * HOURS_PER_DAY
    recent = history.get_range(start, origin + 1)[quantity].astype(float)
    by_day, is_present = recent.reshape(-1, HOURS_PER_DAY), ~np.isnan(recent)
    overall_mean = recent[is_present].mean() if is_present.any() else _DEFAULT_WEATHER[quantity]
    counts = (~np.isnan(by_day)).sum(axis=0)
    means = np.where(counts, np.nansum(by_day, axis=0) / np.maximum(counts, 1), overall_mean)
    values = means[offsets % HOURS_PER_DAY]
    np.copyto(values[:PAST_HOURS], recent[-PAST_HOURS:], where=is_present[-PAST_HOURS:])
    return np.asarray(values)
