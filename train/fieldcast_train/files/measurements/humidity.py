"""Derivation of relative humidity from dew point, vapour pressure or vapour pressure deficit."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.units import get_conversion
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_train.files.measurements import headers
from fieldcast_train.files.measurements.samples import LocalSeries
from fieldcast_train.files.parsing.arrays import drop_nan
from fieldcast_train.files.parsing.column_roles import SeriesColumn
from fieldcast_train.files.parsing.normalization import normalize_header
from fieldcast_train.files.read_report import ColumnReport, FileReport

_DEW_POINT = re.compile(r"^(outdoor |outside )?(dew ?(point|pt)|taupunkt|t 2 mdew|td(ew)?\b)")
_DEFICIT = re.compile(r"^(vpd\b|vapou?r pressure deficit)")
_VAPOUR_PRESSURE = re.compile(r"^(eair|ea|vp|vap pres|vapou?r pressure)\b")
_NOT_A_MEAN = re.compile(r"\b(max|min|high|low|flag|qc|std|sat\w*)\b")


def derive_humidity(
    columns: list[SeriesColumn], all_series: list[LocalSeries], report: FileReport
) -> LocalSeries | None:
    """Derive relative humidity from the first suitable column, and mark it as used in `report`.

    Returns:
        None if `all_series` already has humidity or lacks air temperature, or if no column yields
        plausible values.
    """
    series_by_quantity = {series.quantity: series for series in all_series}
    air = series_by_quantity.get(Quantity.AIR_TEMPERATURE)
    if air is None or Quantity.RELATIVE_HUMIDITY in series_by_quantity:
        return None
    air_unit = next(used.source_unit for used in report.used_columns if used.label == air.label)
    for column in columns:
        if column.rows is not air.rows:
            continue
        for unit, humidity in _compute_humidity_by_unit(column, air.values, air_unit):
            if not _is_plausible(drop_nan(humidity)):
                continue
            values = np.where((humidity > 0) & (humidity < 120), np.minimum(humidity, 100), np.nan)
            report.used_columns.append(
                ColumnReport(
                    label=column.label,
                    quantity=Quantity.RELATIVE_HUMIDITY,
                    source_unit=unit,
                    is_unit_stated=True,
                    inference_note="humidity is derived from it and the air temperature",
                    value_count=len(drop_nan(values)),
                    minimum=np.nanmin(values),
                    maximum=np.nanmax(values),
                )
            )
            report.unused_columns = [c for c in report.unused_columns if c.label != column.label]
            return replace(
                air, label=column.label, quantity=Quantity.RELATIVE_HUMIDITY, values=values
            )
    return None


def _is_plausible(humidity: Doubles) -> bool:
    if not len(humidity):
        return False
    p2, p95 = np.quantile(humidity, (0.02, 0.95))
    return bool(p2 > 1 and 15 < p95 < 110)


def _compute_humidity_by_unit(
    column: SeriesColumn, air_celsius: Doubles, air_unit: str
) -> Iterator[tuple[str, Doubles]]:
    """Yield each unit that `column` could have, with the humidity in % that it implies."""
    name = normalize_header(column.label)
    is_dew_point, is_deficit = bool(_DEW_POINT.search(name)), bool(_DEFICIT.search(name))
    if _NOT_A_MEAN.search(name) or not (
        is_dew_point or is_deficit or _VAPOUR_PRESSURE.search(name)
    ):
        return
    values = column.get_values()
    values = np.where((values > -99) & (values < 6999), values, np.nan)  # missing-value codes
    quantity = Quantity.AIR_TEMPERATURE if is_dew_point else Quantity.PRESSURE
    stated_unit = headers.parse_header(quantity, column.label, column.subheaders, rank=0).unit
    default_units = [air_unit] if is_dew_point else ["kPa", "hPa"]
    for unit in [stated_unit.name] if stated_unit else default_units:
        if unit not in headers.get_file_units(quantity):
            continue
        factor, offset = get_conversion(quantity, unit)
        converted = values * factor + offset
        pressure_hpa = _compute_saturation_pressure(converted) if is_dew_point else converted
        ratio = pressure_hpa / _compute_saturation_pressure(air_celsius)
        yield unit, 100 * (1 - ratio if is_deficit else ratio)


def _compute_saturation_pressure(celsius: Doubles) -> Doubles:
    """Return the saturation vapour pressure in hPa (FAO-56, equation 11)."""
    return 6.108 * np.exp(17.27 * celsius / (celsius + 237.3))
