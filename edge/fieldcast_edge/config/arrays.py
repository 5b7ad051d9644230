"""The [arrays.NAME] tables of gateway.toml."""

from typing import Annotated

from msgspec import Meta, Struct

Tilt = Annotated[float, Meta(ge=0, le=90)]
Azimuth = Annotated[float, Meta(ge=0, le=360)]


class ArrayConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """A fixed photovoltaic array.

    Attributes:
        station: The station that measures irradiance, itself or through `weather_from`.
        peak_kw: The nominal DC power at 1000 W/m2 and 25 °C.
        tilt: Degrees from horizontal.
        azimuth: The direction that it faces, in degrees clockwise from north. None is the equator.
        losses_percent: Inverter, wiring, soiling and ageing losses.
    """

    station: str
    peak_kw: Annotated[float, Meta(gt=0, le=1e6)]
    tilt: Tilt
    azimuth: Azimuth | None = None
    losses_percent: Annotated[float, Meta(ge=0, lt=100)] = 14.0
