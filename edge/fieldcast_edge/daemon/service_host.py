"""Creates the configured services, dispatches events to them, and implements `ServiceHost`."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.forecast_variant import ForecastVariant
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.core.util.arrays import Floats
from fieldcast_edge.core.util.clock import Clock
from fieldcast_edge.core.util.clock_monitor import ClockMonitor
from fieldcast_edge.daemon.reading_writer import ReadingWriter
from fieldcast_edge.daemon.request_processor import RequestProcessor
from fieldcast_edge.daemon.safety_monitor import SafetyMonitor
from fieldcast_edge.gateway.problem_registry import ProblemRegistry
from fieldcast_edge.gateway.state import GatewayState
from fieldcast_edge.mqtt.transport import Connection
from fieldcast_edge.runtime import Model
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.services.inference import InferenceService
from fieldcast_edge.services.summary.service import SummaryService
from fieldcast_edge.services.weather.service import WeatherService
from fieldcast_edge.services.weather.stage import WeatherStage
from fieldcast_edge.storage.records import RecordKind
from fieldcast_edge.storage.request_spool import RequestType

if TYPE_CHECKING:
    from fieldcast_edge.services.advice.payload import Advice

log = logging.getLogger(__name__)

T = TypeVar("T")

SERVICE_REPORTER_PREFIX = "service/"


def create_services(host: ServiceHost, weather_stage: WeatherStage) -> list[Service]:
    """Return the enabled services. Disabled ones are not imported, to save memory."""
    services: list[Service] = [
        WeatherService(host, weather_stage),
        InferenceService(host),
        SummaryService(host),
    ]
    if host.config.zones:
        from fieldcast_edge.services.advice.service import AdviceService
        from fieldcast_edge.services.zone_history import ZoneHistoryService

        services += [AdviceService(host), ZoneHistoryService(host)]
    if host.config.zones and host.config.gateway.mqtt_commands:
        from fieldcast_edge.services.outputs.commands import CommandService

        services.append(CommandService(host))
    # After the last array is removed, the service still has its retained topic to clear.
    if host.config.arrays or host.records.items(RecordKind.PV):
        from fieldcast_edge.services.photovoltaic.service import PhotovoltaicService

        services.append(PhotovoltaicService(host))
    if host.config.outputs.home_assistant:
        from fieldcast_edge.services.outputs.home_assistant import HomeAssistantDiscovery

        services.append(HomeAssistantDiscovery(host))
    if host.config.outputs.plc:
        from fieldcast_edge.services.outputs.plc import PlcPublisher

        services.append(PlcPublisher(host))
    return services


class DaemonHost:
    """The services of one configuration. See `ServiceHost` for the methods that they call."""

    def __init__(
        self,
        *,
        state: GatewayState,
        connection: Connection,
        writer: ReadingWriter,
        clock: Clock,
        clock_monitor: ClockMonitor,
        safety: SafetyMonitor,
        problems: ProblemRegistry,
        request_processor: RequestProcessor,
        commit: Callable[[], bool],
        wake: Callable[[], None],
        open_loop: bool,
    ) -> None:
        self.config, self.records, self.open_loop = state.config, state.records, open_loop
        self.publish = connection.publish
        self._state, self._connection, self._writer = state, connection, writer
        self._clock, self._clock_monitor = clock, clock_monitor
        self._safety, self._problems, self._request_processor = safety, problems, request_processor
        self._commit, self._wake = commit, wake
        weather_stage = WeatherStage(self.config, self.records)
        state.engine.set_stage(weather_stage)
        self.services: Sequence[Service] = create_services(self, weather_stage)

    def dispatch(self, call_hook: Callable[[Service], None]) -> None:
        """Call `call_hook` with each service. An exception is logged and affects no other."""
        for service in self.services:
            try:
                call_hook(service)
            except Exception:
                log.exception("could not run %s", type(service).__name__)

    @property
    def online(self) -> bool:
        return self._connection.online

    @property
    def is_catching_up(self) -> bool:
        return self._safety.is_catching_up()

    def get_readings(self, station: str, start_time: float, end_time: float) -> list[Reading]:
        if (history := self._state.view.find_station(station)) is None:
            return []
        return [
            reading
            for hour in range(get_hour_number(start_time), get_hour_number(end_time) + 1)
            for reading in history.get_readings(hour)
            if start_time <= reading.time <= end_time
        ]

    def handle_request(self, request_type: RequestType[T], request: T, now: float) -> None:
        self._request_processor.handle(request_type.kind, request_type.codec.encode(request), now)

    def report_problems(self, key: str, problems: Sequence[Problem]) -> None:
        self._problems.report(SERVICE_REPORTER_PREFIX + key, problems, self._clock.get_time())

    def get_problems(self, subject_type: str, subject: str) -> list[Problem]:
        return self._problems.get_problems(subject_type, subject)

    def list_problems(self) -> list[Problem]:
        return self._problems.list_problems()

    def get_history(self, station: str) -> Hourly | None:
        history = self._state.view.find_station(station)
        return self._state.view.get_window(history) if history else None

    def get_forecast(
        self, station: str, task: str, variant: ForecastVariant = "published"
    ) -> Forecast | None:
        now, clock_error = self._clock.get_time(), self._clock_monitor.clock_error
        return self._state.engine.get_forecast(station, task, now, clock_error, variant)

    def predict_rain_scenario(self, station: str, rain: Floats) -> Floats | None:
        return self._state.engine.predict_rain_scenario(station, rain, self._clock.get_time())

    def store_reading(self, reading: Reading) -> None:
        self._writer.store_reading(reading, self._clock.get_time())

    def sync_records(self) -> bool:
        return self._commit()

    def dispatch_advice(self, advice: "Advice", now: float) -> None:
        self.dispatch(lambda service: service.on_advice(advice, now))

    def get_model(self, name: str, station: str | None = None) -> Model | None:
        return self._state.models.get_model(name, station)

    def list_models(self, station: str) -> list[Model]:
        return self._state.models.list_table_models(station)

    def get_system_faults(self) -> list[str]:
        return self._safety.get_system_faults()

    def request_tick(self) -> None:
        self._wake()
