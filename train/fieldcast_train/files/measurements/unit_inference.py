"""Conversion to standard units. Physical limits verify a stated unit, or identify a missing one."""

from dataclasses import replace

import numpy as np

from fieldcast_edge.core.quantities import QUANTITY_SPECS, Quantity
from fieldcast_edge.core.times import SECONDS_PER_DAY
from fieldcast_edge.core.units import get_conversion, get_supported_units
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files.measurements import header_patterns
from fieldcast_train.files.measurements.irradiance import convert_irradiance
from fieldcast_train.files.measurements.precipitation import convert_precipitation
from fieldcast_train.files.measurements.samples import ConvertedSeries, RawSeries

MAX_VOLUMETRIC_PERCENT = 65  # only peat holds more water


def convert_to_standard_unit(raw: RawSeries) -> ConvertedSeries:
    """Convert a series that has at least one valid value.

    Raises:
        FieldcastError: The values contradict the stated unit, or fit several units. The message
            names the --unit option that resolves it.
    """
    match raw.quantity:
        case Quantity.SOIL_MOISTURE | Quantity.SOIL_MOISTURE_INDEX:
            return _convert_moisture(raw)
        case Quantity.SOIL_TENSION:
            return _convert_tension(raw)
        case Quantity.AIR_TEMPERATURE | Quantity.SOIL_TEMPERATURE:
            return _convert_temperature(raw)
        case Quantity.RELATIVE_HUMIDITY:
            return _convert_humidity(raw)
        case Quantity.PRESSURE:
            return _convert_pressure(raw)
        case Quantity.WIND_SPEED:
            return _convert_wind_speed(raw)
        case Quantity.IRRADIANCE:
            return convert_irradiance(raw)
        case Quantity.RAIN | Quantity.IRRIGATION:
            return convert_precipitation(raw)
        case quantity:
            return _convert_from(raw, raw.unit or quantity.unit)


def find_plausible_pressure_units(values: Doubles) -> list[str]:
    """Return the units in which the median of `values`, which has no NaN, is an air pressure."""
    spec, median = QUANTITY_SPECS[Quantity.PRESSURE], np.median(values)
    return [
        unit
        for unit in get_supported_units(Quantity.PRESSURE)
        if spec.minimum <= median * get_conversion(Quantity.PRESSURE, unit)[0] <= spec.maximum
    ]


def _convert_from(raw: RawSeries, unit: str, inference_note: str | None = None) -> ConvertedSeries:
    factor, offset = get_conversion(raw.quantity, unit)
    return ConvertedSeries(
        quantity=raw.quantity,
        values=raw.values * factor + offset,
        source_unit=unit,
        inference_note=inference_note,
    )


def _convert_moisture(raw: RawSeries) -> ConvertedSeries:
    median, p95 = np.quantile(raw.valid_values, (0.5, 0.95), method="lower")
    if median > 100:
        raise FieldcastError(
            f'{raw.location}, column "{raw.label}": a median of {median:.4g} is neither a fraction '
            "nor a percentage. Raw counts need the probe's readings in dry and in wet soil, as in "
            f"--calibration {raw.selector}=DRY:0,WET:100."
        )
    is_percent = median > 1 or (p95 > 1.5 and raw.unit != "m3/m3")
    scale_unit = "%" if is_percent else "fraction"
    if raw.unit == "index":
        return _convert_to_index(raw, scale_unit)
    if raw.quantity == Quantity.SOIL_MOISTURE_INDEX:
        return _convert_to_index(raw, raw.unit or "%")
    if raw.unit and raw.has_user_unit:
        return _convert_from(raw, raw.unit)

    is_volumetric = (
        raw.unit == "m3/m3"
        or raw.is_hourly_table
        or header_patterns.VOLUMETRIC_MOISTURE.search(raw.keywords)
    )
    if not is_volumetric and (evidence := _find_index_evidence(raw, p95, is_percent)):
        hint = " (pass --unit soil_moisture=% if it is volumetric)" if is_percent else ""
        return _convert_to_index(raw, scale_unit, evidence + hint)
    if raw.unit and (raw.unit == "%") == is_percent:
        return _convert_from(raw, raw.unit)
    if is_percent:
        note = f"values near {median:.3g} are percentages"
        if not is_volumetric:
            note += " by volume (pass --unit soil_moisture=index if they are relative)"
        return _convert_from(raw, "%", note)
    return _convert_from(raw, "m3/m3", "values below 1 are fractions" if raw.unit else None)


def _find_index_evidence(raw: RawSeries, p95: float, is_percent: bool) -> str | None:
    """Return why the series is a relative index and not volumetric water content, or None."""
    if header_patterns.MOISTURE_INDEX.search(raw.keywords):
        return "this type of probe reports an index, not volumetric water content"
    if p95 > (MAX_VOLUMETRIC_PERCENT if is_percent else MAX_VOLUMETRIC_PERCENT / 100 + 0.1):
        return f"it reaches {p95:.3g}, more water than soil holds"
    if is_percent and not np.any(raw.valid_values % 1):
        return "integer percentages are typical of index probes"
    return None


def _convert_to_index(raw: RawSeries, unit: str, note: str | None = None) -> ConvertedSeries:
    converted = _convert_from(replace(raw, quantity=Quantity.SOIL_MOISTURE_INDEX), unit, note)
    return replace(converted, source_unit="index")


def _convert_tension(raw: RawSeries) -> ConvertedSeries:
    converted = _convert_from(raw, raw.unit or "kPa")
    if np.nanmedian(converted.values) >= 0:
        return converted
    note = "negative values are matric potential, so their sign is reversed"
    return replace(converted, values=-converted.values, inference_note=note)


def _convert_temperature(raw: RawSeries) -> ConvertedSeries:
    if raw.unit and raw.has_user_unit:
        return _convert_from(raw, raw.unit)
    median, p95 = np.quantile(raw.valid_values, (0.5, 0.95), method="lower")
    max_median, max_p95 = (50, 56) if raw.quantity == Quantity.AIR_TEMPERATURE else (55, 70)
    if raw.duration_days > 2:
        max_median -= 6  # the record includes nights
    if 200 < median < 340:
        likely_unit = "K"
    elif median > 135:
        raise raw.make_unit_error(f"a median of {median:.4g} is not a temperature.", "degC")
    elif median > max_median or (p95 > max_p95 and len(raw.valid_values) > 20):
        likely_unit = "degF"
    else:
        likely_unit = "degC"  # or cold weather in Fahrenheit

    if raw.unit:
        if likely_unit != raw.unit and (raw.unit, likely_unit) != ("degF", "degC"):
            raise raw.make_unit_error(f"a median of {median:.3g} is not {raw.unit}.", likely_unit)
        return _convert_from(raw, raw.unit)
    if likely_unit != "degC":
        return _convert_from(raw, likely_unit, f"values up to {p95:.3g} are too high for degC")
    if raw.has_imperial_columns:
        if raw.quantity == Quantity.SOIL_TEMPERATURE and np.quantile(raw.valid_values, 0.25) < 25:
            return _convert_from(raw, "degC", "values are too low for degF")
        raise raw.make_unit_error("has no unit, and another column is in Fahrenheit.", "degF")
    if not raw.is_hourly_table and (winter_mean := _compute_winter_mean(raw)) > 24:
        raise raw.make_unit_error(
            f"averages {winter_mean:.0f} in winter, too high for degC at this latitude.", "degF"
        )
    return _convert_from(raw, "degC")


def _compute_winter_mean(raw: RawSeries) -> float:
    """Return the mean of November to March, or of May to September in the southern hemisphere.

    The result is NaN within 36° of the equator, and with fewer than 24 winter values.
    """
    day_of_year = (raw.local_times / SECONDS_PER_DAY + (183 if raw.latitude < 0 else 0)) % 365.25
    values = raw.values[((day_of_year < 80) | (day_of_year > 310)) & ~np.isnan(raw.values)]
    return float(values.mean()) if abs(raw.latitude) > 36 and len(values) >= 24 else np.nan


def _convert_humidity(raw: RawSeries) -> ConvertedSeries:
    values, unit = raw.valid_values, raw.unit or "%"
    likely_unit = "fraction" if np.quantile(values, 0.9) <= 1.1 and values.max() > 0 else "%"
    if raw.has_user_unit or likely_unit == unit:
        return _convert_from(raw, unit)
    return _convert_from(raw, likely_unit, f"values near {np.median(values):.2g} are {likely_unit}")


def _convert_pressure(raw: RawSeries) -> ConvertedSeries:
    units, median = find_plausible_pressure_units(raw.valid_values), np.median(raw.valid_values)
    if raw.unit and (raw.has_user_unit or raw.unit in units):
        return _convert_from(raw, raw.unit)
    if not units:
        raise raw.make_unit_error(f"a median of {median:.4g} is not an air pressure.", "hPa")
    if units[0] == "hPa" and raw.unit is None:
        return _convert_from(raw, "hPa")
    return _convert_from(raw, units[0], f"values near {median:.5g} fit no other unit")


def _convert_wind_speed(raw: RawSeries) -> ConvertedSeries:
    if raw.unit is None and not raw.is_hourly_table and raw.valid_values.any():
        if raw.has_imperial_columns:
            raise raw.make_unit_error("has no unit, and another column is in Fahrenheit.", "mph")
        if (median := np.median(raw.valid_values)) > 10 and raw.duration_days > 7:
            raise raw.make_unit_error(f"a median of {median:.3g} is too high for m/s.", "km/h")
    return _convert_from(raw, raw.unit or "m/s")
