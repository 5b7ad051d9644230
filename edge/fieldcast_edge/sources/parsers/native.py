"""The native reading: a JSON object of quantities in standard units, with an optional time."""

from datetime import tzinfo
from functools import lru_cache

from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, QUANTITY_SPECS
from fieldcast_edge.core.readings import DecodedMessage, Message, Reading, Rejection
from fieldcast_edge.core.util.names import find_closest_match
from fieldcast_edge.core.util.payloads import (
    PayloadError,
    RejectionCause,
    format_value,
    parse_json_object,
    parse_number_and_unit,
)
from fieldcast_edge.sources.timestamps import get_receive_time, parse_timestamp
from fieldcast_edge.sources.values import convert_value

_MAX_REJECTIONS_PER_MESSAGE = 16
_RANGES_BY_KEY = {
    key: (quantity, QUANTITY_SPECS[quantity].minimum, QUANTITY_SPECS[quantity].maximum)
    for key, quantity in QUANTITY_BY_KEY.items()
}
NATIVE_KEYS = ("time", "battery", *_RANGES_BY_KEY)
_KEYS_BY_ABBREVIATION = {"ts": "time", "rh": "relative_humidity", "vwc": "soil_moisture"}


def decode_reading(station: str, message: Message, timezone: tzinfo) -> DecodedMessage:
    """Decode a native reading. An invalid field becomes a rejection, and the others are kept.

    This is the daemon's hot path, so a valid number is accepted without a function call.

    Raises:
        PayloadError: The payload is not a JSON object, is empty, or has no usable time.
    """
    fields = parse_json_object(message.payload)
    timestamp = fields.pop("time", None)
    if timestamp is None:
        time = get_receive_time(message)
    else:
        time = parse_timestamp(timestamp, timezone, message)
    values = {}
    rejections: tuple[Rejection, ...] = ()
    battery_levels: tuple[tuple[str, str], ...] = ()
    for key, raw_value in fields.items():
        if quantity_range := _RANGES_BY_KEY.get(key):
            quantity, minimum, maximum = quantity_range
            if type(raw_value) is float and minimum <= raw_value <= maximum:
                values[quantity] = raw_value
            elif type(raw_value) is int and minimum <= raw_value <= maximum:
                values[quantity] = float(raw_value)
            else:
                try:
                    values[quantity] = convert_value(key, raw_value, quantity, quantity.unit)
                except PayloadError as error:
                    rejections += (Rejection(error.cause.value, error.detail, station),)
        elif key == "battery":
            if parse_number_and_unit(raw_value):
                battery_levels = ((station, format_value(raw_value).strip('"')),)
        elif key == "station" and raw_value == station:
            continue
        elif len(rejections) < _MAX_REJECTIONS_PER_MESSAGE:
            detail = _format_unknown_key_error(key[:64])
            rejections += (Rejection(RejectionCause.UNKNOWN_KEY.value, detail, station),)
    if values:
        return DecodedMessage(
            readings=(Reading(station, time, values),),
            has_timestamps=timestamp is not None,
            rejections=rejections,
            battery_levels=battery_levels,
        )
    if rejections or battery_levels:
        return DecodedMessage(rejections=rejections, battery_levels=battery_levels)
    raise PayloadError(
        RejectionCause.NO_VALUES, 'the reading has no quantity, such as "soil_moisture"'
    )


@lru_cache(maxsize=256)
def _format_unknown_key_error(key: str) -> str:
    closest_key = _KEYS_BY_ABBREVIATION.get(key) or find_closest_match(key, NATIVE_KEYS)
    return f'{format_value(key)} is not a key of a reading. The nearest is "{closest_key}"'
