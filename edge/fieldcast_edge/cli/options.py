"""Command-line options that several fieldcast-edge commands share."""

import argparse
import time
import unicodedata
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fieldcast_edge import config_file
from fieldcast_edge.config.schema import Config
from fieldcast_edge.core.times import load_timezone
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError


def add_config_options(parser: argparse.ArgumentParser, positional: bool = True) -> None:
    """Add --config, --state and --models, and if `positional`, gateway.toml as an argument."""
    config_help = "default: $FIELDCAST_CONFIG, or ./gateway.toml if it exists"
    if positional:
        parser.add_argument("file", nargs="?", type=Path, metavar="gateway.toml", help=config_help)
    parser.add_argument("--config", type=Path, metavar="gateway.toml", help=config_help)
    parser.add_argument("--state", type=Path, metavar="DIR", help="directory of the history")
    parser.add_argument("--models", type=Path, metavar="DIR", help="directory of the model files")


def add_broker_option(parser: argparse.ArgumentParser) -> None:
    """Add --broker, which overrides the main broker's URL."""
    parser.add_argument("--broker", metavar="mqtt://HOST:PORT", help="default: localhost")


def add_station_option(parser: argparse.ArgumentParser) -> None:
    """Add --station, which selects a station's own model directory."""
    parser.add_argument(
        "--station", type=parse_name, metavar="NAME", help="apply to this station only"
    )


def parse_name(text: str) -> str:
    """Normalize a station or zone name to NFC. macOS often supplies decomposed accents."""
    return unicodedata.normalize("NFC", text)


def get_config_path(args: argparse.Namespace) -> Path | None:
    """Return the configuration file to use, or None if the defaults apply."""
    return config_file.find_config_file(args.config or getattr(args, "file", None))


def load_config(args: argparse.Namespace) -> Config:
    """Load the configuration file that `args` selects, and apply the overrides in `args`."""
    return load_config_file(get_config_path(args), args)


def load_config_file(path: Path | None, args: argparse.Namespace) -> Config:
    """Load `path`, and apply whichever overriding options are set in `args`."""
    config = config_file.load(path)
    options = {key: value for key, value in vars(args).items() if value is not None}
    overrides: dict[str, Any] = {
        key: options[key] for key in ("min_interval", "runtime") if key in options
    }
    overrides |= {
        key: str(options[key].absolute()) for key in ("state", "models") if key in options
    }
    return replace(
        config,
        gateway=replace(config.gateway, **overrides),
        broker=replace(config.broker, url=options.get("broker", config.broker.url)),
    )


def get_model_directory(config: Config, station: str | None) -> Path:
    """Return the model directory of `station`, or the shared one if `station` is None."""
    if station is None:
        return Path(config.gateway.models)
    if not is_valid_name(station):
        raise FieldcastError(f"--station {station!r} is not a valid name. Use {NAME_RULE}.")
    return Path(config.gateway.models, "stations", station)


def parse_site_time(text: str, config: Config, option: str, *, end_of_day: bool = False) -> float:
    """Parse "now" or an ISO 8601 date or time, and return Unix seconds.

    Args:
        config: Supplies the site's time zone, which applies when `text` has no UTC offset.
        option: The option's name, for the error message.
        end_of_day: Interpret a date without a time as the end of that day, not its start.
    """
    if text == "now":
        return time.time()
    timezone = load_timezone(config.site.timezone, "site.timezone")
    try:
        parsed = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("YYYY-MM-DD"):
            parsed += timedelta(days=1)
        return parsed.replace(tzinfo=parsed.tzinfo or timezone).timestamp()
    except (ValueError, OverflowError):
        raise FieldcastError(
            f"{option}: {text!r} is not a time such as 2027-05-01T18:30, or now."
        ) from None
