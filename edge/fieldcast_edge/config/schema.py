"""The tables of gateway.toml and their defaults. Field names are the file's keys."""

from typing import Annotated, ClassVar, Final, Literal

from msgspec import Meta, Struct

from fieldcast_edge.config.arrays import ArrayConfig, Azimuth, Tilt
from fieldcast_edge.config.devices import DeviceConfig
from fieldcast_edge.config.outputs import OutputsConfig
from fieldcast_edge.config.pumps import PumpConfig
from fieldcast_edge.config.weather import WeatherConfig
from fieldcast_edge.config.zones import ZoneConfig
from fieldcast_edge.core.topics import Topics
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name

# The name of `[broker]`. The value is stored in records and hashed into the MQTT client id.
MAIN_BROKER: Final = ""

Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]


class ConfigTable(Struct, frozen=True, forbid_unknown_fields=True):
    """Base class of the tables: immutable, and an unknown key is an error."""


class LocationConfig(ConfigTable, frozen=True):
    """Optional coordinates, in degrees north and east."""

    latitude: Latitude | None = None
    longitude: Longitude | None = None

    def __post_init__(self) -> None:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("set both latitude and longitude, or neither")


class SiteConfig(LocationConfig, frozen=True):
    """`[site]`.

    Attributes:
        timezone: IANA name of the time zone for watering windows and times without an offset.
        trust_clock: Trust the system clock even without NTP or a hardware clock.
    """

    timezone: str = "UTC"
    trust_clock: bool = False


class StationConfig(LocationConfig, frozen=True):
    """`[stations.NAME]`.

    Attributes:
        weather_from: The station that supplies the weather quantities that this one lacks.
        covered: The probe is under a roof, so rain from `weather_from` does not apply.
        sensor_tilt: Angle of the irradiance sensor from horizontal, in degrees.
        sensor_azimuth: Its direction in degrees clockwise from north. None faces the equator.
    """

    weather_from: str | None = None
    covered: bool = False
    sensor_tilt: Tilt = 0.0
    sensor_azimuth: Azimuth | None = None


class BrokerConfig(ConfigTable, frozen=True):
    """`[broker]` or `[brokers.NAME]`. `keepalive` is in seconds."""

    FILE_KEYS: ClassVar = ("password_file", "ca_file", "cert_file", "key_file")

    url: str = "mqtt://localhost:1883"
    username: str | None = None
    password_file: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    keepalive: Annotated[int, Meta(ge=2, le=3600)] = 60


class GatewayConfig(ConfigTable, frozen=True):
    """`[gateway]`.

    Attributes:
        name: Distinguishes gateways that share a broker and a topic prefix.
        prefix: The first topic level or levels of every topic that the gateway defines.
        models: The model directory.
        state: The state directory, which holds the database and the request spool.
        runtime: The inference library. None selects the first one that is installed.
        only: The stations that this gateway serves. Empty means all.
        min_interval: Minimum seconds between two forecasts for a station.
        stale_after_hours: Age of the latest reading at which a forecast becomes stale.
        live_calibration: Calibrate forecast bands against the observed values.
        max_stations: Limit on stations that are not named in the configuration.
        raw_budget_mb: Disk space for raw readings, beyond which the oldest are pruned.
        commit_messages: Number of unacknowledged messages that triggers a commit.
        commit_seconds: Maximum time that a message waits for a commit.
        mqtt_commands: Accept pause, resume and watered commands over MQTT.
    """

    name: str = "main"
    prefix: str = "fieldcast"
    models: str = "models"
    state: str = "state"
    runtime: Literal["litert", "tflite-runtime", "onnxruntime"] | None = None
    only: tuple[str, ...] = ()
    min_interval: Annotated[float, Meta(ge=0, le=86_400)] = 60.0
    stale_after_hours: Annotated[float, Meta(ge=1, le=72)] = 3.0
    live_calibration: bool = True
    max_stations: Annotated[int, Meta(ge=1)] = 10_000
    raw_budget_mb: Annotated[float, Meta(ge=1)] = 1024.0
    commit_messages: Annotated[int, Meta(ge=1, le=250)] = 20
    commit_seconds: Annotated[float, Meta(ge=0, le=600)] = 20.0
    mqtt_commands: bool = False

    def __post_init__(self) -> None:
        for level in (self.name, *self.only, *self.prefix.split("/")):
            if not is_valid_name(level):
                raise ValueError(f"{level!r} is not a valid topic level. Use {NAME_RULE}")

    @property
    def topics(self) -> Topics:
        """This gateway's topic names."""
        return Topics(prefix=self.prefix, gateway_name=self.name)


class Config(ConfigTable, frozen=True):
    """The whole file. All output goes to `broker`; the `brokers` only supply device messages."""

    site: SiteConfig = SiteConfig()
    gateway: GatewayConfig = GatewayConfig()
    broker: BrokerConfig = BrokerConfig()
    brokers: dict[str, BrokerConfig] = {}
    stations: dict[str, StationConfig] = {}
    devices: dict[str, DeviceConfig] = {}
    zones: dict[str, ZoneConfig] = {}
    pumps: dict[str, PumpConfig] = {}
    arrays: dict[str, ArrayConfig] = {}
    weather: WeatherConfig = WeatherConfig()
    outputs: OutputsConfig = OutputsConfig()

    @property
    def all_brokers(self) -> dict[str, BrokerConfig]:
        """Every broker by name, starting with MAIN_BROKER."""
        return {MAIN_BROKER: self.broker, **self.brokers}

    def get_coordinates(self, station: str | None = None) -> tuple[float, float] | None:
        """Return the station's (latitude, longitude), else the site's, else None."""
        for table in (None if station is None else self.stations.get(station), self.site):
            if table is not None and table.latitude is not None and table.longitude is not None:
                return table.latitude, table.longitude
        return None
