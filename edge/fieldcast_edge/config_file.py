"""Locates, parses and validates gateway.toml."""

import os
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fieldcast_edge.config.schema import BrokerConfig, Config
from fieldcast_edge.config.zone_tables import check_zone_references, expand_zone_tables
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError

DEFAULT_PATH = Path("gateway.toml")
MAX_FILE_BYTES = 4 << 20

_NAMED_TABLES = ("brokers", "stations", "devices", "zones", "pumps", "arrays")
# Keys whose values are names, or lists of names.
_NAME_KEYS = {"name", "only", "station", "weather_from", "broker", "zone", "pump", "meter"}
_NAME_MAPS = (("channels",), ("zones",))  # a device's tables from its channels to names


def find_config_file(path: Path | None) -> Path | None:
    """Return `path` if given, else $FIELDCAST_CONFIG, else ./gateway.toml if it exists."""
    if path is not None:
        return path
    if environment_path := os.environ.get("FIELDCAST_CONFIG"):
        return Path(environment_path)
    return DEFAULT_PATH if DEFAULT_PATH.exists() else None


def load(path: Path | None = None) -> Config:
    """Load a configuration file, resolving the paths in it against the file's directory.

    Args:
        path: None returns the defaults, resolved against the working directory.

    Raises:
        FieldcastError: The file is unreadable or invalid.
    """
    if path is None:
        return _resolve_paths(Config(), Path.cwd())
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FieldcastError(f"the file exceeds the size limit of {MAX_FILE_BYTES >> 20} MiB.")
        config = parse_config(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FieldcastError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FieldcastError(f"{path}: not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except FieldcastError as error:
        raise FieldcastError(f"{path}: {error}") from None
    return _resolve_paths(config, path.absolute().parent)


def parse_config(text: str) -> Config:
    """Parse and validate the text of a gateway.toml, leaving its paths as written.

    Raises:
        FieldcastError: The text is invalid. The message names the first offending key.
    """
    # `diagnostics` is imported only on failure, to keep it out of the daemon's memory.
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        from fieldcast_edge.config.diagnostics import describe_syntax_error

        raise FieldcastError(describe_syntax_error(text, error)) from None
    if not unicodedata.is_normalized("NFC", text):
        document = _normalize_names(document)
    document = expand_zone_tables(document)
    try:
        config = msgspec.convert(document, Config)
    except msgspec.ValidationError as error:
        from fieldcast_edge.config.diagnostics import describe_validation_error

        raise FieldcastError(describe_validation_error(document, error)) from None
    _check_table_names(config)
    _check_weather_sources(config)
    load_timezone(config.site.timezone, "site.timezone")
    check_zone_references(config)
    _check_arrays(config)
    return config


def _normalize_names(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Compose the accents in names. Paths, topics and payload keys must match as written."""
    if isinstance(value, dict):
        has_name_keys = len(path) == 1 and path[0] in _NAMED_TABLES
        return {
            unicodedata.normalize("NFC", key) if has_name_keys else key: _normalize_names(
                item, (*path, key)
            )
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_normalize_names(item, path) for item in value]
    if isinstance(value, str) and (path[-1] in _NAME_KEYS or path[2:3] in _NAME_MAPS):
        return unicodedata.normalize("NFC", value)
    return value


def _check_table_names(config: Config) -> None:
    for table in _NAMED_TABLES:
        for name in getattr(config, table):
            if not is_valid_name(name):
                raise FieldcastError(f"[{table}]: {name!r} is not a valid name. Use {NAME_RULE}.")


def _check_weather_sources(config: Config) -> None:
    for name, station in config.stations.items():
        source = station.weather_from
        if source is None:
            continue
        key = f"stations.{name}.weather_from"
        if not is_valid_name(source):
            raise FieldcastError(f"{key}: {source!r} is not a valid station name.")
        if source in config.stations and config.stations[source].weather_from is not None:
            raise FieldcastError(
                f"{key}: {source!r} also sets weather_from, and references cannot be chained. "
                "Name the station that measures the weather."
            )


def _check_arrays(config: Config) -> None:
    only = config.gateway.only
    for name, array in config.arrays.items():
        key = f"arrays.{name}.station"
        if not is_valid_name(array.station):
            raise FieldcastError(f"{key}: {array.station!r} is not a valid station name.")
        if only and array.station not in only:
            raise FieldcastError(f"{key}: {array.station!r} is not in gateway.only. Add it there.")
        if config.get_coordinates(array.station) is None:
            raise FieldcastError(f"arrays.{name} needs latitude and longitude under [site].")


def _resolve_paths(config: Config, base_directory: Path) -> Config:
    def resolve_path(path: str) -> str:
        return str(base_directory / Path(path).expanduser())

    def resolve_broker(broker: BrokerConfig) -> BrokerConfig:
        paths = {key: getattr(broker, key) for key in broker.FILE_KEYS}
        return replace(broker, **{key: resolve_path(path) for key, path in paths.items() if path})

    gateway = config.gateway
    return replace(
        config,
        gateway=replace(
            gateway, models=resolve_path(gateway.models), state=resolve_path(gateway.state)
        ),
        broker=resolve_broker(config.broker),
        brokers={name: resolve_broker(broker) for name, broker in config.brokers.items()},
    )
