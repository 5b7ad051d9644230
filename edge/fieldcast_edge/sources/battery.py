"""Battery levels: their units, and the thresholds at which they are reported as low."""

from typing import TYPE_CHECKING, NamedTuple

from fieldcast_edge.core.problems import Problem
from fieldcast_edge.core.util.payloads import parse_number_and_unit

if TYPE_CHECKING:
    from fieldcast_edge.config.schema import Config

_LOW_PERCENT = 15
# For each kind of battery: (highest voltage when new, voltage at which it is low).
_ALKALINE_VOLTAGES = ((1.8, 1.2), (4.5, 2.4))  # one cell, and two
_LITHIUM_VOLTAGES = ((4.5, 2.7),)
_OTHER_VOLTAGES = ((1.8, 1.2), (4.5, 2.7))
_LEAD_ACID_VOLTAGES = ((9.0, 0.0), (15.0, 11.5))
_VOLTAGES_BY_SOURCE = {
    **dict.fromkeys(("ecowitt", "ecowitt2mqtt", "rtl_433"), _ALKALINE_VOLTAGES),
    **dict.fromkeys(("chirpstack", "tts"), _LITHIUM_VOLTAGES),
}


class BatteryLevel(NamedTuple):
    """A level as numbers. Both are None for a flag such as "ok"."""

    volts: float | None = None
    percent: float | None = None


def infer_battery_unit(value: float) -> str:
    """Return "V" or "%" for a level that was sent without a unit."""
    return "V" if value < 5 or (value <= 15 and not value.is_integer()) else "%"


def parse_battery_level(level: str) -> BatteryLevel:
    """Parse a stored level, such as "3.31 V", "80 %", "3.6" or "low"."""
    if (parsed := parse_number_and_unit(level)) is None:
        return BatteryLevel()
    value, unit = parsed
    match (unit or infer_battery_unit(value)).lower():
        case "v":
            return BatteryLevel(volts=value)
        case "mv":
            return BatteryLevel(volts=value / 1000)
        case "%" if not unit and value > 100:  # millivolts
            return BatteryLevel(volts=value / 1000)
        case "%":
            return BatteryLevel(percent=value)
    return BatteryLevel()


def is_battery_low(level: str, source: str | None) -> bool:
    """Return whether a level is low for the batteries that devices of `source` use."""
    volts, percent = parse_battery_level(level)
    if volts is None:
        return level == "low" or (percent is not None and percent <= _LOW_PERCENT)
    voltages = (*_VOLTAGES_BY_SOURCE.get(source or "", _OTHER_VOLTAGES), *_LEAD_ACID_VOLTAGES)
    # A mains-powered device may report 0 V.
    return 0 < volts <= next((low for highest, low in voltages if volts <= highest), 0)


def find_battery_problem(config: "Config", station: str, level: str) -> Problem | None:
    """Return a `battery_low` problem if the station's stored battery level is low."""
    if not any(is_battery_low(level, source) for source in (None, "tts")):
        return None  # the common case needs no search of the devices
    sources = {
        device.source
        for name, device in config.devices.items()
        if station == (device.station or name) or station in device.channels.values()
    }
    if not all(is_battery_low(level, source) for source in sources or [""]):
        return None
    return Problem(
        code="battery_low",
        severity="warning",
        subject_type="station",
        subject=station,
        message="the battery is low" if level == "low" else f"the battery is low ({level})",
        remedy="Replace the battery.",
    )
