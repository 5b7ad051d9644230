"""Assignment of each quantity of each station to the one device that supplies it."""

from collections.abc import Iterator

from fieldcast_edge.config.devices import QUANTITY_GROUPS, DeviceConfig
from fieldcast_edge.config.schema import Config
from fieldcast_edge.config.source_types import SOURCE_TYPES
from fieldcast_edge.core.quantities import (
    FLOW_QUANTITIES,
    HOURLY_QUANTITIES,
    MOISTURE_QUANTITIES,
    QUANTITY_BY_KEY,
)
from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.util.names import NAME_RULE, is_valid_name
from fieldcast_edge.errors import FieldcastError

# The row of the hourly history that each quantity is aggregated into. Ownership is per row.
HOURLY_QUANTITY_OF = {quantity: quantity for quantity in HOURLY_QUANTITIES} | {
    Q.SOIL_MOISTURE_INDEX: Q.SOIL_MOISTURE,
    Q.SOIL_TENSION: Q.SOIL_MOISTURE,
    Q.ILLUMINANCE: Q.IRRADIANCE,
    Q.RAIN_COUNTER: Q.RAIN,
    Q.RAIN_RATE: Q.RAIN,
    Q.IRRIGATION_SECONDS: Q.IRRIGATION,
    # Flow has no row, and its three forms have one owner.
    **dict.fromkeys(FLOW_QUANTITIES, Q.FLOW_COUNTER),
}
_CHANNEL_QUANTITIES = frozenset({Q.SOIL_MOISTURE, Q.SOIL_TEMPERATURE})

QuantitiesByStation = dict[str, frozenset[Q]]


def assign_quantities(config: Config) -> dict[str, QuantitiesByStation]:
    """Return, by device name, the hourly quantities that it supplies other than through `fields`.

    A device owns the quantities that it names in `fields` or `quantities`. The remaining
    quantities of a station go to the one device that names none.

    Raises:
        FieldcastError: A quantity or zone has two possible owners, or a station name is invalid.
    """
    explicit_owners = _find_explicit_owners(config)
    owners: dict[tuple[str, Q], str] = {}
    assignments: dict[str, QuantitiesByStation] = {}
    for name, device in config.devices.items():
        assignment = assignments[name] = {}
        mapped = {
            (station, HOURLY_QUANTITY_OF[quantity])
            for station, quantity in _list_field_targets(name, device)
        }
        for station, candidates in _iter_candidate_quantities(name, device):
            quantities = {
                quantity
                for quantity in candidates
                if (station, quantity) not in mapped
                and explicit_owners.get((station, quantity), name) == name
            }
            assignment[station] = assignment.get(station, frozenset()) | quantities
            for quantity in sorted(quantities):
                if (owner := owners.setdefault((station, quantity), name)) != name:
                    raise FieldcastError(
                        f"[devices.{owner}] and [devices.{name}] could both supply {quantity.key} "
                        f'to the station "{station}". Restrict one of them with '
                        'quantities = ["soil"], ["weather"] or a list of quantity names.'
                    )
    return assignments


def _find_explicit_owners(config: Config) -> dict[tuple[str, Q], str]:
    """Return the device name for each (station, hourly quantity) that a device's table names."""
    owners = {
        (probe.station, Q.IRRIGATION): name
        for zone, name in _find_valve_devices(config).items()
        for probe in config.zones[zone].probes
    }
    for name, device in config.devices.items():
        _check_stations(name, device)
        targets = _list_field_targets(name, device)
        targets += [(device.station or name, quantity) for quantity in _expand_quantities(device)]
        for station, quantity in targets:
            hourly_quantity = HOURLY_QUANTITY_OF[quantity]
            if (owner := owners.setdefault((station, hourly_quantity), name)) != name:
                raise FieldcastError(
                    f"[devices.{owner}] and [devices.{name}] both supply {hourly_quantity.key} to "
                    f'the station "{station}", which can have only one source of it. Remove one, '
                    "or assign it to another station."
                )
    return owners


def _find_valve_devices(config: Config) -> dict[str, str]:
    """Return the device name for each zone that has a valve."""
    devices_by_zone: dict[str, str] = {}
    for name, device in config.devices.items():
        for zone in device.zones_by_valve.values():
            if zone in devices_by_zone:
                raise FieldcastError(
                    f'[devices.{name}]: the zone "{zone}" already has a valve, in '
                    f"[devices.{devices_by_zone[zone]}]. Use a separate zone for each valve."
                )
            devices_by_zone[zone] = name
    return devices_by_zone


def _check_stations(name: str, device: DeviceConfig) -> None:
    if device.zones_by_valve:
        return
    targets = _list_field_targets(name, device)
    for station in (device.station or name, *device.channels.values(), *dict(targets)):
        if not is_valid_name(station):
            raise FieldcastError(f"[devices.{name}]: the station {station!r} must be {NAME_RULE}.")
    # One gauge may report a counter, an amount and a rate, but an index and a volumetric water
    # content come from two probes.
    sensors = [
        (station, Q.SOIL_MOISTURE if quantity in MOISTURE_QUANTITIES else quantity)
        for station, quantity in targets
    ]
    for key, entries in (("fields", sensors), ("channels", list(device.channels.values()))):
        if len(set(entries)) < len(entries):
            raise FieldcastError(
                f"[devices.{name}]: two {key} supply the same quantity to one station. Use a "
                "separate station for each probe."
            )


def _list_field_targets(name: str, device: DeviceConfig) -> list[tuple[str, Q]]:
    """Return the station and quantity of each entry of `fields`."""
    return [
        (field.station or device.station or name, QUANTITY_BY_KEY[field.quantity])
        for field in device.fields
    ]


def _expand_quantities(device: DeviceConfig) -> frozenset[Q]:
    """Return the hourly quantities in the device's `quantities`, with groups expanded."""
    keys = (key for name in device.quantities for key in QUANTITY_GROUPS.get(name, (name,)))
    return frozenset(HOURLY_QUANTITY_OF[QUANTITY_BY_KEY[key]] for key in keys)


def _iter_candidate_quantities(
    name: str, device: DeviceConfig
) -> Iterator[tuple[str, frozenset[Q]]]:
    """Yield each station of the device with the hourly quantities that its parser may supply."""
    if SOURCE_TYPES[device.source].output != "values":
        return
    if device.source == "json" and device.fields:
        return
    yield (
        device.station or name,
        _expand_quantities(device) or frozenset(HOURLY_QUANTITY_OF.values()),
    )
    for station in device.channels.values():
        yield station, _CHANNEL_QUANTITIES
