"""The Home Assistant discovery and state payloads of the gateway and its stations."""

import re
from _blake2 import blake2s  # hashlib would load OpenSSL, which takes 3 MiB
from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any, NamedTuple

from msgspec import Struct

from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.forecast import Forecast
from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.retention import convert_forecast_to_tension
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.core.topics import format_discovery_topic
from fieldcast_edge.services.advice.payload import ADVICE_VALIDITY_SECONDS
from fieldcast_edge.services.advice.probes import VALID_SENSOR_STATUSES

Component = dict[str, Any]

STATE_EXPIRY_SECONDS = 900
# Home Assistant subscribes to a state topic only after it has processed the discovery payload,
# so the state is published again after this delay.
SUBSCRIPTION_DELAY_SECONDS = 3
# The name of the gateway's own device. No station's name can start with an underscore.
GATEWAY_DEVICE = "_gateway"
# Home Assistant does not record attributes of more than 16 kB.
_MAX_LISTED_PROBLEMS = 20
_BUTTON_KEY_PREFIX = "button_"

_MOISTURE = {"device_class": "moisture", "unit_of_measurement": "%"}
_IRRADIANCE = {"device_class": "irradiance", "unit_of_measurement": "W/m²"}
_DEPTH = {"device_class": "precipitation", "unit_of_measurement": "mm"}
_MEASUREMENT = {"state_class": "measurement"}

# By the unit of the moisture forecast: the sensors' name and options.
_MOISTURE_SENSOR_TYPES = {
    "m3/m3": ("Soil moisture", _MOISTURE),
    "index": ("Soil moisture index", _MOISTURE),
    # No device class: as a pressure, Home Assistant would convert it to psi in the US.
    "kPa": ("Soil tension", {"unit_of_measurement": "kPa", "icon": "mdi:gauge"}),
}
# By field of StationState.
_IRRADIANCE_SENSORS: dict[str, Component] = {
    "irradiance": {"name": "Irradiance next hour", **_IRRADIANCE, **_MEASUREMENT},
    "irradiance_24h": {"name": "Mean irradiance next 24 h", **_IRRADIANCE},
}
# By key: the name, and the payload for the zone's command topic.
_ZONE_BUTTONS = {
    "pause": ("pause", '{"action": "pause"}'),
    "pause_48h": ("pause for 48 h", '{"action": "pause", "hours": 48}'),
    "resume": ("resume", '{"action": "resume"}'),
    "watered": ("mark as watered", '{"action": "watered"}'),
}


class StationSensors(NamedTuple):
    """What a station measures. `moisture_unit` is None if it has no soil probe."""

    moisture_unit: str | None = None
    has_irradiance: bool = False


class _ZoneSensor(NamedTuple):
    name: str
    options: Component
    expired_value: int | None = None  # shown once `valid_until` has passed


# By field of Advice.
_ZONE_SENSORS = {
    "action": _ZoneSensor("advice", {"icon": "mdi:sprinkler-variant"}),
    "seconds": _ZoneSensor(
        "run time", {"device_class": "duration", "unit_of_measurement": "s"}, expired_value=0
    ),
    "mm": _ZoneSensor("water to apply", _DEPTH, expired_value=0),
    "depletion_mm": _ZoneSensor("depletion", {**_DEPTH, **_MEASUREMENT}),
    "hours_to_refill": _ZoneSensor(
        "time to refill point", {"device_class": "duration", "unit_of_measurement": "h"}
    ),
}
_HEALTH_ATTRIBUTES_TEMPLATE = (
    "{{ {'reason': value_json.reason, 'problems': value_json.problems} | tojson }}"
)
_ADVICE_ATTRIBUTES_TEMPLATE = (
    "{{ {'id': value_json.id, 'reason': value_json.reason, 'flags': value_json.flags} | tojson }}"
)


class StationState(Struct, frozen=True, kw_only=True):
    """The payload of a station's state topic. Home Assistant shows null as unknown.

    Moisture is volumetric percent, an index from 0 to 100, or kPa. Irradiance is in W/m2.
    """

    health: str
    reason: str
    moisture: float | None
    moisture_24h: float | None
    moisture_72h: float | None
    irradiance: float | None
    irradiance_24h: float | None
    problems: list[str] = []


def build_station_state(
    moisture: Forecast | None,
    irradiance: Forecast | None,
    now: float,
    problems: Sequence[Problem] = (),
) -> StationState:
    """Summarize a station's forecasts as of the Unix time `now`.

    A faulty sensor's values are null. `health` is the more severe of the two statuses.
    """
    worst = max(filter(None, (moisture, irradiance)), key=_get_severity, default=None)
    if moisture and moisture.status not in VALID_SENSOR_STATUSES:
        moisture = None
    if irradiance and irradiance.status not in VALID_SENSOR_STATUSES:
        irradiance = None
    scale = 1 if moisture and moisture.is_tension else 100
    moisture = moisture and convert_forecast_to_tension(moisture)
    return StationState(
        problems=[problem.summary for problem in problems[:_MAX_LISTED_PROBLEMS]],
        health=worst.status if worst else "not_heard",
        reason=worst.reason if worst else "no reading has been received",
        moisture=_round_finite(scale * moisture.latest_value) if moisture else None,
        moisture_24h=_round_finite(scale * _average_median(moisture, now, 24, 24))
        if moisture
        else None,
        moisture_72h=_round_finite(scale * _average_median(moisture, now, 72, 72))
        if moisture
        else None,
        irradiance=_round_finite(_average_median(irradiance, now, 1, 1)) if irradiance else None,
        irradiance_24h=_round_finite(_average_median(irradiance, now, 1, 24))
        if irradiance
        else None,
    )


def build_gateway_state(problems: Sequence[Problem]) -> dict[str, Any]:
    """Return the payload of the gateway's problem sensor: the count, and the first problems."""
    listed_problems = problems[:_MAX_LISTED_PROBLEMS]
    return {
        "count": len(problems),
        "problems": [problem.summary for problem in listed_problems],
        "problem_details": listed_problems,
    }


def get_discovery_topic(config: Config, station: str) -> str:
    """Return the topic of the station's discovery payload."""
    return format_discovery_topic(config.outputs.discovery_prefix, get_device_id(config, station))


def build_components(config: Config, station: str, sensors: StationSensors) -> dict[str, Component]:
    """Return the entities of a station and of each zone in which it is a probe, by key.

    A zone without a probe belongs to its weather station. GATEWAY_DEVICE has the problem sensor.
    """
    topics = config.gateway.topics
    if station == GATEWAY_DEVICE:
        components = _build_problem_components(topics.home_assistant_problems)
    else:
        components = _build_station_components(
            topics.format_home_assistant_state_topic(station), sensors
        )
    for zone_name, zone in config.zones.items():
        stations = [probe.station for probe in zone.probes] or [zone.main_station or GATEWAY_DEVICE]
        if station not in stations:
            continue
        components |= _build_zone_components(zone_name, topics.format_advice_topic(zone_name))
        if config.gateway.mqtt_commands:
            components |= _build_zone_buttons(zone_name, topics.format_command_topic(zone_name))
    device_id = get_device_id(config, station)
    return {
        key: {"platform": "sensor", "unique_id": f"{device_id}_{key}", **component}
        for key, component in components.items()
    }


def build_discovery_payload(
    config: Config,
    station: str,
    components: dict[str, Component],
    previous_keys: Iterable[str] = (),
) -> dict[str, Any]:
    """Return the device discovery payload of a station, or of GATEWAY_DEVICE.

    Args:
        previous_keys: The component keys that were last announced. Obsolete ones are sent with
            only a platform, which makes Home Assistant remove them.
    """
    removals = {
        key: {"platform": "button" if key.startswith(_BUTTON_KEY_PREFIX) else "sensor"}
        for key in previous_keys
    }
    is_gateway = station == GATEWAY_DEVICE
    return {
        "device": {
            "identifiers": [get_device_id(config, station)],
            "name": f"fieldcast {config.gateway.name}" if is_gateway else station,
            "manufacturer": "fieldcast",
            "model": "Gateway" if is_gateway else "Station",
        },
        "origin": {"name": "fieldcast"},
        "availability_topic": config.gateway.topics.availability,
        "components": removals | components,
    }


def _build_station_components(state_topic: str, sensors: StationSensors) -> dict[str, Component]:
    options_by_key: dict[str, Component] = {}
    if sensors.moisture_unit:
        name, options = _MOISTURE_SENSOR_TYPES[sensors.moisture_unit]
        options_by_key = {
            "moisture": {"name": name, **options, **_MEASUREMENT},
            "moisture_24h": {"name": f"{name} in 24 h", **options},
            "moisture_72h": {"name": f"{name} in 72 h", **options},
        }
    if sensors.has_irradiance:
        options_by_key |= _IRRADIANCE_SENSORS
    options_by_key["health"] = {
        "name": "Health",
        "entity_category": "diagnostic",
        "json_attributes_topic": state_topic,
        "json_attributes_template": _HEALTH_ATTRIBUTES_TEMPLATE,
    }
    return {
        key: options | _select_state_field(state_topic, key)
        for key, options in options_by_key.items()
    }


def _build_problem_components(state_topic: str) -> dict[str, Component]:
    options = {"name": "Problems", "icon": "mdi:alert", "json_attributes_topic": state_topic}
    return {"problems": options | _MEASUREMENT | _select_state_field(state_topic, "count")}


def _select_state_field(state_topic: str, field: str) -> Component:
    return {
        "state_topic": state_topic,
        "value_template": f"{{{{ value_json.{field} }}}}",
        "expire_after": STATE_EXPIRY_SECONDS,
    }


def _build_zone_buttons(zone_name: str, command_topic: str) -> dict[str, Component]:
    return {
        f"{_BUTTON_KEY_PREFIX}{_make_slug(zone_name)}_{key}": {
            "platform": "button",
            "name": f"{zone_name} {name}",
            "command_topic": command_topic,
            "payload_press": payload,
            "qos": 1,
        }
        for key, (name, payload) in _ZONE_BUTTONS.items()
    }


def _build_zone_components(zone_name: str, advice_topic: str) -> dict[str, Component]:
    slug = _make_slug(zone_name)
    components = {
        f"{slug}_{field}": {
            "name": f"{zone_name} {sensor.name}",
            **sensor.options,
            "state_topic": advice_topic,
            "value_template": f"{{{{ value_json.{field} "
            f"if as_datetime(value_json.valid_until) > utcnow() else {sensor.expired_value} }}}}",
            "expire_after": ADVICE_VALIDITY_SECONDS,
        }
        for field, sensor in _ZONE_SENSORS.items()
    }
    components[f"{slug}_action"] |= {
        "json_attributes_topic": advice_topic,
        "json_attributes_template": _ADVICE_ATTRIBUTES_TEMPLATE,
    }
    return components


def get_device_id(config: Config, station: str) -> str:
    """Return the device's identifier. Home Assistant stores it, so it must not change."""
    suffix = f"_{config.gateway.name}" if station == GATEWAY_DEVICE else ""
    return _make_slug(f"{config.gateway.prefix}_{station}{suffix}")


def _make_slug(name: str) -> str:
    """Replace the characters that an id cannot contain, adding a digest to keep it unique."""
    slug = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return slug if slug == name else f"{slug}_{blake2s(name.encode()).hexdigest()[:8]}"


def _get_severity(forecast: Forecast) -> tuple[bool, bool]:
    return forecast.status not in VALID_SENSOR_STATUSES, forecast.status != "ok"


def _average_median(forecast: Forecast, now: float, first_hour: int, last_hour: int) -> float:
    """Return the mean p50 over an inclusive range of hours after `now`, clipped to the horizon."""
    age_hours = max(get_hour_number(now) - forecast.origin, 0)
    median = forecast.bands[1]
    start = min(age_hours + first_hour, len(median)) - 1
    return float(median[start : age_hours + last_hour].mean())


def _round_finite(value: float) -> float | None:
    return round(value, 1) if isfinite(value) else None
