"""The payload of `<prefix>/<array>/pv`."""

from msgspec import Struct

from fieldcast_edge.core.forecast import ForecastStatus
from fieldcast_edge.services.photovoltaic.energy import EnergyBand


class PvMessage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A PV forecast. Element k of a band is the mean kW in the hour ending at `origin` + k + 1 h.

    Times are UTC. Do not act on the forecast after `valid_until`. `status`, `reason` and `model`
    are those of the station's irradiance forecast. Days are in the site's time zone, and `date` is
    today. `today_kwh` includes the hours that have passed, and `remaining_kwh` starts at `issued`.
    An energy is null if a stale forecast no longer covers its day.
    """

    array: str
    station: str
    origin: str
    issued: str
    valid_until: str
    status: ForecastStatus
    model: str
    unit: str
    p10: list[float]
    p50: list[float]
    p90: list[float]
    date: str
    today_kwh: EnergyBand | None
    remaining_kwh: EnergyBand | None
    tomorrow_kwh: EnergyBand | None
    reason: str = ""
