"""Measured quantities, with their canonical units and physically valid ranges."""

from enum import IntEnum
from typing import NamedTuple

# A soil moisture index spans 0 to 1 while volumetric water content spans about 0.4 m3/m3.
INDEX_PER_VOLUME = 2.5


class Quantity(IntEnum):
    """A measured quantity. The database stores the integer values, so they must not change.

    The first nine members are the row indices of an hourly history. The others are stored as
    received, and `aggregate_hour` converts them to one of the first nine. The flow quantities have
    no hourly row.
    """

    SOIL_MOISTURE = 0
    SOIL_TEMPERATURE = 1
    AIR_TEMPERATURE = 2
    RELATIVE_HUMIDITY = 3
    IRRADIANCE = 4
    WIND_SPEED = 5
    PRESSURE = 6
    RAIN = 7
    IRRIGATION = 8
    SOIL_MOISTURE_INDEX = 9
    ILLUMINANCE = 10
    RAIN_COUNTER = 11
    RAIN_RATE = 12
    IRRIGATION_SECONDS = 13
    SOIL_TENSION = 14
    FLOW_COUNTER = 15
    FLOW_RATE = 16
    FLOW_VOLUME = 17
    RAIN_CORRECTION = 18  # added by the gateway: rain that the preferred rain source missed

    @property
    def key(self) -> str:
        """The name used in payloads, files and command-line options."""
        return self.name.lower()

    @property
    def unit(self) -> str:
        """The canonical unit, in which values are stored and published."""
        return QUANTITY_SPECS[self].unit


class QuantitySpec(NamedTuple):
    """The canonical unit of a quantity, and its inclusive valid range in that unit."""

    unit: str
    minimum: float
    maximum: float


QUANTITY_SPECS: dict[Quantity, QuantitySpec] = {
    Quantity.SOIL_MOISTURE: QuantitySpec("m3/m3", 0.0, 1.0),
    Quantity.SOIL_TEMPERATURE: QuantitySpec("degC", -50.0, 80.0),
    Quantity.AIR_TEMPERATURE: QuantitySpec("degC", -70.0, 65.0),
    # Hygrometers exceed 100% in fog and pyranometers read below 0 at night. Aggregation clips both.
    Quantity.RELATIVE_HUMIDITY: QuantitySpec("%", 0.0, 105.0),
    Quantity.IRRADIANCE: QuantitySpec("W/m2", -30.0, 1800.0),
    Quantity.WIND_SPEED: QuantitySpec("m/s", 0.0, 75.0),
    Quantity.PRESSURE: QuantitySpec("hPa", 450.0, 1100.0),
    Quantity.RAIN: QuantitySpec("mm", 0.0, 400.0),
    Quantity.IRRIGATION: QuantitySpec("mm", 0.0, 400.0),
    Quantity.SOIL_MOISTURE_INDEX: QuantitySpec("%", 0.0, 100.0),
    Quantity.ILLUMINANCE: QuantitySpec("lx", 0.0, 230_000.0),
    Quantity.RAIN_COUNTER: QuantitySpec("mm", 0.0, 1_000_000.0),
    Quantity.RAIN_RATE: QuantitySpec("mm/h", 0.0, 1000.0),
    Quantity.IRRIGATION_SECONDS: QuantitySpec("s", 0.0, 86_400.0),
    Quantity.SOIL_TENSION: QuantitySpec("kPa", 0.0, 2000.0),
    Quantity.FLOW_COUNTER: QuantitySpec("L", 0.0, 1e12),
    Quantity.FLOW_RATE: QuantitySpec("L/h", 0.0, 1e7),
    Quantity.FLOW_VOLUME: QuantitySpec("L", 0.0, 1e7),
    Quantity.RAIN_CORRECTION: QuantitySpec("mm", -400.0, 400.0),
}
# The quantities that a message, a file or the configuration may name.
QUANTITY_BY_KEY: dict[str, Quantity] = {
    quantity.key: quantity for quantity in Quantity if quantity is not Quantity.RAIN_CORRECTION
}
MOISTURE_QUANTITIES = (Quantity.SOIL_MOISTURE, Quantity.SOIL_MOISTURE_INDEX, Quantity.SOIL_TENSION)
FLOW_QUANTITIES = (Quantity.FLOW_COUNTER, Quantity.FLOW_VOLUME, Quantity.FLOW_RATE)
HOURLY_QUANTITIES: tuple[Quantity, ...] = tuple(Quantity)[: Quantity.IRRIGATION + 1]
