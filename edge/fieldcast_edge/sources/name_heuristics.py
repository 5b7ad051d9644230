"""Inference of a field's quantity from a name that the device's owner chose."""

import re
from functools import lru_cache

from fieldcast_edge.core.quantities import QUANTITY_BY_KEY
from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.sources.parse_result import UNMAPPED, FieldSpec

# The first matching pattern applies.
_SPECS_BY_PATTERN = [
    (r"indoor|inside|internal|chip|cpu|dew|sea_?level|volt|adc|batt", UNMAPPED),
    (r"(?<![a-z])(raw|uv)|raw(?![a-z])", UNMAPPED),  # but not "strawberry"
    (r"absolute_?hum|leaf|threshold|target|setpoint|gust", UNMAPPED),
    (r"tension|tensiometer|watermark|centibar|cbar", FieldSpec(Q.SOIL_TENSION, "kPa")),
    (r"matric|water_?potential", FieldSpec(Q.SOIL_TENSION, "-kPa")),
    (r"flow_?rate", FieldSpec(Q.FLOW_RATE, "L/min")),
    (r"(?<![a-z])(rain|precip).*(rate|intensity)", FieldSpec(Q.RAIN_RATE, "mm/h")),
    (r"(?<![a-z])(rain|precip).*total|total_?(rain|precip)", FieldSpec(Q.RAIN_COUNTER, "mm")),
    (r"(water|flow).*(total|counter|meter)|total.*(water|flow)", FieldSpec(Q.FLOW_COUNTER, "L")),
    (r"tank|pipe|pump|outlet", UNMAPPED),  # a flow meter may be there, but no weather sensor
    (r"vwc|volumetric|water_?content", FieldSpec(Q.SOIL_MOISTURE, "%")),
    (r"(soil|ground).*temp|temp.*soil", FieldSpec(Q.SOIL_TEMPERATURE, "degC")),
    (r"moist|soil.*hum", FieldSpec(Q.SOIL_MOISTURE_INDEX, "%")),
    (r"(air|out|ambient|bm[ep]\d|sht|dht).*temp", FieldSpec(Q.AIR_TEMPERATURE, "degC")),
    (r"humidity", FieldSpec(Q.RELATIVE_HUMIDITY, "%")),
    (r"irradiance|solar_?radiation|pyranometer", FieldSpec(Q.IRRADIANCE, "W/m2")),
    (r"wind_?speed", FieldSpec(Q.WIND_SPEED, "m/s")),
    (r"illuminance|lux", FieldSpec(Q.ILLUMINANCE, "lx")),
    (r"^pressure|(air|baro|atmos|bm[ep]\d).*pressure", FieldSpec(Q.PRESSURE, "hPa")),
]


@lru_cache(maxsize=1024)
def infer_field_spec(name: str) -> FieldSpec:
    """Return a spec with `is_guess` set. Its quantity is None if `name` implies none."""
    normalized_name = name[-64:].lower().replace("-", "_")
    for pattern, spec in _SPECS_BY_PATTERN:
        if re.search(pattern, normalized_name):
            is_fahrenheit = spec.unit == "degC" and normalized_name.endswith(("_f", "fahrenheit"))
            return spec._replace(unit="degF" if is_fahrenheit else spec.unit, is_guess=True)
    quantity = QUANTITY_BY_KEY.get(normalized_name)
    return UNMAPPED if quantity is None else FieldSpec(quantity, quantity.unit, is_guess=True)
