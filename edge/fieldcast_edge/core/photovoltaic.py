"""Photovoltaic power from irradiance: decomposition, transposition, temperature and DC models.

The models are Erbs et al. (1982) for the diffuse fraction, Hay and Davies (1980) for the sky,
Martin and Ruiz (2001) for reflection, Faiman (2008) for module temperature, and PVWatts for power.
Irradiance is in W/m2 and angles are in degrees. NaN irradiance gives NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fieldcast_edge.core.solar import compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles

ALBEDO = 0.2
TEMPERATURE_COEFFICIENT = -0.004  # per K, typical of crystalline silicon
ANGULAR_LOSS_COEFFICIENT = 0.16
DIFFUSE_TRANSMITTANCE = 0.95  # the reflection loss, averaged over the sky
HEAT_LOSS_FACTORS = (25.0, 6.84)  # W/m2/K in still air, and the increase per m/s of wind

_SOLAR_CONSTANT = 1366.1
_PERIHELION_UNIX_DAY = 2.5
_DAYS_PER_ORBIT = 365.2596
_MIN_CLEARNESS_COSINE = 0.065  # limits the clearness index near the horizon
_MIN_BEAM_COSINE = np.cos(np.radians(87))  # all light counts as diffuse below this
_SUBSTEPS = (np.arange(6) + 0.5) / 6 - 1  # fractions of an hour, relative to its end
_CLEARNESS_STEPS = 50


class Orientation(NamedTuple):
    """A plane's `tilt` from horizontal, and the `azimuth` that it faces, clockwise from north."""

    tilt: float
    azimuth: float


class PlaneGeometry(NamedTuple):
    """The sun's position relative to a plane, averaged over each hour. Cosines are 0 at night."""

    tilt: float
    zenith_cosine: Doubles
    incidence_cosine: Doubles
    extraterrestrial: Doubles


def compute_geometry(
    hours: NDArray[np.int64], latitude: float, longitude: float, orientation: Orientation
) -> PlaneGeometry:
    """Compute the geometry for the hour numbers `hours`, each of which labels an hour's end."""
    seconds = (hours[:, None] + _SUBSTEPS) * SECONDS_PER_HOUR
    zenith_cosines = compute_elevation_sine(seconds, latitude, longitude)
    # A tilted plane is parallel to the horizontal plane at some other point on Earth.
    tilt, azimuth, site_latitude = np.radians([*orientation, latitude])
    north, east, up = np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)
    polar = up * np.sin(site_latitude) + north * np.cos(site_latitude)
    equatorial = up * np.cos(site_latitude) - north * np.sin(site_latitude)
    incidence_cosines = compute_elevation_sine(
        seconds,
        np.degrees(np.arcsin(np.clip(polar, -1, 1))),
        longitude + np.degrees(np.arctan2(east, equatorial)),
    )
    orbit_angle = 2 * np.pi * (seconds[:, 0] / SECONDS_PER_DAY - _PERIHELION_UNIX_DAY)
    return PlaneGeometry(
        tilt=orientation.tilt,
        zenith_cosine=np.maximum(zenith_cosines, 0).mean(axis=1),
        incidence_cosine=(np.maximum(incidence_cosines, 0) * (zenith_cosines > 0)).mean(axis=1),
        extraterrestrial=_SOLAR_CONSTANT * (1 + 0.0334 * np.cos(orbit_angle / _DAYS_PER_ORBIT)),
    )


def transpose_irradiance(horizontal: ArrayLike, plane: PlaneGeometry) -> tuple[Doubles, Doubles]:
    """Return the irradiance on `plane` from the sun's direction, and from the sky and the ground.

    Args:
        horizontal: Global horizontal irradiance, with the plane's hours on the last axis.
    """
    horizontal = np.maximum(horizontal, 0.0)
    clearness = horizontal / (
        plane.extraterrestrial * np.maximum(plane.zenith_cosine, _MIN_CLEARNESS_COSINE)
    )
    diffuse_fraction = np.where(
        clearness <= 0.22,
        1 - 0.09 * clearness,
        np.where(
            clearness > 0.8, 0.165, np.polyval([12.336, -16.638, 4.388, -0.1604, 0.9511], clearness)
        ),
    )
    zenith_cosine = np.maximum(plane.zenith_cosine, _MIN_BEAM_COSINE)
    beam = horizontal * (1 - diffuse_fraction) * (plane.zenith_cosine > _MIN_BEAM_COSINE)
    # A forecast's upper quantile at dawn can imply more beam than reaches the atmosphere.
    beam = np.minimum(beam, plane.extraterrestrial * zenith_cosine)
    anisotropy = beam / zenith_cosine / plane.extraterrestrial
    directional = beam + (horizontal - beam) * anisotropy
    sky_view = (1 + np.cos(np.radians(plane.tilt))) / 2
    return (
        directional * plane.incidence_cosine / zenith_cosine,
        (horizontal - directional) * sky_view + horizontal * ALBEDO * (1 - sky_view),
    )


def estimate_horizontal_irradiance(measured: ArrayLike, sensor: PlaneGeometry) -> Doubles:
    """Invert `transpose_irradiance` for the values `measured` by a sensor that may be tilted.

    With the sun behind the sensor, an overcast and a clear sky can give the same value. The darker
    solution is returned, or the closest one if there is none.
    """
    measured = np.maximum(np.asarray(measured, float), 0)
    if not sensor.tilt:
        return np.asarray(measured)
    step = sensor.extraterrestrial * np.maximum(sensor.zenith_cosine, _MIN_CLEARNESS_COSINE)
    step = step / _CLEARNESS_STEPS
    candidates = np.arange(_CLEARNESS_STEPS + 1)[:, None] * step
    modelled = np.add(*transpose_irradiance(candidates, sensor))
    ceilings = np.maximum.accumulate(modelled, axis=0)
    upper = (ceilings < measured[..., None, :]).sum(axis=-2).clip(1, _CLEARNESS_STEPS)
    hours = np.arange(len(step))
    low, high = modelled[upper - 1, hours], modelled[upper, hours]
    interpolated = (upper - 1 + (measured - low) / np.maximum(high - low, 1e-9)) * step
    return np.where(measured > ceilings[-1], modelled.argmax(axis=0) * step, interpolated)


def convert_to_array_plane(
    measured: ArrayLike, sensor: PlaneGeometry, array: PlaneGeometry
) -> tuple[Doubles, Doubles]:
    """Return the directional and diffuse irradiance on `array`, given that `measured` on `sensor`.

    If both have the same orientation, the two parts add up to `measured`.
    """
    horizontal = estimate_horizontal_irradiance(measured, sensor)
    directional, diffuse = transpose_irradiance(horizontal, array)
    modelled = np.add(*transpose_irradiance(horizontal, sensor))
    # This also covers measurements that the sky model cannot reproduce, such as snow reflection.
    correction = np.maximum(measured, 0.0) / np.maximum(modelled, 1e-9)
    return directional * correction, diffuse * correction


def compute_relative_power(
    directional: Doubles,
    diffuse: Doubles,
    array: PlaneGeometry,
    air_temperature: ArrayLike,
    wind_speed: ArrayLike,
) -> Doubles:
    """Return the DC power as a fraction of the peak power, before system losses.

    Args:
        air_temperature: In °C.
        wind_speed: In m/s.
    """
    transmittance = np.expm1(-array.incidence_cosine / ANGULAR_LOSS_COEFFICIENT) / np.expm1(
        -1 / ANGULAR_LOSS_COEFFICIENT
    )
    effective = directional * transmittance + diffuse * DIFFUSE_TRANSMITTANCE
    heat_loss = HEAT_LOSS_FACTORS[0] + HEAT_LOSS_FACTORS[1] * np.asarray(wind_speed)
    module_temperature = air_temperature + (directional + diffuse) / heat_loss
    return np.asarray(effective / 1000 * (1 + TEMPERATURE_COEFFICIENT * (module_temperature - 25)))
