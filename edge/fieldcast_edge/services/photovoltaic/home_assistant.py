"""Each array as a Home Assistant device, with the attribute names of the Solcast integration."""

from datetime import datetime, tzinfo
from typing import Any

from msgspec import json

from fieldcast_edge.core.times import SECONDS_PER_HOUR
from fieldcast_edge.services.advice.probes import VALID_SENSOR_STATUSES
from fieldcast_edge.services.base import ServiceHost
from fieldcast_edge.services.outputs.home_assistant_entities import (
    STATE_EXPIRY_SECONDS,
    get_device_id,
    get_discovery_topic,
)
from fieldcast_edge.services.photovoltaic.energy import EnergyBand
from fieldcast_edge.services.photovoltaic.payload import PvMessage
from fieldcast_edge.services.photovoltaic.power import PowerSeries

_SENSOR_NAMES = {
    "today": "Energy today",
    "tomorrow": "Energy tomorrow",
    "remaining": "Energy remaining today",
}


class HomeAssistantArrays:
    """Publishes the discovery and state payloads of the arrays."""

    def __init__(self, host: ServiceHost) -> None:
        self._host = host

    def announce_array(self, name: str) -> None:
        """Publish the retained discovery payload of the array's three energy sensors."""
        config, device_name = self._host.config, _get_device_name(name)
        device_id = get_device_id(config, device_name)
        state_topic = config.gateway.topics.format_home_assistant_state_topic(device_name)
        components = {
            key: {
                "platform": "sensor",
                "unique_id": f"{device_id}_{key}",
                "name": sensor_name,
                "device_class": "energy",
                "unit_of_measurement": "kWh",
                "suggested_display_precision": 1,
                "state_topic": state_topic,
                "value_template": f"{{{{ value_json.{key}.estimate }}}}",
                "json_attributes_topic": state_topic,
                "json_attributes_template": f"{{{{ value_json.{key} | tojson }}}}",
                "expire_after": STATE_EXPIRY_SECONDS,
            }
            for key, sensor_name in _SENSOR_NAMES.items()
        }
        payload = {
            "device": {
                "identifiers": [device_id],
                "name": name,
                "manufacturer": "fieldcast",
                "model": "PV array",
            },
            "origin": {"name": "fieldcast"},
            "availability_topic": config.gateway.topics.availability,
            "components": components,
        }
        topic = get_discovery_topic(config, device_name)
        self._host.publish(topic, json.encode(payload), retain=True)

    def remove_array(self, name: str) -> None:
        """Clear the array's discovery payload, which deletes its device."""
        topic = get_discovery_topic(self._host.config, _get_device_name(name))
        self._host.publish(topic, b"", retain=True)

    def publish_state(
        self,
        message: PvMessage,
        series: PowerSeries,
        midnights: tuple[float, float, float],
        timezone: tzinfo,
    ) -> None:
        """Publish the sensors' values. They are null while the irradiance sensor has a fault.

        Args:
            midnights: The Unix times at which today and tomorrow start, and tomorrow ends.
        """
        is_valid = message.status in VALID_SENSOR_STATUSES
        state = {}
        for key, energy, period in (
            ("today", message.today_kwh, midnights[:2]),
            ("tomorrow", message.tomorrow_kwh, midnights[1:]),
            ("remaining", message.remaining_kwh, None),
        ):
            state[key] = _build_totals(energy if is_valid else None)
            if is_valid and energy and period:
                state[key] |= _build_period_attributes(series, *period, timezone)
        topic = self._host.config.gateway.topics.format_home_assistant_state_topic(
            _get_device_name(message.array)
        )
        self._host.publish(topic, json.encode(state), qos=0)


def _get_device_name(array: str) -> str:
    """Return a name that no station can have, because it contains a slash."""
    return f"{array}/pv"


def _build_totals(energy: EnergyBand | None) -> dict[str, Any]:
    if energy is None:
        return {"estimate": None}
    return {"estimate": energy.p50, "estimate10": energy.p10, "estimate90": energy.p90}


def _build_period_attributes(
    series: PowerSeries, start_time: float, end_time: float, timezone: tzinfo
) -> dict[str, Any]:
    """Return a day's mean kW by hour and half hour, and its Wh by hour, labelled by the start."""

    def list_periods(seconds: int) -> list[dict[str, Any]]:
        periods = []
        for start in range(int(start_time), int(end_time), seconds):
            energy = series.bands @ series.get_overlaps(start, start + seconds)
            low, median, high = (energy * SECONDS_PER_HOUR / seconds).round(3).tolist()
            periods.append(
                {
                    "period_start": datetime.fromtimestamp(start, timezone).isoformat(),
                    "pv_estimate": median,
                    "pv_estimate10": low,
                    "pv_estimate90": high,
                }
            )
        return periods

    hours = list_periods(SECONDS_PER_HOUR)
    return {
        "detailedHourly": hours,
        "detailedForecast": list_periods(SECONDS_PER_HOUR // 2),
        "wh_period": {hour["period_start"]: round(1000 * hour["pv_estimate"]) for hour in hours},
    }
