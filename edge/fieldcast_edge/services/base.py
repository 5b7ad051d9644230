"""The interface between the daemon's loop and its services, such as advice and the outputs."""

from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Protocol, TypeVar

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.forecast_variant import ForecastVariant
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.readings import DecodedMessage, Message, Reading
from fieldcast_edge.core.util.arrays import Floats

if TYPE_CHECKING:
    from fieldcast_edge.config.schema import Config
    from fieldcast_edge.runtime import Model
    from fieldcast_edge.services.advice.payload import Advice
    from fieldcast_edge.storage.records import RecordStore
    from fieldcast_edge.storage.request_spool import RequestHandler, RequestType

T = TypeVar("T")


class ServiceHost(Protocol):
    """The daemon's API for services. Only `request_tick` may be called from another thread."""

    @property
    def config(self) -> "Config":
        """The active configuration."""

    @property
    def records(self) -> "RecordStore":
        """The persistent records. Writes reach the disk with the next commit or `sync_records`."""

    @property
    def online(self) -> bool:
        """Whether the main broker is connected."""

    @property
    def open_loop(self) -> bool:
        """Whether the readings were recorded earlier, and so cannot respond to advice."""

    @property
    def is_catching_up(self) -> bool:
        """Whether older messages may still arrive, as after a connection. See `on_caught_up`."""

    def publish(
        self,
        topic: str,
        payload: bytes,
        *,
        qos: int = 1,
        retain: bool = False,
        expires: float | None = None,
    ) -> None:
        """Publish a message on the main broker.

        While the broker is offline, QoS 0 is dropped and QoS 1 waits in a bounded queue until the
        Unix time `expires`.
        """

    def get_history(self, station: str) -> Hourly | None:
        """Return the last WINDOW_HOURS with `weather_from` applied, or None for no such station."""

    def get_readings(self, station: str, start_time: float, end_time: float) -> list[Reading]:
        """Return the raw readings with `start_time <= time <= end_time`, in order of time."""

    def get_forecast(
        self, station: str, task: str, variant: ForecastVariant = "published"
    ) -> Forecast | None:
        """Return the latest forecast with its current status, or None if there are no readings.

        The result is cached until the station's readings or weather forecast change. Do not
        modify its `bands`.
        """

    def predict_rain_scenario(self, station: str, rain: Floats) -> Floats | None:
        """Return the moisture bands for `rain`, or None if the station has no moisture readings.

        Args:
            rain: Millimetres in each hour of the horizon. NaN is unknown.
        """

    def store_reading(self, reading: Reading) -> None:
        """Add a reading to the history without calling `Service.on_irrigation`."""

    def sync_records(self) -> bool:
        """Commit readings and records to disk now. Return False if the write fails."""

    def handle_request(self, request_type: "RequestType[T]", request: T, now: float) -> None:
        """Apply a request at once. Raise FieldcastError if no service handles its kind."""

    def report_problems(self, key: str, problems: Sequence[Problem]) -> None:
        """Replace the problems last reported under `key`, which must be unique to the caller.

        After a start or reload, problems that are not reported again are cleared within seconds.
        """

    def get_problems(self, subject_type: str, subject: str) -> list[Problem]:
        """Return the current problems of one subject, from all reporters."""

    def list_problems(self) -> list[Problem]:
        """Return all current problems, errors first."""

    def dispatch_advice(self, advice: "Advice", now: float) -> None:
        """Call `on_advice` on every service."""

    def get_model(self, name: str, station: str | None = None) -> "Model | None":
        """Return the installed model with this manifest name, preferring the station's own."""

    def list_models(self, station: str) -> "list[Model]":
        """Return the installed table models that apply to a station."""

    def get_system_faults(self) -> list[str]:
        """Return each reason not to act now: the clock, the disk, a backlog or a second daemon."""

    def request_tick(self) -> None:
        """Schedule a call to `Service.on_tick` as soon as possible. Thread-safe."""


class Service:
    """Base class of the services. Every hook has a default that does nothing.

    `now` is the gateway's clock in Unix seconds. A service must not read the system clock, or it
    cannot be replayed. Services are recreated on each configuration reload, so state that must
    persist belongs in `host.records`.
    """

    def __init__(self, host: ServiceHost) -> None:
        self.host = host

    def get_topic_filters(self) -> list[str]:
        """Return the main broker's topic filters whose messages are passed to `on_message`."""
        return []

    def get_request_handlers(self) -> "list[RequestHandler]":
        """Return the handlers for the kinds of spooled request that this service owns.

        A handler must be idempotent, as a request is repeated if the daemon is killed before the
        next commit.
        """
        return []

    def get_next_due_time(self, now: float) -> float:
        """Return the next time at which `on_tick` may publish something other than a repeat.

        Replay advances its clock to this time instead of ticking once a second. A result that is
        not later than `now` means the next tick, in one second.
        """
        return inf

    def on_connect(self, now: float) -> None:
        """Handle a new connection to the main broker, or a reload on an existing one."""

    def on_caught_up(self, now: float) -> None:
        """Handle the end of `host.is_catching_up`, or a second daemon appearing or leaving."""

    def on_problems_changed(self, now: float) -> None:
        """Handle a change to the list of problems. Called at most every few seconds."""

    def on_station_deleted(self, name: str, now: float) -> None:
        """Discard the state of a deleted station, and clear its retained topics."""

    def on_message(self, message: Message) -> None:
        """Handle a message that matches `get_topic_filters`.

        Raises:
            FieldcastError: The message is invalid. The daemon counts it as rejected.
        """

    def on_readings(self, readings: Sequence[Reading], now: float) -> None:
        """Handle a message's stored readings. Called only while a table model is installed."""

    def on_irrigation(self, message: DecodedMessage, now: float) -> None:
        """Handle a new message with valve reports, irrigation or irrigation seconds."""

    def on_publish(self, forecasts: Sequence[Forecast], now: float) -> None:
        """Handle a batch of forecasts that has just been published."""

    def on_advice(self, advice: "Advice", now: float) -> None:
        """Handle a zone's advice that has just been published, including periodic repeats."""

    def on_tick(self, now: float) -> None:
        """Run periodic work. Called about once a second, and after `host.request_tick`."""

    def wait_until_idle(self) -> None:
        """Block until background threads have finished their queued work. Used by replay."""

    def close(self) -> None:
        """Release resources before the daemon stops or reloads."""
