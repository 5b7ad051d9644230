"""The [outputs] table of gateway.toml."""

from msgspec import Struct


class OutputsConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Optional outputs. `discovery_prefix` must equal Home Assistant's setting of that name."""

    home_assistant: bool = False
    discovery_prefix: str = "homeassistant"
    plc: bool = False

    def __post_init__(self) -> None:
        if not all(self.discovery_prefix.split("/")) or set("+#\0") & set(self.discovery_prefix):
            raise ValueError(
                f"discovery_prefix = {self.discovery_prefix!r} must be an MQTT topic with no "
                "wildcard and no empty level"
            )
