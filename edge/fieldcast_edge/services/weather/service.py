"""The weather service, which receives published and polled forecasts for the weather stage."""

import logging

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.readings import Message
from fieldcast_edge.core.topics import ANY
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.services.weather.forecast import format_location_key
from fieldcast_edge.services.weather.open_meteo import parse_response
from fieldcast_edge.services.weather.poller import WeatherPoller
from fieldcast_edge.services.weather.stage import WeatherStage

log = logging.getLogger(__name__)


class WeatherService(Service):
    """Parses Open-Meteo responses and stores them in `stage`.

    Attributes:
        poller: None unless `[weather] poll` is true.
    """

    def __init__(self, host: ServiceHost, stage: WeatherStage) -> None:
        super().__init__(host)
        self._stage = stage
        self.poller: WeatherPoller | None = None
        if host.config.weather.poll:
            self.poller = WeatherPoller(host.config, host.request_tick)

    def get_topic_filters(self) -> list[str]:
        """Return the weather topics of the stations that this gateway serves."""
        gateway = self.host.config.gateway
        return [gateway.topics.format_weather_topic(station) for station in gateway.only or [ANY]]

    def on_message(self, message: Message) -> None:
        """Store a published forecast under the station that its topic names.

        Raises:
            FieldcastError: The station name or the payload is invalid.
        """
        if not message.payload:  # an empty payload only clears a retained message
            return
        if not is_valid_name(station := message.topic.split("/")[-2]):
            raise FieldcastError(f"a station name must be {NAME_RULE}")
        forecast = parse_response(message.payload, message.received_time, message.retained)
        self._stage.store_forecast(station, forecast)

    def on_tick(self, now: float) -> None:
        """Store the responses that the poller has fetched, and report its failures."""
        while self.poller and not self.poller.responses.empty():
            key, response = self.poller.responses.get()
            try:
                self._stage.store_forecast(key, parse_response(response, now))
            except FieldcastError as error:
                log.warning("%s: %s", self.host.config.weather.url, error)
        if self.poller:
            self.host.report_problems("weather", self._find_polling_problems(self.poller, now))

    def _find_polling_problems(self, poller: WeatherPoller, now: float) -> list[Problem]:
        """Report a failing request once its location has no fresh forecast left."""
        for location, error in poller.errors.items():
            if not self._stage.has_fresh_forecast(format_location_key(location), now):
                return [
                    Problem(
                        code="weather_poll_failed",
                        severity="warning",
                        subject_type="gateway",
                        subject=self.host.config.gateway.name,
                        message=f"the weather request for {location} fails: {error}",
                        remedy="Check the internet connection and [weather] in gateway.toml.",
                    )
                ]
        return []

    def close(self) -> None:
        """Stop the poller."""
        if self.poller:
            self.poller.stop()
