"""Options that the Python API and the command line share. This module imports no heavy library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Literal

from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.errors import FieldcastError

type DateOrder = Literal["dmy", "mdy", "ymd"]
type TimestampLabel = Literal["start", "end"]


@dataclass(frozen=True)
class ReadOptions:
    """Supplies what files do not state. Coordinates and offsets in a file take precedence.

    Attributes:
        latitude: Degrees north.
        longitude: Degrees east.
        timezone: For timestamps without an offset, such as "Europe/Rome" or "UTC+1".
        columns: Quantity, or a role such as "time" or "station" -> header. The header "none"
            excludes the quantity.
        units: Header or quantity -> unit. It overrides the file's unit.
        station: A name for the only station, or the one to select of several.
        date_order: The order of dates such as 01/02/24.
        stamps: Whether a timestamp labels the start or the end of its row's interval.
        calibration: Header or quantity -> (raw, true) points, as for a field in gateway.toml.
    """

    latitude: float | None = None
    longitude: float | None = None
    timezone: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    station: str | None = None
    date_order: DateOrder | None = None
    stamps: TimestampLabel | None = None
    calibration: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)


def parse_hour_option(value: str | date, option: str) -> int:
    """Return the number of the first hour that ends at or after `value`.

    Args:
        value: An ISO 8601 date or time. It is UTC unless it has an offset.
        option: The option's name, such as "--from", for the error message.

    Raises:
        FieldcastError: `value` is not in ISO 8601 format.
    """
    try:
        parsed = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise FieldcastError(
            f'{option} "{value}" is not a date. Write it year first, as in {option} 2024-03-31 '
            f"or {option} 2024-03-31T06:00."
        ) from None
    return get_hour_number(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp())
