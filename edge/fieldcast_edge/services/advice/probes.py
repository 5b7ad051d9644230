"""A zone's probes: the soil layer that each represents, and whether its reading is usable."""

from collections.abc import Sequence
from itertools import pairwise
from math import isfinite
from typing import Literal, TypeVar, get_args

import numpy as np
from msgspec import Struct

from fieldcast_edge.config.soil_textures import DEFAULT_INDEX_TEXTURE
from fieldcast_edge.config.zones import ProbeConfig, SoilConfig, ZoneConfig
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.retention import index_to_tension, tension_to_index
from fieldcast_edge.core.util.arrays import Doubles, Floats
from fieldcast_edge.services.advice.payload import ProbeView

# These forecast statuses concern the model. Any other status, including one added later, means
# that the reading itself is unreliable.
VALID_SENSOR_STATUSES = ("ok", "warming_up", "no_coordinates", "fallback")

MM_PER_CM = 10
# Mineral soil has a porosity of at most about 0.5 m3/m3. A peat or substrate is recognized by its
# higher field capacity, and holds at most this much more.
_MAX_MINERAL_POROSITY = 0.55
_MAX_DRAINABLE_WATER = 0.25
# No soil dries below this fraction of its field capacity, except sand, which can read zero.
_AIR_DRY_FRACTION = 0.1
_MAX_SAND_CAPACITY = 0.125
_HYSTERESIS = 0.02
_DEFAULT_INDEX_POINTS = SoilConfig(soil=DEFAULT_INDEX_TEXTURE).volumetric_points

ProbeUnit = Literal["m3/m3", "index", "kPa"]
_Values = TypeVar("_Values", float, Doubles)


class SoilLayer(Struct, frozen=True, kw_only=True):
    """The thresholds of the soil around one probe.

    Attributes:
        field_capacity, refill_point: On the scale of the probe's hourly history.
        readily_available_water: The water between the two thresholds, in m3/m3.
    """

    field_capacity: float
    refill_point: float
    readily_available_water: float

    def compute_depletion(self, readings: _Values) -> _Values:
        """Convert readings to depletion in m3/m3, which is negative above field capacity."""
        threshold_range = self.field_capacity - self.refill_point
        return (self.field_capacity - readings) * self.readily_available_water / threshold_range


class ValidProbe(Struct, frozen=True, kw_only=True):
    """A probe whose latest reading is usable, with its history and moisture forecast."""

    station: str
    config: ProbeConfig
    depth_cm: float
    layer: SoilLayer
    history: Hourly
    forecast: Forecast

    def get_past_depletion(self, hour_count: int) -> Doubles:
        """Return the depletion in m3/m3 for the hours up to the latest reading's. Gaps are NaN."""
        end = self.forecast.origin + 1
        readings = self.history.get_range(end - hour_count, end)[Quantity.SOIL_MOISTURE]
        return np.asarray(self.layer.compute_depletion(readings.astype(np.float64)))


def get_probe_unit(history: Hourly) -> ProbeUnit:
    """Return the unit in which the station's probe reports."""
    if history.is_tension:
        return "kPa"
    return "index" if history.is_index else "m3/m3"


def get_soil_layer(zone: ZoneConfig, probe: ProbeConfig, unit: ProbeUnit) -> SoilLayer | None:
    """Return the probe's layer, preferring the probe's own soil keys to the zone's.

    Returns:
        None if no thresholds are configured in `unit`. Units are never mixed.
    """
    points = volumetric_points = probe.volumetric_points or zone.volumetric_points
    if unit == "index":
        points = probe.index_points or zone.index_points
    elif unit == "kPa":
        tensions = probe.tension_points or zone.tension_points
        points = (
            (tension_to_index(tensions[0]), tension_to_index(tensions[1])) if tensions else None
        )
    if points is None or (water_points := volumetric_points or _DEFAULT_INDEX_POINTS) is None:
        return None
    return SoilLayer(
        field_capacity=points[0],
        refill_point=points[1],
        readily_available_water=water_points[0] - water_points[1],
    )


def describe_missing_thresholds(unit: ProbeUnit) -> str:
    """Return the fault of a probe whose zone has no thresholds in `unit`, and its remedy."""
    if unit == "kPa":
        return "it reports tension; set field_capacity_kpa and refill_point_kpa"
    if unit == "index":
        return (
            "it reports an index, not volumetric water content; set index_field_capacity and "
            "index_refill_point to its readings in wet soil and when irrigation is due"
        )
    return "it reports volumetric water content; set soil, or field_capacity and refill_point"


def convert_for_display(value: float, unit: str | None) -> float:
    """Convert a value on the scale of the hourly history to a rounded one in `unit`."""
    return round(index_to_tension(value), 1) if unit == "kPa" else round(value, 4)


def compute_layer_thicknesses(probes: Sequence[ProbeConfig], root_depth_cm: float) -> list[float]:
    """Return the thickness in mm of the part of the root zone that is nearest to each probe.

    Probes at the same depth divide their layer equally. A probe far below the roots gets 0.
    """
    depths = [probe.depth_cm or root_depth_cm / 2 for probe in probes]
    levels = sorted(set(depths))
    midpoints = (min((upper + lower) / 2, root_depth_cm) for upper, lower in pairwise(levels))
    bounds = dict(zip(levels, pairwise([0.0, *midpoints, root_depth_cm]), strict=False))
    return [
        MM_PER_CM * (bounds[depth][1] - bounds[depth][0]) / depths.count(depth) for depth in depths
    ]


def get_configured_layer(zone: ZoneConfig, probe: ProbeConfig) -> SoilLayer | None:
    """Return the layer in any unit that has thresholds, for use before the probe has reported."""
    layers = (get_soil_layer(zone, probe, unit) for unit in get_args(ProbeUnit))
    return next(filter(None, layers), None)


def compute_available_water(zone: ZoneConfig) -> float | None:
    """Return the mm between field capacity and the refill point; None if a setting is missing."""
    if zone.missing_keys or (root_depth_cm := zone.max_root_depth_cm) is None:
        return None
    if not zone.probes and (points := zone.volumetric_points):
        return (points[0] - points[1]) * MM_PER_CM * root_depth_cm
    total_mm = 0.0
    thicknesses = compute_layer_thicknesses(zone.probes, root_depth_cm)
    for probe, thickness in zip(zone.probes, thicknesses, strict=True):
        if (layer := get_configured_layer(zone, probe)) is None:
            return None
        total_mm += layer.readily_available_water * thickness
    return total_mm


def assess_probe(
    zone: ZoneConfig, probe: ProbeConfig, history: Hourly | None, forecast: Forecast | None
) -> tuple[ProbeView, ValidProbe | None]:
    """Return the probe's entry in the advice payload, and its data unless it has a fault."""
    if history is None or forecast is None or not isfinite(forecast.latest_value):
        return ProbeView(station=probe.station, fault="no soil moisture has been received"), None
    unit = get_probe_unit(history)
    layer = get_soil_layer(zone, probe, unit)
    view = ProbeView(
        station=probe.station,
        unit=unit,
        moisture=convert_for_display(forecast.latest_value, unit),
        field_capacity=convert_for_display(layer.field_capacity, unit) if layer else None,
        refill_point=convert_for_display(layer.refill_point, unit) if layer else None,
        fault=_find_fault(layer, unit, history, forecast),
    )
    if layer is None or view.fault:
        return view, None
    return view, ValidProbe(
        station=probe.station,
        config=probe,
        depth_cm=probe.depth_cm or (zone.root_depth_cm or 0.0) / 2,
        layer=layer,
        history=history,
        forecast=forecast,
    )


def _find_fault(
    layer: SoilLayer | None, unit: ProbeUnit, history: Hourly, forecast: Forecast
) -> str | None:
    if forecast.status not in VALID_SENSOR_STATUSES:
        return f"{forecast.status.replace('_', ' ')} ({forecast.reason.rstrip('.')})"
    if layer is None:
        return describe_missing_thresholds(unit)
    readings = history.values[Quantity.SOIL_MOISTURE]
    air_dry = layer.field_capacity * _AIR_DRY_FRACTION
    if layer.field_capacity > _MAX_SAND_CAPACITY and _has_dropped_below(readings, air_dry):
        return "its reading is too low for this soil; it may be out of the ground or broken"
    saturation = max(_MAX_MINERAL_POROSITY, layer.field_capacity + _MAX_DRAINABLE_WATER)
    if unit == "m3/m3" and _is_below_limit(-readings, -saturation):
        return "its reading is above saturation; it may be in standing water or broken"
    return None


def _has_dropped_below(readings: Floats, limit: float) -> bool:
    """Return `_is_below_limit`, unless the soil was seen to dry to that level gradually."""
    if not _is_below_limit(readings, limit):
        return False
    readings = readings[np.isfinite(readings)]
    moist_indices = np.flatnonzero(readings >= limit + _HYSTERESIS)
    return not len(moist_indices) or bool(readings[moist_indices[-1] + 1] < limit)


def _is_below_limit(readings: Floats, limit: float) -> bool:
    """Return whether a reading fell below `limit`, and no later one has clearly recovered."""
    is_below = readings < limit
    if not is_below.any():
        return False
    return not (readings[np.flatnonzero(is_below)[-1] :] >= limit + _HYSTERESIS).any()
