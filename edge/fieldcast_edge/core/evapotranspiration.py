"""Hourly reference evapotranspiration (ET0) of short grass.

Equation numbers refer to FAO Irrigation and Drainage Paper 56 (Allen et al., 1998).
"""

from enum import IntEnum

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.times import HOURS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles

# By day and by night, in s/m. These are the ASCE standardized values, whose hourly results sum to
# the daily equation's more closely than those of FAO-56's constant 70 s/m.
SURFACE_RESISTANCES = (50.0, 200.0)

_MM_PER_MEGAJOULE = 0.408  # depth of water that 1 MJ/m2 evaporates
_MEGAJOULES_PER_WATT_HOUR = 0.0036
_SOLAR_CONSTANT = 1367.0  # W/m2
_HOURS_PER_YEAR = 8766
_CLEAR_SKY_TRANSMITTANCE = 0.75  # equation 37 at sea level
_MIN_CLOUDINESS_SINE = np.sin(0.3)  # at a lower sun, irradiance does not indicate cloud cover

_DEFAULT_WIND_SPEED = 2.0  # m/s, as FAO-56 recommends for a site without wind data
_DEFAULT_PRESSURE = 1013.0  # hPa
_DEFAULT_CLEARNESS = 0.7
_MAX_GAP_HOURS = 3  # weather values are carried forward across gaps up to this long
_MIN_HARGREAVES_HOURS = 18  # of the last 24 must have a temperature

# The upper bound is a constant for advection plus a fraction of the extraterrestrial radiation.
_BOUND_BASE_MM_PER_DAY = 2.0
_BOUND_RADIATION_FRACTION = 0.6
_BOUND_MM_PER_DAY_WITHOUT_COORDINATES = 13.0


class EtMethod(IntEnum):
    """How an hour's ET0 was obtained, from the least to the most accurate."""

    UPPER_BOUND = 0
    HARGREAVES = 1
    PENMAN_MONTEITH = 2


class ReferenceEt(Struct, frozen=True, kw_only=True):
    """ET0 for each hour of a history.

    Attributes:
        mm: Finite and non-negative.
        methods: The `EtMethod` of each hour. With UPPER_BOUND, `mm` is a limit, not an estimate.
    """

    mm: Doubles
    methods: NDArray[np.int8]

    @property
    def estimated_mm(self) -> Doubles:
        """`mm`, with NaN for the hours that have no weather data."""
        return np.where(self.methods == EtMethod.UPPER_BOUND, np.nan, self.mm)


def estimate_reference_et(history: Hourly) -> ReferenceEt:
    """Estimate ET0 for each hour with the best method that the hour's weather data allows.

    Penman-Monteith needs air temperature and irradiance, and Hargreaves a day of air temperature
    and coordinates. An hour depends only on itself and the preceding day, so include 24 hours
    before the period of interest.
    """
    hours = np.arange(history.start, history.end)
    if not len(hours):
        return ReferenceEt(mm=np.zeros(0), methods=np.zeros(0, np.int8))
    weather = history.values.astype(np.float64)
    sines, extraterrestrial = _compute_solar_series(hours, history.latitude, history.longitude)
    mm = _compute_upper_bound(extraterrestrial)
    methods = np.full(len(hours), EtMethod.UPPER_BOUND, np.int8)
    temperature = _fill_forward(weather[Quantity.AIR_TEMPERATURE], _MAX_GAP_HOURS)
    if np.isnan(temperature).all():
        return ReferenceEt(mm=mm, methods=methods)

    padded = np.concatenate([np.full(HOURS_PER_DAY - 1, np.nan), temperature])
    last_day = sliding_window_view(padded, len(hours))  # (24, hours)
    minimum, maximum = np.fmin.reduce(last_day), np.fmax.reduce(last_day)
    hargreaves = compute_hargreaves(minimum, maximum, extraterrestrial * _MEGAJOULES_PER_WATT_HOUR)
    hargreaves[np.isfinite(last_day).sum(axis=0) < _MIN_HARGREAVES_HOURS] = np.nan

    irradiance, clearness = _prepare_irradiance(
        weather[Quantity.IRRADIANCE], sines, extraterrestrial
    )
    humidity = _fill_forward(weather[Quantity.RELATIVE_HUMIDITY], _MAX_GAP_HOURS)
    # Without a hygrometer, the dew point is assumed to be the daily minimum (equation 48).
    assumed_humidity = 100 * _compute_saturation_kpa(minimum) / _compute_saturation_kpa(temperature)
    wind_speed = _fill_forward(weather[Quantity.WIND_SPEED], _MAX_GAP_HOURS)
    pressure = weather[Quantity.PRESSURE]
    penman_monteith = compute_penman_monteith(
        temperature=temperature,
        relative_humidity=np.where(np.isnan(humidity), assumed_humidity, humidity),
        wind_speed=np.where(np.isnan(wind_speed), _DEFAULT_WIND_SPEED, wind_speed),
        irradiance=irradiance,
        clearness=clearness,
        pressure=np.where(np.isnan(pressure), _DEFAULT_PRESSURE, pressure),
    )
    for method, values in (
        (EtMethod.HARGREAVES, hargreaves),
        (EtMethod.PENMAN_MONTEITH, penman_monteith),
    ):
        is_valid = np.isfinite(values)
        mm[is_valid], methods[is_valid] = np.maximum(values[is_valid], 0), method
    return ReferenceEt(mm=mm, methods=methods)


def compute_et_upper_bound(hours: NDArray[np.int64], latitude: float, longitude: float) -> Doubles:
    """Compute a generous limit of ET0 in mm for each hour number, without weather data.

    It is a limit on sums of a day or more, not on single hours. NaN coordinates give the limit of
    a desert summer.
    """
    return _compute_upper_bound(compute_extraterrestrial_irradiance(hours, latitude, longitude))


def compute_extraterrestrial_irradiance(
    hours: NDArray[np.int64], latitude: float, longitude: float
) -> Doubles:
    """Compute horizontal irradiance above the atmosphere in W/m2, at the middle of each hour."""
    return _compute_solar_series(hours, latitude, longitude)[1]


def compute_penman_monteith(
    *,
    temperature: ArrayLike,
    relative_humidity: ArrayLike,
    wind_speed: ArrayLike,
    irradiance: ArrayLike,
    clearness: ArrayLike,
    pressure: ArrayLike = _DEFAULT_PRESSURE,
    surface_resistances: tuple[float, float] = SURFACE_RESISTANCES,
) -> Doubles:
    """Compute ET0 in mm per hour from hourly means (equation 53). Dew gives a negative value.

    Args:
        temperature: Air temperature in degC.
        relative_humidity: In %.
        wind_speed: At a height of 2 m, in m/s.
        irradiance: Global horizontal irradiance in W/m2.
        clearness: Irradiance divided by clear-sky irradiance. At night, use the evening's value.
        pressure: In hPa.
        surface_resistances: By day and by night, in s/m.
    """
    celsius, wind = np.asarray(temperature, np.float64), np.asarray(wind_speed, np.float64)
    saturation_kpa = _compute_saturation_kpa(celsius)
    vapour_kpa = saturation_kpa * np.minimum(relative_humidity, 100) / 100
    slope = 4098 * saturation_kpa / np.square(celsius + 237.3)  # equation 13
    psychrometric_constant = 0.665e-4 * np.asarray(pressure)  # equation 8

    # Radiation terms are in MJ/m2 per hour.
    net_shortwave = 0.77 * _MEGAJOULES_PER_WATT_HOUR * np.asarray(irradiance)  # equation 38
    cloud_factor = 1.35 * np.clip(clearness, 0.3, 1.0) - 0.35
    emissivity = 0.34 - 0.14 * np.sqrt(vapour_kpa)
    net_longwave = 2.043e-10 * np.square(np.square(celsius + 273.16)) * emissivity * cloud_factor
    net_radiation = net_shortwave - net_longwave  # equations 39 and 40
    is_day = net_radiation > 0
    available_energy = net_radiation * np.where(is_day, 0.9, 0.5)  # equations 45 and 46

    radiation_term = _MM_PER_MEGAJOULE * slope * available_energy
    aerodynamic_term = (
        psychrometric_constant * 37 / (celsius + 273) * wind * (saturation_kpa - vapour_kpa)
    )
    resistance_ratio = np.where(is_day, *surface_resistances) * wind / 208
    denominator = slope + psychrometric_constant * (1 + resistance_ratio)
    return np.asarray((radiation_term + aerodynamic_term) / denominator)


def compute_hargreaves(
    min_temperature: ArrayLike, max_temperature: ArrayLike, extraterrestrial_radiation: ArrayLike
) -> Doubles:
    """Compute ET0 in mm from a day's temperature extremes in degC (equation 52).

    Args:
        extraterrestrial_radiation: In MJ/m2, over the period that the result is for.
    """
    mean_temperature = np.add(min_temperature, max_temperature) / 2
    temperature_range = np.subtract(max_temperature, min_temperature)
    radiation_mm = _MM_PER_MEGAJOULE * np.asarray(extraterrestrial_radiation)
    return np.asarray(
        0.0023 * (mean_temperature + 17.8) * np.sqrt(temperature_range) * radiation_mm
    )


def _compute_saturation_kpa(celsius: Doubles) -> Doubles:
    """Return the saturation vapour pressure (equation 11)."""
    return np.asarray(0.6108 * np.exp(17.27 * celsius / (celsius + 237.3)))


def _compute_solar_series(
    hours: NDArray[np.int64], latitude: float, longitude: float
) -> tuple[Doubles, Doubles]:
    """Return the solar elevation sine and the extraterrestrial irradiance of each hour."""
    sines = compute_elevation_sine((hours - 0.5) * SECONDS_PER_HOUR, latitude, longitude)
    distance_factor = 1 + 0.033 * np.cos(2 * np.pi / _HOURS_PER_YEAR * hours)  # equation 23
    return sines, _SOLAR_CONSTANT * distance_factor * np.maximum(sines, 0)


def _compute_upper_bound(extraterrestrial: Doubles) -> Doubles:
    radiation_mm = extraterrestrial * (_MEGAJOULES_PER_WATT_HOUR * _MM_PER_MEGAJOULE)
    mm = _BOUND_BASE_MM_PER_DAY / HOURS_PER_DAY + _BOUND_RADIATION_FRACTION * radiation_mm
    return np.where(np.isnan(mm), _BOUND_MM_PER_DAY_WITHOUT_COORDINATES / HOURS_PER_DAY, mm)


def _prepare_irradiance(
    measured: Doubles, sines: Doubles, extraterrestrial: Doubles
) -> tuple[Doubles, Doubles]:
    """Return irradiance with short gaps filled, and the clearness to use for each hour."""
    clear_sky = _CLEAR_SKY_TRANSMITTANCE * extraterrestrial
    clearness = measured / np.where(sines > _MIN_CLOUDINESS_SINE, clear_sky, np.nan)
    clearness = _fill_forward(clearness, HOURS_PER_DAY)
    clearness[np.isnan(clearness)] = _DEFAULT_CLEARNESS
    is_short_gap = np.isnan(measured) & np.isfinite(_fill_forward(measured, _MAX_GAP_HOURS))
    return np.where(is_short_gap, np.minimum(clearness, 1) * clear_sky, measured), clearness


def _fill_forward(values: Doubles, max_gap: int) -> Doubles:
    """Replace each NaN with the preceding value, if that is at most `max_gap` elements earlier."""
    indices = np.arange(len(values))
    source_indices = np.maximum.accumulate(indices * (values == values))
    return np.where(indices - source_indices <= max_gap, values[source_indices], np.nan)
