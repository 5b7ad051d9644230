"""Publishes each station's retained summary after its forecasts."""

from collections.abc import Sequence
from datetime import date, datetime
from itertools import islice
from math import inf, nan
from zoneinfo import ZoneInfo

from msgspec import Struct, json

from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.retention import convert_forecast_to_tension
from fieldcast_edge.core.tasks import IRRADIANCE, MOISTURE
from fieldcast_edge.core.times import SECONDS_PER_HOUR, format_timestamp
from fieldcast_edge.services.base import Service, ServiceHost
from fieldcast_edge.services.summary import daily_totals
from fieldcast_edge.services.summary.daily_totals import DailyValues
from fieldcast_edge.services.summary.payload import StationSummary
from fieldcast_edge.services.weather.forecast import find_weather_forecast

MIN_INTERVAL_SECONDS = 600  # a change of forecast status is published immediately
ET_INTERVAL_SECONDS = 3 * SECONDS_PER_HOUR  # whole-day totals change slowly, and cost the most
STATIONS_PER_TICK = 16
_USABLE_STATUSES = ("ok", "warming_up", "no_coordinates", "fallback")
_UNKNOWN = DailyValues(None, None, None)


class _StationState(Struct, gc=False):
    statuses: tuple[str, str] = ("", "")  # of the moisture and the irradiance forecast
    publish_time: float = -inf
    et_time: float = -inf
    et_date: date | None = None
    et: DailyValues = _UNKNOWN


class SummaryService(Service):
    """Updates a station's summary at most every MIN_INTERVAL_SECONDS, between messages."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        self._topics = host.config.gateway.topics
        self._timezone = ZoneInfo(host.config.site.timezone)
        self._states: dict[str, _StationState] = {}
        self._due: dict[str, None] = {}  # an ordered set
        self._deferred: dict[str, float] = {}  # the due times of throttled stations
        self._next_deferred_time = inf

    def get_next_due_time(self, now: float) -> float:
        """Return when the next pending summary is due."""
        return now if self._due else self._next_deferred_time

    def on_connect(self, now: float) -> None:
        """Lift the throttle, because the broker may have lost the retained messages."""
        for state in self._states.values():
            state.publish_time = -inf

    def on_publish(self, forecasts: Sequence[Forecast], now: float) -> None:
        """Schedule the summaries of these forecasts' stations."""
        for forecast in forecasts:
            name = forecast.station
            state = self._states.get(name) or self._states.setdefault(name, _StationState())
            has_same_status = state.statuses[forecast.task != MOISTURE.name] == forecast.status
            if not (has_same_status and 0 <= now - state.publish_time < MIN_INTERVAL_SECONDS):
                self._due[name] = None
            elif name not in self._deferred:
                self._deferred[name] = due_time = state.publish_time + MIN_INTERVAL_SECONDS
                self._next_deferred_time = min(self._next_deferred_time, due_time)

    def on_station_deleted(self, name: str, now: float) -> None:
        """Discard the station's state. The daemon clears its topic."""
        for by_name in (self._states, self._due, self._deferred):
            by_name.pop(name, None)

    def on_tick(self, now: float) -> None:
        """Publish up to STATIONS_PER_TICK of the summaries that are due."""
        if now >= self._next_deferred_time:
            self._due |= {name: None for name, time in self._deferred.items() if time <= now}
            self._deferred = {name: time for name, time in self._deferred.items() if time > now}
            self._next_deferred_time = min(self._deferred.values(), default=inf)
        if not (self._due and self.host.online):
            return
        for name in list(islice(self._due, STATIONS_PER_TICK)):
            del self._due[name]
            self._deferred.pop(name, None)
            if summary := self._build_summary(name, self._states[name], now):
                self.host.publish(
                    self._topics.format_summary_topic(name), json.encode(summary), retain=True
                )

    def _build_summary(self, name: str, state: _StationState, now: float) -> StationSummary | None:
        host = self.host
        moisture = host.get_forecast(name, MOISTURE.name)
        irradiance = host.get_forecast(name, IRRADIANCE.name, "extended")
        forecasts = [forecast for forecast in (moisture, irradiance) if forecast]
        if not forecasts or (history := host.get_history(name)) is None:
            return None
        statuses = moisture.status if moisture else "", irradiance.status if irradiance else ""
        usable = [forecast for forecast in forecasts if forecast.status in _USABLE_STATUSES]
        today = datetime.fromtimestamp(now, self._timezone).date()
        boundaries = daily_totals.get_day_boundaries(today, self._timezone)
        yesterday_start, today_start, tomorrow_start, end = boundaries
        has_irradiance = irradiance is not None and irradiance.status in _USABLE_STATUSES
        weather = daily_totals.extend_weather(history, irradiance, boundaries)
        if not has_irradiance:  # a faulty sensor must not enter the evapotranspiration
            weather.values[Quantity.IRRADIANCE] = nan
        insolation = (
            daily_totals.sum_insolation(weather, boundaries) if has_irradiance else _UNKNOWN
        )
        is_et_current = (state.et_date, state.statuses) == (today, statuses)
        if not (is_et_current and 0 <= now - state.et_time < ET_INTERVAL_SECONDS):
            state.et = daily_totals.sum_reference_et(weather, boundaries) if usable else _UNKNOWN
            state.et_date, state.et_time = today, now
        state.statuses, state.publish_time = statuses, now
        rain = weather.values[Quantity.RAIN, yesterday_start - weather.start :]
        feed = find_weather_forecast(host.config, host.records, name, now)
        feed_rain = feed.get_rain(tomorrow_start - 1, end - tomorrow_start) if feed else rain[:0]
        if (settings := host.config.stations.get(name)) and settings.covered:
            feed_rain = feed_rain * 0
        origin = min(forecast.origin for forecast in usable or forecasts)
        unit, moisture_values = _get_moisture_values(moisture)
        return StationSummary(
            station=name,
            issued=format_timestamp(now),
            valid_until=format_timestamp(
                (origin + host.config.gateway.stale_after_hours) * SECONDS_PER_HOUR
            ),
            date=today.isoformat(),
            moisture_unit=unit,
            moisture_now=moisture_values[0],
            moisture_24h=moisture_values[1],
            moisture_72h=moisture_values[2],
            insolation_today_kwh_m2=insolation.today,
            insolation_tomorrow_kwh_m2=insolation.tomorrow,
            rain_yesterday_mm=daily_totals.sum_rain(rain[: today_start - yesterday_start]),
            rain_today_mm=daily_totals.sum_rain(
                rain[today_start - yesterday_start : tomorrow_start - yesterday_start]
            ),
            rain_tomorrow_mm=daily_totals.sum_rain(feed_rain),
            reference_et_yesterday_mm=state.et.yesterday,
            reference_et_today_mm=state.et.today,
            reference_et_tomorrow_mm=state.et.tomorrow,
        )


def _get_moisture_values(forecast: Forecast | None) -> tuple[str | None, Sequence[float | None]]:
    """Return the unit, and the latest value with the medians after 24 and 72 hours."""
    if forecast is None:
        return None, _UNKNOWN
    forecast = convert_forecast_to_tension(forecast)
    if forecast.status not in _USABLE_STATUSES:
        return forecast.unit, _UNKNOWN
    values = forecast.latest_value, forecast.bands.item(1, 23), forecast.bands.item(1, 71)
    return forecast.unit, [round(value, MOISTURE.decimals) for value in values]
