"""The reported device faults of ../shared/field/cases, replayed through the daemon."""

import json
from datetime import UTC, datetime
from urllib.parse import quote_plus

import numpy as np
import pytest

from fieldcast_edge.config_file import load
from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.daemon.replay import Replay
from tests.edge.sources.examples import NOW


@pytest.fixture
def replay_case(shared, request):
    """Return a function that replays a case, and returns its state and last payload by topic."""

    def replay_messages(pattern):
        (directory,) = (shared / "field" / "cases").glob(pattern)
        lines = map(json.loads, (directory / "messages.jsonl").read_text("utf-8").splitlines())
        replay = Replay(load(directory / "gateway.toml"), NOW)
        request.addfinalizer(replay.close)
        published = []
        for line in lines:
            time = datetime.fromtimestamp(NOW - 60 * line["minutes_ago"], UTC)
            payload = line["payload"].replace("@ISO_TIME@", time.isoformat())
            payload = payload.replace("@FORM_TIME@", quote_plus(f"{time:%Y-%m-%d %H:%M:%S}"))
            published += replay.deliver(NOW, line["topic"], payload.encode())
        published += replay.advance_to(NOW + 130)
        return replay.daemon.state, {message.topic: message.payload for message in published}

    return replay_messages


def get_values(state, station):
    return state.view.get_window(state.get_station(station)).values


@pytest.mark.parametrize(
    ("case", "expected"), [("a1-*", "totalrainin"), ("a2-*", 'gauge = "piezo"')]
)
def test_rain_is_recovered_and_reported(replay_case, case, expected):
    state, payloads = replay_case(case)
    assert np.nansum(get_values(state, "mast")[Quantity.RAIN]) == pytest.approx(12.7, abs=1e-3)
    problems = json.loads(payloads["fieldcast/_gateway/main/health"])["problems"]
    assert any(expected in problem for problem in problems)


def test_dead_soil_thermometer_is_flagged_and_does_not_stop_irrigation(replay_case):
    _, payloads = replay_case("a3-*")
    advice = json.loads(payloads["fieldcast/bed/advice"])
    assert advice["action"] == "water"
    assert any("thermometer" in flag for flag in advice["flags"])


def test_soil_values_do_not_replace_the_masts_air_values(replay_case):
    state, _ = replay_case("a4-*")
    values = get_values(state, "probe")
    rows = [Quantity.AIR_TEMPERATURE, Quantity.RELATIVE_HUMIDITY, Quantity.SOIL_TEMPERATURE]
    assert np.nanmean(values[rows], axis=1) == pytest.approx([30, 80, 14])
