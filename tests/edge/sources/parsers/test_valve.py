"""Valve events from OpenSprinkler and from generic valves."""

from fieldcast_edge.core.readings import ValveReport
from tests.edge.sources.examples import (
    ORCHARD_ZONE,
    decode_messages,
    format_devices,
    get_example_message,
    get_rejection_causes,
    get_stored_values,
    make_message,
)


def test_only_finished_run_counts_as_irrigation():
    config = format_devices(ORCHARD_ZONE, c='source = "opensprinkler", zones = { 2 = "orchard" }')
    stop = get_example_message("opensprinkler-stopped-early")
    opened, closed, duplicate = decode_messages(
        config,
        get_example_message("opensprinkler-start"),
        stop,
        get_example_message("opensprinkler-stopped-early", delay=1),
    )
    assert (opened.readings, opened.valve_reports) == (
        (),
        (ValveReport("orchard", stop.received_time - 312, True, 900),),
    )
    assert closed.valve_reports == (ValveReport("orchard", stop.received_time, False, 312),)
    assert get_stored_values(closed) == {
        name: {"irrigation_seconds": 312} for name in ("north", "south")
    }
    assert (duplicate.readings, duplicate.valve_reports) == ((), ())


def test_repeated_state_is_one_run():
    config = format_devices(ORCHARD_ZONE, v='source = "valve", topic = "v", zone = "orchard"')
    states = ["OFF", "ON", "ON", "OFF", "OFF"]
    results = decode_messages(
        config,
        *(
            make_message("v", {"state": state}, delay=60 * index)
            for index, state in enumerate(states)
        ),
    )
    reports = [
        (valve.running, valve.seconds) for result in results for valve in result.valve_reports
    ]
    assert reports == [(True, 0), (False, 120)]


def test_seconds_without_state_reports_finished_run():
    config = format_devices(
        ORCHARD_ZONE, v='source = "valve", topic = "v", zone = "orchard", seconds = "ran"'
    )
    live, retained = decode_messages(
        config, make_message("v", {"ran": 480}), make_message("v", {"ran": 480}, 60, retained=True)
    )
    assert get_stored_values(live)["north"] == {"irrigation_seconds": 480}
    assert retained.readings == ()


def test_queued_on_and_off_is_not_reported_as_short_run():
    config = format_devices(ORCHARD_ZONE, v='source = "valve", topic = "v", zone = "orchard"')
    _, closed = decode_messages(
        config, make_message("v", "ON"), make_message("v", "OFF", delay=0.001)
    )
    assert (closed.valve_reports, get_rejection_causes(closed)) == ((), ["bad time"])
