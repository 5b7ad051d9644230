"""Poll Open-Meteo on a background thread, if gateway.toml enables it."""

import logging
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.weather import WeatherConfig
from fieldcast_edge.core.times import SECONDS_PER_MINUTE
from fieldcast_edge.core.util.payloads import (
    MAX_PAYLOAD_BYTES,
    PayloadError,
    parse_json_object,
    sanitize_text,
)
from fieldcast_edge.services.weather.forecast import (
    Coordinates,
    format_location_key,
    get_weather_location,
)

log = logging.getLogger(__name__)

# At the shortest interval, this stays below the free service's limit of 10,000 calls a day.
MAX_LOCATIONS = 100
TIMEOUT_SECONDS = 20
INITIAL_RETRY_SECONDS = 60.0
# Days count from midnight, and a forecast that is 72 hours old must still cover 72 hours.
FORECAST_DAYS = 7
MAX_REASON_LENGTH = 160


def list_locations(config: Config) -> list[Coordinates]:
    """Return the distinct rounded coordinates of the site and the stations, the site's first."""
    locations = (get_weather_location(config, station) for station in (None, *config.stations))
    return list(dict.fromkeys(filter(None, locations)))


def get_polling_warnings(config: Config) -> list[str]:
    """Return a warning for each setting that keeps enabled polling from working fully."""
    settings, warnings = config.weather, []
    if not settings.poll:
        return []
    if not (location_count := len(list_locations(config))):
        warnings.append("[weather] poll requires latitude and longitude in [site]")
    elif location_count > MAX_LOCATIONS:
        warnings.append(
            f"[weather] polls only the first {MAX_LOCATIONS} of {location_count} station locations"
        )
    if settings.api_key_env and not os.environ.get(settings.api_key_env):
        warnings.append(f"[weather] api_key_env names {settings.api_key_env}, which is not set")
    return warnings


def fetch_response(settings: WeatherConfig, location: Coordinates) -> bytes:
    """Request the hourly forecast for `location`, and return the response body.

    Raises:
        OSError: The request failed. The message never contains the API key.
    """
    # These modules use several MiB, so a gateway that does not poll must not import them.
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.parse import urlencode
    from urllib.request import urlopen

    query: dict[str, object] = {
        "latitude": location[0],
        "longitude": location[1],
        "hourly": "precipitation,precipitation_probability,shortwave_radiation",
        "timeformat": "unixtime",
        "forecast_days": FORECAST_DAYS,
    }
    if api_key := os.environ.get(settings.api_key_env or ""):
        query["apikey"] = api_key
    try:
        try:
            response = urlopen(f"{settings.url}?{urlencode(query)}", timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            response = error
        with response:
            status, body = response.status, bytes(response.read(MAX_PAYLOAD_BYTES + 1))
    except (HTTPException, ValueError) as error:
        raise OSError(f"{type(error).__name__}; check [weather] url") from None
    # The service streams its response, so an error can follow the status 200.
    if (reason := _find_error_reason(body)) is None and status == 200:
        return body
    if reason and api_key:
        reason = reason.replace(api_key, "...")
    detail = f": {sanitize_text(reason[-MAX_REASON_LENGTH:])}" if reason else ""
    raise OSError(f"HTTP status {status}{detail}")


def _find_error_reason(body: bytes) -> str | None:
    """Return the reason of an error object, or a body that is not JSON. Otherwise return None."""
    try:
        document = parse_json_object(body)
    except PayloadError:
        return body.decode(errors="replace").strip()
    return str(document.get("reason", "")) if document.get("error") else None


class WeatherPoller:
    """Fetches every location at the configured interval, with exponential backoff on failure.

    The location that has been due longest goes next, so one that fails does not block the others.

    Attributes:
        responses: (record key, response body) pairs for the daemon's thread to consume.
        errors: The reason for each location whose last request failed. It is replaced, never
            modified, so another thread may read it.
    """

    def __init__(self, config: Config, on_response: Callable[[], None]) -> None:
        """Start the thread. It calls `on_response` after it queues each response."""
        self.responses: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self.errors: dict[Coordinates, str] = {}
        self._settings, self._on_response = config.weather, on_response
        self._locations = list_locations(config)[:MAX_LOCATIONS]
        self._stopped = threading.Event()
        threading.Thread(target=self._poll_until_stopped, name="weather", daemon=True).start()

    def stop(self) -> None:
        """Signal the thread to exit, without waiting for a request in progress."""
        self._stopped.set()

    def _poll_until_stopped(self) -> None:
        interval = self._settings.poll_minutes * SECONDS_PER_MINUTE
        due_times = dict.fromkeys(self._locations, time.monotonic())
        retry_delays: dict[Coordinates, float] = {}
        pause = 0.0  # after a failure, which may be a rate limit or an outage
        while due_times:
            location = min(due_times, key=due_times.__getitem__)
            if self._stopped.wait(max(due_times[location] - time.monotonic(), pause)):
                return
            if self._fetch_location(location):
                retry_delays.pop(location, None)
                pause = 0.0
            else:
                delay = 2 * retry_delays.get(location, INITIAL_RETRY_SECONDS / 2)
                retry_delays[location] = min(delay, interval)
                pause = INITIAL_RETRY_SECONDS
            due_times[location] = time.monotonic() + retry_delays.get(location, interval)

    def _fetch_location(self, location: Coordinates) -> bool:
        """Queue the response and return True, or record the error and return False."""
        try:
            response = fetch_response(self._settings, location)
        except OSError as error:
            if not self.errors:
                log.warning("The weather request failed (%s), and will be retried.", error)
            self.errors = {**self.errors, location: str(error)}
            return False
        self.errors = {other: text for other, text in self.errors.items() if other != location}
        if not self._stopped.is_set():
            self.responses.put((format_location_key(location), response))
            self._on_response()
        return True
