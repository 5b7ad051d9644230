"""The MQTT topics that the gateway defines. No other module formats them."""

from msgspec import Struct

ANY = "+"  # the single-level wildcard: pass it as a name to get a subscription filter


class Topics(Struct, frozen=True):
    """The topic names of one gateway. docs/mqtt.md describes their payloads."""

    prefix: str
    gateway_name: str

    @property
    def root(self) -> str:
        """The string that every topic of this class starts with."""
        return f"{self.prefix}/"

    @property
    def all_gateways(self) -> str:
        """The parent of the `gateway` topics of all gateways that share the prefix."""
        return f"{self.prefix}/_gateway"

    @property
    def gateway(self) -> str:
        """The parent of the topics about the gateway itself."""
        return f"{self.all_gateways}/{self.gateway_name}"

    @property
    def availability(self) -> str:
        """The retained `online` or `offline` topic, which is also the last will."""
        return f"{self.gateway}/availability"

    @property
    def sync(self) -> str:
        """The topic on which the gateway sends itself a marker to detect the end of a backlog."""
        return f"{self.gateway}/sync"

    @property
    def gateway_health(self) -> str:
        """The topic of the gateway's health report."""
        return f"{self.gateway}/health"

    @property
    def home_assistant_problems(self) -> str:
        """The state topic of Home Assistant's problem entities."""
        return f"{self.gateway}/home_assistant_problems"

    def format_station_health_topic(self, station: str) -> str:
        """Return the topic of a station's health report."""
        return f"{self.gateway_health}/{station}"

    def format_home_assistant_state_topic(self, station: str) -> str:
        """Return the state topic of a station's Home Assistant entities."""
        return f"{self.gateway}/home_assistant/{station}"

    def format_reading_topic(self, station: str) -> str:
        """Return the topic of a station's readings in the native format."""
        return f"{self.prefix}/{station}/reading"

    def format_weather_topic(self, station: str) -> str:
        """Return the topic of a station's weather feed."""
        return f"{self.prefix}/{station}/weather"

    def format_forecast_topic(self, station: str, task: str) -> str:
        """Return the topic of a station's forecasts for one task."""
        return f"{self.prefix}/{station}/{task}"

    def format_summary_topic(self, station: str) -> str:
        """Return the topic of a station's latest values and forecast summary."""
        return f"{self.prefix}/{station}/summary"

    def format_pv_topic(self, array: str) -> str:
        """Return the topic of a PV array's power forecast."""
        return f"{self.prefix}/{array}/pv"

    def format_model_input_topic(self, station: str, model: str) -> str:
        """Return the topic of the inputs to a table, yield or image model."""
        return f"{self.prefix}/{station}/{model}/input"

    def format_model_output_topic(self, station: str, model: str) -> str:
        """Return the topic of the predictions of a table, yield or image model."""
        return f"{self.prefix}/{station}/{model}/output"

    def format_advice_topic(self, zone: str) -> str:
        """Return the topic of a zone's irrigation advice."""
        return f"{self.prefix}/{zone}/advice"

    def format_advice_field_topic(self, zone: str, field: str) -> str:
        """Return the topic on which one field of the advice is published as a scalar, for PLCs."""
        return f"{self.format_advice_topic(zone)}/{field}"

    def format_command_topic(self, zone: str) -> str:
        """Return the topic of a zone's pause, resume and watered commands."""
        return f"{self.prefix}/{zone}/command"

    def split_topic(self, topic: str) -> list[str] | None:
        """Return the levels of `topic` after the prefix, or None if it is outside the prefix."""
        root = self.root
        return topic.removeprefix(root).split("/") if topic.startswith(root) else None


def is_command_topic(topic: str) -> bool:
    """Return whether a topic or filter has the form of `Topics.format_command_topic`."""
    return topic.endswith("/command")


def format_discovery_topic(discovery_prefix: str, device_id: str) -> str:
    """Return the topic of a device's Home Assistant discovery payload."""
    return f"{discovery_prefix}/device/{device_id}/config"


def format_discovery_status_topic(discovery_prefix: str) -> str:
    """Return the topic on which Home Assistant announces that it has started."""
    return f"{discovery_prefix}/status"
