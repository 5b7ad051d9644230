"""Conversion of PVGIS hourly files to the global horizontal irradiance that a gateway measures.

PVGIS reports plane-of-array irradiance, and its satellite data is for one instant in each hour. A
gateway's pyranometer is horizontal, and its hourly rows are means.
"""

import re
from dataclasses import replace
from math import isnan

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldcast_edge.core.solar import compute_clear_sky_irradiance, compute_elevation_sine
from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.parsing.arrays import BoolArray
from fieldcast_train.files.parsing.layout import TableColumn, TextTable
from fieldcast_train.files.parsing.metadata import FileMetadata, find_number
from fieldcast_train.files.parsing.numbers import parse_numbers
from fieldcast_train.files.parsing.time_columns import TimeColumns
from fieldcast_train.files.parsing.time_zones import make_fixed_timezone
from fieldcast_train.options import ReadOptions

_ALBEDO = 0.2  # the value that PVGIS uses
_GLOBAL_COLUMN = "g(i)"
_COMPONENT_COLUMNS = ("gb(i)", "gd(i)", "gr(i)")  # beam, diffuse and ground-reflected
_WEATHER_UNITS = {"t2m": "degC", "ws10m": "m/s"}
_MIN_ELEVATION_SINE = 0.035  # 2 degrees


def is_pvgis_table(table: TextTable) -> bool:
    """Return whether `table` has PVGIS's global or beam irradiance column."""
    return any(_get_key(column) in (_GLOBAL_COLUMN, "gb(i)") for column in table.columns)


def convert_to_horizontal(
    table: TextTable, time_columns: TimeColumns, metadata: FileMetadata, options: ReadOptions
) -> tuple[TextTable, TimeColumns, FileMetadata]:
    """Return the table as hourly means on a horizontal plane, labelled by the hour's end in UTC.

    The method is recorded in the notes of the returned times.

    Raises:
        FieldcastError: The coordinates or the slope are missing, or the plane tracks on one axis.
    """
    latitude = options.latitude if isnan(metadata.latitude) else metadata.latitude
    longitude = options.longitude if isnan(metadata.longitude) else metadata.longitude
    if latitude is None or longitude is None or not re.search(r"(?i)\bslope", metadata.text):
        raise FieldcastError(
            f"{table.location}: the lines above the PVGIS table, with the coordinates and the "
            "slope, are missing. Use the file as downloaded, or run `fieldcast fetch pvgis`."
        )
    slope, azimuth = find_number("slope", metadata.text), find_number("azimuth", metadata.text)
    times = time_columns.times
    has_time = ~np.isnan(times.local_times)
    utc_times = np.where(has_time, times.local_times, np.nanmin(times.local_times))

    column_by_key = {_get_key(column): column for column in table.columns}
    keys = (_GLOBAL_COLUMN,) if _GLOBAL_COLUMN in column_by_key else _COMPONENT_COLUMNS
    source_columns = [column_by_key[key] for key in keys if key in column_by_key]
    components = [parse_numbers(c.cells, table.decimal_mark).values for c in source_columns]
    plane_irradiance = np.where(has_time, np.sum(components, axis=0), np.nan)
    faces_sun = np.ones(len(utc_times), bool)
    if slope == 0:
        horizontal, method = plane_irradiance, "horizontal"
    elif len(components) == len(_COMPONENT_COLUMNS) and slope >= 15:
        horizontal = components[2] / (_ALBEDO * (1 - np.cos(np.radians(slope))) / 2)
        method = f"on a {slope:g}° plane, converted to horizontal from its reflected component"
    elif isnan(azimuth) and not isnan(slope):
        raise FieldcastError(
            f"{table.location}: the plane tracks on one axis, so horizontal irradiance cannot be "
            "recovered. Download it with a fixed slope of 0, or run `fieldcast fetch pvgis`."
        )
    else:
        horizontal, faces_sun = _invert_transposition(
            plane_irradiance, utc_times, latitude, longitude, slope, azimuth
        )
        plane = "a two-axis tracking plane" if isnan(slope) else f"a {slope:g}° plane"
        method = f"on {plane}, converted to horizontal with the Perez model"

    hour_ends = (utc_times // SECONDS_PER_HOUR + 1) * SECONDS_PER_HOUR
    # The reanalysis has hourly means already. Only rows whose plane faces away are estimated.
    is_reanalysis = re.search(r"(?i)radiation database.*ERA5", metadata.text) is not None
    estimates = _compute_hourly_means(
        horizontal, faces_sun, utc_times, hour_ends, latitude, longitude
    )
    means = np.where(faces_sun, horizontal, estimates) if is_reanalysis else estimates
    columns = [
        TableColumn(
            name=source_columns[0].name,
            cells=pa.array(means.round(1)).cast(pa.string()),
            position=source_columns[0].position,
            subheaders=("global irradiance", "W/m2"),
        ),
        *(
            replace(column_by_key[key], subheaders=(unit,))
            for key, unit in _WEATHER_UNITS.items()
            if key in column_by_key
        ),
    ]
    note = f"PVGIS irradiance is {method}"
    if not is_reanalysis:
        note += "; instantaneous values are scaled to hourly means"
    times = replace(
        times, local_times=np.where(has_time, hour_ends, np.nan), notes=(*times.notes, note)
    )
    return (
        replace(table, columns=columns),
        replace(time_columns, times=times, timezone=make_fixed_timezone(0), timestamp_label="end"),
        replace(metadata, logger_name=f"pvgis_{latitude:g}_{longitude:g}", legend={}),
    )


def _get_key(column: TableColumn) -> str:
    """Return the header in lower case, without spaces, and with ASCII for full-width brackets."""
    return column.name.lower().replace(" ", "").replace("\uff08", "(").replace("\uff09", ")")


def _invert_transposition(
    plane_irradiance: Doubles,
    utc_times: Doubles,
    latitude: float,
    longitude: float,
    slope: float,
    azimuth: float,
) -> tuple[Doubles, BoolArray]:
    """Return the lowest horizontal irradiance that transposes to `plane_irradiance`.

    The second result marks the rows in which the plane faces the sun.

    Args:
        slope: Degrees from horizontal. NaN for two-axis tracking.
        azimuth: Degrees from south, as PVGIS states it.
    """
    from pvlib import irradiance, solarposition  # slow to import, and rarely needed

    is_daylight = plane_irradiance > 0
    target = plane_irradiance[is_daylight]
    times = pd.to_datetime(utc_times[is_daylight], unit="s", utc=True)
    position = solarposition.ephemeris(times, latitude, longitude)
    zenith = np.minimum(position["zenith"].to_numpy(), 89)
    solar_azimuth, cos_zenith = position["azimuth"].to_numpy(), np.cos(np.radians(zenith))
    extraterrestrial = irradiance.get_extra_radiation(times.day_of_year.to_numpy())
    tilt, orientation = (zenith, solar_azimuth) if isnan(slope) else (slope, azimuth + 180)
    geometry = tilt, orientation, zenith, solar_azimuth
    max_ghi = 0.85 * extraterrestrial * cos_zenith + 10  # the sky is bright even at sunset

    # Rows without a solution get the clear-sky value, or their own if that is higher.
    solution = np.maximum(compute_clear_sky_irradiance(cos_zenith), np.minimum(target, max_ghi))
    is_unsolved = np.ones(len(target), bool)
    previous_ghi, previous_poa = np.zeros(len(target)), np.zeros(len(target))
    # A linear scan, because transposition is not monotonic for a plane that faces away.
    for fraction in np.linspace(0, 1, 41)[1:]:
        ghi = fraction * max_ghi
        split = irradiance.erbs_driesse(ghi, zenith, dni_extra=extraterrestrial)
        poa = irradiance.get_total_irradiance(
            *geometry,
            dni=split["dni"],
            ghi=ghi,
            dhi=split["dhi"],
            dni_extra=extraterrestrial,
            albedo=_ALBEDO,
            model="perez-driesse",
        )["poa_global"]
        is_reached = is_unsolved & (poa >= target)
        weight = (target - previous_poa)[is_reached] / (poa - previous_poa)[is_reached]
        solution[is_reached] = previous_ghi[is_reached] + weight * (ghi - previous_ghi)[is_reached]
        is_unsolved &= ~is_reached
        previous_ghi, previous_poa = ghi, poa

    horizontal, faces_sun = plane_irradiance.copy(), np.ones(len(plane_irradiance), bool)
    horizontal[is_daylight] = solution
    faces_sun[is_daylight] = irradiance.aoi_projection(*geometry) > 0.6 * cos_zenith
    return horizontal, faces_sun


def _compute_hourly_means(
    horizontal: Doubles,
    faces_sun: BoolArray,
    utc_times: Doubles,
    hour_ends: Doubles,
    latitude: float,
    longitude: float,
) -> Doubles:
    """Multiply each instant's clear-sky index by the mean clear-sky irradiance of its hour."""
    elevation_sines = compute_elevation_sine(utc_times, latitude, longitude)
    is_sun_up = (elevation_sines > _MIN_ELEVATION_SINE) & ~np.isnan(horizontal)
    clear_sky = np.maximum(compute_clear_sky_irradiance(elevation_sines), 1)
    measured_indices = np.minimum(horizontal / clear_sky, 1.3)
    indices = np.where(is_sun_up, measured_indices, np.minimum(measured_indices, 1))
    # The index is unreliable with the sun near the horizon or behind the plane, so each row takes
    # that of the nearest reliable row within four hours.
    reliable_rows = np.flatnonzero(is_sun_up & faces_sun)
    if len(reliable_rows):
        reliable_rows = reliable_rows[np.argsort(utc_times[reliable_rows])]
        midpoints = (utc_times[reliable_rows][1:] + utc_times[reliable_rows][:-1]) / 2
        nearest_rows = reliable_rows[np.searchsorted(midpoints, utc_times)]
        is_near = np.abs(utc_times[nearest_rows] - utc_times) <= 4 * SECONDS_PER_HOUR
        indices = np.where(is_near, measured_indices[nearest_rows], indices)
    sample_times = hour_ends[:, None] - np.arange(300, SECONDS_PER_HOUR, 600)
    sample_sines = compute_elevation_sine(sample_times, latitude, longitude)
    mean_clear_sky = compute_clear_sky_irradiance(sample_sines).mean(axis=1)
    return np.where(np.isnan(horizontal), np.nan, indices * mean_clear_sky)
