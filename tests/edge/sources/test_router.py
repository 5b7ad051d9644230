"""Subscriptions, the `only` key, reloads, warnings and problems."""

from fieldcast_edge.config.schema import MAIN_BROKER
from fieldcast_edge.core.readings import ValveReport
from tests.edge.sources.examples import (
    ECOWITT,
    NOW,
    ORCHARD_ZONE,
    TASMOTA,
    build_router,
    decode_messages,
    format_devices,
    get_example_message,
    get_stored_values,
    make_message,
)


def test_only_restricts_stations_of_device():
    config = format_devices(
        '[gateway]\nonly = ["south"]',
        a=ECOWITT + ', channels = { 1 = "north", 2 = "south" }',
        b=TASMOTA,
    )
    assert build_router(config).get_topic_filters(MAIN_BROKER) == [
        "fieldcast/south/reading",
        "ecowitt/02005E100201",
    ]
    assert get_stored_values(
        decode_messages(config, get_example_message("ecowitt-ws90-soil"))[0]
    ).keys() == {"south"}


def test_overlapping_filters_are_subscribed_once():
    config = format_devices(a='source = "weewx"', b='source = "weewx", topic = "weather/#"')
    assert build_router(config).get_topic_filters(MAIN_BROKER) == [
        "fieldcast/+/reading",
        "weather/#",
    ]


def test_only_restricts_native_stations():
    config = '[gateway]\nprefix = "farm/a"\nonly = ["north", "east"]'
    assert build_router(config).get_topic_filters(MAIN_BROKER) == [
        "farm/a/east/reading",
        "farm/a/north/reading",
    ]
    assert decode_messages(config, make_message("farm/a/north/reading", {"rain": 1}))[0].readings
    assert not decode_messages(config, make_message("farm/a/south/reading", {"rain": 1}))[
        0
    ].readings


def test_open_valve_survives_a_reload():
    valve = 'source = "valve", topic = "v", zone = "orchard"'
    old_router = build_router(format_devices(ORCHARD_ZONE, drip=valve))
    old_router.decode_message(MAIN_BROKER, make_message("v", "ON"))
    router = build_router(format_devices(ORCHARD_ZONE, renamed=valve, mast=ECOWITT))
    router.inherit_state(old_router)
    decoded = router.decode_message(MAIN_BROKER, make_message("v", "OFF", delay=600))
    assert decoded.valve_reports == (ValveReport("orchard", NOW + 600, False, 600),)


def test_channel_without_weather_from_is_a_warning():
    device = ECOWITT + ', channels = { 1 = "north", 2 = "south" }'
    config = format_devices('[stations.north]\nweather_from = "mast"', mast=device)
    (warning,) = build_router(config).get_warnings()
    assert 'weather_from = "mast" to [stations.south]' in warning


def test_device_without_values_is_a_problem_until_it_sends_one():
    device = 'source = "esphome", id = "bed", fields = [{ path = "tpyo", quantity = "wind_speed" }]'
    router = build_router(format_devices(bed=device))
    for delay in (0, 1800, 3600):
        assert router.get_problems(NOW + delay) == []
        router.decode_message(MAIN_BROKER, make_message("bed/sensor/typo/state", "3", delay))
    assert [problem.key for problem in router.get_problems(NOW)] == ["device/bed/device_no_values"]
    router.decode_message(MAIN_BROKER, make_message("bed/sensor/tpyo/state", "3", 3700))
    assert router.get_problems(NOW) == []
