import numpy as np

from fieldcast_edge.core.hourly import Hourly
from fieldcast_edge.core.quantities import HOURLY_QUANTITIES, Quantity
from fieldcast_edge.storage.marks import Mark
from fieldcast_edge.storage.requests import IMPORT_REQUEST, MARK_REQUEST, ImportRequest, MarkRequest
from tests.edge.daemon.helpers import HOUR, START_TIME, send_reading, start_replay


def get_moisture_forecast(replay):
    return replay.daemon.state.engine.get_forecast("north", "moisture", replay.time)


def list_request_files(replay):
    return sorted(path.name for path in replay.state_directory.glob("*chore-*"))


def test_import_updates_the_cached_forecast_and_removes_the_request():
    values = np.full((len(HOURLY_QUANTITIES), 48), np.nan, np.float32)
    values[Quantity.SOIL_MOISTURE] = np.linspace(0.32, 0.3, 48)
    table = Hourly(station="north", start=int(START_TIME // HOUR) - 48, values=values)
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        assert get_moisture_forecast(replay).status == "warming_up"
        replay.submit_request(IMPORT_REQUEST, ImportRequest.from_hourly(table))
        assert get_moisture_forecast(replay).status == "ok"
        assert list_request_files(replay) == []


def test_mark_masks_the_cached_forecast_until_it_is_cleared():
    mark = Mark(
        station="north",
        start=START_TIME - HOUR,
        end=START_TIME,
        quantities=(Quantity.SOIL_MOISTURE,),
    )
    with start_replay() as replay:
        send_reading(replay, START_TIME, soil_moisture=0.3)
        replay.submit_request(MARK_REQUEST, MarkRequest(station="north", mark=mark))
        assert "masked by a mark" in get_moisture_forecast(replay).reason
        replay.submit_request(MARK_REQUEST, MarkRequest(station="north", mark=None))
        assert "masked by a mark" not in get_moisture_forecast(replay).reason


def test_unknown_and_invalid_requests_are_logged_and_kept(caplog):
    with start_replay() as replay:
        (replay.state_directory / "chore-1.future").write_bytes(b"")
        (replay.state_directory / "chore-2.mark").write_bytes(b"invalid")
        (replay.state_directory / "chore-3.nudge").write_bytes(b"")
        replay.advance_to(START_TIME)
        assert list_request_files(replay) == ["failed-chore-1.future", "failed-chore-2.mark"]
    assert "no handler for 'future'" in caplog.text
    assert "chore-2.mark" in caplog.text
