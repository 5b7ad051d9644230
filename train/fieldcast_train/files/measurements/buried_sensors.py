"""Inference of sensor depths and heights, and of which generically named sensors are in the soil.

A header such as "temp_20cm" or "Humidity" says what is measured only together with the others.
"""

import re
from dataclasses import replace

import numpy as np

from fieldcast_edge.core.quantities import MOISTURE_QUANTITIES, Quantity
from fieldcast_train.files.measurements import header_patterns, headers
from fieldcast_train.files.measurements.headers import Exclusion, HeaderInfo
from fieldcast_train.files.parsing.arrays import drop_nan
from fieldcast_train.files.parsing.column_roles import SeriesColumn

type Classifications = dict[SeriesColumn, HeaderInfo | Exclusion]

# What a header that names neither the air nor the soil means for a buried sensor.
_BURIED_QUANTITY = {
    Quantity.AIR_TEMPERATURE: Quantity.SOIL_TEMPERATURE,
    Quantity.RELATIVE_HUMIDITY: Quantity.SOIL_MOISTURE,
}
_WEATHER_QUANTITIES = (
    *headers.MAST_QUANTITIES,
    Quantity.RAIN,
    Quantity.IRRADIANCE,
    Quantity.PRESSURE,
)
_MIN_SCREEN_HEIGHT_CM = 100  # no standard air sensor is mounted lower
_MAX_TOPSOIL_DEPTH_CM = 30
_USUAL_SCREEN_HEIGHT_CM = 150


def resolve_sensor_positions(classifications: Classifications) -> Classifications:
    """Return the classifications with buried sensors reassigned, and depths and heights set."""
    results = dict(classifications)
    infos = {column: info for column, info in results.items() if isinstance(info, HeaderInfo)}
    probes = {c: info for c, info in infos.items() if info.quantity in MOISTURE_QUANTITIES}
    for column, info in infos.items():
        if not _is_generic(info):
            continue
        if info.quantity == Quantity.RELATIVE_HUMIDITY and _repeats_probe(column, list(probes)):
            results[column] = Exclusion("a copy of the soil moisture")
        elif _is_buried(column, infos):
            results[column] = _move_into_soil(column, info)

    # The only thermometer of a logger that measures nothing but soil moisture is in the probe.
    infos = {column: info for column, info in results.items() if isinstance(info, HeaderInfo)}
    others = [(c, info) for c, info in infos.items() if info.quantity not in MOISTURE_QUANTITIES]
    if len(others) < len(infos) and all(i.quantity == Quantity.AIR_TEMPERATURE for _, i in others):
        for column, info in others:
            if _is_generic(info) and info.level_cm is None:
                infos[column] = _move_into_soil(column, info)

    groups: dict[tuple[Quantity, int], dict[SeriesColumn, HeaderInfo]] = {}
    for column, info in infos.items():
        groups.setdefault((info.quantity, info.rank), {})[column] = info
    for group in groups.values():
        results.update(zip(group, _infer_levels(list(group.values())), strict=True))
    return results


def _is_generic(info: HeaderInfo) -> bool:
    return (
        info.quantity in _BURIED_QUANTITY
        and info.rank > 0
        and not header_patterns.AIR.search(info.keywords)
    )


def _move_into_soil(column: SeriesColumn, info: HeaderInfo) -> HeaderInfo:
    quantity = _BURIED_QUANTITY[info.quantity]
    return headers.parse_header(quantity, column.label, column.subheaders, rank=info.rank)


def _repeats_probe(column: SeriesColumn, probe_columns: list[SeriesColumn]) -> bool:
    values = drop_nan(column.get_values())
    return len(np.unique(values)) > 1 and any(
        np.array_equal(values, drop_nan(probe.get_values())) for probe in probe_columns
    )


def _is_buried(column: SeriesColumn, infos: dict[SeriesColumn, HeaderInfo]) -> bool:
    """Return whether the header has a depth, or a thermometer is labelled like a moisture probe."""
    info = infos[column]
    buried = _move_into_soil(column, info)
    probes = [other for other in infos.values() if other.quantity in MOISTURE_QUANTITIES]
    if buried.level_cm is not None:
        is_at_probe_depth = any(probe.level_cm == buried.level_cm for probe in probes)
        return is_at_probe_depth or buried.level_cm < _get_depth_limit_cm(info.quantity, infos)
    label_words = _get_label_words(buried)
    if info.quantity != Quantity.AIR_TEMPERATURE or not label_words:
        return False
    # A label that a weather sensor has too names the station.
    weather = [
        other
        for other in infos.values()
        if other is not info and other.quantity in _WEATHER_QUANTITIES
    ]
    is_probe_label = len(probes) > 1 or (
        bool(weather) and not any(label_words <= _get_label_words(other) for other in weather)
    )
    return is_probe_label and any(label_words == _get_label_words(probe) for probe in probes)


def _get_label_words(info: HeaderInfo) -> set[str]:
    return set(header_patterns.NON_LABEL_WORDS.sub("", info.keywords).split())


def _get_depth_limit_cm(quantity: Quantity, infos: dict[SeriesColumn, HeaderInfo]) -> float:
    """Return the level below which a generically named sensor is buried, given the other levels.

    Levels of 10, 50 and 100 cm are a soil profile, whereas 0.5, 2 and 10 m are a mast.
    """
    levels_cm = [
        level_cm
        for column, info in infos.items()
        if info.quantity == quantity
        and _is_generic(info)
        and (level_cm := _move_into_soil(column, info).level_cm) is not None
    ]
    if min(levels_cm) <= _MAX_TOPSOIL_DEPTH_CM:
        return _USUAL_SCREEN_HEIGHT_CM
    return 0 if max(levels_cm) >= _USUAL_SCREEN_HEIGHT_CM else _MIN_SCREEN_HEIGHT_CM


def _infer_levels(infos: list[HeaderInfo]) -> list[HeaderInfo]:
    """Treat the numbers of SM_5, SM_10 and SM_20 as depths, but not those of SM_1, SM_2, SM_3."""
    matches = [m for info in infos if (m := re.fullmatch(r"(\D*?) (\d[\d.]*)(\D*)", info.keywords))]
    numbers = [float(match[2]) for match in matches]
    if (
        len(numbers) < max(2, len(infos))
        or all(number.is_integer() and number <= len(numbers) + 2 for number in numbers)  # ordinals
        or max(numbers) > 2000  # serial numbers
        or any(header_patterns.PROBE_ID.search(info.keywords) for info in infos)
        or any(info.level_cm is not None for info in infos)
    ):
        return infos
    max_metres = 100 if infos[0].quantity in headers.MAST_QUANTITIES else 2
    cm_per_unit = 100 if max(numbers) <= max_metres else 1
    return [
        replace(info, level_cm=cm_per_unit * float(match[2]), keywords=match[1] + match[3])
        for info, match in zip(infos, matches, strict=True)
    ]
