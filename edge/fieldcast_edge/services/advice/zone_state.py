"""Everything that a zone's advice depends on."""

from datetime import datetime

from msgspec import Struct

from fieldcast_edge.config.watering_windows import WateringSchedule
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.util.arrays import Doubles
from fieldcast_edge.services.advice.monitor import ZoneMonitor
from fieldcast_edge.services.advice.payload import Basis, ProbeView
from fieldcast_edge.services.advice.probes import ValidProbe
from fieldcast_edge.services.advice.run_ledger import RunLedger
from fieldcast_edge.services.advice.water_balance import WaterBalance


class RainOutlook(Struct, frozen=True, kw_only=True):
    """Cumulative mm of forecast rain from now to the end of each of the next HORIZON_HOURS.

    Attributes:
        reliable_mm: A low estimate, which may defer a run.
        expected_mm: A central estimate, which may shorten a run.
    """

    reliable_mm: Doubles
    expected_mm: Doubles


class WeatherStatus(Struct, frozen=True, kw_only=True):
    """The weather data behind a modelled balance.

    Attributes:
        is_fresh: It is recent, and sufficient for evapotranspiration.
        is_frozen: The mean air temperature of the last day is below 0 degC.
        dry_hours: For how long the modelled depletion has been past the refill point.
    """

    station: str
    is_fresh: bool
    is_frozen: bool = False
    has_rain: bool = True
    is_gauge_stuck: bool = False
    dry_hours: int = 0


class ZoneState(Struct, frozen=True, kw_only=True):
    """The inputs of one decision.

    Attributes:
        zone: The configuration, with today's root depth.
        now: The Unix time of the decision.
        system_faults: The gateway's own faults, such as those of its clock and disk.
        probes: The probes that are in use.
        balance: None if the depletion cannot be determined.
        weather: None unless `basis` is "water_balance".
        is_frozen: The soil is frozen at one or more probes.
        is_growing: False between a crop's seasons.
        is_open_loop: The readings are a recording, and cannot respond to advice.
        has_valve: A device is configured to report the zone's runs.
        zero_flow_count: The number of consecutive runs that were metered at zero.
    """

    zone: ZoneConfig
    ledger: RunLedger
    monitor: ZoneMonitor
    now: float
    schedule: WateringSchedule
    system_faults: tuple[str, ...]
    probe_views: tuple[ProbeView, ...]
    probes: tuple[ValidProbe, ...]
    balance: WaterBalance | None
    weather: WeatherStatus | None
    rain: RainOutlook
    is_frozen: bool
    is_growing: bool
    is_open_loop: bool
    has_valve: bool
    zero_flow_count: int

    @property
    def basis(self) -> Basis:
        """The source of `balance`."""
        return "water_balance" if self.weather or not self.zone.probes else "probes"

    @property
    def expects_reports(self) -> bool:
        """Whether the valve is known to report, so that a run without a report did not happen."""
        return self.has_valve and self.ledger.has_valve_reported and not self.is_open_loop

    @property
    def probe_faults(self) -> list[str]:
        """A description of each probe's fault."""
        return [f"probe {view.station}: {view.fault}" for view in self.probe_views if view.fault]

    def format_local_time(self, time: float, pattern: str = "%a %H:%M") -> str:
        """Format a Unix time in the site's time zone."""
        return datetime.fromtimestamp(time, self.schedule.timezone).strftime(pattern)
