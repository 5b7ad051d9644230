"""Publish advice as one plain number per topic, for controllers that cannot parse JSON."""

from math import inf

from fieldcast_edge.services.advice.payload import MAX_REGISTER_VALUE, Advice
from fieldcast_edge.services.base import Service, ServiceHost

HEARTBEAT_INTERVAL_SECONDS = 10
ACTION_CODES = {"unknown": 0, "wait": 1, "water": 2}
UNKNOWN_VALUE = -1
BEYOND_HORIZON_HOURS = 999


def get_plc_values(advice: Advice | None) -> dict[str, float]:
    """Return the value of each topic, in publishing order. None is treated as "unknown" advice.

    `run` is last, so that a PLC that is triggered by it has already received `seconds`.
    """
    depletion_mm: float = UNKNOWN_VALUE
    hours: float = UNKNOWN_VALUE
    if advice is not None and advice.depletion_mm is not None:
        depletion_mm = advice.depletion_mm
        hours = BEYOND_HORIZON_HOURS if advice.hours_to_refill is None else advice.hours_to_refill
    return {
        "seconds": advice.seconds if advice else 0,
        "mm": advice.mm if advice else 0,
        "action": ACTION_CODES[advice.action if advice else "unknown"],
        "depletion_mm": depletion_mm,
        "hours_to_refill": hours,
        "run": advice.run if advice else 0,
    }


class PlcPublisher(Service):
    """Publishes a zone's values when they change, and every zone's with each heartbeat."""

    def __init__(self, host: ServiceHost) -> None:
        super().__init__(host)
        self._topics = host.config.gateway.topics
        self._advice: dict[str, Advice] = {}
        self._published_values: dict[str, dict[str, float]] = {}
        self._heartbeat, self._heartbeat_time = 0, -inf

    def on_advice(self, advice: Advice, now: float) -> None:
        """Keep the zone's advice, and request a tick to publish it if its values changed."""
        self._advice[advice.zone] = advice
        if get_plc_values(advice) != self._published_values.get(advice.zone):
            self.host.request_tick()

    def on_tick(self, now: float) -> None:
        """Publish the values that are due. Expired advice is published as "unknown"."""
        is_heartbeat_due = abs(now - self._heartbeat_time) >= HEARTBEAT_INTERVAL_SECONDS
        if is_heartbeat_due:
            self._heartbeat, self._heartbeat_time = self._heartbeat % MAX_REGISTER_VALUE + 1, now
        for zone in self.host.config.zones:
            advice = self._advice.get(zone)
            values = get_plc_values(None if advice is None or advice.is_expired(now) else advice)
            if is_heartbeat_due or values != self._published_values.get(zone):
                self._published_values[zone] = values
                self._publish_values(zone, {**values, "heartbeat": self._heartbeat})

    def close(self) -> None:
        """Publish "unknown" for every zone, as a PLC holds the last value that it received."""
        for zone in self.host.config.zones:
            self._publish_values(zone, get_plc_values(None))

    def _publish_values(self, zone: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.host.publish(
                self._topics.format_advice_field_topic(zone, name), f"{value:g}".encode(), qos=0
            )
