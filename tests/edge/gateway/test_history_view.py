import numpy as np

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.gateway import history_view
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.requests import MARK_REQUEST, MarkRequest
from tests.edge.daemon.helpers import HOUR, SITE_CONFIG, START_TIME, send_reading, start_replay


def get_last_row(replay, name):
    state = replay.daemon.state
    return state.view.get_window(state.get_station(name)).values[:, -1]


def test_weather_source_fills_only_missing_weather_and_covered_stations_get_no_rain():
    config_text = (
        f'{SITE_CONFIG}[stations.north]\nweather_from = "mast"\n'
        '[stations.tunnel]\nweather_from = "mast"\ncovered = true'
    )
    with start_replay(config_text) as replay:
        send_reading(replay, START_TIME, "mast", air_temperature=10, rain=2, soil_moisture=0.4)
        send_reading(replay, START_TIME, "north", air_temperature=15)
        send_reading(replay, START_TIME, "tunnel", soil_moisture=0.2)
        north, tunnel = get_last_row(replay, "north"), get_last_row(replay, "tunnel")
    assert (north[Quantity.AIR_TEMPERATURE], north[Quantity.RAIN]) == (15, 2)
    assert np.isnan(north[Quantity.SOIL_MOISTURE])
    assert (tunnel[Quantity.AIR_TEMPERATURE], tunnel[Quantity.RAIN]) == (10, 0)


def test_reinstallation_masks_earlier_moisture_and_splits_the_exported_history():
    with start_replay() as replay:
        for hour in range(4):
            send_reading(replay, START_TIME + hour * HOUR, soil_moisture=0.3)
        mark = Mark(station="north", start=START_TIME + 1.5 * HOUR)
        replay.submit_request(MARK_REQUEST, MarkRequest(station="north", mark=mark))
        view, station = replay.daemon.state.view, replay.daemon.state.get_station("north")
        assert np.isfinite(view.get_window(station).values[Quantity.SOIL_MOISTURE]).sum() == 2
        segments = [(part.station, part.end - part.start) for part in view.iter_history(station)]
    assert segments == [("north-until-2027-05-01T11", 2), ("north", 2)]


def test_stations_beyond_the_memory_limit_get_the_same_windows(monkeypatch):
    monkeypatch.setattr(history_view, "MAX_RESIDENT_STATIONS", 1)
    monkeypatch.setattr(history_view, "MAX_TRANSIENT_STATIONS", 1)
    with start_replay() as replay:
        for hour in range(6):
            for name in "abc":
                send_reading(replay, START_TIME + hour * HOUR, name, soil_moisture=0.3 - hour / 100)
            if hour == 2:
                replay.restart()  # compacts the first hours into the database
        state = replay.daemon.state
        windows = [state.view.get_window(state.get_station(name)).values for name in "abc"]
        assert sum(state.get_station(name)._cache is not None for name in "abc") == 2
    assert np.isfinite(windows[0]).sum() == 6
    assert all(np.array_equal(window, windows[0], equal_nan=True) for window in windows)
