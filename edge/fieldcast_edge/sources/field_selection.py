"""Selection of the fields of a sample that a device's configuration stores."""

from fieldcast_edge.config.devices import DeviceConfig, FieldMapping
from fieldcast_edge.core.quantities import QUANTITY_BY_KEY, Quantity
from fieldcast_edge.core.util.payloads import PayloadError, RejectionCause, format_value
from fieldcast_edge.sources.json_paths import MISSING, get_value_at
from fieldcast_edge.sources.parse_result import BASE_UNIT_CHANNEL, UNMAPPED, Sample
from fieldcast_edge.sources.quantity_owners import HOURLY_QUANTITY_OF, QuantitiesByStation
from fieldcast_edge.sources.values import SelectedField


class FieldSelector:
    """Assigns the fields of one device's samples to stations and quantities."""

    def __init__(
        self, device: DeviceConfig, station: str, owned_quantities: QuantitiesByStation
    ) -> None:
        self._device = device
        self._station = station
        self._owned_quantities = owned_quantities
        self._mapped_paths = tuple(mapping.path for mapping in device.fields)

    def get_station(self, channel: str | None) -> str | None:
        """Return the station of a channel, or None if the channel is not stored."""
        # Never default to the first channel present: another probe would replace a failed one.
        if channel in (None, BASE_UNIT_CHANNEL) or (channel == "1" and not self._device.channels):
            return self._station
        return self._device.channels.get(str(channel))

    def select_known_fields(self, sample: Sample) -> tuple[list[SelectedField], str | None]:
        """Select the fields that the parser knows and the device owns.

        Returns:
            The fields, and a hint if more configuration would store another field.
        """
        fields: dict[tuple[str, Quantity], SelectedField] = {}
        hint = None
        for path, (quantity, unit, channel, is_guess, _, is_primary) in sample.specs.items():
            if quantity is None or path in self._mapped_paths:
                continue
            station = self.get_station(channel) or (self._station if is_primary else None)
            if station is None:
                if not self._device.channels and self.owns_quantity(self._station, quantity):
                    hint = (
                        f'channel {channel} has no station. Add channels = {{ {channel} = "..." }}'
                    )
            elif not self.owns_quantity(station, quantity):
                continue
            elif is_guess:
                hint = f"{format_value(path)} may be {quantity.key}. To store it, add it to fields"
            elif (station, quantity) not in fields:
                fields[station, quantity] = SelectedField(
                    station=station,
                    path=path,
                    raw_value=get_value_at(sample.fields, path),
                    quantity=quantity,
                    unit=unit,
                )
        return list(fields.values()), hint

    def select_mapped_field(self, mapping: FieldMapping, sample: Sample) -> SelectedField | None:
        """Select the field for an entry of `fields`, or return None if the sample lacks it.

        Raises:
            PayloadError: The entry maps an index to volumetric water without a calibration.
        """
        path = mapping.path or (next(iter(sample.fields)) if sample.is_scalar else "")
        if (raw_value := get_value_at(sample.fields, path)) is MISSING:
            return None
        quantity, spec = QUANTITY_BY_KEY[mapping.quantity], sample.specs.get(path, UNMAPPED)
        default_unit = quantity.unit
        # The spec of a scalar is only inferred from its topic, so it cannot overrule the user.
        is_reliable = not (spec.is_guess and sample.is_scalar)
        if spec.quantity is not None and is_reliable and not mapping.calibration:
            if (spec.quantity, quantity) == (Quantity.SOIL_MOISTURE_INDEX, Quantity.SOIL_MOISTURE):
                raise PayloadError(
                    RejectionCause.NEEDS_CONFIGURATION,
                    f"{format_value(path)} is an index, not volumetric water content. Add a "
                    'calibration, or use quantity = "soil_moisture_index"',
                )
            if spec.quantity.unit == quantity.unit:
                default_unit = spec.unit
        return SelectedField(
            station=mapping.station or self._station,
            path=path,
            raw_value=raw_value,
            quantity=quantity,
            unit=mapping.unit or default_unit,
            calibration=mapping.calibration,
        )

    def owns_quantity(self, station: str, quantity: Quantity) -> bool:
        """Return whether the device supplies `quantity` to `station` without `fields`."""
        return HOURLY_QUANTITY_OF[quantity] in self._owned_quantities.get(station, ())


def format_unmapped_hint(sample: Sample, path: str) -> str:
    """Return the hint for a field whose quantity is unknown."""
    value = format_value(get_value_at(sample.fields, path))
    return (
        f"{format_value(path)} is {value}, of unknown quantity. "
        "Add it to fields, with a unit or a calibration"
    )
