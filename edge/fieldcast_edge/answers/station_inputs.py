"""Input records for table models whose inputs are all quantities that stations measure."""

from collections.abc import Callable, Mapping

import numpy as np

from fieldcast_edge.answers.table import find_quantity
from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.core.times import get_hour_number
from fieldcast_edge.runtime.manifest import Manifest

MAX_INPUT_AGE_HOURS = 2


def get_input_quantities(manifest: Manifest) -> dict[str, Quantity] | None:
    """Return the quantity of each input, or None unless all are quantities in standard units."""
    quantities = {}
    for spec in manifest.inputs:
        if spec.unit == "mask":
            continue
        quantity = find_quantity(spec.name)
        if quantity is None or spec.unit != quantity.unit:
            return None
        quantities[spec.name] = quantity
    return quantities


def build_record(
    reading: Reading,
    quantities: Mapping[str, Quantity],
    get_history: Callable[[], Hourly | None],
) -> dict[str, float] | None:
    """Return the model's inputs at the time of `reading`, or None if it does not apply.

    An input that the reading lacks, such as the weather from `weather_from`, is the latest hourly
    value. If that is older than MAX_INPUT_AGE_HOURS it is omitted, so the model reports it missing.
    The model does not apply if the reading has no input, or the station does not measure one.
    """
    record = {
        name: reading.values[quantity]
        for name, quantity in quantities.items()
        if quantity in reading.values
    }
    if len(record) == len(quantities):
        return record
    if not record or (history := get_history()) is None:
        return None
    hour = get_hour_number(reading.time)
    recent_values = history.get_range(hour - MAX_INPUT_AGE_HOURS, hour + 1)
    for name, quantity in quantities.items():
        if name in record:
            continue
        if quantity not in HOURLY_QUANTITIES or np.isnan(history.values[quantity]).all():
            return None
        if quantity == Quantity.SOIL_MOISTURE and history.is_index:
            return None
        values = recent_values[quantity]
        if (present_values := values[~np.isnan(values)]).size:
            record[name] = float(present_values[-1])
    return record
