import random
from math import inf

import numpy as np
import pytest

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.core.readings import Reading
from fieldcast_edge.storage.database import Database
from fieldcast_edge.storage.history import History
from fieldcast_edge.storage.moisture_units import MoistureUnit
from fieldcast_edge.storage.unit_periods import (
    get_period_unit,
    has_unit_conflict,
    list_unit_change_hours,
    mask_other_moisture_units,
)

START_HOUR = 490_000
VALUES_BY_UNIT = {
    MoistureUnit.VOLUMETRIC: {Quantity.SOIL_MOISTURE: 0.25},
    MoistureUnit.INDEX: {Quantity.SOIL_MOISTURE_INDEX: 50.0},
    MoistureUnit.TENSION: {Quantity.SOIL_TENSION: 30.0},
}


def open_history(directory):
    return History(Database(directory, writer=True, durable=False), inf)


def add_reading(history, offset, values):
    station = history.get_or_create_station("a")
    history.add_reading(station, Reading("a", (START_HOUR + offset) * 3600, values), 0.0)
    return station


def get_live_moisture(station, hour_count):
    values = np.full((len(HOURLY_QUANTITIES), hour_count), np.nan, np.float32)
    station.copy_hourly_values(values, START_HOUR)
    mask_other_moisture_units(station, values, START_HOUR)
    return values[Quantity.SOIL_MOISTURE]


def make_table(hour_count, is_index):
    values = np.full((len(HOURLY_QUANTITIES), hour_count), 0.75, np.float32)
    return Hourly(station="a", start=START_HOUR, values=values, is_index=is_index)


@pytest.mark.parametrize("seed", range(30))
def test_each_period_keeps_its_unit_in_any_arrival_order(tmp_path, seed):
    rng, history = random.Random(seed), open_history(tmp_path)
    units = rng.sample(list(MoistureUnit), 3)
    offsets = [0, 10, 20, *rng.sample([offset for offset in range(30) if offset % 10], 12)]
    events = [(offset, VALUES_BY_UNIT[units[offset // 10]]) for offset in offsets]
    events += [(offset, {Quantity.AIR_TEMPERATURE: 9.0}) for offset in rng.sample(range(35), 10)]
    rng.shuffle(events)
    for offset, values in events:
        add_reading(history, offset, values)
        if rng.random() < 0.5:
            assert history.commit(b"", compact_all=True)
    assert history.commit(b"")
    history.database.close()

    station = open_history(tmp_path).stations["a"]
    assert list_unit_change_hours(station) == [START_HOUR + 10, START_HOUR + 20]
    starts = (START_HOUR, START_HOUR + 10, START_HOUR + 20)
    assert [get_period_unit(station, start, start + 10) for start in starts] == units
    live_offsets = np.flatnonzero(np.isfinite(get_live_moisture(station, 35))).tolist()
    assert live_offsets == sorted(offset for offset in offsets if offset >= 20)


@pytest.mark.parametrize("import_first", [False, True])
@pytest.mark.parametrize("is_index", [False, True])
def test_imported_history_is_used_only_if_it_has_the_current_unit(tmp_path, import_first, is_index):
    history = open_history(tmp_path)
    if import_first:
        history.import_hourly(make_table(5, is_index))
    station = add_reading(history, 8, VALUES_BY_UNIT[MoistureUnit.INDEX])
    if not import_first:
        history.import_hourly(make_table(5, is_index))
    assert np.isfinite(get_live_moisture(station, 9)).sum() == (6 if is_index else 1)
    assert list_unit_change_hours(station) == ([] if is_index else [START_HOUR + 8])


def test_import_never_interleaves_two_units(tmp_path):
    history = open_history(tmp_path)
    station = add_reading(history, 2, VALUES_BY_UNIT[MoistureUnit.VOLUMETRIC])
    assert has_unit_conflict(station, make_table(5, is_index=True))
    assert not has_unit_conflict(station, make_table(5, is_index=False))
    history.import_hourly(make_table(5, is_index=True))
    np.testing.assert_equal(get_live_moisture(station, 5), [np.nan, np.nan, 0.25, np.nan, np.nan])
