import pytest

from tests.edge.daemon.helpers import START_TIME, send_reading, start_replay


def has_uncommitted_changes(replay):
    return replay.daemon.state.history.has_uncommitted_changes


@pytest.fixture
def replay():
    with start_replay("[gateway]\ncommit_messages = 3\ncommit_seconds = 20") as replay:
        replay.advance_to(START_TIME + 100)  # past the commit of the startup records
        yield replay


def test_commit_follows_commit_seconds(replay):
    send_reading(replay, START_TIME + 100, air_temperature=10)
    replay.advance_to(START_TIME + 119)
    assert has_uncommitted_changes(replay)
    replay.advance_to(START_TIME + 120)
    assert not has_uncommitted_changes(replay)


def test_commit_follows_commit_messages(replay):
    results = []
    for offset in (100, 101, 102):
        send_reading(replay, START_TIME + offset, air_temperature=10)
        results.append(has_uncommitted_changes(replay))
    assert results == [True, True, False]


def test_irrigation_is_committed_immediately(replay):
    send_reading(replay, START_TIME + 100, irrigation=5)
    assert not has_uncommitted_changes(replay)
