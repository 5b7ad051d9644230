from hypothesis import given, settings
from hypothesis import strategies as st

from fieldcast_edge.core.quantities import Quantity
from fieldcast_edge.core.readings import DecodedMessage, Reading
from fieldcast_edge.daemon.message_log import FILE_NAME, MessageLog
from tests.edge.daemon.helpers import START_TIME, get_stored_readings, send_reading, start_replay


def make_message(index):
    return DecodedMessage(readings=(Reading("north", float(index), {Quantity.RAIN: 1.0}),))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.sampled_from(["qos0", "qos1", "commit", "kill"]), max_size=12))
def test_every_processed_message_is_stored_once_across_kills(actions):
    with start_replay() as replay:
        expected_times = []
        for action in [*actions, "kill"]:
            if action == "kill":
                replay.restart(kill=True)
            elif action == "commit":
                replay.advance_to(replay.time + 30)
            else:
                expected_times.append(replay.time + 1 - START_TIME)
                has_timestamp = action == "qos1"  # a redelivered one would be dated earlier
                qos = int(action[-1])
                send_reading(replay, replay.time + 1, has_timestamp=has_timestamp, qos=qos, rain=1)
        assert [round(time) for time, _ in get_stored_readings(replay)] == expected_times


def test_committed_entries_are_not_recovered_even_if_truncation_did_not_happen(tmp_path):
    log = MessageLog(tmp_path, 0)
    for index in range(3):
        log.append(make_message(index), START_TIME)
    log.close()
    assert MessageLog(tmp_path, 2).read_uncommitted() == [(3, START_TIME, make_message(2))]


def test_partial_entry_is_cut_off_so_that_later_entries_are_readable(tmp_path):
    log = MessageLog(tmp_path, 0)
    log.append(make_message(0), START_TIME)
    log.close()
    with (tmp_path / FILE_NAME).open("ab") as file:
        file.write(bytes(13))
    log = MessageLog(tmp_path, 0)
    ((log.sequence_number, _, _),) = log.read_uncommitted()
    log.append(make_message(1), START_TIME)
    log.close()
    assert [entry[0] for entry in MessageLog(tmp_path, 0).read_uncommitted()] == [1, 2]


def test_clean_shutdown_leaves_no_log(tmp_path):
    with start_replay(state_directory=tmp_path) as replay:
        send_reading(replay, START_TIME, qos=0, rain=1)
        assert (tmp_path / FILE_NAME).exists()
    assert not (tmp_path / FILE_NAME).exists()
