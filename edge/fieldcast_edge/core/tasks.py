"""Registry of the forecast tasks."""

from msgspec import Struct

from fieldcast_edge.core.quantities import Quantity


class ForecastTask(Struct, frozen=True, kw_only=True):
    """A time series that the gateway forecasts.

    Attributes:
        name: Identifier in manifests, topics, file names and command-line options.
        quantity: The predicted quantity.
        horizon: Number of hours predicted after the forecast origin.
        decimals: Decimal places of the published values.
    """

    name: str
    quantity: Quantity
    horizon: int
    decimals: int


MOISTURE = ForecastTask(name="moisture", quantity=Quantity.SOIL_MOISTURE, horizon=72, decimals=4)
IRRADIANCE = ForecastTask(name="irradiance", quantity=Quantity.IRRADIANCE, horizon=24, decimals=1)

FORECAST_TASKS: dict[str, ForecastTask] = {task.name: task for task in (MOISTURE, IRRADIANCE)}
